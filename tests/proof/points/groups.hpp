#pragma once

// What the scenarios on a WaitGroup share. Its name is "g".

#include <convene/wait_group.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "tests/proof/points/simulation.hpp"

namespace convene::proof {

/// A wait on a group, in a fiber.
struct GroupWait {
  explicit GroupWait(const WaitGroup& group, const WaitOptions& how = {});

  std::vector<Failure> failures;
  Fiber fiber;
};

/// Commits every kind of harmless change, and takes and frees slots.
void churn(const WaitGroup& group);

void expect_lost(const std::vector<Failure>& failures, pid_t pid, std::string_view label);

/// Exactly these are still expected. Once they have come and gone, the wait ends.
void expect_missing(const WaitGroup& group, const GroupWait& wait, const std::vector<std::string>& names);

/// The group is empty, and works for another round.
void expect_reusable(const WaitGroup& group);

}  // namespace convene::proof
