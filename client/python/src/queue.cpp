#include "client/python/src/queue.hpp"

#include "client/local/access.hpp"
#include "client/python/src/convert.hpp"
#include "client/python/src/module.hpp"
#include "client/python/src/waits.hpp"
#include "shm/kinds/queue/queue.hpp"

namespace convene::python {
namespace {

using namespace nb::literals;

constexpr std::size_t long_copy = 256 << 10;  // Worth avoiding, or letting other threads run meanwhile.

nb::handle unpickler() {
  static const nb::handle loads = nb::getattr(nb::module_::import_("_pickle"), "loads").release();
  return loads;
}

bool put_item(nb::pointer_and_handle<Queue> queue, nb::handle data, nb::handle timeout, bool quiet) {
  const Buffer buffer(data);
  const auto try_for = [&](Duration patience) {
    const auto put = [&] { return queue.p->try_put_for(buffer.bytes(), patience); };
    const bool frees_gil = buffer.bytes().size() > long_copy && patience <= Duration::zero();
    return (frees_gil ? without_gil(put) : put()) ? std::optional(true) : std::nullopt;
  };
  return !take(*queue.p, timeout, quiet, try_for, "put_item", queue.h, data).is_none();
}

// Returns None at the end of the queue, and also at the timeout if it is `quiet`.
nb::object take_item(nb::pointer_and_handle<Queue> queue, nb::handle label, nb::handle peers,
                     nb::handle timeout, bool quiet) {
  const TakeOptions how{.peers = peers.is_none() ? nullptr : &nb::cast<const WaitGroup&>(peers)};
  const auto try_for = [&, text = text_of(label, "a label")](Duration patience) {
    std::optional<Item> item = queue.p->try_take_for(patience, text, how);
    return item ? std::optional<HeldItem>(std::move(*item)) : std::nullopt;
  };
  nb::object held = take(*queue.p, timeout, true, try_for, "take_item", queue.h, label, peers);
  is_over(*queue.p, quiet, !held.is_none() || queue.p->finished());
  return held;
}

std::uint64_t count_waiting(const Queue& queue) {
  auto& object = detail::object_of<shm::queue::Queue>(queue);
  object.look_for_dead_holders();
  return object.count_waiting();
}

// A quiet take that does not give up only because another taker is in its way, unless that one is stopped.
nb::object take_waiting_item(nb::pointer_and_handle<Queue> queue, nb::handle label, nb::handle timeout) {
  nb::object held = take_item(queue, label, nb::none(), timeout, true);
  if (!held.is_none()) return held;
  const detail::Deadline give_up = detail::deadline_after(std::chrono::milliseconds(500));
  while (held.is_none() && count_waiting(*queue.p) != 0 && detail::Clock::now() < give_up)
    held = take_item(queue, label, nb::none(), nb::float_(0.001), true);
  return held;
}

bool wait_for_items(nb::pointer_and_handle<Queue> queue, nb::handle timeout, bool fail_fast, bool quiet) {
  const auto try_for = [&](Duration patience) {
    return queue.p->wait_for(patience, {.fail_fast = fail_fast}) ? std::optional(true) : std::nullopt;
  };
  return !take(*queue.p, timeout, quiet, try_for, "wait_on_queue", queue.h, fail_fast).is_none();
}

}  // namespace

HeldItem::~HeldItem() {
  if (!was_read_) shm::ignoring_errors([&] { item_.retry(); });
}

nb::object HeldItem::data() {
  if (!data_) data_ = checked(PyBytes_FromStringAndSize(item_.data().data(), std::ssize(item_.data())));
  was_read_ = true;
  return data_;
}

nb::object HeldItem::read_with(nb::handle read, Then then) {
  const std::string_view bytes = item_.data();
  const bool in_place = bytes.size() >= long_copy;
  const nb::object given = checked(
      in_place ? PyMemoryView_FromMemory(const_cast<char*>(bytes.data()), std::ssize(bytes), PyBUF_READ)
               : PyBytes_FromStringAndSize(bytes.data(), std::ssize(bytes)));
  nb::object result = nb::steal(enter_python([&] { return PyObject_CallOneArg(read.ptr(), given.ptr()); }));
  const bool interrupted = !result && is_interruption(PyErr_Occurred());
  was_read_ = true;
  {
    const nb::error_scope raised;
    if (in_place) given.attr("release")();
    if (interrupted && then != Then::done) {
      item_.retry();
    } else if (then != Then::held_unless_interrupted) {
      item_.done();
    }
  }
  return checked(result.release().ptr());
}

Buffer::Buffer(nb::handle object) {
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) != 0) throw nb::python_error();
}

void bind_queue(nb::module_& module) {
  using enum HeldItem::Then;
  nb::class_<HeldItem>(module, "Item")
      .def_prop_ro("data", &HeldItem::data)
      .def_prop_ro("id", [](const HeldItem& held) { return held.item().id(); })
      .def_prop_ro("attempt", [](const HeldItem& held) { return held.item().attempt(); })
      .def("_consume", [](HeldItem& held, nb::handle read) { return held.read_with(read, done); })
      // Python runs signal handlers after a call, but not after a property. So these lose no object to
      // Ctrl-C.
      .def_prop_ro("_unpickled",
                   [](HeldItem& held) { return held.read_with(unpickler(), held_unless_interrupted); })
      .def_prop_ro("_unpickled_and_done",
                   [](HeldItem& held) { return held.read_with(unpickler(), done_unless_interrupted); })
      .def("retry", [](HeldItem& held) { held.release().retry(); })
      .def(
          "_end",
          [](HeldItem& held, nb::handle failure) {
            failure.is_none() ? held.release().done() : held.release().fail(text_of(failure, "a reason"));
          },
          nb::arg().none());

  bind_handle<Queue>(module, "Queue")
      .def(
          "__init__",
          [](Queue* self, Opening opening, nb::handle capacity, nb::handle attempts) {
            if (!capacity.is_none()) opening.options.capacity = integer_of(capacity);
            if (!attempts.is_none()) opening.options.attempts = integer_of(attempts);
            new (self) Queue(opening.open<Queue>());
          },
          nb::arg(), nb::arg().none(), nb::arg().none())
      .def_prop_ro("capacity", &Queue::capacity, "How many bytes its items may have together.")
      .def_prop_ro("attempts", &Queue::attempts, "After how many deaths of its holders an item fails.")
      .def("close", &Queue::close, "Refuse further puts, in every process.")
      .def("finished", &Queue::finished, "Tell whether it is closed, and nothing waits or is taken.")
      .def("_put", &put_item, "data"_a.none(), "timeout"_a.none(), "quiet"_a)
      .def("_take", &take_item, "label"_a.none(), "peers"_a.none(), "timeout"_a.none(), "quiet"_a)
      .def("_take_waiting", &take_waiting_item, nb::arg(), nb::arg().none())
      .def("_waiting", &count_waiting)
      .def("_wait", &wait_for_items, "timeout"_a.none(), "fail_fast"_a, "quiet"_a);
}

}  // namespace convene::python
