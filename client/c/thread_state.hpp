#pragma once

#include <convene/convene.h>

#include <cstddef>
#include <new>
#include <optional>
#include <utility>

#include "client/c/results.hpp"

namespace convene::c {

struct RecordedError : Owned<convene_error> {
  std::optional<TaskFailed> report{};  // What it was made from, if that was one.
};

/// Has no destructor, since a C program may call from an `atexit` handler, which runs after those of
/// thread-local objects.
struct ThreadState {
  const convene_error* last_error = nullptr;
  RecordedError* error_to_free = nullptr;
  void* spare_block = nullptr;
  bool is_cleaned_up_at_exit = false;
};

// This model spares a call into the dynamic loader at each use.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadState this_thread;

void clean_up_at_thread_exit() noexcept;

/// A base for the handles that come and go with each task or permit. The allocator would cost as much as the
/// operation itself, so each thread keeps one block.
struct Recycled {
  static constexpr std::size_t block_size = 64;

  static void* operator new(std::size_t /*size*/) {
    void* const spare = std::exchange(this_thread.spare_block, nullptr);
    return spare != nullptr ? spare : ::operator new(block_size);
  }

  static void operator delete(void* block) {
    if (this_thread.spare_block != nullptr) return ::operator delete(block);
    this_thread.spare_block = block;
    if (!this_thread.is_cleaned_up_at_exit) clean_up_at_thread_exit();
  }
};

}  // namespace convene::c
