#pragma once

// The TOML file of `--config`: the options of the command line, and the access rules. Errors name the line.

#include <filesystem>

#include "daemon/service/access_rules.hpp"

namespace CLI {
class App;
}

namespace convene::daemon {

/// When `app` reads the file, it also fills in `access`.
void read_config_as_toml(CLI::App& app, AccessRules& access);

/// Reads only the access rules.
AccessRules read_access_rules(const std::filesystem::path& file);

}  // namespace convene::daemon
