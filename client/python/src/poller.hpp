#pragma once

#include "client/python/src/interpreter.hpp"

namespace convene::python {

void bind_poller(nb::module_& module);

}  // namespace convene::python
