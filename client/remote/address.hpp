#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proto/address.hpp"

namespace convene::remote {

/// Where one daemon is: at a unix socket, or at a TCP address.
struct Address {
  std::string text;      ///< For messages, already `printable`.
  std::string socket{};  ///< Empty for TCP.
  wire::HostPort tcp{};

  [[nodiscard]] bool is_tcp() const { return socket.empty(); }
};

/// The daemons that `Options::address` names, at least one. Throws `invalid_argument`.
std::vector<Address> parse_addresses(std::string_view list);

}  // namespace convene::remote
