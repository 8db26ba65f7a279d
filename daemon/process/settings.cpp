#include "daemon/process/settings.hpp"

#include <toml++/toml.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <fstream>
#include <iostream>

#include "shm/base/limits.hpp"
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

void add_tls_options(CLI::App& app, const std::string& prefix, wire::TlsFiles& files, const std::string& peer,
                     CLI::Option* needed) {
  const auto add = [&](const std::string& name, std::filesystem::path& path, const std::string& help) {
    app.add_option(prefix + name, path, help)->type_name("FILE")->needs(needed);
  };
  add("-cert", files.certificate, "The certificate to show to " + peer + " (PEM)");
  add("-key", files.key, "Its private key (PEM)");
  add("-ca", files.authority, "The authority that signs the certificates of " + peer + " (PEM)");
}

CLI::Option* add_address(CLI::App& app, const std::string& name, std::optional<wire::HostPort>& address,
                         const std::string& help) {
  const auto parse = [name, &address](const std::string& text) {
    try {
      address = wire::parse_host_port(text, wire::AddressUse::listen,
                                      "give HOST:PORT, such as 127.0.0.1:7070, [::1]:7070 or :7070");
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return app.add_option_function<std::string>(name, parse, help)->type_name("HOST:PORT");
}

void add_options(CLI::App& app, Settings& settings, bool& insecure) {
  ServerOptions& server = settings.server;
  const CLI::Range range(1, 1'000'000'000);
  const CLI::Validator limit(
      [range](const std::string& text) {
        // CLI11 would read "+010" as octal.
        const bool decimal =
            !text.starts_with('0') && text.find_first_not_of("0123456789") == std::string::npos;
        return decimal ? range(text) : "write a positive number in digits, with no leading 0";
      },
      "");
  app.set_version_flag("-V,--version", "convened " CONVENE_VERSION);
  app.set_config("--config", "", "Read options from this TOML file")->type_name("FILE");
  app.config_formatter(std::make_shared<SettingsFile>(app, server.access));
  app.add_option("--dir", server.directory,
                 "Where the objects live [$CONVENE_DIR, else /dev/shm/convene-<uid>]")
      ->type_name("DIR");
  CLI::Option* listen = add_address(app, "--listen", server.listen, "Also serve on TCP, with mutual TLS");
  add_tls_options(app, "--tls", server.tls, "TCP clients", listen);
  app.add_flag("--insecure", insecure, "Serve TCP in plain text, to anybody who can connect");
  add_address(app, "--metrics", server.metrics, "Serve /metrics for Prometheus, /healthz and /readyz");
  app.add_option("--max-waits", server.limits.waits, "Refuse remote waits beyond this many")
      ->check(limit)
      ->capture_default_str();
  app.add_option("--max-objects", server.limits.objects,
                 "Refuse a remote Create once there are this many objects")
      ->check(limit)
      ->capture_default_str();
  app.add_option("--log-level", settings.log_level, "The least that is logged")
      ->transform(CLI::IsMember({"debug", "info", "warning", "error"}, CLI::ignore_case))
      ->capture_default_str();
  CLI::Option* etcd =
      app.add_option("--etcd", settings.etcd.endpoints, "Keep the groups in etcd, not in shared memory")
          ->type_name("HOST:PORT,")
          ->delimiter(',')
          ->transform([](const std::string& endpoint) { return boost::algorithm::trim_copy(endpoint); });
  app.add_option("--etcd-prefix", settings.etcd.prefix, "What every etcd key starts with")
      ->needs(etcd)
      ->capture_default_str();
  add_tls_options(app, "--etcd", settings.etcd.tls, "etcd members", etcd);
  app.footer(
      "Examples:\n"
      "  convened --dir /run/convene\n"
      "  convened --listen 0.0.0.0:7070 --tls-cert host.pem --tls-key host.key --tls-ca clients.pem");
}

// An unset variable in a script must not leave the daemon on its defaults.
void check_paths(const CLI::App& app) {
  for (const char* name : {"--config", "--etcd-ca", "--etcd-cert", "--etcd-key"}) {
    if (std::ranges::count(app.get_option(name)->results(), "") != 0) {
      throw CLI::ValidationError(name, "the path is empty; give one, or leave the option out");
    }
  }
}

void check_security(const Settings& settings, bool insecure) {
  const wire::TlsFiles& tls = settings.server.tls;
  if (insecure && !tls.empty()) throw CLI::ValidationError("--insecure contradicts the --tls options");
  if (insecure && !settings.server.access.empty())
    throw CLI::ValidationError("--insecure contradicts the access rules, which need certificates");
  if (settings.server.listen && !insecure &&
      (tls.certificate.empty() || tls.key.empty() || tls.authority.empty())) {
    throw CLI::ValidationError(
        "--listen needs mutual TLS (--tls-cert, --tls-key and --tls-ca) or --insecure");
  }
}

}  // namespace

AccessRules read_access_rules(const std::filesystem::path& file) {
  std::ifstream input;
  if (std::filesystem::is_regular_file(file)) input.open(file);  // A pipe would block.
  if (!input.is_open()) throw CLI::FileError::Missing(file);
  return access_rules_in(parse(input));
}

std::variant<Settings, int> read_settings(int argc, char** argv) {
  Settings settings;
  bool insecure = false;
  CLI::App app("Recovers convene's objects the moment a process dies, and serves them over gRPC.",
               "convened");
  add_options(app, settings, insecure);
  try {
    app.parse(argc, argv);
    check_paths(app);
    if (app.count("--config") != 0) settings.server.settings_file = app["--config"]->as<std::string>();
    check_security(settings, insecure);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << "convened: " << printable(error.what()) << "; see convened --help\n";
    return exit_bad_usage;
  }
  return settings;
}

}  // namespace convene::daemon
