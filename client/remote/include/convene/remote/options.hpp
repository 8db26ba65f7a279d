#pragma once

#include <chrono>
#include <convene/options.hpp>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace convene::remote {

/// The longest `Options::retry_for`. It keeps every repeat within the 60 s in which a repeat is safe.
inline constexpr std::chrono::seconds max_retry_for{45};

/// PEM files for mutual TLS. If they are replaced, the next connection uses the new ones.
struct Tls {
  std::filesystem::path certificate{};
  std::filesystem::path key{};
  std::filesystem::path authority{};  ///< Who signed the daemon's certificate. Empty trusts the system's.
};

struct Options {
  /// HOST:PORT, the path of a daemon's socket or directory (with a '/' in it, or after "unix:"), or a
  /// comma-separated list of daemons that serve the same objects, to fail over between.
  /// Empty means $CONVENE_SERVER, else the socket in the default directory.
  std::string address{};
  /// HOST:PORT needs either `tls` or `insecure`. With neither, the files are $CONVENE_TLS_CERT,
  /// $CONVENE_TLS_KEY and $CONVENE_TLS_CA. A unix socket uses none of this.
  Tls tls{};
  bool insecure = false;
  /// How long after this process falls silent its leases are lost. At most 24 h.
  std::chrono::nanoseconds ttl = std::chrono::seconds(10);
  /// How long a new object outlives its last call, blocked wait, lease or local handle. Unset means 24 h.
  std::optional<std::chrono::nanoseconds> linger{};
  /// How long `open` waits for a missing name, and for a daemon that is not up yet.
  std::chrono::nanoseconds appear_timeout{};
  /// How long a call keeps trying while no daemon answers. Zero tries each address once.
  std::chrono::nanoseconds retry_for = std::chrono::seconds(10);
  /// For a group: how many tasks may run at once, from 1 to `max_size`. Opening a group that has another
  /// limit, or none, is `wrong_kind`. Unset makes a group without a limit, and opens any.
  std::optional<std::int64_t> limit{};
  /// For a group or a Barrier: how long the place of a member that failed or died stays open, while waits go
  /// on. Opening an object that has another time, or none, is `wrong_kind`. Unset or zero makes none, and
  /// opens any.
  std::optional<std::chrono::nanoseconds> replace_within{};
  /// If the connection is closed, as when this process is killed, and it has not come back within this time,
  /// its tasks and members are lost at once. Each then takes a thread. Unset leaves them their whole `ttl`.
  std::optional<std::chrono::nanoseconds> reconnect_within{};
};

}  // namespace convene::remote
