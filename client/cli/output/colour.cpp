#include "client/cli/output/colour.hpp"

#include <unistd.h>

#include <cstdlib>

#include "client/cli/output/display.hpp"

namespace convene::cli {

Colours Colours::of_output() {
  const char* refusal = std::getenv("NO_COLOR");
  Colours colours;
  colours.on_ = (refusal == nullptr || *refusal == '\0') && is_terminal(STDOUT_FILENO);
  return colours;
}

std::string Colours::paint(const char* code, const std::string& text) const {
  return on_ && !text.empty() ? std::string("\033[") + code + "m" + text + "\033[0m" : text;
}

}  // namespace convene::cli
