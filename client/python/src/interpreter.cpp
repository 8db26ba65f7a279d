#include "client/python/src/interpreter.hpp"

#include <convene/error.hpp>
#include <utility>

#include "shm/base/interruption.hpp"

namespace convene::python {
namespace {

// The scope that has released this thread's GIL.
thread_local BlockingScope* blocking = nullptr;

constexpr const char* raised_in_wait = "_convene_raised_in_wait";

}  // namespace

nb::object blank_of(nb::handle type) {
  auto* const slots = reinterpret_cast<PyTypeObject*>(type.ptr());
  const nb::tuple arguments;
  return checked(enter_python([&] { return slots->tp_new(slots, arguments.ptr(), nullptr); }));
}

// Each of them has its own context of `contextvars`, which a thread or greenlet gets at its first use.
Caller this_caller() {
  const PyThreadState* const thread = PyThreadState_Get();
  if (thread->context == nullptr) checked(PyContext_CopyCurrent());
  return reinterpret_cast<Caller>(thread->context);
}

void check_signals_in_wait() {
  if (PyErr_CheckSignals() == 0) return;
  nb::python_error raised;
  mark_as_raised_in_wait(raised.value());
  throw std::move(raised);
}

void mark_as_raised_in_wait(nb::handle error) {
  if (PyObject_GenericSetAttr(error.ptr(), nb::str(raised_in_wait).ptr(), Py_True) != 0)
    throw nb::python_error();
}

bool was_raised_in_wait(nb::handle error) { return nb::hasattr(error, raised_in_wait); }

void BlockingScope::release_gil() {
  if (!has_gil()) return;
  released_ = PyEval_SaveThread();
  blocking = this;
}

void BlockingScope::restore_gil() {
  if (has_gil()) return;
  blocking = nullptr;
  enter_python([state = std::exchange(released_, nullptr)] {
    PyEval_RestoreThread(state);
    return true;
  });
}

void BlockingScope::watch_signals() { shm::between_sleeps = run_signal_handlers; }

void BlockingScope::run_signal_handlers() {
  BlockingScope* const scope = blocking;
  if (scope == nullptr || !is_main_thread()) return;
  const pid_t process = getpid();
  scope->restore_gil();
  try {
    check_signals_in_wait();
  } catch (const nb::python_error&) {
    scope->release_gil();
    throw;
  }
  scope->release_gil();
  if (getpid() != process) {
    throw Error(Errc::cancelled,
                "a signal handler forked during this wait, which stays the parent's; wait again");
  }
}

}  // namespace convene::python
