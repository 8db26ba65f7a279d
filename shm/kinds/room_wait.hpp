#pragma once

#include <functional>
#include <stop_token>

#include "shm/kinds/tasks.hpp"
#include "shm/wait/sleeper.hpp"

namespace convene::shm {

/// Waits for room under a limit, and ends by beginning a task. It takes its place in the queue when it is
/// parked.
class RoomWait final : public Wait {
 public:
  static constexpr Spinner::Goal goal = Spinner::Goal::event;

  /// Calls `try_begin` with `place`, and returns whether a task began.
  using Attempt = std::function<bool(u64 place)>;

  RoomWait(Tasks& tasks, Attempt attempt) : Wait(tasks), tasks_(tasks), attempt_(std::move(attempt)) {}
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
  u64 place_ = 0;
  bool polled_ = false;
  Deadline poll_by_ = never;
};

/// Blocks until `attempt` succeeds. False at the deadline. Throws `cancelled`.
[[nodiscard]] bool block_for_room(Tasks& tasks, const RoomWait::Attempt& attempt, Deadline deadline,
                                  const std::stop_token& stop);

/// The same for a plain task.
[[nodiscard]] std::optional<Effect> begin_when_room(Tasks& tasks, const NewTask& task, Deadline deadline,
                                                    const std::stop_token& stop);

}  // namespace convene::shm
