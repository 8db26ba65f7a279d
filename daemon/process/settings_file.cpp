#include "daemon/process/settings_file.hpp"

#include <toml++/toml.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>

#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

constexpr std::size_t max_settings_bytes = 1 << 20;
// toml++ recurses once for each part of a dotted key, with no limit of its own.
constexpr int max_settings_dots = 4096;

[[noreturn]] void refuse(const toml::source_region& where, const std::string& cause_and_cure) {
  throw CLI::ConfigError("--config: line " + std::to_string(where.begin.line) + ": " + cause_and_cure);
}

toml::table parse(std::istream& input) {
  // From a string, since toml++ seeks in a stream, and the file may be a pipe.
  std::string text(max_settings_bytes + 1, '\0');
  text.resize(static_cast<std::size_t>(input.read(text.data(), std::ssize(text)).gcount()));
  if (text.size() > max_settings_bytes || std::ranges::count(text, '.') > max_settings_dots) {
    throw CLI::ConfigError("--config: it has over 1 MiB or over 4096 dots; give a file of settings");
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    refuse(error.source(), "this is not TOML (" + std::string(error.description()) +
                               "); write `name = value` in UTF-8, with text in quotes");
  }
}

void add_grants(Grants& grants, Right right, const toml::node& prefixes) {
  if (!prefixes.is_array())
    refuse(prefixes.source(), R"(a right takes a list of prefixes, such as ["team-a."])");
  for (const toml::node& element : *prefixes.as_array()) {
    if (!element.is_string()) refuse(element.source(), "a prefix is text; put it in quotes");
    const std::string& prefix = element.as_string()->get();
    try {
      if (!prefix.empty()) shm::check_name(prefix);
    } catch (const Error& error) {
      refuse(element.source(), std::string("no name begins with this prefix: ") + error.what());
    }
    if (prefix.ends_with('*'))
      refuse(element.source(), R"(a prefix is no pattern; drop the *, or write "" for all)");
    grants.by_prefix[prefix] = std::max(grants.by_prefix[prefix], right);
  }
}

AccessRules access_rules_in(const toml::table& settings) {
  const toml::node* access = settings.get("access");
  if (access == nullptr) return {};
  const std::string form = R"(write [access."IDENTITY"], and under it only read, use or remove = ["PREFIX"])";
  if (!access->is_table() || access->as_table()->empty())
    refuse(access->source(), "this is no rule; " + form);
  AccessRules rules;
  for (const auto& [identity, rights] : *access->as_table()) {
    if (identity.empty() || !rights.is_table()) refuse(rights.source(), "this names no identity; " + form);
    Grants& grants = rules[std::string(identity.str())];
    for (const auto& [word, prefixes] : *rights.as_table()) {
      const auto right = std::ranges::find(right_names, word.str());
      if (right == right_names.end())
        refuse(prefixes.source(), shm::quote(word.str()) + " is no right; " + form);
      add_grants(grants, static_cast<Right>(right - right_names.begin()), prefixes);
    }
  }
  return rules;
}

// Turns a TOML document into options. CLI11's own reader takes a dialect of INI, and misreads real TOML.
class SettingsFile final : public CLI::ConfigTOML {
 public:
  SettingsFile(const CLI::App& app, AccessRules& access) : app_(app), access_(access) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    std::vector<CLI::ConfigItem> items;
    const toml::table settings = parse(input);
    access_ = access_rules_in(settings);
    for (const auto& [key, value] : settings) {
      if (key == "access") continue;
      CLI::ConfigItem& item = items.emplace_back();
      item.name = key.str();
      item.inputs = arguments(item.name, value);
    }
    return items;
  }

 private:
  [[nodiscard]] std::vector<std::string> arguments(const std::string& name, const toml::node& value) const {
    const auto refuse_it = [&](const std::string& why) { refuse(value.source(), '"' + name + "\" " + why); };
    if (value.is_table()) refuse_it("is a section; only the access rules have those");
    const CLI::Option* option = app_.get_option_no_throw("--" + name);
    if (option == nullptr || !option->get_configurable()) {
      refuse_it("is not a setting; write an option's name, `=` and a value");
    }
    const bool is_flag = option->get_expected_max() == 0;
    const bool is_number = option->get_type_name().starts_with("INT");

    std::vector<std::string> texts;
    const auto add = [&](const toml::node& node) {
      if (const auto* text = node.as_string()) {
        if (text->get().find('\0') != std::string::npos) refuse_it("holds a NUL character; remove it");
        texts.push_back(text->get());
      } else if (is_flag) {
        if (!node.is_boolean()) refuse_it("takes true or false");
        texts.emplace_back(node.as_boolean()->get() ? "true" : "false");
      } else {
        if (!is_number) refuse_it("takes text; put it in quotes");
        if (!node.is_integer()) refuse_it("takes a whole number");
        texts.push_back(std::to_string(node.as_integer()->get()));
      }
    };
    if (const toml::array* list = value.as_array()) {
      for (const toml::node& element : *list) add(element);
    } else {
      add(value);
    }
    if (texts.empty() || texts.front().empty()) refuse_it("has no value; give one, or delete the line");
    return texts;
  }

  const CLI::App& app_;
  AccessRules& access_;
};

}  // namespace

void read_config_as_toml(CLI::App& app, AccessRules& access) {
  app.config_formatter(std::make_shared<SettingsFile>(app, access));
}

AccessRules read_access_rules(const std::filesystem::path& file) {
  std::ifstream input;
  if (std::filesystem::is_regular_file(file)) input.open(file);  // A pipe would block.
  if (!input.is_open()) throw CLI::FileError::Missing(file);
  return access_rules_in(parse(input));
}

}  // namespace convene::daemon
