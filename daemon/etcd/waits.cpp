#include "daemon/etcd/waits.hpp"

#include <unistd.h>

#include "daemon/etcd/calls.hpp"
#include "daemon/etcd/rules.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr const char* removed_during_wait = "it was removed during the wait; create it again";

// Changes whenever a verdict may.
std::tuple<std::uint64_t, i64, i64, i64> news_in(const stored::Group& group) {
  const i64 last_zero = group.zeros().empty() ? 0 : group.zeros().rbegin()->version();
  return {group.id(), last_zero, group.idle().version(), group.failed()};
}

}  // namespace

Waits::Waits(Store& store, TxnBatcher& batcher) : store_(store), batcher_(batcher) {
  batcher_.on_commit = [this](const Snapshot& snapshot) {
    std::erase_if(overtaking_, [&](const Snapshot& event) { return event.revision <= snapshot.revision; });
    judge_all(snapshot, Source::commit);
  };
}

// Beginning

Waits::Pointer Waits::admit(const Call& call, Reply<Nothing> reply) {
  auto wait = std::make_shared<Wait>();
  wait->answer = std::make_shared<PendingReply<Nothing>>(
      store_.loop, call, [this, id = call.id, reply = std::move(reply)](const Outcome<Nothing>& outcome) {
        reply(outcome);
        end(id, outcome.index() == 0);
      });
  live_.emplace(call.id, wait);
  return wait;
}

void Waits::wait(const Call& call, bool fail_fast, Reply<Nothing> reply) {
  const Pointer wait = admit(call, std::move(reply));
  wait->fail_fast = fail_fast;
  const bool repeatable = !call.request_id.empty();
  if (repeatable) ++attempts_[call.request_id];
  batcher_.submit({wait->answer, repeatable ? 1 : 0, repeatable,
                   [this, wait](TxnBuilder& txn) { return build_entry(txn, wait); }});
}

void Waits::await_name(const Call& call, Reply<Nothing> reply) {
  const Pointer wait = admit(call, std::move(reply));
  wait->for_name = true;
  look(wait->answer, [this, wait](const Snapshot& snapshot) { block(wait, snapshot); });
}

Effect Waits::build_entry(TxnBuilder& txn, const Pointer& wait) {
  const CallReceipt call_receipt(txn, wait->answer->call());
  stored::Receipt receipt = call_receipt.first().value_or(call_receipt.blank());
  if (receipt.released()) return [wait](const Snapshot&) { wait->answer->give(Nothing{}); };
  if (call_receipt.first() && receipt.group() != call_receipt.blank().group()) {
    shm::throw_error(Errc::removed, txn.name(), removed_during_wait);
  }
  if (!call_receipt.first()) *receipt.mutable_ticket() = enter(txn.group());

  const Verdict verdict = judge(txn.group(), receipt.ticket(), wait->fail_fast);
  if (verdict == Verdict::pending) {
    call_receipt.file(receipt, store_.leases.tickets());
    wait->announced = true;
    ++txn.new_waiters;
    announce(txn);
  } else {
    receipt.set_released(verdict == Verdict::done);
    call_receipt.file(receipt);
  }
  return [this, wait, receipt, verdict](const Snapshot& snapshot) {
    wait->receipt = receipt;
    wait->filed = verdict != Verdict::pending;
    if (receipt.released()) wait->answer->give(Nothing{});
    block(wait, snapshot);
  };
}

void Waits::block(const Pointer& wait, const Snapshot& snapshot) {
  judge_one(*wait, snapshot, Source::look);
  for (const Snapshot& event : overtaking_) judge_one(*wait, event, Source::watch);
  if (wait->cancelled) wait->answer->fail(Errc::cancelled, "the wait was cancelled");
  if (wait->answer->answered()) return;
  wait->answer->stop_clock();
  wait->blocked_since = snapshot.revision;
  if (!wait->for_name && blocked_++ == 0) blocked_from_ = std::time(nullptr);
  watch_from(snapshot.revision);
}

void Waits::announce(TxnBuilder& txn) const {
  const std::string key = txn.keys().waiting_here(txn.name());
  if (blocked_ + txn.new_waiters == 0) return txn.erase(key);
  stored::Waiting waiting;
  waiting.set_count(blocked_ + txn.new_waiters);
  waiting.set_pid(getpid());
  waiting.set_since(blocked_ > 0 ? blocked_from_ : std::time(nullptr));
  txn.put(key, encode(waiting), txn.own_lease(store_.leases.presence()));
}

void Waits::refile_tickets() {
  for (const Pointer& wait : all()) {
    if (wait->for_name || wait->blocked_since == 0 || wait->answer->call().request_id.empty()) continue;
    batcher_.submit({.keys = 1, .build = [this, wait](TxnBuilder& txn) {
                       const stored::Group* group = txn.find_group();
                       if (!wait->answer->answered() && group != nullptr &&
                           group->id() == wait->receipt.group()) {
                         txn.put(txn.keys().receipt(txn.name(), wait->answer->call().request_id),
                                 encode(wait->receipt), txn.own_lease(store_.leases.tickets()));
                       }
                       return Effect();
                     }});
  }
}

// Judging

void Waits::watch_from(i64 revision) {
  if (watch_ != 0) return;
  const auto on_events = [this](const api::WatchResponse& response) {
    if (!batcher_.busy()) overtaking_.clear();
    for (const api::Event& event : response.events()) {
      const bool deleted = event.type() == api::Event::DELETE;
      const Snapshot snapshot = Snapshot::of(deleted ? nullptr : &event.kv(), event.kv().mod_revision());
      batcher_.learn(snapshot);
      if (batcher_.busy()) overtaking_.push_back(snapshot);
      judge_all(snapshot, Source::watch);
    }
  };
  const auto on_gap = [this] {
    watch_ = 0;
    look(nullptr, [this](const Snapshot& snapshot) {
      judge_all(snapshot, Source::look);
      watch_from(snapshot.revision);
    });
  };
  watch_ = store_.watches.add({.key = store_.keys.group(batcher_.name()),
                               .seen = revision,
                               .on_events = on_events,
                               .on_gap = on_gap});
}

void Waits::look(std::shared_ptr<PendingCall> caller, Effect then) {
  batcher_.submit({std::move(caller), 0, true, [then = std::move(then)](TxnBuilder& txn) {
                     txn.confirm_group();
                     return then;
                   }});
}

void Waits::judge_all(const Snapshot& snapshot, Source source) {
  const auto news = snapshot.group ? news_in(*snapshot.group) : decltype(judged_){};
  // Most changes concern no waiter. Each source has its own memory, since a commit cannot tell of a removal.
  auto& judged = source == Source::commit ? judged_commit_ : judged_;
  if (std::exchange(judged, news) == news && snapshot.group && source != Source::look) return;
  for (const Pointer& wait : all()) {
    if (wait->blocked_since != 0 && snapshot.revision > wait->blocked_since)
      judge_one(*wait, snapshot, source);
  }
}

void Waits::judge_one(const Wait& wait, const Snapshot& snapshot, Source source) const {
  PendingReply<Nothing>& answer = *wait.answer;
  if (answer.answered()) return;
  if (snapshot.error) return answer.fail(snapshot.error);
  if (wait.for_name) {
    if (snapshot.group) answer.give(Nothing{});
  } else if (snapshot.group && snapshot.group->id() == wait.receipt.group()) {
    const Verdict verdict = judge(*snapshot.group, wait.receipt.ticket(), wait.fail_fast);
    if (verdict == Verdict::done) answer.give(Nothing{});
    if (verdict == Verdict::failed) {
      answer.fail(std::make_exception_ptr(report(*snapshot.group, batcher_.name(), wait.receipt.ticket())));
    }
  } else if (source != Source::commit) {
    answer.fail(Errc::removed, removed_during_wait);
  }
}

// A copy, since an answer takes its wait out of `live_`.
std::vector<Waits::Pointer> Waits::all() const {
  std::vector<Pointer> waits;
  waits.reserve(live_.size());
  for (const auto& entry : live_) waits.push_back(entry.second);
  return waits;
}

// Ending

void Waits::cancel(std::uint64_t call_id) {
  const Pointer wait = live_.at(call_id);
  if (std::exchange(wait->cancelled, true) || wait->blocked_since == 0) return;
  if (wait->for_name) return wait->answer->fail(Errc::cancelled, "the wait was cancelled");
  // The watch may lag, and a timeout must not hide a zero.
  wait->answer->start_clock();
  look(wait->answer, [this, wait](const Snapshot& snapshot) { block(wait, snapshot); });
}

void Waits::fail_all(const EtcdError& error) {
  for (const Pointer& wait : all()) wait->answer->fail(error.code, error.what());
}

void Waits::end(std::uint64_t call_id, bool released) {
  const Pointer wait = live_.extract(call_id).mapped();
  if (wait->for_name) return;
  if (wait->blocked_since != 0) --blocked_;
  const std::string& request_id = wait->answer->call().request_id;
  if (!request_id.empty() && --attempts_[request_id] == 0) attempts_.erase(request_id);
  if (!wait->announced && (request_id.empty() || wait->filed)) return;
  batcher_.submit({.keys = request_id.empty() ? 0 : 1, .build = [this, wait, released](TxnBuilder& txn) {
                     build_exit(txn, *wait, released);
                     return Effect();
                   }});
}

void Waits::build_exit(TxnBuilder& txn, const Wait& wait, bool released) {
  if (wait.announced) announce(txn);
  // The ticket begins to run out, unless another attempt, here or in another daemon, has taken it over.
  const std::string& request_id = wait.answer->call().request_id;
  const std::string key = txn.keys().receipt(txn.name(), request_id);
  const api::KeyValue* entry = request_id.empty() || attempts_.contains(request_id) ? nullptr : txn.get(key);
  if (entry != nullptr && entry->lease() == store_.leases.tickets()) {
    auto receipt = decode<stored::Receipt>(key, entry->value());
    receipt.set_released(released);
    txn.put(key, encode(receipt), txn.lease_lasting(receipt_ttl));
  }
  if (stored::Group* group = txn.find_group(); group != nullptr && wait.announced) note_use(*group);
}

}  // namespace convene::daemon::etcd
