#include "shm/owner/fork.hpp"

#include <pthread.h>
#include <unistd.h>

#include <mutex>

namespace convene::shm {
namespace {

// A recursive mutex would remember a thread id, which changes in the child.
constinit std::mutex fork_mutex;
thread_local int fork_mutex_depth = 0;

// One for each thread that is inside `spawn`.
struct Bequest {
  int descriptor = -1;
  Bequest* next = nullptr;
};
constinit Bequest* bequests = nullptr;
thread_local Bequest own_bequest;

void decline_others_bequests() {
  for (; bequests != nullptr; bequests = bequests->next) {
    if (bequests != &own_bequest) close(bequests->descriptor);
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
  pthread_atfork(hold_forks, allow_forks, [] {
    ++fork_generation;
    decline_others_bequests();
    allow_forks();
  });
}

}  // namespace

constinit std::atomic<u32> fork_generation{1};

ForkGuard::ForkGuard() { hold_forks(); }
ForkGuard::~ForkGuard() { allow_forks(); }

ForOwnChildOnly::ForOwnChildOnly(int descriptor) {
  own_bequest = {descriptor, bequests};
  bequests = &own_bequest;
}

ForOwnChildOnly::~ForOwnChildOnly() {
  Bequest** link = &bequests;
  while (*link != nullptr && *link != &own_bequest) link = &(*link)->next;
  if (*link != nullptr) *link = own_bequest.next;
}

}  // namespace convene::shm
