#include "client/python/src/spawn.hpp"

#include <pthread.h>

#include <stdexcept>

#include "client/python/src/convert.hpp"

// The library may wait for room before it forks, and must do that without the GIL and Python's fork locks. So
// those are taken in a fork handler. It is registered after the library's own, and so runs outside it.

namespace convene::python {
namespace {

thread_local BlockingScope* spawning = nullptr;
thread_local bool prepared = false;

// A fork with the GIL is not the library's, but `os.fork` in a signal handler or in the child.
void before_fork() {
  if (spawning == nullptr || spawning->has_gil()) return;
  spawning->restore_gil();
  prepared = enter_python([] {
    PyOS_BeforeFork();
    return true;
  });
}

void after_fork_in_parent() {
  if (!std::exchange(prepared, false)) return;
  enter_python([] {
    PyOS_AfterFork_Parent();
    return true;
  });
  spawning->release_gil();
}

void run_in_child(nb::handle child) {
  prepared = false;
  PyOS_AfterFork_Child();
  const nb::object failure = call(child);
  if (!failure.is_none()) throw std::runtime_error(text_of(failure, "a reason"));
}

}  // namespace

pid_t spawn(const WaitGroup& group, nb::handle child, nb::handle label, nb::handle timeout) {
  static const int error = pthread_atfork(before_fork, after_fork_in_parent, nullptr);
  if (error != 0) throw std::bad_alloc();
  const std::string text = text_of(label, "a label");
  const RoomOptions room{.timeout = duration_of(timeout)};
  BlockingScope scope;
  struct Restore {
    BlockingScope* outer;
    ~Restore() { spawning = outer; }
  } const restore{std::exchange(spawning, &scope)};
  scope.release_gil();
  return group.spawn([child] { run_in_child(child); }, text, room);
}

}  // namespace convene::python
