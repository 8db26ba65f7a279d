#include "client/cli/help.hpp"

#include <algorithm>

#include "client/cli/options.hpp"

namespace convene::cli {
namespace {

constexpr const char* overview_footer = R"(
Example:
  g=$(convene create)
  for f in *.log; do convene go "$g" -- gzip "$f"; done
  convene wait "$g" --timeout 5m

Options may come before or after the command. A duration D is like
30 (seconds), 0.5, 200ms, 5m, 1h30m, 2d or forever.

Exit codes: 0 success, 1 a task failed or died, 2 bad usage, 3 no such object,
4 another error, 124 timeout, 130 interrupted.

For more, see `convene COMMAND --help` and `man convene`.
)";

std::string help_line(std::string term, const char* meaning) {
  constexpr std::size_t term_width = 22;
  term.resize(std::max(term.size() + 2, term_width), ' ');
  return "  " + term + meaning + "\n";
}

std::string help_line(const Option& option) { return help_line(spelling_of(option), option.help); }

std::string usage_of(Presence presence, const std::string& words) {
  if (presence == Presence::none) return "";
  return presence == Presence::optional ? " [" + words + "]" : " " + words;
}

std::string overview() {
  std::string text =
      "Wait for processes, and be told which of them failed or died.\n\n"
      "Usage: convene [OPTIONS] COMMAND\n\nCommands:\n";
  for (const Verb* verb : all_verbs()) text += help_line(std::string(verb->name), verb->summary);
  text += "\nOptions:\n" + help_line("-h, --help", "Print the help") +
          help_line("-V, --version", "Print the version");
  for (const Option& option : general_options()) text += help_line(option);
  text += "\nThrough a daemon:\n";
  for (const Option& option : server_options()) text += help_line(option);
  return text + overview_footer;
}

}  // namespace

std::string spelling_of(const Option& option) {
  const std::string term =
      (option.letter != 0 ? std::string{'-', option.letter} + ", --" : "--") + option.name;
  return option.value != nullptr ? term + " " + option.value : term;
}

std::string usage_of(const Verb& verb) {
  return "convene " + std::string(verb.name) + " [OPTIONS]" + usage_of(verb.object, "NAME") +
         usage_of(verb.operand.presence, verb.operand.name) + usage_of(verb.command, "-- CMD...");
}

std::string help_for(const Verb* verb) {
  if (verb == nullptr) return overview();
  std::string text = std::string(verb->summary) + "\n\nUsage: " + usage_of(*verb) + "\n";
  if (!verb->options.empty()) text += "\nOptions:\n";
  for (const Option* option : verb->options) text += help_line(*option);
  return text + "\n" + verb->details +
         "\n\nFor --dir, --appear-timeout and --server, see `convene --help`.\n";
}

}  // namespace convene::cli
