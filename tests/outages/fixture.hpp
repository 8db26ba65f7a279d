#pragma once

// Runs the four remote clients side by side. The programs in C++, Python and Go act as the command line does:
//
//   PEER lock|run|wait NAME TIMEOUT TTL RETRY_FOR GATE [RECONNECT_WITHIN]
//
// They find the daemon through the environment, SIGINT cancels them, and they exit with the command line's
// codes. A holder says "holding", and ends its permit or task when the file GATE exists or its lease is lost.

#include <gmock/gmock.h>

#include <convene/remote.hpp>
#include <list>
#include <map>

#include "tests/support/deployment.hpp"
#include "tests/support/network.hpp"

namespace convene::test {

using namespace std::chrono_literals;

enum ExitCode { succeeded = 0, refused = 2, unavailable_or_lost = 4, timed_out = 124, cancelled = 130 };

/// By default, nothing runs out before the test's own patience.
struct Command {
  std::string verb;
  std::chrono::seconds timeout = 1h;
  std::chrono::seconds ttl = 1h;
  std::chrono::seconds retry_for = remote::max_retry_for;
  std::optional<std::chrono::seconds> reconnect_within{};
};

struct Client {
  Client(std::string its_name, const TempDir& directory, const Daemon& daemon);

  /// Starts it on the object of its own name.
  void start(const Command& command);
  [[nodiscard]] testing::AssertionResult holds();
  void open_gate() const { write_file(gate, ""); }
  /// Awaits its end. It must have complained with `words`.
  [[nodiscard]] testing::AssertionResult exits(ExitCode code, const std::string& words = {});

  std::string name;
  std::string gate;
  Link link;  ///< To the second daemon.
  std::map<std::string, std::string> environment;
  std::optional<Program> program;
};

/// Has two ways to the same objects: `daemon`, and each client's link. On etcd, the links lead to a second
/// daemon.
class Outages : public testing::TestWithParam<Route> {
 protected:
  Outages();

  /// The arguments for a daemon on this back end. On etcd, those with one `prefix` share their objects.
  [[nodiscard]] std::vector<std::string> on_back_end(const std::string& prefix,
                                                     std::vector<std::string> more = {}) const;

  /// Gives each client $CONVENE_SERVER, in which "LINK" stands for its link.
  void point_at(const std::string& addresses);
  void start_all(const Command& command);
  void expect_all_hold();
  void expect_all_exit(ExitCode code, const std::string& words = {});
  void open_gates();

  /// Gives each client a group with one unit.
  std::vector<remote::WaitGroup> make_groups();
  /// Gives each client a semaphore, and takes its only slot.
  void take_locks();
  /// Takes the locks, has each client ask for its own with a short timeout, and does `event` before that
  /// passes.
  void during_timed_locks(const std::function<void(Client&, remote::Permit&)>& event);
  /// Until the object of each client has that many waiters, or that count.
  void await_all(std::int64_t Status::*field, std::int64_t value);

  /// Until the log of `server` says that each client's lease is attached.
  void await_attached(const Daemon& server);

  std::optional<SingleEtcd> etcd;
  TempDir second_directory;
  std::optional<Daemon> second;
  TempDir directory;
  Daemon daemon;
  remote::Options options;
  std::list<Client> clients;
  std::map<std::string, remote::Permit> permits;  ///< By client.
};

}  // namespace convene::test
