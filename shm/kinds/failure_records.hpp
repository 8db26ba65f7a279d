#pragma once

// A failed task's slot stays behind as its record, stamped with the version of the failure. Recording a death
// therefore needs no memory and no copying.

#include <convene/status.hpp>
#include <vector>

#include "shm/owner/object.hpp"

namespace convene::shm {

inline constexpr u32 max_records = 64;

/// The failures between two readings of a header's `failures` or `cleared`.
struct FailureSpan {
  Pair after, through;

  bool operator==(const FailureSpan&) const = default;
  /// A retry can empty a span whose ends have different stamps.
  [[nodiscard]] bool is_empty() const { return after.value == through.value; }
};

/// The value of a header's `failures`: two running totals. Only differences between readings mean anything.
struct Totals {
  using Tasks = Bits<0, 48>;
  using Records = Bits<48, 16>;

  /// Stops counting records at one past the limit since the last clear.
  static u64 add(u64 totals, u64 cleared, u32 tasks, bool has_record) {
    return totals + tasks + (has_record && keeps_last(totals, cleared) ? Records::put(1) : 0);
  }
  static bool keeps_last(u64 totals, u64 cleared) { return Records::get(totals - cleared) <= max_records; }
  /// Takes one failure back. After the last one since the clear, the totals are again those of the clear.
  static u64 withdraw(u64 totals, u64 cleared, bool had_record) {
    const u64 tasks = Tasks::get(totals - cleared) - 1;
    const u64 records = Records::get(totals - cleared);
    const u64 left = !had_record || records == 0 || records > max_records ? records : records - 1;
    return cleared + tasks + Records::put(std::min(left, tasks));
  }
};

[[nodiscard]] i64 count_failures(const FailureSpan& span);

/// One for each task, oldest first but for second-hand ones, at most 64. Naming every worker goes before
/// listing every task of one.
[[nodiscard]] std::vector<Failure> read_failures(const Object& object, const FailureSpan& span);

/// Oldest first.
[[nodiscard]] std::vector<Failure> read_vacancies(const Object& object);

/// The loss that a slot's task will become.
[[nodiscard]] Failure coming_loss(const Object& object, u32 slot);

/// Frees cleared records but for the newest 64, which waits under way and repeated clears may still read.
void free_old_records(const Object& object);

/// Whether the slot's task has failed only because it was told of another's failure.
[[nodiscard]] bool holds_second_hand(const Slot& slot);

/// Notes the pid of the child that holds `slot` by `seat`, unless the slot has another occupant by now.
void note_child(const Object& object, u32 slot, u64 seat, pid_t pid);
/// The same for a program whose task this process holds.
void note_program(const Object& object, u32 slot, u64 seat, pid_t pid);
/// The same, with how it ended: a status from `waitpid`.
void note_child_exit(const Object& object, u32 slot, u64 seat, pid_t pid, int status);
/// Whether the child's task is still counted as running.
[[nodiscard]] bool is_child_running(const Object& object, u32 slot, u64 seat);

}  // namespace convene::shm
