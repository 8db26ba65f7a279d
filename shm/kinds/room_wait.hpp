#pragma once

#include <functional>
#include <stop_token>

#include "shm/kinds/tasks.hpp"
#include "shm/wait/sleeper.hpp"

namespace convene::shm {

/// Waits for room under a limit, and ends by beginning a task. It takes its place in the queue when it is
/// parked, and from then on the task may take over its slot.
class RoomWait final : public Wait {
 public:
  static constexpr Spinner::Goal goal = Spinner::Goal::event;

  /// Calls `try_begin` with `place`, and returns whether a task began.
  using Attempt = std::function<bool(u64 place)>;

  /// `units` and `label` are those of the task.
  RoomWait(Tasks& tasks, Attempt attempt, i64 units = 1, std::string_view label = {});
  ~RoomWait() override;

  [[nodiscard]] bool glance() override;
  [[nodiscard]] bool poll() override;
  [[nodiscard]] Deadline poll_by() const override { return poll_by_; }
  /// Only the first in the queue is rung for room, so what a group tells its other waiters need not wake it.
  [[nodiscard]] u64 ticket() const override { return Word::Version::max; }
  void park() override;

 private:
  Tasks& tasks_;
  Attempt attempt_;
  i64 units_;
  std::string label_;
  u64 place_ = 0;
  u64 stamp_ = 0;  // Of the slot's cell. It changes when a task begins there.
  bool polled_ = false;
  Deadline poll_by_ = never;
};

/// The part of `block_for_room` that follows a first attempt.
[[nodiscard]] bool queue_for_room(Tasks& tasks, const RoomWait::Attempt& attempt, Deadline deadline,
                                  const std::stop_token& stop, const NewTask& task);

/// Blocks until `attempt` succeeds. False at the deadline. Throws `cancelled`.
template <class Attempt>
[[nodiscard]] bool block_for_room(Tasks& tasks, const Attempt& attempt, Deadline deadline,
                                  const std::stop_token& stop, const NewTask& task) {
  return attempt(0) || queue_for_room(tasks, std::cref(attempt), deadline, stop, task);
}

/// The same for a plain task.
template <class OfKind>
[[nodiscard]] std::optional<Effect> begin_when_room(OfKind& tasks, const NewTask& task, Deadline deadline,
                                                    const std::stop_token& stop) {
  std::optional<Effect> begun;
  const auto attempt = [&](u64 place) { return (begun = tasks.try_begin(task, {}, place)).has_value(); };
  static_cast<void>(block_for_room(tasks, attempt, deadline, stop, task));
  return begun;
}

}  // namespace convene::shm
