#include "tests/proof/points/limited.hpp"

#include <algorithm>

#include "client/local/access.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {

Limited::Limited(Kind kind)
    : tasks_(
          kind == Kind::semaphore
              ? &detail::object_of<shm::Tasks>(semaphore_.emplace(Semaphore::create("l", size)))
              : &detail::object_of<shm::Tasks>(group_.emplace(WaitGroup::create("l", 0, {.limit = size})))) {}

std::optional<Limited::Hold> Limited::take(std::string_view label, std::chrono::nanoseconds timeout) const {
  if (semaphore_) {
    if (auto permit = semaphore_->try_acquire_for(timeout, label)) return Hold{.permit = std::move(*permit)};
  } else if (auto task = group_->try_start_for(timeout, label)) {
    return Hold{.task = std::move(*task)};
  }
  return std::nullopt;
}

void Limited::give_back(Hold& hold) {
  hold.permit.release();
  hold.task.done();
}

void Limited::note(Hold& hold) const {
  auto& held = ledger_->held;
  const std::int64_t entry = semaphore_ ? hold.permit.slot() : std::ranges::find(held, false) - held.begin();
  const auto index = static_cast<std::size_t>(entry);
  ASSERT_LT(index, held.size()) << "too many holders";
  EXPECT_FALSE(std::exchange(held[index], true)) << "two holders of slot " << entry;
  if (semaphore_) {
    EXPECT_GT(hold.permit.token(), std::exchange(ledger_->tokens[index], hold.permit.token()));
  }
  hold.entry = entry;
  ++ledger_->served;
}

void Limited::forget(Hold& hold) const {
  if (hold.entry >= 0) ledger_->held.at(static_cast<std::size_t>(std::exchange(hold.entry, -1))) = false;
}

Limited::Hold Limited::enter(std::string_view label) const {
  const std::uint64_t earlier = std::ranges::max(ledger_->tokens);
  Hold hold = take(label).value();
  EXPECT_TRUE(group_ || hold.permit.token() > earlier);
  note(hold);
  return hold;
}

void Limited::leave(Hold& hold) const {
  forget(hold);
  give_back(hold);
}

bool Limited::is_held_by(pid_t pid) const {
  return std::ranges::count(tasks_->status().holders, pid, &Holder::pid) > 0;
}

void Limited::expect_all_free() const {
  const Status status = convene::status("l");
  EXPECT_EQ(status.count, 0);
  EXPECT_EQ(status.waiters, 0);
  RoomWaiter first(*this);
  RoomWaiter second(*this);
  RoomWaiter third(*this);
  ASSERT_TRUE(first.served() && second.served()) << "a slot is lost";
  EXPECT_FALSE(third.served());
  leave(first.hold);
  answer_rings();
  EXPECT_TRUE(third.served());
  expect_no_leak("l");
}

}  // namespace convene::proof
