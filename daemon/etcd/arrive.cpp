// Arriving at a barrier, and waiting for the phase. The member's record says in how many phases it has
// arrived, so a repeat through any daemon counts once and needs no receipt.

#include "daemon/etcd/calls.hpp"
#include "daemon/etcd/kinds.hpp"
#include "daemon/etcd/members.hpp"
#include "daemon/etcd/waits.hpp"
#include "shm/base/reports.hpp"

namespace convene::daemon::etcd {
namespace {

// The vacancies that are still open will not be taken any more, so they count as failures.
ThrowWithMissing throw_broken(const stored::Group& barrier, const std::string& name) {
  return [name, recorded = to_failures(failures_between(barrier, 0, barrier.failed())),
          count = barrier.failed() + barrier.vacant(),
          unclaimed = barrier.unclaimed() - barrier.vacant()](const Missing& missing) {
    std::vector<Failure> failures = recorded;
    const auto listed = std::min(missing.vacancies.size(), max_failures - failures.size());
    std::copy_n(missing.vacancies.begin(), listed, std::back_inserter(failures));
    shm::lead_with_cause(failures);
    throw TaskFailed(name, std::move(failures), count, unclaimed, missing.expected, Kind::barrier);
  };
}

// For a phase that has completed. No later one can have, while the caller is a member.
Answer phase_completed(const stored::Group& barrier) {
  return {.replacements = barrier.phase_replacements()};
}

class PhaseWait final : public ObjectWait {
 public:
  PhaseWait(ObjectPtr object, const Snapshot& snapshot, i64 phase)
      : ObjectWait({{snapshot.group.value().id(), WaitLine::phase},
                    {static_cast<std::uint64_t>(snapshot.group.value().ever_vacant()),
                     static_cast<std::uint64_t>(phase)}},
                   std::move(object), snapshot),
        phase_(phase),
        ever_vacant_(snapshot.group.value().ever_vacant()) {}
  ~PhaseWait() override { object_->announce_waits_soon(); }

  Progress poll() override {
    // The new vacancy may be this member's, whose arrival then no longer counts.
    if (group().ever_vacant() != ever_vacant_ && !followed_->ended) return {.again = Again::as_it_was};
    if (group().phase() > phase_) return {phase_completed(group())};
    if (!is_broken(group())) {
      throw_if_cut_off();
      return {};
    }
    if (!failure_)
      failure_ = fail_after_reading(object_, group(), throw_broken(group(), object_->batcher.name()));
    return failure_->poll();
  }

 private:
  const i64 phase_;
  const i64 ever_vacant_;
  std::shared_ptr<PendingWait> failure_;
};

// For a member that has left. The phases of a new barrier with the same name are no answer for it, and nor is
// one that its replacement may have completed.
bool may_ask_about(TxnBuilder& txn, const Token& token, i64 phase) {
  const stored::Group& barrier = txn.group();
  return txn.get(txn.keys().former_member(token, barrier.id())) != nullptr &&
         (barrier.replace_within_ns() == 0 || phase >= barrier.phase());
}

Effect build_arrive(TxnBuilder& txn, const CallPtr& caller, const Token& token, i64 phase) {
  LeasedRecord<stored::Task> member(txn, txn.keys().task(token));
  stored::Group* barrier = txn.find_group();
  if (barrier == nullptr) std::rethrow_exception(lease_expired(txn.name()));
  note_use(*barrier);
  if (!member.record && !may_ask_about(txn, token, phase)) {
    std::rethrow_exception(lease_expired(txn.name()));
  }
  require_kind(*barrier, txn.name(), Kind::barrier);
  shm::check_phase(txn.name(), static_cast<std::uint64_t>(phase),
                   static_cast<std::uint64_t>(barrier->phase()));

  const bool is_member = member.record && member.alive;
  if (member.record && !member.alive) lose_task(txn, token, *member.record);
  if (is_member && phase == barrier->phase() && arrive(*barrier, *member.record))
    txn.put(txn.keys().task(token), encode(*member.record));

  if (barrier->phase() > phase) return answer_with(caller, phase_completed(*barrier));
  if (is_broken(*barrier)) return fail_with_missing(caller, *barrier, throw_broken(*barrier, txn.name()));
  return is_member ? begin_waiting<PhaseWait>(txn, caller, phase)
                   : answer_with(caller, lease_expired(txn.name()));
}

}  // namespace

Job make_job(const CallPtr& caller, const op::Arrive& arrival) {
  const auto build = [caller, token = Token::parse(arrival.lease), phase = arrival.phase](TxnBuilder& txn) {
    return build_arrive(txn, caller, token, phase);
  };
  return {caller, Job::task_keys, true, build};
}

}  // namespace convene::daemon::etcd
