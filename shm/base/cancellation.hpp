#pragma once

// `pthread_cancel` and `pthread_exit`. A call acts on a cancellation only where it sleeps. Everywhere else
// cancellation is off, since unwinding from a destructor's `close` would abort the process.

#include <pthread.h>

#include <cstddef>

namespace convene::shm {

/// Puts off a cancellation of this thread until the next cancellation point after the scope. May be nested.
class NoCancellation {
 public:
  NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  NoCancellation(const NoCancellation&) = delete;
  NoCancellation& operator=(const NoCancellation&) = delete;
  ~NoCancellation() { pthread_setcancelstate(before_, nullptr); }

  /// Acts on a cancellation here, unless it was off before this scope.
  void cancellation_point() const {
    pthread_setcancelstate(before_, nullptr);
    pthread_testcancel();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

/// From the thread pointer to the C library's cancellation flags of that thread, or 0 if they were not found.
[[gnu::visibility("hidden")]] extern std::ptrdiff_t cancellation_flags_offset;

/// Whether this thread was cancelled or has called `pthread_exit`, so that destructors which run now run for
/// that reason. `std::uncaught_exceptions` does not tell. Two loads. Always false without the flags.
inline bool thread_is_exiting() {
  constexpr int exiting = 0x10;  // The bit that glibc's libthread_db also reads.
  if (cancellation_flags_offset == 0) return false;
  const char* flags = static_cast<const char*>(__builtin_thread_pointer()) + cancellation_flags_offset;
  return (__atomic_load_n(reinterpret_cast<const int*>(flags), __ATOMIC_RELAXED) & exiting) != 0;
}

}  // namespace convene::shm
