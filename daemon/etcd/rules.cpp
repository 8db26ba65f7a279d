#include "daemon/etcd/rules.hpp"

#include <algorithm>

#include "shm/base/limits.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr int max_failures = 64;
constexpr int max_zeros = 16;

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
  // An expected member is as safe from `done` as a running task.
  shm::check_counts(name, group.unclaimed() - group.expected(), group.running() + group.expected(), unclaimed,
                    running);
  group.set_unclaimed(group.unclaimed() + unclaimed);
  group.set_running(group.running() + running);
  if (running > 0) group.set_begun(group.begun() + running);
  note_use(group);
}

void fail_task(stored::Group& group, const stored::Task& task, const std::string& reason, bool lost) {
  group.set_running(group.running() - 1);
  group.set_failed(group.failed() + 1);
  if (group.failed() - group.cleared() <= max_failures) {
    stored::Failure& failure = *group.add_failures();
    failure.set_number(group.failed());
    failure.set_label(task.label());
    failure.set_address(task.address());
    failure.set_reason(reason);
    failure.set_lost(lost);
  }
  note_use(group);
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
  for (const stored::Failure& failure : group.failures()) {
    if (failure.number() > after && failure.number() <= through && found.size() < max_failures) {
      *found.Add() = failure;
    }
  }
  return found;
}

std::vector<Failure> to_failures(const Failures& failures) {
  std::vector<Failure> result;
  for (const stored::Failure& each : failures) {
    result.push_back(
        {.label = each.label(), .reason = each.reason(), .lost = each.lost(), .address = each.address()});
  }
  return result;
}

stored::Ticket enter(const stored::Group& group) {
  stored::Ticket ticket;
  ticket.set_version(group.version());
  ticket.set_cleared(group.cleared());
  return ticket;
}

Verdict judge(const stored::Group& group, const stored::Ticket& ticket, op::Wait how) {
  if (const stored::Mark* zero = zero_since(group, ticket)) {
    return zero->failed() > ticket.cleared() ? Verdict::failed : Verdict::done;
  }
  if (group.failed() <= ticket.cleared()) return Verdict::pending;
  if (how.fail_fast) return Verdict::failed;
  return group.running() == 0 && !how.keep_going ? Verdict::idle : Verdict::pending;
}

void record_verdict(stored::Receipt& receipt, const stored::Group& group, Verdict verdict) {
  if (verdict == Verdict::done) return receipt.set_released(true);
  const stored::Mark* zero = zero_since(group, receipt.ticket());
  receipt.set_failed_through(zero != nullptr ? zero->failed() : group.failed());
  receipt.set_unclaimed(zero != nullptr ? 0 : group.unclaimed());
  const std::int64_t cleared = receipt.ticket().cleared();
  *receipt.mutable_failures() = failures_between(group, cleared, cleared + 1);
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
