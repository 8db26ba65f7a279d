#pragma once

#include "shm/kinds/tasks.hpp"
#include "shm/wait/spinner.hpp"
#include "shm/wait/wait.hpp"

namespace convene::shm {

/// Parties are unclaimed units or expected members. Joining claims one, dropping out is `done`, and any
/// failure breaks the barrier. The arrivals, the phase and the break are in one word, so a phase either
/// completes or is broken, for everybody. A member's `links` count its arrivals. A vacancy loses its arrival
/// in the phase under way, so that phase cannot complete without the replacement.
class Barrier final : public Tasks {
 public:
  static constexpr Kind own_kind = Kind::barrier;

  /// `members` are among the `parties`. Throws for a bad size or member.
  static Blueprint blueprint(std::string_view name, i64 parties, std::span<const std::string> members = {});

  Barrier(File& file, const Identity& identity, Role role) : Tasks(file, identity, role, Size::parties) {}

  [[nodiscard]] std::optional<Effect> try_begin(const NewTask& task, const BeforeSwap& before_swap = {},
                                                u64 place = 0) override;
  /// How many have completed.
  [[nodiscard]] u64 phases() const { return progress().phases; }
  /// The first phase of the member that has just joined in that slot.
  [[nodiscard]] u64 first_phase(u32 number) const { return slot(number).links.value(); }
  /// How many vacancies had been filled when `phase` began. Valid until that phase completes.
  [[nodiscard]] i64 replacements_before(u64 phase) const;
  [[nodiscard]] std::optional<Run> run() const override;

  /// For a member of this process, once in each phase. Does nothing to a broken barrier.
  void arrive(u32 number, u64 phase);
  /// For a remote member. Counts once, however often it is repeated. False if the lease has run out or ended.
  /// Throws `invalid_argument` for a phase that has not begun.
  [[nodiscard]] bool arrive(Lease lease, u64 phase);

 private:
  friend class BarrierWait;

  // A Barrier's part of the word.
  using Unclaimed = Bits<0, 15>;
  using Running = Bits<15, 15>;
  using Arrived = Bits<30, 15>;
  using Phase = Bits<45, 6>;  // The low bits. The header's `phases` is never as much as 64 behind.
  using Broken = Bits<51, 1>;
  static_assert(max_size <= Arrived::max);

  struct Progress {
    u64 phases;
    bool broken;
  };

  [[nodiscard]] Counts counts_of(u64 state) const override {
    return {Unclaimed::get32(state), Running::get32(state)};
  }
  [[nodiscard]] u64 next_state(u64 state, const Change& change) const override;
  void settle_state(const Word& word) override;
  [[nodiscard]] u64 concerned_by(const Word& word) const override;
  void describe(Status& status) override;
  void describe_task(u32 number, Holder& holder, Status& status) const override;
  [[nodiscard]] bool records_failure(u64 state) const override { return Broken::get(state) == 0; }

  [[nodiscard]] static bool is_join(Op op);
  void commit_arrival(u32 number, u64 phase, const std::function<bool()>& is_member);
  [[nodiscard]] static u64 completed_if_all_came(u64 state);
  [[nodiscard]] Progress progress() const;
  void note_phase(u64 phase) const;
};

/// Waits until a phase has completed, or the barrier is broken.
class BarrierWait final : public Wait {
 public:
  static constexpr Spinner::Goal goal = Spinner::Goal::event;

  BarrierWait(Barrier& barrier, u64 phase) : Wait(barrier), barrier_(barrier), phase_(phase) {}

  [[nodiscard]] bool poll() override;
  [[nodiscard]] bool glance() override {
    const u64 state = barrier_.header().word.value();
    return (Barrier::Phase::get(state) != (phase_ & Barrier::Phase::max) ||
            Barrier::Broken::get(state) != 0) &&
           poll();
  }
  [[nodiscard]] bool ends_at_first_death() const override { return true; }

  /// Once the wait is over: whether it failed, and if so the report.
  [[nodiscard]] bool failed() const { return !completed_; }
  [[nodiscard]] TaskFailed report() const { return barrier_.report({}, true); }

 private:
  Barrier& barrier_;
  u64 phase_;
  bool completed_ = false;
};

}  // namespace convene::shm
