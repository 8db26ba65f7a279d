#pragma once

// A report leads with the cause. A failure is *second-hand* if its task only stopped because it was told of
// another's. The start of its reason says so, which every language and back end can carry.

#include <algorithm>
#include <chrono>
#include <convene/status.hpp>
#include <string_view>
#include <vector>

namespace convene::shm {

inline constexpr std::string_view second_hand_prefix = "stopped because ";

inline bool is_second_hand(const Failure& failure) { return failure.reason.starts_with(second_hand_prefix); }

/// Moves the second-hand failures to the end.
inline void lead_with_cause(std::vector<Failure>& failures) {
  std::stable_partition(failures.begin(), failures.end(),
                        [](const Failure& failure) { return !is_second_hand(failure); });
}

/// How many failures at the start of such a list a message names. It only counts the rest.
inline std::size_t count_worth_naming(const std::vector<Failure>& failures) {
  const auto first_hand = std::ranges::find_if(failures, is_second_hand) - failures.begin();
  return std::min(std::max<std::size_t>(static_cast<std::size_t>(first_hand), 1), failures.size());
}

/// How much longer a `fail_fast` wait with such a list should go on. Those who are told of a failure can be
/// quicker to record theirs than its cause is.
inline std::chrono::nanoseconds patience_for_cause(const std::vector<Failure>& failures) {
  constexpr std::chrono::seconds most{1};
  if (failures.empty() || !is_second_hand(failures.front())) return {};
  const auto age = std::chrono::system_clock::now() - failures.front().time;
  return age >= age.zero() && age < most ? most - age : age.zero();
}

}  // namespace convene::shm
