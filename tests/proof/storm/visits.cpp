#include "tests/proof/storm/visits.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace convene::proof {

void Visits::add(const Visit& visit) {
  const std::size_t index = count_++;
  if (index >= entries_.size()) return;
  entries_[index].visit = visit;
  entries_[index].whole = true;
}

std::size_t Visits::audit() const {
  std::vector<Visit> visits;
  for (const Entry& entry : entries_) {
    if (entry.whole) visits.push_back(entry.visit);
  }
  for (const Visit& visit : visits) {
    std::int64_t holders = 1;
    for (const Visit& earlier : visits) {
      if (earlier.entered >= visit.entered) continue;
      const bool overlaps = earlier.left > visit.entered;
      if (overlaps) ++holders;
      if (visit.slot < 0) continue;
      if (overlaps && earlier.slot == visit.slot) ADD_FAILURE() << "two holders of slot " << visit.slot;
      if ((earlier.entered < visit.asked || earlier.slot == visit.slot) && earlier.token >= visit.token) {
        ADD_FAILURE() << "token " << visit.token << " came after " << earlier.token;
      }
    }
    EXPECT_LE(holders, storm_limit);
    EXPECT_LT(visit.slot, storm_limit);
  }
  return visits.size();
}

}  // namespace convene::proof
