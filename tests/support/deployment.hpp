#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/support/daemon.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::test {

/// The ways to reach an object: directly in shared memory, or through a daemon on either back end.
enum class Route { local, shm, etcd };

inline const std::vector<Route> all_routes{Route::local, Route::shm, Route::etcd};
inline const std::vector<Route> remote_routes{Route::shm, Route::etcd};

/// "Local", "Shm" or "Etcd".
std::string to_string(Route route);

/// Names the tests of `INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(all_routes), route_name)`.
inline constexpr auto route_name = [](const auto& info) { return to_string(info.param); };

/// An empty etcd of one member. Its short election timeout lets it serve in about 0.15 s.
class SingleEtcd {
 public:
  SingleEtcd();

  /// HOST:PORT.
  [[nodiscard]] const std::string& endpoint() const { return endpoint_; }

 private:
  TempDir data_;
  Program program_;
  std::string endpoint_;
};

/// All that one route needs, with no objects yet: a directory, which $CONVENE_DIR names, and the servers.
class Deployment {
 public:
  /// `arguments` are for the daemon.
  explicit Deployment(Route route, std::vector<std::string> arguments = {});

  [[nodiscard]] Route route() const { return route_; }
  [[nodiscard]] const TempDir& directory() const { return directory_; }
  /// For `remote::Options` or $CONVENE_SERVER. Empty on the local route.
  [[nodiscard]] std::string address() const { return daemon_ ? daemon_->address() : ""; }
  /// Throws on the local route.
  Daemon& daemon() { return daemon_.value(); }

 private:
  Route route_;
  std::optional<SingleEtcd> etcd_;
  TempDir directory_;
  std::optional<Daemon> daemon_;
};

}  // namespace convene::test
