#pragma once

// To add a verb, define a `Verb` beside its function in verbs/, and list it in verbs/table.cpp. The parser,
// the help, the man page and the completion follow from that.

#include <memory>
#include <span>
#include <string_view>

#include "client/cli/object_client.hpp"
#include "client/cli/request.hpp"

namespace convene::cli {

struct Option {
  const char* name;   ///< Without the dashes.
  const char* value;  ///< What the help calls its value. Null for a flag.
  const char* help;
  /// Checks the value and puts it in the request. Throws `invalid_argument`, naming `option`.
  void (*store)(Request& request, std::string_view option, std::string_view value);
  char letter = 0;  ///< Its short form, if it has one.
};

enum class Presence { none, optional, required };

struct Operand {
  Presence presence = Presence::none;
  const char* name = "";
};

/// Shared, because a thread that a stuck daemon holds up may outlast the verb.
using SharedClient = std::shared_ptr<ObjectClient>;

struct Verb {
  std::string_view name;
  Presence object = Presence::required;  ///< Whether it takes NAME,
  Operand operand{};                     ///< a word after NAME,
  Presence command = Presence::none;     ///< and "-- CMD...".
  std::span<const Option* const> options{};
  const char* summary;
  const char* details;
  /// Returns the exit code.
  int (*run)(const Request& request, const SharedClient& client);
};

/// In the order of the help.
std::span<const Verb* const> all_verbs();

}  // namespace convene::cli
