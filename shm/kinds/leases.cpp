// A lease is a task whose slot has a deadline in place of a living seat. `Group::recover` ends those that run
// out.

#include "shm/kinds/group.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene::shm {
namespace {

void start_term(Slot& slot) { slot.deadline = saturating_sum(now_ns(), slot.ttl).time_since_epoch().count(); }

}  // namespace

bool Group::is_live(Lease lease) const {
  if (lease.slot - 1 >= object_.capacity()) return false;
  const Slot& slot = object_.slot(lease.slot);
  const Pair cell = slot.cell.load();
  return cell.stamp == lease.version && Cell::from(cell.value).use == Use::leased && slot.deadline > now_ns();
}

Lease Group::begin_lease(Source source, std::string_view label, std::string_view address,
                         std::chrono::nanoseconds ttl, const Receipt& receipt) {
  const u32 number = object_.take_slot();
  Slot& slot = object_.slot(number);
  slot.label.store(label);
  slot.address.store(address.empty() ? "remote" : address);
  slot.process = 0;
  slot.ttl = ttl.count();
  start_term(slot);
  const Word word = begin_in(number, beginning(Op::lease, number, source), receipt);
  mark_in_use(object_);
  return {number, word.version};
}

bool Group::renew(Lease lease) {
  settle();
  if (!is_live(lease)) return false;
  start_term(object_.slot(lease.slot));
  // The empty change fails the commit of any recoverer that has read the old deadline.
  return commit_if([&] { return is_live(lease); }, {}, {}).has_value();
}

bool Group::finish(Lease lease, std::optional<std::string_view> reason, const Receipt& receipt) {
  // Writing the reason must not hit a successor in the slot, so the lease gets a fresh term to do it in.
  if (reason) {
    if (!renew(lease)) return false;
    object_.slot(lease.slot).reason.store(*reason);
  }
  const Change change{reason ? Op::fail : Op::finish, lease.slot, 0, -1};
  return commit_if([&] { return is_live(lease); }, change, receipt).has_value();
}

void Group::extend_leases() {
  settle();
  for (u32 slot = 1; slot <= object_.capacity(); ++slot) {
    if (object_.cell(slot).use == Use::leased) start_term(object_.slot(slot));
  }
}

std::pair<Deadline, Deadline> Group::lease_ends() const {
  std::pair ends{never, Deadline{}};
  if (Counts::from(header_.word.value()).running == 0) return ends;
  for (u32 slot = 1; slot <= object_.capacity(); ++slot) {
    if (object_.cell(slot).use != Use::leased) continue;
    const Deadline end{Clock::duration(object_.slot(slot).deadline)};
    ends = {std::min(ends.first, end), std::max(ends.second, end)};
  }
  return ends;
}

}  // namespace convene::shm
