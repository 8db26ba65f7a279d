#include <convene/wait_group.hpp>
#include <optional>
#include <thread>

#include "client/local/access.hpp"
#include "client/local/children.hpp"
#include "client/local/opening.hpp"
#include "shm/base/client_support.hpp"
#include "shm/base/once.hpp"
#include "shm/kinds/failure_records.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/room_wait.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene {
namespace {

using detail::end_quietly;
using detail::object_of;
using detail::ObjectPtr;
using detail::Opening;
using detail::run_task;
using shm::Group;

// Out of line, so that the fast paths stay small.
[[gnu::noinline]] void add_slowly(Group& group, shm::i64 delta) { group.add(delta); }
[[gnu::noinline]] Task start_slowly(const WaitGroup& group, std::string_view label) {
  return group.start(label, {});
}

// For a task that has just toggled the counter on, and so is the only one in it. A pointer that owns nothing
// stands for the object's loan.
ObjectPtr borrow_or_share(const ObjectPtr& group) {
  return group->loan().try_borrow() ? ObjectPtr(ObjectPtr(), group.get()) : group;
}

bool is_borrowed(const ObjectPtr& group) { return group.use_count() == 0; }

// Lets go of the task's group, after `end` if the task is this process's.
template <class End>
[[gnu::noinline]] void end_slowly(ObjectPtr& of_task, shm::u32 process, End end) {
  const ObjectPtr group = std::move(of_task);
  const bool own = process == shm::this_process();
  const std::unique_ptr<shm::Object, void (*)(shm::Object*)> loan(
      is_borrowed(group) ? group.get() : nullptr, own ? shm::end_loan : shm::end_inherited_loan);
  if (group && own) end(static_cast<Group&>(*group));
}

// A wait may have reported a task that is not yet on record. Its process is gone in a moment.
void outlast_dying_task(Group& group) {
  using namespace std::chrono_literals;
  for (const auto deadline = detail::Clock::now() + 1min;
       group.dying_task() != 0 && detail::Clock::now() < deadline;) {
    std::this_thread::sleep_for(1ms);
    group.recover_throttled(shm::Urgency::last_chance);
  }
}

}  // namespace

Task& Task::operator=(Task&& other) noexcept {
  detail::move_assign(*this, other);
  return *this;
}

[[gnu::flatten]] void Task::done() {
  bool ended = false;
  if (group_ && process_ == shm::this_process()) [[likely]] {
    auto& group = static_cast<Group&>(*group_);
    const auto toggle = [&] { return ended = group.try_toggle<-1>(slot_); };
    if (is_borrowed(group_) ? group.loan().try_give_back(toggle) : slot_ == group.counter() && toggle())
        [[likely]]
      return group_.reset();
  }
  end_slowly(group_, process_, [ended, slot = slot_](Group& group) {
    if (!ended) group.done(slot);
  });
}

void Task::fail(std::string_view reason) {
  end_slowly(group_, process_, [&](Group& group) { group.fail(slot_, detail::reason_to_record(reason)); });
}

void Task::abandon() noexcept { end_quietly(*this, detail::abandon_reason()); }

WaitGroup WaitGroup::make(Opening how, std::string_view name, const std::vector<std::string>& members,
                          std::int64_t count, const Options& options) {
  return WaitGroup(
      detail::open_object(how, name, Group::blueprint(name, count, members, options.limit), options));
}

WaitGroup WaitGroup::open(std::string_view name, const Options& options) {
  return make(Opening::open, name, {}, 0, options);
}

void WaitGroup::add(std::int64_t delta) const {
  auto& group = object_of<Group>(*this);
  if (!group.try_add(delta)) add_slowly(group, delta);
}

void WaitGroup::expect(std::string_view member) const { object_of<Group>(*this).expect(member); }

void WaitGroup::resize(std::int64_t limit) const { object_of<Group>(*this).resize(limit); }

[[gnu::flatten]] Task WaitGroup::start(std::string_view label) const {
  auto& group = object_of<Group>(*this);
  const shm::u32 counter = group.counter();
  if (counter == 0 || !label.empty() || !group.try_toggle<1>(counter)) [[unlikely]]
    return start_slowly(*this, label);
  return {borrow_or_share(object()), counter, shm::this_process()};
}

std::optional<Task> WaitGroup::begin_by(Source source, std::string_view label, detail::Deadline deadline,
                                        const std::stop_token& stop) const {
  auto& group = object_of<Group>(*this);
  if (const shm::u32 counter = group.counter();
      source == Source::claim && counter != 0 && label.empty() && group.try_toggle<1, true>(counter)) {
    return Task(borrow_or_share(object()), counter, shm::this_process());
  }
  const shm::NewTask task{source == Source::claim ? shm::Source::claim : shm::Source::start, label};
  const std::optional<shm::Effect> begun = begin_when_room(group, task, deadline, stop);
  if (!begun) return std::nullopt;
  return Task(object(), begun->slot, shm::this_process());
}

void WaitGroup::go_erased(std::function<void()> fn, std::string_view label, const RoomOptions& room) const {
  std::optional<Task> begun = try_start_for(room.timeout, label, room.stop);
  if (!begun) throw timeout_error(status());
  // Shared with the thread, so that it is still ours if no thread can be had.
  const auto task = std::make_shared<Task>(std::move(*begun));
  try {
    std::thread([task, fn = std::move(fn)]() mutable {
      const std::optional<std::string> failure = run_task(fn);
      fn = nullptr;  // What it captured may not outlive the wait.
      const shm::ForkGuard guard;
      end_quietly(*task, failure);
    }).detach();
  } catch (const std::system_error& error) {
    task->fail("no thread could be started for it");
    errno = error.code().value();
    shm::throw_errno(name(), "start a thread");
  }
}

bool WaitGroup::wait_by(detail::Deadline deadline, const WaitOptions& how) const {
  auto& group = object_of<Group>(*this);
  if (!how.until_failure && group.is_at_good_zero()) {
    detail::reap_children(group);
    return true;
  }
  shm::GroupWait wait(group, how);
  const bool over = block_or_cancel(wait, deadline, how.stop);
  detail::reap_children(group);
  if (over && wait.failed()) detail::throw_report(wait.report());
  return over;
}

bool WaitGroup::failed() const { return object_of<Group>(*this).failed(); }

std::vector<Failure> WaitGroup::clear_failures(std::int64_t* count) const {
  auto& group = object_of<Group>(*this);
  group.check_not_removed();
  outlast_dying_task(group);
  group.recover(shm::Search::blockers);
  detail::reap_children(group);
  std::vector<Failure> cleared;
  const shm::FailureSpan span = group.clear({}, &cleared);
  if (count != nullptr) *count = shm::count_failures(span);
  return cleared;
}

bool once(std::string_view name, const std::function<void()>& fn, const Options& options,
          const RoomOptions& room) {
  return detail::run_once(detail::open_once<WaitGroup>(name, options), fn, room);
}

}  // namespace convene
