// Tests that replace the wall clock and `operator new`, and so have a program of their own.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <new>

#include "tests/library/fixture.hpp"

namespace {

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)
std::atomic<std::time_t> wall_clock_error = 0;
std::atomic<int> allocations = 0;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" CONVENE_API int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const auto result = static_cast<int>(::syscall(SYS_clock_gettime, clock, time));
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) time->tv_sec += wall_clock_error;
  return result;
}

// Fast paths look for their file when this changes.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" CONVENE_API std::time_t time(std::time_t* result) noexcept {
  if (result != nullptr) *result = 1;
  return 1;
}

// Out of line, or GCC takes the `free` for a mismatch with `new`.
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(std::max<std::size_t>(size, 1));
}
[[gnu::noinline]] void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace convene::test {
namespace {

using WallClock = InTempDir;

// A wait that compares with the wall clock sees the jump. One that hands a wall-clock deadline to the kernel
// is an hour off after its next look at the clock.
TEST_F(WallClock, JumpingEitherWayChangesNoTimeout) {
  for (const std::time_t jump : {3600, -3600}) {
    expect_full_timeouts(1s, [&] {
      wall_clock_error = jump;
      std::thread([jump] {
        std::this_thread::sleep_for(300ms);
        wall_clock_error += jump;
      }).detach();
    });
  }
}

TEST_F(WallClock, JumpingAheadExpiresNoLingeringObject) {
  WaitGroup::create("group", 3, {.linger = 1h});
  in_child([] {
    const auto before = std::chrono::system_clock::now();
    wall_clock_error = 7200;
    ASSERT_GT(std::chrono::system_clock::now() - before, 1h) << "the clock was not replaced";
    EXPECT_EQ(collect_garbage(), 0U);
    EXPECT_EQ(WaitGroup::open("group").status().count, 3);
  });
}

// After one call to warm up, runs `work` in a process that any system call kills.
void expect_no_system_call_or_allocation(const std::function<void()>& work) {
  in_child([&] {
    work();
    std::array<sock_filter, 4> only_exit{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                          {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_exit_group},
                                          {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
                                          {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_KILL_PROCESS}}};
    const sock_fprog filter{only_exit.size(), only_exit.data()};
    ::prctl(PR_SET_DUMPABLE, 0);
    ASSERT_EQ(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    allocations = 0;
    for (int i = 0; i < 10'000; ++i) work();
    ::syscall(SYS_exit_group, allocations == 0 ? 0 : 2);
  });
}

using FastPaths = InTempDir;

TEST_F(FastPaths, AddAndDoneNeedNoSystemCallOrAllocation) {
  const auto group = WaitGroup::create();
  expect_no_system_call_or_allocation([&] {
    group.add(1);
    group.done();
  });
}

TEST_F(FastPaths, NorDoAnUnlabelledTaskAFreeLockOrASignalToNobody) {
  const auto group = WaitGroup::create();
  const auto mutex = Mutex::create();
  const auto value = Shared<int>::create();
  const auto cond = Cond::create();
  expect_no_system_call_or_allocation([&] { group.start().done(); });
  expect_no_system_call_or_allocation([&] { const std::lock_guard lock(mutex); });
  expect_no_system_call_or_allocation([&] { ++*value.lock(); });
  expect_no_system_call_or_allocation([&] {
    cond.signal();
    cond.broadcast();
  });
}

TEST_F(FastPaths, NorDoAFreePermitOrAPhaseThatWakesNobody) {
  const auto semaphore = Semaphore::create("", 2);
  const auto barrier = Barrier::create("", 1);
  std::optional<Member> me;
  expect_no_system_call_or_allocation([&] { const Permit permit = semaphore.acquire("label"); });
  expect_no_system_call_or_allocation([&] {
    if (!me) me = barrier.join();
    me->arrive_and_wait();
  });
}

TEST_F(FastPaths, APhaseAllocatesNothingWhenMembersSleep) {
  const auto barrier = Barrier::create("", 2);
  Member me = barrier.join();
  Child sleeper([&] {
    Member other = barrier.join();
    other.arrive_and_wait();  // Takes its slot.
    allocations = 0;
    for (int phase = 1; phase < 20; ++phase) other.arrive_and_wait();
    EXPECT_EQ(allocations, 0);
  });
  for (int phase = 0; phase < 20; ++phase) {
    ASSERT_TRUE(eventually([&] {
      const Status status = barrier.status();
      return status.waiters == 1 && status.missing.size() == 1 && status.unclaimed == 0;
    }));
    me.arrive_and_wait();
  }
  EXPECT_EQ(sleeper.wait(), 0);
}

}  // namespace
}  // namespace convene::test
