#include "client/c/thread_state.hpp"

#include <pthread.h>

#include <optional>

namespace convene::c {
namespace {

void clean_up(void* /*state*/) {
  const ThreadState state = std::exchange(this_thread, {});
  delete state.error_to_free;
  ::operator delete(state.spare_block);
}

// Empty only if the process had used up its keys before this library was loaded.
constinit std::optional<pthread_key_t> exit_key;

[[gnu::constructor(101)]] void make_exit_key() {
  if (pthread_key_t key = 0; pthread_key_create(&key, clean_up) == 0) exit_key = key;
}

}  // namespace

// If another key's destructor calls after ours, this asks again, and the C library makes a further round.
void clean_up_at_thread_exit() noexcept {
  this_thread.is_cleaned_up_at_exit = exit_key && pthread_setspecific(*exit_key, &this_thread) == 0;
}

}  // namespace convene::c
