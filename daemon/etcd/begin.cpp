// Start, Claim, Join and Acquire, and the line in which they wait for room.
//
// A call that must wait takes the group's version as its ticket. Each daemon keeps the tickets of its own
// callers, and writes only the lowest and their number into the group's record. A call goes ahead when there
// is room for it and for all who may be before it.
//
// The line is only for fairness: the transaction that begins a task checks the limit itself. So a daemon that
// leaves its turn unused for a second, perhaps because it is dead, can safely be passed over.

#include "daemon/etcd/calls.hpp"
#include "daemon/etcd/kinds.hpp"
#include "daemon/etcd/members.hpp"
#include "daemon/etcd/places.hpp"
#include "daemon/etcd/waits.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr std::chrono::seconds longest_unused_turn{1};

// A call's place in line. All zero for a call that has only just come.
struct Turn {
  std::uint64_t group = 0;
  i64 ticket = 0;
  // The first ticket of another daemon that is to be passed over, or -1 while that call has too little room.
  i64 overdue = 0;
};

// The calls in other daemons that may be before a ticket.
struct Ahead {
  i64 wanted = 0;            // Their room together.
  i64 first = 0;             // The lowest of their tickets,
  std::uint64_t daemon = 0;  // the daemon that has that call,
  bool fits = true;          // and whether there is room for it.
};

Ahead ahead_elsewhere(const stored::Group& group, const Keys& keys, i64 ticket) {
  Ahead ahead{.first = ticket};
  for (const stored::DaemonQueue& line : group.lines()) {
    if (line.daemon() == keys.daemon() || line.first() >= ticket) continue;
    ahead.wanted += line.count();
    if (line.first() < ahead.first)
      ahead = {ahead.wanted, line.first(), line.daemon(),
               line.first_slots() <= std::max<i64>(room_in(group), 0)};
  }
  return ahead;
}

// Grants an etcd lease, and tries to begin the task with it. A call that has a `turn` and still finds no room
// gets an answer without a lease.
CallPtr attempt(const ObjectPtr& object, const Call& call, const Turn& turn, Reply<Answer> reply);

// A call in line. Only the first of this daemon's makes attempts, one at a time.
class RoomWait final : public ObjectWait {
 public:
  RoomWait(ObjectPtr object, const Snapshot& snapshot, Call call, i64 ticket)
      : ObjectWait({{snapshot.group.value().id(), line_for(std::get<op::Begin>(call.operation))},
                    {static_cast<std::uint64_t>(ticket), 0}},
                   std::move(object), snapshot),
        call_(std::move(call)),
        slots_(std::get<op::Begin>(call_.operation).slots),
        turn_{group().id(), ticket} {
    call_.deadline = detail::never;  // A repeat with a later deadline may take this wait over.
    object_->tickets[turn_.group].add(ticket, slots_);
  }

  ~RoomWait() override {
    RoomTickets& tickets = object_->tickets.at(turn_.group);
    tickets.erase(turn_.ticket);
    if (tickets.slots.empty()) object_->tickets.erase(turn_.group);
    // This takes its job out of the queue. Should it have committed already, a repeat finds the receipt.
    if (attempt_) attempt_->fail(Errc::unavailable, "the caller has gone");
    object_->announce_waits_soon();
  }

  Progress poll() override {
    if (attempt_ && !attempt_->answered()) return {.committing = true};
    if (const auto* error = std::get_if<std::exception_ptr>(result_.get())) std::rethrow_exception(*error);
    const Answer& answer = std::get<Answer>(*result_);
    if (answer.wait) return answer.wait->poll();
    if (!answer.lease.empty()) return {answer};
    throw_if_cut_off();

    if (slots_ > 1) {
      shm::check_slots(call_.name, slots_, group().size());
      // It may have been passed over, and would then wait in vain for room that others keep taking.
      if (std::ranges::count(group().lines(), object_->store.keys.daemon(), &stored::DaemonQueue::daemon) ==
          0)
        object_->announce_waits_soon();
    }
    const i64 spare = room_in(group()) - slots_;
    if (spare < 0 || object_->tickets.at(turn_.group).slots.begin()->first != turn_.ticket) {
      turn_.overdue = 0;
      return {};
    }
    if (const Ahead ahead = ahead_elsewhere(group(), object_->store.keys, turn_.ticket);
        spare < ahead.wanted) {
      const Deadline now = object_->store.loop.now();
      const i64 overdue = ahead.fits ? ahead.first : -1;
      if (std::exchange(turn_.overdue, overdue) != overdue) pass_at_ = now + longest_unused_turn;
      // If the first fits, the call does not time out until it knows whether the room goes to that one.
      if (now < pass_at_) return {.poll_again = pass_at_, .committing = ahead.fits};
      pass_at_ = now + longest_unused_turn;
    } else {
      turn_.overdue = 0;
    }
    attempt_ = attempt(object_, call_, turn_, [object = object_, result = result_](Result<Answer> given) {
      *result = std::move(given);
      object->store.loop.post([object] { object->store.changed(object->batcher.name()); });
    });
    return {.committing = true};
  }

  // The receipt must go on naming this attempt, unless a later one has replaced it.
  void refresh_receipt() override {
    if (call_.request_id.empty() || !is_time_to_refile()) return;
    const auto build = [id = call_.request_id, ticket = turn_.ticket](TxnBuilder& txn) {
      const std::string key = txn.keys().receipt(txn.name(), id);
      const api::KeyValue* entry = txn.get(key);
      if (entry != nullptr && decode<stored::Receipt>(key, entry->value()).in_line() == ticket) {
        txn.put(key, entry->value(), txn.lease_lasting(receipt_ttl));
      }
      return Effect();
    };
    object_->batcher.submit({.keys = 1, .build = build});
  }

 private:
  Call call_;
  const i64 slots_;
  Turn turn_;
  Deadline pass_at_{};  // When `turn_.overdue` has had its time.
  CallPtr attempt_;
  const std::shared_ptr<Result<Answer>> result_ = std::make_shared<Result<Answer>>();  // Of the last attempt.
};

// For a call that only tries and has found every slot taken. It lasts until the call's timeout is reported.
struct NoRoom final : PendingWait {
  explicit NoRoom(std::uint64_t group) : PendingWait({{group, WaitLine::only_tries}, {}}) {}
  Progress poll() override { return {}; }
};

Effect begin_task(TxnBuilder& txn, const CallPtr& caller, const CallReceipt& filed, const Place& place,
                  const api::LeaseGrantResponse& lease) {
  const auto& begin = std::get<op::Begin>(caller->call.operation);
  stored::Group& group = txn.group();
  place.take();
  stored::Task task;
  task.set_group(group.id());
  task.set_label(begin.label);
  task.set_named(place.named);
  task.set_address(begin.address);
  task.set_since(std::time(nullptr));
  stored::Receipt receipt = filed.blank();
  receipt.set_lease(lease.id());
  receipt.set_ttl_s(lease.ttl());
  if (begin.kind == Kind::semaphore) {
    receipt.set_token(grant_permit(group, task, begin.slots));
    receipt.set_slot(task.slot());
    *receipt.mutable_more_slots() = task.more_slots();
  }
  if (begin.slots > 1) {
    use_format(group, 3);
    use_format(task, 3);
    use_format(receipt, 3);
  }
  if (begin.kind == Kind::barrier) {
    group.set_last_join_ns(unix_time_ns());
    receipt.set_phase(group.phase());
    receipt.set_replacements(group.phase_replacements());
  }
  const Token token{lease.id(), txn.name()};
  index_holder(txn, token, task, true);
  const std::string key = txn.keys().task(token);
  txn.put(key, encode(task));
  txn.put(Keys::lease_key(key), {}, lease.id());
  filed.file(receipt);
  return answer_from(receipt, caller);
}

// The receipt names the latest attempt of the call. So one that was left behind in another daemon, whose
// caller no longer listens, does not take the lease. A call that only tries needs a place in line if there is
// room, since those ahead of it may be dead.
Effect join_line(TxnBuilder& txn, const CallPtr& caller, const CallReceipt& filed) {
  const i64 ticket = txn.group().version();
  stored::Receipt receipt = filed.blank();
  use_format(receipt, 2);
  receipt.set_in_line(ticket);
  filed.file(receipt);
  const auto& begin = std::get<op::Begin>(caller->call.operation);
  if (begin.only_tries && room_in(txn.group()) < begin.slots)
    return answer_with(caller, Answer{.wait = std::make_shared<NoRoom>(receipt.group())});
  if (begin.slots > 1) use_format(txn.group(), 3);
  txn.new_tickets.add(ticket, begin.slots);
  return begin_waiting<RoomWait>(txn, caller, caller->call, ticket);
}

// Takes another daemon's calls out of the line if the first of them has left its turn unused. A call for
// which there is too little room has no turn to use, so it stays for as long as its daemon's lease does.
void pass_over_the_absent(TxnBuilder& txn, const Turn& turn) {
  stored::Group& group = txn.group();
  const Ahead ahead = ahead_elsewhere(group, txn.keys(), turn.ticket != 0 ? turn.ticket : group.version());
  const bool gone = !ahead.fits && txn.get(txn.keys().waiting_in(ahead.daemon, txn.name())) == nullptr;
  auto& lines = *group.mutable_lines();
  const auto absent =
      std::ranges::find(lines, gone ? ahead.first : turn.overdue, &stored::DaemonQueue::first);
  if (absent != lines.end()) lines.erase(absent);
}

// What the calls before this one want.
i64 wanted_before(TxnBuilder& txn, const OpenObject& object, const Turn& turn) {
  const stored::Group& group = txn.group();
  if (turn.ticket != 0) return ahead_elsewhere(group, txn.keys(), turn.ticket).wanted;
  return ahead_elsewhere(group, txn.keys(), group.version()).wanted + object.own_line(txn).count();
}

Effect build_begin(TxnBuilder& txn, const CallPtr& caller, const Turn& turn,
                   const api::LeaseGrantResponse& lease) {
  const auto& begin = std::get<op::Begin>(caller->call.operation);
  const CallReceipt filed(txn, caller->call);
  if (filed.first() && filed.first()->in_line() == 0) {
    const std::string task = txn.keys().task({filed.first()->lease(), txn.name()});
    if (begin.kind == Kind::semaphore && txn.get(Keys::lease_key(task)) == nullptr) {
      std::rethrow_exception(permit_has_ended(txn.name()));
    }
    return answer_from(*filed.first(), caller);
  }
  if (turn.ticket != 0 && filed.blank().group() != turn.group) {
    std::rethrow_exception(removed_during_wait(txn.name()));
  }
  if (turn.ticket != 0 && filed.first() && filed.first()->in_line() != turn.ticket)
    std::rethrow_exception(displaced_by_repeat(txn.name()));

  stored::Group& group = txn.group();
  require_kind(group, txn.name(), begin.kind);
  if (begin.slots != 1) shm::check_slots(txn.name(), begin.slots, group.size());
  std::optional<Place> place = place_of_label(txn, begin);
  const bool may_have_predecessor = !place && !begin.holder_lives && turn.ticket == 0;
  if (!place) place = any_place(txn, begin);
  const std::string holders = may_have_predecessor ? find_predecessors(txn, begin.label, !place) : "";
  if (!holders.empty()) {
    return [caller, holders](const Snapshot& snapshot) {
      caller->give(Answer{.wait = wait_for_predecessor(caller->object, holders, snapshot.revision)});
    };
  }
  // A task that takes up the room may yet leave a vacancy.
  if (!place && (group.replace_within_ns() == 0 || room_in(group) > 0)) {
    return fail_with_missing(
        caller, group, [name = txn.name(), kind = begin.kind, label = begin.label](const auto& missing) {
          shm::throw_nothing_to_claim(name, kind, label, missing.names());
        });
  }

  pass_over_the_absent(txn, turn);
  if (place && room_in(group) - begin.slots >= wanted_before(txn, *caller->object, turn))
    return begin_task(txn, caller, filed, *place, lease);
  if (turn.ticket == 0) return join_line(txn, caller, filed);
  caller->object->announce_waits(txn);  // Others may have passed this daemon over.
  return answer_with(caller, Answer{});
}

Async<> grant_and_submit(ObjectPtr object, CallPtr caller, Turn turn, std::shared_ptr<Token> token) {
  const auto ttl = std::chrono::ceil<std::chrono::seconds>(std::get<op::Begin>(caller->call.operation).ttl);
  try {
    const api::LeaseGrantResponse lease = co_await object->store.client.grant(ttl);
    token->lease = lease.id();
    if (caller->answered()) co_return object->store.client.revoke(lease.id());
    object->batcher.submit({.caller = caller,
                            .keys = Job::task_keys,
                            .repeatable = !caller->call.request_id.empty(),
                            .build = [=](TxnBuilder& txn) { return build_begin(txn, caller, turn, lease); }});
  } catch (const EtcdError& error) {
    caller->fail(error.code, error.what());
  }
}

CallPtr attempt(const ObjectPtr& object, const Call& call, const Turn& turn, Reply<Answer> reply) {
  const auto token = std::make_shared<Token>(Token{0, call.name});
  // After `unavailable` the transaction may still have committed, so the lease may be a task's.
  const auto on_result = [object, token, reply = std::move(reply)](Result<Answer> result) {
    const bool in_doubt = errc_of(result) == Errc::unavailable;
    const bool used = result.index() == 0 && std::get<Answer>(result).lease == token->text();
    if (!in_doubt && !used && token->lease != 0) object->store.client.revoke(token->lease);
    if (in_doubt && token->lease != 0) object->announce_waits_soon();
    reply(std::move(result));
  };
  auto caller = std::make_shared<PendingCall>(object->store.loop, object, call, on_result);
  object->store.loop.spawn(grant_and_submit(object, caller, turn, token));
  return caller;
}

}  // namespace

void submit_begin(const ObjectPtr& object, const Call& call, Reply<Answer> reply) {
  attempt(object, call, {}, std::move(reply));
}

}  // namespace convene::daemon::etcd
