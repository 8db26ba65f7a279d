#include "client/cli/keeper.hpp"

#include <alloca.h>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <system_error>

// The supervisor's threads may be killed with any lock held, so all that the keeper runs is
// async-signal-safe: it neither allocates nor throws.

namespace convene::cli {
namespace {

// For the likes of `>(tee log)`, which end by themselves just after the command does.
constexpr std::chrono::seconds straggler_grace{1};

constexpr pid_t any_session = -1;

int milliseconds_until(detail::Deadline deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - detail::Clock::now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, 3'600'000));
}

// Whether we have a child in `session`. The kernel's own list of children is optional, but a pid that
// `waitid` accepts is a child of ours, and cannot be reused before we reap it.
bool signal_children(int number, pid_t session) {
  bool found = false;
  const int processes = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  alignas(dirent64) std::array<char, 8192> entries{};
  for (ssize_t size = 0; (size = getdents64(processes, entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      at += entry->d_reclen;
      pid_t pid = 0;
      std::from_chars(entry->d_name, entry->d_name + std::strlen(entry->d_name), pid);
      siginfo_t info{};
      if (pid <= 0 || waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        continue;
      if (session != any_session && getsid(pid) != session) continue;
      kill(pid, number);
      found = true;
    }
  }
  close(processes);
  return found;
}

// A subreaper inherits the children of those that it kills, so this ends with none left in `session`. One
// that may not be killed, such as a `sudo`, is waited for.
void kill_descendants(pid_t session) {
  constexpr long first_pause_ns = 100'000;
  for (long pause_ns = first_pause_ns;; pause_ns = std::min(2 * pause_ns, 200'000'000L)) {
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) pause_ns = first_pause_ns;
    if (reaped < 0 || (!signal_children(SIGKILL, session) && session != any_session)) return;
    const timespec pause{0, pause_ns};
    nanosleep(&pause, nullptr);
  }
}

void drop_signal_handlers() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) signal(number, SIG_DFL);
  }
}

}  // namespace

Keeper::Keeper(std::vector<std::string> command, std::chrono::nanoseconds lease)
    : command_(std::move(command)) {
  for (std::string& word : command_) argv_.push_back(word.data());
  argv_.push_back(nullptr);
  extend(lease);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a socket");
  }
  near_ = ends[0];
  far_ = ends[1];
  session_ = getsid(0);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  host_ = std::thread(&Keeper::host, this);
  char news = 0;
  started_ = TEMP_FAILURE_RETRY(read(near_, &news, 1)) == 1;
}

Keeper::~Keeper() {
  kill_all();
  if (host_.joinable()) host_.join();
  close(near_);
}

void Keeper::pass_signal(int number) const {
  const auto byte = static_cast<unsigned char>(number);
  send(near_, &byte, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Keeper::kill_all() const { shutdown(near_, SHUT_WR); }

std::optional<Ending> Keeper::wait_for(std::chrono::milliseconds timeout) {
  pollfd hung_up{near_, POLLIN, 0};
  if (poll(&hung_up, 1, static_cast<int>(timeout.count())) <= 0) return std::nullopt;
  host_.join();
  return ending_;
}

// A thread that lends the keeper its stack and its `errno`, and sleeps meanwhile.
void Keeper::host() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask_);
  // For a script with no "#!", `execvp` copies the arguments to the stack.
  const std::size_t stack_bytes = 128 * 1024 + 16 * argv_.size();
  char* stack = static_cast<char*>(alloca(stack_bytes));
  const pid_t keeper = clone([](void* self) { return static_cast<Keeper*>(self)->keep(); },
                             stack + stack_bytes, CLONE_VM | SIGCHLD, this);
  if (keeper < 0) ending_.start_error = errno;
  close(far_);
  int status = 0;
  if (keeper > 0 && waitpid(keeper, &status, 0) == keeper && status != 0) {
    ending_ = {.status = status, .keeper_died = true};
    kill_descendants(any_session);
  }
}

int Keeper::keep() {
  // Under another name, so that `pkill -KILL convene` leaves somebody to clean up.
  prctl(PR_SET_NAME, "task-keeper");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  drop_signal_handlers();
  const pid_t command = start_command();
  // Out of reach of a SIGKILL to the process group, and holding no file but its own end of the socket.
  setsid();
  dup2(far_, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  if (ending_.start_error == 0) {
    send(STDIN_FILENO, "", 1, MSG_NOSIGNAL);
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    watch(command, signalfd(-1, &child_ended, SFD_NONBLOCK));
  }
  kill_descendants(doomed_session());
  return 0;
}

// If supervisor and keeper are killed at once, the kernel still kills the command itself.
pid_t Keeper::start_command() {
  const pid_t keeper = getpid();
  const pid_t command = vfork();
  if (command == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper) _exit(1);
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
    execvp(argv_[0], argv_.data());
    ending_.start_error = errno;
    _exit(1);
  }
  if (command < 0) ending_.start_error = errno;
  return command;
}

// Returns when nothing that belongs to the task remains, or what remains must be killed.
void Keeper::watch(pid_t command, int children) {
  std::optional<detail::Deadline> grace_ends;
  for (;;) {
    int status = 0;
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, &status, WNOHANG)) > 0) {
      if (reaped != command || grace_ends) continue;
      ending_.status = status;
      grace_ends = detail::Clock::now() + straggler_grace;
    }
    ending_.cut_short = !grace_ends;
    ending_.left_behind = grace_ends && reaped == 0 && signal_children(0, doomed_session());
    const int left = milliseconds_until(std::min(deadline_.load(), grace_ends.value_or(detail::never)));
    if (left == 0 || (grace_ends && !ending_.left_behind)) return;

    std::array<pollfd, 2> events{{{STDIN_FILENO, POLLIN, 0}, {children, POLLIN, 0}}};
    // No event tells that a straggler has left the session.
    poll(events.data(), events.size(), grace_ends ? std::min(left, 50) : left);
    signalfd_siginfo ignored{};
    if (events[1].revents != 0 && read(children, &ignored, sizeof ignored) < 0) continue;
    if (events[0].revents == 0) continue;
    unsigned char number = 0;
    const bool hung_up = read(STDIN_FILENO, &number, 1) != 1;
    if (!grace_ends) kill(command, hung_up ? SIGKILL : number);
    if (hung_up) return;
  }
}

// A command that ends by itself may have started a server or another `convene go`, which leave the session.
pid_t Keeper::doomed_session() const {
  return ending_.cut_short || WIFSIGNALED(ending_.status) ? any_session : session_;
}

}  // namespace convene::cli
