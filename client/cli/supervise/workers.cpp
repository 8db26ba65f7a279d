#include "client/cli/supervise/workers.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "client/cli/exit_codes.hpp"
#include "client/cli/output/display.hpp"
#include "client/cli/program.hpp"
#include "client/cli/signals.hpp"
#include "client/cli/supervise/supervisor.hpp"

namespace convene::cli {
namespace {

// How soon a worker that has no item notices a signal.
constexpr std::chrono::milliseconds idle_look{100};

// As in `convene work ... | head`, once `head` has ended.
bool output_has_no_reader() {
  std::array<pollfd, 2> streams{{{STDOUT_FILENO, 0, 0}, {STDERR_FILENO, 0, 0}}};
  poll(streams.data(), streams.size(), 0);
  return ((streams[0].revents | streams[1].revents) & POLLERR) != 0;
}

class HeldItem final : public Holding {
 public:
  HeldItem(const Queue& queue, Item item, bool& gave_back)
      : queue_(queue), item_(std::move(item)), gave_back_(gave_back) {}
  HeldItem(const HeldItem&) = delete;
  HeldItem& operator=(const HeldItem&) = delete;

  // An error of this program is no fault of the item.
  ~HeldItem() override {
    shm::ignoring_errors([&] { item_.retry(); });
  }

  void check() override { static_cast<void>(queue_.finished()); }

  void finish(const Result& result) override {
    if (!result.failure) return item_.done();
    // Neither is the item's fault, and either would fail all the others too.
    gave_back_ = result.was_cut_short || output_has_no_reader();
    if (gave_back_) return item_.retry();
    result.was_killed ? item_.lose(*result.failure) : item_.fail(*result.failure);
  }

 private:
  const Queue& queue_;
  Item item_;
  bool& gave_back_;
};

// Between jobs, a signal means what it does to the other verbs. An item that was taken meanwhile goes back.
void exit_if_asked(const Inbox& inbox, std::optional<Item>& item) {
  std::vector<CaughtSignal> caught;
  inbox.take(caught);
  for (const CaughtSignal& signal : caught) {
    if (!asks_to_end(signal.number)) continue;
    if (item) item->retry();
    end_by(signal.number, signal.from_terminal);
  }
}

// Returns `exit_task_failed` for a failure of the `peers`, and `exit_timeout`, without a word: the other
// workers are about to meet the same.
int work(const Request& request, const Queue& queue, const WaitGroup* peers) {
  const Inbox inbox;
  const std::string label = label_of(request);
  for (Request job = request;; job.command = request.command) {
    std::optional<Item> item;
    for (const detail::Deadline deadline = detail::deadline_after(request.timeout); !item;) {
      try {
        item = queue.try_take_for(std::min<std::chrono::nanoseconds>(idle_look, request.timeout), label,
                                  {peers});
      } catch (const TaskFailed&) {
        return exit_task_failed;
      }
      exit_if_asked(inbox, item);
      if (!item && queue.finished()) return 0;
      if (!item && detail::Clock::now() >= deadline) return exit_timeout;
    }
    if (item->data().find('\0') != std::string_view::npos) {
      item->fail("it has a NUL byte, which no argument can");
      continue;
    }
    job.command.emplace_back(item->data());
    const std::int64_t attempt = item->attempt();
    bool gave_back = false;
    auto held = std::make_unique<HeldItem>(queue, std::move(*item), gave_back);
    Supervisor supervisor(job);
    const int exit_code = supervisor.run_one_of_many(std::move(held), inbox, attempt);
    if (const auto signal = supervisor.stop_signal()) end_by(signal->number, signal->from_terminal);
    if (gave_back) return exit_code;
  }
}

// Each worker passes a signal on as `run` does. If it has had that signal already, it takes the two for one.
// The others take over the item of a worker that is killed, so its end counts only if they all are.
int await_workers(std::set<pid_t> workers, const sigset_t& awaited) {
  std::optional<int> exit_code;
  bool saw_ctrl_c = false;
  while (!workers.empty()) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&awaited, &info);
    saw_ctrl_c = saw_ctrl_c || (signal == SIGINT && info.si_code == SI_KERNEL);
    if (signal > 0 && signal != SIGCHLD && (info.si_code != SI_KERNEL || signal == SIGHUP)) {
      for (const pid_t worker : workers) kill(worker, signal);
    }
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (workers.erase(ended) == 0) continue;
      const bool was_killed = WIFSIGNALED(status) && !asks_to_end(WTERMSIG(status));
      if (was_killed) {
        complain("a worker was killed by signal " + std::to_string(WTERMSIG(status)) + ", which leaves " +
                 std::to_string(workers.size()));
      }
      if (!was_killed || (workers.empty() && !exit_code))
        exit_code = std::max(exit_code.value_or(0), exit_code_of(status));
    }
  }
  if (saw_ctrl_c && exit_code == exit_signalled(SIGINT)) die_of(SIGINT);
  return exit_code.value_or(0);
}

}  // namespace

int run_workers(const Request& request, const Queue& queue, const WaitGroup* peers) {
  // As under xargs, jobs do not share the input.
  close(STDIN_FILENO);
  if (open("/dev/null", O_RDONLY) != STDIN_FILENO)
    throw std::system_error(errno, std::generic_category(), "cannot open /dev/null");
  if (request.jobs == 1) return work(request, queue, peers);

  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  for (const int number : detail::passed_signals) sigaddset(&awaited, number);
  pthread_sigmask(SIG_BLOCK, &awaited, &before);
  static_cast<void>(signal(SIGCHLD, SIG_DFL));
  std::set<pid_t> workers;
  for (const pid_t parent = getpid(); std::ssize(workers) < request.jobs;) {
    const pid_t worker = fork();
    if (worker < 0) throw std::system_error(errno, std::generic_category(), "cannot start a worker");
    workers.insert(worker);
    if (worker != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    _exit(getppid() == parent ? report_errors([&] { return work(request, queue, peers); })
                              : exit_other_error);
  }
  return await_workers(std::move(workers), awaited);
}

}  // namespace convene::cli
