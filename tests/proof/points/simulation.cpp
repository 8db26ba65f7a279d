#include "tests/proof/points/simulation.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <utility>
#include <vector>

#include "tests/support/sync.hpp"

namespace convene::proof {
namespace {

constexpr std::int64_t second = 1'000'000'000;
constexpr std::int64_t dawn = 1000 * second;
constexpr std::int64_t dusk = dawn + 60 * second;  // A trial that gets this far hangs.
// Both are long, so that spinning ends after its first few turns.
constexpr std::int64_t reading_cost = 50'000;
constexpr std::int64_t yield_cost = 1'000'000;
constexpr std::size_t fiber_stack_bytes = std::size_t{256} << 10;

struct World {
  std::int64_t now = dawn;
  int unrung_sleeps = 0;
};

World* world = nullptr;
void (*sleep_hook)() = nullptr;
std::vector<Fiber*> fibers;
Fiber* running_fiber = nullptr;
bool threads_are_inline = false;

const auto real_sem_clockwait = reinterpret_cast<decltype(&sem_clockwait)>(dlsym(RTLD_NEXT, "sem_clockwait"));
const auto real_pthread_create =
    reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
const auto real_pthread_detach =
    reinterpret_cast<decltype(&pthread_detach)>(dlsym(RTLD_NEXT, "pthread_detach"));

// A function, since static initializers may already read the clock.
decltype(&syscall) real_syscall() {
  static const auto real = reinterpret_cast<decltype(&syscall)>(dlsym(RTLD_NEXT, "syscall"));
  return real;
}

std::int64_t nanoseconds_of(const timespec& time) { return time.tv_sec * second + time.tv_nsec; }

// One instruction, so that a process that was stopped in here cannot turn the clock back.
std::int64_t advance(std::int64_t time) {
  const std::int64_t now = __atomic_add_fetch(&world->now, time, __ATOMIC_RELAXED);
  if (now < dusk) return now;
  ADD_FAILURE() << "process " << getpid() << " still waits after a simulated minute";
  _exit(1);
}

void advance_clock_to(std::int64_t time) { advance(std::clamp<std::int64_t>(time - world->now, 0, dusk)); }

// The real call with a deadline in the past: it goes all the way to the kernel, and comes straight back.
bool take_ring(const Bell& bell) {
  const timespec past{};
  if (bell.semaphore != nullptr) return real_sem_clockwait(bell.semaphore, CLOCK_MONOTONIC, &past) == 0;
  return real_syscall()(SYS_futex, bell.futex, FUTEX_WAIT_BITSET, bell.seen, &past, nullptr,
                        FUTEX_BITSET_MATCH_ANY) != 0 &&
         errno == EAGAIN;
}

bool has_rung(const Bell& bell) {
  if (bell.semaphore == nullptr) return __atomic_load_n(bell.futex, __ATOMIC_SEQ_CST) != bell.seen;
  int rings = 0;
  return sem_getvalue(bell.semaphore, &rings) == 0 && rings != 0;
}

}  // namespace

struct Scheduler {
  static void enter() {
    Fiber& fiber = *running_fiber;
    try {
      fiber.body_();
    } catch (const std::exception& error) {
      ADD_FAILURE() << "a fiber threw: " << error.what();
    }
    fiber.ended_ = true;
  }

  static void run(Fiber& fiber) {
    Fiber* const outer = std::exchange(running_fiber, &fiber);
    fiber.bell_.reset();
    swapcontext(&fiber.caller_, &fiber.context_);
    running_fiber = outer;
  }

  static bool run_a_rung_one() {
    for (Fiber* fiber : fibers) {
      if (!fiber->bell_ || !has_rung(*fiber->bell_)) continue;
      run(*fiber);
      return true;
    }
    return false;
  }

  static bool run_the_next_due(std::int64_t end) {
    Fiber* next = nullptr;
    for (Fiber* fiber : fibers) {
      if (fiber->bell_ && fiber->until_ <= (next != nullptr ? next->until_ : end)) next = fiber;
    }
    advance_clock_to(next != nullptr ? next->until_ : end);
    if (next != nullptr) run(*next);
    return next != nullptr;
  }

  static bool sleep(const Bell& bell, std::int64_t until) {
    if (take_ring(bell)) return true;
    if (sleep_hook != nullptr) {
      sleep_hook();
      if (take_ring(bell)) return true;
      ++world->unrung_sleeps;
      advance_clock_to(until);
    } else if (running_fiber != nullptr) {
      running_fiber->bell_ = bell;
      running_fiber->until_ = until;
      swapcontext(&running_fiber->context_, &running_fiber->caller_);
    } else {
      do {
        answer_rings();
        if (take_ring(bell)) return true;
      } while (run_the_next_due(until));
    }
    return take_ring(bell);
  }
};

void start_simulation() {
  real_syscall();  // Keeps the lookup out of the traces.
  world = new (test::map_scratch(sizeof(World))) World;
}
std::uintptr_t clock_page() { return reinterpret_cast<std::uintptr_t>(world); }
void before_sleeping(void (*hook)()) { sleep_hook = hook; }
void run_threads_inline() { threads_are_inline = true; }
int unrung_sleeps() { return world->unrung_sleeps; }

void answer_rings() {
  while (Scheduler::run_a_rung_one()) advance(reading_cost);
}

void pass(std::chrono::nanoseconds time) {
  const std::int64_t end = world->now + time.count();
  do {
    answer_rings();
  } while (Scheduler::run_the_next_due(end));
}

Fiber::Fiber(std::function<void()> body) : body_(std::move(body)), stack_(new char[fiber_stack_bytes]) {
  getcontext(&context_);
  context_.uc_stack = {.ss_sp = stack_.get(), .ss_flags = 0, .ss_size = fiber_stack_bytes};
  context_.uc_link = &caller_;
  makecontext(&context_, Scheduler::enter, 0);
  fibers.push_back(this);
  Scheduler::run(*this);
}

Fiber::~Fiber() { std::erase(fibers, this); }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (world == nullptr) return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  const std::int64_t now = clock == CLOCK_THREAD_CPUTIME_ID ? 0 : advance(reading_cost);
  *time = {now / second, now % second};
  return 0;
}

time_t time(time_t* result) noexcept {
  const time_t now = world == nullptr ? syscall(SYS_time, nullptr) : dawn / second;
  if (result != nullptr) *result = now;
  return now;
}

int nanosleep(const timespec* length, timespec* left) {
  if (world == nullptr) return static_cast<int>(syscall(SYS_nanosleep, length, left));
  // A thread sleeps only while it waits for a child, which does not live by the simulated clock.
  if (siginfo_t child{}; threads_are_inline) waitid(P_ALL, 0, &child, WEXITED | WNOWAIT);
  advance(nanoseconds_of(*length));
  return 0;
}

int poll(pollfd* descriptors, nfds_t count, int milliseconds) {
  const long ready = syscall(SYS_poll, descriptors, count, world == nullptr ? milliseconds : 0);
  if (world != nullptr && ready == 0) advance(milliseconds * (second / 1000));
  return static_cast<int>(ready);
}

// A Poller's timer never fires, so its descriptor is readable only after a ring or a file's event.
int timerfd_settime(int timer, int flags, const itimerspec* when, itimerspec* old) noexcept {
  return world == nullptr ? static_cast<int>(syscall(SYS_timerfd_settime, timer, flags, when, old)) : 0;
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) noexcept {
  if (!threads_are_inline) return real_pthread_create(thread, attributes, body, argument);
  *thread = pthread_self();
  body(argument);
  return 0;
}

int pthread_detach(pthread_t thread) noexcept { return threads_are_inline ? 0 : real_pthread_detach(thread); }

int sched_yield() noexcept {
  if (world != nullptr) advance(yield_cost);
  return 0;
}

int sched_getcpu() noexcept { return 0; }

int sem_clockwait(sem_t* bell, clockid_t clock, const timespec* until) {
  if (world == nullptr) return real_sem_clockwait(bell, clock, until);
  return Scheduler::sleep({.semaphore = bell}, nanoseconds_of(*until)) ? 0 : -1;
}

long syscall(long number, ...) noexcept {
  std::va_list list;
  va_start(list, number);
  std::array<long, 6> words{};
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  if (world == nullptr || number != SYS_futex || static_cast<int>(words[1]) != FUTEX_WAIT_BITSET) {
    return real_syscall()(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  }
  const Bell bell{.futex = reinterpret_cast<const std::uint32_t*>(words[0]),
                  .seen = static_cast<std::uint32_t>(words[2])};
  return Scheduler::sleep(bell, nanoseconds_of(*reinterpret_cast<const timespec*>(words[3]))) ? 0 : -1;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace convene::proof
