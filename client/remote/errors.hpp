#pragma once

#include <convene/error.hpp>
#include <string>
#include <string_view>

namespace convene::remote {

/// Throws an Error that reads `"subject": cause_and_cure`. Some calls have no subject.
[[noreturn]] inline void throw_error(Errc code, std::string_view subject, const std::string& cause_and_cure) {
  throw Error(code, (subject.empty() ? "" : '"' + printable(subject) + "\": ") + cause_and_cure);
}

}  // namespace convene::remote
