#pragma once

// What a WaitGroup, a Semaphore and a Barrier have in common: units that a process or a lease owns, and that
// its death counts off. A permit is a task whose end is never a failure, and a Barrier's member is a task
// held for life.
//
// With `replace_within`, a member that fails or dies leaves a *vacancy*. That still counts as running, until
// a replacement takes it or it lapses into a failure.

#include <array>
#include <convene/error.hpp>
#include <functional>
#include <optional>
#include <string_view>

#include "shm/base/limits.hpp"
#include "shm/kinds/failure_records.hpp"
#include "shm/kinds/room_queue.hpp"
#include "shm/owner/object.hpp"
#include "shm/segment/commit.hpp"

namespace convene::shm {

enum class Source {
  start,  // Adds a unit.
  claim,  // Takes over an added one.
};

struct LeaseTerms {
  std::string_view address;
  std::chrono::nanoseconds ttl;
};

struct NewTask {
  Source source = Source::start;
  std::string_view label{};
  u64 seat = 0;                       // Its owner, if that is a child of this process.
  std::optional<LeaseTerms> lease{};  // For a remote owner.
  i64 units = 1;                      // How much room it takes. Only a permit can take more than 1.
};

/// A remote task. Together with the object's id it names one lease, ever.
struct Lease {
  u32 slot = 0;
  u64 version = 0;
};

/// What a change has done, or will have done if it takes effect.
struct Effect {
  u64 version = 0;
  u32 slot = 0;
  i64 count = 0;
  u64 state = 0;             // The kind's part of the word.
  bool took_member = false;  // The task that began is a member,
  bool took_over = false;    // which an earlier task had and failed. Not yet set for a receipt.
  FailureSpan cleared{};     // For the receipt of a clear.

  [[nodiscard]] Lease lease() const { return {slot, version}; }
};

/// Called before each attempt to commit; the last call before a normal return was the one that took effect.
/// After a crash, `took_effect` tells. Only one thread in all may use receipts on an object.
using BeforeSwap = std::function<void(const Effect&)>;

class Tasks : public Object {
 public:
  /// Null for an object of a kind that has no tasks.
  [[nodiscard]] static Tasks* of(Object& object) { return dynamic_cast<Tasks*>(&object); }

  /// Begins a task. It takes the member that its label names, if that is expected or vacant; a claim also
  /// retries one that has failed. Returns nothing if there is no room for a caller at that `place` in the
  /// queue (see room_wait.hpp), or if the member's last holder is still dying.
  [[nodiscard]] virtual std::optional<Effect> try_begin(const NewTask& task,
                                                        const BeforeSwap& before_swap = {}, u64 place = 0);
  void done(u32 number);
  void fail(u32 number, std::string_view reason);
  /// Ends a labelled task of this process as lost, because the program that did its work has died.
  void lose(u32 number);
  /// Undoes the beginning of a task that claimed no anonymous unit. Its member is expected again, or fails
  /// again.
  void withdraw(const Effect& begun);

  /// Adds one unit that only a task with this label can take. Returns the new count.
  i64 expect(std::string_view member, const BeforeSwap& before_swap = {});
  /// The same for an object that nobody else can see yet.
  void expect_first(std::span<const std::string> members);

  /// Rises with every change but the quickest `add`.
  [[nodiscard]] u64 version() const { return Word::from(header().word.load()).version; }

  /// How many more tasks may run.
  [[nodiscard]] i64 room();
  /// The limit or the number of parties, or 0.
  [[nodiscard]] i64 size() const { return size_in(Word::from(header().word.load())); }
  /// Changes the limit, whatever runs. Throws `wrong_kind` if there is none.
  void resize(i64 size, const BeforeSwap& before_swap = {});

  // Leases, in leases.cpp. Only one thread in all may begin, renew and extend them.

  /// False if the lease has run out or ended.
  [[nodiscard]] bool renew(Lease lease);
  /// Makes a live lease run out now, and recovers after it.
  void expire(Lease lease);
  /// Fails the task if there is a `reason`. False, with nothing changed, if the lease has run out or ended.
  [[nodiscard]] bool finish(Lease lease, std::optional<std::string_view> reason,
                            const BeforeSwap& before_swap = {});
  /// Counts the lease off if it has run out. Do so before its holder is told, or a daemon that restarts would
  /// extend a lease that its holder has given up.
  void recover_lease(Lease lease);
  /// For a caller whose place may be held by the lease of a dead owner: a time since which all such leases
  /// have been granted or renewed. `never` if there are none.
  [[nodiscard]] Deadline predecessors_renewed(std::string_view label) const;
  [[nodiscard]] LeaseSummary leases() const override;
  void extend_leases() override;

  /// Whether the last change with a receipt was `version`.
  [[nodiscard]] bool took_effect(u64 version);

  /// The failures after `cleared`, a reading of that cell of the header. `with_unclaimed` adds who never
  /// came. Making one reads every slot, so the waits of a process share it.
  [[nodiscard]] TaskFailed report(Pair cleared, bool with_unclaimed);

  /// The slot of a task whose process has died but is not yet gone, or 0.
  [[nodiscard]] u32 dying_slot() const;
  /// The same unless it may be replaced. A `fail_fast` wait need not wait for it to be counted off.
  [[nodiscard]] u32 dying_task() const;

  [[nodiscard]] Shape shape() const override;
  void settle() final { settle(Word::from(header().word.load())); }

 protected:
  // What a change did to the slot that it names. The numbers are part of the format.
  enum class Op : u32 {
    nothing,
    hold_one,         // It now counts exactly one task,
    hold_none,        // or none,
    hold_more,        // or one more,
    hold_fewer,       // or one fewer.
    lease,            // It is a lease.
    finish,           // Its task succeeded, and it is free.
    fail,             // It is the record of its own task, or that member's vacancy,
    lose,             // or the same for all its tasks, which were lost. If it was a vacancy, that has lapsed.
    fail_counted,     // It is the record of one task that its `counter` held.
    fail_unrecorded,  // It counts one task fewer, which failed when there was no slot for a record.
    clear,
    expect,           // It is an expected member.
    hold_member,      // As `hold_one`, and its `counter` is free: an expected member, a vacancy or a failure.
    lease_member,     // The same for `lease`.
    arrive,           // It has arrived at a Barrier.
    resize = arrive,  // For the other kinds: it names no slot, and that number is the new limit.
  };

  /// An expected member counts as running, so that no `done` can take it and no zero can pass it by.
  struct Counts {
    i64 unclaimed = 0;
    i64 running = 0;

    [[nodiscard]] i64 total() const { return unclaimed + running; }
  };

  struct Change {
    Op op = Op::nothing;
    u32 slot = 0;
    Counts added{};
  };

  /// The word, and the failures that are not cleared as of that word.
  struct Snapshot {
    Word word;
    FailureSpan failures;
  };

  enum class Size { limit, parties };  // What the object's size means.

  Tasks(File& file, const Identity& identity, Role role, Size size_means);

  // What each kind of tasks supplies.

  [[nodiscard]] virtual Counts counts_of(u64 state) const = 0;
  /// The state after a change to the current, settled word. Throws to refuse the change.
  [[nodiscard]] virtual u64 next_state(u64 state, const Change& change) const = 0;
  /// Brings the kind's own cells up to the word. It may be called twice, or late.
  virtual void settle_state(const Word& word) = 0;
  /// Which waiters a change concerns, as the argument of `ring_all`. 0 is none.
  [[nodiscard]] virtual u64 concerned_by(const Word& word) const = 0;
  /// Adds what the kind knows of one holder, who is then added to `status`.
  virtual void describe_task(u32 number, Holder& holder, Status& status) const = 0;
  /// Whether a task that fails or dies in this state is put on record. Otherwise it just ends.
  [[nodiscard]] virtual bool records_failure(u64 /*state*/) const { return records_failures_; }

  static bool is_failure(u32 op) { return op >= u32(Op::fail) && op <= u32(Op::fail_unrecorded); }
  static bool ends_task(u32 op) {
    return is_failure(op) || op == u32(Op::hold_none) || op == u32(Op::hold_fewer) || op == u32(Op::finish);
  }

  /// Commits the Change that `plan` makes for the current word, unless it makes none, and rings whom it
  /// concerns.
  template <class Plan>
  std::optional<Word> commit(Plan&& plan, const BeforeSwap& before_swap = {}) {
    const std::optional<Word> word = commit_silently(plan, before_swap);
    if (word) announce(concerned_by(*word), ends_task(word->op));
    return word;
  }

  /// Turns this process's last change, which took `kept_` to `from`, into the opposite one. That states the
  /// slot's count outright, so the old change need not be settled.
  template <Op from, Op to>
  [[nodiscard]] bool replace_toggled(Pair seen, u64 new_value) {
    return header().word.replace(seen, {new_value, seen.stamp + Word::Version::put(1) -
                                                       Word::Op::put(u32(from)) + Word::Op::put(u32(to))});
  }

  void settle(const Word& word);
  [[nodiscard]] Snapshot snapshot();
  [[nodiscard]] Effect effect_of(const Word& word) const;
  [[nodiscard]] i64 expected() const { return static_cast<i64>(header().expected.value()); }
  [[nodiscard]] i64 vacancies() const { return static_cast<i64>(header().vacancies.value()); }
  [[nodiscard]] bool replaces() const { return replace_within_.count() != 0; }
  [[nodiscard]] bool has_room(const Word& word, u64 place, i64 units) const;
  /// The last resize. Value: the limit since then, or 0.
  [[nodiscard]] AtomicPair& resized() const { return header().signals; }
  [[nodiscard]] bool is_live(Lease lease) const;
  void describe(Status& status) override;

  const i64 size_;  // As it was made.

 private:
  struct Summary {
    Counts counts;
    std::vector<Failure> failures;
    i64 failure_count;
  };

  // What a new task takes.
  struct Target {
    u32 member = 0;        // The slot that it replaces, or 0 for a plain unit.
    bool by_name = false;  // It must be found by its name later, to be replaced or retried.
    bool held = false;     // Another task holds the member of its name.
  };

  struct SharedReport {
    std::array<u64, 6> key;
    TaskFailed report;
  };

  [[nodiscard]] Summary summary_since(Pair cleared);
  template <class Plan>
  std::optional<Word> commit_silently(Plan&& plan, const BeforeSwap& before_swap);
  template <class Plan>
  std::optional<Word> commit_first_use(u32 slot, Plan&& plan, const BeforeSwap& before_swap);
  void announce(u64 concerned, bool made_room);
  [[nodiscard]] bool is_resize(const Word& word) const {
    return word.op == u32(Op::resize) && size_means_ == Size::limit;
  }
  [[nodiscard]] Change empty_change() const;
  [[nodiscard]] i64 size_in(const Word& word) const;
  [[nodiscard]] i64 room_in(const Word& word) const;
  i64 expect_with(u64 seat, std::string_view member, const BeforeSwap& before_swap);
  void log_failure(u32 number, std::string_view reason) const;
  void prepare_lease(Slot& slot, const LeaseTerms& terms);

  // In claims.cpp.
  [[nodiscard]] u32 slot_for(const NewTask& task, u64 place);
  void give_back_unused(u32 slot);
  [[nodiscard]] Target find_target(const NewTask& task, i64 unclaimed) const;
  [[nodiscard]] u32 unnamed_vacancy(std::string_view label, bool any_label) const;
  [[nodiscard]] Target find_target_past_the_dead(const NewTask& task);

  // In settle.cpp.
  void settle_slot(const Word& word);
  void settle_failure(const Word& word);
  void settle_member(const Word& word);
  [[nodiscard]] bool keeps_record(const Slot& failed) const;

  // In losses.cpp.
  void recover_held(Probe& probe, Search search, Recoveries& done) final;
  [[nodiscard]] bool has_dead_holder(Probe& /*probe*/) const final { return false; }
  bool note_dying(u32 number, u64 seat, int status, Recoveries& done) final;
  std::optional<Word> lose_if(u32 number, const std::function<bool(Cell)>& is_gone, Recoveries& done,
                              std::optional<u64> as_of_state = {});
  void recover_before_break(bool may_sleep);
  [[nodiscard]] u64 lapse_vacancies(Deadline now, Recoveries& done);
  [[nodiscard]] bool leaves_vacancy(const Slot& failed) const;
  [[nodiscard]] Change failure_of(u32 number, Op op, u64 state) const;

  const Size size_means_;
  const bool records_failures_ = info_of(kind()).records_failures;
  const std::chrono::nanoseconds replace_within_{header().replace_within};
  std::optional<SharedReport> last_report_;  // Under a ForkGuard.
};

// Commits the first change of a slot that was just taken, or gives the slot back.
template <class Plan>
std::optional<Word> Tasks::commit_first_use(u32 slot, Plan&& plan, const BeforeSwap& before_swap) {
  std::optional<Word> word;
  try {
    word = commit(plan, before_swap);
  } catch (const std::exception&) {
    give_back_unused(slot);
    throw;
  }
  if (!word) give_back_unused(slot);
  return word;
}

template <class Plan>
std::optional<Word> Tasks::commit_silently(Plan&& plan, const BeforeSwap& before_swap) {
  check_file_lately();
  const auto next_word = [&](const Word& word) -> std::optional<Word> {
    const std::optional<Change> change = plan(word);
    if (!change) return std::nullopt;
    Word next = word.then(change->op, change->slot, next_state(word.state, *change));
    if (before_swap) {
      next.receipted = true;
      Effect effect = effect_of(next);
      effect.cleared = {header().cleared.load(), header().failures.load()};
      before_swap(effect);
    }
    return next;
  };
  const std::optional<Word> word = shm::commit(
      header().word, [&](const Word& last) { settle(last); }, next_word);
  // A counter's change can wait for the next committer. The others free a slot or leave a record.
  if (word && word->op >= u32(Op::lease)) settle(*word);
  return word;
}

}  // namespace convene::shm
