#pragma once

// What holds for each kind of object, wherever it is kept.

#include <chrono>
#include <convene/status.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shm/base/bits.hpp"

namespace convene::shm {

struct KindInfo {
  std::string_view name;
  std::string_view size_name;              // What its size is called, if it can have one.
  std::chrono::nanoseconds opened_linger;  // The default for `open_or_create`.
  bool records_failures = false;           // Whether its waiters are told of a holder's death.
  bool wakes_together = false;             // Whether whatever ends one of its waits ends them all.
};

/// The name is empty for a number that is no kind.
[[nodiscard]] KindInfo info_of(Kind kind);

/// What makes an object fit for an opener.
struct Shape {
  Kind kind = Kind::wait_group;
  i64 size = 0;  // As `Status::size`. An opener that accepts any gives 0.
  u32 value_size = 0;
  u32 value_alignment = 0;
  u32 members = 0;  // Their digest. 0 if it is unknown, or if an opener accepts any.
  std::chrono::nanoseconds replace_within{};  // An opener that accepts any gives 0.
  i64 first_size = 0;  // What an object that was found had before any resize. An opener may give that too.
};

/// Stands for a set of members, in any order. Never 0. It is stored, so it must stay the same.
[[nodiscard]] u32 digest_of(std::span<const std::string> members);

/// Throws `wrong_kind`, with both shapes, unless an object that was `found` is what was `wanted`.
void check_shape(std::string_view name, const Shape& found, const Shape& wanted);

/// Throws unless `value`, which messages call `what`, is from 1 to `most`.
void check_range(std::string_view name, std::string_view what, i64 value, i64 most);
/// The same for a size, up to `max_size`.
void check_size(std::string_view name, Kind kind, i64 size);
/// The same, and throws `wrong_kind` unless the object that was `found` has a limit or slots to resize.
void check_resize(std::string_view name, const Shape& found, i64 size);
/// Throws `invalid_argument` unless a permit can take that many `slots` of a Semaphore's `size`.
void check_slots(std::string_view name, i64 slots, i64 size);

/// Throws `invalid_argument` if the time is negative, or is given for a kind that has no members.
void check_replace_within(std::string_view name, Kind kind, std::chrono::nanoseconds time);

/// Throws `invalid_argument` unless `member` can be stored whole as a label.
void check_member(std::string_view name, std::string_view member);
/// The same for each, and none may be given twice.
void check_members(std::string_view name, std::span<const std::string> members);

/// Throws `invalid_argument` for an arrival in a `phase` after the `current` one.
void check_phase(std::string_view name, u64 phase, u64 current);

/// How `Status::missing` gives a member.
[[nodiscard]] inline std::string missing_name(const Holder& member) {
  return member.label.empty() ? to_string(member) : member.label;
}

[[noreturn]] void throw_duplicate_member(std::string_view name, std::string_view member);

/// For a claim or join under `label` that finds neither that member nor an anonymous unit.
[[noreturn]] void throw_nothing_to_claim(std::string_view name, Kind kind, std::string_view label,
                                         const std::vector<std::string>& missing);

[[noreturn]] void throw_cancelled(std::string_view name);

}  // namespace convene::shm
