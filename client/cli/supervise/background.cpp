#include "client/cli/supervise/background.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <convene/error.hpp>
#include <string>

#include "client/cli/exit_codes.hpp"
#include "client/cli/output/display.hpp"

namespace convene::cli {
namespace {

using detail::ProcEntry;

// Moves `descriptor` to the number `stream`.
void replace_stream(int stream, int descriptor) {
  if (descriptor < 0 || dup2(descriptor, stream) < 0)
    throw std::system_error(errno, std::generic_category(), "cannot redirect a standard stream");
  close(descriptor);
}

void silence(int stream) { replace_stream(stream, open("/dev/null", O_RDWR | O_CLOEXEC)); }

// False if our input was redirected for us alone, as by `<file` or a pipe.
bool caller_may_read(const struct stat& input, const ProcEntry& self) {
  const std::string path = "/proc/" + std::to_string(static_cast<pid_t>(self.parent())) + "/fd/0";
  struct stat callers {};
  return stat(path.c_str(), &callers) != 0 ||
         (callers.st_dev == input.st_dev && callers.st_ino == input.st_ino);
}

bool is_used_up(const struct stat& input) {
  if (S_ISREG(input.st_mode)) return input.st_size > 0 && lseek(STDIN_FILENO, 0, SEEK_CUR) >= input.st_size;
  pollfd pipe{STDIN_FILENO, POLLIN, 0};
  return poll(&pipe, 1, 0) == 1 && pipe.revents == POLLHUP;
}

// CMD must neither take input that a `while read` loop around `go` is reading, nor find an empty input in
// place of one that was meant for it. Returns whether the input is withheld.
bool choose_input(const ProcEntry& self) {
  struct stat input {};
  if (isatty(STDIN_FILENO) != 0) silence(STDIN_FILENO);
  if (fstat(STDIN_FILENO, &input) != 0 || S_ISCHR(input.st_mode)) return false;
  if (!caller_may_read(input, self) || is_used_up(input)) return false;
  // A file that nobody has begun to read is opened again, so that CMD reads it at an offset of its own.
  const bool is_unread_file = S_ISREG(input.st_mode) && lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;
  const int again = is_unread_file ? open("/proc/self/fd/0", O_RDONLY | O_CLOEXEC) : -1;
  // An unconnected socket can be neither read nor opened as /dev/stdin. A write-only /dev/null, as nohup
  // gives, can be opened, and Rust takes its EBADF for the end of the input.
  replace_stream(STDIN_FILENO, again >= 0 ? again : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return again < 0;
}

// The supervisor sends a byte once CMD runs. Else it has said why not, and its exit code is ours.
int await_start(pid_t supervisor, int socket) {
  char news = 0;
  if (TEMP_FAILURE_RETRY(read(socket, &news, 1)) == 1) return 0;
  int status = 0;
  waitpid(supervisor, &status, 0);
  if (WIFSIGNALED(status))
    complain("the task's supervisor was killed by signal " + std::to_string(WTERMSIG(status)));
  return exit_code_of(status);
}

}  // namespace

Background::Background(const Request& request, const ProcEntry& self)
    : stays_with_caller_(request.restarts > 0) {
  if (getpid() == 1) {
    throw Error(Errc::invalid_argument,
                "`go` is PID 1 here, so the kernel would kill CMD as soon as `go` returns; use `run`");
  }
  // Those without FD_CLOEXEC came from the caller, since we set it on all of ours.
  detail::for_each_numbered_entry(self.directory(), "fd", [&](int descriptor) {
    if (descriptor > STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0) inherited_.push_back(descriptor);
  });
  withholds_input_ = !request.pass_input && choose_input(self);
}

std::optional<int> Background::fork_supervisor() {
  std::optional<int> exit_code = fork_child();
  if (exit_code || !stays_with_caller_) return exit_code;
  // The supervisor stays in the caller's session, so this process makes a new one in its place. That keeps a
  // `convene run` around `go` from taking the supervisor for a part of its own job.
  exit_code = fork_child();
  if (exit_code == 0) {
    leave_caller();
    report_start();
    wait(nullptr);
  }
  return exit_code;
}

std::optional<int> Background::fork_child() {
  const pid_t caller = getpid();
  std::array<int, 2> ends{};
  const pid_t supervisor = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? fork() : -1;
  if (supervisor < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  close(ends[supervisor == 0 ? 0 : 1]);
  if (supervisor > 0) return await_start(supervisor, ends[0]);

  // A `go` that is killed while it waits for the name must not start CMD later.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != caller) return exit_signalled(SIGKILL);
  if (caller_ >= 0) close(caller_);
  caller_ = ends[1];
  return std::nullopt;
}

void Background::detach() const {
  if (!stays_with_caller_) leave_caller();
  report_start();
}

void Background::leave_caller() const {
  // Whoever reads our output to its end, or waits for a lock that we inherited, then waits only for CMD.
  for (const int descriptor : inherited_) close(descriptor);
  let_go_of_input_and_output();
  struct stat errors {};
  if (fstat(STDERR_FILENO, &errors) == 0 && (S_ISFIFO(errors.st_mode) || S_ISSOCK(errors.st_mode)))
    silence(STDERR_FILENO);

  setsid();  // CMD stays in the caller's process group, and gets its signals first-hand.
}

void Background::report_start() const {
  prctl(PR_SET_PDEATHSIG, 0);
  send(caller_, "", 1, MSG_NOSIGNAL);
  close(caller_);
}

// CMD runs already, so a failure here is no reason to give up.
void let_go_of_input_and_output() {
  const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  if (null < 0) return;
  dup2(null, STDIN_FILENO);
  dup2(null, STDOUT_FILENO);
  close(null);
}

}  // namespace convene::cli
