#pragma once

#include <convene/options.hpp>
#include <ctime>

#include "shm/kinds/tasks.hpp"
#include "shm/wait/spinner.hpp"
#include "shm/wait/wait.hpp"

namespace convene::shm {

/// A WaitGroup.
class Group final : public Tasks {
 public:
  static constexpr Kind own_kind = Kind::wait_group;

  /// Throws for a bad count, member or limit.
  static Blueprint blueprint(std::string_view name, i64 count, std::span<const std::string> members = {},
                             std::optional<i64> limit = {});

  Group(File& file, const Identity& identity, Role role) : Tasks(file, identity, role, Size::limit) {}

  /// Returns the new count.
  i64 add(i64 delta, const BeforeSwap& before_swap = {});
  /// The common case of `add`, which no waiter cares about and so needs no version.
  [[nodiscard]] bool try_add(i64 delta);

  /// Without a limit, all unlabelled tasks of a process share one slot: its counter.
  [[nodiscard]] std::optional<Effect> try_begin(const NewTask& task, const BeforeSwap& before_swap = {},
                                                u64 place = 0) override;
  /// 0 until this process has one.
  [[nodiscard]] u32 counter() const { return kept_.get(); }
  /// The common case of starting an unlabelled task (`change` is 1) and of `done` (-1): the last change was
  /// this process's opposite one. With `claims`, the task that starts takes an added unit.
  template <int change, bool claims = false>
  [[nodiscard]] bool try_toggle(u32 counter);

  /// The common case of a wait that is over at once: the count is zero, and no failure is on record.
  [[nodiscard]] bool is_at_good_zero();

  /// Whether a failure is on record. Now and then it looks for the dead first, so it is cheap enough to poll.
  [[nodiscard]] bool failed();
  /// The same, with the report.
  [[nodiscard]] std::optional<TaskFailed> failure();
  /// Reads the failures into `cleared` beforehand, since afterwards other clears may free their records.
  FailureSpan clear(const BeforeSwap& before_swap = {}, std::vector<Failure>* cleared = nullptr);

 private:
  friend class GroupWait;

  // A group's part of the word.
  struct State : Counts {
    bool waited = false;  // Somebody has waited since the last zero. With a count of zero, this is that zero.

    using Unclaimed = Bits<0, 31>;
    using Running = Bits<31, 20>;
    using Waited = Bits<51, 1>;
    static State from(u64 state) {
      return {{Unclaimed::get32(state), Running::get32(state)}, Waited::get(state) != 0};
    }
    [[nodiscard]] u64 pack() const {
      return Unclaimed::put(static_cast<u64>(unclaimed)) | Running::put(static_cast<u64>(running)) |
             Waited::put(waited ? 1 : 0);
    }
  };

  [[nodiscard]] Counts counts_of(u64 state) const override {
    return {State::Unclaimed::get32(state), State::Running::get32(state)};
  }
  [[nodiscard]] u64 next_state(u64 state, const Change& change) const override;
  void settle_state(const Word& word) override;
  [[nodiscard]] u64 concerned_by(const Word& word) const override;
  void describe_task(u32 /*slot*/, Holder& /*holder*/, Status& /*status*/) const override {}
  [[nodiscard]] u32 take_counter();
  [[nodiscard]] std::optional<TaskFailed> report_unless_retried(Pair cleared, bool with_unclaimed);

  std::atomic<std::time_t> counter_since_{0};  // The `since` of this process's counter.
  std::atomic<i64> probed_at_{0};              // When `failed` last thought of looking for the dead.
};

/// How often a wait on another object looks at its `peers`, since a group cannot ring it. With the group's
/// own pause between probes, this tells of a death within 100 ms.
inline constexpr std::chrono::milliseconds peers_interval{35};

/// All that a wait needs to remember, so that another process can resume it.
struct Ticket {
  u64 version = 0;
  Pair cleared;
};

/// A waiter notes the group's version when it begins. The group records the version at which its count last
/// reached zero. The wait is over when that is newer than its own, so reusing the group cannot hide a zero.
class GroupWait final : public Wait {
 public:
  static constexpr Spinner::Goal goal = Spinner::Goal::event;

  /// Resumes a wait if it is given that wait's `resume_ticket`.
  GroupWait(Group& group, const WaitOptions& how, std::optional<Ticket> resumed = {});

  [[nodiscard]] bool poll() override;
  [[nodiscard]] bool glance() override { return poll(); }
  [[nodiscard]] bool poll_a_last_time() override;
  [[nodiscard]] Deadline poll_by() const override { return give_up_at_; }
  [[nodiscard]] u64 ticket() const override { return ticket_.version; }
  [[nodiscard]] bool may_follow() const override { return true; }
  void after_sleep() override { help_ring(group_, ticket_.version + 1); }
  [[nodiscard]] bool ends_at_first_death() const override { return fail_fast_; }

  [[nodiscard]] const Ticket& resume_ticket() const { return ticket_; }
  /// Once the wait is over: whether it failed, and if so the report.
  [[nodiscard]] bool failed() const { return report_.has_value(); }
  /// Whether it failed before the count reached zero.
  [[nodiscard]] bool gave_up() const { return gave_up_; }
  /// Read afresh, since reaping a child may have shown how it died.
  [[nodiscard]] TaskFailed report() const;

 private:
  [[nodiscard]] static Ticket begin(Group& group);
  [[nodiscard]] bool fail(bool before_zero);
  [[nodiscard]] bool awaits_cause(const Group::State& state);
  [[nodiscard]] bool is_ours(u64 failure) const { return failure > ticket_.cleared.stamp; }
  [[nodiscard]] Deadline end_of_grace(const Word& word);

  Group& group_;
  Ticket ticket_;
  bool fail_fast_;
  bool until_failure_;
  bool keep_going_;
  bool at_deadline_ = false;
  bool gave_up_ = false;
  std::optional<TaskFailed> report_;
  Deadline give_up_at_ = never;
};

inline bool Group::try_add(i64 delta) {
  check_file_lately();
  // While the added units stay below this, no limit is near. A count that would be negative has the bit too.
  constexpr i64 large = i64{1} << 30;
  if (delta <= -large || delta >= large) return false;
  const u64 seen = header().word.value();
  const u64 next = seen + static_cast<u64>(delta);
  if (((seen | next) & State::Unclaimed::put(large)) != 0) return false;
  const State state = State::from(seen);
  if (state.waited && (state.total() == 0 || state.total() + delta == 0)) return false;
  return header().word.replace_value(seen, next);
}

// Reads in the same order as a GroupWait. Only a failure that is the word's last change can be unsettled.
inline bool Group::is_at_good_zero() {
  check_file_lately();
  const u64 cleared = header().cleared.stamp();
  const Word word = Word::from(header().word.load());
  return State::from(word.state).total() == 0 && !is_failure(word.op) && header().failures.stamp() <= cleared;
}

template <int change, bool claims>
[[gnu::always_inline]] inline bool Group::try_toggle(u32 counter) {
  constexpr Op from = change > 0 ? Op::hold_none : Op::hold_one;
  constexpr Op to = change > 0 ? Op::hold_one : Op::hold_none;
  // The first start in each second takes the long way, which notes the time and looks for the file.
  if (change > 0 && std::time(nullptr) != counter_since_.load(std::memory_order_relaxed)) return false;
  Header& cells = header();
  const Pair seen{cells.word.value(), cells.word.stamp()};  // If the halves do not match, the swap fails.
  if (!Word::names(seen, u32(from), counter) || is_removed()) return false;
  const State state = State::from(seen.value);
  // Waiters care about the end of the only running task, if it makes a zero or a failure is to be reported.
  if (state.waited && state.running - expected() == (change > 0 ? 0 : 1) &&
      (state.unclaimed == 0 || cells.failures.stamp() != 0)) [[unlikely]] {
    return false;
  }
  if (change > 0 && (state.running == max_running || state.total() >= max_count)) return false;
  if (claims && state.unclaimed == 0) return false;
  constexpr u64 one_task = State::Running::put(1) - State::Unclaimed::put(claims ? 1 : 0);
  return replace_toggled<from, to>(seen, change > 0 ? seen.value + one_task : seen.value - one_task);
}

}  // namespace convene::shm
