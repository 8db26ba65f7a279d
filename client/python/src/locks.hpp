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

/// The ctypes object of a number or a character. The program sees only its `value`, so all guards of a handle
/// use the same one in turn, and its bytes never move.
class SimpleCopy {
 public:
  SimpleCopy(nb::handle type, std::size_t size);

  /// These fail as Python's C API does.
  [[nodiscard]] PyObject* get() const {
    return Py_TYPE(value_.ptr())->tp_descr_get(value_.ptr(), object.ptr(), nullptr);
  }
  [[nodiscard]] int set(PyObject* value) const {
    return Py_TYPE(value_.ptr())->tp_descr_set(value_.ptr(), object.ptr(), value);
  }

  nb::object object;
  void* bytes;

 private:
  nb::object value_;  // The descriptor of that attribute.
};

/// A Shared with the ctypes type of its value, and the Python class of its guards.
class TypedShared : public SharedBytes {
 public:
  TypedShared(SharedBytes bytes, nb::type_object ctype, bool is_simple, nb::type_object guards)
      : SharedBytes(std::move(bytes)), type(std::move(ctype)), guard_type(std::move(guards)) {
    if (is_simple) simple.emplace(type, layout().size);
  }

  nb::type_object type;
  nb::type_object guard_type;
  std::optional<SimpleCopy> simple;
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
  /// Null unless the type is simple and the lock is held.
  [[nodiscard]] const SimpleCopy* simple_copy() const {
    return shared_.simple && owns_lock() ? &*shared_.simple : nullptr;
  }

 private:
  [[nodiscard]] SharedBytes::Guard& locked();
  [[nodiscard]] bool is_changed();
  [[nodiscard]] void* bytes_of_copy() const;

  nb::object owner_;
  const TypedShared& shared_;
  std::optional<SharedBytes::Guard> locked_;
  nb::object copy_;  // For a structure or an array, null until the value is first used.
};

/// These two return false at the timeout. `lock` is a Guard, a TrackedMutex or a lock of Python's.
bool acquire_mutex(nb::pointer_and_handle<TrackedMutex> mutex, Duration timeout);
bool wait_on(const Cond& cond, nb::handle lock, nb::handle predicate, const WaitGroup* peers,
             nb::handle timeout);

}  // namespace convene::python
