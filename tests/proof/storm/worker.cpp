#include "tests/proof/storm/worker.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <string>

namespace convene::proof {
namespace {

constexpr std::chrono::microseconds brief{30};

void expect_whole(const Stock& stock) {
  EXPECT_EQ(std::accumulate(stock.commits.begin(), stock.commits.end(), 0L), stock.total) << "a torn value";
}

// From the moment that a wait has retaken this lock, its signal dies with it.
struct DebtorsLock {
  void lock() const {
    guard.lock();
    ledger.owes_a_token = true;
  }
  void unlock() const { guard.unlock(); }

  Shared<Stock>::Guard& guard;
  Ledger& ledger;
};

}  // namespace

template <class Call>
void Worker::enter(Account after, Call call) {
  ledger_.after = after;
  call();
  ledger_.before = account_ = after;
}

void Worker::make_a_call() {
  ++ledger_.calls;
  const auto choice = random_() % 138;
  if (choice >= 134) return roll_back();
  if (choice >= 130) return take_token_beside_peers();
  if (choice >= 106) return permit_ || limited_task_ ? give_room_back() : take_room();
  if (choice >= 100) return use_member();
  if (choice < 50) return tasks_.size() > random_() % 3 ? end_task(one_in(100)) : begin_task();
  if (choice < 64) return change_units(account_.units > 0 ? -1 : 2);
  if (choice < 74) return use_mutex(one_in(2));
  if (choice < 85) return produce_token();
  if (choice < 96) return take_token(false);
  if (choice < 98) return wait_for_group();
  if (one_in(2)) return static_cast<void>(objects_.group.failed());
  static_cast<void>(status(object_names[random_() % object_names.size()]));
}

void Worker::finish() {
  give_room_back();
  if (account_.expects) use_member();
  while (!tasks_.empty()) end_task(false);
  change_units(-account_.units);
}

void Worker::begin_task() {
  const bool claims = account_.units > 0 && one_in(2);
  const std::string_view label = one_in(3) ? "labelled" : "";
  Account after = account_;
  ++after.held;
  if (claims) --after.units;
  enter(after, [&] { tasks_.push_back(claims ? objects_.group.claim(label) : objects_.group.start(label)); });
}

void Worker::end_task(bool fails) {
  fails = fails && account_.failed == 0;
  Account after = account_;
  --after.held;
  ++after.ended;
  if (fails) ++after.failed;
  enter(after, [&] { fails ? tasks_.front().fail("the reason") : tasks_.front().done(); });
  tasks_.erase(tasks_.begin());
}

void Worker::change_units(int delta) {
  Account after = account_;
  after.units = static_cast<std::uint8_t>(after.units + delta);
  enter(after, [&] { objects_.group.add(delta); });
}

void Worker::use_member() {
  const std::string name = member_name(ledger_);
  Account after = account_;
  after.expects = !account_.expects;
  if (after.expects) return enter(after, [&] { objects_.group.expect(name); });
  ++after.held;
  enter(after,
        [&] { tasks_.push_back(one_in(2) ? objects_.group.claim(name) : objects_.group.start(name)); });
}

void Worker::take_room() {
  const std::chrono::nanoseconds timeout = one_in(2) ? forever : one_in(2) ? brief : brief.zero();
  const std::string_view label = one_in(3) ? "labelled" : "";
  if (one_in(3)) {
    limited_task_ = objects_.limited.try_start_for(timeout, label);
    visit_ = {.entered = books_.limited_tasks.now()};
    return;
  }
  const std::uint32_t asked = books_.permits.now();
  permit_ = objects_.slots.try_acquire_for(timeout, label);
  if (permit_) visit_ = {asked, books_.permits.now(), 0, permit_->slot(), permit_->token()};
}

void Worker::give_room_back() {
  if (!permit_ && !limited_task_) return;
  Visits& visits = permit_ ? books_.permits : books_.limited_tasks;
  visit_.left = visits.now();
  visits.add(visit_);
  if (limited_task_) limited_task_->done();
  limited_task_.reset();
  permit_.reset();
}

// A wait may succeed only if every task that ran when it began has ended, and none had failed.
void Worker::wait_for_group() {
  if (one_in(2)) finish();
  std::array<Account, crew_size> then;
  for (std::size_t other = 0; other < crew_size; ++other) then[other] = books_.ledgers[other].before;
  try {
    if (!objects_.group.wait_for(brief)) return;
  } catch (const TaskFailed& error) {
    EXPECT_EQ(error.failure_count(), std::ssize(error.failures()));
    return;
  }
  for (std::size_t other = 0; other < crew_size; ++other) {
    EXPECT_EQ(then[other].failed, 0) << "a wait succeeded after a failure";
    EXPECT_GE(books_.ledgers[other].after.load().ended, then[other].ended + then[other].held)
        << "a wait succeeded before a task had ended";
  }
}

void Worker::use_mutex(bool patient) {
  Account holding = account_;
  holding.locked = true;
  Account free = account_;
  ledger_.after = holding;
  try {
    if (patient) {
      objects_.mutex.lock();
    } else if (!objects_.mutex.try_lock_for(brief)) {
      ledger_.after = free;
      return;
    }
  } catch (const Error& error) {
    const auto is_named = [&](const Ledger& ledger) {
      return ledger.doomed && (ledger.before.load().locked || ledger.after.load().locked) &&
             std::string(error.what()).find("pid " + std::to_string(ledger.pid) + ",") != std::string::npos;
    };
    EXPECT_TRUE(std::ranges::any_of(books_.ledgers, is_named)) << error.what();
    if (objects_.mutex.repair([&] { books_.inside = 0; })) ++books_.repairs;
    ledger_.after = free;
    return;
  }
  ledger_.before = holding;
  EXPECT_EQ(++books_.inside, 1) << "two holders, or a dead one that nobody was told of";
  for (int turn = 0; turn < 100; ++turn) books_.inside = 1;  // Gives a signal the time to land here.
  --books_.inside;
  enter(free, [&] { objects_.mutex.unlock(); });
}

void Worker::commit(Shared<Stock>::Guard& guard, long tokens) {
  expect_whole(*guard);
  EXPECT_EQ(guard->commits[number_], account_.commits) << "a commit was undone";
  ++guard->total;
  guard->tokens += tokens;
  ++guard->commits[number_];
  Account after = account_;
  ++after.commits;
  enter(after, [&] { guard.unlock(); });
}

// Signals before it commits, so that no death leaves a token without a signal.
void Worker::produce_token() {
  auto guard = objects_.stock.lock();
  const bool everyone = one_in(50);
  books_.signals += everyone ? long{crew_size} : 1;
  everyone ? objects_.cond.broadcast() : objects_.cond.signal();
  commit(guard, 1);
}

void Worker::take_token(bool patient) {
  auto guard = objects_.stock.lock();
  const DebtorsLock lock{guard, ledger_};
  if (guard->tokens == 0 && !books_.closing) {
    const auto timeout = patient ? std::chrono::nanoseconds::max() : brief;
    if (objects_.cond.wait_for(lock, timeout) == std::cv_status::no_timeout) {
      const long wakes = ++books_.wakes;
      EXPECT_LE(wakes, books_.signals) << "a signal was doubled";
    }
  }
  if (guard->tokens > 0) commit(guard, -1);
  ledger_.owes_a_token = false;
}

void Worker::take_token_beside_peers() {
  auto guard = objects_.stock.lock();
  const DebtorsLock lock{guard, ledger_};
  try {
    if (objects_.cond.wait_for(lock, objects_.limited, brief, [&] { return guard->tokens > 0; }))
      commit(guard, -1);
  } catch (const TaskFailed& error) {
    EXPECT_EQ(guard->tokens, 0) << "a failure was reported though the predicate held";
    EXPECT_GT(error.failure_count(), 0);
  }
  ledger_.owes_a_token = false;
}

// Leaves the value torn, which the next holder would notice.
void Worker::roll_back() {
  auto guard = one_in(2) ? objects_.stock.try_lock() : objects_.stock.try_lock_for(brief);
  if (!guard) return;
  expect_whole(**guard);
  ++(*guard)->total;
  guard->rollback();
}

void Worker::consume() {
  while (!books_.closing) take_token(true);
}

}  // namespace convene::proof
