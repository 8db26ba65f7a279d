#pragma once

// Scenarios use threads and exec'd peers, and never work in a forked child, where gRPC cannot.

#include <gmock/gmock.h>

#include <future>

#include DRIVER
#include "tests/support/expect.hpp"

namespace convene::test::conformance {

using namespace std::chrono_literals;
using testing::_;
using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

/// The TaskFailed that `action` throws. The test ends if there is none.
inline TaskFailed report_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const TaskFailed& report) {
    return report;
  }
  throw std::runtime_error("the wait reported no failure");
}

/// Watches briefly for a result that must not come yet.
bool is_blocked(const auto& future) { return future.wait_for(20ms) == std::future_status::timeout; }

/// Runs `body` on that many threads, and passes on what they throw.
inline void in_parallel(int threads, const std::function<void(int)>& body) {
  std::vector<std::future<void>> all;
  all.reserve(static_cast<std::size_t>(threads));
  for (int i = 0; i < threads; ++i) all.push_back(std::async(std::launch::async, body, i));
  for (std::future<void>& each : all) each.get();
}

/// One test on one route, which starts with no objects.
class Scenario : public testing::TestWithParam<Route> {
 protected:
  /// What holders and failures show as the pid of a process. A daemon does not know it.
  static pid_t shown(pid_t pid = ::getpid()) { return GetParam() == Route::local ? pid : 0; }

  /// Matches a failure that this process reported.
  static auto failure(const std::string& label, const std::string& reason) {
    return failure_is(shown(), label, HasSubstr(reason), false, _);
  }

  /// Matches the failure of a process that died.
  static auto death(pid_t pid, const std::string& label) { return failure_is(shown(pid), label, _, true, _); }

  /// Runs `wait` on a new thread, and returns once it is blocked on `object`.
  static auto blocked(const auto& object, auto wait) {
    const std::int64_t before = object.status().waiters;
    auto result = std::async(std::launch::async, std::move(wait));
    EXPECT_TRUE(eventually([&] { return object.status().waiters > before; }));
    return result;
  }

  /// Starts a process that makes a call of peer.cpp, and returns once the call has.
  [[nodiscard]] std::unique_ptr<Program> peer(const std::string& call, const std::string& name,
                                              const std::string& label) const {
    auto program = start_peer(call, name, label);
    EXPECT_TRUE(eventually([&] { return !program->out().empty() || !program->process().running(); }));
    EXPECT_EQ(program->out(), "holding\n") << program->err();
    return program;
  }

  /// The same, for a call that will block.
  [[nodiscard]] std::unique_ptr<Program> start_peer(const std::string& call, const std::string& name,
                                                    const std::string& label) const {
    return std::make_unique<Program>(
        std::vector<std::string>{PEER_PATH, deployment.address(), call, name, label});
  }

  Deployment deployment{GetParam()};
  /// With leases and retries that outlast any overload.
  Options options = options_for(deployment.address(), patience);
};

}  // namespace convene::test::conformance
