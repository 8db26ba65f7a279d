#include "shm/process.hpp"

#include <pthread.h>

#include <mutex>

namespace convene::shm {
namespace {

// A recursive mutex would remember a thread id, which changes in the child.
constinit std::mutex fork_mutex;
thread_local int fork_mutex_depth = 0;

void hold_forks() {
  if (fork_mutex_depth++ == 0) fork_mutex.lock();
}

void allow_forks() {
  if (--fork_mutex_depth == 0) fork_mutex.unlock();
}

// Runs before the program's own static initializers, which may already open objects and fork.
[[gnu::constructor(101)]] void watch_forks() {
  pthread_atfork(hold_forks, allow_forks, [] {
    ++fork_generation;
    allow_forks();
  });
}

}  // namespace

constinit std::atomic<u32> fork_generation{1};

ForkGuard::ForkGuard() { hold_forks(); }
ForkGuard::~ForkGuard() { allow_forks(); }

}  // namespace convene::shm
