// Before Clang 18, AddressSanitizer does not lock its allocator across a fork. A child of a test that has
// threads, as gRPC's are, could then inherit a held lock, and hang in an allocation.

#if defined(__clang__) && __clang_major__ < 18

#include <pthread.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the runtime's own names.
namespace __asan {
void asan_mz_force_lock();
void asan_mz_force_unlock();
}  // namespace __asan
namespace __sanitizer {
void StackDepotLockAll();
void StackDepotUnlockAll();
}  // namespace __sanitizer
// NOLINTEND(bugprone-reserved-identifier)

namespace {

void lock() {
  __asan::asan_mz_force_lock();
  __sanitizer::StackDepotLockAll();
}

void unlock() {
  __sanitizer::StackDepotUnlockAll();
  __asan::asan_mz_force_unlock();
}

void lock_across_forks() { pthread_atfork(lock, unlock, unlock); }

// The first handlers to be registered are the closest to the fork, so all others may still allocate.
[[gnu::used, gnu::section(".preinit_array")]] void (*const at_start)() = lock_across_forks;

}  // namespace

#endif
