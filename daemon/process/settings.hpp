#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>

#include "daemon/etcd/etcd_backend.hpp"
#include "daemon/service/service.hpp"
#include "proto/address.hpp"

namespace convene::daemon {

inline constexpr int exit_bad_usage = 2;

struct Settings {
  std::filesystem::path file;  ///< What `--config` names, or empty.
  std::filesystem::path directory;
  std::optional<wire::HostPort> listen;
  wire::TlsFiles tls;  ///< Empty for plain text.
  std::optional<wire::HostPort> metrics;
  Limits limits;
  AccessRules access;
  std::string log_level = "info";
  EtcdOptions etcd;
};

/// Reads the command line and the settings file. After printing the help, the version or what is wrong, it
/// returns the exit code instead.
std::variant<Settings, int> read_settings(int argc, char** argv);

}  // namespace convene::daemon
