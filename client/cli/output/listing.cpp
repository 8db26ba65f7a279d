#include "client/cli/output/listing.hpp"

#include <algorithm>
#include <array>

#include "client/cli/output/report.hpp"

namespace convene::cli {
namespace {

// The last cell may hold colours. The others get theirs after they are measured.
using Row = std::array<std::string, 6>;
constexpr std::size_t failed_column = 3;

std::string join_phrases(const std::vector<std::string>& phrases) {
  std::string text;
  for (const std::string& phrase : phrases) text += (text.empty() || phrase.empty() ? "" : ", ") + phrase;
  return text.empty() ? "-" : text;
}

// A stopped holder, else that of longest standing, is the likeliest to be stuck.
std::string likeliest_holder(const Status& status, const Survey& survey, const Colours& colours) {
  if (status.holders.empty()) return "";
  const auto is_stopped = [&](const Holder& holder) { return survey.processes.describe(holder).stopped; };
  auto likeliest = std::ranges::find_if(status.holders, is_stopped);
  if (likeliest == status.holders.end())
    likeliest = std::ranges::min_element(status.holders, {}, &Holder::since);
  const std::size_t others = status.holders.size() - 1;
  return describe_holder(*likeliest, survey.processes, colours) +
         (others > 0 ? ", " + std::to_string(others) + " more" : "");
}

std::string describe_vacancies(const std::vector<Failure>& vacancies) {
  if (vacancies.empty()) return "";
  return "a replacement, since " + to_string(vacancies.front()) + how_long_ago(vacancies.front()) +
         (vacancies.size() > 1 ? ", " + std::to_string(vacancies.size() - 1) + " more" : "");
}

std::string unless_zero(std::int64_t count, const char* words) {
  return count > 0 ? std::to_string(count) + words : "";
}

Row row_of(const Status& status, const Survey& survey, const Colours& colours) {
  const auto longest = std::ranges::min_element(status.waiting, {}, &Waiter::since);
  const std::string waiters =
      with_age(std::to_string(status.waiters),
               longest == status.waiting.end() ? std::chrono::sys_seconds{} : longest->since);
  const auto row = [&](const std::string& count, const std::string& failed,
                       const std::vector<std::string>& awaited) {
    return Row{printable(status.name), std::string(to_string(status.kind)), count, failed, waiters,
               join_phrases(awaited)};
  };
  const std::string count = std::to_string(status.count);
  const std::string failed = std::to_string(status.failure_count) +
                             (status.failures.empty() ? "" : how_long_ago(status.failures.front()));
  const std::string missing = colours.warning(describe_missing(missing_but_vacant(status)));
  const std::string vacant = colours.warning(describe_vacancies(status.vacancies));
  const std::string holder = likeliest_holder(status, survey, colours);

  switch (status.kind) {
    case Kind::wait_group:
      return row(count, failed,
                 {vacant, holder, missing, unless_zero(anonymous_units(status), " unclaimed")});
    case Kind::barrier:
      if (status.failure_count > 0) return row(count, failed, {colours.error("nobody: it is broken")});
      return row(count, failed, {vacant, missing, unless_zero(anonymous_units(status), " yet to join")});
    case Kind::semaphore:
      return row(count + "/" + std::to_string(status.size), "-", {holder});
    case Kind::queue:
      return row(count, failed,
                 {holder, unless_zero(status.unclaimed, " to be taken"), status.closed ? "" : "more items"});
    case Kind::cond:
      return row("-", "-", {status.waiters > 0 ? "a signal" : ""});
    case Kind::mutex:
    case Kind::shared:
      if (status.failures.empty()) return row("-", "-", {holder});
      return row(
          "-", failed,
          {colours.error("repair, since pid " + std::to_string(status.failures.front().pid) + " died")});
  }
  return row("-", "-", {});  // A kind that only a newer daemon knows.
}

std::size_t characters(const std::string& text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; }));
}

std::string tabulate(const std::vector<Row>& rows, const Colours& colours) {
  constexpr std::size_t widest = 40;  // One long name must not push every row off the screen.
  std::array<std::size_t, std::tuple_size_v<Row> - 1> widths{};
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::clamp(characters(row[column]), widths[column], widest);
    }
  }
  std::string text;
  for (const Row& row : rows) {
    const bool is_heading = &row == rows.data();
    std::string line;
    for (std::size_t column = 0; column < widths.size(); ++column) {
      const std::string& cell = row[column];
      const bool is_bad = column == failed_column && !is_heading && cell != "0" && cell != "-";
      line.append(is_bad ? colours.error(cell) : cell);
      line.append(2 + widths[column] - std::min(characters(cell), widest), ' ');
    }
    line += row.back();
    text.append(is_heading ? colours.heading(line) : line).append("\n");
  }
  return text;
}

}  // namespace

std::string describe_all(const std::vector<Status>& all, const std::vector<UnusableFile>& unusable,
                         const Survey& survey, const Colours& colours) {
  std::vector<Row> rows{{"NAME", "KIND", "COUNT", "FAILED", "WAITERS", "WAITING FOR"}};
  for (const Status& status : all) rows.push_back(row_of(status, survey, colours));
  for (const UnusableFile& file : unusable) {
    rows.push_back({printable(file.name), std::string(to_string(file.error)), "-", "-", "-",
                    colours.error(file.message)});
  }
  const std::string deadlock = describe_deadlock(survey, colours);
  return tabulate(rows, colours) + deadlock + (deadlock.empty() ? "" : "\n");
}

}  // namespace convene::cli
