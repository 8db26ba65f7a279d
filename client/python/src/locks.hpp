#pragma once

// Mutex, Shared and Cond.

#include <convene/convene.hpp>
#include <optional>
#include <thread>
#include <vector>

#include "client/python/src/convert.hpp"

namespace convene::python {

/// A Mutex that knows for which threads a Cond could not retake it. The end of their `with` blocks must not
/// unlock it, since another thread may hold it by then.
class TrackedMutex : public Mutex {
 public:
  explicit TrackedMutex(Mutex mutex) : Mutex(std::move(mutex)) {}

  /// Tries first with the GIL, since getting it back from a busy thread takes milliseconds.
  [[nodiscard]] bool acquire(Duration timeout);
  /// Blocks in `scope`, and returns with the GIL.
  [[nodiscard]] bool acquire_in(BlockingScope& scope, Duration timeout);
  void release() const { unlock(); }
  /// The end of a `with` block.
  void leave();

  void note_locked() { static_cast<void>(forget_this_thread()); }
  void note_not_retaken() { not_retaken_by_.push_back(std::this_thread::get_id()); }

 private:
  [[nodiscard]] bool forget_this_thread() {
    return !not_retaken_by_.empty() && std::erase(not_retaken_by_, std::this_thread::get_id()) > 0;
  }

  std::vector<std::thread::id> not_retaken_by_;
};

/// A Shared with the ctypes type of its value.
class TypedShared : public SharedBytes {
 public:
  TypedShared(SharedBytes bytes, nb::type_object ctype, bool simple)
      : SharedBytes(std::move(bytes)), type(std::move(ctype)), is_simple(simple) {}

  nb::type_object type;
  bool is_simple;  ///< A number or a character, which its objects have as their `value`.
};

/// Holds the lock of a Shared. Python works on a private copy of the value, which a commit writes back. So a
/// reference that outlives the lock reaches no shared memory.
class Guard {
 public:
  explicit Guard(nb::pointer_and_handle<TypedShared> shared)
      : owner_(nb::borrow(shared.h)), shared_(*shared.p) {}
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  /// Rolls back, since nothing tells whether the update was whole.
  ~Guard();

  /// As in TrackedMutex.
  [[nodiscard]] bool acquire(Duration timeout);
  [[nodiscard]] bool acquire_in(BlockingScope& scope, Duration timeout);
  /// Takes over the lock, if there is one.
  bool adopt(std::optional<SharedBytes::Guard> locked);
  /// Commits.
  void release();
  void rollback();

  [[nodiscard]] bool owns_lock() const { return locked_ && locked_->owns_lock(); }
  [[nodiscard]] const TypedShared& shared() const { return shared_; }
  /// The copy, which is the same object at every lock.
  [[nodiscard]] nb::object copy();

 private:
  [[nodiscard]] SharedBytes::Guard& locked();
  [[nodiscard]] void* bytes_of_copy() const;

  nb::object owner_;
  const TypedShared& shared_;
  std::optional<SharedBytes::Guard> locked_;
  nb::object copy_;  // Null until the value is first used.
};

void bind_locks(nb::module_& module);

}  // namespace convene::python
