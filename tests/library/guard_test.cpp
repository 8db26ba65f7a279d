// Rollback, timed and cancellable locking, and values whose size is given at run time.

#include <cstring>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

using Guards = InTempDir;

TEST_F(Guards, RollbackLetsGoAndKeepsTheLastCommit) {
  const auto value = Shared<int>::create("", 1);
  auto guard = value.lock();
  *guard = 2;
  guard.unlock();
  guard.lock();
  *guard = 3;
  guard.rollback();
  EXPECT_FALSE(guard.owns_lock());
  EXPECT_ERRC(not_owner, guard.rollback());
  in_child([&] { EXPECT_EQ(*value.lock(), 2); });
}

TEST_F(Guards, TryLockFailsWhileHeldAndRollsBackAfterADeath) {
  const auto value = Shared<int>::create("", 1);
  Child holder = keeping([&] {
    auto guard = value.lock();
    *guard = 2;
    return guard;
  });
  EXPECT_FALSE(value.try_lock());
  EXPECT_FALSE(value.try_lock_for(10ms));
  EXPECT_FALSE(value.try_lock_until(std::chrono::system_clock::now() + 10ms));
  holder.kill();
  const auto guard = value.try_lock_for(patience);
  ASSERT_TRUE(guard);
  EXPECT_EQ(**guard, 1);
}

TEST_F(Guards, AStopRequestEndsTheWaitForEitherLockAndTakesNothing) {
  const auto value = Shared<int>::create();
  const auto mutex = Mutex::create();
  {
    const auto guard = value.lock();
    const std::lock_guard lock(mutex);
    const std::jthread for_value(
        [&](const std::stop_token& stop) { EXPECT_ERRC(cancelled, value.lock(stop)); });
    const std::jthread for_mutex(
        [&](const std::stop_token& stop) { EXPECT_ERRC(cancelled, mutex.try_lock_for(1h, stop)); });
    EXPECT_TRUE(eventually([&] { return value.status().waiters + mutex.status().waiters == 2; }));
  }
  EXPECT_THAT(value.status().holders, IsEmpty());
  EXPECT_THAT(mutex.status().holders, IsEmpty());
}

TEST_F(Guards, BytesOfTheSameLayoutAreTheSameObject) {
  const std::int64_t initial = 41;
  const auto bytes = SharedBytes::create("n", {8, 8}, &initial);
  ++*Shared<std::int64_t>::open("n").lock();
  std::int64_t seen = 0;
  std::memcpy(&seen, bytes.lock().get(), sizeof seen);
  EXPECT_EQ(seen, 42);
  EXPECT_TRUE(throws(Errc::wrong_kind,
                     [] {
                       SharedBytes::open("n", {8, 4});
                     },
                     {"aligned to 8", "aligned to 4"}));
  EXPECT_EQ(*SharedBytes::create("", {max_shared_bytes, 4096}).lock(), std::byte{0});
}

TEST_F(Guards, ABadLayoutIsRefusedAndMakesNothing) {
  EXPECT_ERRC(invalid_argument, SharedBytes::create("n", {0}));
  EXPECT_ERRC(limit_reached, SharedBytes::create("n", {max_shared_bytes + 1}));
  for (const std::size_t alignment : {0U, 3U, 8192U})
    EXPECT_ERRC(invalid_argument, SharedBytes::create("n", {8, alignment}));
  EXPECT_THAT(list(), IsEmpty());
}

}  // namespace
}  // namespace convene::test
