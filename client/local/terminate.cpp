// WaitGroup::terminate. A program's own thread stops it. Spawned children have none, so one is started here.

#include <sys/wait.h>

#include <convene/wait_group.hpp>
#include <csignal>

#include "client/local/access.hpp"
#include "client/local/children.hpp"
#include "client/local/threads.hpp"
#include "shm/base/client_support.hpp"

namespace convene {
namespace {

using namespace std::chrono_literals;

// Also true if somebody has reaped it.
bool has_exited(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

// Polls, since a descriptor for each child might be too many.
void stop_children(std::vector<pid_t> children, detail::Deadline kill_at) {
  std::erase_if(children, has_exited);
  for (const pid_t child : children) {
    kill(child, SIGTERM);
    kill(child, SIGCONT);
  }
  for (auto pause = 1ms; !children.empty(); pause = std::min(2 * pause, 20ms)) {
    std::this_thread::sleep_for(pause);
    std::erase_if(children, has_exited);
    if (detail::Clock::now() < kill_at) continue;
    for (const pid_t child : children) kill(child, SIGKILL);
  }
}

// Puts the deaths on record, with their signals.
void settle_children(shm::Object& group) {
  detail::reap_exited_children(group);
  shm::ignoring_errors([&] { group.recover(shm::Search::blockers); });
}

}  // namespace

WaitGroup WaitGroup::begin_terminate(std::chrono::nanoseconds grace) const {
  if (grace < 0s)
    shm::throw_error(Errc::invalid_argument, name(), "the grace is negative; give 0 to kill at once");
  const shm::NoCancellation no_cancellation;
  WaitGroup stopping = create({}, 0, {.directory = object()->directory()});
  settle_children(*object());  // So that no pid is taken for a child's that has been reaped long ago.
  const auto programs = detail::running_programs(*object());
  detail::start_thread(
      name(), [group = object(), programs, children = detail::running_children(*object()),
               kill_at = detail::deadline_after(grace), task = stopping.start("terminate")]() mutable {
        stop_children(std::move(children), kill_at);
        settle_children(*group);
        for (const auto& program : programs) program->await_end();
        const shm::ForkGuard guard;  // The last handle waits for this, and so is the object's last user.
        group.reset();
        detail::end_quietly(task, std::nullopt);
      });
  for (const auto& program : programs) program->stop(grace);
  return stopping;
}

}  // namespace convene
