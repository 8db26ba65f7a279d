#include "client/local/launch.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>

#include "shm/base/text.hpp"

namespace convene::detail {
namespace {

using Variables = std::map<std::string, std::string>;

Variables own_variables() {
  Variables variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const std::size_t equals = text.find('='); equals != std::string_view::npos)
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

[[noreturn]] void throw_cannot_start(std::string_view program, int error) {
  const auto with = [&](Errc code, std::string_view cure) {
    return Error(code, failure_to_start(program, error) + "; " + std::string(cure));
  };
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      throw with(Errc::not_found, "check its name, $PATH, and the interpreter on its first line");
    case EACCES:
    case EPERM:
      throw with(Errc::permission_denied, "name a file that this user may execute");
    case EAGAIN:
    case ENOMEM:
    case EMFILE:
    case ENFILE:
    case E2BIG:
      throw with(Errc::limit_reached, "check `ulimit -a`, and the length of its arguments");
    default:
      throw with(Errc::invalid_argument,
                 "name a whole program for this machine, or a script that starts with #!");
  }
}

// Finds most faults before there is a task to undo. The result is relative to `directory`, if at all.
std::string find_program(const std::string& program, std::string_view search_path,
                         const std::filesystem::path& directory) {
  if (program.find('/') != std::string::npos) search_path = "";
  int error = ENOENT;
  for (std::size_t start = 0; start <= search_path.size();) {
    const std::size_t end = std::min(search_path.find(':', start), search_path.size());
    const auto path = std::filesystem::path(search_path.substr(start, end - start)) / program;
    start = end + 1;
    struct stat status {};
    if (stat((directory / path).c_str(), &status) != 0) {
      if (search_path.empty()) error = errno;
    } else if (S_ISREG(status.st_mode) && eaccess((directory / path).c_str(), X_OK) == 0) {
      return path;
    } else {
      error = EACCES;
    }
  }
  throw_cannot_start(program, error);
}

// Where this process ignores SIGCHLD or reaps all children itself, the status is kept from Linux 6.15 on. It
// appears an instant after the child can no longer be waited for.
std::optional<int> remembered_status(const shm::File& pidfd) {
  struct Info {  // The first version of `struct pidfd_info`, which older headers lack.
    std::uint64_t mask;
    std::array<std::uint32_t, 13> identity;
    std::int32_t status;
  };
  constexpr std::uint64_t has_status = 1 << 3;
  pollfd released{pidfd.descriptor(), 0, 0};
  poll(&released, 1, 1000);
  Info info{.mask = has_status, .identity = {}, .status = 0};
  const bool known =
      ioctl(pidfd.descriptor(), _IOWR(0xFF, 11, Info), &info) == 0 && (info.mask & has_status) != 0;
  return known ? std::optional(info.status) : std::nullopt;
}

}  // namespace

// What runs between the clone and the exec. It shares the parent's memory, so it is as cheap for a parent of
// any size, and it may only make system calls.
struct Launch::Child {
  const Launch& launch;
  const std::function<void(pid_t)>& before_exec;
  std::vector<char*> arguments;
  std::vector<char*> environment;
  pid_t parent = getpid();
  int error = 0;

  // Returns only if the program has not started.
  void run() {
    if (!launch.ready_socket_) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      // A parent that is outside our pid namespace reads as 0.
      if (const pid_t now = getppid(); now != parent && now != 0) return;
    }
    if (!launch.working_directory_.empty() && chdir(launch.working_directory_.c_str()) != 0) {
      error = errno;
      return;
    }
    if (rlimit files{}; launch.max_open_files_ && getrlimit(RLIMIT_NOFILE, &files) == 0) {
      files.rlim_cur = std::min<rlim_t>(*launch.max_open_files_, files.rlim_max);
      setrlimit(RLIMIT_NOFILE, &files);
    }
    before_exec(getpid());
    unblock_signals();
    execve(launch.path_.c_str(), arguments.data(), environment.data());
    error = errno;
  }

  // The parent's handlers must not run here. Servers and Python ignore two signals for their own sake, which
  // programs such as a shell's pipeline count on.
  static void unblock_signals() {
    for (const int number : {SIGPIPE, SIGXFSZ}) static_cast<void>(signal(number, SIG_DFL));
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action {};
      if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN &&
          action.sa_handler != SIG_DFL)
        static_cast<void>(signal(number, SIG_DFL));
    }
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
  }
};

Launch::Launch(std::vector<std::string> command, const ExecOptions& options)
    : command_(std::move(command)),
      working_directory_(options.working_directory),
      max_open_files_(options.max_open_files) {
  if (command_.empty() || command_.front().empty())
    throw Error(Errc::invalid_argument, "the command is empty; give a program and its arguments");
  Variables variables = own_variables();
  for (const auto& [name, value] : options.environment) {
    if (name.empty() || name.find('=') != std::string::npos)
      shm::throw_error(Errc::invalid_argument, name, "a variable's name is empty or has a '='; rename it");
    variables[name] = value;
  }
  if (options.until_ready) variables[ReadySocket::variable] = ready_socket_.emplace().address();
  for (const auto& [name, value] : variables) environment_.push_back((name + '=').append(value));

  const auto check = [](const std::string& text) {
    if (text.find('\0') != std::string::npos)
      shm::throw_error(Errc::invalid_argument, text, "a program cannot be given a NUL byte; remove it");
  };
  std::ranges::for_each(command_, check);
  std::ranges::for_each(environment_, check);
  check(working_directory_);
  if (!working_directory_.empty() && eaccess((working_directory_ + "/.").c_str(), X_OK) != 0)
    shm::throw_errno(working_directory_, "make it the working directory");
  path_ = find_program(command_.front(), variables.contains("PATH") ? variables["PATH"] : "/bin:/usr/bin",
                       working_directory_);
}

pid_t Launch::start(const std::function<void(pid_t)>& before_exec) {
  constexpr std::size_t stack_bytes = std::size_t{64} << 10;
  std::vector<std::max_align_t> stack(stack_bytes / sizeof(std::max_align_t));
  Child child{*this, before_exec, pointers_to(command_), pointers_to(environment_)};
  const auto run = [](void* self) {
    static_cast<Child*>(self)->run();
    return 127;
  };
  int pidfd = -1;
  pid_ =
      clone(run, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, &child, &pidfd);
  if (pid_ < 0) throw_cannot_start(command_.front(), errno);
  pidfd_ = shm::File(pidfd, {});
  if (child.error == 0) return pid_;
  reap();
  throw_cannot_start(command_.front(), child.error);
}

bool Launch::await_ready() const {
  for (bool ended = false; !ended;) {
    std::array<pollfd, 2> events{
        {{pidfd_.descriptor(), POLLIN, 0}, {ready_socket_->descriptor(), POLLIN, 0}}};
    poll(events.data(), events.size(), -1);
    ended = events[0].revents != 0 || (events[1].revents & POLLNVAL) != 0;
    if (ready_socket_->receive(pid_)) return true;
  }
  return false;
}

std::optional<int> Launch::reap() const {
  while (ready_socket_ && await_ready()) continue;     // Its later messages must be read too.
  constexpr auto by_pidfd = static_cast<idtype_t>(3);  // P_PIDFD, which glibc names only from 2.36.
  siginfo_t info{};
  if (TEMP_FAILURE_RETRY(waitid(by_pidfd, static_cast<id_t>(pidfd_.descriptor()), &info, WEXITED)) != 0)
    return remembered_status(pidfd_);
  return info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : W_EXITCODE(0, info.si_status);
}

}  // namespace convene::detail
