// The record of this process's permits, local and remote, from which `Semaphore.release` takes one.

#include <map>

#include "client/python/src/convert.hpp"
#include "client/python/src/interruptions.hpp"
#include "client/python/src/module.hpp"
#include "client/python/src/tasks.hpp"
#include "shm/owner/fork.hpp"

namespace convene::python {
namespace {

// What the program has done with its Permit object.
enum class Use { dropped, kept, entered };

struct PermitKey {
  std::int64_t semaphore;
  shm::u32 process;
  Use use;
  Caller taker;
  std::int64_t age;  // Newest first.

  auto operator<=>(const PermitKey&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};

// The values are Grants of convene/_api/semaphore.py. Never destroyed, since the interpreter is gone by then.
std::map<PermitKey, nb::object>& permits() {
  static auto& all = *new std::map<PermitKey, nb::object>;
  return all;
}

std::int64_t identity_of(nb::handle semaphore) {
  return integer_of(nb::getattr(semaphore, interned<"_identity">()));
}

// Belongs to one Permit object, and leaves the permit on record when that is dropped.
class PermitEntry {
 public:
  PermitEntry(nb::handle semaphore, nb::object granted)
      : grant(std::move(granted)),
        key_{identity_of(semaphore), shm::this_process(), Use::kept, this_caller(), 0} {
    static std::int64_t age = 0;
    key_.age = --age;
    permits().emplace(key_, grant);
  }
  PermitEntry(const PermitEntry&) = delete;
  PermitEntry& operator=(const PermitEntry&) = delete;

  // Python has an exception set while it discards the values of an unfinished expression.
  ~PermitEntry() { PyErr_Occurred() != nullptr ? static_cast<void>(remove()) : note(Use::dropped); }

  nb::object remove() const {
    permits().erase(key_);
    return grant;
  }

  void note(Use use) {
    auto node = permits().extract(key_);
    if (!node) return;
    node.key().use = key_.use = use;
    permits().insert(std::move(node));
  }

  nb::object grant;

 private:
  PermitKey key_;
};

// A program that names no permit most likely means one that it has no object for, and one that the caller
// took. A forked child has only copies of its parent's, which end nothing.
auto choose_permit(std::int64_t semaphore) {
  const shm::u32 process = shm::this_process();
  const Caller caller = this_caller();
  for (const bool own : {true, false}) {
    for (const Use use : {Use::dropped, Use::kept}) {
      const auto found = permits().lower_bound({semaphore, process, use, own ? caller : 0, INT64_MIN});
      if (found == permits().end()) continue;
      const PermitKey& key = found->first;
      if (key.semaphore == semaphore && key.process == process && key.use == use &&
          (!own || key.taker == caller))
        return found;
    }
  }
  const auto found = permits().lower_bound({semaphore, 0, Use::dropped, 0, INT64_MIN});
  const bool inherited =
      found != permits().end() && found->first.semaphore == semaphore && found->first.process != process;
  return inherited ? found : permits().end();
}

nb::object remove_permit(nb::handle semaphore) {
  const auto chosen = choose_permit(identity_of(semaphore));
  if (chosen == permits().end()) {
    shm::throw_error(Errc::not_owner, text_of(semaphore.attr("name"), "a name"),
                     "this process has no permit to release; acquire one first");
  }
  return std::move(permits().extract(chosen).mapped());
}

nb::object make_permit(nb::handle semaphore, nb::handle label, nb::object grant) {
  if (grant.is_none()) return grant;
  static const nb::handle entry_type = nb::type<PermitEntry>();
  const nb::object entry = nb::inst_alloc(entry_type);
  new (nb::inst_ptr<PermitEntry>(entry)) PermitEntry(semaphore, std::move(grant));
  nb::inst_mark_ready(entry);
  return wrap(nb::getattr(semaphore, interned<"_permit_type">()), semaphore, label, entry);
}

PermitEntry& entry_of(nb::handle permit) {
  return nb::cast<PermitEntry&>(nb::getattr(permit, interned<"_held">()));
}

nb::object remove_own(nb::handle permit) { return entry_of(permit).remove(); }

template <nb::object (*remove)(nb::handle)>
void release(nb::handle self) {
  const nb::object grant = remove(self);
  const std::array arguments{grant.ptr(), Py_None};
  call_to_the_end(nb::getattr(grant.type(), interned<"_end">()), arguments);
}

template <nb::object (*remove)(nb::handle)>
nb::object exit_method() {
  return nb::cpp_function(
      [](nb::handle self, nb::handle /*type*/, nb::handle error, nb::handle /*traceback*/) {
        try {
          release<remove>(self);
        } catch (const nb::python_error& thrown) {
          if (error.is_none() || !thrown.matches(error_type()))
            throw;  // The block's own exception matters more.
        }
      },
      nb::is_method(), nb::arg().none(), nb::arg().none(), nb::arg().none());
}

}  // namespace

void bind_permits(nb::module_& module) {
  nb::class_<PermitEntry>(module, "PermitEntry")
      .def_ro("grant", &PermitEntry::grant)
      .def("remove", &PermitEntry::remove);
  module.def("make_permit", &make_permit, nb::arg(), nb::arg(), nb::arg().none());
  module.def("remove_permit", &remove_permit);

  // Methods of the classes in convene/_api/semaphore.py.
  module.attr("enter_permit") = nb::cpp_function(
      [](nb::object permit) {
        entry_of(permit).note(Use::entered);
        return permit;
      },
      nb::is_method());
  module.attr("exit_permit") = exit_method<remove_own>();
  module.attr("exit_semaphore") = exit_method<remove_permit>();
  module.attr("release_permit") = nb::cpp_function(&release<remove_own>, nb::is_method(), nb::name("release"),
                                                   "Give the slots back. Later calls do nothing.");
  module.attr("release_semaphore") = nb::cpp_function(
      &release<remove_permit>, nb::is_method(), nb::name("release"),
      "Give back a permit of this process, or raise NotOwner.\n\n"
      "It is the last that this thread or task took, if there is one. Dropped permits go first.");
}

}  // namespace convene::python
