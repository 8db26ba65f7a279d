#pragma once

// Python runs a signal handler, which may raise, at the start of any Python function and after any call of a
// native one. It runs none before a native `__exit__`, nor, up to 3.13, after a native `__enter__`. These
// are the means by which such an exception leaves nothing held.

#include <span>

#include "client/python/src/interpreter.hpp"

namespace convene::python {

/// Calls a function that may be repeated, and does so again if it is interrupted. Then throws the
/// interruption.
void call_to_the_end(nb::handle function, std::span<PyObject* const> arguments);

/// Holds back the program's signal handlers, for Python code that would swallow or not survive what they
/// raise. It does nothing while another one does that, or on a thread that runs no handlers.
class DeferredSignals {
 public:
  DeferredSignals();

  /// Puts the handlers back, runs those whose signals came, and throws what they raise. Call it once.
  void deliver() const;

 private:
  bool defers_;
};

}  // namespace convene::python
