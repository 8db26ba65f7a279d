// WaitGroup::spawn: a function as a task in a forked child.

#include <unistd.h>

#include <convene/wait_group.hpp>
#include <optional>

#include "client/local/access.hpp"
#include "client/local/children.hpp"
#include "client/local/streams.hpp"
#include "shm/base/client_support.hpp"
#include "shm/base/interruption.hpp"
#include "shm/kinds/failure_records.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/room_wait.hpp"

namespace convene {
namespace {

[[noreturn]] void exit_child(Task& task, std::optional<std::string> failure) noexcept {
  if (!detail::flush_streams() && !failure) failure = "its buffered output could not be written";
  detail::end_quietly(task, failure);
  _exit(failure ? 1 : 0);
}

[[noreturn]] void run_child(Task task, const std::function<void()>& fn) noexcept {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);  // A pending one was meant for the parent.
  detail::drop_inherited_output();
  // `pthread_exit` must not unwind into the frames that were copied from the parent.
  struct StopUnwinding {
    Task& task;
    bool was_exiting = shm::thread_is_exiting();
    ~StopUnwinding() {
      if (!was_exiting && shm::thread_is_exiting()) exit_child(task, detail::abandon_reason());
    }
  };
  exit_child(task, detail::run_task([&] {
               const StopUnwinding here{task};
               fn();
             }));
}

}  // namespace

// The child's seat and task exist before the child does. Until the child has anchored the seat, the
// descriptor keeps it alive, so whichever of the two dies, the task is either running or lost.
pid_t WaitGroup::spawn_erased(const std::function<void()>& fn, std::string_view label,
                              const RoomOptions& room) const {
  auto& group = detail::object_of<shm::Group>(*this);
  detail::flush_streams();
  shm::u32 slot = 0;
  {
    std::optional<shm::ForkGuard> guard;
    std::optional<shm::LooseSeat> seat;
    const auto begin_for_child = [&](shm::u64 place) {
      // The Ctrl-C that made room, by ending the other children, must not start one more.
      if (shm::between_sleeps != nullptr) shm::between_sleeps();
      guard.emplace();
      const auto begun = group.try_begin({.label = label, .seat = seat.emplace(group).number}, {}, place);
      if (begun) slot = begun->slot;
      if (!begun) seat.reset();
      if (!begun) guard.reset();  // Others may fork while we wait for room.
      return begun.has_value();
    };
    if (!block_for_room(group, begin_for_child, detail::deadline_after(room.timeout), room.stop,
                        {.label = label})) {
      throw timeout_error(status());
    }
    const shm::u64 number = seat->number;
    const shm::ForOwnChildOnly inherited(seat->file.descriptor());
    guard.reset();
    const pid_t pid = shm::fork_for_spawn();
    const int error = errno;
    guard.emplace();
    if (pid < 0) {
      group.fail(slot, "no process could be forked for it");
      errno = error;
      shm::throw_errno(name(), "fork a child");
    }
    if (pid > 0) {
      shm::note_child(group, slot, number, pid);
      seat.reset();
      detail::adopt_child(object(), pid, slot, number);
      return pid;
    }
    try {
      // The parent may die before it does the same.
      shm::note_child(group, slot, number, getpid());
      group.sit(*seat);
      group.tag_process(slot, number);
    } catch (...) {
      _exit(1);
    }
  }
  run_child(Task(object(), slot, shm::this_process()), fn);
}

}  // namespace convene
