#include <unistd.h>

#include <array>
#include <convene/queue.hpp>
#include <thread>

#include "client/cli/exit_codes.hpp"
#include "client/cli/options.hpp"
#include "client/cli/output/display.hpp"
#include "client/cli/output/report.hpp"
#include "client/cli/timeout.hpp"
#include "client/cli/verbs/verbs.hpp"

namespace convene::cli {
namespace {

constexpr Option fail_fast_option =
    flag<&Request::fail_fast>("fail-fast", "End at the first failure, while others still run");
constexpr Option keep_going_option =
    flag<&Request::keep_going>("keep-going", "After a failure, still wait for unclaimed units");

constexpr std::array wait_options{&timeout_option, &fail_fast_option, &keep_going_option};

void show_progress(const std::weak_ptr<ObjectClient>& weak, const std::shared_ptr<ProgressLine>& line,
                   Status (ObjectClient::*look)()) {
  try {
    Progress progress;
    for (;; std::this_thread::sleep_for(refresh_interval)) {
      const SharedClient client = weak.lock();
      if (!client || !line->show(progress.update((*client.*look)()))) return;
    }
  } catch (const std::exception&) {
    line->close();  // The wait itself reports what went wrong.
  }
}

// The thread is not joined, since a stuck daemon may hold it up.
bool wait_with_progress(const Request& request, const SharedClient& client,
                        const std::optional<Queue>& queue) {
  const auto line = std::make_shared<ProgressLine>();
  const std::unique_ptr<ProgressLine, void (*)(ProgressLine*)> closer(line.get(),
                                                                      [](ProgressLine* it) { it->close(); });
  const auto look = queue ? &ObjectClient::status : &ObjectClient::group_status;
  if (is_terminal(STDERR_FILENO)) std::thread(show_progress, std::weak_ptr(client), line, look).detach();
  const WaitOptions how{.fail_fast = request.fail_fast, .keep_going = request.keep_going};
  return queue ? queue->wait_for(request.timeout, how) : client->wait_for(request.timeout, how);
}

// Returns the queue if that is what it is.
std::optional<Queue> open_group_or_queue(const Request& request, ObjectClient& client) {
  try {
    client.open_group();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.errc() != Errc::wrong_kind || client.status().kind != Kind::queue) throw;
    return Queue::open(request.name, shared_memory_options(request, Kind::queue));
  }
}

int wait_for_group(const Request& request, const SharedClient& client) {
  if (request.fail_fast && request.keep_going) {
    throw Error(Errc::invalid_argument,
                "--fail-fast ends at the first failure, and --keep-going goes on after it; choose one");
  }
  TimeoutGuard guard(request, *client);
  const std::optional<Queue> queue = open_group_or_queue(request, *client);
  guard.restart();
  try {
    if (wait_with_progress(request, client, queue)) return 0;
  } catch (const TaskFailed& failed) {
    complain(describe_failure(request, failed));
    return exit_task_failed;
  }
  return report_timeout(request, *client);
}

}  // namespace

constexpr Verb wait_verb{
    .name = "wait",
    .options = wait_options,
    .summary = "Block until the count is zero, or a queue's items have ended",
    .details = R"(Exits with 1 if a task failed or died and with 124 at the timeout, and lists who.
After a failure, it gives up on unclaimed units once no task has run for 2 s.

Example:
  convene wait "$g" --timeout 5m --fail-fast)",
    .run = wait_for_group};

}  // namespace convene::cli
