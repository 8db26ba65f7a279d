#include "client/cli/supervise/supervisor.hpp"

#include <poll.h>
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
using Stage = Keeper::Stage;

// For the likes of `>(tee log)`, which end by themselves just after CMD does.
constexpr auto leftover_patience = 1s;

// Checks for a removed object grow rarer, since a thousand supervisors may be making them.
constexpr std::chrono::nanoseconds first_check = 50ms;
constexpr std::chrono::nanoseconds slowest_check = 1s;

// `timeout` and systemd signal their child first, and then everyone. This lets them finish.
constexpr auto sender_patience = 20ms;

bool asks_to_end(int signal) { return std::ranges::count(ending_signals, signal) > 0; }

}  // namespace

std::string label_of(const Request& request) { return request.label.value_or(shell_words(request.command)); }

Supervisor::Supervisor(const Request& request)
    : request_(request),
      self_(own_proc_id()),
      // While it is ignored, no exit status would be kept for us.
      caller_ignores_sigchld_(signal(SIGCHLD, SIG_DFL) == SIG_IGN) {
  if (!self_) {
    throw Error(Errc::unavailable,
                "/proc does not show this process, so what CMD starts could be neither found nor stopped; "
                "mount /proc");
  }
  if (!self_.send(0)) {
    throw Error(Errc::unavailable, "cannot use pidfd_send_signal: " + std::string(std::strerror(errno)) +
                                       ", so what CMD starts could not be stopped; allow that system call");
  }
  if (request.until_ready) ready_socket_.emplace();
}

int Supervisor::run(std::unique_ptr<Holding> holding, Background* background) {
  holding_ = std::move(holding);
  background_ = background;
  inbox_.emplace();
  const std::stop_callback wake_when_lost(holding_->lost(), [this] { Inbox::wake(inbox_->write_end()); });
  std::vector<std::string> variables;
  if (ready_socket_) variables.push_back(detail::ReadySocket::variable + ('=' + ready_socket_->address()));
  if (const auto slot = holding_->slot()) variables.push_back("CONVENE_SLOT=" + std::to_string(*slot));
  keeper_.emplace(Launch{.command = request_.command,
                         .variables = std::move(variables),
                         .ignore_sigchld = caller_ignores_sigchld_,
                         .job = {.session = self_.session(), .group = self_.group()},
                         .deadline = holding_->held_until()},
                  *inbox_);
  check_interval_ = first_check;
  next_check_ = Clock::now() + first_check;
  see_job_through();
  return conclude(keeper_->ending());
}

void Supervisor::see_job_through() {
  await([&] { return has_reached(Stage::running); });
  if (keeper_->has_started()) background_ != nullptr ? background_->detach() : let_go_of_input_and_output();
  handle_signals();  // Those that came while CMD was being started.

  const auto command_has_ended = [&] { return has_reached(Stage::leftovers); };
  await([&] { return command_has_ended() || stop_; });
  if (stop_) await(command_has_ended, stop_->kill_at);

  if (keeper_->stage() == Stage::leftovers) {
    const int status = keeper_->command_status();
    WIFSIGNALED(status) ? stop_job_after_death_by(WTERMSIG(status)) : settle_leftovers();
  }

  const auto is_over = [&] { return has_reached(Stage::over); };
  if (stop_) {
    await(is_over, stop_->kill_at);
    keeper_->kill_job();
  }
  await(is_over);
  handle_signals();
  check_readiness();
}

// CMD has exited by itself.
void Supervisor::settle_leftovers() {
  const bool wait = request_.leftovers == Leftovers::wait;
  await([&] { return has_reached(Stage::over) || stop_; },
        wait ? detail::never : Clock::now() + leftover_patience);
  gave_up_on_leftovers_ = wait && stop_;
  if (stop_ || has_reached(Stage::over)) return;
  request_.leftovers == Leftovers::kill ? stop_job(SIGTERM, Reach::supervisor) : keeper_->release();
}

// Passes signals on and watches the holding, until the condition holds or the deadline has passed.
void Supervisor::await(const std::function<bool()>& condition, Deadline deadline) {
  while (!condition() && Clock::now() < deadline) {
    const auto sleep =
        std::chrono::ceil<std::chrono::milliseconds>(std::min(deadline, next_check_) - Clock::now());
    const bool listens = ready_socket_ && has_reached(Stage::running);
    std::array<pollfd, 2> sources{
        {{inbox_->descriptor(), POLLIN, 0}, {listens ? ready_socket_->descriptor() : -1, POLLIN, 0}}};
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

// A program that is ready has done its task. It runs on, whatever becomes of the group.
void Supervisor::check_readiness() {
  if (!ready_socket_ || !has_reached(Stage::running)) return;
  if (!ready_socket_->receive(keeper_->command_pid()) || !is_holding()) return;
  try {
    holding_->finish({});
    holding_.reset();
    keeper_->set_deadline(detail::never);
  } catch (const Error& error) {
    on_loss(error);
  }
}

void Supervisor::on_loss(const Error& error) {
  loss_ = error;
  // After a lost lease somebody else may be doing the same work already, so there is no time to clean up.
  if (error.errc() != Errc::removed) return keeper_->kill_job();
  keeper_->set_deadline(detail::never);
  if (!stop_) stop_job(SIGTERM, Reach::supervisor);
}

void Supervisor::handle_signals() {
  inbox_->take(caught_);
  if (caught_.empty() || !has_reached(Stage::running)) return;
  std::this_thread::sleep_for(sender_patience);
  inbox_->take(caught_);
  for (const CaughtSignal& signal : std::exchange(caught_, {})) {
    saw_ctrl_c_ = saw_ctrl_c_ || (signal.number == SIGINT && signal.from_terminal);
    const Reach reach = reach_of(signal);
    const bool awaits_leftovers = has_reached(Stage::leftovers) && request_.leftovers == Leftovers::wait;
    if (signal.number == SIGTERM || (awaits_leftovers && asks_to_end(signal.number))) {
      told_.clear();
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
Reach Supervisor::reach_of(const CaughtSignal& signal) {
  const bool keeper_got_it = keeper_->keeper_got(signal.number);
  const bool witness_got_it = keeper_->witness_got(signal.number);
  if (keeper_got_it) return is_service_manager(signal.sender) ? Reach::everyone : Reach::supervisor;
  if (witness_got_it) sent_to_group_.insert(signal.number);
  // The supervisor of `go` has left the process group, so the witness saw another signal than this one.
  return witness_got_it && background_ == nullptr ? Reach::process_group : Reach::supervisor;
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
  stop_ = Stop{signal, reach, stop_ ? stop_->kill_at : detail::deadline_after(request_.grace)};
  if (!has_reached(Stage::over)) keeper_->job().ask_to_stop(keeper_->proc_id(), signal, reach, told_);
}

// The rest of the job gets what ended CMD, or SIGTERM if CMD crashed or was shot.
void Supervisor::stop_job_after_death_by(int signal) {
  handle_signals();
  if (stop_) return stop_job(stop_->signal, stop_->reach);  // For a child that was just being forked.
  if (!asks_to_end(signal)) return stop_job(SIGTERM, Reach::supervisor);
  const bool group_got_it = sent_to_group_.contains(signal) || keeper_->witness_got(signal);
  stop_job(signal, group_got_it ? Reach::process_group : Reach::supervisor);
}

std::optional<std::string> Supervisor::failure_of(const Ending& ending) const {
  if (ending.start_error != 0) return detail::failure_to_start(request_.command.front(), ending.start_error);
  if (ending.keeper_died)
    return "the process that watched over it ended: " + detail::describe_exit(ending.status);
  if (ending.killed && stop_)
    return "it did not stop within " + format_duration(request_.grace) + ", and was killed by SIGKILL";
  if (ending.killed) return "its supervisor fell silent for longer than the lease";
  if (const auto failure = detail::failure_of_exit(ending.status, request_.until_ready && holding_)) {
    const bool may_lack_input =
        background_ != nullptr && background_->withholds_input() && WIFEXITED(ending.status);
    return *failure + (may_lack_input ? "; if it needs the input of `go`, add --stdin" : "");
  }
  if (gave_up_on_leftovers_) return "what it left running was stopped";
  return std::nullopt;
}

int Supervisor::conclude(const Ending& ending) {
  // Even if the job was being stopped: that may only have followed from the keeper's kill at the lease's end.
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
  if (holding_) holding_->finish({failure, WIFSIGNALED(ending.status) || gave_up_on_leftovers_});

  if (ending.start_error != 0) return ending.start_error == ENOENT ? exit_command_not_found : exit_cannot_run;
  if (ending.killed && !stop_) {
    throw Error(Errc::lease_expired,
                "the command was killed, since this process was stopped for longer than --ttl");
  }
  if (saw_ctrl_c_ && WIFSIGNALED(ending.status) && WTERMSIG(ending.status) == SIGINT) die_of(SIGINT);
  if (ending.status != 0) return exit_code_of(ending.status);
  if (failure) complain('"' + printable(label_of(request_)) + "\": " + *failure);
  return failure ? exit_task_failed : 0;
}

}  // namespace convene::cli
