// Makes the man page at build time: copies its input, and fills in @COMMANDS@ and @OPTIONS@ from the verbs.

#include <iostream>
#include <sstream>

#include "client/cli/help.hpp"
#include "client/cli/options.hpp"

namespace convene::cli {
namespace {

// One line of text in roff.
std::string roff(std::string_view text) {
  std::string line = "\\&";
  for (const char letter : text) {
    switch (letter) {
      case '\\':
        line += "\\e";
        break;
      case '-':
        line += "\\-";
        break;
      case '\'':
        line += "\\(aq";
        break;
      case '`':
        line += "\\(ga";
        break;
      default:
        line += letter;
    }
  }
  return line + '\n';
}

void describe(const Option& option) {
  std::cout << ".TP\n.B " << roff(spelling_of(option)) << roff(option.help);
}

void describe(const Verb& verb) {
  std::cout << ".SS " << roff(usage_of(verb)) << roff(verb.summary + std::string("."));
  std::istringstream details(verb.details);
  for (std::string line; std::getline(details, line);) {
    // The examples come last, and keep their lines.
    if (line.starts_with("Example")) std::cout << ".PP\n.EX\n";
    if (!line.empty()) std::cout << roff(line);
  }
  std::cout << ".EE\n";
  for (const Option* option : verb.options) describe(*option);
}

}  // namespace
}  // namespace convene::cli

int main() {
  using namespace convene::cli;
  for (std::string line; std::getline(std::cin, line);) {
    if (line == "@COMMANDS@") {
      for (const Verb* verb : all_verbs()) describe(*verb);
    } else if (line == "@OPTIONS@") {
      for (const Option& option : general_options()) describe(option);
      for (const Option& option : server_options()) describe(option);
    } else {
      std::cout << line << '\n';
    }
  }
  return std::cout.flush() ? 0 : 1;
}
