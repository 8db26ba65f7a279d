#pragma once

// The native half of convene.multiprocessing.

#include "client/python/src/interpreter.hpp"

namespace convene::python {

void bind_standard(nb::module_& module);

}  // namespace convene::python
