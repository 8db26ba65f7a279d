#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <deque>
#include <fstream>
#include <random>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

using testing::AllOf;
using testing::Field;

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = kib * kib;

// Bytes that depend on the seed and on where they stand, so that a torn or misplaced item shows.
std::string bytes(std::uint64_t seed, std::size_t length) {
  std::string text(length, static_cast<char>(seed));
  for (std::size_t at = 0; at < length; at += 61) text[at] = static_cast<char>(seed * 31 + at / 61);
  return text;
}

// Ends the next item, which must be there.
std::string finish_next(const Queue& queue) {
  std::optional<Item> item = queue.try_take();
  if (!item) return "(none)";
  std::string data(item->data());
  item->done();
  return data;
}

Child holding(const Queue& queue, const std::string& label = {}) {
  return keeping([&] { return queue.take(label); });
}

class Queues : public InTempDir {
 protected:
  [[nodiscard]] std::size_t memory_of(const Queue& queue) const {
    struct stat status {};
    must(stat((dir() / queue.name()).c_str(), &status));
    return static_cast<std::size_t>(status.st_blocks) * 512;
  }
};

TEST_F(Queues, ItemsComeInOrderAndTheEndComesAfterTheLast) {
  const auto queue = Queue::open_or_create("jobs");
  EXPECT_EQ(queue.capacity(), 16 * mib);
  EXPECT_EQ(queue.attempts(), 3);
  EXPECT_FALSE(queue.try_take());
  for (const char* item : {"a", "", "c"}) queue.put(item);
  queue.close();
  EXPECT_ERRC(closed, queue.put("d"));
  EXPECT_EQ(finish_next(queue), "a");
  EXPECT_EQ(finish_next(queue), "");
  Item last = *queue.take();
  EXPECT_EQ(std::tuple(last.data(), last.id(), last.attempt()), std::tuple("c", 3U, 1));

  Child idle = blocked(queue, [&] { EXPECT_FALSE(queue.take()); });
  Child waiter = blocked(queue, [&] { queue.wait(); });
  EXPECT_FALSE(queue.finished());
  last.done();
  last.fail("too late");
  EXPECT_EQ(last.data(), "");
  EXPECT_EQ(idle.wait(), 0);
  EXPECT_EQ(waiter.wait(), 0);
  EXPECT_TRUE(queue.finished());
}

TEST_F(Queues, OneFromOpenOrCreateOutlivesItsUsers) {
  in_child([] { Queue::open_or_create("kept").put("a"); });
  in_child([] { Queue::create("gone").put("a"); });
  EXPECT_EQ(finish_next(Queue::open("kept")), "a");
  EXPECT_ERRC(not_found, Queue::open("gone"));
}

TEST_F(Queues, BadOptionsAreRefused) {
  EXPECT_ERRC(invalid_argument, Queue::create("q", {.capacity = 0}));
  EXPECT_ERRC(limit_reached, Queue::create("q", {.capacity = max_capacity + 1}));
  EXPECT_ERRC(invalid_argument, Queue::create("q", {.attempts = 0}));
  EXPECT_ERRC(limit_reached, Queue::create("q", {.attempts = max_attempts + 1}));
  EXPECT_ERRC(invalid_argument, Queue::create("q", {.limit = 1}));
  EXPECT_ERRC(invalid_argument, Mutex::create("q", {.capacity = 1}));
  EXPECT_THAT(dir().files(), IsEmpty());

  const auto queue = Queue::create("q", {.capacity = 10, .attempts = 2});
  EXPECT_EQ(Queue::open_or_create("q").capacity(), 10);
  EXPECT_ERRC(wrong_kind, Queue::open_or_create("q", {.capacity = 11}));
  EXPECT_ERRC(wrong_kind, Queue::open("q", {.attempts = 3}));
  EXPECT_ERRC(wrong_kind, WaitGroup::open("q"));
  EXPECT_TRUE(throws(Errc::limit_reached, [&] { queue.put("eleven long"); }, {"11 bytes", "capacity of 10"}));
  remove("q");
  EXPECT_ERRC(removed, queue.put("a"));
  EXPECT_ERRC(removed, queue.take());
}

TEST_F(Queues, ADeadHoldersItemsGoToTheFrontInOrder) {
  const auto queue = Queue::create();
  for (const char* item : {"a", "b", "c", "d"}) queue.put(item);
  Child first = holding(queue);
  Child others = keeping([&] { return std::array{queue.take(), queue.take()}; });
  first.kill();
  others.kill();
  for (std::uint64_t id = 1; id <= 4; ++id) {
    Item item = *queue.take();
    EXPECT_EQ(std::pair(item.id(), item.attempt()), std::pair(id, id < 4 ? 2L : 1L));
    item.done();
  }
  queue.wait();
}

TEST_F(Queues, ABlockedTakerGetsADeadHoldersItem) {
  const auto queue = Queue::create();
  queue.put("a");
  queue.close();
  Child holder = holding(queue);
  Child next = blocked(queue, [&] { queue.take()->done(); });
  holder.kill();
  EXPECT_EQ(next.wait(), 0);
  EXPECT_TRUE(queue.finished());
}

TEST_F(Queues, AnItemThatKillsItsWorkersFailsAndTheRestGoOn) {
  const auto queue = Queue::create("", {.attempts = 2});
  queue.put(std::string(100, '/') + "poison.png");
  queue.put("good");
  queue.take()->retry();  // No death.
  holding(queue).kill();
  Child last = holding(queue, "w2");
  last.kill();
  EXPECT_EQ(finish_next(queue), "good");
  EXPECT_THAT(failures_of([&] { queue.wait(); }),
              ElementsAre(AllOf(lost(last.pid(), "w2", "2 attempts"), Field(&Failure::item_id, 1U))));
  EXPECT_TRUE(throws(Errc::task_failed, [&] { queue.wait(); },
                     {"1 item did not", "item 1", "/...///", "poison.png"}));
}

TEST_F(Queues, WorkThatDiedElsewhereCountsAsADeath) {
  const auto queue = Queue::create("", {.attempts = 2});
  queue.put("a");
  queue.take()->lose("first");
  queue.take()->lose("killed by SIGSEGV");
  EXPECT_THAT(failures_of([&] { queue.wait(); }), ElementsAre(lost(getpid(), "", "killed by SIGSEGV")));
}

TEST_F(Queues, OnlyAFinishedQueueIsMadeAfresh) {
  const auto first = Queue::open_afresh("q");
  first.put("a");
  first.close();
  EXPECT_ERRC(closed, Queue::open_afresh("q").put("b"));
  first.take()->fail("bad");
  const auto second = Queue::open_afresh("q", {.capacity = 5});
  EXPECT_EQ(second.status().failure_count, 0);
  second.put("b");
  EXPECT_ERRC(removed, first.take());
}

TEST_F(Queues, FailingIsFinalAndRetryingIsNot) {
  const auto queue = Queue::create();
  for (int item = 0; item < 70; ++item) queue.put(std::to_string(item));
  for (std::int64_t attempt = 1; attempt <= 5; ++attempt) {
    Item item = *queue.take();
    EXPECT_EQ(std::pair(item.id(), item.attempt()), std::pair(1UL, attempt));
    item.retry();
  }
  queue.take("me")->fail("no good");
  EXPECT_FALSE(queue.wait_for(0s));
  EXPECT_ERRC(task_failed, queue.wait({.fail_fast = true}));
  while (queue.try_take()) {
  }
  const Status status = queue.status();
  EXPECT_EQ(status.failure_count, 70);
  ASSERT_EQ(status.failures.size(), 64U);
  EXPECT_EQ(to_string(status.failures[0]),
            "\"me\" (pid " + std::to_string(getpid()) + ") with item 1 \"0\" failed: no good");
  EXPECT_THAT(status.failures[63].reason, HasSubstr("destroyed without done"));
}

TEST_F(Queues, AForkedChildsCopyOfAnItemDoesNothing) {
  const auto queue = Queue::create();
  queue.put("a");
  Item item = *queue.take();
  in_child([&] { item.fail("not mine"); });
  item.done();
  queue.wait();
}

TEST_F(Queues, StatusShowsWhatWaitsAndWhoHasTheRest) {
  const auto queue = Queue::create();
  for (const char* item : {"done", "held", "back", "next"}) queue.put(item);
  queue.put(std::string(20 * kib, 'x'));
  finish_next(queue);
  const Child holder = holding(queue, "w");
  queue.take()->retry();
  const Status status = queue.status();
  EXPECT_EQ(std::tuple(status.count, status.unclaimed, status.ended, status.bytes, status.closed),
            std::tuple(4, 3, 1, 12 + 20 * kib, false));
  EXPECT_THAT(status.next, ElementsAre("back", "next", HasSubstr("xx...xx")));
  ASSERT_EQ(status.holders.size(), 1U);
  EXPECT_EQ(to_string(status.holders[0]),
            "\"w\" (pid " + std::to_string(holder.pid()) + ") with item 2 \"held\"");
}

TEST_F(Queues, APutWaitsForRoomUntilItIsClosedOrCancelled) {
  const auto queue = Queue::create("", {.capacity = 2});
  queue.put("a");
  queue.put("");
  EXPECT_FALSE(queue.try_put(""));
  EXPECT_FALSE(queue.try_put_for("c", 5ms));
  const std::stop_source stop;
  stop.request_stop();
  EXPECT_ERRC(cancelled, queue.put("c", stop.get_token()));
  Child putter = blocked(queue, [&] { queue.put("c"); });
  finish_next(queue);
  EXPECT_EQ(putter.wait(), 0);
  Child late = blocked(queue, [&] { EXPECT_ERRC(closed, queue.put("d")); });
  queue.close();
  EXPECT_EQ(late.wait(), 0);
  EXPECT_EQ(queue.status().count, 2);
}

TEST_F(Queues, ATakerLearnsThatItsProducerDiedAfterItsLastItem) {
  const auto queue = Queue::create();
  const auto producers = WaitGroup::create();
  Child producer = keeping([&] {
    queue.put("last");
    return producers.start("producer");
  });
  producer.kill();
  queue.take("", {.peers = &producers})->done();
  EXPECT_THAT(failures_of([&] { static_cast<void>(queue.take("", {.peers = &producers})); }),
              ElementsAre(lost(producer.pid(), "producer")));
}

// Random lengths, ended in random order: a put has room exactly when the bytes say so.
TEST_F(Queues, AnyLengthFitsWhileThereIsRoomForItsBytes) {
  constexpr std::size_t capacity = 2 * mib;
  const auto queue = Queue::create("", {.capacity = capacity});
  std::mt19937_64 random(1);
  std::deque<std::size_t> waiting;
  std::vector<Item> held;
  std::size_t used = 0;
  std::uint64_t put = 0;
  for (int step = 0; step < 6000; ++step) {
    if (const auto choice = random() % 3; choice == 0) {
      const std::size_t length =
          random() % 50 == 0 ? capacity - used : random() % (capacity >> random() % 20);
      const bool fits = used + std::max<std::size_t>(length, 1) <= capacity;
      ASSERT_EQ(queue.try_put(bytes(put + 1, length)), fits);
      if (!fits) continue;
      ++put;
      used += std::max<std::size_t>(length, 1);
      waiting.push_back(length);
    } else if (choice == 1 && !waiting.empty()) {
      held.push_back(*queue.try_take());
      ASSERT_EQ(held.back().data().size(), waiting.front());
      waiting.pop_front();
    } else if (!held.empty()) {
      std::swap(held[random() % held.size()], held.back());
      ASSERT_TRUE(held.back().data() == bytes(held.back().id(), held.back().data().size()));
      used -= std::max<std::size_t>(held.back().data().size(), 1);
      held.back().done();
      held.pop_back();
    }
    ASSERT_LT(memory_of(queue), 4 * capacity);
  }
}

TEST_F(Queues, ASlowItemHoldsOnlyItsOwnBytes) {
  const auto queue = Queue::create("", {.capacity = 100 * kib});
  queue.put("slow");
  const Item slow = *queue.take();
  const Child too_large = blocked(queue, [&] { queue.put(bytes(0, 100 * kib)); });
  for (std::uint64_t round = 0; round < 3000; ++round) {
    const std::string item = bytes(round, round % 100 == 0 ? 100 * kib - 4 : 4 * kib);
    ASSERT_TRUE(queue.try_put_for(item, patience));
    ASSERT_TRUE(finish_next(queue) == item);
  }
  EXPECT_EQ(slow.data(), "slow");
  EXPECT_LT(memory_of(queue), 512 * kib);
}

TEST_F(Queues, SmallItemsDoNotStarveALargeOne) {
  const auto queue = Queue::create("", {.capacity = 1000});
  queue.put("a");
  Child large = blocked(queue, [&] { queue.put(std::string(1000, 'x')); });
  // Unless it is refused, a second item is in before the first has ended.
  EXPECT_TRUE(eventually([&] {
    static_cast<void>(queue.try_put("a"));
    return finish_next(queue).size() == 1000;
  }));
  EXPECT_EQ(large.wait(), 0);
}

TEST_F(Queues, AWaitingPutDoesNotHoldBackAConsumerThatPuts) {
  const auto queue = Queue::create("", {.capacity = 100});
  for (int item = 0; item < 40; ++item) queue.put("ab");
  const Child large = blocked(queue, [&] { queue.put(std::string(100, 'x')); });
  ASSERT_TRUE(eventually([&] { return !queue.try_put("") || (finish_next(queue), false); }));
  const Item item = *queue.take();
  EXPECT_TRUE(queue.try_put("found"));
}

TEST_F(Queues, MemoryFollowsTheItems) {
  constexpr std::size_t items = 1'000'000;
  const auto queue = Queue::create("", {.capacity = max_capacity});
  EXPECT_LE(memory_of(queue), 16 * kib);
  const std::string item = bytes(1, 100);
  for (std::size_t put = 0; put < items; ++put) queue.put(item);
  EXPECT_LT(memory_of(queue), items * (item.size() + 16));
  while (std::optional<Item> taken = queue.try_take()) taken->done();
  EXPECT_LT(memory_of(queue), 72 * mib);
  queue.close();
  EXPECT_LT(memory_of(queue), 3 * mib);
}

TEST_F(Queues, AFullTmpfsRefusesPutsAndCanStillBeDrained) {
  SKIP_UNLESS_ROOT();
  in_child([&] {
    must(unshare(CLONE_NEWNS));
    must(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr));
    must(mount("tmpfs", dir().path().c_str(), "tmpfs", 0, "size=1m,mode=700"));
    const auto queue = Queue::create("q");
    EXPECT_ERRC(no_space, queue.put(bytes(0, 2 * mib)));
    std::uint64_t put = 0;
    const auto fill = [&] {
      while (put < 10'000) queue.put(bytes(put + 1, 1000)), ++put;
    };
    EXPECT_ERRC(no_space, fill());
    EXPECT_GT(put, 900U);
    std::ofstream(dir() / ".filler") << std::string(mib, 'x');
    EXPECT_EQ(queue.status().bytes, put * 1000);
    holding(queue).kill();
    const Handshake began;
    const std::vector<Child> waiters = children(24, [&](int) {
      EXPECT_FALSE(queue.wait_for(1ms));  // It keeps the slot for its next wait.
      began.post();
      hang();
    });
    began.wait(24);
    for (std::uint64_t id = 1; id <= put; ++id) {
      Item item = *queue.take();
      ASSERT_TRUE(item.data() == bytes(id, 1000));
      id % 2 == 0 ? item.done() : item.fail("bad");
    }
    EXPECT_EQ(queue.status().failure_count, (put + 1) / 2);
    queue.put(bytes(0, 700 * kib));  // In the memory that the small ones had.
  });
}

TEST_F(Queues, ManyProducersAndConsumersPassEachItemOnce) {
  constexpr int each = 3000;
  const auto queue = Queue::create("", {.capacity = 64 * kib});
  const Scratch<std::array<std::atomic<int>, 3 * each>> seen;
  const auto item_for = [](int number) {
    return std::to_string(number) + ' ' +
           bytes(static_cast<std::uint64_t>(number), number % 16 == 0 ? 20 * kib : 99);
  };
  std::vector<Child> consumers = children(3, [&](int) {
    std::array<int, 3> last{-1, -1, -1};
    while (std::optional<Item> item = queue.take()) {
      const int number = std::stoi(std::string(item->data().substr(0, 8)));
      ASSERT_TRUE(item->data() == item_for(number));
      ASSERT_LT(std::exchange(last.at(static_cast<std::size_t>(number / each)), number), number);
      ++seen->at(static_cast<std::size_t>(number));
      item->done();
    }
  });
  std::vector<Child> producers = children(3, [&](int producer) {
    for (int number = producer * each; number < (producer + 1) * each; ++number) queue.put(item_for(number));
  });
  expect_success(producers);
  queue.close();
  expect_success(consumers);
  EXPECT_EQ(std::count(seen->begin(), seen->end(), 1), 3 * each);
  EXPECT_EQ(queue.status().bytes, 0);
}

TEST_F(Queues, APollerPutsTakesAndWaits) {
  const auto queue = Queue::create("", {.capacity = 1});
  Poller poller;
  std::vector<std::string> events;
  const auto note = [&](const char* event) {
    return
        [&events, event](const std::exception_ptr& error) { events.emplace_back(error ? "error" : event); };
  };
  const auto end = [&](const std::exception_ptr& error, std::optional<Item> item) {
    events.emplace_back(error ? "error" : item ? item->data() : "end");
    if (item) item->done();
  };
  const auto expect = [&](const std::vector<std::string>& expected) {
    EXPECT_TRUE(eventually([&] {
      pollfd readable{poller.fd(), POLLIN, 0};
      if (poll(&readable, 1, 10) == 1) poller.dispatch();
      return events.size() >= expected.size();
    }));
    EXPECT_THAT(std::exchange(events, {}), testing::UnorderedElementsAreArray(expected));
  };

  poller.take(queue, "", end).cancel();
  const Pending late = poller.take(queue, "", end, {.timeout = 1ms});
  expect({"error"});
  const Pending first = poller.take(queue, "", end);
  in_child([&] { queue.put("a"); });
  expect({"a"});

  queue.put("b");
  const Pending put = poller.put(queue, "c", note("put"));
  in_child([&] { EXPECT_EQ(finish_next(queue), "b"); });
  expect({"put"});

  Child holder = holding(queue);
  queue.close();
  const std::array rest{poller.take(queue, "", end), poller.take(queue, "", end),
                        poller.wait(queue, note("drained"))};
  poller.dispatch();
  holder.kill();
  expect({"c", "end", "drained"});
}

TEST(ThreadsOnAQueue, PassEachItemOnce) {
  const TempDir dir;
  const auto queue = Queue::create("", {.capacity = 40 * kib});
  std::atomic<std::size_t> total = 0;
  {
    const auto consume = [&] {
      while (std::optional<Item> item = queue.take()) {
        total += static_cast<std::size_t>(std::ranges::count(item->data(), 'x'));
        item->done();
      }
    };
    const auto produce = [&] {
      for (std::size_t item = 0; item < 500; ++item) queue.put(std::string(item % 2 == 0 ? 1000 : 9000, 'x'));
    };
    const std::array consumers{std::jthread(consume), std::jthread(consume)};
    static_cast<void>(std::array{std::jthread(produce), std::jthread(produce)});
    queue.close();
  }
  EXPECT_EQ(total, 2 * 500 * 5000U);
}

}  // namespace
}  // namespace convene::test
