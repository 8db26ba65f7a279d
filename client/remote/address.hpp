#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace convene::remote {

struct Address {
  std::string text;    ///< For messages, already `printable`.
  std::string target;  ///< For gRPC.
  std::string socket;  ///< The path of a unix socket. Empty for TCP.
};

/// The daemons that `Options::address` names, at least one. Throws `invalid_argument`.
std::vector<Address> parse_addresses(std::string_view list);

}  // namespace convene::remote
