#include "daemon/shm/operations.hpp"

#include "daemon/service/values.hpp"
#include "shm/kinds/cond_queue.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/semaphore.hpp"
#include "shm/kinds/table.hpp"
#include "shm/owner/processes.hpp"

namespace convene::daemon {
namespace {

using Use = ObjectCache::Use;

shm::Blueprint blueprint_of(const std::string& name, const op::Create& create) {
  if (create.kind == Kind::barrier) return shm::Barrier::blueprint(name, create.size, create.members);
  if (create.kind == Kind::semaphore) return shm::Semaphore::blueprint(name, create.size);
  if (create.kind == Kind::cond) return shm::CondQueue::blueprint;
  if (create.kind == Kind::shared) {
    return shm::ValueLock::blueprint(static_cast<shm::u32>(create.value.size()), create.alignment,
                                     create.value.data());
  }
  return shm::Group::blueprint(name, create.count, create.members,
                               create.size != 0 ? std::optional(create.size) : std::nullopt);
}

// Returns `was_live`. A lease that has only just run out is recorded as lost before its holder hears so,
// since a daemon that restarts would otherwise extend it after all.
bool confirm(shm::Tasks& tasks, shm::Lease lease, bool was_live) {
  tasks.check_intact();
  if (!was_live) tasks.recover_lease(lease);
  return was_live;
}

// Where a barrier's member begins.
struct FirstPhase {
  std::int64_t phase;
  std::int64_t replacements;
};

// A Begin's answer in its receipt is the lease. A NUL may follow, and then a replacement's FirstPhase, or
// a permit's slot for a daemon of version 0.2.
std::string pack_lease(const shm::Tasks& tasks, const shm::Effect& effect) {
  const std::string lease = LeaseToken{tasks.identity().id, effect.lease(), tasks.name()}.text();
  if (const auto* barrier = dynamic_cast<const shm::Barrier*>(&tasks);
      barrier != nullptr && barrier->phases() != 0) {
    const shm::u64 phase = barrier->phases();
    return lease + '\0' +
           pack(FirstPhase{static_cast<std::int64_t>(phase), barrier->replacements_before(phase)});
  }
  return tasks.kind() == Kind::semaphore ? lease + '\0' + pack(shm::Semaphore::number_of(effect)) : lease;
}

// A permit needs its `object`, and must not have ended.
Answer unpack_lease(std::string_view stored, const op::Begin& begin, shm::Object* object) {
  const std::chrono::nanoseconds ttl = begin.ttl;
  const std::string_view lease = stored.substr(0, stored.find('\0'));
  if (lease == stored) return {.lease = std::string(lease), .ttl = ttl};
  if (begin.kind == Kind::barrier) {
    const auto first = unpack<FirstPhase>(stored.substr(lease.size() + 1));
    return {
        .lease = std::string(lease), .ttl = ttl, .phase = first.phase, .replacements = first.replacements};
  }
  auto& semaphore = shm::as<shm::Semaphore>(*object);
  const shm::Lease permit = LeaseToken::parse(lease).lease;
  return {.lease = std::string(lease),
          .ttl = ttl,
          .slots = semaphore.numbers_in(permit.slot),
          .token = semaphore.token_at(permit.version)};
}

}  // namespace

// One attempt at a call that commits one change to an object. Unless it is a repeat, make the change with
// `receipt`, and then `commit`.
class SegmentOperations::Attempt {
 public:
  Attempt(SegmentOperations& owner, const Call& call, std::shared_ptr<shm::Object> found)
      : key_(call),
        object_(std::move(found)),
        first_(owner.deduplicator_.first_attempt(call, key_, id_of(object_))),
        change_(owner.deduplicator_, key_, call.name) {
    if (!first_ && !object_) shm::throw_not_found(owner.directory_, call.name);
  }

  /// The answer in the first attempt's receipt.
  [[nodiscard]] std::optional<std::string_view> repeat() const {
    return first_ ? std::optional(first_->answer) : std::nullopt;
  }

  [[nodiscard]] shm::Object& object() const { return *object_; }
  [[nodiscard]] shm::Group& group() const { return shm::as<shm::Group>(*object_); }

  /// Drafts `answer_to(effect)` before each attempt at the swap.
  template <class AnswerTo>
  [[nodiscard]] shm::BeforeSwap receipt(AnswerTo answer_to) const {
    if (!key_.key) return {};
    return [this, answer_to](const shm::Effect& effect) {
      change_.draft({.object = id_of(object_), .version = effect.version, .answer = answer_to(effect)});
    };
  }

  /// The same for a kind whose changes have no versions.
  void draft(std::string_view answer) const {
    change_.draft({.object = id_of(object_), .version = 1, .answer = answer});
  }

  void commit() const {
    object_->check_intact();
    change_.commit();
  }

 private:
  const ReceiptKey key_;
  const std::shared_ptr<shm::Object> object_;
  const std::optional<Receipt> first_;
  const Deduplicator::Change change_;
};

template <class Change>
Answer SegmentOperations::change_count(const Call& call, Change change) {
  const Attempt attempt(*this, call, objects_.find(call.name));
  if (const auto first = attempt.repeat()) return {.count = unpack<std::int64_t>(*first)};
  const std::int64_t count =
      change(attempt.group(), attempt.receipt([](const shm::Effect& effect) { return pack(effect.count); }));
  attempt.commit();
  return {.count = count};
}

Answer SegmentOperations::apply(const Call& call, const op::Add& add) {
  return change_count(call, [&](auto& group, const auto& receipt) { return group.add(add.delta, receipt); });
}

Answer SegmentOperations::apply(const Call& call, const op::Expect& expect) {
  return change_count(call,
                      [&](auto& group, const auto& receipt) { return group.expect(expect.label, receipt); });
}

Answer SegmentOperations::apply(const Call& call, const op::Resize& resize) {
  const Attempt attempt(*this, call, objects_.find(call.name));
  if (attempt.repeat()) return {};
  shm::Object& object = attempt.object();
  if (resize.kind) shm::check_shape(call.name, object.shape(), {*resize.kind});
  shm::check_resize(call.name, object.shape(), resize.size);
  shm::Tasks::of(object)->resize(resize.size,
                                 attempt.receipt([](const shm::Effect&) { return std::string_view(); }));
  attempt.commit();
  return {};
}

Answer SegmentOperations::apply(const Call& call, const op::ClearFailures& /*clear*/) {
  const Attempt attempt(*this, call, objects_.find(call.name));
  if (const auto first = attempt.repeat()) return {.failures = unpack_failures(call.name, *first).failures()};
  shm::Group& group = attempt.group();
  if (!is_large(group)) group.recover(shm::Search::blockers);
  // A wait may have reported that task, so the clear that follows must take it. Clients repeat the call.
  if (group.dying_task() != 0) {
    shm::throw_error(Errc::unavailable, call.name,
                     "a dead task is not on record yet, since its process is still being freed; try again");
  }
  std::vector<Failure> cleared;
  group.clear(attempt.receipt([&](const shm::Effect&) { return pack_failures(cleared); }), &cleared);
  attempt.commit();
  return {.failures = std::move(cleared)};
}

Answer SegmentOperations::apply(const Call& call, const op::Wait& /*wait*/) {
  const std::shared_ptr<shm::Object> group = objects_.find(call.name);
  const std::optional<Receipt> first = deduplicator_.first_attempt(call, ReceiptKey(call), id_of(group));
  if (!first && !group) shm::throw_not_found(directory_, call.name);
  return waits_.wait_for_zero(call, group, first);
}

// Leases

Answer SegmentOperations::apply(const Call& call, const op::Begin& begin) {
  const std::shared_ptr<shm::Object> object = objects_.find(call.name);
  if (std::optional<Answer> begun = try_begin(call, object, 0)) return std::move(*begun);
  Call in_line = call;
  std::get<op::Begin>(in_line.operation).holder_lives = true;  // That has been checked.
  return waits_.wait_for_room(
      begin, object, [this, in_line](const std::shared_ptr<shm::Object>& tasks, std::uint64_t place) {
        return try_begin(in_line, tasks, place);
      });
}

std::optional<Answer> SegmentOperations::try_begin(const Call& call,
                                                   const std::shared_ptr<shm::Object>& object,
                                                   std::uint64_t place) {
  const auto& begin = std::get<op::Begin>(call.operation);
  const Attempt attempt(*this, call, object);
  if (const auto first = attempt.repeat()) {
    if (begin.kind == Kind::semaphore) {
      const LeaseToken token = LeaseToken::parse(first->substr(0, first->find('\0')));
      if (id_of(object) != token.object || !renew(*object, token.lease))
        std::rethrow_exception(permit_has_ended(call.name));
    }
    return unpack_lease(*first, begin, object.get());
  }
  shm::check_shape(call.name, object->shape(), {begin.kind});
  shm::Tasks& tasks = *shm::Tasks::of(*object);
  if (!begin.holder_lives && tasks.predecessors_renewed(begin.label) != detail::never) {
    return waits_.wait_for_predecessor(object, begin.label);
  }
  const shm::NewTask task{.source = begin.claim ? shm::Source::claim : shm::Source::start,
                          .label = begin.label,
                          .lease = {{begin.address, begin.ttl}},
                          .units = begin.slots};
  const auto answer_to = [&](const shm::Effect& effect) { return pack_lease(tasks, effect); };
  const std::optional<shm::Effect> begun = tasks.try_begin(task, attempt.receipt(answer_to), place);
  if (!begun) return std::nullopt;
  attempt.commit();
  monitor_.visit_soon(call.name);
  return unpack_lease(answer_to(*begun), begin, object.get());
}

Answer SegmentOperations::apply(const Call& call, const op::Attach& attach) {
  const LeaseToken token = LeaseToken::parse(attach.lease);
  const std::shared_ptr<shm::Object> object = find_holder(token);
  if (object && object->kind() == Kind::semaphore) throw_permit_not_attachable(call.name);
  if (!object || !renew(*object, token.lease)) std::rethrow_exception(lease_expired(call.name));
  attempts_[attach.lease] = std::max(attempts_[attach.lease], attach.attempt);
  return {};
}

Answer SegmentOperations::apply(const Call& call, const op::Detach& detach) {
  const auto latest = attempts_.find(detach.lease);
  if (latest == attempts_.end() || latest->second > detach.attempt) return {};
  attempts_.erase(latest);
  const LeaseToken token = LeaseToken::parse(detach.lease);
  if (const std::shared_ptr<shm::Object> object = find_holder(token))
    shm::Tasks::of(*object)->expire(token.lease);
  monitor_.visit_soon(call.name);  // The linger may begin, or a vacancy's time.
  return {};
}

Answer SegmentOperations::apply(const Call& call, const op::Finish& finish) {
  const LeaseToken token = LeaseToken::parse(finish.lease);
  if (deduplicator_.first_attempt(call, ReceiptKey(call), token.object)) return {};
  const std::shared_ptr<shm::Object> object = find_holder(token);
  if (!object) std::rethrow_exception(lease_expired(call.name));
  shm::Tasks& tasks = finish.drop ? shm::as<shm::Barrier>(*object) : *shm::Tasks::of(*object);
  const Attempt attempt(*this, call, object);
  const bool finished = tasks.finish(token.lease, finish.failure_on(tasks.kind()),
                                     attempt.receipt([](const shm::Effect&) { return std::string_view(); }));
  if (!confirm(tasks, token.lease, finished)) std::rethrow_exception(lease_expired(call.name));
  attempt.commit();
  monitor_.visit_soon(call.name);  // The linger may begin.
  return {};
}

Answer SegmentOperations::apply(const Call& call, const op::Arrive& arrive) {
  const LeaseToken token = LeaseToken::parse(arrive.lease);
  const std::shared_ptr<shm::Object> object = find_holder(token);
  if (!object) std::rethrow_exception(lease_expired(call.name));
  shm::Barrier& barrier = shm::as<shm::Barrier>(*object);
  const auto phase = static_cast<std::uint64_t>(arrive.phase);
  const bool is_member = confirm(barrier, token.lease, barrier.arrive(token.lease, phase));
  Answer answer = waits_.wait_for_phase(object, token.lease, phase);
  if (answer.wait && !is_member) std::rethrow_exception(lease_expired(call.name));
  return answer;
}

std::shared_ptr<shm::Object> SegmentOperations::find_holder(const LeaseToken& token) {
  std::shared_ptr<shm::Object> object = objects_.find(token.name, Use::by_lease);
  return object && id_of(object) == token.object && shm::Tasks::of(*object) != nullptr ? object : nullptr;
}

bool SegmentOperations::renew(shm::Object& object, shm::Lease lease) {
  shm::Tasks& tasks = *shm::Tasks::of(object);
  return confirm(tasks, lease, tasks.renew(lease));
}

// Values and Conds

Answer SegmentOperations::apply(const Call& call, const op::Get& get) {
  const std::shared_ptr<shm::Object> object = objects_.find(call.name);
  if (!object) shm::throw_not_found(directory_, call.name);
  check_value(call.name, object->shape(), get.size, get.alignment);
  return waits_.wait_for_value(get, object);
}

// A lock that is held counts as a conflict. So every attempt is decided at once, and has a receipt.
Answer SegmentOperations::apply(const Call& call, const op::Set& set) {
  const Attempt attempt(*this, call, objects_.find(call.name));
  if (const auto first = attempt.repeat()) return {.stored = unpack<bool>(*first)};
  check_value(call.name, attempt.object().shape(), set.value.size(), 0);
  auto& value = shm::as<shm::ValueLock>(attempt.object());
  shm::LockWait lock(value, shm::ValueLock::mode);
  const auto unlock = [](shm::ValueLock* held) { held->unlock(true); };
  const std::unique_ptr<shm::ValueLock, decltype(unlock)> held(lock.glance() ? &value : nullptr);
  if (held) value.adopt(*lock.found());
  value.check_not_removed();
  const bool stored = held && may_replace(set, value.bytes());
  attempt.draft(pack(stored));
  if (stored) value.commit(set.value);
  attempt.commit();
  return {.stored = stored};
}

Answer SegmentOperations::apply(const Call& call, const op::Signal& signal) {
  const Attempt attempt(*this, call, objects_.find(call.name));
  if (attempt.repeat()) return {};
  auto& cond = shm::as<shm::CondQueue>(attempt.object());
  attempt.draft({});
  signal.all ? cond.broadcast() : cond.signal();
  attempt.commit();
  return {};
}

Answer SegmentOperations::apply(const Call& call, const op::AwaitSignal& /*await*/) {
  const std::shared_ptr<shm::Object> cond = objects_.find(call.name);
  return Attempt(*this, call, cond).repeat() ? Answer{} : waits_.wait_for_signal(call, cond);
}

// Making and removing

Answer SegmentOperations::apply(const Call& call, const op::Create& create) {
  const ReceiptKey key(call);
  shm::Blueprint blueprint = blueprint_of(call.name, create);
  blueprint.replace_within = create.replace_within;
  blueprint.identity.id = shm::random_number() | 1;
  // It goes round again only if others make or end the object between our look and our try.
  for (int tries = 0; tries < 100; ++tries) {
    const auto existing = objects_.find(call.name, create.exist_ok ? Use::prolonging : Use::looking);
    if (const auto first = deduplicator_.first_attempt(call, key, id_of(existing))) {
      return {.name = std::string(first->answer)};
    }
    if (existing && create.kind == Kind::barrier && end_if_over(call.name, create)) continue;
    if (existing && create.exist_ok) {
      shm::check_shape(call.name, existing->shape(), shm::shape_of(blueprint));
      deduplicator_.note(key, id_of(existing), call.name);
      return {.name = call.name};
    }
    if (!existing && create.refusal) std::rethrow_exception(create.refusal);
    if (!create.refusal && try_make(call, key, blueprint, create.linger)) return {.name = call.name};
    if (!create.exist_ok) break;
  }
  shm::throw_already_exists(directory_, call.name);
}

bool SegmentOperations::end_if_over(const std::string& name, const op::Create& create) {
  using Intent = shm::Opener::Intent;
  const shm::Opener opener{
      create.exist_ok ? Intent::open_or_create : Intent::create,
      create.process_age.count() == 0 ? UINT64_MAX : shm::Moment::ago(create.process_age)};
  if (shm::try_open(directory_, name, shm::Object::Role::visitor, opener)) return false;
  objects_.forget(name);
  monitor_.note_removal(name);
  return true;
}

bool SegmentOperations::try_make(const Call& call, const ReceiptKey& key, const shm::Blueprint& blueprint,
                                 std::chrono::nanoseconds linger) {
  const Deduplicator::Change change(deduplicator_, key, call.name);
  change.draft({.object = blueprint.identity.id, .effect = Receipt::Effect::made, .answer = call.name});
  // The file takes the permissions of the directory, so read those afresh.
  const shm::Directory directory = shm::Directory::find(directory_.path());
  if (!shm::try_create(directory, call.name, blueprint, linger, shm::Patience::brief)) return false;
  change.commit();
  monitor_.visit_soon(call.name);
  return true;
}

Answer SegmentOperations::apply(const Call& call, const op::Remove& /*remove*/) {
  const ReceiptKey key(call);
  const std::shared_ptr<shm::Object> object = objects_.find(call.name, Use::looking);
  if (deduplicator_.first_attempt(call, key, id_of(object))) return {};
  if (!object) shm::throw_not_found(directory_, call.name);
  const Deduplicator::Change change(deduplicator_, key, call.name);
  change.draft({.object = id_of(object), .effect = Receipt::Effect::removed});
  shm::remove(*object);
  change.commit();
  objects_.forget(call.name);
  monitor_.note_removal(call.name);
  return {};
}

}  // namespace convene::daemon
