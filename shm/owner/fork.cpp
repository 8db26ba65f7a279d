#include "shm/owner/fork.hpp"

#include <pthread.h>
#include <unistd.h>

#include <mutex>

namespace convene::shm {
namespace {

// A recursive mutex would remember a thread id, which changes in the child.
constinit std::mutex fork_mutex;
thread_local int fork_mutex_depth = 0;
constinit u64 forks = 0;

// One for each thread that is inside `spawn`.
struct InheritedFd {
  int descriptor = -1;
  InheritedFd* next = nullptr;
};
constinit InheritedFd* inherited_fds = nullptr;
thread_local InheritedFd own_inherited_fd;

void close_others_inherited_fds() {
  const NoCancellation no_cancellation;
  for (; inherited_fds != nullptr; inherited_fds = inherited_fds->next) {
    if (inherited_fds != &own_inherited_fd) close(inherited_fds->descriptor);
  }
}

void hold_forks() {
  if (fork_mutex_depth++ == 0) fork_mutex.lock();
}

void allow_forks() {
  if (--fork_mutex_depth == 0) fork_mutex.unlock();
}

// Runs before the program's own static initializers, which may already open objects and fork.
[[gnu::constructor(101)]] void watch_forks() {
  const auto before = [] {
    hold_forks();
    ++forks;
  };
  pthread_atfork(before, allow_forks, [] {
    ++fork_generation;
    close_others_inherited_fds();
    allow_forks();
  });
}

}  // namespace

constinit std::atomic<u32> fork_generation{1};

u64 forks_so_far() { return forks; }

ForkGuard::ForkGuard() { hold_forks(); }
ForkGuard::~ForkGuard() { allow_forks(); }

ForOwnChildOnly::ForOwnChildOnly(int descriptor) {
  own_inherited_fd = {descriptor, inherited_fds};
  inherited_fds = &own_inherited_fd;
}

ForOwnChildOnly::~ForOwnChildOnly() {
  InheritedFd** link = &inherited_fds;
  while (*link != nullptr && *link != &own_inherited_fd) link = &(*link)->next;
  if (*link != nullptr) *link = own_inherited_fd.next;
}

}  // namespace convene::shm
