#pragma once

#include <convene/error.hpp>
#include <convene/options.hpp>
#include <ctime>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include "shm/base/limits.hpp"
#include "shm/owner/object.hpp"
#include "shm/owner/recovery.hpp"
#include "shm/segment/commit.hpp"

namespace convene::shm {

/// A group's part of the word.
struct Counts {
  i64 unclaimed = 0;
  i64 running = 0;
  bool waited = false;  // Somebody has waited since the last zero. With a count of zero, this is that zero.

  using Unclaimed = Bits<0, 31>;
  using Running = Bits<31, 20>;
  using Waited = Bits<51, 1>;
  static Counts from(u64 state) {
    return {Unclaimed::get32(state), Running::get32(state), Waited::get(state) != 0};
  }
  [[nodiscard]] u64 pack() const {
    return Unclaimed::put(static_cast<u64>(unclaimed)) | Running::put(static_cast<u64>(running)) |
           Waited::put(waited ? 1 : 0);
  }
  [[nodiscard]] i64 total() const { return unclaimed + running; }
};

/// The failures between two readings of a header's `failures` or `cleared`.
struct FailureSpan {
  Pair after, through;

  bool operator==(const FailureSpan&) const = default;
};

/// A remote task. Together with the object's id it names one lease, ever.
struct Lease {
  u32 slot = 0;
  u64 version = 0;
};

/// All that a wait needs to remember, so that another process can resume it.
struct Ticket {
  u64 version = 0;
  Pair cleared;
};

/// What a change will have done if it takes effect.
struct Outcome {
  u64 version = 0;
  i64 count = 0;
  Lease lease{};          // For a new lease.
  FailureSpan cleared{};  // For a clear.
};

/// Called before each attempt to commit; the last call before a normal return was the one that took effect.
/// After a crash, `took_effect` tells. Only one thread in all may use receipts on a group.
using Receipt = std::function<void(const Outcome&)>;

/// The WaitGroup in an object.
class Group {
 public:
  enum class Source { start, claim };
  enum class Verdict { pending, done, failed };

  explicit Group(Object& object) : object_(object), header_(object.header()) {}

  /// The blueprint of a new group. Throws for a count out of range.
  static Blueprint blueprint(std::string_view name, i64 count);

  /// Returns the new count.
  i64 add(i64 delta, const Receipt& receipt = {});
  /// The common case of `add`, which no waiter cares about and so needs no version.
  [[nodiscard]] bool try_add(i64 delta);

  /// Begins a task of this process, and returns the slot that holds it.
  [[nodiscard]] u32 begin(Source source, std::string_view label);
  /// The same in a slot of its own, held by `seat`.
  [[nodiscard]] u32 begin_for(u64 seat, Source source, std::string_view label);
  void done(u32 slot);
  void fail(u32 slot, std::string_view reason);

  /// The common case of `begin` (`change` is 1) and `done` (-1): the last change was this process's opposite
  /// one. The new change states the slot's count outright, so the old one need not be settled.
  template <int change>
  [[nodiscard]] bool try_toggle(u32 counter);

  // Leases, in leases.cpp. Only one thread in all may begin, renew and extend them.
  [[nodiscard]] Lease begin_lease(Source source, std::string_view label, std::string_view address,
                                  std::chrono::nanoseconds ttl, const Receipt& receipt = {});
  /// False if the lease has run out or ended.
  [[nodiscard]] bool renew(Lease lease);
  /// Fails the task if there is a `reason`. False, with nothing changed, if the lease has run out or ended.
  [[nodiscard]] bool finish(Lease lease, std::optional<std::string_view> reason, const Receipt& receipt = {});
  /// Gives a full term to every lease that nobody has recovered yet. For a daemon that starts.
  void extend_leases();
  /// When the first lease runs out (else never), and the last (else the epoch). Works for a reader.
  [[nodiscard]] std::pair<Deadline, Deadline> lease_ends() const;

  /// Whether the last change with a receipt was `version`.
  [[nodiscard]] bool took_effect(u64 version);

  /// Begins a wait.
  [[nodiscard]] Ticket enter();
  /// Never blocks. After `pending`, any change that alters the verdict rings the sleepers and watchers.
  [[nodiscard]] Verdict judge(const Ticket& ticket, bool fail_fast);
  /// Blocks; `pending` is a timeout or a stop request.
  [[nodiscard]] Verdict wait(const Ticket& ticket, const WaitOptions& how, Deadline deadline);
  /// The report for the verdict `failed`.
  [[nodiscard]] TaskFailed report(const Ticket& ticket);

  [[nodiscard]] bool failed();
  /// Reads the failures into `cleared` beforehand, since afterwards other clears may free their records.
  FailureSpan clear(const Receipt& receipt = {}, std::vector<Failure>* cleared = nullptr);

  void settle() { settle(Word::from(header_.word.load())); }
  void recover(Probe& probe, Recoveries& done);
  void describe(Status& status);

 private:
  // What a change did to the slot that it names. The numbers are part of the format.
  enum class Op : u32 {
    nothing,
    hold_one,         // It now counts exactly one task,
    hold_none,        // or none,
    hold_more,        // or one more,
    hold_fewer,       // or one fewer.
    lease,            // It is a lease.
    finish,           // Its task succeeded, and it is free.
    fail,             // It is the record of its own task,
    lose,             // or of all its tasks, which were lost,
    fail_counted,     // or of one task that its `counter` held.
    fail_unrecorded,  // It counts one task fewer, which failed when there was no slot for a record.
    clear,
  };
  struct Change {
    Op op = Op::nothing;
    u32 slot = 0;
    i64 unclaimed = 0;  // What is added to each count.
    i64 running = 0;
  };
  struct Snapshot {
    Word word;
    Pair failures;
  };

  static bool is_failure(u32 op) { return op >= u32(Op::fail) && op <= u32(Op::fail_unrecorded); }
  static Change beginning(Op op, u32 slot, Source source) {
    return {op, slot, source == Source::claim ? -1 : 0, 1};
  }

  template <class Plan>
  std::optional<Word> commit(Plan&& plan, const Receipt& receipt);
  std::optional<Word> commit_if(const std::function<bool()>& still_right, const Change& change,
                                const Receipt& receipt);
  Word begin_in(u32 slot, const Change& change, const Receipt& receipt);
  [[nodiscard]] Counts apply(Counts counts, const Change& change) const;
  void settle(const Word& word);
  void settle_slot(const Word& word);
  void settle_failure(const Word& word);
  [[nodiscard]] Snapshot snapshot();
  [[nodiscard]] u32 counter();
  [[nodiscard]] bool is_live(Lease lease) const;

  Object& object_;
  Header& header_;
};

inline bool Group::try_add(i64 delta) {
  if (delta < -max_count || delta > max_count || object_.is_removed()) return false;
  const u64 seen = header_.word.value();
  const Counts counts = Counts::from(seen);
  const i64 total = counts.total() + delta;
  if (counts.unclaimed + delta < 0 || total > max_count) return false;
  if (counts.waited && (counts.total() == 0 || total == 0)) return false;
  return header_.word.replace_value(seen, seen + static_cast<u64>(delta));
}

template <int change>
bool Group::try_toggle(u32 counter) {
  constexpr Op from = change > 0 ? Op::hold_none : Op::hold_one;
  constexpr Op to = change > 0 ? Op::hold_one : Op::hold_none;
  const Pair seen = header_.word.load();
  const Word word = Word::from(seen);
  const Counts counts = Counts::from(word.state);
  if (word.op != u32(from) || word.slot != counter || object_.is_removed()) return false;
  // Waiters care about the end of the only running task, if it makes a zero or a failure is to be reported.
  const bool only_task = counts.running == (change > 0 ? 0 : 1);
  if (counts.waited && only_task && (counts.unclaimed == 0 || header_.failures.stamp() != 0)) return false;
  if constexpr (change > 0) {
    if (counts.running == max_running || counts.total() >= max_count) return false;
    // Relaxed: for display only.
    object_.slot(counter).since.store(std::time(nullptr), std::memory_order_relaxed);
  }
  constexpr u64 one_task = Counts::Running::put(1);
  return header_.word.replace(
      seen, {change > 0 ? seen.value + one_task : seen.value - one_task,
             seen.stamp + Word::Version::put(1) - Word::Op::put(u32(from)) + Word::Op::put(u32(to))});
}

/// A daemon's place among the waiters of a group: changes by other processes that may alter a verdict touch
/// the file, which inotify reports as IN_ATTRIB. Make it before `judge`, and judge again after own changes.
class Watcher {
 public:
  explicit Watcher(Object& object);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  /// How many remote callers it stands for, as `status` shows.
  void set_waiters(u32 count);

 private:
  Object& object_;
  u32 slot_;
};

}  // namespace convene::shm
