#pragma once

#include <atomic>
#include <convene/status.hpp>
#include <optional>
#include <vector>

#include "shm/base/kinds.hpp"
#include "shm/owner/loan.hpp"
#include "shm/owner/seat.hpp"

namespace convene::shm {

/// A slot number that a process keeps at hand. In a forked child it reads as none.
class KeptSlot {
 public:
  [[nodiscard]] u32 get() const { return mine(kept_.load()); }
  [[nodiscard]] u32 exchange(u32 slot) { return mine(kept_.exchange(u64{this_process()} << 32 | slot)); }
  /// For a caller whose lock keeps other threads from changing it.
  void set(u32 slot) { kept_.store(u64{this_process()} << 32 | slot, std::memory_order_relaxed); }

 private:
  static u32 mine(u64 kept) { return kept >> 32 == this_process() ? static_cast<u32>(kept) : 0; }
  std::atomic<u64> kept_{0};
};

/// One thing that this caller, and no other, has recovered.
struct Recovery {
  enum class What { task, lease, vacancy, waiter, signal, lock, permit, item };
  What what;
  Holder who;
};
using Recoveries = std::vector<Recovery>;

enum class Search {
  blockers,  // Only those whom others may be waiting for.
  everyone,
};

enum class Urgency { routine, last_chance };

/// What a look at the holders' pids has found.
struct Suspects {
  Recoveries recovered{};
  bool saw_all = false;         // No holder was out of sight: of another user, or in another namespace.
  Deadline look_again = never;  // If that should be before the next tick.
};

struct LeaseSummary {
  u32 count = 0;
  Deadline first_end = never;  // Of a lease or a vacancy.
  Deadline last_end{};
};

/// How far a job has come with an object that serves only one run of it.
struct Run {
  bool awaits_parties;  // Not all have joined.
  u64 last_join;        // A `Moment`, or 0 if only released programs have joined.
};

/// A segment as this process uses it: with its slots, and recovery after the dead. Each kind derives from it,
/// and its pure virtual functions are what a kind must supply. Get one from objects/lifetime.hpp.
class Object : public SeatedSegment {
 public:
  enum class Role {
    user,     // Keeps the object alive.
    visitor,  // Does not.
    reader,   // Does not, and cannot write.
  };

  Object(File& file, const Identity& identity, Role role)
      : SeatedSegment(file, identity, role != Role::reader) {}
  virtual ~Object() = default;

  /// Frees the idle slots that this process keeps, and lets go of its seat. That is a courtesy:
  /// others do the same for a process that dies instead.
  void leave();

  [[nodiscard]] Loan& loan() { return loan_; }
  /// For a user: takes over the file that is mapped.
  void keep(File file) {
    Segment::keep(std::move(file));
    forks_before_ = forks_so_far();
  }
  /// The `kept_file`, unless a fork has given another process the same description. Needs a ForkGuard.
  [[nodiscard]] const File* unshared_file() const {
    return forks_before_ == forks_so_far() ? kept_file() : nullptr;
  }
  void note_made_here() { made_here_ = true; }
  /// Whether this process has made the object, held something of it or waited on it.
  [[nodiscard]] bool has_taken_part() const { return made_here_ || is_seated(); }

  // Slots, in object.cpp.

  /// An idle slot for `seat`, by default this process's. Throws `limit_reached` or `no_space`.
  [[nodiscard]] u32 take_slot(u64 seat = 0);
  /// The same for one slot, if it is free.
  [[nodiscard]] bool try_take(u32 number, u64 seat) const;
  /// Hands a slot of this process, or of a child that is yet to be forked, over to `seat`.
  void assign_slot(u32 number, u64 seat) const;
  /// `cause` is `limit_reached` or `no_space`.
  [[noreturn]] void throw_no_slot(Errc cause) const;
  /// Lets others believe the pid in a slot of `seat`, if that is this process's.
  void tag_process(u32 number, u64 seat) const;
  /// Changes what one of this process's slots is used for. No unsettled change may name the slot.
  void set_use(u32 number, Use use, u32 count = 0) const;
  /// Frees a slot that holds nothing, unless its cell has changed since it was `seen`.
  bool free_slot(u32 number, Pair seen) const;
  void free_slot(u32 number) const { free_slot(number, slot(number).cell.load()); }
  /// Like `take_slot` and `free_slot`, but keeps one slot back to save the next waiter a search.
  [[nodiscard]] u32 borrow_slot();
  void return_slot(u32 number);

  /// Who occupies a slot. The caller checks afterwards that the slot's cell has not changed.
  [[nodiscard]] Holder holder_of(u32 number) const;
  /// Who holds and who waits, as recorded: recover first.
  [[nodiscard]] Status status();

  // Recovery, in recovery.cpp. Blocked waiters run it on a tick, and the daemon runs it the moment somebody
  // leaves. It only probes and compares-and-swaps, so a recoverer may itself be stopped or killed.

  Recoveries recover(Search search);
  /// Recovers blockers unless somebody has just done so, which bounds the share of time spent on probing.
  /// Returns whether it did.
  bool recover_throttled(Urgency urgency);
  /// Whether `recover` would find anything. Works for a reader.
  [[nodiscard]] bool has_dead();

  // Early notice of a death, in suspects.cpp.

  /// Recovers the holders of tasks whose pids and seats are gone, and notes one that is dying.
  Suspects recover_suspects(bool alarmed = false);
  /// For a wait that ends at the first death: asks the daemon to pass on exit alarms.
  void want_early_notice();
  /// For a daemon that stops doing so: the next such wait asks again.
  void forget_early_notice() const { header().wants_early_notice = 0; }
  [[nodiscard]] bool has_sleepers() const { return header().sleepers != 0; }
  /// Has one waiter call `recover_suspects` now.
  void pass_on_alarm();
  [[nodiscard]] bool has_alarm() const { return header().alarm != 0; }
  /// True for only one of the waiters.
  [[nodiscard]] bool take_alarm() const { return has_alarm() && header().alarm.exchange(0) != 0; }

  // What every kind supplies.

  [[nodiscard]] virtual Shape shape() const = 0;
  /// Brings the side cells up to date with the word.
  virtual void settle() = 0;
  /// Works for a reader.
  [[nodiscard]] virtual LeaseSummary leases() const = 0;
  /// Gives a full term to every lease that nobody has recovered yet. For a daemon that starts.
  virtual void extend_leases() = 0;
  /// Only for a Barrier that somebody has joined. Works for a reader.
  [[nodiscard]] virtual std::optional<Run> run() const { return std::nullopt; }

 protected:
  /// Takes from the dead whatever others depend on. Their idle and waiting slots are freed afterwards.
  virtual void recover_held(Probe& probe, Search search, Recoveries& done) = 0;
  /// Whether a dead process holds something that no slot stands for. Works for a reader.
  [[nodiscard]] virtual bool has_dead_holder(Probe& probe) const = 0;
  /// Adds the kind's counts, holders and failures.
  virtual void describe(Status& status) = 0;

  /// For a kind that can use an early notice: the process of this slot and seat will never run again, and has
  /// this `status`. It still has its memory, files and ports, so nothing that it holds may be handed on yet.
  /// Returns whether that ends the waits, so that no others need be looked for.
  virtual bool note_dying(u32 /*number*/, u64 /*seat*/, int /*status*/, Recoveries& /*done*/) { return true; }

  /// For a kind that keeps more slots or mappings: its part of `leave`.
  virtual void let_go() {}

  void describe_waiter(u32 number, Status& status) const;

  KeptSlot kept_;  // For the kind's fast path.

 private:
  void note_occupant(u32 number, u64 seat) const;
  void make_room();
  [[nodiscard]] pid_t pid_of_holder(u32 number, u64 seat) const;
  [[nodiscard]] bool check_suspects(Suspects& found);
  void check_for_core_dumps(Recoveries& done);
  [[nodiscard]] bool has_dead_seats(u32 stride);
  void free_dead_slots(Probe& probe, Recoveries& done);

  KeptSlot spare_;
  Loan loan_;
  bool made_here_ = false;
  u64 forks_before_ = 0;
  std::atomic<Deadline> suspects_due_{};  // When `recover_suspects` has rested enough,
  std::atomic<Deadline> alarm_ends_{};    // and until when it asks for further calls.
  std::atomic<u32> last_dump_check_{0};   // The slot at which `check_for_core_dumps` left off.
};

/// The object as the class of its kind. Throws `wrong_kind`.
template <class OfKind>
OfKind& as(Object& object) {
  if (object.kind() != OfKind::own_kind) check_shape(object.name(), object.shape(), {OfKind::own_kind});
  return static_cast<OfKind&>(object);
}

}  // namespace convene::shm
