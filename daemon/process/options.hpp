#pragma once

#include <filesystem>
#include <optional>

#include "daemon/service/service.hpp"
#include "proto/address.hpp"
#include "proto/tls.hpp"

namespace convene::daemon {

struct ServerOptions {
  std::filesystem::path directory{};
  std::optional<wire::HostPort> listen{};
  wire::TlsFiles tls{};  ///< Empty for plain text.
  std::optional<wire::HostPort> metrics{};
  Limits limits{};
  AccessRules access{};
  std::filesystem::path settings_file{};  ///< Empty if there is none.
};

}  // namespace convene::daemon
