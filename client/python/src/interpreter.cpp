#include "client/python/src/interpreter.hpp"

#include <convene/error.hpp>
#include <utility>

#include "shm/base/interruption.hpp"

namespace convene::python {
namespace {

thread_local BlockingScope* innermost = nullptr;

}  // namespace

BlockingScope::BlockingScope() : outer_(std::exchange(innermost, this)) {}

BlockingScope::~BlockingScope() {
  restore_gil();
  innermost = outer_;
}

void BlockingScope::release_gil() {
  if (has_gil()) released_ = PyEval_SaveThread();
}

void BlockingScope::restore_gil() {
  if (has_gil()) return;
  enter_python([state = std::exchange(released_, nullptr)] {
    PyEval_RestoreThread(state);
    return true;
  });
}

void BlockingScope::watch_signals() { shm::between_naps = run_signal_handlers; }

void BlockingScope::run_signal_handlers() {
  BlockingScope* const scope = innermost;
  const pid_t process = getpid();
  // Python runs handlers on the main thread only.
  if (scope == nullptr || scope->has_gil() || gettid() != process) return;
  scope->restore_gil();
  if (PyErr_CheckSignals() != 0) {
    nb::python_error raised;
    scope->release_gil();
    throw std::move(raised);
  }
  scope->release_gil();
  if (getpid() != process) {
    throw Error(Errc::cancelled,
                "a signal handler forked during this wait, which stays the parent's; wait again");
  }
}

}  // namespace convene::python
