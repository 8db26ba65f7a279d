#pragma once

// Mutex, Shared and Cond.

#include <convene/convene.hpp>
#include <optional>
#include <set>

#include "client/python/src/convert.hpp"

namespace convene::python {

/// A Mutex that knows for which callers a Cond could not retake it. The end of their `with` blocks must not
/// unlock it, since another may hold it by then.
class TrackedMutex : public Mutex {
 public:
  explicit TrackedMutex(Mutex mutex) : Mutex(std::move(mutex)) {}

  [[nodiscard]] bool try_acquire();
  /// Blocks in `scope`, and returns with the GIL.
  [[nodiscard]] bool acquire_in(BlockingScope& scope, Duration timeout);
  void release() const { unlock(); }
  /// The end of a `with` block, with its exception or None.
  void leave(nb::handle error);

  void note_locked(Caller caller) {
    holder = caller;
    static_cast<void>(forget(caller));
  }
  void note_not_retaken(Caller caller) { not_retaken_by_.insert(caller); }

  /// Who locked it last. That need not be who waits on a Cond under it, as with `asyncio.wait_for`.
  Caller holder = 0;

 protected:
  [[nodiscard]] bool forget(Caller caller) {
    return !not_retaken_by_.empty() && not_retaken_by_.erase(caller) > 0;
  }

 private:
  std::set<Caller> not_retaken_by_;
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
  [[nodiscard]] bool try_acquire();
  [[nodiscard]] bool acquire_in(BlockingScope& scope, Duration timeout);
  /// Takes over the lock, if there is one.
  bool adopt(std::optional<SharedBytes::Guard> locked);
  /// Commits.
  void release();
  void rollback();
  /// The end of a `with` block, with its exception or None.
  void leave(nb::handle error);

  [[nodiscard]] bool owns_lock() const { return locked_ && locked_->owns_lock(); }
  [[nodiscard]] const TypedShared& shared() const { return shared_; }
  /// The copy, which is the same object at every lock.
  [[nodiscard]] nb::object copy();

 private:
  [[nodiscard]] SharedBytes::Guard& locked();
  [[nodiscard]] bool is_changed();
  [[nodiscard]] void* bytes_of_copy() const;

  nb::object owner_;
  const TypedShared& shared_;
  std::optional<SharedBytes::Guard> locked_;
  nb::object copy_;  // Null until the value is first used.
};

/// These two return false at the timeout. `lock` is a Guard, a TrackedMutex or a lock of Python's.
bool acquire_mutex(nb::pointer_and_handle<TrackedMutex> mutex, Duration timeout);
bool wait_on(const Cond& cond, nb::handle lock, nb::handle predicate, const WaitGroup* peers,
             nb::handle timeout);

void bind_locks(nb::module_& module);

}  // namespace convene::python
