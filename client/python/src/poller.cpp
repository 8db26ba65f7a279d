// A Poller is used only with the GIL, which makes it one thread at a time. Each wait takes a Python function,
// and ends by calling it with the exception or None, and the result or True.

#include <convene/poller.hpp>
#include <memory>

#include "client/python/src/convert.hpp"
#include "client/python/src/locks.hpp"
#include "client/python/src/module.hpp"
#include "client/python/src/queue.hpp"
#include "client/python/src/tasks.hpp"

namespace convene::python {
namespace {

using namespace nb::literals;

void finish(nb::handle callback, const std::exception_ptr& error, nb::handle result = Py_True) {
  nb::object exception = nb::none();
  try {
    if (error) std::rethrow_exception(error);
  } catch (const Error& thrown) {
    exception = to_python(thrown);
  } catch (const std::exception& thrown) {
    exception = call(PyExc_RuntimeError, to_python(thrown.what()));
  }
  call(callback, exception, result);
}

Poller::Callback without_result(nb::object callback) {
  return [callback = std::move(callback)](const std::exception_ptr& error) { finish(callback, error); };
}

template <class Result>
Poller::CallbackWith<Result> with_result(nb::object callback) {
  return [callback = std::move(callback)](const std::exception_ptr& error, Result result) {
    finish(callback, error, nb::cast(std::move(result)));
  };
}

PollOptions within(double seconds) { return {.timeout = duration_of(nb::float_(seconds))}; }

Pending wait_on_group(Poller& poller, const WaitGroup& group, bool fail_fast, bool keep_going, double timeout,
                      nb::object callback) {
  PollOptions how = within(timeout);
  how.fail_fast = fail_fast;
  how.keep_going = keep_going;
  return poller.wait(group, without_result(std::move(callback)), how);
}

Pending wait_on_cond(Poller& poller, const Cond& cond, const WaitGroup* peers, double timeout,
                     nb::object callback) {
  Poller::Callback then = without_result(std::move(callback));
  return peers != nullptr ? poller.wait(cond, *peers, std::move(then), within(timeout))
                          : poller.wait(cond, std::move(then), within(timeout));
}

Pending take_unit(Poller& poller, const WaitGroup& group, bool claim, nb::handle label, double timeout,
                  nb::object callback) {
  const std::string text = text_of(label, "a label");
  auto then = with_result<Task>(std::move(callback));
  return claim ? poller.claim(group, text, std::move(then), within(timeout))
               : poller.start(group, text, std::move(then), within(timeout));
}

Pending take_slots(Poller& poller, const Semaphore& semaphore, nb::handle slots, nb::handle label,
                   double timeout, nb::object callback) {
  return poller.acquire(semaphore, integer_of(slots), text_of(label, "a label"),
                        with_result<Permit>(std::move(callback)), within(timeout));
}

Pending put_when_room(Poller& poller, const Queue& queue, nb::handle data, double timeout,
                      nb::object callback) {
  return poller.put(queue, Buffer(data).bytes(), without_result(std::move(callback)), within(timeout));
}

// The result is None at the end of the queue.
Pending take_when_put(Poller& poller, const Queue& queue, nb::handle label, const WaitGroup* peers,
                      double timeout, nb::object callback) {
  const auto then = [callback = std::move(callback)](const std::exception_ptr& error,
                                                     std::optional<Item> item) {
    finish(callback, error, item ? nb::cast(HeldItem(std::move(*item))) : nb::none());
  };
  return poller.take(queue, text_of(label, "a label"), then, within(timeout), peers);
}

Pending wait_on_queue(Poller& poller, const Queue& queue, bool fail_fast, double timeout,
                      nb::object callback) {
  PollOptions how = within(timeout);
  how.fail_fast = fail_fast;
  return poller.wait(queue, without_result(std::move(callback)), how);
}

// The member is in use until the wait is cancelled, or just before its callback, which may wait again.
Pending arrive_and_wait(Poller& poller, nb::pointer_and_handle<GuardedMember> member, double timeout,
                        nb::object callback) {
  struct Arrival {
    nb::object keep_alive;
    std::optional<GuardedMember::Use> use;
  };
  const auto arrival = std::make_shared<Arrival>();
  arrival->keep_alive = nb::borrow(member.h);
  return poller.arrive_and_wait(
      arrival->use.emplace(*member.p).member(),
      [arrival, callback = std::move(callback)](const std::exception_ptr& error, std::uint64_t /*phase*/) {
        arrival->use.reset();
        finish(callback, error);
      },
      within(timeout));
}

Pending lock(Poller& poller, const nb::object& target, double timeout, const nb::object& callback) {
  if (nb::isinstance<Guard>(target)) {
    return poller.lock(
        nb::cast<Guard&>(target).shared(),
        [target, callback](const std::exception_ptr& error, std::optional<SharedBytes::Guard> locked) {
          nb::cast<Guard&>(target).adopt(std::move(locked));
          finish(callback, error);
        },
        within(timeout));
  }
  return poller.lock(
      nb::cast<TrackedMutex&>(target),
      [target, callback, caller = this_caller()](const std::exception_ptr& error) {
        if (!error) nb::cast<TrackedMutex&>(target).note_locked(caller);
        finish(callback, error);
      },
      within(timeout));
}

}  // namespace

void bind_poller(nb::module_& module) {
  nb::class_<Pending>(module, "Pending").def("cancel", [](Pending& pending) { pending.cancel(); });
  nb::class_<Poller>(module, "Poller")
      .def(nb::init<>())
      .def("fd", &Poller::fd)
      .def("dispatch", &Poller::dispatch)
      .def("wait_on_group", &wait_on_group)
      .def("wait_on_cond", &wait_on_cond, "cond"_a, "peers"_a.none(), "timeout"_a, "callback"_a)
      .def("take_unit", &take_unit)
      .def("take_slots", &take_slots)
      .def("put_item", &put_when_room)
      .def("take_item", &take_when_put, "queue"_a, "label"_a, "peers"_a.none(), "timeout"_a, "callback"_a)
      .def("wait_on_queue", &wait_on_queue)
      .def("arrive_and_wait", &arrive_and_wait)
      .def("lock", &lock);
}

}  // namespace convene::python
