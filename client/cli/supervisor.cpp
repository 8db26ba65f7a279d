#include "client/cli/supervisor.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <convene/error.hpp>
#include <cstring>
#include <filesystem>
#include <functional>

#include "client/cli/display.hpp"
#include "client/cli/keeper.hpp"

namespace convene::cli {
namespace {

// Checks for a removed group grow rarer, since a thousand supervisors may be making them.
constexpr std::chrono::milliseconds first_check{50};
constexpr std::chrono::milliseconds slowest_check{1000};

// Signals are noted in a handler and passed on from there or, before there is a keeper, once there is one.
std::atomic<const Keeper*> signal_target{nullptr};
std::atomic<int> undelivered_signal{0};
std::atomic<bool> saw_ctrl_c{false};

void deliver_signal() {
  const Keeper* keeper = signal_target;
  if (keeper == nullptr) return;
  if (const int number = undelivered_signal.exchange(0)) keeper->pass_signal(number);
}

void on_signal(int number, siginfo_t* info, void* /*context*/) {
  const int saved = errno;
  const bool from_keyboard = info->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
  if (from_keyboard && number == SIGINT) saw_ctrl_c = true;
  // The terminal sends these to the whole process group, and to many programs a second one means "at once".
  if (!from_keyboard) {
    if (const Keeper* keeper = signal_target) {
      keeper->pass_signal(number);
    } else {
      undelivered_signal = number;
      deliver_signal();
    }
  }
  errno = saved;
}

std::string signal_name(int number) {
  const char* name = sigabbrev_np(number);
  return name != nullptr ? "SIG" + std::string(name) : "signal " + std::to_string(number);
}

int shell_code(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

std::optional<std::string> failure_of(const Ending& ending, const std::string& program) {
  if (ending.start_error != 0) return "cannot run \"" + program + "\": " + std::strerror(ending.start_error);
  if (ending.cut_short) return "its supervisor fell silent for longer than the lease";
  if (ending.status == 0 && ending.left_behind) return "what it left running was killed";
  if (ending.status == 0) return std::nullopt;
  const std::string how = WIFSIGNALED(ending.status)
                              ? "killed by " + signal_name(WTERMSIG(ending.status))
                              : "exited with status " + std::to_string(WEXITSTATUS(ending.status));
  return ending.keeper_died ? "the process that watched over it ended: " + how : how;
}

Ending run_command(const Request& request, Backend& backend, const std::function<void()>& on_start) try {
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
    handle_signal(number, on_signal);
  }
  Keeper keeper(request.command, backend.check_task());
  const std::stop_callback kill_when_lost(backend.task_lost(), [&] { keeper.kill_all(); });
  const std::unique_ptr<const Keeper, void (*)(const Keeper*)> target(
      signal_target = &keeper, [](const Keeper* /*keeper*/) { signal_target = nullptr; });
  deliver_signal();
  if (keeper.started()) on_start();
  for (auto pause = first_check;; pause = std::min(2 * pause, slowest_check)) {
    const std::chrono::nanoseconds lease = backend.check_task();
    keeper.extend(lease);
    pause = std::min(pause, std::chrono::ceil<std::chrono::milliseconds>(lease / 4));
    const std::optional<Ending> ending = keeper.wait_for(pause);
    if (ending && ending->cut_short) backend.check_task();  // Throws the cause, if it knows it.
    if (ending) return *ending;
  }
} catch (const Error& error) {
  throw Error(error.errc(),
              "killed \"" + printable(request.label) + "\", whose task is over: " + error.what());
}

// The task has begun.
int supervise(const Request& request, Backend& backend, const std::function<void()>& on_start) {
  const Ending ending = run_command(request, backend, on_start);
  const std::optional<std::string> failure = failure_of(ending, request.command.front());
  if (ending.start_error != 0) complain(printable(*failure));
  backend.finish(failure);
  if (ending.cut_short) {
    throw Error(Errc::lease_expired,
                "the command was killed, since this process was stopped for longer than --ttl");
  }
  if (ending.start_error != 0) return ending.start_error == ENOENT ? 127 : 126;
  if (ending.left_behind && WIFEXITED(ending.status)) {
    complain("killed what \"" + printable(request.label) +
             "\" left running; to let it finish, wait for it there");
  }
  if (saw_ctrl_c && WIFSIGNALED(ending.status) && WTERMSIG(ending.status) == SIGINT) die_of_interrupt();
  return failure && ending.status == 0 ? 1 : shell_code(ending.status);
}

std::vector<int> inherited_descriptors() {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    if (descriptor > STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0) found.push_back(descriptor);
  }
  return found;
}

void silence(int stream) {
  const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  if (null < 0 || dup2(null, stream) < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot open /dev/null");
  }
  close(null);
}

// Whoever reads our output to its end, or waits for a lock that we inherited, then waits only for the
// command.
void let_go_of(const std::vector<int>& descriptors) {
  for (const int descriptor : descriptors) close(descriptor);
  silence(STDOUT_FILENO);
  struct stat errors {};
  if (fstat(STDERR_FILENO, &errors) == 0 && (S_ISFIFO(errors.st_mode) || S_ISSOCK(errors.st_mode))) {
    silence(STDERR_FILENO);
  }
}

// The supervisor sends a byte once the command runs. Else it has said why not, and its exit code is ours.
int await_start(pid_t supervisor, int line) {
  char news = 0;
  if (TEMP_FAILURE_RETRY(read(line, &news, 1)) == 1) return 0;
  int status = 0;
  waitpid(supervisor, &status, 0);
  if (WIFSIGNALED(status)) complain("the task's supervisor was killed by " + signal_name(WTERMSIG(status)));
  return shell_code(status);
}

}  // namespace

int run_in_foreground(const Request& request, Backend& backend) {
  signal(SIGCHLD, SIG_DFL);  // If our caller ignores it, no exit status would be kept for us.
  backend.open();
  backend.claim(request.label);
  return supervise(request, backend, [] {});
}

int run_in_background(const Request& request, Backend& backend) {
  signal(SIGCHLD, SIG_DFL);
  const std::vector<int> inherited = inherited_descriptors();
  const pid_t caller = getpid();
  std::array<int, 2> line{};
  const pid_t supervisor = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line.data()) == 0 ? fork() : -1;
  if (supervisor < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  close(line[supervisor == 0 ? 0 : 1]);
  if (supervisor > 0) return await_start(supervisor, line[0]);

  // A `go` that is killed while it waits for the name must not start its command later.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != caller) return exit_interrupted;
  silence(STDIN_FILENO);
  backend.open();
  backend.start(request.label);
  return supervise(request, backend, [&] {
    let_go_of(inherited);
    setsid();  // The command stays in the caller's process group, and gets its signals first-hand.

    prctl(PR_SET_PDEATHSIG, 0);
    send(line[1], "", 1, MSG_NOSIGNAL);
    close(line[1]);
  });
}

}  // namespace convene::cli
