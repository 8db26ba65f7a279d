#include "client/python/src/convert.hpp"

#include <datetime.h>

#include <algorithm>
#include <cmath>

namespace convene::python {
namespace {

// Never released, since a daemon thread may need them while the interpreter exits.
nb::handle error_base;
nb::handle error_factory;
struct {
  nb::handle failure, holder, waiter, status, kinds, time_of;
} status_types;

[[noreturn]] void throw_wrong_type(const char* what, const char* wanted, nb::handle given) {
  PyErr_Format(PyExc_TypeError, "%s must be %s, not %s", what, wanted, Py_TYPE(given.ptr())->tp_name);
  throw nb::python_error();
}

double seconds_of(nb::handle duration) {
  PyObject* const object = duration.ptr();
  if (PyNumber_Check(object) != 0) {
    const double seconds = PyFloat_AsDouble(object);
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return seconds;
  }
  if (PyDateTimeAPI == nullptr) PyDateTime_IMPORT;
  if (PyDateTimeAPI == nullptr) throw nb::python_error();
  if (!PyDelta_Check(object)) throw_wrong_type("a duration", "seconds or a timedelta", duration);
  return 86400.0 * PyDateTime_DELTA_GET_DAYS(object) + PyDateTime_DELTA_GET_SECONDS(object) +
         1e-6 * PyDateTime_DELTA_GET_MICROSECONDS(object);
}

// The holders of one object mostly began in the same second as the one before.
nb::object time_of(std::chrono::system_clock::time_point time) {
  static auto& last = *new std::pair<decltype(time), nb::object>;
  if (!last.second || last.first != time) {
    const nb::float_ timestamp(std::chrono::duration<double>(time.time_since_epoch()).count());
    last = {time, call(status_types.time_of, timestamp)};
  }
  return last.second;
}

// Makes a NamedTuple without its constructor, which is written in Python. A status may have thousands.
template <class... Fields>
nb::object make_record(nb::handle type, Fields&&... fields) {
  const nb::tuple arguments = nb::make_tuple(nb::make_tuple(std::forward<Fields>(fields)...));
  return checked(PyTuple_Type.tp_new(reinterpret_cast<PyTypeObject*>(type.ptr()), arguments.ptr(), nullptr));
}

}  // namespace

std::string text_of(nb::handle text, const char* what) {
  if (!PyUnicode_Check(text.ptr())) throw_wrong_type(what, "a str", text);
  Py_ssize_t size = 0;
  if (const char* utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) return {utf8, utf8 + size};
  PyErr_Clear();
  return bytes_of(nb::bytes(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"))));
}

std::vector<std::string> texts_of(const nb::list& texts, const char* what) {
  std::vector<std::string> converted;
  converted.reserve(texts.size());
  for (const nb::handle text : texts) converted.push_back(text_of(text, what));
  return converted;
}

std::string bytes_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::int64_t integer_of(nb::handle number) {
  const std::int64_t value = PyLong_AsLongLong(number.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

Duration duration_of(nb::handle duration) {
  if (duration.is_none()) return forever;
  constexpr std::chrono::duration<double> century = std::chrono::years(100);
  const std::chrono::duration<double> seconds(seconds_of(duration));
  if (std::isnan(seconds.count())) throw nb::value_error("a duration must not be NaN");
  return seconds >= century ? forever : std::chrono::ceil<Duration>(std::max(seconds, -century));
}

double to_seconds(Duration duration) {
  return duration == forever ? INFINITY : std::chrono::duration<double>(duration).count();
}

nb::object to_python(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

void set_status_types(nb::object failure, nb::object holder, nb::object waiter, nb::object status,
                      nb::object kinds, nb::object time_of) {
  status_types = {failure.release(), holder.release(), waiter.release(),
                  status.release(),  kinds.release(),  time_of.release()};
}

nb::object to_python(const Failure& failure) {
  return make_record(status_types.failure, failure.pid, to_python(failure.label), to_python(failure.reason),
                     failure.lost, to_python(failure.address), time_of(failure.time), failure.item_id,
                     to_python(failure.item));
}

// Thousands of holders would set off full collections. So the collector is not told of them: they form no
// cycle, unless a program puts one into its own list of slots.
nb::object to_python(const Holder& holder) {
  const nb::list slots = to_python(holder.slots);
  nb::object record = make_record(status_types.holder, holder.pid, to_python(holder.label), holder.tasks,
                                  to_python(holder.address), time_of(holder.since),
                                  holder.slot < 0 ? nb::none() : to_python(holder.slot), slots,
                                  holder.item_id, to_python(holder.item));
  PyObject_GC_UnTrack(slots.ptr());
  PyObject_GC_UnTrack(record.ptr());
  return record;
}

nb::object to_python(const Waiter& waiter) {
  return make_record(status_types.waiter, waiter.pid, time_of(waiter.since), waiter.daemon,
                     to_python(waiter.label));
}

nb::object to_python(const Status& status) {
  const nb::object kind = status_types.kinds[static_cast<int>(status.kind) - 1];
  return make_record(status_types.status, to_python(status.name), kind, status.count, status.unclaimed,
                     status.waiters, to_python(status.holders), to_python(status.failures),
                     status.failure_count, to_python(status.waiting), to_seconds(status.linger),
                     to_python(status.missing), status.size, status.phase, to_seconds(status.replace_within),
                     to_python(status.vacancies), status.ended, status.bytes, status.attempts, status.closed,
                     to_python(status.next));
}

void set_error_types(nb::object base, nb::object factory) {
  error_base = base.release();
  error_factory = factory.release();
}

nb::handle error_type() { return error_base; }

nb::object to_python(const Error& error) {
  const nb::object code = to_python(to_string(error.errc()));
  const nb::object message = to_python(error.what());
  const auto* failed = dynamic_cast<const TaskFailed*>(&error);
  if (failed == nullptr) return call(error_factory, code, message);
  // All waits that one break ends have the same report, which is converted once. The copy keeps its address.
  static auto& last = *new std::optional<std::pair<TaskFailed, nb::object>>;
  if (last && &last->first.missing() == &failed->missing())
    return call(error_factory, code, message, nb::object(last->second));
  const nb::object details = nb::make_tuple(nb::tuple(to_python(failed->failures())), failed->failure_count(),
                                            failed->unclaimed(), nb::tuple(to_python(failed->missing())));
  last.emplace(*failed, details);
  return call(error_factory, code, message, details);
}

void throw_timed_out(const detail::Handle& handle) {
  throw timeout_error(without_gil([&] { return handle.status(); }));
}

}  // namespace convene::python
