// The verbs that make a group, and change its count or its failures.

#include <array>
#include <convene/error.hpp>

#include "client/cli/options.hpp"
#include "client/cli/output/display.hpp"
#include "client/cli/quantities.hpp"
#include "client/cli/verbs/verbs.hpp"

namespace convene::cli {
namespace {

constexpr Option count_option =
    valued<&Request::count, parse_count>("count", "N", "Start with N added units");
constexpr Option limit_option =
    valued<&Request::limit, parse_count>("limit", "N", "Let at most N tasks run at once");
constexpr Option exist_ok_option =
    flag<&Request::exist_ok>("exist-ok", "Leave an existing group as it is, and succeed");
constexpr Option fresh_option =
    flag<&Request::fresh>("fresh", "Remove an existing group first, which stops its commands");
constexpr Option replace_within_option =
    duration<&Request::replace_within>("replace-within", "Keep a failed member's place open this long");

constexpr std::array create_options{&count_option,  &member_option,   &limit_option, &replace_within_option,
                                    &linger_option, &exist_ok_option, &fresh_option};

// An old group goes only once the options have proved good. Without `--fresh` it stays, since another run may
// have yet to wait for its result.
std::string create_group(const Request& request, ObjectClient& client) {
  try {
    return client.create_group();
  } catch (const Error& error) {
    if (error.errc() != Errc::already_exists) throw;
    if (!request.fresh) throw Error(error.errc(), error.what() + std::string(" (--fresh replaces a group)"));
    if (client.status().kind != Kind::wait_group) throw;
  }
  client.remove();
  return client.create_group();
}

int create(const Request& request, const SharedClient& client) {
  if (request.linger == std::chrono::nanoseconds::zero()) {
    throw Error(Errc::invalid_argument,
                "--linger is zero, so the group would end as soon as `create` exits; give it time, as in "
                "--linger 1m");
  }
  if (request.fresh && request.exist_ok)
    throw Error(Errc::invalid_argument,
                "--fresh replaces an existing group, and --exist-ok keeps it; choose one");
  print(create_group(request, *client) + "\n");
  return 0;
}

int add(const Request& request, const SharedClient& client) {
  const std::int64_t delta = request.operand ? parse_count("N", *request.operand) : 1;
  client->open_group();
  client->add(delta);
  return 0;
}

int expect(const Request& request, const SharedClient& client) {
  client->open_group();
  client->expect(request.operand.value());
  return 0;
}

int done(const Request& /*request*/, const SharedClient& client) {
  client->open_group();
  client->add(-1);
  return 0;
}

int clear(const Request& /*request*/, const SharedClient& client) {
  client->open_group();
  for (const Failure& failure : client->clear_failures()) print(to_string(failure) + "\n");
  return 0;
}

}  // namespace

constexpr Verb create_verb{
    .name = "create",
    .object = Presence::optional,
    .options = create_options,
    .summary = "Make a group and print its name",
    .details = R"(Each --member is one more unit, which only a task with that label can take.

Examples:
  g=$(convene create)               # a unique name
  convene create boot --count 8     # expects eight `run` or `done`
  convene create boot --member db --member web
  convene create nightly --fresh    # whatever the last run left
  convene create jobs --limit 4     # `go` and `run` wait for room)",
    .run = create};

constexpr Verb add_verb{.name = "add",
                        .operand = {Presence::optional, "N"},
                        .summary = "Add N units, which belong to nobody",
                        .details = R"(Without N, it adds one.

Examples:
  convene add boot 3
  convene add boot -2               # takes two away)",
                        .run = add};

constexpr Verb expect_verb{.name = "expect",
                           .operand = {Presence::required, "LABEL"},
                           .summary = "Add a member, which only a task with that label can take",
                           .details = R"(Until it comes, `ls`, `status` and timeouts list it as missing.

Example:
  convene expect boot cache && convene run boot --label cache -- ./warm)",
                           .run = expect};

constexpr Verb done_verb{
    .name = "done",
    .summary = "Take away one added unit",
    .details = R"(Nobody notices if a worker dies before its `done`. To be told, use `run`.

Example:
  make && convene done boot)",
    .run = done};

constexpr Verb clear_verb{.name = "clear",
                          .summary = "Print a group's failures and forget them",
                          .details = R"(Until they are cleared, failures make every wait fail.

Example:
  convene wait "$g" || convene clear "$g")",
                          .run = clear};

}  // namespace convene::cli
