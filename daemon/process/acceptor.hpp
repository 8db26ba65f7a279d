#pragma once

#include <poll.h>

#include <functional>
#include <vector>

#include "proto/address.hpp"

namespace convene::daemon {

/// Accepts connections and signals. gRPC 1.51 stops listening for good once `accept` runs out of
/// descriptors, so the daemon accepts by itself, and turns away those who would take the last ones.
class Acceptor {
 public:
  /// Takes over the descriptor `connection`.
  using Handler = std::function<void(int listener, int connection)>;

  Acceptor();

  void add_listener(int listener, const Handler& handler);

  /// Listens on every address of the host. Returns `address` with the port that was bound.
  wire::HostPort listen_tcp(wire::HostPort address, const Handler& handler);

  /// Accepts connections until one of `handled_signals` arrives, and returns its number.
  int run_until_signal();

 private:
  void accept_one(int listener, const Handler& handler);

  std::vector<pollfd> polled_;     // The signalfd, then the listeners.
  std::vector<Handler> handlers_;  // One for each of those.
  int descriptor_limit_ = 0;
  bool full_ = false;
};

}  // namespace convene::daemon
