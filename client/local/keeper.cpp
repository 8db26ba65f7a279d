#include "client/local/keeper.hpp"

#include <alloca.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "client/local/threads.hpp"

// The starter's threads may be killed with any lock held, so all that the helpers run is
// async-signal-safe: it neither allocates nor throws. They keep every signal blocked.

namespace convene::detail {
namespace {

// The kernel sends the keeper this when the starter dies or calls exec. Nobody else uses it.
constexpr int starter_gone = SIGSTKFLT;

constexpr std::size_t base_stack_bytes = 128 << 10;

// No event tells that a leftover has made a session of its own, so the keeper looks, less and less often.
constexpr std::chrono::milliseconds first_look{1};
constexpr std::chrono::milliseconds slowest_look{1000};

// For a script with no "#!", `execvpe` copies the list of arguments to the stack.
std::size_t keeper_stack_bytes(std::size_t arguments) { return base_stack_bytes + 16 * arguments; }

// Takes one of the signals that is pending, or comes within `patience`, and returns it. They must be blocked.
int take_any(std::initializer_list<int> numbers, Clock::duration patience) {
  sigset_t wanted;
  sigemptyset(&wanted);
  for (const int number : numbers) sigaddset(&wanted, number);
  const std::int64_t nanoseconds = std::max(patience, Clock::duration::zero()).count();
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  return sigtimedwait(&wanted, nullptr, &timeout);
}

bool take_signal(int number) { return take_any({number}, {}) == number; }

// Takes those of `passed_signals` that are pending, and sends them to `heir` unless that is 0.
void hand_over_signals(pid_t heir) {
  sigset_t pending;
  sigpending(&pending);
  for (const int number : passed_signals) {
    if (sigismember(&pending, number) == 1 && take_signal(number) && heir > 0) kill(heir, number);
  }
}

// The starter's handlers must not run in the program's process.
void reset_signal_handlers() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0) continue;
    if (number == SIGCHLD || (action.sa_handler != SIG_IGN && action.sa_handler != SIG_DFL))
      static_cast<void>(signal(number, SIG_DFL));
  }
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

std::optional<std::string> Ending::failure(std::string_view program, bool awaited_ready) const {
  if (start_error != 0) return failure_to_start(program, start_error);
  if (keeper_died) return "the process that watched over it ended: " + shm::describe_exit(status);
  return failure_of_exit(status, awaited_ready);
}

void Keeper::Helper::wake() const {
  if (const pid_t helper = pid; helper > 0) kill(helper, SIGCHLD);
}

void Keeper::Helper::answer_question() {
  if (const int signal = question) {
    answer = take_signal(signal);
    question = 0;
  }
}

// In the starter.

Keeper::Keeper(Launch launch, Role role, int wakeup, Deadline deadline)
    : launch_(std::move(launch)), role_(role), wakeup_(wakeup), starter_(getpid()), deadline_(deadline) {
  if (launch_.until_ready) launch_.set_variable(ReadySocket::variable, ready_socket_.emplace().address());
  arguments_ = pointers_to(launch_.command);
  environment_ = pointers_to(launch_.environment);
  if (role_ == Role::for_supervisor) prctl(PR_SET_CHILD_SUBREAPER, 1);

  // The helpers' stacks come on top of the usual size, which follows `ulimit -s` and may be small.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  std::size_t usual = 0;
  pthread_attr_getstacksize(&attributes, &usual);
  pthread_attr_setstacksize(&attributes,
                            usual + keeper_stack_bytes(arguments_.size()) + 2 * base_stack_bytes);
  const auto body = [](void* self) -> void* {
    static_cast<Keeper*>(self)->host();
    return nullptr;
  };
  const SignalsBlocked blocked;
  if (const int error = pthread_create(&host_.emplace(), &attributes, body, this)) {
    host_.reset();
    start_error_ = error;
    stage_ = Stage::over;
  }
  pthread_attr_destroy(&attributes);
}

Keeper::~Keeper() {
  kill_job();
  if (host_) pthread_join(*host_, nullptr);
}

int Keeper::ready_descriptor() const {
  return ready_socket_ && stage_ >= Stage::running ? ready_socket_->descriptor() : -1;
}

bool Keeper::take_ready() const { return ready_descriptor() >= 0 && ready_socket_->receive(command_pid_); }

Ending Keeper::ending() const {
  const bool keeper_died = keeper_status_ != 0;
  return {start_error_, keeper_died ? keeper_status_ : command_status_, killed_, keeper_died};
}

void Keeper::set_deadline(Deadline deadline) {
  if (deadline_.exchange(deadline) > deadline) keeper_.wake();
}

void Keeper::give(Order order) {
  order_ = order;
  keeper_.wake();
}

// A helper that is gone or stopped says no, so the signal is passed on: better twice than never.
bool Keeper::ask(Helper& helper, int signal) const {
  const Deadline give_up = Clock::now() + std::chrono::seconds(2);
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
  // Its exit sends no signal, so the application's own `wait` does not see it.
  const pid_t keeper = clone([](void* self) { return static_cast<Keeper*>(self)->keep(); },
                             witness_stack_ + keeper_bytes, CLONE_VM, this);
  if (keeper < 0) start_error_ = errno;
  if (keeper > 0) await_helpers(keeper);
  if (ready_socket_) ready_socket_->unlink();
  stage_ = Stage::over;
  eventfd_write(wakeup_, 1);
}

void Keeper::await_helpers(pid_t keeper) {
  const bool supervises = role_ == Role::for_supervisor;
  // A supervisor reaps any child, since as PID 1 it inherits every orphan.
  for (pid_t reaped = 0; reaped != keeper && reaped >= 0;) {
    reaped = waitpid(supervises ? -1 : keeper, &keeper_status_, __WALL);
    if (reaped == witness_.pid) witness_.pid = 0;
  }
  keeper_.pid = 0;
  if (const pid_t witness = witness_.pid; witness > 0) {
    kill(witness, SIGKILL);
    waitpid(witness, nullptr, __WALL);
  }
  // If the keeper was killed, its children are a supervisor's now, and so are those of each that it kills.
  while (supervises && keeper_status_ != 0 && job_.signal_own_children(SIGKILL) != Job::Children::none) {
    std::this_thread::sleep_for(first_look);
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
  }
}

// In the keeper.

int Keeper::keep() {
  keeper_.pid = getpid();
  prctl(PR_SET_NAME, (role_ == Role::for_supervisor ? keeper_name : exec_keeper_name).data());
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, starter_gone);
  {
    const ProcEntry self(own_proc_id());
    job_ = {.session = self.session(), .group = self.group(), .keeper = self.id()};
  }
  const pid_t command = start_command();
  if (start_error_ == 0) {
    // It holds no file but the eventfd, so that nobody waits for it to close one.
    dup2(wakeup_, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    command_pid_ = command;
    stage_ = Stage::running;
    eventfd_write(STDIN_FILENO, 1);
    // Last, so that the starter need not wait for it. The keeper must leave the process group, or a SIGKILL
    // to the group would leave nobody to clean up.
    if (role_ == Role::for_supervisor) start_witness();
    setsid();
    hand_over_signals(witness_.pid);
    watch();
  } else if (command > 0) {
    waitpid(command, nullptr, 0);
  }
  if (const pid_t witness = witness_.pid; witness > 0) kill(witness, SIGKILL);  // Both then end at once.
  if (ready_socket_) ready_socket_->unlink();
  return 0;
}

pid_t Keeper::start_command() {
  const pid_t keeper = getpid();
  reset_signal_handlers();
  hand_over_signals(0);  // The program has not had these, so nobody may say that it has.
  const pid_t command = !ready_socket_ || ready_socket_->bind() ? vfork() : -1;
  if (command == 0) {
    exec_command(keeper);
    start_error_ = errno;
    _exit(1);
  }
  if (command < 0) start_error_ = errno;
  return command;
}

// Returns only with an `errno`.
void Keeper::exec_command(pid_t keeper) {
  // If starter and keeper are killed at once, the kernel still kills the program itself.
  if (role_ != Role::for_server) prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) _exit(1);
  job_.command = own_proc_id();
  if (!launch_.working_directory.empty() && chdir(launch_.working_directory.c_str()) != 0) return;
  if (launch_.before_exec) launch_.before_exec();
  if (launch_.ignore_sigchld) static_cast<void>(signal(SIGCHLD, SIG_IGN));
  pthread_sigmask(SIG_SETMASK, &launch_.blocked_signals, nullptr);
  if (launch_.path.empty()) {
    execvpe(arguments_[0], arguments_.data(), environment_.data());
  } else {
    execve(launch_.path.c_str(), arguments_.data(), environment_.data());
  }
}

// Until now the keeper was in the starter's process group, and did the witness's job. If no witness can be
// started, a signal to that group reaches the program twice.
void Keeper::start_witness() {
  static_assert(sizeof witness_.pid == sizeof(pid_t));
  // The kernel stores the pid, so that the starter has it even if the keeper is killed here.
  clone([](void* self) { return static_cast<Keeper*>(self)->witness(); }, witness_stack_,
        CLONE_VM | CLONE_PARENT | CLONE_PARENT_SETTID, this, &witness_.pid);
}

// Returns when the job is empty or released.
void Keeper::watch() {
  bool must_kill = false;
  bool orphaned = false;
  for (Clock::duration look = first_look; order_ != Order::release;) {
    const bool has_children = reap();
    orphaned = orphaned || getppid() != starter_;
    if (orphaned && role_ == Role::for_server) return;
    must_kill = must_kill || orphaned || order_ == Order::kill || Clock::now() >= deadline_.load();
    // A process that may not be killed is waited for, unless that would keep the dead starter's other tasks
    // and locks from ending.
    const bool gives_up = orphaned && role_ != Role::for_supervisor;

    // A starter that has changed its user may not be able to wake us, even by its death.
    Clock::duration sleep = std::min<Clock::duration>(deadline_.load() - Clock::now(), slowest_look);
    bool awaits_command = stage_ == Stage::running;
    if (must_kill && awaits_command) {
      killed_ = true;
      awaits_command = kill(command_pid_, SIGKILL) == 0 || !gives_up;
    }
    if (must_kill || !awaits_command) {
      // The children of those that it kills become its own.
      using enum Job::Children;
      const Job::Children left = has_children ? job_.signal_own_children(must_kill ? SIGKILL : 0) : none;
      if (!awaits_command && (left == none || (left == out_of_reach && gives_up))) return;
      look = std::min<Clock::duration>(look + look / 2, slowest_look);
      sleep = must_kill ? look : std::min(sleep, look);
    }
    keeper_.answer_question();
    if (take_any({SIGCHLD, starter_gone}, sleep) == starter_gone) orphaned = true;
  }
}

// Returns whether any child is left.
bool Keeper::reap() {
  int status = 0;
  pid_t reaped = 0;
  bool command_ended = false;
  while ((reaped = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
    if (reaped != command_pid_ || stage_ != Stage::running) continue;
    command_status_ = status;
    stage_ = Stage::leftovers;
    command_ended = true;
  }
  // With no child left, the keeper's own end is about to wake the starter.
  if (command_ended && reaped == 0) eventfd_write(STDIN_FILENO, 1);
  return reaped == 0;
}

// In the witness.

int Keeper::witness() {
  prctl(PR_SET_NAME, witness_name.data());
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  while (getppid() == starter_) {
    witness_.answer_question();
    take_any({SIGCHLD}, Clock::duration::max());
  }
  return 0;
}

}  // namespace convene::detail
