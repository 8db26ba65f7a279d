#pragma once

// From an Address to a gRPC target that needs no resolver of gRPC's.

#include "client/remote/address.hpp"

namespace convene::remote {

/// How the message about a name without an address begins.
inline constexpr std::string_view lookup_failed = "cannot look up the host";

struct Resolved {
  std::vector<std::string> targets{};  ///< Each is [IPV6]:PORT, in the order in which to try them.
  std::string error{};                 ///< Why there is none.
};

/// Asks the system's name services, which may take many seconds.
Resolved resolve(const wire::HostPort& tcp);

/// The socket's path, or the numeric address. Nothing for a host's name.
std::vector<std::string> literal_targets(const Address& address);

std::string channel_target(const Address& address, const std::vector<std::string>& targets);

}  // namespace convene::remote
