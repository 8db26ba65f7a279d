// The verbs for a Queue.

#include <array>
#include <convene/queue.hpp>

#include "client/cli/exit_codes.hpp"
#include "client/cli/lines.hpp"
#include "client/cli/options.hpp"
#include "client/cli/output/display.hpp"
#include "client/cli/output/report.hpp"
#include "client/cli/quantities.hpp"
#include "client/cli/supervise/workers.hpp"
#include "client/cli/timeout.hpp"
#include "client/cli/verbs/verbs.hpp"

namespace convene::cli {
namespace {

using namespace std::chrono_literals;

std::int64_t parse_jobs(std::string_view option, std::string_view text) {
  const std::int64_t jobs = parse_at_least(option, text, 1);
  if (jobs > max_size) throw Error(Errc::invalid_argument, "--jobs is at most 16384");
  return jobs;
}

constexpr Option close_option = flag<&Request::close>("close", "Close the queue after the last item");
constexpr Option null_option = flag<&Request::nul>("null", "Items end in a NUL, as from `find -print0`", '0');
constexpr Option capacity_option = valued<&Request::capacity, parse_bytes>(
    "capacity", "SIZE", "How many bytes its items may have together (16M)");
constexpr Option attempts_option = valued<&Request::attempts, at_least<1>>(
    "attempts", "N", "An item fails once this many of its workers have died (3)");
constexpr Option jobs_option =
    valued<&Request::jobs, parse_jobs>("jobs", "N", "Run this many at once (1)", 'j');
constexpr Option peers_option = valued<&Request::peers, not_empty>(
    "peers", "NAME", "The producers' group. If one fails, end once no item waits");

constexpr std::array put_options{&close_option,    &null_option,    &capacity_option,
                                 &attempts_option, &timeout_option, &linger_option};
constexpr std::array work_options{&jobs_option,  &peers_option, &timeout_option,
                                  &label_option, &grace_option, &leftovers_option};

int put_lines(const Request& request, const SharedClient& /*client*/) {
  Options options = shared_memory_options(request, Kind::queue);
  options.linger = request.linger;
  options.capacity = request.capacity;
  options.attempts = request.attempts;
  // Whoever gave `--appear-timeout` expects somebody else to make it.
  const Queue queue = request.appear_timeout.count() > 0 ? Queue::open(request.name, options)
                                                         : Queue::open_afresh(request.name, options);
  for_each_line(request.nul, queue.capacity(), [&](std::string_view item) {
    if (!queue.try_put_for(item, request.timeout))
      throw Error(Errc::timed_out, describe_timeout(request, queue.status()));
  });
  if (request.close) queue.close();
  return 0;
}

int work_on_items(const Request& request, const SharedClient& client) {
  const Options options = shared_memory_options(request, Kind::queue);
  const Queue queue = Queue::open(request.name, options);
  const auto peers =
      request.peers.empty() ? std::nullopt : std::optional(WaitGroup::open(request.peers, options));
  int exit_code = run_workers(request, queue, peers ? &*peers : nullptr);
  if (exit_code == exit_timeout && request.timeout != forever) {
    if (!queue.finished()) return report_timeout(request, *client);
    exit_code = 0;  // An idle worker gave up while another ran the last item.
  }
  try {
    if (exit_code == 0) queue.wait();
    if (exit_code == exit_task_failed && peers) static_cast<void>(peers->wait_for(0ns, {.fail_fast = true}));
    return exit_code;
  } catch (const TaskFailed& failed) {
    Request about = request;
    if (failed.kind() != Kind::queue) about.name = request.peers;
    complain(describe_failure(about, failed));
    return exit_task_failed;
  }
}

int close_queue(const Request& request, const SharedClient& /*client*/) {
  Queue::open(request.name, shared_memory_options(request, Kind::queue)).close();
  return 0;
}

}  // namespace

constexpr Verb put_verb{
    .name = "put",
    .options = put_options,
    .summary = "Put each line of the input into a queue",
    .details = R"(Makes the queue, or starts a finished one afresh, and waits for room when it is full.
Lines end in LF or CRLF. Blank ones are left out, and the rest are taken as they are.

Example:
  find . -name '*.png' -print0 | convene put images -0 --close)",
    .run = put_lines};

constexpr Verb work_verb{
    .name = "work",
    .command = Presence::required,
    .options = work_options,
    .summary = "Run CMD for each item of a queue",
    .details = R"(The item is CMD's last argument, and fails if CMD exits with other than 0. If CMD or
`work` is killed, the item is run again. Ends when the queue is closed and every item
has ended, and exits with 1 if one has failed. A producer that dies closes nothing, so
name its group with --peers, or bound each wait for an item with --timeout.

Examples:
  convene work images -j 4 -- optipng
  convene work images --peers finders -- optipng)",
    .run = work_on_items};

constexpr Verb close_verb{.name = "close",
                          .summary = "Close a queue, so that its workers end after the last item",
                          .details = R"(Example:
  convene close images && convene wait images)",
                          .run = close_queue};

}  // namespace convene::cli
