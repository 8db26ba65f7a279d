#pragma once

// Arguments, results and errors between Python and C++. A bad argument raises Python's usual error.

#include <chrono>
#include <convene/convene.hpp>
#include <string>
#include <vector>

#include "client/python/src/interpreter.hpp"
#include "shm/base/text.hpp"

namespace convene::python {

using Duration = std::chrono::nanoseconds;

/// A str. The bytes of a file name that is not UTF-8 pass through, as in `os.fsencode`.
std::string text_of(nb::handle text, const char* what);
std::vector<std::string> texts_of(const nb::list& texts, const char* what);
std::string bytes_of(const nb::bytes& bytes);
std::int64_t integer_of(nb::handle number);
/// Seconds or a timedelta. None is `forever`.
Duration duration_of(nb::handle duration);

nb::object to_python(std::string_view text);
inline nb::object to_python(std::int64_t number) { return nb::int_(number); }
/// The classes of convene/_status.py, its kinds in their order, and its function that makes a time.
void set_status_types(nb::object failure, nb::object holder, nb::object waiter, nb::object status,
                      nb::object kinds, nb::object time_of);
nb::object to_python(const Failure& failure);
nb::object to_python(const Holder& holder);
nb::object to_python(const Waiter& waiter);
nb::object to_python(const Status& status);
double to_seconds(Duration duration);

template <class Item>
nb::list to_python(const std::vector<Item>& items) {
  nb::list list;
  for (const Item& item : items) list.append(to_python(item));
  return list;
}

/// `factory` makes the Python exception for an Error, as convene/_errors.py says. `base` is their base class.
void set_error_types(nb::object base, nb::object factory);
nb::handle error_type();
/// The exception object for an Error.
nb::object to_python(const Error& error);

/// How to reach an object, and under which name.
struct Opening {
  detail::Opening how;
  std::string name;
  Options options;

  /// Calls the factory that `how` names. `first` is what a new object starts with.
  template <class Object, class... First>
  [[nodiscard]] Object open(const First&... first) const {
    return without_gil([&] {
      if (how == detail::Opening::open) return Object::open(name, options);
      return how == detail::Opening::create ? Object::create(name, first..., options)
                                            : Object::open_or_create(name, first..., options);
    });
  }
};

/// Binds what the handles of all kinds have.
template <class Object>
nb::class_<Object> bind_handle(nb::module_& module, const char* name) {
  return nb::class_<Object>(module, name)
      .def("_name", [](const Object& object) { return to_python(object.name()); })
      .def("_status",
           [](const Object& object) { return to_python(without_gil([&] { return object.status(); })); });
}

/// Throws `timed_out`, with who is missing.
[[noreturn]] void throw_timed_out(const detail::Handle& handle);

}  // namespace convene::python
