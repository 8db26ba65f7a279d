#include "client/cli/supervise/keeper.hpp"

#include <alloca.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <thread>

// The supervisor's threads may be killed with any lock held, so all that the helpers run is
// async-signal-safe: it neither allocates nor throws. They keep every signal blocked.

namespace convene::cli {
namespace {

using detail::Clock;

constexpr std::size_t base_stack_bytes = 128 << 10;

// No event tells that a leftover has made a session of its own, so the keeper looks, less and less often.
constexpr std::chrono::milliseconds first_look{1};
constexpr std::chrono::milliseconds slowest_look{1000};

// For a script with no "#!", `execvpe` copies the list of arguments to the stack.
std::size_t keeper_stack_bytes(std::size_t arguments) { return base_stack_bytes + 16 * arguments; }

// Takes the signal if it is pending, or comes within `patience`. It must be blocked.
bool take_signal(int number, Clock::duration patience = {}) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, number);
  const std::int64_t nanoseconds = std::max(patience, Clock::duration::zero()).count();
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  return sigtimedwait(&wanted, nullptr, &timeout) == number;
}

// Takes those of `passed_signals` that are pending, and sends them to `heir` unless that is 0.
void hand_over_signals(pid_t heir) {
  sigset_t pending;
  sigpending(&pending);
  for (const int number : passed_signals) {
    if (sigismember(&pending, number) == 1 && take_signal(number) && heir > 0) kill(heir, number);
  }
}

std::vector<char*> environment_with(std::vector<std::string>& variables) {
  std::vector<char*> all;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const auto replaces_it = [&](std::string_view variable) {
      return std::string_view(*inherited).starts_with(variable.substr(0, variable.find('=') + 1));
    };
    if (std::ranges::none_of(variables, replaces_it)) all.push_back(*inherited);
  }
  for (std::string& variable : variables) all.push_back(variable.data());
  all.push_back(nullptr);
  return all;
}

}  // namespace

void Keeper::Helper::wake() const {
  if (const pid_t helper = pid; helper > 0) kill(helper, SIGCHLD);
}

void Keeper::Helper::answer_question() {
  if (const int signal = question) {
    answer = take_signal(signal);
    question = 0;
  }
}

// In the supervisor.

Keeper::Keeper(Launch launch, const Inbox& inbox)
    : launch_(std::move(launch)),
      environment_(environment_with(launch_.variables)),
      inbox_(inbox.write_end()),
      supervisor_(getpid()),
      deadline_(launch_.deadline) {
  for (std::string& word : launch_.command) arguments_.push_back(word.data());
  arguments_.push_back(nullptr);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  pthread_sigmask(SIG_SETMASK, nullptr, &command_mask_);

  sigset_t all;
  sigfillset(&all);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setsigmask_np(&attributes, &all);
  // Room for both helpers and for itself. The default size follows `ulimit -s`, and may be too small.
  pthread_attr_setstacksize(&attributes, keeper_stack_bytes(arguments_.size()) + 3 * base_stack_bytes);
  const auto body = [](void* self) -> void* {
    static_cast<Keeper*>(self)->host();
    return nullptr;
  };
  const int error = pthread_create(&host_, &attributes, body, this);
  pthread_attr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a thread");
}

Keeper::~Keeper() {
  kill_job();
  pthread_join(host_, nullptr);
}

Ending Keeper::ending() const {
  const bool keeper_died = keeper_status_ != 0;
  return {start_error_, keeper_died ? keeper_status_ : command_status_, killed_, keeper_died};
}

void Keeper::set_deadline(detail::Deadline deadline) {
  if (deadline_.exchange(deadline) > deadline) keeper_.wake();
}

void Keeper::give(Order order) {
  order_ = order;
  keeper_.wake();
}

// A helper that is gone or stopped says no, so the signal is passed on: better twice than never.
bool Keeper::ask(Helper& helper, int signal) const {
  const detail::Deadline give_up = Clock::now() + std::chrono::seconds(2);
  helper.question = signal;
  helper.wake();
  while (helper.question != 0) {
    if (helper.pid <= 0 || stage_ == Stage::over || Clock::now() > give_up) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return helper.answer;
}

// A thread that lends the helpers its stack and its `errno`, and sleeps until they are gone.
void Keeper::host() {
  const std::size_t keeper_bytes = keeper_stack_bytes(arguments_.size());
  witness_stack_ = static_cast<char*>(alloca(base_stack_bytes + keeper_bytes)) + base_stack_bytes;
  const pid_t keeper = clone([](void* self) { return static_cast<Keeper*>(self)->keep(); },
                             witness_stack_ + keeper_bytes, CLONE_VM | SIGCHLD, this);
  if (keeper < 0) start_error_ = errno;
  // Any child is reaped, since as PID 1 we inherit every orphan.
  for (pid_t reaped = 0; keeper > 0 && reaped != keeper;) {
    reaped = waitpid(-1, &keeper_status_, 0);
    if (reaped == witness_.pid) witness_.pid = 0;
  }
  keeper_.pid = 0;
  if (const pid_t witness = witness_.pid; witness > 0) {
    kill(witness, SIGKILL);
    waitpid(witness, nullptr, 0);
  }
  // If the keeper was killed, its children are ours now, and so are those of each that we kill.
  while (keeper_status_ != 0 && launch_.job.signal_own_children(SIGKILL)) {
    std::this_thread::sleep_for(first_look);
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
  }
  stage_ = Stage::over;
  Inbox::wake(inbox_);
}

// In the keeper.

int Keeper::keep() {
  keeper_.pid = getpid();
  prctl(PR_SET_NAME, keeper_name.data());
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGCHLD);
  const pid_t command = start_command();
  if (start_error_ != 0) {
    if (command > 0) waitpid(command, nullptr, 0);
    return 0;
  }
  // It holds no file but the inbox, so that nobody waits for it to close one.
  dup2(inbox_, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  proc_id_ = own_proc_id();
  command_pid_ = command;
  stage_ = Stage::running;
  Inbox::wake(STDIN_FILENO);
  start_witness();  // Last, so that `go` need not wait for it.
  watch();
  if (const pid_t witness = witness_.pid; witness > 0) kill(witness, SIGKILL);  // Both then end at once.
  return 0;
}

pid_t Keeper::start_command() {
  const pid_t keeper = getpid();
  for (const int number : passed_signals) {
    if (signal(number, SIG_DFL) == SIG_IGN) signal(number, SIG_IGN);
  }
  hand_over_signals(0);  // CMD has not had these, so nobody may say that it has.
  const pid_t command = vfork();
  if (command == 0) {
    // If supervisor and keeper are killed at once, the kernel still kills CMD itself.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper) _exit(1);
    launch_.job.command = own_proc_id();
    if (launch_.ignore_sigchld) signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &command_mask_, nullptr);
    execvpe(arguments_[0], arguments_.data(), environment_.data());
    start_error_ = errno;
    _exit(1);
  }
  if (command < 0) start_error_ = errno;
  return command;
}

// The keeper has been the witness so far. It must leave the process group, or a SIGKILL to the group would
// leave nobody to clean up. If no process can be had, a signal to the group reaches CMD twice.
void Keeper::start_witness() {
  static_assert(sizeof witness_.pid == sizeof(pid_t));
  // The kernel stores the pid, so that the supervisor has it even if the keeper is killed here.
  clone([](void* self) { return static_cast<Keeper*>(self)->witness(); }, witness_stack_,
        CLONE_VM | CLONE_PARENT | CLONE_PARENT_SETTID | SIGCHLD, this, &witness_.pid);
  setsid();
  hand_over_signals(witness_.pid);
}

// Returns when the job is empty or released.
void Keeper::watch() {
  bool must_kill = false;
  for (Clock::duration look = first_look; order_ != Order::release;) {
    const bool has_children = reap();
    const bool command_runs = stage_ == Stage::running;
    must_kill =
        must_kill || order_ == Order::kill || getppid() != supervisor_ || Clock::now() >= deadline_.load();

    Clock::duration sleep = deadline_.load() - Clock::now();
    if (must_kill && command_runs) {
      killed_ = true;
      kill(command_pid_, SIGKILL);
    }
    if (must_kill || !command_runs) {
      // The children of those that it kills become its own. One that may not be killed is waited for.
      const bool any_left = has_children && launch_.job.signal_own_children(must_kill ? SIGKILL : 0);
      if (!any_left && !command_runs) return;
      look = std::min<Clock::duration>(look + look / 2, slowest_look);
      sleep = must_kill ? look : std::min(sleep, look);
    }
    keeper_.answer_question();
    take_signal(SIGCHLD, sleep);
  }
}

// Returns whether any child is left.
bool Keeper::reap() {
  int status = 0;
  pid_t reaped = 0;
  bool command_ended = false;
  while ((reaped = waitpid(-1, &status, WNOHANG)) > 0) {
    if (reaped != command_pid_ || stage_ != Stage::running) continue;
    command_status_ = status;
    stage_ = Stage::leftovers;
    command_ended = true;
  }
  // With no child left, the keeper's own end is about to wake the supervisor.
  if (command_ended && reaped == 0) Inbox::wake(STDIN_FILENO);
  return reaped == 0;
}

// In the witness.

int Keeper::witness() {
  prctl(PR_SET_NAME, witness_name.data());
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  while (getppid() == supervisor_) {
    witness_.answer_question();
    take_signal(SIGCHLD, Clock::duration::max());
  }
  return 0;
}

}  // namespace convene::cli
