#pragma once

#include <gmock/gmock.h>

#include <convene/remote.hpp>
#include <future>

#include "tests/support/deployment.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/network.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::test {

using namespace std::chrono_literals;

/// For leases that are meant to run out.
inline constexpr std::chrono::seconds short_ttl{2};

/// A daemon with no groups.
struct Server {
  explicit Server(std::vector<std::string> arguments = {}, Route route = Route::shm)
      : deployment(route, std::move(arguments)) {}

  Deployment deployment;
  const TempDir& directory = deployment.directory();
  Daemon& daemon = deployment.daemon();
  /// With a lease and retries that outlast any overload.
  remote::Options options{.address = daemon.address(), .ttl = patience, .retry_for = patience};
};

/// Instantiate it with `remote_routes`.
struct OnEachBackEnd : testing::TestWithParam<Route>, Server {
  OnEachBackEnd() : Server({}, GetParam()) {}
};

remote::Options with_ttl(remote::Options options, std::chrono::nanoseconds ttl);

/// Returns once the new waiter is blocked.
std::future<bool> blocked_waiter(const remote::WaitGroup& group);

/// Matches the Failure of a remote worker whose lease ran out.
testing::Matcher<const Failure&> lost_lease(const std::string& label, const std::string& address = {});

/// A running remote_peer.
class Peer : public Program {
 public:
  Peer(const std::string& role, const std::string& name, const std::string& label,
       const remote::Options& options, const std::function<void()>& prepare = {});

  /// Waits until it has printed `text`.
  testing::AssertionResult says(std::string_view text);
  void finish() { process().signal(SIGUSR1); }
};

/// A link to a daemon's socket that can fail.
Link link_to(const Server& server, const std::string& name = ".link");

/// A new authority in `directory`, and a certificate from it for 127.0.0.1 and 10.0.0.1, good for either end.
remote::Tls make_certificates(const std::filesystem::path& directory);

/// The daemon's arguments for mutual TLS on a free port of `host`.
std::vector<std::string> listen_with_tls(const std::string& host, const remote::Tls& files);

}  // namespace convene::test
