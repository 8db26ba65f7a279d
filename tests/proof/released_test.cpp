// Segments of every released format must open in all later versions. Add fixtures; never rewrite one.

#include <gmock/gmock.h>

#include <array>
#include <convene/convene.hpp>
#include <filesystem>

#include "tests/proof/segment_file.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::proof {
namespace {

using testing::ElementsAre;

// A fixture is the first page of a segment whose users are all dead, and which lingers forever. The rest of
// the file was a hole.
void install(const test::TempDir& directory, const std::string& format,
             std::initializer_list<std::string> names) {
  constexpr std::uintmax_t file_size = 512 + 65'535 * 640;
  for (const std::string& name : names) {
    test::write_file(directory / name,
                     test::read_file(std::filesystem::path(CONVENE_FIXTURES) / format / name));
    const bool has_value = name == "shared" || name == "semaphore";
    std::filesystem::resize_file(directory / name, file_size + (has_value ? 128 : 0));
  }
}

class FormatOne : public testing::Test {
 protected:
  FormatOne() { install(directory_, "format1", {"group", "cond", "mutex", "shared"}); }

  test::TempDir directory_;
};

class FormatTwo : public testing::Test {
 protected:
  FormatTwo() { install(directory_, "format2", {"group", "barrier", "semaphore"}); }

  test::TempDir directory_;
};

constexpr const char* died = "its process died, exited or called exec";

// Process 4001 failed two tasks, of which the first was cleared. It died with one labelled task, two
// unlabelled ones whose last start is unsettled, and a lease that has run out.
TEST_F(FormatOne, AGroupKeepsItsCountsHoldersAndFailures) {
  const auto group = WaitGroup::open("group");
  EXPECT_THAT(test::failures_of([&] { group.wait(); }),
              ElementsAre(Failure{4001, "gzip", "disk full"}, Failure{4001, "résumé", died, true},
                          Failure{0, "remote", "its lease ran out", true, "192.0.2.1:7"},
                          Failure{4001, "", died, true}, Failure{4001, "", died, true}));
  EXPECT_EQ(group.status().linger, forever);
  EXPECT_EQ(group.status().unclaimed, 3);
  EXPECT_EQ(group.clear_failures().size(), 5U);
  for (int unit = 0; unit < 3; ++unit) group.claim("next").done();
  group.wait();
}

// Three waiters died in line, the first of them signalled.
TEST_F(FormatOne, ACondDropsItsDeadWaiters) {
  struct Signaller {
    void lock() const {}
    void unlock() const { cond.signal(); }
    Cond cond = Cond::open("cond");
  } lock;
  EXPECT_EQ(lock.cond.waiters(), 0U);
  EXPECT_EQ(lock.cond.wait_for(lock, std::chrono::seconds(1)), std::cv_status::no_timeout);
}

TEST_F(FormatOne, AMutexNamesItsDeadHolder) {
  const auto mutex = Mutex::open("mutex");
  EXPECT_TRUE(test::throws(Errc::owner_died, [&] { mutex.lock(); }, {"pid 4001"}));
  EXPECT_TRUE(mutex.repair([] {}));
  EXPECT_TRUE(mutex.try_lock());
  mutex.unlock();
}

// Its holder died after overwriting the first number.
TEST_F(FormatOne, ASharedValueGoesBackToItsLastCommit) {
  using Numbers = std::array<std::int64_t, 3>;
  EXPECT_EQ(*Shared<Numbers>::open("shared").lock(), (Numbers{1, 2, 3}));
}

// It has a limit of 1, three members and one anonymous unit. Process 4001 died as one of the members, while
// it also waited for room.
TEST_F(FormatTwo, AGroupKeepsItsMembersAndItsLimit) {
  const auto group = WaitGroup::open("group");
  const Status status = group.status();
  EXPECT_THAT(status.failures, ElementsAre(Failure{4001, "cache", died, true}));
  EXPECT_THAT(status.missing, ElementsAre("db", "web"));
  EXPECT_EQ(status.unclaimed, 3);
  EXPECT_EQ(status.waiters, 0);
  for (const char* label : {"web", "anybody", "db"}) {
    std::optional<Task> task = group.try_claim(label);
    ASSERT_TRUE(task);
    EXPECT_FALSE(group.try_start());
    task->done();
  }
  EXPECT_EQ(group.status().count, 0);
}

// After 70 phases, process 4001 arrived and died. Of the two members whose leases never end, one has arrived.
TEST_F(FormatTwo, ABarrierKeepsItsPhaseAndItsArrivals) {
  const Status status = Barrier::open("barrier").status();
  EXPECT_EQ(status.size, 3);
  EXPECT_EQ(status.phase, 70U);
  EXPECT_THAT(status.failures, ElementsAre(Failure{4001, "rank0", died, true}));
  EXPECT_THAT(status.missing, ElementsAre("rank2"));
  EXPECT_EQ(status.holders.size(), 2U);
}

// A lease that never ends has slot 1 of 3. Process 4001 died while it waited for a third permit. The last of
// its two has the token 5, and is unsettled.
TEST_F(FormatTwo, ASemaphoreKeepsItsLeaseAndFreesTheSlotsOfTheDead) {
  const auto semaphore = Semaphore::open("semaphore");
  const std::vector<Holder> holders = semaphore.status().holders;
  ASSERT_EQ(holders.size(), 1U);
  EXPECT_EQ(holders[0].address, "192.0.2.1:7");
  EXPECT_EQ(holders[0].slot, 1);
  const std::optional<Permit> first = semaphore.try_acquire();
  const std::optional<Permit> second = semaphore.try_acquire();
  ASSERT_TRUE(first && second);
  EXPECT_THAT((std::array{first->slot(), second->slot()}), testing::UnorderedElementsAre(0, 2));
  EXPECT_GT(first->token(), 5U);
  EXPECT_FALSE(semaphore.try_acquire());
}

TEST_F(FormatTwo, ASemaphoreGrowsAroundItsLease) {
  const auto semaphore = Semaphore::open("semaphore");
  semaphore.resize(max_size);
  const std::vector<std::int64_t> slots =
      semaphore.try_acquire_for(test::patience, max_size - 1).value().slots();
  EXPECT_THAT((std::array{slots.front(), slots.at(1), slots.back()}), ElementsAre(0, 2, max_size - 1));
  EXPECT_THAT(semaphore.status().holders, ElementsAre(testing::Field(&Holder::slots, ElementsAre(1))));
}

// Its one process ended an item, failed one, gave one back, and died with one, after it had committed a put.
TEST(FormatThreeQueue, KeepsItsItemsInOrder) {
  const test::TempDir directory;
  write_segment_file(directory / "queue",
                     test::read_file(std::filesystem::path(CONVENE_FIXTURES) / "format3/queue"));
  const auto queue = Queue::open("queue", {.capacity = 100'000, .attempts = 2});
  queue.close();
  std::vector<std::string> taken;
  while (std::optional<Item> item = queue.take()) {
    taken.push_back(std::string(item->data()) + ' ' + std::to_string(item->attempt()));
    item->done();
  }
  EXPECT_THAT(taken, ElementsAre("returned 2", "held 2", "waiting 1", "committed 1"));
  EXPECT_TRUE(
      test::throws(Errc::task_failed, [&] { queue.wait(); }, {"gzip", "item 2 \"failed\"", "disk full"}));
}

}  // namespace
}  // namespace convene::proof
