#pragma once

// Mutex, Shared and Cond.

#include <convene/convene.hpp>
#include <optional>
#include <thread>

#include "client/python/src/convert.hpp"

namespace convene::python {

/// A Mutex that knows which thread locked it. If a Cond cannot retake it, the end of the `with` block must
/// not unlock it under another thread.
class TrackedMutex : public Mutex {
 public:
  explicit TrackedMutex(Mutex mutex) : Mutex(std::move(mutex)) {}

  /// Tries first with the GIL, since getting it back from a busy thread takes milliseconds.
  [[nodiscard]] bool acquire(Duration timeout);
  /// Blocks in `scope`, and returns with the GIL.
  [[nodiscard]] bool acquire_in(Blocking& scope, Duration timeout);
  void note_locked() { locker_ = std::this_thread::get_id(); }
  void release();
  [[nodiscard]] bool is_locked_by_this_thread() const { return locker_ == std::this_thread::get_id(); }

 private:
  std::thread::id locker_;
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
  explicit Guard(nb::handle shared) : owner_(nb::borrow(shared)), shared_(nb::cast<TypedShared&>(shared)) {}
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  /// Rolls back, since nothing tells whether the update was whole.
  ~Guard();

  /// As in TrackedMutex.
  [[nodiscard]] bool acquire(Duration timeout);
  [[nodiscard]] bool acquire_in(Blocking& scope, Duration timeout);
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
