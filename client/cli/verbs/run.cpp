// The verbs that run CMD as a task, and the one by which CMD says that it is ready.

#include <algorithm>
#include <array>
#include <convene/wait_group.hpp>
#include <cstdlib>

#include "client/cli/exit_codes.hpp"
#include "client/cli/options.hpp"
#include "client/cli/output/report.hpp"
#include "client/cli/quantities.hpp"
#include "client/cli/supervise/background.hpp"
#include "client/cli/supervise/supervisor.hpp"
#include "client/cli/timeout.hpp"
#include "client/cli/verbs/verbs.hpp"

namespace convene::cli {
namespace {

constexpr Option stdin_option =
    flag<&Request::pass_input>("stdin", "Pass the standard input on to CMD, whatever it is");
constexpr Option until_ready_option =
    flag<&Request::until_ready>("until-ready", "Succeed once CMD says that it is ready, and let it run on");
constexpr Option start_option = flag<&Request::start>("start", "Add a task, as `go` does, and claim no unit");
constexpr Option then_option = valued<&Request::then, not_empty>(
    "then", "NAME", "Once CMD is ready, make it a task of this second group");
constexpr Option restarts_option = valued<&Request::restarts, at_least<0>>(
    "restarts", "N", "Start CMD again after it fails, up to N times, as the same task");

constexpr std::array go_options{&label_option,    &timeout_option, &until_ready_option, &then_option,
                                &restarts_option, &stdin_option,   &grace_option,       &leftovers_option};
constexpr std::array run_options{&label_option, &timeout_option,  &start_option, &until_ready_option,
                                 &then_option,  &restarts_option, &grace_option, &leftovers_option};

constexpr std::array once_options{&timeout_option, &linger_option, &grace_option, &leftovers_option};

// Null without `--then`. It is opened before CMD starts, so that a wrong name changes nothing.
std::unique_ptr<ObjectClient> open_second_group(const Request& request, const ObjectClient& client) {
  if (request.then.empty()) return nullptr;
  detail::check_then(request.name, request.then, request.until_ready);
  Request second = request;
  second.name = request.then;
  second.timeout = {};
  second.retry_for = client.retry_for();
  std::unique_ptr<ObjectClient> then = client.sibling(second);
  then->open_group();
  return then;
}

// Whether a claim under this label could retry a member, and could take nothing else.
bool may_retry(const std::string& label, ObjectClient& client) {
  if (!client.failed()) return false;
  const Status status = client.group_status();
  const bool may_have_failed = status.failure_count > std::ssize(status.failures) ||
                               std::ranges::count(status.failures, label, &Failure::label) > 0;
  return may_have_failed && anonymous_units(status) == 0;
}

// Null at the timeout.
std::unique_ptr<Holding> retry_or_start(const Request& request, ObjectClient& client) {
  try {
    if (request.label && may_retry(*request.label, client)) return client.claim(*request.label);
  } catch (const Error& error) {
    if (error.errc() != Errc::nothing_to_claim) throw;  // It was no member.
  }
  return client.start(label_of(request));
}

// Null if it has reported a timeout.
std::unique_ptr<Holding> begin_task(const Request& request, ObjectClient& client, bool claims) {
  client.open_group();
  std::unique_ptr<Holding> task = claims ? client.claim(label_of(request)) : retry_or_start(request, client);
  if (!task) report_timeout(request, client);
  return task;
}

int run_in_background(const Request& request, const SharedClient& client) {
  Supervisor supervisor(request);
  Background background(request, supervisor.self());
  if (const std::optional<int> exit_code = background.fork_supervisor()) return *exit_code;
  supervisor.pass_to(open_second_group(request, *client));
  std::unique_ptr<Holding> task = begin_task(request, *client, false);
  return task ? supervisor.run(std::move(task), &background) : exit_timeout;
}

int run_in_foreground(const Request& request, const SharedClient& client) {
  Supervisor supervisor(request);
  supervisor.pass_to(open_second_group(request, *client));
  std::unique_ptr<Holding> task = begin_task(request, *client, !request.start);
  return task ? supervisor.run(std::move(task)) : exit_timeout;
}

int run_once(const Request& request, const SharedClient& client) {
  Supervisor supervisor(request);
  client->open_once();
  std::unique_ptr<Holding> task;
  try {
    task = client->claim(detail::once_member);
  } catch (const Error& error) {
    if (error.errc() != Errc::nothing_to_claim) throw;
    return 0;  // It has succeeded.
  }
  return task ? supervisor.run(std::move(task)) : report_timeout(request, *client);
}

int say_ready(const Request& /*request*/, const SharedClient& /*client*/) {
  // A script that says so must also work when it is run by hand.
  if (std::getenv(detail::ReadySocket::variable) == nullptr || notify_ready()) return 0;
  throw Error(
      Errc::unavailable,
      "nobody listens at $NOTIFY_SOCKET; whoever started this program has ended, or has another /dev/shm");
}

}  // namespace

constexpr Verb go_verb{
    .name = "go",
    .command = Presence::required,
    .options = go_options,
    .summary = "Start a task, and run CMD in the background",
    .details = R"(The task is on record when `go` returns, and fails if CMD does. CMD gets input that is
redirected for `go` itself, but not what the script around it is reading, nor a terminal.
On a group with a --limit, `go` first waits for room. With the --label of a member that
failed, it runs it again and withdraws the failure.

Examples:
  convene go "$g" -- gzip a.log
  convene go "$g" --label b -- sort <b.txt >b.out
  convene go boot --until-ready --then services --restarts 3 -- ./serve)",
    .run = run_in_background};

constexpr Verb run_verb{
    .name = "run",
    .command = Presence::required,
    .options = run_options,
    .summary = "Claim an added unit, and run CMD in the foreground",
    .details = R"(Passes signals on to CMD, and exits as it does. The task fails if CMD does.
With the --label of an expected member, it claims that member. With that of a member that
failed, it runs it again and withdraws the failure.

Examples:
  convene run "$g" --start -- make
  convene run boot --label database --appear-timeout 1m -- ./migrate)",
    .run = run_in_foreground};

constexpr Verb once_verb{
    .name = "once",
    .command = Presence::required,
    .options = once_options,
    .summary = "Run CMD, unless it has succeeded under this name",
    .details = R"(One caller at a time runs CMD, and exits as it does. The others wait: they exit with 0
after a success, and the next one runs CMD after a failure or a death. A success is kept
until `convene rm NAME`.

Example:
  convene once schema-v7 -- ./migrate && exec ./serve)",
    .run = run_once};

constexpr Verb ready_verb{
    .name = "ready",
    .object = Presence::none,
    .summary = "Say that the program under --until-ready is ready",
    .details = R"(Sends READY=1 to $NOTIFY_SOCKET. Without that variable it does nothing.

Example:
  convene go boot --until-ready -- sh -c './load && convene ready && exec ./serve')",
    .run = say_ready};

}  // namespace convene::cli
