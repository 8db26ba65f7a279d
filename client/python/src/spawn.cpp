#include "client/python/src/spawn.hpp"

#include <csignal>
#include <stdexcept>

#include "client/python/src/convert.hpp"
#include "client/python/src/interruptions.hpp"
#include "shm/base/interruption.hpp"

namespace convene::python {
namespace {

// One call of `spawn`. The library waits for room without the GIL and Python's fork locks, and then has this
// fork. Python would swallow what a signal handler raises in its fork hooks, so the handlers are deferred.
// Signals are also blocked, until the child is rid of its parent's handlers.
class Spawning {
 public:
  Spawning() : outer_(std::exchange(current, this)) {
    shm::fork_for_spawn = [] { return current->fork_interpreter(); };
  }
  Spawning(const Spawning&) = delete;
  Spawning& operator=(const Spawning&) = delete;
  ~Spawning() { current = outer_; }

  pid_t run(const WaitGroup& group, nb::handle child, const std::string& label, const RoomOptions& room) {
    scope_.release_gil();
    pid_t pid = 0;
    try {
      pid = group.spawn([child] { run_in_child(child); }, label, room);
    } catch (const std::exception&) {
      return_to_python();
      throw;
    }
    return_to_python();
    return pid;
  }

 private:
  template <void (*hooks)()>
  static void run_hooks() {
    enter_python([] { return hooks(), true; });
  }

  pid_t fork_interpreter() {
    scope_.restore_gil();
    signals_.emplace();
    run_hooks<PyOS_BeforeFork>();
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask);
    const pid_t pid = fork();
    if (pid == 0) return pid;
    const int error = errno;
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    run_hooks<PyOS_AfterFork_Parent>();
    scope_.release_gil();
    errno = error;
    return pid;
  }

  static void run_in_child(nb::handle child) {
    PyOS_AfterFork_Child();
    const nb::object failure = call(child);
    if (!failure.is_none()) throw std::runtime_error(text_of(failure, "a reason"));
  }

  void return_to_python() {
    scope_.restore_gil();
    if (signals_) signals_->deliver();
  }

  static inline thread_local Spawning* current = nullptr;

  Spawning* outer_;  // A signal handler may spawn too.
  BlockingScope scope_;
  std::optional<DeferredSignals> signals_;
};

}  // namespace

pid_t spawn(const WaitGroup& group, nb::handle child, nb::handle label, nb::handle timeout) {
  return Spawning().run(group, child, text_of(label, "a label"), {.timeout = duration_of(timeout)});
}

}  // namespace convene::python
