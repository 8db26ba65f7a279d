#include "client/python/src/tasks.hpp"

#include "client/local/access.hpp"
#include "client/python/src/convert.hpp"
#include "client/python/src/module.hpp"
#include "client/python/src/spawn.hpp"
#include "client/python/src/waits.hpp"

namespace convene::python {
namespace {

using namespace nb::literals;

pid_t exec(const WaitGroup& group, const nb::list& command, nb::handle label, bool until_ready,
           const nb::dict& environment, const nb::bytes& working_directory, nb::handle restarts,
           nb::handle then, nb::handle timeout) {
  const auto bytes = [](nb::handle item) { return bytes_of(nb::cast<nb::bytes>(item)); };
  std::vector<std::string> words;
  for (const nb::handle word : command) words.push_back(bytes(word));
  ExecOptions options{.label = text_of(label, "a label"),
                      .until_ready = until_ready,
                      .working_directory = bytes_of(working_directory),
                      .timeout = duration_of(timeout),
                      .restarts = integer_of(restarts),
                      .then = text_of(then, "a name")};
  for (const auto [name, value] : environment) options.environment[bytes(name)] = bytes(value);
  return without_gil([&] { return group.exec(words, options); });
}

bool wait_for_zero(nb::pointer_and_handle<WaitGroup> group, nb::handle timeout, bool fail_fast,
                   bool keep_going, bool quiet) {
  const Duration patience = duration_of(timeout);
  if (const auto result = wait_under_gevent("wait_on_group", patience, group.h, fail_fast, keep_going))
    return is_over(*group.p, quiet, !result->is_none());
  const WaitOptions how{.fail_fast = fail_fast, .keep_going = keep_going};
  return is_over(*group.p, quiet, without_gil([&] { return group.p->wait_for(patience, how); }));
}

void bind_wait_group(nb::module_& module) {
  nb::class_<Task>(module, "Task")
      .def(
          "_end",
          [](Task& task, nb::handle failure) {
            failure.is_none() ? task.done() : task.fail(text_of(failure, "a reason"));
          },
          nb::arg().none());

  bind_handle<WaitGroup>(module, "WaitGroup")
      .def("__init__",
           [](WaitGroup* self, const Opening& opening, nb::handle count, const nb::list& members) {
             new (self) WaitGroup(opening.open<WaitGroup>(texts_of(members, "a member"), integer_of(count)));
           })
      .def("_add", [](const WaitGroup& group, nb::handle delta) { group.add(integer_of(delta)); })
      .def("_expect",
           [](const WaitGroup& group, nb::handle member) { group.expect(text_of(member, "a member")); })
      .def("_resize", [](const WaitGroup& group, nb::handle limit) { group.resize(integer_of(limit)); })
      .def("_failed", &WaitGroup::failed)
      .def("_clear_failures",
           [](const WaitGroup& group) {
             return to_python(without_gil([&] { return group.clear_failures(); }));
           })
      .def(
          "_take_unit",
          [](nb::pointer_and_handle<WaitGroup> group, bool claim, nb::handle label, nb::handle timeout,
             bool quiet) {
            const auto try_for = [&, text = text_of(label, "a label")](Duration patience) {
              return claim ? group.p->try_claim_for(patience, text) : group.p->try_start_for(patience, text);
            };
            return take(*group.p, timeout, quiet, try_for, "take_unit", group.h, claim, label);
          },
          "claim"_a, "label"_a.none(), "timeout"_a.none(), "quiet"_a)
      .def("_wait", &wait_for_zero, "timeout"_a.none(), "fail_fast"_a, "keep_going"_a, "quiet"_a)
      .def("_spawn", &spawn, "child"_a, "label"_a.none(), "timeout"_a.none())
      .def("_exec", &exec, "command"_a, "label"_a.none(), "until_ready"_a, "environment"_a, "cwd"_a,
           "restarts"_a.none(), "then"_a, "timeout"_a.none())
      .def(
          "_begin_terminate",
          [](const WaitGroup& group, nb::handle grace) {
            return without_gil([&, time = duration_of(grace)] { return group.begin_terminate(time); });
          },
          nb::arg().none());
}

bool wait_for_phase(nb::pointer_and_handle<GuardedMember> member, const Barrier& barrier, std::uint64_t phase,
                    nb::handle timeout, bool quiet) {
  const Duration patience = duration_of(timeout);
  if (member.p->phase() > phase) return true;
  if (const auto result = wait_under_gevent("arrive_and_wait", patience, member.h))
    return is_over(barrier, quiet, !result->is_none());
  const GuardedMember::Use use(*member.p);
  return is_over(barrier, quiet, without_gil([&] { return use.member().arrive_and_wait_for(patience); }));
}

void bind_barrier(nb::module_& module) {
  using Use = GuardedMember::Use;
  nb::class_<GuardedMember>(module, "Member")
      .def_prop_ro("phase", &GuardedMember::phase)
      .def_prop_ro("replacements", &GuardedMember::replacements)
      .def(
          "_end",
          [](GuardedMember& self, nb::handle failure) {
            const Use use(self);
            failure.is_none() ? use.member().arrive_and_drop()
                              : use.member().fail(text_of(failure, "a reason"));
          },
          nb::arg().none())
      .def("arrive_and_wait", &wait_for_phase, "barrier"_a, "phase"_a, "timeout"_a.none(), "quiet"_a);

  bind_handle<Barrier>(module, "Barrier")
      .def("__init__",
           [](Barrier* self, const Opening& opening, nb::handle parties, const nb::list& members) {
             new (self) Barrier(members.size() == 0 ? opening.open<Barrier>(integer_of(parties))
                                                    : opening.open<Barrier>(texts_of(members, "a member")));
           })
      .def("_size", &Barrier::parties)
      .def("_take_place", [](const Barrier& barrier, nb::handle label) {
        return GuardedMember(barrier.join(text_of(label, "a label")));
      });
}

void bind_semaphore(nb::module_& module) {
  nb::class_<Permit>(module, "Permit")
      .def_prop_ro("slot", &Permit::slot)
      .def_prop_ro("slots", [](const Permit& permit) { return to_python(permit.slots()); })
      .def_prop_ro("token", &Permit::token)
      .def("check", &Permit::check)
      .def(
          "_end", [](Permit& permit, nb::handle /*failure*/) { permit.release(); }, nb::arg().none());

  bind_handle<Semaphore>(module, "Semaphore")
      .def("__init__",
           [](Semaphore* self, const Opening& opening, nb::handle slots) {
             new (self) Semaphore(opening.open<Semaphore>(integer_of(slots)));
           })
      .def("_size", &Semaphore::slots)
      .def("_resize",
           [](const Semaphore& semaphore, nb::handle slots) { semaphore.resize(integer_of(slots)); })
      .def("_address",
           [](const Semaphore& semaphore) {
             return reinterpret_cast<std::intptr_t>(detail::Access::object(semaphore).get());
           })
      .def(
          "_acquire",
          [](nb::pointer_and_handle<Semaphore> semaphore, nb::handle slots, nb::handle label,
             nb::handle timeout, bool quiet) {
            const auto try_for = [&, count = integer_of(slots),
                                  text = text_of(label, "a label")](Duration patience) {
              return semaphore.p->try_acquire_for(patience, count, text);
            };
            return take(*semaphore.p, timeout, quiet, try_for, "take_slots", semaphore.h, slots, label);
          },
          "slots"_a.none(), "label"_a.none(), "timeout"_a.none(), "quiet"_a);
}

}  // namespace

nb::object wrap(nb::handle type, nb::handle handle, nb::handle label, nb::handle held) {
  if (held.is_none()) return nb::none();
  nb::object holding = blank_of(type);
  nb::setattr(holding, interned<"_handle">(), handle);
  nb::setattr(holding, interned<"_label">(), label);
  nb::setattr(holding, interned<"_held">(), held);
  return holding;
}

GuardedMember::Use::Use(GuardedMember& owner) : owner_(owner) {
  if (std::exchange(owner.in_use_, true)) {
    throw Error(Errc::not_owner, "another thread or task is waiting as this member; give each its own");
  }
}

GuardedMember::Use::~Use() {
  owner_.phase_ = owner_.member_.phase();
  owner_.replacements_ = owner_.member_.replacements();
  owner_.in_use_ = false;
}

void bind_tasks(nb::module_& module) {
  module.def("wrap", &wrap, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.attr("enter_block") = nb::cpp_function([](nb::object self) { return self; }, nb::is_method());
  bind_wait_group(module);
  bind_barrier(module);
  bind_semaphore(module);
}

}  // namespace convene::python
