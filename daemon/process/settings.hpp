#pragma once

#include <string>
#include <variant>

#include "daemon/etcd/etcd_backend.hpp"
#include "daemon/process/options.hpp"

namespace convene::daemon {

inline constexpr int exit_bad_usage = 2;

struct Settings {
  ServerOptions server;
  std::string log_level = "info";
  EtcdOptions etcd;
};

/// Reads the command line and the settings file. After printing the help, the version or what is wrong, it
/// returns the exit code instead.
std::variant<Settings, int> read_settings(int argc, char** argv);

/// Reads only the access rules from a settings file. What it throws names the line.
AccessRules read_access_rules(const std::filesystem::path& file);

}  // namespace convene::daemon
