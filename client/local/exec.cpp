// WaitGroup::exec: a program as a task. The task is this process's. The program runs under a keeper, and one
// thread for each program follows it and ends the task. Nobody else can learn the outcome, so if this process
// dies first, the task is lost.

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <convene/wait_group.hpp>
#include <csignal>
#include <thread>

#include "client/local/access.hpp"
#include "client/local/children.hpp"
#include "client/local/keeper.hpp"
#include "client/local/restarts.hpp"
#include "client/local/threads.hpp"
#include "shm/kinds/failure_records.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/room_wait.hpp"

namespace convene {
namespace {

using namespace std::chrono_literals;
using detail::Clock;
using detail::Deadline;
using detail::Keeper;
using GroupPtr = std::shared_ptr<shm::Group>;
using Stage = Keeper::Stage;

constexpr auto removal_check_interval = 200ms;

GroupPtr shared_group(const WaitGroup& group) {
  return std::static_pointer_cast<shm::Group>(detail::Access::object(group));
}

bool is_removed(shm::Group& group) {
  try {
    static_cast<void>(group.failed());  // The cheapest call that notices.
    return false;
  } catch (const Error&) {
    return true;
  }
}

// One program, from its first attempt to the end of its task.
class ProgramTask {
 public:
  ProgramTask(GroupPtr group, const std::vector<std::string>& command, const ExecOptions& options)
      : launch_(detail::checked_launch(command, options)),
        label_(options.label.empty() ? command.front() : options.label),
        restarts_(options.restarts),
        awaits_ready_(options.until_ready),
        group_(std::move(group)) {
    if (!options.then.empty()) {
      detail::check_then(group_->name(), options.then, options.until_ready);
      then_ = shared_group(WaitGroup::open(options.then, {.directory = group_->directory()}));
    }
    control_ = std::make_shared<detail::ProgramControl>(*group_, then_ ? *then_ : *group_);
    launch_.before_exec = [this, max_open_files = options.max_open_files] {
      if (rlimit files{}; max_open_files && getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = std::min<rlim_t>(*max_open_files, files.rlim_max);
        setrlimit(RLIMIT_NOFILE, &files);
      }
      // Servers and Python ignore these for their own sake, and programs such as a shell's pipeline need
      // them.
      for (const int number : {SIGPIPE, SIGXFSZ}) static_cast<void>(signal(number, SIG_DFL));
      shm::note_program(*group_, slot_, group_->seat(), getpid());
    };
  }

  [[nodiscard]] const std::string& label() const { return label_; }

  // Begins the first attempt, as the task in that slot. Returns its pid, or throws why there is none.
  pid_t start(shm::u32 slot) {
    slot_ = slot;
    adopted_.emplace(control_);
    start_attempt();
    if (!keeper_->has_started())
      detail::throw_cannot_start(launch_.command.front(), keeper_->ending().start_error);
    return keeper_->command_pid();
  }

  // The body of the program's thread.
  void follow() {
    try {
      for (follow_attempt(); pause_for_restart(); follow_attempt()) start_attempt();
    } catch (const std::exception& error) {
      own_failure_ = error.what();
      keeper_.reset();
    }
    if (group_) end_task([&] { report(); }, nullptr);
  }

 private:
  void start_attempt() {
    restarts_.begin_attempt(launch_);
    const bool is_server = launch_.until_ready && !then_;
    keeper_.emplace(launch_, is_server ? Keeper::Role::for_server : Keeper::Role::for_exec,
                    control_->wakeup());
    leftovers_due_ = detail::never;
    while (!has_reached(Stage::running)) sleep_until(detail::never);
  }

  // Returns when the keeper is gone.
  void follow_attempt() {
    std::set<detail::ProcId> told;
    await([&] { return has_reached(Stage::leftovers) || control_->is_stopping(); });
    if (!has_reached(Stage::leftovers)) {
      keeper_->job().ask_to_stop(SIGTERM, detail::Reach::nobody, told);
      if (told.empty()) kill(keeper_->command_pid(), SIGTERM);  // /proc does not show it.
      await([&] { return has_reached(Stage::leftovers); });
    }
    if (keeper_->stage() == Stage::leftovers) settle_leftovers(keeper_->command_status(), told);
    await([&] { return has_reached(Stage::over); });
  }

  void settle_leftovers(int status, std::set<detail::ProcId>& told) {
    if (!WIFSIGNALED(status) && !control_->is_stopping() && !will_restart(status)) return keeper_->release();
    if (!control_->is_stopping()) leftovers_due_ = detail::deadline_after(detail::default_grace);
    // A terminal's signal has gone to the whole process group, and a second one would cut a clean-up short.
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const bool from_terminal = signal == SIGINT || signal == SIGQUIT || signal == SIGHUP;
    keeper_->job().ask_to_stop(from_terminal ? signal : SIGTERM,
                               from_terminal ? detail::Reach::process_group : detail::Reach::nobody, told);
  }

  [[nodiscard]] bool will_restart(int status) const {
    return group_ && detail::failure_of_exit(status, awaits_ready_) && restarts_.follow(status) &&
           !control_->is_stopping() && !is_removed(*group_);
  }

  // Returns whether to start again.
  bool pause_for_restart() {
    const int status = keeper_->ending().status;
    // After a keeper's death nobody knows what the attempt has left running.
    if (keeper_->ending().keeper_died || !will_restart(status)) return false;
    await([&] { return control_->is_stopping(); }, restarts_.end_of_pause());
    return will_restart(status);
  }

  // Looks after the program until the condition holds or the deadline has passed.
  void await(const std::function<bool()>& condition, Deadline deadline = detail::never) {
    for (;;) {
      // Judged first, since the program may have said that it is ready just before it ended.
      const bool over = condition() || Clock::now() >= deadline;
      if (keeper_->take_ready() && awaits_ready_ && !own_failure_) on_ready();
      if (then_ && !control_->is_stopping() && is_removed(*then_)) control_->stop(detail::default_grace);
      keeper_->set_deadline(std::min(leftovers_due_, control_->kill_at()));
      if (over) return;
      sleep_until(then_ ? std::min(deadline, Clock::now() + removal_check_interval) : deadline);
    }
  }

  void sleep_until(Deadline deadline) const {
    const auto left = std::clamp<Clock::duration>(deadline - Clock::now(), 0s, 1h);
    std::array<pollfd, 2> sources{
        {{control_->wakeup(), POLLIN, 0}, {keeper_->ready_descriptor(), POLLIN, 0}}};
    poll(sources.data(), sources.size(),
         static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count()));
    eventfd_t count = 0;
    if (sources[0].revents == POLLIN) eventfd_read(control_->wakeup(), &count);
    // The application has closed our descriptors, so we can only look now and then.
    if (((sources[0].revents | sources[1].revents) & POLLNVAL) != 0) std::this_thread::sleep_for(10ms);
  }

  // The second task begins before the first ends, so one of them always stands for the program.
  void on_ready() {
    std::optional<shm::Effect> next;
    try {
      if (then_ && !(next = then_->try_begin({.label = label_}))) detail::throw_no_room(then_->name());
    } catch (const Error& error) {
      own_failure_ = detail::failure_to_hand_over(error);
      return control_->stop(detail::default_grace);
    }
    if (next) shm::note_program(*then_, next->slot, then_->seat(), keeper_->command_pid());
    end_task([&] { group_->done(slot_); }, then_);
    if (next) slot_ = next->slot;
    awaits_ready_ = false;
  }

  void report() const {
    if (own_failure_) return group_->fail(slot_, *own_failure_);
    const detail::Ending ending = keeper_->ending();
    const std::optional<std::string> failure = ending.failure(launch_.command.front(), awaits_ready_);
    if (!failure) return group_->done(slot_);
    if (!WIFSIGNALED(ending.status) || ending.start_error != 0 || ending.keeper_died)
      return group_->fail(slot_, *failure);
    shm::note_child_exit(*group_, slot_, group_->seat(), keeper_->command_pid(), ending.status);
    group_->lose(slot_);
  }

  void end_task(const std::function<void()>& change, GroupPtr next) {
    const shm::ForkGuard guard;  // The last handle waits for this, and so is the object's last user.
    shm::ignoring_errors(change);
    group_ = then_ = std::move(next);
  }

  [[nodiscard]] bool has_reached(Stage stage) const { return keeper_->stage() >= stage; }

  detail::Launch launch_;
  std::string label_;
  detail::Restarts restarts_;
  bool awaits_ready_;
  GroupPtr group_;  // Of the task that stands for the program, if one does.
  shm::u32 slot_ = 0;
  GroupPtr then_;
  std::shared_ptr<detail::ProgramControl> control_;
  std::optional<detail::AdoptedProgram> adopted_;
  std::optional<Keeper> keeper_;
  Deadline leftovers_due_ = detail::never;  // When this attempt's leftovers are killed.
  std::optional<std::string> own_failure_;  // Overrules how the program ends.
};

}  // namespace

pid_t WaitGroup::exec(const std::vector<std::string>& command, const ExecOptions& options) const {
  auto& group = detail::object_of<shm::Group>(*this);
  auto program = std::make_unique<ProgramTask>(shared_group(*this), command, options);
  const std::optional<shm::Effect> begun = begin_when_room(
      group, {.label = program->label()}, detail::deadline_after(options.timeout), options.stop);
  if (!begun) throw timeout_error(status());
  const shm::NoCancellation no_cancellation;
  try {
    if (options.cancelled && options.cancelled()) shm::throw_cancelled(name());
    const pid_t pid = program->start(begun->slot);
    detail::start_thread(name(), [program = std::move(program)] { program->follow(); });
    return pid;
  } catch (const std::exception&) {
    group.withdraw(*begun);
    throw;
  }
}

}  // namespace convene
