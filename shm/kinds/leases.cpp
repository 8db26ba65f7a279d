// A lease is a task whose slot has a deadline in place of a living seat.

#include "shm/kinds/tasks.hpp"

namespace convene::shm {
namespace {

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
  return commit([&](const Word&) { return is_live(lease) ? std::optional(Change{}) : std::nullopt; })
      .has_value();
}

bool Tasks::finish(Lease lease, std::optional<std::string_view> reason, const BeforeSwap& before_swap) {
  const bool fails = reason && records_failures_;
  // Writing the reason must not hit a successor in the slot, so the lease gets a fresh term to do it in.
  if (fails) {
    if (!renew(lease)) return false;
    slot(lease.slot).reason.store(*reason);
  }
  const Change change{fails ? Op::fail : Op::finish, lease.slot, {0, -1}};
  const auto plan = [&](const Word&) { return is_live(lease) ? std::optional(change) : std::nullopt; };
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
    if (cell(number).use != Use::leased) continue;
    const Deadline end{Clock::duration(slot(number).deadline)};
    summary = {summary.count + 1, std::min(summary.first_end, end), std::max(summary.last_end, end)};
  }
  return summary;
}

}  // namespace convene::shm
