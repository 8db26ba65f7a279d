#include <array>
#include <convene/error.hpp>

#include "shm/base/reports.hpp"
#include "shm/base/text.hpp"

namespace convene {
namespace {

class Category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "convene"; }
  [[nodiscard]] std::string message(int code) const override {
    return std::string(to_string(static_cast<Errc>(code)));
  }
};

std::string describe_failures(std::string_view name, const std::vector<Failure>& failures, std::int64_t count,
                              std::int64_t unclaimed, const std::vector<std::string>& missing, Kind kind) {
  const bool barrier = kind == Kind::barrier;
  std::string text = shm::quote(name) + ": ";
  text += barrier ? "the barrier is broken: "
                  : std::to_string(count) + (kind == Kind::queue ? " item" : " task") +
                        (count == 1 ? "" : "s") + " did not succeed: ";
  const std::size_t named = shm::count_worth_naming(failures);
  for (std::size_t index = 0; index < named; ++index) text += to_string(failures[index]) + "; ";
  if (named < failures.size())
    text += std::to_string(failures.size() - named) + " stopped after being told; ";
  const std::int64_t unlisted = count - std::ssize(failures);
  if (unlisted > 0) text += std::to_string(unlisted) + " not listed; ";
  if (unclaimed > 0) text += std::to_string(unclaimed) + (barrier ? " never joined; " : " never ran; ");
  if (!missing.empty()) text += "missing: " + to_string(missing) + "; ";
  if (kind == Kind::queue) return text + "put them into a new queue to try again";
  return text +
         (barrier ? "start all members again on a new barrier" : "redo the work and clear the failures");
}

}  // namespace

const std::error_category& error_category() noexcept {
  static const Category category;
  return category;
}

std::string_view to_string(Errc code) {
  static constexpr std::array names{
      "task_failed",    "owner_died",     "invalid_argument",  "not_found",     "removed",
      "already_exists", "negative_count", "nothing_to_claim",  "not_owner",     "wrong_kind",
      "incompatible",   "lease_expired",  "permission_denied", "limit_reached", "no_space",
      "corrupt",        "unavailable",    "cancelled",         "timed_out",     "closed"};
  static_assert(names.size() == static_cast<std::size_t>(Errc::closed));
  const auto index = static_cast<std::size_t>(code) - 1;
  return index < names.size() ? names[index] : "unknown";
}

Error::Error(Errc code, const std::string& message)
    : std::system_error(make_error_code(code)), message_(std::make_shared<const std::string>(message)) {}

Error timeout_error(const Status& status) {
  constexpr std::size_t most = 32;
  std::string text = shm::quote(status.name) + ": the wait timed out; ";
  if (!status.missing.empty()) text += "missing: " + to_string(status.missing) + "; ";
  for (std::size_t index = 0; index < std::min(status.vacancies.size(), most); ++index) {
    text += to_string(status.vacancies[index]) + ", and has no replacement yet; ";
  }
  const std::int64_t never_came = status.unclaimed - std::ssize(status.vacancies);
  if (never_came > 0)
    text += std::to_string(never_came) + (status.kind == Kind::queue ? " waiting; " : " never came; ");
  if (status.failure_count > 0) text += std::to_string(status.failure_count) + " did not succeed; ";
  // A Barrier's holders are all its members, of whom `missing` has those that matter.
  const std::size_t holders = status.kind == Kind::barrier ? 0 : status.holders.size();
  for (std::size_t index = 0; index < std::min(holders, most); ++index) {
    text += to_string(status.holders[index]) +
            (status.kind == Kind::wait_group ? " is running; " : " holds it; ");
  }
  if (holders > most) text += std::to_string(holders - most) + " more are not listed; ";
  return {Errc::timed_out, text + "wait again, or give a longer timeout"};
}

TaskFailed::TaskFailed(std::string_view group, std::vector<Failure> failures, std::int64_t failure_count,
                       std::int64_t unclaimed, std::vector<std::string> missing, Kind kind)
    : Error(Errc::task_failed, describe_failures(group, failures, failure_count, unclaimed, missing, kind)),
      failures_(std::make_shared<const std::vector<Failure>>(std::move(failures))),
      failure_count_(failure_count),
      unclaimed_(unclaimed),
      missing_(std::make_shared<const std::vector<std::string>>(std::move(missing))),
      kind_(kind) {}

std::string TaskFailed::reason() const {
  if (failures().empty()) return what();
  const Failure& first = failures().front();
  return shm::is_second_hand(first) ? first.reason : std::string(shm::second_hand_prefix) + to_string(first);
}

}  // namespace convene
