#pragma once

#include "shm/kinds/cond_queue.hpp"
#include "shm/kinds/group.hpp"
#include "shm/wait/spinner.hpp"
#include "shm/wait/wait.hpp"

namespace convene::shm {

/// A place in a Cond's line, taken at once. Unless `consume` has been called, leaving passes on any signal
/// that came.
class CondWait final : public Wait {
 public:
  static constexpr Spinner::Goal goal = Spinner::Goal::event;

  /// With `peers`, the wait is also over once that group has a failure on record.
  explicit CondWait(CondQueue& queue, Group* peers = nullptr);
  ~CondWait() override;

  /// Whether a signal or broadcast has come.
  [[nodiscard]] bool glance() override { return queue_.is_called(slot()); }
  [[nodiscard]] bool poll() override;
  [[nodiscard]] Deadline poll_by() const override;
  [[nodiscard]] u64 ticket() const override { return ticket_; }
  void after_sleep() override;

  /// What ended a wait that no signal has reached.
  [[nodiscard]] const std::optional<TaskFailed>& peers_failure() const { return peers_failure_; }
  /// Leaves the line. False if a signal or broadcast came first.
  bool withdraw() { return queue_.withdraw(slot(), queue_.seat()); }
  void consume() { consumed_ = true; }

 private:
  CondQueue& queue_;
  Group* peers_;
  std::optional<TaskFailed> peers_failure_;
  u64 ticket_ = 0;
  bool consumed_ = false;
};

}  // namespace convene::shm
