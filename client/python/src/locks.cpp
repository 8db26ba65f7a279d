#include "client/python/src/locks.hpp"

#include <cstring>

#include "client/local/access.hpp"
#include "client/python/src/module.hpp"
#include "client/python/src/waits.hpp"
#include "shm/kinds/mutex_lock.hpp"

namespace convene::python {
namespace {

using namespace nb::literals;

// How many changes have been rolled back by SystemExit or by dropping their guards. Neither tells the
// program.
std::uint64_t lost_changes = 0;

// Tries first with the GIL, since getting it back from a busy thread takes milliseconds.
template <class Lock>
bool acquire(nb::pointer_and_handle<Lock> lock, Duration timeout) {
  if (lock.p->try_acquire()) return true;
  if (timeout <= Duration::zero()) return false;
  if (const auto result = wait_under_gevent("lock", timeout, lock.h)) return !result->is_none();
  BlockingScope scope;
  scope.release_gil();
  if (!lock.p->acquire_in(scope, timeout)) return false;
  try {
    check_signals_in_wait();  // Or the Ctrl-C that ended the last holder would be raised under the lock.
  } catch (const nb::python_error&) {
    lock.p->release();
    throw;
  }
  return true;
}

template <class Lock>
bool acquire_for(nb::pointer_and_handle<Lock> lock, nb::handle timeout) {
  return acquire(lock, duration_of(timeout));
}

// Any object with `acquire` and `release`, such as a lock of multiprocessing.
class ForeignLock {
 public:
  explicit ForeignLock(nb::handle lock) : acquire_(lock.attr("acquire")), release_(lock.attr("release")) {}

  bool acquire_in(BlockingScope& scope, Duration /*timeout*/) {
    scope.restore_gil();
    call(acquire_);
    return true;
  }
  void release() { call(release_); }

 private:
  nb::object acquire_;
  nb::object release_;
};

// What a Cond sees of a lock. The thread has the GIL exactly while it holds the lock, so the predicate runs
// with the GIL and the sleep without.
template <class Lock>
struct LockWithGil {
  Lock& target;
  BlockingScope& scope;
  Caller holder = 0;

  void lock() {
    scope.release_gil();
    try {
      static_cast<void>(target.acquire_in(scope, forever));
    } catch (const std::exception&) {
      scope.restore_gil();
      if constexpr (std::is_same_v<Lock, TrackedMutex>) target.note_not_retaken(holder);
      throw;
    }
    if constexpr (std::is_same_v<Lock, TrackedMutex>) target.holder = holder;
    check_signals_in_wait();
  }
  void unlock() {
    if constexpr (std::is_same_v<Lock, TrackedMutex>) holder = target.holder;
    target.release();
    scope.release_gil();
  }
};

template <class Lock>
bool wait_under(const Cond& cond, Lock& target, nb::handle predicate, const WaitGroup* peers,
                Duration timeout) {
  BlockingScope scope;
  LockWithGil<Lock> lock{target, scope};
  if (predicate.is_none()) return cond.wait_for(lock, timeout) == std::cv_status::no_timeout;
  const auto ready = [predicate] {
    const nb::object answer = call(predicate);
    const int truth = enter_python([&] { return PyObject_IsTrue(answer.ptr()); });
    if (truth < 0) throw nb::python_error();
    return truth != 0;
  };
  return peers != nullptr ? cond.wait_for(lock, *peers, timeout, ready) : cond.wait_for(lock, timeout, ready);
}

bool repair(const TrackedMutex& mutex, nb::handle mend) {
  BlockingScope scope;
  scope.release_gil();
  return mutex.repair([&] {
    scope.restore_gil();
    call(mend);
  });
}

// Locking and unlocking are native all the way, for the reason in interruptions.hpp.
void bind_mutex(nb::module_& module) {
  bind_handle<TrackedMutex>(module, "Mutex")
      .def("__init__",
           [](TrackedMutex* self, const Opening& opening) { new (self) TrackedMutex(opening.open<Mutex>()); })
      .def(
          "lock",
          [](nb::pointer_and_handle<TrackedMutex> mutex, nb::handle timeout) {
            if (!acquire_for(mutex, timeout)) throw_timed_out(*mutex.p);
          },
          "timeout"_a = nb::none(), "Take the lock. Raise OwnerDied if a holder has died, or TimedOut.")
      .def("unlock", &TrackedMutex::release, "Let go. Raise NotOwner unless this process holds the lock.")
      .def("__enter__", [](nb::pointer_and_handle<TrackedMutex> mutex) { acquire(mutex, forever); })
      .def(
          "__exit__",
          [](TrackedMutex& mutex, nb::handle, nb::handle error, nb::handle) { mutex.leave(error); },
          nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("_acquire", &acquire_for<TrackedMutex>, "timeout"_a.none())
      .def_rw("_holder", &TrackedMutex::holder)
      .def("_note_not_retaken", &TrackedMutex::note_not_retaken)
      .def("_repair", &repair);
}

void* bytes_in(nb::handle ctypes_object, std::size_t size) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(ctypes_object.ptr(), &buffer, PyBUF_WRITABLE) != 0) throw nb::python_error();
  void* const bytes = buffer.buf;
  const bool fits = static_cast<std::size_t>(buffer.len) >= size;
  PyBuffer_Release(&buffer);
  if (!fits) throw nb::type_error("the type's __new__ made an object of another size");
  return bytes;
}

// `guard.value` is a property of Python's C API, since one of nanobind would take as long as the lock. These
// two serve a number. The rest goes through methods, which also turn C++ exceptions into Python's.

const SimpleCopy* number_of(PyObject* self) {
  return nb::inst_ready(self) ? nb::inst_ptr<Guard>(self)->simple_copy() : nullptr;
}

PyObject* get_value(PyObject* self, void* /*closure*/) {
  const SimpleCopy* const simple = number_of(self);
  return simple != nullptr ? simple->get() : PyObject_CallMethodNoArgs(self, interned<"_copy">().ptr());
}

int set_value(PyObject* self, PyObject* value, void* /*closure*/) {
  if (value == nullptr) return PyErr_SetString(PyExc_AttributeError, "a guard's value cannot be deleted"), -1;
  const SimpleCopy* const simple = number_of(self);
  if (simple != nullptr && (PyLong_Check(value) || PyFloat_Check(value))) return simple->set(value);
  const auto assign = [&] { return PyObject_CallMethodOneArg(self, interned<"_assign">().ptr(), value); };
  return nb::steal(enter_python(assign)) ? 0 : -1;
}

// Makes the Guard of convene/_shared.py without a call of its class, which would take longer than locking.
// Returns None at the timeout, if it is `quiet`.
nb::object lock_shared(nb::pointer_and_handle<TypedShared> shared, nb::handle timeout, bool quiet) {
  nb::object made = nb::inst_alloc(shared.p->guard_type);
  auto* const guard = new (nb::inst_ptr<Guard>(made)) Guard(shared);
  nb::inst_mark_ready(made);
  if (acquire_for<Guard>({guard, made}, timeout)) return made;
  if (!quiet) throw_timed_out(*shared.p);
  return nb::none();
}

void bind_shared(nb::module_& module) {
  bind_handle<TypedShared>(module, "Shared")
      .def(
          "lock",
          [](nb::pointer_and_handle<TypedShared> shared, nb::handle timeout) {
            return lock_shared(shared, timeout, false);
          },
          "timeout"_a = nb::none(), "Take the lock, or raise TimedOut. It is not recursive.")
      .def("_lock", &lock_shared, "timeout"_a.none(), "quiet"_a)
      .def("__init__", [](TypedShared* self, const Opening& opening, const nb::type_object& type,
                          bool is_simple, std::size_t alignment, const nb::bytes& initial,
                          const nb::type_object& guard_type) {
        const SharedBytes::Layout layout{initial.size(), alignment};
        const void* first = initial.data();
        SharedBytes bytes = without_gil([&] {
          const auto& [how, name, options] = opening;
          if (how == detail::Opening::open) return SharedBytes::open(name, layout, options);
          return how == detail::Opening::create ? SharedBytes::create(name, layout, first, options)
                                                : SharedBytes::open_or_create(name, layout, first, options);
        });
        new (self) TypedShared(std::move(bytes), type, is_simple, guard_type);
      });

  static std::array<PyGetSetDef, 2> properties{
      {{"value", get_value, set_value,
        "The value: a Python number for a simple type, and otherwise the ctypes object.\n\n"
        "That is a private copy, which unlocking writes back. Without the lock this raises NotOwner.",
        nullptr}}};
  const std::array<PyType_Slot, 2> slots{{{Py_tp_getset, properties.data()}}};
  nb::class_<Guard>(module, "Guard", nb::type_slots(slots.data()))
      .def(nb::init<nb::pointer_and_handle<TypedShared>>())
      .def(
          "lock",
          [](nb::pointer_and_handle<Guard> guard, nb::handle timeout) {
            if (!acquire_for(guard, timeout)) throw_timed_out(guard.p->shared());
          },
          "timeout"_a = nb::none(), "Take the lock again, or raise TimedOut.")
      .def("unlock", &Guard::release, "Commit the value and let go.")
      .def("rollback", &Guard::rollback, "Let go, and take the value back to the last commit.")
      .def("owns_lock", &Guard::owns_lock, "Tell whether this guard holds the lock.")
      .def("__enter__",
           [](nb::pointer_and_handle<Guard> self) {
             if (!self.p->owns_lock()) acquire(self, forever);
             return nb::borrow(self.h);
           })
      .def(
          "__exit__", [](Guard& guard, nb::handle, nb::handle error, nb::handle) { guard.leave(error); },
          nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("_acquire", &acquire_for<Guard>, "timeout"_a.none())
      .def("_name", [](const Guard& guard) { return to_python(guard.shared().name()); })
      .def("_copy", &Guard::copy);
}

}  // namespace

bool acquire_mutex(nb::pointer_and_handle<TrackedMutex> mutex, Duration timeout) {
  return acquire(mutex, timeout);
}

bool wait_on(const Cond& cond, nb::handle lock, nb::handle predicate, const WaitGroup* peers,
             nb::handle timeout) {
  const Duration patience = duration_of(timeout);
  if (nb::isinstance<Guard>(lock))
    return wait_under(cond, nb::cast<Guard&>(lock), predicate, peers, patience);
  if (nb::isinstance<TrackedMutex>(lock)) {
    return wait_under(cond, nb::cast<TrackedMutex&>(lock), predicate, peers, patience);
  }
  ForeignLock foreign(lock);
  return wait_under(cond, foreign, predicate, peers, patience);
}

bool TrackedMutex::try_acquire() {
  if (!try_lock()) return false;
  note_locked(this_caller());
  return true;
}

bool TrackedMutex::acquire_in(BlockingScope& scope, Duration timeout) {
  const bool locked = try_lock_for(timeout);
  scope.restore_gil();
  if (locked) note_locked(this_caller());
  return locked;
}

void TrackedMutex::leave(nb::handle error) {
  if (forget(this_caller())) return;
  const bool interrupted = !error.is_none() && is_interruption(error) && !was_raised_in_wait(error);
  detail::object_of<shm::MutexLock>(*this).unlock(interrupted);
}

SimpleCopy::SimpleCopy(nb::handle type, std::size_t size)
    : object(blank_of(type)), bytes(bytes_in(object, size)), value_(type.attr("value")) {
  const PyTypeObject* const slots = Py_TYPE(value_.ptr());
  if (slots->tp_descr_get == nullptr || slots->tp_descr_set == nullptr)
    throw nb::type_error("the type has replaced its attribute `value`");
}

Guard::~Guard() {
  if (!owns_lock()) return;
  const nb::error_scope raised;
  bool changed = false;
  try {
    changed = is_changed();
    locked_->rollback();
  } catch (const std::exception&) {
    return;  // Only a commit writes to the shared value, so the destructor of `locked_` changes nothing.
  }
  const auto warn = [] {
    return PyErr_WarnEx(PyExc_RuntimeWarning,
                        "a guard was dropped with the lock held, so its change is rolled back; "
                        "use `with shared.lock() as guard:`",
                        1);
  };
  lost_changes += changed ? 1 : 0;
  if (changed && enter_python(warn) != 0) PyErr_WriteUnraisable(nullptr);
}

bool Guard::try_acquire() {
  if (owns_lock())
    shm::throw_error(Errc::invalid_argument, shared_.name(),
                     "this guard already holds the lock; unlock it first");
  return adopt(shared_.try_lock());
}

bool Guard::acquire_in(BlockingScope& scope, Duration timeout) {
  std::optional<SharedBytes::Guard> locked = shared_.try_lock_for(timeout);
  scope.restore_gil();
  return adopt(std::move(locked));
}

bool Guard::adopt(std::optional<SharedBytes::Guard> locked) {
  if (!locked) return false;
  if (shared_.simple) copy_ = shared_.simple->object;
  if (copy_) std::memcpy(bytes_of_copy(), locked->get(), shared_.layout().size);
  locked_ = std::move(locked);
  return true;
}

void Guard::release() {
  if (copy_ && owns_lock()) std::memcpy(locked_->get(), bytes_of_copy(), shared_.layout().size);
  locked().unlock();
}

void Guard::rollback() { locked().rollback(); }

void Guard::leave(nb::handle error) {
  if (!owns_lock()) return;
  if (error.is_none()) return release();
  if (PyErr_GivenExceptionMatches(error.ptr(), PyExc_SystemExit) != 0 && is_changed()) ++lost_changes;
  rollback();
}

bool Guard::is_changed() {
  return copy_ && std::memcmp(bytes_of_copy(), locked().get(), shared_.layout().size) != 0;
}

nb::object Guard::copy() {
  nb::object blank = copy_ ? nb::object() : blank_of(shared_.type);
  const std::byte* value = locked().get();  // Throws unless the lock is held.
  if (!copy_) {
    copy_ = std::move(blank);
    std::memcpy(bytes_of_copy(), value, shared_.layout().size);
  }
  return copy_;
}

SharedBytes::Guard& Guard::locked() {
  if (!locked_)
    shm::throw_error(Errc::not_owner, shared_.name(), "this guard does not hold the lock; call lock() first");
  return *locked_;
}

// Those of a structure or an array are asked for each time, since `ctypes.resize` moves them.
void* Guard::bytes_of_copy() const {
  return shared_.simple ? shared_.simple->bytes : bytes_in(copy_, shared_.layout().size);
}

void bind_locks(nb::module_& module) {
  module.def("lost_changes", [] { return lost_changes; });
  bind_mutex(module);
  bind_shared(module);
  bind_handle<Cond>(module, "Cond")
      .def("__init__", [](Cond* self, const Opening& opening) { new (self) Cond(opening.open<Cond>()); })
      .def("signal", &Cond::signal, "Wake the longest waiter, if there is one.")
      .def("broadcast", &Cond::broadcast, "Wake all who wait now.")
      .def("waiters", &Cond::waiters, "Count the living waiters.")
      .def("_wait", &wait_on, "lock"_a, "predicate"_a.none(), "peers"_a.none(), "timeout"_a.none());
}

}  // namespace convene::python
