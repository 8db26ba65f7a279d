#pragma once

#include "client/python/src/interpreter.hpp"

namespace convene::python {

/// The record of this process's permits, local and remote, from which `Semaphore.release` takes one.
void bind_permits(nb::module_& module);

}  // namespace convene::python
