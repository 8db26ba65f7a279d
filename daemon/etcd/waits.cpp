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

Waits::Waits(Store& store, Desk& desk) : store_(store), desk_(desk) {
  desk_.on_commit = [this](const Sight& sight) {
    std::erase_if(overtaking_, [&](const Sight& event) { return event.revision <= sight.revision; });
    judge_all(sight, Source::commit);
  };
}

// Beginning

Waits::Pointer Waits::admit(const Call& call, Reply<Nothing> reply) {
  auto wait = std::make_shared<Wait>();
  wait->answer = std::make_shared<Answer<Nothing>>(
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
  desk_.submit({wait->answer, repeatable ? 1 : 0, repeatable,
                [this, wait](Draft& draft) { return draft_entry(draft, wait); }});
}

void Waits::await_name(const Call& call, Reply<Nothing> reply) {
  const Pointer wait = admit(call, std::move(reply));
  wait->for_name = true;
  look(wait->answer, [this, wait](const Sight& sight) { block(wait, sight); });
}

Effect Waits::draft_entry(Draft& draft, const Pointer& wait) {
  const Receipts receipts(draft, wait->answer->call());
  stored::Receipt receipt = receipts.first().value_or(receipts.blank());
  if (receipt.released()) return [wait](const Sight&) { wait->answer->give(Nothing{}); };
  if (receipts.first() && receipt.group() != receipts.blank().group()) {
    shm::throw_error(Errc::removed, draft.name(), removed_during_wait);
  }
  if (!receipts.first()) *receipt.mutable_ticket() = enter(draft.group());

  const Verdict verdict = judge(draft.group(), receipt.ticket(), wait->fail_fast);
  if (verdict == Verdict::pending) {
    receipts.file(receipt, store_.leases.tickets());
    wait->announced = true;
    ++draft.new_waiters;
    announce(draft);
  } else {
    receipt.set_released(verdict == Verdict::done);
    receipts.file(receipt);
  }
  return [this, wait, receipt, verdict](const Sight& sight) {
    wait->receipt = receipt;
    wait->filed = verdict != Verdict::pending;
    if (receipt.released()) wait->answer->give(Nothing{});
    block(wait, sight);
  };
}

void Waits::block(const Pointer& wait, const Sight& sight) {
  judge_one(*wait, sight, Source::look);
  for (const Sight& event : overtaking_) judge_one(*wait, event, Source::watch);
  if (wait->cancelled) wait->answer->fail(Errc::cancelled, "the wait was cancelled");
  if (wait->answer->answered()) return;
  wait->answer->stop_clock();
  wait->blocked_since = sight.revision;
  if (!wait->for_name && blocked_++ == 0) blocked_from_ = std::time(nullptr);
  watch_from(sight.revision);
}

void Waits::announce(Draft& draft) const {
  const std::string key = draft.keys().waiting_here(draft.name());
  if (blocked_ + draft.new_waiters == 0) return draft.erase(key);
  stored::Waiting waiting;
  waiting.set_count(blocked_ + draft.new_waiters);
  waiting.set_pid(getpid());
  waiting.set_since(blocked_ > 0 ? blocked_from_ : std::time(nullptr));
  draft.put(key, encode(waiting), draft.own_lease(store_.leases.presence()));
}

void Waits::refile_tickets() {
  for (const Pointer& wait : all()) {
    if (wait->for_name || wait->blocked_since == 0 || wait->answer->call().request_id.empty()) continue;
    desk_.submit({.keys = 1, .draft = [this, wait](Draft& draft) {
                    const stored::Group* group = draft.find_group();
                    if (!wait->answer->answered() && group != nullptr &&
                        group->id() == wait->receipt.group()) {
                      draft.put(draft.keys().receipt(draft.name(), wait->answer->call().request_id),
                                encode(wait->receipt), draft.own_lease(store_.leases.tickets()));
                    }
                    return Effect();
                  }});
  }
}

// Judging

void Waits::watch_from(i64 revision) {
  if (watch_ != 0) return;
  const auto on_events = [this](const api::WatchResponse& response) {
    if (!desk_.busy()) overtaking_.clear();
    for (const api::Event& event : response.events()) {
      const bool deleted = event.type() == api::Event::DELETE;
      const Sight sight = Sight::of(deleted ? nullptr : &event.kv(), event.kv().mod_revision());
      desk_.learn(sight);
      if (desk_.busy()) overtaking_.push_back(sight);
      judge_all(sight, Source::watch);
    }
  };
  const auto on_gap = [this] {
    watch_ = 0;
    look(nullptr, [this](const Sight& sight) {
      judge_all(sight, Source::look);
      watch_from(sight.revision);
    });
  };
  watch_ = store_.watches.add(
      {.key = store_.keys.group(desk_.name()), .seen = revision, .on_events = on_events, .on_gap = on_gap});
}

void Waits::look(std::shared_ptr<Caller> caller, Effect then) {
  desk_.submit({std::move(caller), 0, true, [then = std::move(then)](Draft& draft) {
                  draft.confirm_group();
                  return then;
                }});
}

void Waits::judge_all(const Sight& sight, Source source) {
  const auto news = sight.group ? news_in(*sight.group) : decltype(judged_){};
  // Most changes concern no waiter. Each source has its own memory, since a commit cannot tell of a removal.
  auto& judged = source == Source::commit ? judged_commit_ : judged_;
  if (std::exchange(judged, news) == news && sight.group && source != Source::look) return;
  for (const Pointer& wait : all()) {
    if (wait->blocked_since != 0 && sight.revision > wait->blocked_since) judge_one(*wait, sight, source);
  }
}

void Waits::judge_one(const Wait& wait, const Sight& sight, Source source) const {
  Answer<Nothing>& answer = *wait.answer;
  if (answer.answered()) return;
  if (sight.error) return answer.fail(sight.error);
  if (wait.for_name) {
    if (sight.group) answer.give(Nothing{});
  } else if (sight.group && sight.group->id() == wait.receipt.group()) {
    const Verdict verdict = judge(*sight.group, wait.receipt.ticket(), wait.fail_fast);
    if (verdict == Verdict::done) answer.give(Nothing{});
    if (verdict == Verdict::failed) {
      answer.fail(std::make_exception_ptr(report(*sight.group, desk_.name(), wait.receipt.ticket())));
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
  look(wait->answer, [this, wait](const Sight& sight) { block(wait, sight); });
}

void Waits::fail_all(const Trouble& trouble) {
  for (const Pointer& wait : all()) wait->answer->fail(trouble.code, trouble.what());
}

void Waits::end(std::uint64_t call_id, bool released) {
  const Pointer wait = live_.extract(call_id).mapped();
  if (wait->for_name) return;
  if (wait->blocked_since != 0) --blocked_;
  const std::string& request_id = wait->answer->call().request_id;
  if (!request_id.empty() && --attempts_[request_id] == 0) attempts_.erase(request_id);
  if (!wait->announced && (request_id.empty() || wait->filed)) return;
  desk_.submit({.keys = request_id.empty() ? 0 : 1, .draft = [this, wait, released](Draft& draft) {
                  draft_exit(draft, *wait, released);
                  return Effect();
                }});
}

void Waits::draft_exit(Draft& draft, const Wait& wait, bool released) {
  if (wait.announced) announce(draft);
  // The ticket begins to run out, unless another attempt, here or in another daemon, has taken it over.
  const std::string& request_id = wait.answer->call().request_id;
  const std::string key = draft.keys().receipt(draft.name(), request_id);
  const api::KeyValue* entry =
      request_id.empty() || attempts_.contains(request_id) ? nullptr : draft.get(key);
  if (entry != nullptr && entry->lease() == store_.leases.tickets()) {
    auto receipt = decode<stored::Receipt>(key, entry->value());
    receipt.set_released(released);
    draft.put(key, encode(receipt), draft.lease_lasting(receipt_ttl));
  }
  if (stored::Group* group = draft.find_group(); group != nullptr && wait.announced) note_use(*group);
}

}  // namespace convene::daemon::etcd
