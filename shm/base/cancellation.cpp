#include "shm/base/cancellation.hpp"

#include <cstdio>
#include <cstdlib>

namespace convene::shm {

constinit std::ptrdiff_t cancellation_flags_offset = 0;

namespace {

// glibc keeps a thread's cancellation flags in one word of its descriptor, and has no call that tells whether
// the thread is exiting. The word's place varies between releases, and only a private symbol gives it. But
// its lowest bit says that cancellation is off, so it is the word that follows `pthread_setcancelstate`.
[[gnu::constructor(101)]] void find_cancellation_flags() {
  constexpr int words_to_search = 256;  // Fewer than any descriptor has.
  const NoCancellation off;
  const auto* word = reinterpret_cast<const int*>(pthread_self());
  for (const int* const end = word + words_to_search; word != end; ++word) {
    const auto reads_in = [&](int state) {
      pthread_setcancelstate(state, nullptr);
      return __atomic_load_n(word, __ATOMIC_RELAXED);
    };
    const int while_off = reads_in(PTHREAD_CANCEL_DISABLE);
    if ((while_off & 1) == 0 || reads_in(PTHREAD_CANCEL_ENABLE) != while_off - 1) continue;
    if (reads_in(PTHREAD_CANCEL_DISABLE) != while_off) continue;
    cancellation_flags_offset =
        reinterpret_cast<const char*>(word) - static_cast<const char*>(__builtin_thread_pointer());
    return;
  }
  static_cast<void>(
      std::fputs("convene: cannot find a thread's cancellation flags; it needs glibc\n", stderr));
  std::abort();
}

}  // namespace
}  // namespace convene::shm
