#pragma once

#include <poll.h>

#include <functional>
#include <string>
#include <vector>

namespace convene::daemon {

/// Call before any thread starts, so that SIGTERM and SIGINT wait for the Acceptor.
void block_stop_signals();

/// Accepts connections and stop signals. gRPC 1.51 stops listening for good once `accept` runs out of
/// descriptors, so the daemon accepts by itself, and turns away those who would take the last ones.
class Acceptor {
 public:
  using Admit = std::function<void(int listener, int connection)>;

  Acceptor();

  void attend(int listener, const Admit& admit);

  /// Listens on every address of HOST:PORT, and returns the port.
  int attend_tcp(const std::string& address, const Admit& admit);

  /// Returns at SIGTERM or SIGINT.
  void run();

 private:
  void accept_one(int listener, const Admit& admit);

  std::vector<pollfd> doors_;  // The signals first.
  std::vector<Admit> admits_;
  int descriptor_limit_ = 0;
  bool full_ = false;
};

}  // namespace convene::daemon
