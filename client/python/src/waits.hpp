#pragma once

// What the blocking calls share: their timeouts, and their way of waiting under gevent.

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

/// At its timeout, a wait throws unless it is `quiet`.
inline bool is_over(const detail::Handle& handle, bool quiet, bool over) {
  if (!over && !quiet) throw_timed_out(handle);
  return over;
}

/// Tries first with the GIL, since getting it back from a busy thread takes milliseconds. Returns None at the
/// timeout. `method` and `arguments` are for `wait_under_gevent`.
template <class TryFor, class... Arguments>
nb::object take(const detail::Handle& handle, nb::handle timeout, bool quiet, TryFor try_for,
                const char* method, const Arguments&... arguments) {
  const Duration patience = duration_of(timeout);
  auto taken = try_for(Duration::zero());
  if (!taken && patience > Duration::zero()) {
    if (auto result = wait_under_gevent(method, patience, arguments...)) {
      is_over(handle, quiet, !result->is_none());
      return std::move(*result);
    }
    taken = without_gil([&] { return try_for(patience); });
  }
  is_over(handle, quiet, taken.has_value());
  return taken ? nb::cast(std::move(*taken)) : nb::none();
}

}  // namespace convene::python
