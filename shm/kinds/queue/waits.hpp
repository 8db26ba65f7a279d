#pragma once

#include <stop_token>

#include "shm/kinds/group.hpp"
#include "shm/kinds/queue/queue.hpp"
#include "shm/wait/sleeper.hpp"

namespace convene::shm::queue {

/// What a Queue's waits have in common. Their ticket is their Attention bit, so a ring can choose among them.
class QueueWait : public Wait {
 public:
  static constexpr Spinner::Goal goal = Spinner::Goal::lock;

  [[nodiscard]] bool glance() final { return (outcome_ = attempt()) == Outcome::over; }
  [[nodiscard]] bool poll() override;
  [[nodiscard]] Deadline poll_by() const override;
  [[nodiscard]] u64 ticket() const final { return ring_; }
  void park() override;

  /// Blocks. False at the deadline, which a busy lock can put off briefly. Throws `cancelled`.
  [[nodiscard]] bool run(Deadline deadline, const std::stop_token& stop);

 protected:
  QueueWait(Queue& queue, Attention ring) : Wait(queue), queue_(queue), ring_(ring) {}

  [[nodiscard]] virtual Outcome attempt() = 0;
  [[nodiscard]] bool is_locked_out() const { return outcome_ == Outcome::locked_out; }

  Queue& queue_;

 private:
  Attention ring_;
  Outcome outcome_ = Outcome::not_yet;
  Deadline locked_out_since_ = never;
};

/// Ends by putting an item, whose bytes the caller keeps meanwhile.
class PutWait final : public QueueWait {
 public:
  PutWait(Queue& queue, std::string_view data) : QueueWait(queue, putters), data_(data) {}
  ~PutWait() override;

  [[nodiscard]] bool poll() override;
  [[nodiscard]] Deadline poll_by() const override;
  void park() override;

 private:
  [[nodiscard]] Outcome attempt() override { return queue_.try_put(data_, filling_, slot()); }
  void claim_turn();

  std::string_view data_;
  u32 filling_ = 0;
  u32 process_ = this_process();
  Clock::duration turn_length_{};
  Deadline turn_ends_{};
  u64 held_up_by_ = 0;  // The item that outlasted its last turn.
};

/// Ends by taking an item, at the end of the queue, or when there is no item and `peers` has a failure.
class TakeWait final : public QueueWait {
 public:
  TakeWait(Queue& queue, std::string_view label, Group* peers)
      : QueueWait(queue, takers), label_(label), peers_(peers) {}
  ~TakeWait() override;

  [[nodiscard]] bool poll() override;
  [[nodiscard]] Deadline poll_by() const override;

  /// Once the wait is over. Throws the peers' failure.
  [[nodiscard]] Taken result() const;

 private:
  [[nodiscard]] Outcome attempt() override { return queue_.try_take(label_, taken_); }

  std::string_view label_;
  Group* peers_;
  Taken taken_;
  std::optional<TaskFailed> peers_failure_;
};

/// Ends once there has been a moment at which every item had ended.
class DrainWait final : public QueueWait {
 public:
  DrainWait(Queue& queue, bool fail_fast)
      : QueueWait(queue, finishers),
        put_(queue.control().put),
        closing_(queue.control().closing != 0),
        fail_fast_(fail_fast) {}

  /// Once the wait is over. Throws the report if an item has failed.
  void conclude() const;

 private:
  [[nodiscard]] Outcome attempt() override;

  u64 put_;       // How many items had been put when the wait began.
  bool closing_;  // `close` had been called by then, so it also waits for a put that was under way.
  bool fail_fast_;
};

}  // namespace convene::shm::queue
