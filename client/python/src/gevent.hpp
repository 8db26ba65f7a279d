#pragma once

#include <optional>

#include "client/python/src/convert.hpp"

namespace convene::python {

/// In a greenlet of gevent, waits with that method of Poller while other greenlets run, and returns its
/// result. That is None at the timeout. Anywhere else it returns nothing, and the caller must block.
template <class... Arguments>
std::optional<nb::object> wait_under_gevent(const char* method, Duration timeout,
                                            const Arguments&... arguments) {
  if (timeout <= Duration::zero() ||
      PyDict_Contains(PyImport_GetModuleDict(), interned<"gevent">().ptr()) != 1)
    return std::nullopt;
  const nb::module_ gevent = nb::module_::import_("convene._gevent");
  if (!call(gevent.attr("is_current")).is(nb::bool_(true))) return std::nullopt;
  return call(gevent.attr("wait"), nb::str(method), nb::cast(arguments)..., nb::float_(to_seconds(timeout)));
}

}  // namespace convene::python
