#include "client/cli/output/report.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <set>
#include <span>

#include "client/cli/quantities.hpp"
#include "shm/base/kinds.hpp"
#include "shm/base/reports.hpp"

// The functions named `..._lines` return lines that each start with a newline.

namespace convene::cli {
namespace {

using std::chrono::seconds;
using std::chrono::sys_seconds;

std::string section(const char* heading, const std::string& lines, const Colours& colours) {
  return lines.empty() ? "" : '\n' + colours.heading(std::string(heading) + ":") + lines;
}

// Those that only stopped because they were told of another's failure are counted, and not named.
std::string failure_lines(const std::vector<Failure>& failures, std::int64_t count,
                          const std::function<std::string(const Failure&)>& describe) {
  const std::size_t named = shm::count_worth_naming(failures);
  std::string text;
  for (const Failure& failure : std::span(failures).first(named)) text += "\n  " + describe(failure);
  if (named < failures.size())
    text += "\n  and " + std::to_string(failures.size() - named) + " that stopped after being told";
  const std::int64_t unlisted = count - std::ssize(failures);
  return unlisted > 0 ? text + "\n  and " + std::to_string(unlisted) + " more" : text;
}

std::string holder_lines(const Status& status, const Processes& processes, const Colours& colours) {
  std::string text;
  for (const Holder& holder : status.holders) {
    text += "\n  ";
    if (!holder.slots.empty())
      text += (holder.slots.size() > 1 ? "slots " : "slot ") + with_commas(holder.slots) + ": ";
    text += describe_holder(holder, processes, colours);
  }
  return text;
}

std::string vacancy_lines(const Status& status, const Colours& colours) {
  std::string text;
  for (const Failure& vacancy : status.vacancies)
    text += "\n  " + colours.warning(to_string(vacancy)) + how_long_ago(vacancy);
  return text;
}

std::string missing_lines(const std::vector<std::string>& names, const Colours& colours) {
  std::string text;
  for (const std::string& name : names) text += "\n  " + colours.warning(shm::quote(name));
  return text;
}

std::string waiter_lines(const Status& status) {
  std::string text;
  for (const Waiter& waiter : status.waiting) {
    const std::string pid = "pid " + std::to_string(waiter.pid);
    std::string who = waiter.label.empty() ? pid : shm::quote(waiter.label) + " (" + pid + ")";
    if (waiter.daemon)
      who = (waiter.label.empty() ? "a remote caller" : shm::quote(waiter.label)) + ", through the daemon (" +
            pid + ")";
    text += "\n  " + with_age(who, waiter.since);
  }
  const std::int64_t unlisted = status.waiters - std::ssize(status.waiting);
  return unlisted > 0 ? text + "\n  and " + std::to_string(unlisted) + " more through a daemon" : text;
}

// The processes that keep the object alive, and are not listed as holders or waiters.
std::string user_lines(const Status& status, const std::vector<detail::User>& users) {
  std::set<pid_t> listed;
  for (const Holder& holder : status.holders) listed.insert(holder.pid);
  for (const Waiter& waiter : status.waiting) listed.insert(waiter.pid);
  std::string text;
  for (const detail::User& user : users) text += listed.contains(user.pid) ? "" : "\n  " + user.description;
  return text;
}

std::string tally(const Status& status) {
  if (status.kind == Kind::queue) {
    return std::to_string(status.count - status.unclaimed) + " taken, " + std::to_string(status.unclaimed) +
           " waiting, " + std::to_string(status.failure_count) + " failed";
  }
  return std::to_string(status.count - status.unclaimed) + " running, " + std::to_string(status.unclaimed) +
         " unclaimed, " + std::to_string(status.failure_count) + " failed";
}

// The words that differ between the kinds.
struct Wording {
  std::string state;
  const char* holders = "Held by";
};

Wording wording_of(const Status& status) {
  const std::string count = std::to_string(status.count);
  switch (status.kind) {
    case Kind::wait_group:
      return {"count " + count + " (" + tally(status) + ")" +
                  (status.size > 0 ? ", limit " + std::to_string(status.size) : ""),
              "Waiting for"};
    case Kind::barrier:
      return {(status.failure_count > 0 ? "broken in phase " : "phase ") + std::to_string(status.phase) +
                  ", " + std::to_string(status.count - status.unclaimed) + " of " + count + " joined",
              "Members"};
    case Kind::semaphore:
      return {count + " of " + counted(status.size, "slot") + " taken"};
    case Kind::queue: {
      const std::string state = status.closed ? "closed, " : "open, ";
      // A daemon tells only the counts.
      if (status.attempts == 0) return {tally(status), "Taken by"};
      return {state + std::to_string(status.ended - status.failure_count) + " done, " + tally(status) + ", " +
                  std::to_string(status.bytes) + " of " + counted(status.size, "byte"),
              "Taken by"};
    }
    case Kind::cond:
      return {status.waiters > 0 ? "waiting for a signal" : "idle"};
    case Kind::mutex:
    case Kind::shared:
      return {status.failure_count > 0 ? "needs repair" : status.holders.empty() ? "unlocked" : "locked"};
  }
  return {"of a kind that only a newer daemon knows"};
}

// A Barrier's `missing` also lists members that have joined, by their label or else as they are described.
struct Absentees {
  std::vector<std::string> not_arrived;
  std::vector<std::string> not_joined;
};

Absentees absentees_of(const Status& barrier) {
  std::set<std::string> joined;
  for (const Holder& holder : barrier.holders) joined.insert(shm::missing_name(holder));
  Absentees absentees;
  for (const std::string& name : missing_but_vacant(barrier))
    (joined.contains(name) ? absentees.not_arrived : absentees.not_joined).push_back(name);
  return absentees;
}

// Who holds, who has not come, and who has failed.
std::string outstanding_lines(const Status& status, const Processes& processes, const Colours& colours) {
  const std::int64_t units = anonymous_units(status);
  std::string holders = holder_lines(status, processes, colours);
  std::string absent;
  if (status.kind == Kind::barrier) {
    const Absentees absentees = absentees_of(status);
    const std::string parties =
        "\n  " + std::to_string(units) + (units == 1 ? " party" : " parties") + " with no name";
    absent = section("Not arrived", missing_lines(absentees.not_arrived, colours), colours) +
             section("Not joined", missing_lines(absentees.not_joined, colours) + (units > 0 ? parties : ""),
                     colours);
  } else if (status.kind == Kind::queue) {
    const std::int64_t more = status.unclaimed - std::ssize(status.next);
    const std::string rest = more > 0 ? "\n  and " + std::to_string(more) + " more" : "";
    absent = section("Next", status.next.empty() ? "" : missing_lines(status.next, {}) + rest, colours);
  } else {
    if (units > 0) holders += "\n  " + counted(units, "unit") + " that nobody has claimed";
    absent = section("Missing", missing_lines(missing_but_vacant(status), colours), colours);
  }
  const std::string failed = section(
      "Failed",
      failure_lines(
          status.failures, status.failure_count,
          [&](const Failure& failure) { return colours.error(to_string(failure)) + how_long_ago(failure); }),
      colours);
  const std::string rest = section("Awaiting a replacement", vacancy_lines(status, colours), colours) +
                           section(wording_of(status).holders, holders, colours) + absent;
  // At a barrier, a failure is the cause of all the rest.
  return status.kind == Kind::barrier ? failed + rest : rest + failed;
}

}  // namespace

std::string with_age(const std::string& who, sys_seconds since) {
  if (since == sys_seconds{}) return who;
  return who + " for " +
         format_duration(std::chrono::floor<seconds>(std::chrono::system_clock::now()) - since);
}

std::string how_long_ago(const Failure& failure) {
  if (failure.time == decltype(failure.time){}) return "";
  return " (" +
         format_duration(std::chrono::floor<seconds>(std::chrono::system_clock::now() - failure.time)) +
         " ago)";
}

std::string describe_holder(const Holder& holder, const Processes& processes, const Colours& colours) {
  std::string text = with_age(to_string(holder), holder.since);
  const ProcessInfo process = processes.describe(holder);
  if (process.command.empty()) return text;
  return text + " [" + printable(process.command) +
         (process.stopped ? ", " + colours.warning("stopped") : "") + "]";
}

std::vector<std::string> missing_but_vacant(const Status& status) {
  std::multiset<std::string> vacant;
  for (const Failure& vacancy : status.vacancies)
    vacant.insert(
        shm::missing_name({.pid = vacancy.pid, .label = vacancy.label, .address = vacancy.address}));
  std::vector<std::string> names;
  std::ranges::copy_if(status.missing, std::back_inserter(names),
                       [&](const std::string& name) { return vacant.extract(name).empty(); });
  return names;
}

std::string describe_missing(const std::vector<std::string>& names) {
  constexpr std::ptrdiff_t most = 4;
  if (names.empty()) return "";
  if (std::ssize(names) <= most) return "missing " + to_string(names);
  return "missing " + to_string({names.begin(), names.begin() + most}) + " and " +
         std::to_string(std::ssize(names) - most) + " more";
}

std::string describe_deadlock(const Survey& survey, const Colours& colours) {
  std::string lines;
  for (const CircularWait& wait : survey.circular_waits) {
    std::string line = "pid " + std::to_string(wait.waiter);
    if (wait.held_up != wait.waiter) line += ", under pid " + std::to_string(wait.held_up) + ",";
    line += " waits for " + shm::quote(wait.name) + ", which ";
    line += wait.holder == wait.waiter ? "it holds itself" : "pid " + std::to_string(wait.holder) + " holds";
    lines += "\n  " + colours.error(line);
  }
  return section("Likely deadlock", lines, colours);
}

std::int64_t anonymous_units(const Status& status) {
  const std::int64_t named = status.kind == Kind::barrier
                                 ? std::ssize(absentees_of(status).not_joined) + std::ssize(status.vacancies)
                                 : std::ssize(status.missing);
  return std::max<std::int64_t>(0, status.unclaimed - named);
}

std::string command_line(const Request& request, const char* verb) {
  std::vector<std::string> words{"convene", verb};
  if (!request.directory.empty()) words.insert(words.end(), {"--dir", request.directory});
  const char* usual_server = std::getenv("CONVENE_SERVER");
  if (!request.server.empty() && (usual_server == nullptr || request.server != usual_server))
    words.insert(words.end(), {"--server", request.server});
  if (request.name.starts_with('-')) words.emplace_back("--");
  words.push_back(request.name);
  return printable(shell_words(words));
}

std::string describe_one(const Status& status, const Survey& survey, const Colours& colours) {
  const std::string state = wording_of(status).state;
  return colours.heading(printable(status.name)) + ": " + std::string(to_string(status.kind)) + ", " +
         (status.failure_count > 0 ? colours.error(state) : state) +
         outstanding_lines(status, survey.processes, colours) +
         section("Waiters", waiter_lines(status), colours) +
         section("Kept open by", user_lines(status, survey.users), colours) +
         describe_deadlock(survey, colours) +
         (status.replace_within.count() > 0 ? "\nReplace within: " + format_duration(status.replace_within)
                                            : "") +
         "\nLinger: " + format_duration(status.linger) + "\n";
}

std::string describe_failure(const Request& request, const TaskFailed& failed) {
  std::string text = shm::quote(request.name) + ": " +
                     counted(failed.failure_count(), failed.kind() == Kind::queue ? "item" : "task") +
                     " did not succeed:" +
                     failure_lines(failed.failures(), failed.failure_count(),
                                   [](const Failure& failure) { return to_string(failure); }) +
                     section("Missing", missing_lines(failed.missing(), {}), {});
  if (failed.kind() == Kind::queue) return text;
  if (failed.unclaimed() > 0) {
    text += "\n" + counted(failed.unclaimed(), "unit") + " never ran";
    if (!request.fail_fast) text += "; to wait for such units, add --keep-going";
  }
  return text + "\nTo use the group again, run: " + command_line(request, "clear");
}

std::string describe_timeout(const Request& request, const std::optional<Status>& status) {
  const std::string text = shm::quote(request.name) + ": timed out after " + format_duration(request.timeout);
  if (!status) return text + ", and cannot see who is outstanding";
  return text +
         (status->kind == Kind::wait_group || status->kind == Kind::queue ? " with " + tally(*status) : "") +
         outstanding_lines(*status, Processes(), {});
}

std::string Progress::update(const Status& status) {
  const std::int64_t new_failures = std::max<std::int64_t>(0, status.failure_count - failure_count_);
  done_ += std::max<std::int64_t>(0, count_ - status.count - new_failures);
  if (status.kind == Kind::queue) done_ = status.ended - status.failure_count;
  count_ = status.count;
  failure_count_ = status.failure_count;
  return printable(status.name) + ": " + std::to_string(done_) + " done, " + tally(status) + ", " +
         format_duration(std::chrono::floor<seconds>(std::chrono::steady_clock::now() - began_)) +
         " elapsed" + (status.missing.empty() ? "" : "; " + describe_missing(status.missing));
}

}  // namespace convene::cli
