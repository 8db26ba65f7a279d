#pragma once

// The GIL, signals and the interpreter's exit.

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace convene::python {

namespace nb = nanobind;

/// Makes a call of Python's C API that may take the GIL. Once the interpreter is exiting, a daemon thread
/// that does so is ended with `pthread_exit`, and unwinding through C++ would abort the process. Such a
/// thread sleeps here until the process ends.
template <class Call>
[[gnu::noinline]] auto enter_python(Call call) {
  struct SleepIfUnwound {
    bool returned = false;
    ~SleepIfUnwound() {
      while (!returned) pause();
    }
  } guard;
  const auto result = call();
  guard.returned = true;
  return result;
}

/// Takes over the new reference that a call of the C API returned, or throws its error.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Calls a Python function through `enter_python`.
template <class... Handles>
nb::object call(nb::handle function, const Handles&... arguments) {
  const std::array<PyObject*, sizeof...(Handles)> pointers{arguments.ptr()...};
  return checked(enter_python(
      [&] { return PyObject_Vectorcall(function.ptr(), pointers.data(), pointers.size(), nullptr); }));
}

template <std::size_t size>
struct Literal {
  // NOLINTBEGIN(google-explicit-constructor,modernize-avoid-c-arrays): it takes a string literal.
  constexpr Literal(const char (&given)[size]) { std::copy_n(given, size, text); }
  char text[size]{};
  // NOLINTEND(google-explicit-constructor,modernize-avoid-c-arrays)
};

/// A name as a str that is made only once.
template <Literal name>
nb::handle interned() {
  static PyObject* const text = PyUnicode_InternFromString(name.text);
  return text;
}

/// An object of that type, without `__init__`.
nb::object blank_of(nb::handle type);

/// Stands for a thread, an asyncio task or a greenlet. It is never 0.
using Caller = std::uintptr_t;
Caller this_caller();

/// Python runs signal handlers on no other.
inline bool is_main_thread() { return gettid() == getpid(); }

/// Whether an exception, or its class, is KeyboardInterrupt or SystemExit. These end a program as a signal
/// would, at a point that it did not choose.
inline bool is_interruption(nb::handle error) {
  return PyErr_GivenExceptionMatches(error.ptr(), PyExc_KeyboardInterrupt) != 0 ||
         PyErr_GivenExceptionMatches(error.ptr(), PyExc_SystemExit) != 0;
}

/// Runs the signal handlers that are due, as a part of a wait, and throws what they raise.
void check_signals_in_wait();
/// A Mutex needs no repair after such an exception.
void mark_as_raised_in_wait(nb::handle error);
bool was_raised_in_wait(nb::handle error);

/// The scope of a call that may block. While it has released the GIL, the call's waits run Python's signal
/// handlers, and end with what those raise. The thread has the GIL again when the scope ends.
class BlockingScope {
 public:
  BlockingScope() = default;
  BlockingScope(const BlockingScope&) = delete;
  BlockingScope& operator=(const BlockingScope&) = delete;
  ~BlockingScope() { restore_gil(); }

  /// Either does nothing if it is already so.
  void release_gil();
  void restore_gil();
  [[nodiscard]] bool has_gil() const { return released_ == nullptr; }

  /// Call once, before the first wait.
  static void watch_signals();

 private:
  static void run_signal_handlers();

  PyThreadState* released_ = nullptr;
};

/// Runs `work`, which must not touch Python, without the GIL.
template <class Work>
auto without_gil(Work work) {
  BlockingScope scope;
  scope.release_gil();
  return work();
}

}  // namespace convene::python
