// How an unused object expires. Its linger is cut into stretches, and a lease of etcd's times each.

#include "daemon/base/metrics.hpp"
#include "daemon/etcd/calls.hpp"

namespace convene::daemon::etcd {
namespace {

using std::chrono::seconds;

seconds linger_of(const stored::Group& group) {
  return std::chrono::ceil<seconds>(std::chrono::nanoseconds(group.linger_ns()));
}

// A use of the group only raises its version, and the next timer to run out notices that. So shorter
// stretches end a group closer to its time, but cost more writes. They also bound the delay from a change of
// etcd's leader, which restarts every lease.
void set_timer(TxnBuilder& txn, seconds unused, bool in_use) {
  const stored::Group& group = txn.group();
  const seconds longest = std::max(seconds(4), linger_of(group) / 8);
  const seconds stretch = std::clamp(linger_of(group) - unused, seconds(1), longest);
  stored::Timer timer;
  timer.set_group(group.id());
  timer.set_version(in_use ? 0 : group.version());
  timer.set_unused_s((unused + stretch).count());
  const std::string key = txn.keys().timer(txn.name());
  txn.put(key, encode(timer));
  txn.put(Keys::lease_key(key), {}, txn.lease_lasting(stretch));
}

// Returns whether the group has expired.
bool on_timer_expired(TxnBuilder& txn, const stored::Timer& timer) {
  const stored::Group& group = txn.group();
  const bool in_use = group.running() > 0 || txn.first_under(txn.keys().waiting(txn.name())) != nullptr;
  const seconds unused(!in_use && timer.version() == group.version() ? timer.unused_s() : 0);
  if (unused.count() > 0 && unused >= linger_of(group)) {
    end_object(txn);
    return true;
  }
  set_timer(txn, unused, in_use);
  return false;
}

}  // namespace

void start_linger(TxnBuilder& txn) { set_timer(txn, {}, false); }

Job reap_timer_job(const std::string& key) {
  const auto build = [key](TxnBuilder& txn) -> Effect {
    const LeasedRecord<stored::Timer> timer(txn, key);
    if (!timer.record || timer.alive || !on_timer_expired(txn, *timer.record)) return {};
    return [name = txn.name()](const Snapshot&) {
      report_recovery(Recovery::object, name, "it expired and is deleted");
    };
  };
  return {.keys = Job::alone, .build = build};
}

}  // namespace convene::daemon::etcd
