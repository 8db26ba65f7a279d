#include "client/python/src/interruptions.hpp"

#include <structmember.h>

#include <csignal>
#include <cstddef>
#include <memory>
#include <optional>

#include "client/python/src/convert.hpp"
#include "client/python/src/module.hpp"

namespace convene::python {
namespace {

// An exception that is not one of ours may come from a handler. It may also come every time, as a TypeError
// does, so the attempts are bounded.
PyObject* repeat_if_interrupted(PyObject* function, PyObject* const* arguments, std::size_t count,
                                PyObject* keywords) {
  constexpr int most_attempts = 8;
  const auto attempt = [&] {
    return enter_python([&] { return PyObject_Vectorcall(function, arguments, count, keywords); });
  };
  const auto is_interrupted = [] { return PyErr_ExceptionMatches(error_type().ptr()) == 0; };
  PyObject* const result = attempt();
  if (result != nullptr || !is_interrupted()) return result;
  const nb::error_scope interruption;
  for (int attempts = 1; attempts < most_attempts && !nb::steal(attempt()) && is_interrupted(); ++attempts) {
    PyErr_Clear();
  }
  return nullptr;
}

// A method that is called through `repeat_if_interrupted`. It has attributes, for `functools.wraps`.
struct Uninterruptible {
  PyObject head;
  vectorcallfunc call;
  PyObject* function;
  PyObject* attributes;

  static PyObject* invoke(PyObject* self, PyObject* const* arguments, std::size_t count, PyObject* keywords) {
    return repeat_if_interrupted(reinterpret_cast<Uninterruptible*>(self)->function, arguments, count,
                                 keywords);
  }
  static PyObject* bind(PyObject* self, PyObject* instance, PyObject* /*type*/) {
    return instance == nullptr ? Py_NewRef(self) : PyMethod_New(self, instance);
  }
};

// Its objects are methods of the package's classes, and so are never freed.
nb::handle uninterruptible_type() {
  static std::array<PyMemberDef, 3> members{
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Uninterruptible, call), READONLY, nullptr},
       {"__dictoffset__", T_PYSSIZET, offsetof(Uninterruptible, attributes), READONLY, nullptr}}};
  static std::array<PyGetSetDef, 2> properties{
      {{"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}}};
  static std::array<PyType_Slot, 5> slots{{{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                           {Py_tp_descr_get, reinterpret_cast<void*>(Uninterruptible::bind)},
                                           {Py_tp_members, members.data()},
                                           {Py_tp_getset, properties.data()}}};
  static PyType_Spec spec{"convene._core.Uninterruptible", sizeof(Uninterruptible), 0,
                          Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                              Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                          slots.data()};
  static const nb::handle type = checked(PyType_FromSpec(&spec)).release();
  return type;
}

nb::object make_uninterruptible(nb::object function) {
  nb::object made =
      checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(uninterruptible_type().ptr()), 0));
  auto& method = *reinterpret_cast<Uninterruptible*>(made.ptr());
  method.call = Uninterruptible::invoke;
  method.function = function.release().ptr();
  return made;
}

// The native half of `signal`, whose functions run no Python code but the handlers.
nb::handle signal_module() {
  static const nb::handle module = nb::module_::import_("_signal").release();
  return module;
}

// The handlers that are held back. It is not on a stack, since a greenlet's may be switched out meanwhile.
class Deferral {
 public:
  Deferral() : recorder_(arrived_.attr("__setitem__")) {}

  void replace_handlers() {
    const nb::object get_handler = signal_module().attr("getsignal");
    for (int number = 1; number < NSIG; ++number) {
      nb::object handler = get_handler(number);
      if (PyCallable_Check(handler.ptr()) == 0) continue;
      handlers_.emplace_back(number, std::move(handler));
      set_handler(number, recorder_);
    }
  }

  void restore_handlers() {
    for (const auto& [number, handler] : handlers_) {
      if (signal_module().attr("getsignal")(number).is(recorder_)) set_handler(number, handler);
    }
  }

  // They get the present frame. A finished one would keep its variables, such as a permit, in their
  // traceback.
  void run_handlers() {
    auto* const present = reinterpret_cast<PyObject*>(PyEval_GetFrame());
    const nb::handle frame = present != nullptr ? present : Py_None;
    for (const auto& [number, handler] : handlers_) {
      const nb::int_ key(number);
      try {
        if (arrived_.contains(key)) call(handler, key, frame);
      } catch (nb::python_error& error) {
        raised_.emplace(std::move(error));
      }
    }
    if (raised_) throw std::move(*raised_);
  }

 private:
  // `signal.signal` first runs the handlers that are due, and then has changed nothing if one raises. It also
  // replaces the kernel's record, which other libraries may have adapted.
  void set_handler(int number, nb::handle handler) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    for (;;) {
      try {
        call(signal_module().attr("signal"), nb::int_(number), handler);
        break;
      } catch (nb::python_error& error) {
        // Not from a handler: Python was started on another thread, and runs none here.
        if (error.matches(PyExc_ValueError) && !error.traceback()) return;
        raised_.emplace(std::move(error));
      }
    }
    sigaction(number, &action, nullptr);
  }

  std::vector<std::pair<int, nb::object>> handlers_;
  nb::dict arrived_;  // Its keys are the signals.
  nb::object recorder_;
  std::optional<nb::python_error> raised_;
};

Deferral* deferral = nullptr;

std::unique_ptr<Deferral> end_deferral() {
  if (deferral != nullptr) deferral->restore_handlers();
  return std::unique_ptr<Deferral>(std::exchange(deferral, nullptr));
}

template <class Work>
void defer_signals(Work work) {
  const DeferredSignals signals;
  try {
    work();
  } catch (const nb::python_error&) {
    signals.deliver();
    throw;
  }
  signals.deliver();
}

// Runs a generator to its end, and passes `wait` whatever it yields. An interruption at any moment is raised
// inside the generator, at its next `yield`.
nb::object run_steps(nb::handle steps, nb::handle wait) {
  nb::object interruption;
  for (;;) {
    nb::object pause;
    nb::object result;
    try {
      defer_signals([&] {
        try {
          pause = interruption ? call(steps.attr("throw"), std::exchange(interruption, {}))
                               : call(steps.attr("__next__"));
        } catch (const nb::python_error& error) {
          if (!error.matches(PyExc_StopIteration)) throw;
          result = error.value().attr("value");
        }
      });
      if (result) return result;
      call(wait, pause);
    } catch (const nb::python_error& error) {
      if (!pause) throw;
      interruption = nb::borrow(error.value());
      PyException_SetTraceback(interruption.ptr(), error.traceback() ? error.traceback().ptr() : Py_None);
      mark_as_raised_in_wait(interruption);
    }
  }
}

}  // namespace

void call_to_the_end(nb::handle function, std::span<PyObject* const> arguments) {
  checked(repeat_if_interrupted(function.ptr(), arguments.data(), arguments.size(), nullptr));
}

DeferredSignals::DeferredSignals() : defers_(deferral == nullptr && is_main_thread()) {
  if (!defers_) return;
  deferral = new Deferral;
  deferral->replace_handlers();
}

void DeferredSignals::deliver() const {
  if (const auto ended = defers_ ? end_deferral() : nullptr) ended->run_handlers();
}

void bind_interruptions(nb::module_& module) {
  module.def("make_uninterruptible", &make_uninterruptible);
  module.def("defer_signals", [](nb::handle function) { defer_signals([&] { call(function); }); });
  module.def("run_steps", &run_steps);
  nb::module_::import_("os").attr("register_at_fork")(nb::arg("after_in_child") =
                                                          nb::cpp_function([] { end_deferral(); }));
  module.def("mark_as_raised_in_wait", &mark_as_raised_in_wait);
}

}  // namespace convene::python
