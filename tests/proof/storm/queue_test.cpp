// Producers and consumers of a small queue, so that both sides often wait.

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <convene/queue.hpp>
#include <cstdio>
#include <cstring>

#include "tests/proof/queue_audit.hpp"
#include "tests/proof/storm/storm.hpp"
#include "tests/support/sync.hpp"

namespace convene::proof {
namespace {

constexpr std::size_t queue_workers = 12;
constexpr std::size_t most_items = 200;  // Of one worker.
constexpr std::int64_t queue_attempts = 2;

// Each mark is made before its call, or after it, so the truth lies between the two.
struct ItemLedger {
  std::atomic<bool> put_began, put_returned;
  std::atomic<std::uint64_t> id;
  std::atomic<std::int64_t> attempt;  // The last that was seen.
  std::atomic<int> ends_begun, ends_returned, fails_begun, fails_returned;
};
using ItemLedgers = std::array<ItemLedger, queue_workers * most_items>;

// Its number, and then a byte that depends on that. Some fill a chunk quickly, and some get an extent.
std::string item_numbered(std::size_t number) {
  const std::size_t length =
      std::array<std::size_t, 4>{0, 50, 7000, 9000 + number * 8}.at(number * 7 / 3 % 4);
  return std::string(reinterpret_cast<const char*>(&number), sizeof number) +
         std::string(length, static_cast<char>(number));
}

ItemLedger& note_take(ItemLedgers& ledgers, const Item& item) {
  std::size_t number = 0;
  std::memcpy(&number, item.data().data(), sizeof number);
  ItemLedger& ledger = ledgers.at(number);
  EXPECT_TRUE(ledger.put_began && item.data() == item_numbered(number)) << "a torn item";
  EXPECT_EQ(ledger.ends_returned, 0) << "an item came back after its end";
  EXPECT_THAT(ledger.id.exchange(item.id()), testing::AnyOf(0U, item.id()));
  EXPECT_LT(ledger.attempt.exchange(item.attempt()), item.attempt());
  return ledger;
}

void end_item(Item& item, ItemLedger& ledger, bool fails) {
  ++ledger.ends_begun;
  if (fails) ++ledger.fails_begun;
  fails ? item.fail("on purpose") : item.done();
  if (fails) ++ledger.fails_returned;
  ++ledger.ends_returned;
}

void work_on_queue(const Queue& queue, ItemLedgers& ledgers, std::size_t worker, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::size_t next = worker * most_items;
  std::uint64_t last_new = 0;
  std::vector<std::pair<Item, ItemLedger*>> held;
  for (std::size_t step = 0; step < most_items || !held.empty(); ++step) {
    const std::chrono::microseconds timeout(random() % 4 == 0 ? 100 : 0);
    const std::uint64_t choice = step < most_items ? random() % 3 : 2;
    if (choice == 0) {
      ledgers.at(next).put_began = true;
      const bool put = queue.try_put_for(item_numbered(next), timeout);
      (put ? ledgers.at(next++).put_returned : ledgers.at(next).put_began) = put;
    } else if (choice == 1 && held.size() < 3) {
      std::optional<Item> item = queue.try_take_for(timeout);
      if (!item) continue;
      EXPECT_TRUE(item->attempt() > 1 || std::exchange(last_new, item->id()) < item->id());
      ItemLedger& ledger = note_take(ledgers, *item);
      held.emplace_back(std::move(*item), &ledger);
    } else if (!held.empty()) {
      std::swap(held[random() % held.size()], held.back());
      auto& [item, ledger] = held.back();
      random() % 8 == 0 ? item.retry() : end_item(item, *ledger, random() % 32 == 0);
      held.pop_back();
    }
  }
}

void audit_items(const Status& status, const ItemLedgers& ledgers, std::int64_t deaths) {
  const auto count = [&](auto holds) { return std::ranges::count_if(ledgers, holds); };
  EXPECT_GE(status.ended, count([](const ItemLedger& item) { return item.put_returned || item.id != 0; }));
  EXPECT_LE(status.ended, count([](const ItemLedger& item) { return item.put_began.load(); }));
  ASSERT_EQ(status.failure_count, std::ssize(status.failures));
  const auto lost = std::ranges::count(status.failures, true, &Failure::lost);
  EXPECT_LE(lost * queue_attempts, 3 * deaths);
  // A holder may die before it has noted the id.
  EXPECT_LE(count([](const ItemLedger& item) { return item.put_returned && item.ends_begun == 0; }), lost);
  std::uint64_t previous = 0;
  for (std::size_t number = 0; number < ledgers.size(); ++number) {
    const ItemLedger& item = ledgers[number];
    if (number % most_items == 0) previous = 0;
    if (item.id == 0) continue;
    EXPECT_LT(std::exchange(previous, item.id), item.id) << "a producer's items are out of order";
    EXPECT_LE(item.ends_returned, 1);
    const auto records = std::ranges::count(status.failures, item.id.load(), &Failure::item_id);
    EXPECT_LE(records, 1);
    EXPECT_TRUE(item.ends_returned == 0 ? item.ends_begun > 0 || records == 1
                                        : records == item.fails_returned);
  }
}

TEST_F(Storm, OfKillsAndStopsEndsEachItemOnce) {
  std::int64_t items = 0;
  std::int64_t failures = 0;
  repeat([&] {
    const auto queue = Queue::create("q", {.capacity = 100'000, .attempts = queue_attempts});
    const test::Scratch<ItemLedgers> ledgers;
    const std::uint64_t kills_before = kills_;
    const auto launch = [&](std::size_t worker) {
      const Timers timers = draw_timers(!one_in(6));
      const std::uint64_t seed = random_();
      return test::Child([&] {
        static_cast<void>(queue.status());
        timers.arm();
        work_on_queue(queue, *ledgers, worker, seed);
      });
    };
    run_crew(queue_workers, 4, launch, [] {});
    queue.close();
    while (std::optional<Item> item = queue.try_take_for(test::patience))
      end_item(*item, note_take(*ledgers, *item), false);
    const Status status = queue.status();
    audit_items(status, *ledgers, static_cast<std::int64_t>(kills_ - kills_before));
    EXPECT_TRUE(test::eventually([&] { return queue.status().waiters == 0; }));
    expect_all_space_back("q");
    items += status.ended;
    failures += status.failure_count;
    remove("q");
  });
  std::printf("%lu kills, %lu stops, %ld items, %ld of them failed\n", kills_, stops_, items, failures);
}

}  // namespace
}  // namespace convene::proof
