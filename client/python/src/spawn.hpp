#pragma once

#include <convene/wait_group.hpp>

#include "client/python/src/interpreter.hpp"

namespace convene::python {

/// `WaitGroup::spawn`, with what `os.fork` does for the interpreter. `child` is called with all signals
/// blocked, and returns None or why it failed.
pid_t spawn(const WaitGroup& group, nb::handle child, nb::handle label, nb::handle timeout);

}  // namespace convene::python
