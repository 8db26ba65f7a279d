// The verbs for objects of any kind.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <convene/error.hpp>
#include <functional>
#include <set>
#include <thread>

#include "client/cli/options.hpp"
#include "client/cli/output/display.hpp"
#include "client/cli/output/json.hpp"
#include "client/cli/output/listing.hpp"
#include "client/cli/output/report.hpp"
#include "client/cli/quantities.hpp"
#include "client/cli/verbs/verbs.hpp"

namespace convene::cli {
namespace {

constexpr Option json_option = flag<&Request::json>("json", "Print one line of JSON");
constexpr Option watch_option = flag<&Request::watch>("watch", "Refresh until interrupted");

constexpr std::array look_options{&json_option, &watch_option};

// `--appear-timeout` for objects of any kind, which the library has only for opening a known kind.
void await_name(const Request& request, ObjectClient& client) {
  using detail::Clock;
  const detail::Deadline deadline = detail::deadline_after(request.appear_timeout);
  while (Clock::now() < deadline) {
    try {
      client.status();
      return;
    } catch (const Error& error) {
      if (error.errc() != Errc::not_found && error.errc() != Errc::unavailable) throw;
    }
    std::this_thread::sleep_until(std::min(deadline, Clock::now() + std::chrono::milliseconds(50)));
  }
}

// A status is no snapshot, so on a busy lock a waiter can seem to be its holder. A circle counts only if it
// is still there at a second look.
Survey survey(const std::vector<Status>& all, ObjectClient& client) {
  Survey found;
  const std::set<CircularWait> first = find_circular_waits(all, found.processes);
  if (first.empty()) return found;
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::vector<UnusableFile> unusable;
  for (const CircularWait& wait : find_circular_waits(client.list(unusable), found.processes)) {
    if (first.contains(wait)) found.circular_waits.push_back(wait);
  }
  return found;
}

void show(const Request& request, const std::function<std::string()>& frame) {
  if (!request.watch) return print(frame());
  const bool in_place = !request.json && is_terminal(STDOUT_FILENO);
  for (std::string shown;; std::this_thread::sleep_for(refresh_interval)) {
    std::string next = frame();
    if (in_place) {
      redraw_screen(next, shown.empty());
    } else if (next != shown) {
      print(request.json || shown.empty() ? next : "\n" + next);
    }
    shown = std::move(next);
  }
}

int list_objects(const Request& request, const SharedClient& client) {
  std::set<std::string> mentioned;
  show(request, [&] {
    std::vector<UnusableFile> unusable;
    const std::vector<Status> all = client->list(unusable);
    const Survey found = survey(all, *client);
    if (!request.json) return describe_all(all, unusable, found, Colours::of_output());
    // Programs expect only objects in the array.
    for (const UnusableFile& file : unusable) {
      if (mentioned.insert(file.name).second) complain(file.message);
    }
    return to_json(all, found);
  });
  return 0;
}

int show_status(const Request& request, const SharedClient& client) {
  await_name(request, *client);
  show(request, [&] {
    const Status status = client->status();
    std::vector<UnusableFile> unusable;
    Survey found = is_contended(status) ? survey(client->list(unusable), *client) : Survey();
    if (std::ranges::count(found.circular_waits, status.name, &CircularWait::name) == 0)
      found.circular_waits.clear();
    found.users = client->users();
    return request.json ? to_json(status, found) : describe_one(status, found, Colours::of_output());
  });
  return 0;
}

int resize_object(const Request& request, const SharedClient& client) {
  // `add` takes a change in this form, so it could be meant as one here.
  if (request.operand.value().find_first_of("+-") != std::string::npos)
    throw Error(Errc::invalid_argument, "N is the new size, and not a change; write it without a sign");
  const std::int64_t size = parse_at_least("N", request.operand.value(), 1);
  await_name(request, *client);
  client->resize(client->status().kind, size);
  return 0;
}

int remove_object(const Request& request, const SharedClient& client) {
  await_name(request, *client);
  client->remove();
  return 0;
}

int delete_expired(const Request& /*request*/, const SharedClient& client) {
  const std::optional<std::size_t> deleted = client->collect_garbage();
  print(deleted ? "deleted " + counted(static_cast<std::int64_t>(*deleted), "expired object") + "\n"
                : "the daemon deletes expired objects by itself\n");
  return 0;
}

}  // namespace

constexpr Verb ls_verb{.name = "ls",
                       .object = Presence::none,
                       .options = look_options,
                       .summary = "List the objects, and whom each is waiting for",
                       .details = R"(Example:
  convene ls --json | jq -r '.[] | select(.count > 0).name')",
                       .run = list_objects};

constexpr Verb status_verb{
    .name = "status",
    .options = look_options,
    .summary = "Show who holds, who waits and who failed",
    .details = R"(Like `ls`, it marks a stopped holder, points out a likely deadlock, and uses colour on
a terminal unless $NO_COLOR is set.

Example:
  convene status boot --watch)",
    .run = show_status};

constexpr Verb resize_verb{
    .name = "resize",
    .operand = {Presence::required, "N"},
    .summary = "Change a semaphore's slots or a group's limit",
    .details = R"(No holder is disturbed. After shrinking, nobody enters until there is room.

Example:
  convene resize gpus 4)",
    .run = resize_object};

constexpr Verb rm_verb{
    .name = "rm",
    .summary = "End an object at once",
    .details = R"(Its waiters exit with 3. Its commands get SIGTERM, and SIGKILL after their --grace.

Example:
  convene rm boot)",
    .run = remove_object};

constexpr Verb gc_verb{.name = "gc",
                       .object = Presence::none,
                       .summary = "Delete the files of expired objects",
                       .details = R"(A running convened does this by itself.

Example:
  convene gc --dir /run/convene)",
                       .run = delete_expired};

}  // namespace convene::cli
