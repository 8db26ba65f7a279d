#include "daemon/etcd/rules.hpp"

#include <algorithm>

#include "shm/base/limits.hpp"
#include "shm/base/reports.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr int max_zeros = 16;

bool is_first_hand(const stored::Failure& failure) {
  return !failure.reason().starts_with(shm::second_hand_prefix);
}

// Where the listed failures that have not been cleared begin.
Failures::const_iterator first_on_record(const stored::Group& group) {
  return std::find_if(group.failures().begin(), group.failures().end(),
                      [&](const stored::Failure& each) { return each.number() > group.cleared(); });
}

Failures::const_iterator find_member(const stored::Group& group, const std::string& label) {
  return std::find_if(first_on_record(group), group.failures().end(),
                      [&](const stored::Failure& each) { return each.named() && each.label() == label; });
}

// The mark that covers the first zero since the ticket. Zeros with the same number of failures share one
// mark, which has the version of the last of them.
const stored::Mark* zero_since(const stored::Group& group, const stored::Ticket& ticket) {
  for (const stored::Mark& zero : group.zeros()) {
    if (zero.version() >= ticket.version()) return &zero;
  }
  return nullptr;
}

}  // namespace

void note_use(stored::Group& group) {
  group.set_version(group.version() + 1);
  if (group.running() != 0) return;
  stored::Mark now;
  now.set_version(group.version());
  now.set_failed(group.failed());
  if (group.failed() != 0) *group.mutable_idle() = now;
  if (group.unclaimed() != 0) return;
  auto& zeros = *group.mutable_zeros();
  if (!zeros.empty() && zeros.rbegin()->failed() == now.failed()) zeros.RemoveLast();
  if (zeros.size() == max_zeros) zeros.erase(zeros.begin());
  zeros.Add(std::move(now));
}

void change_counts(stored::Group& group, const std::string& name, std::int64_t unclaimed,
                   std::int64_t running) {
  // An expected member or a vacancy is as safe from `done` as a running task.
  shm::check_counts(name, anonymous_units(group), count_of(group) - anonymous_units(group), unclaimed,
                    running);
  group.set_unclaimed(group.unclaimed() + unclaimed);
  group.set_running(group.running() + running);
  if (running > 0) group.set_begun(group.begun() + running);
  note_use(group);
}

bool record_failure(stored::Group& group, stored::Failure failure) {
  // Second-hand failures do not use up the room of their causes.
  const std::int64_t before =
      is_first_hand(failure) ? std::count_if(first_on_record(group), group.failures().end(), is_first_hand)
                             : group.failed() - group.cleared();
  group.set_failed(group.failed() + 1);
  if (before >= max_failures) return false;
  failure.set_number(group.failed());
  *group.add_failures() = std::move(failure);
  return true;
}

bool has_unlisted_failures(const stored::Group& group) {
  return group.failed() - group.cleared() > group.failures().end() - first_on_record(group);
}

bool lists_member(const stored::Group& group, const std::string& label) {
  return find_member(group, label) != group.failures().end();
}

void withdraw_failure(stored::Group& group, const std::string& label,
                      const std::optional<stored::Failure>& successor) {
  Failures& failures = *group.mutable_failures();
  if (const auto listed = find_member(group, label); listed != failures.cend()) failures.erase(listed);
  if (successor) {
    *failures.Add() = *successor;
    failures.rbegin()->set_number(group.failed());
  }
  group.set_failed(group.failed() - 1);
  std::int64_t number = group.cleared();
  for (stored::Failure& failure : failures) {
    if (failure.number() > group.cleared()) failure.set_number(++number);
  }
  auto& zeros = *group.mutable_zeros();
  while (!zeros.empty() && zeros.rbegin()->failed() > group.cleared()) zeros.RemoveLast();
}

Failures clear_failures(stored::Group& group) {
  Failures on_record = failures_between(group, group.cleared(), group.failed());
  group.set_cleared(group.failed());
  // The latest cleared failures stay, for the reports of waits that began before the clearing.
  group.mutable_failures()->DeleteSubrange(0, std::max(0, group.failures_size() - max_failures));
  note_use(group);
  return on_record;
}

Failures failures_between(const stored::Group& group, std::int64_t after, std::int64_t through) {
  Failures found;
  for (const bool first_hand : {true, false}) {
    for (const stored::Failure& failure : group.failures()) {
      const bool wanted =
          failure.number() > after && failure.number() <= through && is_first_hand(failure) == first_hand;
      if (wanted && found.size() < max_failures) *found.Add() = failure;
    }
  }
  return found;
}

Failure to_failure(const stored::Failure& failure) {
  return {.label = failure.label(),
          .reason = failure.reason(),
          .lost = failure.lost(),
          .address = failure.address(),
          .time = std::chrono::system_clock::time_point(std::chrono::nanoseconds(failure.time_ns()))};
}

std::vector<Failure> to_failures(const Failures& failures) {
  std::vector<Failure> result;
  std::ranges::transform(failures, std::back_inserter(result), to_failure);
  return result;
}

std::chrono::nanoseconds patience_for_cause(const stored::Group& group, const stored::Ticket& ticket) {
  if (group.running() == 0) return {};
  return shm::patience_for_cause(to_failures(failures_between(group, ticket.cleared(), group.failed())));
}

stored::Ticket enter(const stored::Group& group) {
  stored::Ticket ticket;
  ticket.set_version(group.version());
  ticket.set_cleared(group.cleared());
  return ticket;
}

Verdict judge(const stored::Group& group, const stored::Ticket& ticket, op::Wait how) {
  if (const stored::Mark* zero = zero_since(group, ticket); zero != nullptr && !how.until_failure) {
    return zero->failed() > ticket.cleared() ? Verdict::failed : Verdict::done;
  }
  if (group.failed() <= ticket.cleared()) return Verdict::pending;
  if (how.fail_fast)
    return patience_for_cause(group, ticket).count() == 0 ? Verdict::failed : Verdict::awaiting_cause;
  return group.running() + group.vacant() == 0 && !how.keep_going ? Verdict::idle : Verdict::pending;
}

void record_verdict(stored::Receipt& receipt, const stored::Group& group, Verdict verdict) {
  if (verdict == Verdict::done) return receipt.set_released(true);
  const stored::Mark* zero = zero_since(group, receipt.ticket());
  // A wait `until_failure` has passed over a good zero.
  if (zero != nullptr && zero->failed() <= receipt.ticket().cleared()) zero = nullptr;
  receipt.set_failed_through(zero != nullptr ? zero->failed() : group.failed());
  receipt.set_unclaimed(zero != nullptr ? 0 : group.unclaimed());
  const Failures failures = failures_between(group, receipt.ticket().cleared(), receipt.failed_through());
  if (!failures.empty()) *receipt.add_failures() = failures[0];
}

TaskFailed report(const stored::Receipt& receipt, const std::string& name, const stored::Group* group) {
  const std::int64_t cleared = receipt.ticket().cleared();
  Failures failures;
  if (group != nullptr && group->id() == receipt.group()) {
    failures = failures_between(*group, cleared, receipt.failed_through());
  }
  return {name, to_failures(failures.empty() ? receipt.failures() : failures),
          receipt.failed_through() - cleared, receipt.unclaimed()};
}

}  // namespace convene::daemon::etcd
