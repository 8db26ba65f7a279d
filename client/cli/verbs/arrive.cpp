#include <algorithm>
#include <array>
#include <convene/error.hpp>

#include "client/cli/options.hpp"
#include "client/cli/quantities.hpp"
#include "client/cli/supervise/phase_server.hpp"
#include "client/cli/supervise/supervisor.hpp"
#include "client/cli/timeout.hpp"
#include "client/cli/verbs/verbs.hpp"

namespace convene::cli {
namespace {

using namespace std::chrono_literals;

constexpr Option parties_option = valued<&Request::parties, at_least<1>>(
    "parties", "N", "Make the barrier for this many, if it is missing");

constexpr std::array arrive_options{&parties_option, &member_option, &label_option,    &timeout_option,
                                    &linger_option,  &grace_option,  &leftovers_option};

// Null at the timeout. A barrier without a place for us is that of the last meeting, whose members have yet
// to leave. Once they have, it is made afresh.
std::unique_ptr<Holding> join(const Request& request, ObjectClient& client, detail::Deadline deadline) {
  for (auto pause = 2ms;; pause = std::min(2 * pause, 200ms)) {
    try {
      return client.join(label_of(request));
    } catch (const Error& error) {
      if (error.errc() != Errc::nothing_to_claim || (!request.parties && request.members.empty())) throw;
    }
    if (detail::Clock::now() >= deadline) return nullptr;
    std::this_thread::sleep_for(pause);
  }
}

int run_as_member(const Request& request, ObjectClient& client) {
  auto server = std::make_unique<PhaseServer>(request);
  Supervisor supervisor(request);
  std::unique_ptr<Holding> member = join(request, client, detail::deadline_after(request.timeout));
  if (!member) return report_timeout(request, client);
  server->serve(std::move(member));
  return supervisor.run(std::move(server));
}

int meet_once(const Request& request, ObjectClient& client) {
  const detail::Deadline deadline = detail::deadline_after(request.timeout);
  const std::unique_ptr<Holding> member = join(request, client, deadline);
  if (!member) return report_timeout(request, client);
  if (member->arrive(std::max(deadline - detail::Clock::now(), 0ns), {})) {
    member->finish({});
    return 0;
  }
  const int exit_code = report_timeout(request, client);
  member->finish({"it timed out after " + format_duration(request.timeout)});
  return exit_code;
}

int arrive(const Request& request, const SharedClient& client) {
  if (request.parties && !request.members.empty())
    throw Error(Errc::invalid_argument, "each --member is one party; give --parties or --member, not both");
  if (!request.members.empty() && std::ranges::count(request.members, request.label) == 0)
    throw Error(Errc::invalid_argument, "say with --label which --member this is");
  if (!request.command.empty()) return run_as_member(request, *client);
  const std::optional<bool> passed = arrive_through_supervisor(request);
  if (!passed) return meet_once(request, *client);
  return *passed ? 0 : report_timeout(request, *client);
}

}  // namespace

constexpr Verb arrive_verb{
    .name = "arrive",
    .command = Presence::optional,
    .options = arrive_options,
    .summary = "Wait at a barrier until all its parties have come",
    .details = R"(Exits with 1 if a member failed or died, and with 124 at the timeout, and says who.
With CMD, it is a member for as long as CMD runs, and exits as CMD does. Each
`convene arrive NAME` inside CMD then waits for one phase.

Examples:
  convene arrive start --parties 3 --timeout 5m
  convene arrive step --member a --member b --label a -- sh -ec \
    'for i in 1 2 3; do ./work $i; convene arrive step; done')",
    .run = arrive};

}  // namespace convene::cli
