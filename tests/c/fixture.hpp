#pragma once

#include <convene/convene.h>

#include "tests/library/fixture.hpp"

/// A call of the C API returns 0.
#define ASSERT_OK(...) ASSERT_EQ((__VA_ARGS__), 0) << convene_error_message()
#define EXPECT_OK(...) EXPECT_EQ((__VA_ARGS__), 0) << convene_error_message()
/// It returns that code, and leaves an error with the same code whose message holds `words`.
#define EXPECT_CODE(wanted, words, ...)                                  \
  do {                                                                   \
    EXPECT_EQ((__VA_ARGS__), CONVENE_E_##wanted);                        \
    EXPECT_EQ(convene_error_last()->code, CONVENE_E_##wanted);           \
    EXPECT_THAT(convene_error_message(), ::testing::HasSubstr((words))); \
  } while (false)

namespace convene::test {

/// Owns what a call hands out: `Group group; convene_group_open("g", nullptr, group.out());`
template <class T, auto release>
class Owner {
 public:
  Owner() = default;
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() { release(pointer_); }

  T** out() {
    release(std::exchange(pointer_, nullptr));
    return &pointer_;
  }
  operator T*() const { return pointer_; }  // NOLINT(google-explicit-constructor): it stands for the pointer.
  T* operator->() const { return pointer_; }

 private:
  T* pointer_ = nullptr;
};

using CGroup = Owner<convene_group, convene_group_close>;
using CBarrier = Owner<convene_barrier, convene_barrier_close>;
using CSemaphore = Owner<convene_semaphore, convene_semaphore_close>;
using CMutex = Owner<convene_mutex, convene_mutex_close>;
using CShared = Owner<convene_shared, convene_shared_close>;
using CCond = Owner<convene_cond, convene_cond_close>;
using CStop = Owner<convene_stop, convene_stop_close>;
using CPoller = Owner<convene_poller, convene_poller_close>;
using CStatus = Owner<convene_status, convene_status_free>;

inline convene_wait_options within(std::int64_t timeout_ns) {
  convene_wait_options how = CONVENE_WAIT_OPTIONS_INIT;
  how.timeout_ns = timeout_ns;
  return how;
}
inline const convene_wait_options only_try = within(0);
inline const convene_wait_options briefly = within(CONVENE_MILLISECOND);

/// Runs `take` in a child, and kills the child while it holds what that returned. Returns its pid.
template <class Take>
pid_t die_holding(Take take) {
  Child child([&] {
    [[maybe_unused]] const auto held = take();
    die();
  });
  const pid_t pid = child.pid();
  EXPECT_EQ(child.wait(), killed);
  return pid;
}

}  // namespace convene::test
