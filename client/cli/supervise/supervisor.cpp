#include "client/cli/supervise/supervisor.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "client/cli/exit_codes.hpp"
#include "client/cli/output/display.hpp"
#include "client/cli/quantities.hpp"
#include "client/cli/signals.hpp"

namespace convene::cli {
namespace {

using namespace std::chrono_literals;
using detail::Clock;
using detail::Deadline;
using detail::Ending;
using detail::own_proc_id;
using detail::ProcEntry;
using detail::ProcId;
using Stage = detail::Keeper::Stage;

// For the likes of `>(tee log)`, which end by themselves just after CMD does.
constexpr auto leftover_patience = 1s;

// Checks for a removed object grow rarer, since a thousand supervisors may be making them.
constexpr std::chrono::nanoseconds first_check = 50ms;
constexpr std::chrono::nanoseconds slowest_check = 1s;

// `timeout` and systemd signal their child first, and then everyone. This lets them finish.
constexpr auto sender_patience = 20ms;

}  // namespace

std::string label_of(const Request& request) { return request.label.value_or(shell_words(request.command)); }

Supervisor::Supervisor(const Request& request)
    : request_(request),
      self_(own_proc_id()),
      launch_(request.command),
      restarts_(request.restarts),
      awaits_ready_(request.until_ready) {
  static_cast<void>(signal(SIGCHLD, SIG_DFL));  // While it is ignored, no exit status would be kept for us.
  if (!self_) {
    throw Error(Errc::unavailable,
                "/proc does not show this process, so what CMD starts could be neither found nor stopped; "
                "mount /proc");
  }
  if (!self_.send(0)) {
    throw Error(Errc::unavailable, "cannot use pidfd_send_signal: " + std::string(std::strerror(errno)) +
                                       ", so what CMD starts could not be stopped; allow that system call");
  }
  launch_.until_ready = request.until_ready;
  pthread_sigmask(SIG_SETMASK, nullptr, &launch_.blocked_signals);
}

int Supervisor::run(std::unique_ptr<Holding> holding, Background* background) {
  background_ = background;
  if (inbox_ == nullptr) inbox_ = &own_inbox_.emplace();
  hold(std::move(holding));
  if (const auto slots = holding_->slots(); !slots.empty())
    launch_.set_variable("CONVENE_SLOT", with_commas(slots));
  if (const auto token = holding_->token()) launch_.set_variable("CONVENE_TOKEN", std::to_string(*token));
  do {
    attempt_ = {};
    restarts_.begin_attempt(launch_);
    keeper_.emplace(launch_, Keeper::Role::for_supervisor, inbox_->wakeup(), holding_->held_until());
    see_job_through();
  } while (pause_for_restart());
  return conclude(keeper_->ending());
}

int Supervisor::run_one_of_many(std::unique_ptr<Holding> holding, const Inbox& inbox, std::int64_t attempt) {
  inbox_ = &inbox;
  launch_.set_variable("CONVENE_ATTEMPT", std::to_string(attempt));
  return run(std::move(holding));
}

// Returns the holding that was ours so far.
std::unique_ptr<Holding> Supervisor::hold(std::unique_ptr<Holding> holding) {
  wake_when_lost_.reset();
  if (holding) wake_when_lost_.emplace(holding->lost(), [this] { eventfd_write(inbox_->wakeup(), 1); });
  check_interval_ = first_check;
  next_check_ = Clock::now() + first_check;
  return std::exchange(holding_, std::move(holding));
}

void Supervisor::see_job_through() {
  await([&] { return has_reached(Stage::running); });
  if (keeper_->has_started() && restarts_.attempt() == 1) {
    if (background_ != nullptr) background_->detach();
    if (background_ == nullptr && request_.restarts == 0 && own_inbox_) let_go_of_input_and_output();
  }
  handle_signals();  // Those that came while CMD was being started.

  const auto command_has_ended = [&] { return has_reached(Stage::leftovers); };
  await([&] { return command_has_ended() || attempt_.stop; });
  if (attempt_.stop) await(command_has_ended, attempt_.stop->kill_at);

  if (keeper_->stage() == Stage::leftovers) {
    const int status = keeper_->command_status();
    WIFSIGNALED(status) ? stop_job_after_death_by(WTERMSIG(status)) : settle_leftovers();
  }

  const auto is_over = [&] { return has_reached(Stage::over); };
  if (attempt_.stop) {
    await(is_over, attempt_.stop->kill_at);
    keeper_->kill_job();
  }
  await(is_over);
  handle_signals();
  check_readiness();
}

// CMD has exited by itself.
void Supervisor::settle_leftovers() {
  if (will_restart(keeper_->command_status())) return stop_job(SIGTERM, Reach::nobody);
  const bool wait = request_.leftovers == Leftovers::wait;
  await([&] { return has_reached(Stage::over) || attempt_.stop; },
        wait ? detail::never : Clock::now() + leftover_patience);
  gave_up_on_leftovers_ = wait && attempt_.stop;
  if (attempt_.stop || has_reached(Stage::over)) return;
  request_.leftovers == Leftovers::kill ? stop_job(SIGTERM, Reach::nobody) : keeper_->release();
}

bool Supervisor::will_restart(int status) const {
  const bool died_of_hangup = attempt_.got_hangup && exit_code_of(status) == exit_signalled(SIGHUP);
  return is_holding() && detail::failure_of_exit(status, awaits_ready_) && restarts_.follow(status) &&
         !asked_to_stop_ && !died_of_hangup;
}

// Returns whether to start again.
bool Supervisor::pause_for_restart() {
  const Ending ending = keeper_->ending();
  const bool never_ran = ending.start_error != 0 && restarts_.attempt() == 1;
  if (never_ran || ending.killed || ending.keeper_died || !will_restart(ending.status)) return false;
  next_check_ = {};  // Notices a removal before the next attempt.
  await([&] { return !will_restart(ending.status); }, restarts_.end_of_pause());
  if (!will_restart(ending.status)) return false;
  // Nobody may be reading our errors any more, and that must not end the task.
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  complain(shm::quote(label_of(request_)) + ": " + printable(*failure_of(ending)) + "; restart " +
           std::to_string(restarts_.attempt()) + " of " + std::to_string(request_.restarts));
  return true;
}

// Passes signals on and watches the holding, until the condition holds or the deadline has passed.
void Supervisor::await(const std::function<bool()>& condition, Deadline deadline) {
  while (!condition() && Clock::now() < deadline) {
    const auto sleep =
        std::chrono::ceil<std::chrono::milliseconds>(std::min(deadline, next_check_) - Clock::now());
    std::array<pollfd, 3> sources{{{inbox_->signals(), POLLIN, 0},
                                   {inbox_->wakeup(), POLLIN, 0},
                                   {keeper_->ready_descriptor(), POLLIN, 0}}};
    poll(sources.data(), sources.size(), static_cast<int>(std::max(sleep, 0ms).count()));
    handle_signals();
    check_holding();
    check_readiness();
  }
}

void Supervisor::check_holding() {
  const Deadline now = Clock::now();
  if (now < next_check_ && !(is_holding() && holding_->lost().stop_requested())) return;
  check_interval_ = std::min(2 * check_interval_, slowest_check);
  next_check_ = now + (is_holding() ? check_interval_ : 1h);
  if (!is_holding() || !has_reached(Stage::running)) return;
  try {
    holding_->check();
    const Deadline held_until = holding_->held_until();
    keeper_->set_deadline(held_until);
    next_check_ = std::min(next_check_, now + std::max<Clock::duration>((held_until - now) / 2, 1ms));
  } catch (const Error& error) {
    on_loss(error);
  }
}

// A program that is ready has done its task. It runs on, whatever becomes of that group. The task of `--then`
// begins before the first ends, so one of them always stands for the program.
void Supervisor::check_readiness() {
  if (!keeper_->take_ready() || !awaits_ready_ || !is_holding() || hand_over_failure_) return;
  std::unique_ptr<Holding> second = then_ ? begin_second_task() : nullptr;
  if (hand_over_failure_) return;
  awaits_ready_ = false;
  try {
    hold(std::move(second))->finish({});
    keeper_->set_deadline(holding_ ? holding_->held_until() : detail::never);
  } catch (const Error& error) {
    on_loss(error);
  }
}

std::unique_ptr<Holding> Supervisor::begin_second_task() {
  try {
    if (std::unique_ptr<Holding> task = then_->start(label_of(request_))) return task;
    detail::throw_no_room(request_.then);
  } catch (const Error& error) {
    hand_over_failure_ = detail::failure_to_hand_over(error);
    asked_to_stop_ = true;
    stop_job(SIGTERM, Reach::nobody);
    return nullptr;
  }
}

void Supervisor::on_loss(const Error& error) {
  loss_ = error;
  // After a lost lease somebody else may be doing the same work already, so there is no time to clean up.
  if (error.errc() != Errc::removed) return keeper_->kill_job();
  keeper_->set_deadline(detail::never);
  if (!attempt_.stop) stop_job(SIGTERM, Reach::nobody);
}

void Supervisor::handle_signals() {
  inbox_->take(caught_);
  if (caught_.empty() || !has_reached(Stage::running)) return;
  std::this_thread::sleep_for(sender_patience);
  inbox_->take(caught_);
  for (const CaughtSignal& signal : std::exchange(caught_, {})) {
    saw_ctrl_c_ = saw_ctrl_c_ || (signal.number == SIGINT && signal.from_terminal);
    const Reach reach = reach_of(signal);
    // A SIGHUP for CMD alone may mean "reload", which is a stop only if CMD dies of it.
    const bool may_reload =
        signal.number == SIGHUP && reach == Reach::nobody && !has_reached(Stage::leftovers);
    attempt_.got_hangup = attempt_.got_hangup || signal.number == SIGHUP;
    if (asks_to_end(signal.number)) stop_signal_ = signal;
    asked_to_stop_ = asked_to_stop_ || (asks_to_end(signal.number) && !may_reload);
    const bool awaits_leftovers = has_reached(Stage::leftovers) && request_.leftovers == Leftovers::wait;
    if (signal.number == SIGTERM || (awaits_leftovers && asks_to_end(signal.number))) {
      attempt_.told.clear();
      stop_job(signal.number, reach);
    } else if (keeper_->stage() == Stage::running) {
      // Only CMD knows what the others mean, as when a server's workers must not get its SIGUSR1.
      const ProcEntry command(keeper_->job().command);
      if (!keeper_->job().was_reached(command, reach)) command.send(signal.number);
    }
  }
}

// A signal does not say who else it was sent to, so the helpers are asked. The keeper is in no process group
// but its own, so it gets only signals that are sent to each process in turn: by a service manager, which
// includes CMD, or by `pkill -f`, which may not.
detail::Reach Supervisor::reach_of(const CaughtSignal& signal) {
  const bool keeper_got_it = keeper_->keeper_got(signal.number);
  const bool witness_got_it = keeper_->witness_got(signal.number);
  if (keeper_got_it) return is_service_manager(signal.sender) ? Reach::everyone : Reach::nobody;
  if (witness_got_it) attempt_.sent_to_group.insert(signal.number);
  // If the supervisor of `go` has left the process group, the witness saw another signal than this one.
  const bool in_group = background_ == nullptr || background_->stays_with_caller();
  return witness_got_it && in_group ? Reach::process_group : Reach::nobody;
}

// That is an ancestor in another session, as systemd, Slurm and supervisord are.
bool Supervisor::is_service_manager(pid_t sender) const {
  for (ProcId id = ProcEntry(own_proc_id()).parent(); id != ProcId::none;) {
    const ProcEntry ancestor(id);
    if (id == ProcId{sender}) return ancestor.session() != self_.session();
    id = ancestor.parent();
  }
  return false;
}

void Supervisor::stop_job(int signal, Reach reach) {
  attempt_.stop =
      Stop{signal, reach, attempt_.stop ? attempt_.stop->kill_at : detail::deadline_after(request_.grace)};
  if (!has_reached(Stage::over)) keeper_->job().ask_to_stop(signal, reach, attempt_.told);
}

// The rest of the job gets what ended CMD, or SIGTERM if CMD crashed or was killed.
void Supervisor::stop_job_after_death_by(int signal) {
  handle_signals();
  // A stop is repeated, since it may have missed a child that was just being forked.
  if (attempt_.stop) return stop_job(attempt_.stop->signal, attempt_.stop->reach);
  if (!asks_to_end(signal)) return stop_job(SIGTERM, Reach::nobody);
  const bool group_got_it = attempt_.sent_to_group.contains(signal) || keeper_->witness_got(signal);
  stop_job(signal, group_got_it ? Reach::process_group : Reach::nobody);
}

std::optional<std::string> Supervisor::failure_of(const Ending& ending) const {
  if (hand_over_failure_) return hand_over_failure_;
  std::optional<std::string> failure = ending.failure(request_.command.front(), awaits_ready_);
  if (ending.start_error != 0 || ending.keeper_died) return failure;
  if (ending.killed && attempt_.stop)
    return "it did not stop within " + format_duration(request_.grace) + ", and was killed by SIGKILL";
  if (ending.killed) return "its supervisor fell silent for longer than the lease";
  if (failure) {
    const bool may_lack_input =
        background_ != nullptr && background_->withholds_input() && WIFEXITED(ending.status);
    return *failure + (may_lack_input ? "; if it needs the input of `go`, add --stdin" : "");
  }
  if (gave_up_on_leftovers_) return "what it left running was stopped";
  return std::nullopt;
}

int Supervisor::conclude(const Ending& ending) {
  // The keeper may have killed the job because its lease ran out, also if it then looked like a stop.
  if (ending.killed && !loss_) {
    next_check_ = {};
    check_holding();  // Finds the cause, if it is known.
  }
  if (loss_) {
    std::ignore = holding_.release();  // Its destructor would wait for a daemon that may be frozen.
    throw Error(loss_->errc(), "stopped \"" + printable(label_of(request_)) + "\": " + loss_->what());
  }
  const std::optional<std::string> failure = failure_of(ending);
  if (ending.start_error != 0) complain(printable(*failure));
  const bool killed = (ending.start_error == 0 && WIFSIGNALED(ending.status)) || gave_up_on_leftovers_;
  // Arguments that are too long are the fault of this one job. Any other error would meet the next job too.
  const bool cut_short = stop_signal_ || (ending.start_error != 0 && ending.start_error != E2BIG);
  if (holding_) holding_->finish({.failure = failure, .was_killed = killed, .was_cut_short = cut_short});

  if (ending.start_error != 0) return ending.start_error == ENOENT ? exit_command_not_found : exit_cannot_run;
  if (ending.killed && !attempt_.stop) {
    throw Error(Errc::lease_expired,
                "the command was killed, since this process was stopped for longer than --ttl");
  }
  if (saw_ctrl_c_ && WIFSIGNALED(ending.status) && WTERMSIG(ending.status) == SIGINT) die_of(SIGINT);
  if (ending.status != 0 && !hand_over_failure_) return exit_code_of(ending.status);
  if (failure) complain(shm::quote(label_of(request_)) + ": " + *failure);
  return failure ? exit_task_failed : 0;
}

}  // namespace convene::cli
