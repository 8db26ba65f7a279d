#include "client/cli/output/report.hpp"

#include <algorithm>
#include <array>

#include "client/cli/quantities.hpp"

namespace convene::cli {
namespace {

using std::chrono::seconds;
using std::chrono::sys_seconds;

std::string age(sys_seconds since) {
  return format_duration(std::chrono::floor<seconds>(std::chrono::system_clock::now()) - since);
}

std::string with_age(const std::string& who, sys_seconds since) {
  return since == sys_seconds{} ? who : who + " for " + age(since);
}

std::string quoted_name(const std::string& name) { return '"' + printable(name) + '"'; }

// What to type to apply another verb to the request's object.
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

std::string failure_lines(const std::vector<Failure>& failures, std::int64_t count) {
  std::string text;
  for (const Failure& failure : failures) text += "\n  " + to_string(failure);
  const std::int64_t unlisted = count - std::ssize(failures);
  return unlisted > 0 ? text + "\n  and " + std::to_string(unlisted) + " more" : text;
}

std::string outstanding_lines(const Status& status) {
  std::string text;
  for (const Holder& holder : status.holders) text += "\n  " + with_age(to_string(holder), holder.since);
  if (status.unclaimed > 0) text += "\n  " + counted(status.unclaimed, "unit") + " that nobody has claimed";
  return text;
}

std::string waiter_lines(const Status& status) {
  std::string text;
  for (const Waiter& waiter : status.waiting) {
    const std::string pid = "pid " + std::to_string(waiter.pid);
    text += "\n  " +
            with_age(waiter.daemon ? "a remote caller, through the daemon (" + pid + ")" : pid, waiter.since);
  }
  const std::int64_t unlisted = status.waiters - std::ssize(status.waiting);
  return unlisted > 0 ? text + "\n  and " + std::to_string(unlisted) + " more through a daemon" : text;
}

std::string section(const char* heading, const std::string& lines) {
  return lines.empty() ? "" : std::string("\n") + heading + ":" + lines;
}

std::string tally(const Status& status) {
  return std::to_string(status.count - status.unclaimed) + " running, " + std::to_string(status.unclaimed) +
         " unclaimed, " + std::to_string(status.failure_count) + " failed";
}

std::string state(const Status& status) {
  if (status.kind == Kind::wait_group)
    return "count " + std::to_string(status.count) + " (" + tally(status) + ")";
  if (status.kind == Kind::cond) return status.waiters > 0 ? "waiting for a signal" : "idle";
  if (status.failure_count > 0) return "needs repair";
  return status.holders.empty() ? "unlocked" : "locked";
}

// The holder of longest standing, who is the likeliest to be stuck.
std::string awaited(const Status& status) {
  if (status.kind == Kind::cond) return status.waiters > 0 ? "a signal" : "-";
  if (status.kind != Kind::wait_group && !status.failures.empty()) {
    return "repair, since pid " + std::to_string(status.failures.front().pid) + " died";
  }
  std::string text;
  if (!status.holders.empty()) {
    const Holder& oldest = *std::ranges::min_element(status.holders, {}, &Holder::since);
    text = with_age(to_string(oldest), oldest.since);
    if (status.holders.size() > 1) text += ", " + std::to_string(status.holders.size() - 1) + " more";
  }
  if (status.unclaimed > 0)
    text += (text.empty() ? "" : ", ") + std::to_string(status.unclaimed) + " unclaimed";
  return text.empty() ? "-" : text;
}

using Row = std::array<std::string, 6>;

Row row_of(const Status& status) {
  const bool group = status.kind == Kind::wait_group;
  const auto longest = std::ranges::min_element(status.waiting, {}, &Waiter::since);
  return {printable(status.name),
          std::string(to_string(status.kind)),
          group ? std::to_string(status.count) : "-",
          group || status.failure_count > 0 ? std::to_string(status.failure_count) : "-",
          with_age(std::to_string(status.waiters),
                   longest == status.waiting.end() ? sys_seconds{} : longest->since),
          awaited(status)};
}

std::size_t characters(const std::string& text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; }));
}

}  // namespace

std::string describe_all(const std::vector<Status>& all, const std::vector<UnusableFile>& unusable) {
  constexpr std::size_t widest = 40;  // One long name must not push every row off the screen.
  std::vector<Row> rows{{"NAME", "KIND", "COUNT", "FAILED", "WAITERS", "WAITING FOR"}};
  for (const Status& status : all) rows.push_back(row_of(status));
  for (const UnusableFile& file : unusable)
    rows.push_back({printable(file.name), std::string(to_string(file.error)), "-", "-", "-", file.message});
  std::array<std::size_t, std::tuple_size_v<Row> - 1> widths{};
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::clamp(characters(row[column]), widths[column], widest);
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      text.append(row[column]).append(2 + widths[column] - std::min(characters(row[column]), widest), ' ');
    }
    text.append(row.back()).append("\n");
  }
  return text;
}

std::string describe_one(const Status& status) {
  return printable(status.name) + ": " + std::string(to_string(status.kind)) + ", " + state(status) +
         section(status.kind == Kind::wait_group ? "Waiting for" : "Held by", outstanding_lines(status)) +
         section("Failed", failure_lines(status.failures, status.failure_count)) +
         section("Waiters", waiter_lines(status)) + "\nLinger: " + format_duration(status.linger) + "\n";
}

std::string describe_failure(const Request& request, const TaskFailed& failed) {
  std::string text = quoted_name(request.name) + ": " + counted(failed.failure_count(), "task") +
                     " did not succeed:" + failure_lines(failed.failures(), failed.failure_count());
  if (failed.unclaimed() > 0) {
    text += "\n" + counted(failed.unclaimed(), "unit") + " never ran";
    if (!request.fail_fast) text += "; to wait for such units, add --keep-going";
  }
  return text + "\nTo use the group again, run: " + command_line(request, "clear");
}

std::string describe_timeout(const std::string& name, std::chrono::nanoseconds timeout,
                             const std::optional<Status>& status) {
  const std::string text = quoted_name(name) + ": timed out after " + format_duration(timeout);
  if (!status) return text + ", and cannot see who is outstanding";
  return text + " with " + tally(*status) + section("Waiting for", outstanding_lines(*status)) +
         section("Failed", failure_lines(status->failures, status->failure_count));
}

std::string Progress::update(const Status& status) {
  const std::int64_t new_failures = std::max<std::int64_t>(0, status.failure_count - failure_count_);
  done_ += std::max<std::int64_t>(0, count_ - status.count - new_failures);
  count_ = status.count;
  failure_count_ = status.failure_count;
  return printable(status.name) + ": " + std::to_string(done_) + " done, " + tally(status) + ", " +
         format_duration(std::chrono::floor<seconds>(std::chrono::steady_clock::now() - began_)) + " elapsed";
}

}  // namespace convene::cli
