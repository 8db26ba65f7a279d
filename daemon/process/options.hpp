#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "proto/tls.hpp"

namespace convene::daemon {

struct Limits {
  std::int64_t waits = 100'000;    ///< Blocked calls in flight.
  std::int64_t objects = 100'000;  ///< With this many, Create makes no more.
};

struct ServerOptions {
  std::filesystem::path directory{};
  std::string listen{};  ///< HOST:PORT, or empty for no TCP.
  wire::TlsFiles tls{};  ///< Empty for plain text.
  std::string metrics{};
  Limits limits{};
};

}  // namespace convene::daemon
