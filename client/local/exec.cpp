// WaitGroup::exec: a program as a task. The task is this process's, and one thread for each program starts
// it, reads its outcome, ends the task and reaps it. Nobody else can learn that outcome, so if this process
// dies first, the task is lost.

#include <sys/wait.h>

#include <convene/wait_group.hpp>
#include <csignal>
#include <future>
#include <thread>

#include "client/local/access.hpp"
#include "client/local/launch.hpp"
#include "shm/kinds/failure_records.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/room_wait.hpp"

namespace convene {
namespace {

// Lets a new thread begin with all signals blocked, so that it takes none that the program's own should get.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// The body of a program's thread.
struct ProgramTask {
  std::shared_ptr<shm::Group> group;
  shm::u32 slot;
  bool until_ready;
  std::unique_ptr<detail::Launch> launch;
  std::promise<pid_t> started{};
  pid_t pid = 0;

  void operator()() {
    try {
      pid = launch->start([this](pid_t child) { shm::note_program(*group, slot, group->seat(), child); });
    } catch (const std::exception&) {
      group.reset();
      return started.set_exception(std::current_exception());
    }
    started.set_value(pid);
    if (until_ready && launch->await_ready()) {
      end([&] { group->done(slot); });
      launch->reap();
      return;
    }
    const std::optional<int> status = launch->reap();
    launch.reset();
    end([&] { report(status); });
  }

  void report(std::optional<int> status) const {
    if (!status) {
      group->fail(slot,
                  "its exit status is unknown, since its parent ignores SIGCHLD or has reaped it elsewhere");
    } else if (WIFSIGNALED(*status)) {
      shm::note_child_exit(*group, slot, group->seat(), pid, *status);
      group->lose(slot);
    } else if (const std::optional<std::string> failure = detail::failure_of_exit(*status, until_ready)) {
      group->fail(slot, *failure);
    } else {
      group->done(slot);
    }
  }

  void end(const std::function<void()>& change) {
    const shm::ForkGuard guard;  // The last handle waits for this, and so is the object's last user.
    try {
      change();
    } catch (const std::exception&) {  // The group is removed or damaged, which its waiters are told.
    }
    group.reset();
  }
};

pid_t start_on_a_thread(ProgramTask task) {
  const std::string name = task.group->name();
  std::future<pid_t> pid = task.started.get_future();
  try {
    const SignalsBlocked blocked;
    std::thread(std::move(task)).detach();
  } catch (const std::system_error& error) {
    errno = error.code().value();
    shm::throw_errno(name, "start a thread");
  }
  return pid.get();
}

}  // namespace

pid_t WaitGroup::exec(const std::vector<std::string>& command, const ExecOptions& options) const {
  auto& group = detail::object_of<shm::Group>(*this);
  auto launch = std::make_unique<detail::Launch>(command, options);
  const std::string& label = options.label.empty() ? command.front() : options.label;
  const std::optional<shm::Effect> begun =
      begin_when_room(group, {.label = label}, detail::deadline_after(options.timeout), options.stop);
  if (!begun) throw timeout_error(status());
  const shm::NoCancellation no_cancellation;
  try {
    if (options.cancelled && options.cancelled()) shm::throw_cancelled(name());
    return start_on_a_thread({{object(), &group}, begun->slot, options.until_ready, std::move(launch)});
  } catch (const std::exception&) {
    group.withdraw(*begun);
    throw;
  }
}

}  // namespace convene
