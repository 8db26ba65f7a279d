// The verbs that make a group, and change its count or its failures.

#include <array>
#include <convene/error.hpp>

#include "client/cli/output/display.hpp"
#include "client/cli/quantities.hpp"
#include "client/cli/verbs/verbs.hpp"

namespace convene::cli {
namespace {

constexpr Option count_option{
    "count", "N", "Start with N added units",
    [](Request& request, const std::string& value) { request.count = parse_count("--count", value); }};

constexpr Option linger_option{
    "linger", "D", "Outlive the last user by this long (24h)",
    [](Request& request, const std::string& value) {
      request.linger = parse_duration("--linger", value);
      if (request.linger.count() != 0) return;
      throw Error(Errc::invalid_argument,
                  "--linger is zero, so the group would end as soon as `create` exits; give it time, as in "
                  "--linger 1m");
    }};

constexpr Option exist_ok_option{"exist-ok", nullptr, "Leave an existing group as it is, and succeed",
                                 [](Request& request, const std::string&) { request.exist_ok = true; }};

constexpr std::array create_options{&count_option, &linger_option, &exist_ok_option};

int create(const Request& /*request*/, const SharedBackend& backend) {
  print(backend->create_group() + "\n");
  return 0;
}

int add(const Request& request, const SharedBackend& backend) {
  const std::int64_t delta = request.operand ? parse_count("N", *request.operand) : 1;
  backend->open_group();
  backend->add(delta);
  return 0;
}

int done(const Request& /*request*/, const SharedBackend& backend) {
  backend->open_group();
  backend->add(-1);
  return 0;
}

int clear(const Request& /*request*/, const SharedBackend& backend) {
  backend->open_group();
  for (const Failure& failure : backend->clear_failures()) print(to_string(failure) + "\n");
  return 0;
}

}  // namespace

constexpr Verb create_verb{.name = "create",
                           .object = Presence::optional,
                           .options = create_options,
                           .summary = "Make a group and print its name",
                           .details = R"(Examples:
  g=$(convene create)               # a unique name
  convene create boot --count 8     # expects eight `run` or `done`)",
                           .run = create};

constexpr Verb add_verb{.name = "add",
                        .operand = {Presence::optional, "N"},
                        .summary = "Add N units, which belong to nobody",
                        .details = R"(Examples:
  convene add boot 3
  convene add boot -2               # takes two away)",
                        .run = add};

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
