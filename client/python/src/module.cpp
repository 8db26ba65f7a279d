// convene._core, the native half of the package. convene/_core.pyi gives its types.

#include "client/python/src/module.hpp"

#include "client/python/src/convert.hpp"
#include "shm/base/client_support.hpp"
#include "shm/base/directory_location.hpp"

namespace convene::python {
namespace {

using namespace nb::literals;

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    try {
      const nb::object exception = to_python(error);
      PyErr_SetObject(exception.type().ptr(), exception.ptr());
    } catch (nb::python_error& interruption) {
      interruption.restore();
    }
  }
}

Options in_directory(const nb::bytes& directory) { return {.directory = bytes_of(directory)}; }

void bind_objects(nb::module_& module) {
  nb::class_<Opening>(module, "Opening")
      .def(
          "__init__",
          [](Opening* self, bool may_open, bool may_create, nb::handle name, const nb::bytes& directory,
             nb::handle linger, nb::handle limit, nb::handle replace_within) {
            using enum detail::Opening;
            Options options = in_directory(directory);
            if (!linger.is_none()) options.linger = duration_of(linger);
            if (!limit.is_none()) options.limit = integer_of(limit);
            if (!replace_within.is_none()) options.replace_within = duration_of(replace_within);
            const detail::Opening how = !may_open ? create : may_create ? open_or_create : open;
            new (self) Opening{how, text_of(name, "a name"), std::move(options)};
          },
          "may_open"_a, "may_create"_a, "name"_a.none(), "directory"_a, "linger"_a.none(), "limit"_a.none(),
          "replace_within"_a.none());

  module.def("locate", [](const nb::bytes& directory) {
    const std::string path = shm::locate_directory(bytes_of(directory)).path;
    return nb::bytes(path.data(), path.size());
  });
  module.def("status", [](nb::handle name, const nb::bytes& directory) {
    return to_python(without_gil([text = text_of(name, "a name"), options = in_directory(directory)] {
      return status(text, options);
    }));
  });
  module.def("remove", [](nb::handle name, const nb::bytes& directory) {
    without_gil(
        [text = text_of(name, "a name"), options = in_directory(directory)] { remove(text, options); });
  });
  module.def("list_objects", [](const nb::bytes& directory) {
    return to_python(without_gil([options = in_directory(directory)] { return list(options); }));
  });
  module.def("collect_garbage", [](const nb::bytes& directory) {
    return without_gil([options = in_directory(directory)] { return collect_garbage(options); });
  });
  module.def("notify_ready", [] { return without_gil(notify_ready); });
}

Failure failure_of(const nb::tuple& fields) {
  return {.pid = static_cast<pid_t>(integer_of(fields[0])),
          .label = text_of(fields[1], "a label"),
          .reason = text_of(fields[2], "a reason"),
          .lost = nb::cast<bool>(fields[3]),
          .address = text_of(fields[4], "an address"),
          .item_id = nb::cast<std::uint64_t>(fields[6]),
          .item = text_of(fields[7], "an item")};
}

// Rules and wording that the Python half shares with C++.
void bind_helpers(nb::module_& module) {
  module.def("set_error_types", &set_error_types);
  module.def("set_status_types", &set_status_types);
  module.def("now", [] { return to_seconds(detail::Clock::now().time_since_epoch()); });
  module.def(
      "seconds", [](nb::handle duration) { return to_seconds(duration_of(duration)); }, "duration"_a.none());
  module.def(
      "check_name", [](nb::handle name) { shm::check_name(text_of(name, "a name")); }, "name"_a.none());
  module.def("printable", [](nb::handle text) { return to_python(printable(text_of(text, "a text"))); });
  module.def("describe_failure",
             [](const nb::tuple& fields) { return to_python(to_string(failure_of(fields))); });
  module.def("reason_for_stopping", [](const nb::tuple& first) {
    return to_python(TaskFailed({}, {failure_of(first)}, 1).reason());
  });
  module.def("throw_timed_out", [](const Cond& cond) { throw_timed_out(cond); });
}

}  // namespace
}  // namespace convene::python

NB_MODULE(_core, module) {
  using namespace convene::python;
  nb::set_leak_warnings(false);  // Daemon threads keep their handles past the interpreter's end.
  nb::register_exception_translator(translate);
  BlockingScope::watch_signals();
  module.attr("version") = CONVENE_VERSION;
  module.attr("max_shared_bytes") = convene::max_shared_bytes;
  module.attr("max_capacity") = convene::max_capacity;
  module.attr("max_attempts") = convene::max_attempts;
  bind_objects(module);
  bind_helpers(module);
  bind_interruptions(module);
  bind_permits(module);
  bind_tasks(module);
  bind_locks(module);
  bind_queue(module);
  bind_poller(module);
  bind_standard(module);
}
