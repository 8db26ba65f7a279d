// The native half of convene.multiprocessing.

#include <poll.h>
#include <sys/syscall.h>

#include "client/local/threads.hpp"
#include "client/python/src/locks.hpp"
#include "client/python/src/module.hpp"
#include "shm/owner/fork.hpp"

namespace convene::python {
namespace {

using namespace nb::literals;

// A Mutex with the methods and errors of multiprocessing's Lock or RLock.
class StandardLock : public TrackedMutex {
 public:
  StandardLock(Mutex mutex, bool recursive) : TrackedMutex(std::move(mutex)), recursive_(recursive) {}

  [[nodiscard]] int count() const { return hold_.process == shm::this_process() ? hold_.count : 0; }
  [[nodiscard]] bool is_mine() const { return count() > 0 && hold_.thread == pthread_self(); }

  bool acquire(nb::handle self, Duration timeout) {
    if (recursive_ && is_mine()) return ++hold_.count, true;
    if (!acquire_mutex({this, self}, timeout)) return false;
    hold_ = {shm::this_process(), pthread_self(), 1};
    return true;
  }

  void let_go() {
    if (recursive_ && !is_mine()) refuse("attempt to release recursive lock not owned by thread");
    if (count() == 0) throw nb::value_error("lock released too many times, or held by another process");
    if (--hold_.count == 0) unlock();
  }

  // A wait in the block may have failed to retake the lock.
  void leave_block(bool raised) {
    if (!raised || is_mine()) let_go();
  }

  bool wait(nb::handle self, const Cond& cond, nb::handle timeout) {
    if (!is_mine()) refuse("must acquire() condition before using wait()");
    const Hold own = std::exchange(hold_, {});
    try {
      const bool woken = wait_on(cond, self, nb::none(), nullptr, timeout);
      hold_ = own;
      return woken;
    } catch (const std::exception&) {
      if (!forget(this_caller())) hold_ = own;
      throw;
    }
  }

 private:
  struct Hold {
    shm::u32 process = 0;
    pthread_t thread = 0;
    int count = 0;
  };

  [[noreturn]] static void refuse(const char* why) {
    PyErr_SetString(PyExc_AssertionError, why);
    throw nb::python_error();
  }

  bool recursive_;
  Hold hold_;
};

// An Event is a Shared count of its changes, which is odd while it is set. So a waiter misses no short pulse.
// No Python code runs under its lock, so a signal handler may set it at any moment.

std::uint64_t& count_in(const SharedBytes::Guard& guard) {
  return *reinterpret_cast<std::uint64_t*>(guard.get());
}

void change_event(const TypedShared& changes, const Cond& changed, bool set) {
  const auto change = [&](const SharedBytes::Guard& guard) {
    if (count_in(guard) % 2 != (set ? 1 : 0)) ++count_in(guard);
    if (set) changed.broadcast();
  };
  if (const auto guard = changes.try_lock()) return change(*guard);
  without_gil([&] { change(changes.lock()); });
}

bool wait_for_event(const TypedShared& changes, const Cond& changed, nb::handle timeout) {
  const Duration patience = duration_of(timeout);
  if (const auto guard = changes.try_lock()) {
    const bool is_set = count_in(*guard) % 2 == 1;
    if (is_set || patience <= Duration::zero()) return is_set;
  }
  return without_gil([&] {
    SharedBytes::Guard guard = changes.lock();
    const std::uint64_t seen = count_in(guard);
    return seen % 2 == 1 || changed.wait_for(guard, patience, [&] { return count_in(guard) != seen; });
  });
}

// `Semaphore.__exit__`. Dropping the item of a unit gives it back. There is none after a bare `acquire`.
void leave_semaphore(nb::handle semaphore, nb::handle /*type*/, nb::handle /*error*/,
                     nb::handle /*traceback*/) {
  const nb::object held = nb::getattr(semaphore, interned<"_own_held">());
  call(nb::len(held) != 0 ? nb::getattr(held, interned<"pop">()) : nb::getattr(semaphore, "release"));
}

// Ends this worker when the pool's owner ends. A native thread does this, since a job may never let go of the
// GIL.
void end_with(pid_t owner, const std::vector<std::string>& names, const Options& options) {
  const int process = static_cast<int>(syscall(SYS_pidfd_open, owner, 0));
  if (process < 0 && errno != ESRCH) shm::throw_errno(names.front(), "watch the pool's owner");
  detail::start_thread(names.front(), [=] {
    pollfd end{process, POLLIN, 0};
    if (process >= 0) TEMP_FAILURE_RETRY(poll(&end, 1, -1));
    if ((end.revents & POLLNVAL) != 0) return;  // A job has closed the descriptor.
    for (const std::string& name : names)
      shm::ignoring_errors([&] { remove(name, options); });  // Or another did.
    _exit(1);
  });
}

}  // namespace

void bind_standard(nb::module_& module) {
  using Self = nb::pointer_and_handle<StandardLock>;
  nb::class_<StandardLock, TrackedMutex>(module, "StandardLock")
      .def("__init__", [](StandardLock* self, const Opening& opening,
                          bool recursive) { new (self) StandardLock(opening.open<Mutex>(), recursive); })
      .def(
          "acquire",
          [](Self self, nb::handle block, nb::handle timeout) {
            return self.p->acquire(self.h, nb::bool_(block) ? duration_of(timeout) : Duration::zero());
          },
          "block"_a.none() = true, "timeout"_a = nb::none())
      .def("release", &StandardLock::let_go)
      .def("__enter__", [](Self self) { return self.p->acquire(self.h, forever); })
      .def(
          "__exit__",
          [](StandardLock& lock, nb::handle type, nb::handle, nb::handle) {
            lock.leave_block(!type.is_none());
          },
          nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("_count", &StandardLock::count)
      .def("_is_mine", &StandardLock::is_mine)
      .def(
          "_wait_on",
          [](Self self, const Cond& cond, nb::handle timeout) { return self.p->wait(self.h, cond, timeout); },
          nb::arg(), nb::arg().none());
  module.def("change_event", &change_event);
  module.def("wait_for_event", &wait_for_event, nb::arg(), nb::arg(), nb::arg().none());
  module.attr("exit_standard_semaphore") = nb::cpp_function(
      &leave_semaphore, nb::is_method(), nb::arg().none(), nb::arg().none(), nb::arg().none());
  module.def("end_with", [](pid_t owner, const nb::list& names, const nb::bytes& directory) {
    end_with(owner, texts_of(names, "a name"), {.directory = bytes_of(directory)});
  });
}

}  // namespace convene::python
