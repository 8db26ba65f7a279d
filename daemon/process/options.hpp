#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "proto/address.hpp"
#include "proto/tls.hpp"

namespace convene::daemon {

struct Limits {
  std::int64_t waits = 100'000;    ///< Blocked calls in flight.
  std::int64_t objects = 100'000;  ///< With this many, Create makes no more.
};

struct ServerOptions {
  std::filesystem::path directory{};
  std::optional<wire::HostPort> listen{};
  wire::TlsFiles tls{};  ///< Empty for plain text.
  std::optional<wire::HostPort> metrics{};
  Limits limits{};
};

}  // namespace convene::daemon
