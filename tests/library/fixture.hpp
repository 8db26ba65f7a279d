#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <convene/convene.hpp>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/support/expect.hpp"
#include "tests/support/process.hpp"
#include "tests/support/sync.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::test {

using namespace std::chrono_literals;
using std::chrono::steady_clock;
using testing::_;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
namespace fs = std::filesystem;

#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool address_sanitizer = true;
#elif defined(__has_feature)
inline constexpr bool address_sanitizer = __has_feature(address_sanitizer);
#else
inline constexpr bool address_sanitizer = false;
#endif

/// How long a test watches for what must not happen. A blocked waiter looks for the dead several times in it.
inline constexpr std::chrono::milliseconds a_while{250};

inline void must(int result) {
  if (result != 0) throw std::system_error(errno, std::generic_category());
}

class InTempDir : public testing::Test {
 protected:
  [[nodiscard]] const TempDir& dir() const { return dir_; }

 private:
  TempDir dir_;
};

using Counter = Scratch<std::atomic<int>>;

/// A child that is blocked on `object` by the time this returns, because `wait` waits on it.
inline Child blocked(const detail::Handle& object, const std::function<void()>& wait) {
  Child child(wait);
  EXPECT_TRUE(eventually([&] {
    const std::vector<Waiter> waiting = object.status().waiting;
    return std::any_of(waiting.begin(), waiting.end(), [&](const Waiter& w) { return w.pid == child.pid(); });
  })) << "the child never blocked";
  return child;
}

/// A child that has run `take` by the time this returns, and keeps the result until it is killed.
template <class Take>
Child keeping(Take take) {
  const Handshake taken;
  Child child([&] {
    [[maybe_unused]] const auto kept = take();
    taken.post();
    hang();
  });
  taken.wait();
  return child;
}

/// A child that owns a task by the time this returns, and ends it once `finish` is posted.
inline Child working(const WaitGroup& group, const std::string& label, const Handshake& finish) {
  const Handshake started;
  Child child([&] {
    Task task = group.start(label);
    started.post();
    finish.wait();
    task.done();
  });
  started.wait();
  return child;
}

inline std::vector<Child> children(int count, const std::function<void(int)>& body) {
  std::vector<Child> all;
  all.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) all.emplace_back([&] { body(i); });
  return all;
}

inline void expect_success(std::vector<Child>& all) {
  for (Child& child : all) EXPECT_EQ(child.wait(), 0);
}

inline void in_child(const std::function<void()>& body) { EXPECT_EQ(Child(body).wait(), 0); }

inline std::vector<Failure> reported_by(const WaitGroup& group, const WaitOptions& how = {}) {
  const auto start = steady_clock::now();
  std::vector<Failure> failures = failures_of([&] { EXPECT_TRUE(group.wait_for(patience, how)); });
  EXPECT_LT(steady_clock::now() - start, patience) << "only the timeout ended the wait";
  return failures;
}

/// Whether the best of a few tries keeps a promised time. A busy machine may spoil some, a fault spoils all.
inline bool can_take_under(steady_clock::duration limit, const std::function<void()>& action) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const auto start = steady_clock::now();
    action();
    if (steady_clock::now() - start < limit) return true;
  }
  return false;
}

template <class Pid>
auto lost(Pid pid, const std::string& label, const std::string& reason = "") {
  return failure_is(pid, label, HasSubstr(reason), true, "");
}

inline auto holder(pid_t pid, const std::string& label, std::int64_t tasks) {
  return FieldsAre(pid, label, tasks, "", _, -1, _, IsEmpty(), 0U, "");
}

/// Every kind of timed wait lasts its whole `timeout`, and ends.
inline void expect_full_timeouts(std::chrono::milliseconds timeout,
                                 const std::function<void()>& before = {}) {
  const auto group = WaitGroup::create("", 1);
  const auto cond = Cond::create();
  const auto mutex = Mutex::create();
  const auto value = Shared<int>::create();
  const Child locker = keeping([&] { return std::unique_lock(mutex); });
  const std::vector<std::function<void()>> waits{
      [&] { EXPECT_FALSE(group.wait_for(timeout)); }, [&] { EXPECT_FALSE(mutex.try_lock_for(timeout)); },
      [&] { EXPECT_ERRC(not_found, WaitGroup::open("missing", {.appear_timeout = timeout})); },
      [&] {
        auto guard = value.lock();
        EXPECT_EQ(cond.wait_for(guard, timeout), std::cv_status::timeout);
      }};
  std::vector<Child> waiters = children(static_cast<int>(waits.size()), [&](int i) {
    const auto start = steady_clock::now();
    if (before) before();
    waits[static_cast<std::size_t>(i)]();
    EXPECT_GE(steady_clock::now() - start, timeout) << "wait " << i;
  });
  expect_success(waiters);
}

}  // namespace convene::test
