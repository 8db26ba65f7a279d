// A lease is a task whose slot has a deadline in place of a living seat.

#include "shm/kinds/members.hpp"
#include "shm/kinds/tasks.hpp"

namespace convene::shm {
namespace {

Deadline end_of_term(const Slot& slot) { return Deadline(Clock::duration(slot.deadline)); }
void start_term(Slot& slot) { slot.deadline = saturating_sum(now_ns(), slot.ttl).time_since_epoch().count(); }

}  // namespace

void Tasks::prepare_lease(Slot& slot, const LeaseTerms& terms) {
  slot.address.store(terms.address.empty() ? "remote" : terms.address);
  slot.process = 0;
  slot.ttl = terms.ttl.count();
  start_term(slot);
}

bool Tasks::is_live(Lease lease) const {
  if (lease.slot - 1 >= capacity()) return false;
  const Slot& leased = slot(lease.slot);
  const Pair found = leased.cell.load();
  return found.stamp == lease.version && Cell::from(found.value).use == Use::leased &&
         leased.deadline > now_ns();
}

bool Tasks::renew(Lease lease) {
  settle();
  if (!is_live(lease)) return false;
  start_term(slot(lease.slot));
  // The empty change fails the commit of any recoverer that has read the old deadline.
  return commit([&](const Word&) { return is_live(lease) ? std::optional(empty_change()) : std::nullopt; })
      .has_value();
}

void Tasks::expire(Lease lease) {
  // The fresh term keeps the slot from a successor while its deadline is written.
  if (!renew(lease)) return;
  slot(lease.slot).deadline = now_ns();
  recover_lease(lease);
}

bool Tasks::finish(Lease lease, std::optional<std::string_view> reason, const BeforeSwap& before_swap) {
  const bool fails = reason && records_failures_;
  // Writing the reason must not hit a successor in the slot, so the lease gets a fresh term to do it in.
  if (fails) {
    if (!renew(lease)) return false;
    slot(lease.slot).reason.store(*reason);
    log_failure(lease.slot, *reason);
    recover_before_break(false);
  }
  const auto plan = [&](const Word& word) -> std::optional<Change> {
    if (!is_live(lease)) return std::nullopt;
    return fails ? failure_of(lease.slot, Op::fail, word.state) : Change{Op::finish, lease.slot, {0, -1}};
  };
  return commit(plan, before_swap).has_value();
}

void Tasks::extend_leases() {
  settle();
  for (u32 number = 1; number <= capacity(); ++number) {
    if (cell(number).use == Use::leased) start_term(slot(number));
  }
}

LeaseSummary Tasks::leases() const {
  LeaseSummary summary;
  if (counts_of(Word::State::get(header().word.value())).running == 0) return summary;
  for (u32 number = 1; number <= capacity(); ++number) {
    const Cell found = cell(number);
    if (found.is_vacancy()) summary.first_end = std::min(summary.first_end, end_of_vacancy(found));
    if (found.use != Use::leased) continue;
    const Deadline end = end_of_term(slot(number));
    summary = {summary.count + 1, std::min(summary.first_end, end), std::max(summary.last_end, end)};
  }
  return summary;
}

Deadline Tasks::predecessors_renewed(std::string_view label) const {
  const u64 state = Word::State::get(header().word.value());
  if (!replaces() || !records_failure(state)) return never;
  const auto renewed = [&](u32 number) {
    return cell(number).use == Use::leased ? end_of_term(slot(number)) - Clock::duration(slot(number).ttl)
                                           : never;
  };
  const MemberSlots named = find_member(*this, label);
  if (named.open != 0) return never;
  if (named.held != 0) return renewed(named.held);
  const bool no_other_place = counts_of(state).unclaimed == 0;
  if (size_means_ != Size::parties || unnamed_vacancy(label, no_other_place) != 0) return never;
  Deadline earliest = never;
  for (u32 number = 1; number <= capacity(); ++number) {
    if (cell(number).use != Use::leased || is_named_member(slot(number))) continue;
    if (no_other_place || (!label.empty() && slot(number).label.load() == label))
      earliest = std::min(earliest, renewed(number));
  }
  return earliest;
}

}  // namespace convene::shm
