#include "daemon/etcd/txn_batcher.hpp"

#include <charconv>

namespace convene::daemon::etcd {
namespace {

constexpr std::chrono::milliseconds pause_after_error{100};
constexpr int losses_before_asking = 2;
constexpr std::chrono::microseconds longest_turn_given = std::chrono::milliseconds(200);

bool is_answered(const Job& job) { return job.caller && job.caller->answered(); }

// Puts into the cache what the failure branch read. Its first operation, which reads the group, is skipped.
void note_reads(const api::TxnRequest& request, const api::TxnResponse& response, ReadCache& cache) {
  for (int index = 1; index < request.failure_size(); ++index) {
    if (!request.failure(index).has_request_range()) continue;
    const std::string& key = request.failure(index).request_range().key();
    cache.erase(key);
    if (const api::KeyValue* entry = entry_at(response, index)) cache.emplace(key, *entry);
  }
}

// How long another daemon has asked this one to hold back, from the last operation of the success branch.
std::chrono::microseconds turn_asked_for(const api::TxnResponse& response) {
  const auto& requests = response.responses().rbegin()->response_delete_range().prev_kvs();
  i64 microseconds = 0;
  for (const api::KeyValue& request : requests) {
    std::from_chars(request.value().data(), request.value().data() + request.value().size(), microseconds);
  }
  return std::min(std::chrono::microseconds(microseconds), longest_turn_given);
}

// For when an answer was lost and another daemon has written the group since. A call with no receipt may have
// taken effect, so it must not be applied again.
void give_up_unrepeatable(const std::vector<Job>& batch) {
  for (const Job& job : batch) {
    if (!job.caller || job.repeatable) continue;
    job.caller->fail(Errc::unavailable,
                     "etcd's answer was lost, so the call may or may not have taken effect; give calls a "
                     "request_id, and they are repeated safely");
  }
}

}  // namespace

void TxnBatcher::submit(Job job) {
  queue_.push_back(std::move(job));
  if (!std::exchange(busy_, true)) store_.loop.spawn(work());
}

void TxnBatcher::learn(const Snapshot& snapshot) {
  if (snapshot.revision > snapshot_.revision) snapshot_ = snapshot;
}

Async<> TxnBatcher::work() {
  while (!queue_.empty()) {
    Batch batch = take_batch();
    try {
      co_await commit(batch);
      continue;
    } catch (const EtcdError& error) {
      store_.leases.forget_lasting();  // One of them may be the cause.
      for (const Job& job : batch) {
        if (job.caller) job.caller->fail(error.code, error.what());
      }
    }
    put_back(batch, 0);
    std::erase_if(queue_, is_answered);
    co_await store_.loop.sleep(pause_after_error);
  }
  busy_ = false;
}

TxnBatcher::Batch TxnBatcher::take_batch() {
  Batch batch;
  for (int keys = 0; !queue_.empty(); queue_.pop_front()) {
    // Most jobs need fewer keys than they may, so `build_all` finds out how many fit.
    keys += queue_.front().keys == Job::alone ? Job::alone : std::min(queue_.front().keys, 1);
    if (keys > Job::most_keys && !batch.empty()) break;
    batch.push_back(std::move(queue_.front()));
  }
  return batch;
}

void TxnBatcher::put_back(Batch& batch, std::size_t from) {
  for (; batch.size() > from; batch.pop_back()) queue_.push_front(std::move(batch.back()));
}

std::vector<Effect> TxnBatcher::build_all(Batch& batch, TxnBuilder& txn) {
  std::erase_if(batch, is_answered);
  std::vector<Effect> effects;
  for (const Job& job : batch) {
    if (!effects.empty() && txn.size() + job.keys > Job::most_keys) break;
    try {
      effects.push_back(job.build(txn));
    } catch (const TxnBuilder::NextTransaction&) {
      break;
    } catch (const Error&) {
      effects.push_back(job.caller ? answer_with(job.caller, std::current_exception()) : Effect());
    }
    // A transaction that makes the group ends there. If it lost its answer, a later call in it could be
    // repeated and get `not_found`, which writes nothing and so would not stop the first copy (see `commit`).
    if (txn.made_group()) break;
  }
  put_back(batch, effects.size());
  return effects;
}

// Keeps a slow daemon from starving. A busy daemon sends its next transaction before a slower one has heard
// of the last, and so would win every race. A daemon that keeps losing writes a note in its failure branch.
// The next winner deletes the note, and pauses for two of the loser's round trips.
void TxnBatcher::add_turn_taking(api::TxnRequest& request, i64 lease) const {
  const std::string key = store_.keys.turn(name_);
  api::DeleteRangeRequest& take_note = *request.add_success()->mutable_request_delete_range();
  take_note.set_key(key);
  take_note.set_prev_kv(true);
  if (lease == 0) return;
  const auto turn = std::chrono::ceil<std::chrono::microseconds>(2 * round_trip_);
  add_put(*request.mutable_failure(), key, std::to_string(turn.count()), lease);
}

// Builds and sends the batch until etcd confirms what it read.
//
// A copy of a transaction may be delayed on its way and commit late, but only while the group still has the
// revision that it compares. Every call writes the group, even a call that is refused. So once a repeat of a
// call has been answered, no delayed copy of that call can commit.
Async<> TxnBatcher::commit(Batch& batch) {
  ReadCache cache;
  for (int losses = 0;;) {
    TxnBuilder txn(store_, name_, snapshot_, cache);
    const std::vector<Effect> effects = build_all(batch, txn);
    const bool asks_for_turn = txn.writes() && losses >= losses_before_asking;
    const i64 note_lease = asks_for_turn ? txn.lease_lasting(receipt_ttl) : 0;
    if (txn.short_of_leases()) {
      // Those that have no term of their own are for the heartbeat to grant.
      const std::optional<Term> term = txn.missing_lease();
      Async<> provided = term ? store_.leases.provide(*term) : store_.loop.sleep(pause_after_error);
      co_await std::move(provided);
      continue;
    }
    const Attempt attempt = co_await send(txn, note_lease, cache);
    if (attempt.committed) {
      for (const auto& report : txn.reports) report();
      for (const Effect& effect : effects) {
        if (effect) effect(attempt.after);
      }
      if (attempt.hold_back.count() > 0) co_await store_.loop.sleep(attempt.hold_back);
      co_return;
    }
    if (attempt.after.changed == txn.based_on()) continue;  // Only a guess about another key was wrong.
    ++losses;
    if (attempt.resent && txn.writes()) give_up_unrepeatable(batch);
  }
}

// If the transaction does not commit, the cached group and `cache` hold the truth afterwards.
Async<TxnBatcher::Attempt> TxnBatcher::send(TxnBuilder& txn, i64 note_lease, ReadCache& cache) {
  api::TxnRequest request = txn.request();
  if (txn.writes()) add_turn_taking(request, note_lease);
  Attempt attempt{.committed = true, .after = snapshot_};
  if (request.compare_size() + request.success_size() == 0) co_return attempt;

  const Deadline sent = Clock::now();
  const api::TxnResponse response = co_await store_.client.txn(request, &attempt.resent);
  round_trip_ = Clock::now() - sent;
  const i64 revision = response.header().revision();
  if (response.succeeded()) {
    attempt.after = txn.outcome(revision);
    if (txn.writes() && note_lease == 0) attempt.hold_back = turn_asked_for(response);
  } else {
    // Not through `learn`: the cached revision may be from before the cluster was restored from a backup.
    attempt.after = snapshot_ = Snapshot::of(entry_at(response, 0), revision);
    attempt.committed = txn.wrote(attempt.after);
    note_reads(request, response, cache);
  }
  if (attempt.committed && request.compare_size() > 0) {
    store_.groups_made += (attempt.after.changed != 0 ? 1 : 0) - (txn.based_on() != 0 ? 1 : 0);
    learn(attempt.after);
    on_commit(attempt.after);
  }
  co_return attempt;
}

}  // namespace convene::daemon::etcd
