#pragma once

#include <string>

namespace convene::cli {

/// Marks text for a terminal, or leaves it as it is.
class Colours {
 public:
  Colours() = default;
  /// In colour if standard output is a terminal and $NO_COLOR is unset or empty.
  static Colours of_output();

  [[nodiscard]] std::string heading(const std::string& text) const { return paint("1", text); }
  /// What has gone wrong.
  [[nodiscard]] std::string error(const std::string& text) const { return paint("31", text); }
  /// What may be why everyone waits.
  [[nodiscard]] std::string warning(const std::string& text) const { return paint("33", text); }

 private:
  [[nodiscard]] std::string paint(const char* code, const std::string& text) const;

  bool on_ = false;
};

}  // namespace convene::cli
