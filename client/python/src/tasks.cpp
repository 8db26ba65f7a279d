#include "client/python/src/tasks.hpp"

#include "client/python/src/convert.hpp"
#include "client/python/src/spawn.hpp"

namespace convene::python {
namespace {

using namespace nb::literals;

// Tries first with the GIL, since getting it back from a busy thread takes milliseconds. At the timeout this
// returns None if `quiet`, and otherwise throws.
template <class TryFor>
nb::object take(const detail::Handle& handle, nb::handle timeout, bool quiet, TryFor try_for) {
  const Duration patience = duration_of(timeout);
  auto taken = try_for(Duration::zero());
  if (!taken && patience > Duration::zero()) taken = without_gil([&] { return try_for(patience); });
  if (taken) return nb::cast(std::move(*taken));
  if (!quiet) throw_timed_out(handle);
  return nb::none();
}

pid_t exec(const WaitGroup& group, const nb::list& command, nb::handle label, bool until_ready,
           const nb::dict& environment, const nb::bytes& working_directory, nb::handle timeout) {
  const auto bytes = [](nb::handle item) { return bytes_of(nb::cast<nb::bytes>(item)); };
  std::vector<std::string> words;
  for (const nb::handle word : command) words.push_back(bytes(word));
  ExecOptions options{.label = text_of(label, "a label"),
                      .until_ready = until_ready,
                      .working_directory = bytes_of(working_directory),
                      .timeout = duration_of(timeout)};
  for (const auto [name, value] : environment) options.environment[bytes(name)] = bytes(value);
  return without_gil([&] { return group.exec(words, options); });
}

void bind_wait_group(nb::module_& module) {
  nb::class_<Task>(module, "Task").def("done", &Task::done).def("fail", [](Task& task, nb::handle reason) {
    task.fail(text_of(reason, "a reason"));
  });

  bind_handle<WaitGroup>(module, "WaitGroup")
      .def("__init__",
           [](WaitGroup* self, const Opening& opening, nb::handle count, const nb::list& members) {
             new (self) WaitGroup(opening.open<WaitGroup>(texts_of(members, "a member"), integer_of(count)));
           })
      .def("_add", [](const WaitGroup& group, nb::handle delta) { group.add(integer_of(delta)); })
      .def("_expect",
           [](const WaitGroup& group, nb::handle member) { group.expect(text_of(member, "a member")); })
      .def("_failed", &WaitGroup::failed)
      .def("_clear_failures",
           [](const WaitGroup& group) {
             return to_python(without_gil([&] { return group.clear_failures(); }));
           })
      .def(
          "_take_unit",
          [](const WaitGroup& group, bool claim, nb::handle label, nb::handle timeout, bool quiet) {
            return take(group, timeout, quiet, [&, text = text_of(label, "a label")](Duration patience) {
              return claim ? group.try_claim_for(patience, text) : group.try_start_for(patience, text);
            });
          },
          "claim"_a, "label"_a.none(), "timeout"_a.none(), "quiet"_a)
      .def(
          "_wait",
          [](const WaitGroup& group, nb::handle timeout, bool fail_fast, bool keep_going, bool quiet) {
            const bool over = without_gil([&, patience = duration_of(timeout)] {
              return group.wait_for(patience, {.fail_fast = fail_fast, .keep_going = keep_going});
            });
            if (!over && !quiet) throw_timed_out(group);
            return over;
          },
          "timeout"_a.none(), "fail_fast"_a, "keep_going"_a, "quiet"_a)
      .def("_spawn", &spawn, "child"_a, "label"_a.none(), "timeout"_a.none())
      .def("_exec", &exec, "command"_a, "label"_a.none(), "until_ready"_a, "environment"_a, "cwd"_a,
           "timeout"_a.none());
}

void bind_barrier(nb::module_& module) {
  using Use = GuardedMember::Use;
  nb::class_<GuardedMember>(module, "Member")
      .def_prop_ro("phase", &GuardedMember::phase)
      .def("arrive_and_drop", [](GuardedMember& self) { Use(self).member().arrive_and_drop(); })
      .def("fail", [](GuardedMember& self,
                      nb::handle reason) { Use(self).member().fail(text_of(reason, "a reason")); })
      .def(
          "arrive_and_wait",
          [](GuardedMember& self, const Barrier& barrier, nb::handle timeout, bool quiet) {
            const Use use(self);
            const bool over = without_gil(
                [&, patience = duration_of(timeout)] { return use.member().arrive_and_wait_for(patience); });
            if (!over && !quiet) throw_timed_out(barrier);
            return over;
          },
          "barrier"_a, "timeout"_a.none(), "quiet"_a);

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
      .def_prop_ro("token", &Permit::token)
      .def("check", &Permit::check)
      .def("release", [](Permit& permit) { permit.release(); });

  bind_handle<Semaphore>(module, "Semaphore")
      .def("__init__",
           [](Semaphore* self, const Opening& opening, nb::handle slots) {
             new (self) Semaphore(opening.open<Semaphore>(integer_of(slots)));
           })
      .def("_size", &Semaphore::slots)
      .def(
          "_take_slot",
          [](const Semaphore& semaphore, nb::handle label, nb::handle timeout, bool quiet) {
            return take(semaphore, timeout, quiet, [&, text = text_of(label, "a label")](Duration patience) {
              return semaphore.try_acquire_for(patience, text);
            });
          },
          "label"_a.none(), "timeout"_a.none(), "quiet"_a);
}

}  // namespace

GuardedMember::Use::Use(GuardedMember& owner) : owner_(owner) {
  if (std::exchange(owner.in_use_, true)) {
    throw Error(Errc::not_owner, "another thread or task is waiting as this member; give each its own");
  }
}

GuardedMember::Use::~Use() {
  owner_.phase_ = owner_.member_.phase();
  owner_.in_use_ = false;
}

void bind_tasks(nb::module_& module) {
  bind_wait_group(module);
  bind_barrier(module);
  bind_semaphore(module);
}

}  // namespace convene::python
