#include "shm/base/cancellation.hpp"

#include <dlfcn.h>

#include <cstdint>

namespace convene::shm {

constinit std::ptrdiff_t cancellation_flags_offset = 0;

namespace {

// glibc keeps a thread's cancellation flags in one word of its descriptor, and has no call that tells whether
// the thread is exiting. The word's place varies between releases.

// glibc describes the word to debuggers. Null in a static program, which has no symbols to look up.
const void* described_flags() {
  struct Field {
    std::uint32_t bits, count, offset;
  };
  const auto* field = static_cast<const Field*>(dlsym(RTLD_DEFAULT, "_thread_db_pthread_cancelhandling"));
  return field != nullptr ? reinterpret_cast<const char*>(pthread_self()) + field->offset : nullptr;
}

// The word's lowest bit says that cancellation is off, so it is the one that follows
// `pthread_setcancelstate`. Null with glibc 2.34 and 2.35 as first released, which keep that state elsewhere.
const void* observed_flags() {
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
    if (reads_in(PTHREAD_CANCEL_DISABLE) == while_off) return word;
  }
  return nullptr;
}

[[gnu::constructor(101)]] void find_cancellation_flags() {
  const void* flags = described_flags();
  if (flags == nullptr) flags = observed_flags();
  if (flags == nullptr) return;
  cancellation_flags_offset =
      static_cast<const char*>(flags) - static_cast<const char*>(__builtin_thread_pointer());
}

}  // namespace
}  // namespace convene::shm
