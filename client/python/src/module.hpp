#pragma once

// The parts of the module. Each is defined in the file of its name.

#include "client/python/src/interpreter.hpp"

namespace convene::python {

void bind_interruptions(nb::module_& module);
void bind_locks(nb::module_& module);
void bind_permits(nb::module_& module);
void bind_poller(nb::module_& module);
void bind_queue(nb::module_& module);
void bind_standard(nb::module_& module);
void bind_tasks(nb::module_& module);

}  // namespace convene::python
