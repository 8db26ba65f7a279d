#include <convene/poller.hpp>

#include "client/local/access.hpp"
#include "client/local/children.hpp"
#include "shm/kinds/barrier.hpp"
#include "shm/kinds/cond_wait.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/mutex_lock.hpp"
#include "shm/kinds/queue/waits.hpp"
#include "shm/kinds/room_wait.hpp"
#include "shm/kinds/semaphore.hpp"
#include "shm/kinds/value_lock.hpp"
#include "shm/wait/wait_set.hpp"

namespace convene {
namespace {

using detail::Access;
using detail::object_of;
using Job = shm::WaitSet::Job;
using detail::ObjectPtr;

// A group's other lanes are the ways to wait for its zero. Each size of request has a lane from here on,
// since a shrink refuses the larger ones out of turn.
constexpr shm::WaitSet::Lane room_lane = 8;

// The job for a wait that `begin` makes. When that is over, `conclude` gets it and returns the result or
// throws the error; then the wait is destroyed, and `deliver` gets them.
template <class Begin, class Conclude, class Deliver>
Job job_for(ObjectPtr object, const PollOptions& how, Begin begin, Conclude conclude, Deliver deliver) {
  using OfKind = typename std::invoke_result_t<Begin>::element_type;
  auto finish = [conclude, deliver = std::move(deliver)](
                    std::unique_ptr<shm::Wait> wait, std::exception_ptr error, shm::SharedFailure& shared) {
    std::invoke_result_t<Conclude, OfKind&> result{};
    try {
      if (wait) result = conclude(static_cast<OfKind&>(*wait));
    } catch (const TaskFailed& report) {
      error = shared.exception_for(report);
    } catch (const Error&) {
      error = std::current_exception();
    }
    wait.reset();
    deliver(std::move(error), std::move(result));
  };
  return {.object = std::move(object),
          .begin = std::move(begin),
          .deadline = detail::deadline_after(how.timeout),
          .stop = how.stop,
          .cancelled = how.cancelled,
          .finish = std::move(finish)};
}

struct NoResult {};

auto without_result(Poller::Callback callback) {
  return [callback = std::move(callback)](std::exception_ptr error, NoResult) { callback(std::move(error)); };
}

template <class Callback>
void check_callback(const Callback& callback) {
  if (!callback)
    throw Error(Errc::invalid_argument, "the callback is empty; give one that takes the wait's result");
}

// A wait on a group that then gives the group's spawned children a moment to exit, as the blocking form does,
// so that the report can say how they ended.
class GroupAndChildrenWait final : public shm::Wait {
 public:
  GroupAndChildrenWait(shm::Group& group, const WaitOptions& how) : Wait(group), group_wait_(group, how) {}

  bool poll() override {
    if (over_at_ == detail::never) {
      if (!group_wait_.poll()) return false;
      over_at_ = detail::Clock::now();
    }
    return detail::try_reap_children(object());
  }

  [[nodiscard]] detail::Deadline poll_by() const override {
    if (over_at_ == detail::never) return group_wait_.poll_by();
    const detail::Deadline now = detail::Clock::now();
    return now + (now - over_at_) + std::chrono::microseconds(100);
  }

  [[nodiscard]] bool ends_at_first_death() const override { return group_wait_.ends_at_first_death(); }

  bool poll_a_last_time() override {
    if (over_at_ == detail::never && !group_wait_.poll_a_last_time()) return false;
    static_cast<void>(detail::try_reap_children(object()));
    return true;
  }

  NoResult conclude() const { return group_wait_.failed() ? throw group_wait_.report() : NoResult{}; }

 private:
  shm::GroupWait group_wait_;
  detail::Deadline over_at_ = detail::never;
};

Job cond_job(const Cond& cond, ObjectPtr peers, Poller::Callback callback, const PollOptions& how) {
  check_callback(callback);
  auto& queue = object_of<shm::CondQueue>(cond);
  auto* const group = static_cast<shm::Group*>(peers.get());
  const auto begin = [&queue, group] { return std::make_unique<shm::CondWait>(queue, group); };
  const auto conclude = [keep_open = std::move(peers)](shm::CondWait& wait) {
    if (const auto& failure = wait.peers_failure(); failure && !wait.glance()) throw TaskFailed(*failure);
    wait.consume();
    return NoResult{};
  };
  Job job = job_for(Access::object(cond), how, begin, conclude, without_result(std::move(callback)));
  job.lane = reinterpret_cast<shm::WaitSet::Lane>(group);
  return job;
}

// `own` turns the task that began into what the callback gets.
template <class Result>
Job room_job(const detail::Handle& handle, const shm::NewTask& task,
             Result (*own)(ObjectPtr, const shm::Effect&), Poller::CallbackWith<Result> callback,
             const PollOptions& how) {
  check_callback(callback);
  auto& tasks = object_of<shm::Tasks>(handle);
  const auto begun = std::make_shared<std::optional<shm::Effect>>();
  const auto attempt = [&tasks, source = task.source, label = std::string(task.label), units = task.units,
                        begun](shm::u64 place) {
    return (*begun = tasks.try_begin({.source = source, .label = label, .units = units}, {}, place))
        .has_value();
  };
  const auto begin = [&tasks, attempt, units = task.units, label = std::string(task.label)] {
    return std::make_unique<shm::RoomWait>(tasks, attempt, units, label);
  };
  const auto conclude = [object = Access::object(handle), begun, own](shm::RoomWait&) {
    return own(object, **begun);
  };
  Job job = job_for(Access::object(handle), how, begin, conclude, std::move(callback));
  job.lane = room_lane + static_cast<shm::WaitSet::Lane>(task.units) - 1;
  job.takes = true;
  return job;
}

template <class OfKind, class Conclude, class Deliver>
Job lock_job(const detail::Handle& handle, const PollOptions& how, Conclude conclude, Deliver deliver) {
  auto& lock = object_of<OfKind>(handle);
  const auto begin = [&lock] {
    lock.check_not_removed();
    return std::make_unique<shm::LockWait>(lock, OfKind::mode);
  };
  Job job = job_for(Access::object(handle), how, begin, conclude, std::move(deliver));
  job.takes = true;
  return job;
}

}  // namespace

Pending& Pending::operator=(Pending&& other) noexcept {
  detail::move_assign(*this, other);
  return *this;
}

void Pending::cancel() noexcept {
  if (const auto waits = std::exchange(waits_, {}).lock()) waits->cancel(id_);
}

Poller::Poller() : waits_(std::make_shared<shm::WaitSet>()) {}

Poller& Poller::operator=(Poller&& other) noexcept {
  Poller old(std::move(other));
  std::swap(waits_, old.waits_);
  return *this;
}

// A callback may be destroying us, and then `dispatch` still holds the set.
Poller::~Poller() {
  if (waits_) waits_->cancel_all();
}

const std::shared_ptr<shm::WaitSet>& Poller::waits() const {
  if (!waits_)
    throw Error(Errc::invalid_argument, "this poller was moved from; use the one that it was moved to");
  return waits_;
}

int Poller::fd() const { return waits()->descriptor(); }

std::size_t Poller::dispatch() { return std::shared_ptr(waits())->dispatch(); }

Pending Poller::wait(const WaitGroup& group, Callback callback, const PollOptions& how) {
  check_callback(callback);
  const auto begin = [&group, &how] {
    return std::make_unique<GroupAndChildrenWait>(
        object_of<shm::Group>(group),
        WaitOptions{
            .fail_fast = how.fail_fast, .keep_going = how.keep_going, .until_failure = how.until_failure});
  };
  Job job = job_for(Access::object(group), how, begin, std::mem_fn(&GroupAndChildrenWait::conclude),
                    without_result(std::move(callback)));
  job.lane = (how.fail_fast ? 1U : 0U) | (how.keep_going ? 2U : 0U) | (how.until_failure ? 4U : 0U);
  return {waits(), waits()->add(std::move(job))};
}

Pending Poller::wait(const Cond& cond, Callback callback, const PollOptions& how) {
  return {waits(), waits()->add(cond_job(cond, nullptr, std::move(callback), how))};
}

Pending Poller::wait(const Cond& cond, const WaitGroup& peers, Callback callback, const PollOptions& how) {
  return {waits(), waits()->add(cond_job(cond, Access::object(peers), std::move(callback), how))};
}

Pending Poller::arrive_and_wait(Member& member, CallbackWith<std::uint64_t> callback,
                                const PollOptions& how) {
  check_callback(callback);
  const ObjectPtr& barrier = Access::barrier_of(member);
  const auto begin = [&] {
    Access::arrive(member);
    return std::make_unique<shm::BarrierWait>(static_cast<shm::Barrier&>(*barrier), member.phase());
  };
  const auto conclude = [&member](shm::BarrierWait& wait) {
    return wait.failed() ? throw wait.report() : Access::complete_phase(member);
  };
  return {waits(), waits()->add(job_for(barrier, how, begin, conclude, std::move(callback)))};
}

Pending Poller::acquire(const Semaphore& semaphore, std::int64_t slots, std::string_view label,
                        CallbackWith<Permit> callback, const PollOptions& how) {
  return {waits(), waits()->add(room_job(semaphore, {.label = label, .units = slots}, Access::permit,
                                         std::move(callback), how))};
}

Pending Poller::start(const WaitGroup& group, std::string_view label, CallbackWith<Task> callback,
                      const PollOptions& how) {
  return {waits(),
          waits()->add(room_job(group, {shm::Source::start, label}, Access::task, std::move(callback), how))};
}

Pending Poller::claim(const WaitGroup& group, std::string_view label, CallbackWith<Task> callback,
                      const PollOptions& how) {
  return {waits(),
          waits()->add(room_job(group, {shm::Source::claim, label}, Access::task, std::move(callback), how))};
}

// A take's lane is the address of its peers, which is even. So a queue's other lanes are odd: 1 and 3 for the
// waits for its end, and one from 5 up for each length of item that is put.
Pending Poller::put(const Queue& queue, std::string_view data, Callback callback, const PollOptions& how) {
  check_callback(callback);
  const auto begin = [&queue, bytes = std::make_shared<std::string>(data)] {
    return std::make_unique<shm::queue::PutWait>(object_of<shm::queue::Queue>(queue), *bytes);
  };
  const auto conclude = [](shm::queue::PutWait&) { return NoResult{}; };
  Job job = job_for(Access::object(queue), how, begin, conclude, without_result(std::move(callback)));
  job.lane = 5 + 2 * data.size();
  job.takes = true;
  return {waits(), waits()->add(std::move(job))};
}

Pending Poller::take(const Queue& queue, std::string_view label, CallbackWith<std::optional<Item>> callback,
                     const PollOptions& how, const WaitGroup* peers) {
  check_callback(callback);
  const ObjectPtr group = peers != nullptr ? Access::object(*peers) : nullptr;
  const auto begin = [&queue, text = std::make_shared<std::string>(label), group] {
    auto& items = object_of<shm::queue::Queue>(queue);
    items.look_for_dead_holders();
    return std::make_unique<shm::queue::TakeWait>(items, *text, static_cast<shm::Group*>(group.get()));
  };
  const auto conclude = [object = Access::object(queue)](shm::queue::TakeWait& wait) {
    return Access::item(object, wait.result());
  };
  Job job = job_for(Access::object(queue), how, begin, conclude, std::move(callback));
  job.lane = reinterpret_cast<shm::WaitSet::Lane>(group.get());
  job.takes = true;
  return {waits(), waits()->add(std::move(job))};
}

Pending Poller::wait(const Queue& queue, Callback callback, const PollOptions& how) {
  check_callback(callback);
  const auto begin = [&] {
    return std::make_unique<shm::queue::DrainWait>(object_of<shm::queue::Queue>(queue), how.fail_fast);
  };
  const auto conclude = [](shm::queue::DrainWait& wait) { return wait.conclude(), NoResult{}; };
  Job job = job_for(Access::object(queue), how, begin, conclude, without_result(std::move(callback)));
  job.lane = how.fail_fast ? 3 : 1;
  return {waits(), waits()->add(std::move(job))};
}

Pending Poller::lock(const Mutex& mutex, Callback callback, const PollOptions& how) {
  check_callback(callback);
  const auto conclude = [&lock = object_of<shm::MutexLock>(mutex)](shm::LockWait&) {
    lock.adopt();
    return NoResult{};
  };
  return {waits(),
          waits()->add(lock_job<shm::MutexLock>(mutex, how, conclude, without_result(std::move(callback))))};
}

Pending Poller::lock_value(const detail::Handle& shared, CallbackWith<detail::ValueGuard*> callback,
                           const PollOptions& how) {
  const auto conclude = [object = Access::object(shared)](shm::LockWait& wait) {
    static_cast<shm::ValueLock&>(*object).adopt(*wait.found());
    return object;
  };
  auto deliver = [callback = std::move(callback)](std::exception_ptr error, const ObjectPtr& locked) {
    if (!locked) return callback(std::move(error), nullptr);
    Access::HeldGuard guard(locked);
    callback(nullptr, &guard);
  };
  return {waits(), waits()->add(lock_job<shm::ValueLock>(shared, how, conclude, std::move(deliver)))};
}

}  // namespace convene
