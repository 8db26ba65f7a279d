#include "daemon/shm/waits.hpp"

#include "daemon/service/errors.hpp"
#include "daemon/service/values.hpp"
#include "shm/kinds/cond_wait.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/room_wait.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene::daemon {
namespace {

// For an object that has no slot to spare for a watcher.
constexpr std::chrono::milliseconds unwatched_poll_interval{50};
constexpr std::chrono::milliseconds renewal_check_interval{100};

Answer answer_or_wait(std::shared_ptr<PendingWait> wait) {
  return wait->poll().answer.value_or(Answer{.wait = wait});
}

}  // namespace

struct SegmentWaits::Shared : std::enable_shared_from_this<Shared> {
  // The last report of a failure. Making one reads every slot, so a crowd of waits shares it.
  struct Report {
    std::array<std::uint64_t, 3> key{};
    std::exception_ptr error{};
    std::string stored{};  // As an answer in a receipt.
  };

  Shared(SegmentWaits& its_owner, std::shared_ptr<shm::Object> visitor)
      : owner(its_owner), object(std::move(visitor)) {}
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() {
    const auto entry = owner.objects_.find(object->name());
    if (entry != owner.objects_.end() && entry->second == this) owner.objects_.erase(entry);
  }

  void keep_alive() {
    if (!user) user = shm::try_open(owner.directory_, object->name(), shm::Object::Role::user);
  }

  void count_watchers(std::size_t count) {
    watchers = count;
    if (count == 0) return watcher.reset();
    // Without a watcher the waits poll instead, and notice for themselves if the object is damaged.
    shm::ignoring_errors([&] {
      if (!watcher) watcher.emplace(*object);
      watcher->set_waiters(count);
    });
  }

  SegmentWaits& owner;
  const std::shared_ptr<shm::Object> object;
  std::shared_ptr<shm::Object> user;
  std::optional<shm::Watcher> watcher;
  std::size_t watchers = 0;  // The waits that it stands for.
  std::exception_ptr unusable;
  Report report;
};

// Most waits are over at their first poll, and so never take a slot.
class SegmentWaits::Base : public PendingWait {
 public:
  Base(Place where, std::shared_ptr<Shared> shared) : PendingWait(where), shared_(std::move(shared)) {}
  ~Base() override {
    if (watching_) shared_->count_watchers(shared_->watchers - 1);
  }

  Progress poll() final {
    if (shared_->unusable) std::rethrow_exception(shared_->unusable);
    // Read before the step, so that a wait which ended just before a removal still succeeds.
    const bool removed = object().is_removed();
    Progress progress = step();
    if (progress.answer) return progress;
    if (removed) object().check_not_removed();
    if (!std::exchange(parked_, true)) {
      if (shared_->owner.objects_.size() > max_objects) {
        std::rethrow_exception(
            limit_reached(object().name(), max_objects, "objects with remote waiters; try again later"));
      }
      park();
      progress = step();
    }
    if (watching_ && !shared_->watcher) progress.poll_again = Clock::now() + unwatched_poll_interval;
    return progress;
  }

 protected:
  virtual Progress step() = 0;
  /// After this, a change by another process touches the file.
  virtual void park() = 0;

  [[nodiscard]] shm::Object& object() const { return *shared_->object; }

  void join_watcher() {
    watching_ = true;
    shared_->count_watchers(shared_->watchers + 1);
  }

  // A truncated file reads as a count of zero.
  [[nodiscard]] bool is_over(shm::Wait& wait) const {
    const bool over = wait.poll();
    object().check_intact();
    if (!over && wait.ends_at_first_death()) object().want_early_notice();
    return over;
  }

  // A receipt that cannot be filed must not withhold an answer.
  void try_file(const ReceiptKey& key, std::string_view answer) {
    shm::ignoring_errors([&] { shared_->owner.deduplicator_.note(key, object().identity().id, answer); });
  }

  const std::shared_ptr<Shared> shared_;

 private:
  bool parked_ = false;
  bool watching_ = false;
};

class SegmentWaits::ForZero final : public Base {
 public:
  ForZero(const Call& call, const std::shared_ptr<Shared>& shared, shm::Ticket ticket, op::Wait how)
      : Base(place_of_wait(how, shared->object->identity().id, ticket.version, ticket.cleared.stamp), shared),
        key_(call),
        wait_(shm::as<shm::Group>(object()),
              {.fail_fast = how.fail_fast, .keep_going = how.keep_going, .until_failure = how.until_failure},
              ticket) {}

  void refresh_receipt() override { try_file(key_, stored_ticket()); }

 private:
  Progress step() override {
    // At the timeout, a wait that has failures and was only waiting for their cause reports them.
    const auto ends_at_timeout = [&] {
      return time_is_up && wait_.poll_by() != detail::never && wait_.poll_a_last_time();
    };
    if (!is_over(wait_) && !ends_at_timeout()) return {.poll_again = wait_.poll_by()};
    if (!wait_.failed()) {
      try_file(key_, pack(WaitState::done));
      return {Answer{}};
    }
    const Shared::Report& failure = report();
    try_file(key_, failure.stored);
    std::rethrow_exception(failure.error);
  }

  // Without its ticket on file, a repeat could miss the zero. So this may refuse the wait.
  void park() override {
    shared_->owner.deduplicator_.note(key_, object().identity().id, stored_ticket());
    shared_->keep_alive();
    join_watcher();
  }

  const Shared::Report& report() {
    Shared::Report& last = shared_->report;
    const std::array<std::uint64_t, 3> key{shm::as<shm::Group>(object()).version(),
                                           wait_.resume_ticket().cleared.stamp, wait_.gave_up()};
    if (last.key == key) return last;
    const TaskFailed failed = wait_.report();
    last = {key, std::make_exception_ptr(failed), pack(WaitState::failed)};
    // If there is no room, a repeat learns that the wait failed, but not because of whom.
    shm::ignoring_errors([&] { last.stored += shared_->owner.deduplicator_.share(pack_failures(failed)); });
    return last;
  }

  [[nodiscard]] std::string stored_ticket() const {
    return pack(WaitState::pending) + pack(wait_.resume_ticket());
  }

  const ReceiptKey key_;
  shm::GroupWait wait_;
};

// The member's lease keeps the barrier alive.
class SegmentWaits::ForPhase final : public Base {
 public:
  ForPhase(const std::shared_ptr<Shared>& shared, shm::Lease member, std::uint64_t phase)
      : Base({{shared->object->identity().id}, {phase}}, shared),
        barrier_(shm::as<shm::Barrier>(object())),
        member_(member),
        phase_(phase),
        wait_(barrier_, phase) {}

 private:
  Progress step() override {
    const bool over = is_over(wait_);
    if (over && wait_.failed()) throw wait_.report();
    // A member that may have been replaced must not take its replacement's arrival for its own.
    if (barrier_.shape().replace_within.count() != 0 && !barrier_.arrive(member_, phase_)) {
      std::rethrow_exception(lease_expired(barrier_.name()));
    }
    return over ? Progress{Answer{.replacements = barrier_.replacements_before(phase_ + 1)}} : Progress{};
  }

  void park() override { join_watcher(); }

  shm::Barrier& barrier_;
  const shm::Lease member_;
  const std::uint64_t phase_;
  shm::BarrierWait wait_;
};

// Each stands in a line of its own. The lease keeps the object alive, and the daemon itself sees it end.
class SegmentWaits::ForPredecessor final : public Base {
 public:
  ForPredecessor(const std::shared_ptr<Shared>& shared, std::string label)
      : Base({{shm::random_number()}}, shared), label_(std::move(label)) {}

 private:
  Progress step() override {
    const Deadline renewed = shm::Tasks::of(object())->predecessors_renewed(label_);
    if (renewed <= began_) return {.poll_again = Clock::now() + renewal_check_interval};
    return {.again = renewed == detail::never ? Again::as_it_was : Again::holder_lives};
  }

  void park() override {}

  const std::string label_;
  const Deadline began_ = Clock::now();
};

// Each has a slot of its own, which is its place among the local waiters.
class SegmentWaits::ForRoom final : public Base {
 public:
  ForRoom(const op::Begin& begin, const std::shared_ptr<Shared>& shared, TryBegin try_begin)
      : Base({{shared->object->identity().id,
               line_for(begin, begin.only_tries ? WaitLine::only_tries : WaitLine::room)}},
             shared),
        only_tries_(begin.only_tries),
        wait_(
            *shm::Tasks::of(object()),
            [this, try_begin = std::move(try_begin)](std::uint64_t turn) {
              return (answer_ = try_begin(shared_->object, turn)).has_value();
            },
            begin.slots, begin.label) {}

 private:
  Progress step() override {
    if (!is_over(wait_)) return {.poll_again = wait_.poll_by()};
    return {std::move(answer_)};
  }

  void park() override {
    if (only_tries_) return;
    shared_->keep_alive();
    wait_.watch(shm::Watching::daemon);
  }

  const bool only_tries_;
  std::optional<Answer> answer_;
  shm::RoomWait wait_;
};

// The lock is held only within a step. While another holds it, the call waits among the local waiters.
class SegmentWaits::ForValue final : public Base {
 public:
  ForValue(const op::Get& get, const std::shared_ptr<Shared>& shared)
      : Base({{shared->object->identity().id, get.other_than}}, shared),
        value_(shm::as<shm::ValueLock>(object())),
        get_(get) {}

 private:
  Progress step() override {
    if (!lock_ && is_unchanged()) return {};
    if (!lock_) lock_.emplace(value_, shm::ValueLock::mode);
    if (!lock_->poll()) {
      if (lock_->slot() == 0) lock_->watch(shm::Watching::daemon);
      if (!lock_->poll()) return {.poll_again = lock_->poll_by()};
    }
    value_.adopt(*lock_->found());
    Result<std::optional<Answer>> used = result_of([&] { return answer_to(get_, value_.bytes()); });
    value_.unlock(true);
    lock_.reset();
    value_.check_intact();
    if (used.index() != 0) std::rethrow_exception(std::get<1>(used));
    // Our own unlock has cleared the request to be told of commits. A wait that goes on is polled again at
    // once, which renews it.
    return {std::move(std::get<0>(used)), Clock::now()};
  }

  bool is_unchanged() {
    const auto last_commit = get_.other_than != 0 ? value_.watch_commits() : std::nullopt;
    return last_commit && digest_of(*last_commit) == get_.other_than;
  }

  void park() override {
    shared_->keep_alive();
    if (get_.other_than != 0) join_watcher();
  }

  shm::ValueLock& value_;
  const op::Get get_;
  std::optional<shm::LockWait> lock_;
};

// Each has a slot of its own, which is its place among the local waiters.
class SegmentWaits::ForSignal final : public Base {
 public:
  ForSignal(const Call& call, const std::shared_ptr<Shared>& shared)
      : Base({{shared->object->identity().id}}, shared),
        key_(call),
        wait_(shm::as<shm::CondQueue>(object())) {}

  void refresh_receipt() override { try_file(key_, {}); }

 private:
  Progress step() override {
    if (!is_over(wait_)) return {};
    wait_.consume();
    return {Answer{}};
  }

  void park() override {
    shared_->keep_alive();
    shm::arm_watcher(object(), wait_.slot(), shm::Watching::daemon);
  }

  const ReceiptKey key_;
  shm::CondWait wait_;
};

Answer SegmentWaits::wait_for_zero(const Call& call, const std::shared_ptr<shm::Object>& group,
                                   const std::optional<Receipt>& earlier) {
  const WaitState state = earlier ? unpack<WaitState>(earlier->answer) : WaitState::pending;
  if (state == WaitState::done) return {};
  if (state != WaitState::pending) {
    const auto failures =
        state == WaitState::failed ? deduplicator_.shared(earlier->answer.substr(1)) : std::nullopt;
    if (failures) throw unpack_failures(call.name, *failures);
    shm::throw_error(Errc::task_failed, call.name, "a task did not succeed; see the group's status");
  }
  const shm::Ticket ticket = earlier ? unpack<shm::Ticket>(earlier->answer.substr(1))
                                     : shm::GroupWait(shm::as<shm::Group>(*group), {}).resume_ticket();
  return answer_or_wait(
      std::make_shared<ForZero>(call, shared_for(group), ticket, std::get<op::Wait>(call.operation)));
}

Answer SegmentWaits::wait_for_phase(const std::shared_ptr<shm::Object>& barrier, shm::Lease member,
                                    std::uint64_t phase) {
  return answer_or_wait(std::make_shared<ForPhase>(shared_for(barrier), member, phase));
}

Answer SegmentWaits::wait_for_predecessor(const std::shared_ptr<shm::Object>& tasks,
                                          const std::string& label) {
  return {.wait = std::make_shared<ForPredecessor>(shared_for(tasks), label)};
}

Answer SegmentWaits::wait_for_room(const op::Begin& begin, const std::shared_ptr<shm::Object>& tasks,
                                   TryBegin try_begin) {
  return answer_or_wait(std::make_shared<ForRoom>(begin, shared_for(tasks), std::move(try_begin)));
}

Answer SegmentWaits::wait_for_value(const op::Get& get, const std::shared_ptr<shm::Object>& value) {
  return answer_or_wait(std::make_shared<ForValue>(get, shared_for(value)));
}

Answer SegmentWaits::wait_for_signal(const Call& call, const std::shared_ptr<shm::Object>& cond) {
  const auto wait = std::make_shared<ForSignal>(call, shared_for(cond));
  deduplicator_.note(ReceiptKey(call), cond->identity().id, {});
  return answer_or_wait(wait);
}

std::shared_ptr<SegmentWaits::Shared> SegmentWaits::shared_for(const std::shared_ptr<shm::Object>& object) {
  if (const auto entry = objects_.find(object->name()); entry != objects_.end()) {
    Shared& known = *entry->second;
    if (known.object->identity().id == object->identity().id && !known.unusable &&
        !known.object->is_removed()) {
      return known.shared_from_this();
    }
    check_file(object->name());  // The waits on the name's last object end at their next poll.
  }
  auto shared = std::make_shared<Shared>(*this, object);
  objects_[object->name()] = shared.get();
  return shared;
}

bool SegmentWaits::check_file(const std::string& name) {
  const auto entry = objects_.find(name);
  try {
    if (entry != objects_.end()) entry->second->object->check_file();
    return false;
  } catch (const Error& error) {
    if (error.errc() != Errc::removed) fail(name, std::current_exception());
    return true;
  }
}

void SegmentWaits::fail(const std::string& name, const std::exception_ptr& error) {
  if (const auto entry = objects_.find(name); entry != objects_.end()) entry->second->unusable = error;
}

}  // namespace convene::daemon
