#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <string>
#include <vector>

#include "tests/proof/points/stage.hpp"
#include "tests/proof/queue_audit.hpp"

namespace convene::proof {
namespace {

// Copying these takes few instructions. The first is the longest that goes into a chunk, of which it fills an
// eighth.
constexpr std::size_t chunk_item = 8192;
constexpr std::size_t large_item = chunk_item + 1;

// A queue, and what its consumers have ended. An item is named by its letter, and is that letter throughout.
struct Jobs {
  explicit Jobs(const Options& options = {}) : queue(Queue::create("q", options)) {}

  void put(char letter, std::size_t length = 1) const { queue.put(std::string(length, letter)); }

  void finish(Item item) {
    const std::string_view data = item.data();
    EXPECT_EQ(data.find_first_not_of(data.front()), data.npos) << "the item is torn";
    ended += data.front();
    attempts += std::to_string(item.attempt());
    item.done();
  }
  void finish_one() { finish(*queue.take()); }
  void finish_all() {
    while (std::optional<Item> item = queue.take()) finish(std::move(*item));
  }

  // Fills a chunk but for less than an item, and ends those items.
  void use_up_a_chunk() {
    for (int item = 0; item < 7; ++item) put('-', chunk_item), finish_one();
    ended = attempts = "";
  }

  // Whether the victim is stopped where it holds up others.
  [[nodiscard]] bool is_held_up(const Stage& stage, std::string_view label) const {
    const std::vector<Holder> holders = queue.status().holders;
    return !stage.killed() && std::ranges::count(holders, label, &Holder::label) != 0;
  }

  void expect_whole(std::int64_t items) const {
    EXPECT_EQ(queue.status().ended, items);
    EXPECT_TRUE(queue.finished());
    expect_all_space_back("q");
  }

  Queue queue;
  std::string ended;
  std::string attempts;
};

// Lets the others go on, first beside the victim as it is, and then to their ends.
void expect_all_end(Stage& stage, const Jobs& jobs, std::initializer_list<const Fiber*> others,
                    std::initializer_list<std::string_view> excuses) {
  pass(a_while);
  const bool excused =
      std::ranges::any_of(excuses, [&](auto label) { return jobs.is_held_up(stage, label); });
  for (const Fiber* other : others) EXPECT_TRUE(other->ended() || excused);
  stage.resume();
  pass(a_while);
  for (const Fiber* other : others) EXPECT_TRUE(other->ended());
}

void expect_whole_put(Stage& stage, std::size_t length, bool crosses_chunks) {
  Jobs jobs;
  if (crosses_chunks) {
    jobs.use_up_a_chunk();
    jobs.use_up_a_chunk();  // So the victim collects a chunk, and uses it again.
  }
  const std::string item(length, 'v');
  stage.cast([&] {
    jobs.put('a', length == large_item ? length : 1);
    mark();
    jobs.queue.put(item);
    mark();
  });
  const Fiber consumer([&] { jobs.finish_all(); });
  stage.interrupt();
  const bool returned = stage.finished();
  stage.let_others_react();
  EXPECT_TRUE(jobs.ended == "av" || (jobs.ended == "a" && !returned)) << jobs.ended;
  const bool was_first = jobs.ended == "av";
  const Fiber producer([&] { jobs.put('z', length); });
  expect_all_end(stage, jobs, {&producer}, {"inside put"});
  jobs.queue.close();
  answer_rings();
  EXPECT_TRUE(consumer.ended());
  EXPECT_TRUE(jobs.ended == "avz" || (!was_first && jobs.ended == (stage.killed() ? "az" : "azv")))
      << jobs.ended;
  jobs.expect_whole(std::ssize(jobs.ended) + (crosses_chunks ? 14 : 0));
}

TEST(QueuePoints, APutHappensWholeOrNotAtAll) {
  at_every_point([](Stage& stage) { expect_whole_put(stage, 3, false); });
}

TEST(QueuePoints, APutThatBeginsAChunkLeaksNone) {
  at_every_point([](Stage& stage) { expect_whole_put(stage, chunk_item, true); });
}

TEST(QueuePoints, ALargePutLeaksNoRoom) {
  at_every_point([](Stage& stage) { expect_whole_put(stage, large_item, false); });
}

// The victim's item is the first of its chunk or has an extent of its own, so its end frees one.
void expect_one_end(Stage& stage, std::size_t length) {
  Jobs jobs({.capacity = large_item + 1});
  jobs.use_up_a_chunk();
  jobs.put('v', length);
  jobs.put('b');
  stage.cast([&] {
    static_cast<void>(jobs.queue.status());
    mark();
    jobs.queue.take("victim")->done();
    mark();
  });
  const Fiber producer([&] {
    jobs.put('z', chunk_item);
    jobs.queue.close();
  });
  const Fiber waiter([&] { jobs.queue.wait(); });
  stage.interrupt();
  if (stage.finished()) answer_rings();
  EXPECT_TRUE(producer.ended() || !stage.finished());
  const bool had_none = !stage.killed() && !jobs.is_held_up(stage, "victim") &&
                        jobs.queue.status().ended == 7 && !jobs.is_held_up(stage, "inside take");
  if (had_none) stage.resume();  // Or it would find the queue at its end.
  const Fiber consumer([&] { jobs.finish_all(); });
  expect_all_end(stage, jobs, {&producer, &consumer, &waiter}, {"inside take", "victim"});
  EXPECT_TRUE(jobs.ended == "bz" || (jobs.ended == "vbz" && !stage.finished())) << jobs.ended;
  EXPECT_THAT(jobs.attempts, testing::AnyOf("11", "111", "211"));
  jobs.expect_whole(10);
}

TEST(QueuePoints, AnItemEndsOnceAndKeepsItsPlace) {
  at_every_point([](Stage& stage) { expect_one_end(stage, chunk_item); });
}

TEST(QueuePoints, ALargeItemsEndFreesItsExtentOnce) {
  at_every_point([](Stage& stage) { expect_one_end(stage, large_item); });
}

TEST(QueuePoints, AFailingItemFailsOnceOrIsLost) {
  at_every_point([](Stage& stage) {
    Jobs jobs({.attempts = 1});
    jobs.put('v');
    jobs.queue.close();
    stage.cast([&] {
      Item item = *jobs.queue.take("victim");
      mark();
      item.fail("bad");
      mark();
    });
    std::vector<Failure> failures;
    const Fiber waiter([&] { failures = test::failures_of([&] { jobs.queue.wait(); }); });
    stage.interrupt();
    const bool returned = stage.finished();
    stage.let_others_react();
    EXPECT_TRUE(waiter.ended() || (!stage.killed() && !returned));
    stage.resume();
    answer_rings();
    ASSERT_EQ(failures.size(), 1U);
    EXPECT_EQ(std::tuple(failures[0].pid, failures[0].item_id, failures[0].item),
              std::tuple(stage.pid(), 1U, "v"));
    EXPECT_TRUE(failures[0].lost ? !stage.finished() : failures[0].reason == "bad");
    jobs.expect_whole(1);
  });
}

TEST(QueuePoints, AReturnedItemIsTakenAndGivenBackInOrder) {
  at_every_point([](Stage& stage) {
    Jobs jobs;
    for (const char letter : {'a', 'b', 'c'}) jobs.put(letter);
    jobs.queue.close();
    stage.cast([&] {
      Item first = *jobs.queue.take("victim");
      jobs.queue.take()->retry();
      mark();
      Item second = *jobs.queue.take("victim");
      first.retry();
      second.retry();
      mark();
    });
    stage.interrupt();
    static_cast<void>(jobs.queue.status());
    stage.resume();
    jobs.finish_all();
    EXPECT_EQ(jobs.ended, "abc");
    EXPECT_THAT(jobs.attempts, testing::AnyOf("221", "231"));
    jobs.expect_whole(3);
  });
}

// Another is stopped inside the lock, so the victim leaves its item's end to that one.
TEST(QueuePoints, AnEndThatFindsTheLockBusyStillCounts) {
  at_every_point([](Stage& stage) {
    Jobs jobs;
    jobs.put('v');
    jobs.queue.close();
    const auto object = shm::open(shm::Directory::find({}), "q", shm::Object::Role::user);
    stage.cast([&] {
      Item item = *jobs.queue.take();
      mark();
      item.done();
      mark();
    });
    Tracee locker([&] {
      const shm::queue::Locked locked(shm::as<shm::queue::Queue>(*object), shm::queue::Side::take, 1);
      mark();
    });
    stage.interrupt();
    const bool returned = stage.finished();
    locker.kill();
    const Fiber consumer([&] { jobs.finish_all(); });
    pass(a_while);
    stage.resume();
    answer_rings();
    EXPECT_TRUE(jobs.ended.empty() || (stage.killed() && !returned));
    jobs.expect_whole(1);
  });
}

// The dead have left a lock, an item to return, one to fail, and a large one half put.
TEST(QueuePoints, ARecovererMayItselfBeInterrupted) {
  at_every_point([](Stage& stage) {
    using namespace shm::queue;
    Jobs jobs({.attempts = 2});
    for (const char letter : {'p', 'a', 'b'}) jobs.put(letter);
    const auto object = shm::open(shm::Directory::find({}), "q", shm::Object::Role::user);
    auto& inner = shm::as<shm::queue::Queue>(*object);
    die_in([&] {
      const auto item = jobs.queue.take();
      mark();
    });
    const pid_t last = die_in([&] {
      const std::array items{jobs.queue.take(), jobs.queue.take()};
      const Locked locked(inner, Side::take, 1);
      mark();
    });
    const pid_t copier = fork();
    if (copier == 0) {
      static_cast<void>(std::signal(SIGSEGV, _exit));
      void* const unreadable = mmap(nullptr, large_item, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      jobs.queue.put({static_cast<char*>(unreadable), large_item});
    }
    waitpid(copier, nullptr, 0);
    stage.cast([&] {
      static_cast<void>(inner.seat());
      mark();
      inner.recover(shm::Search::blockers);
      mark();
    });
    stage.interrupt();
    const Fiber consumer([&] {
      jobs.queue.close();
      jobs.finish_all();
    });
    expect_all_end(stage, jobs, {&consumer}, {"inside take", "inside put"});
    EXPECT_THAT(jobs.ended, testing::AnyOf("ab", "ba"));
    EXPECT_THAT(jobs.queue.status().failures, testing::ElementsAre(testing::Field(&Failure::pid, last)));
    jobs.expect_whole(3);
  });
}

// It also gives the memory of the free extents back.
TEST(QueuePoints, ACloseEndsEveryTakerOrNone) {
  at_every_point([](Stage& stage) {
    Jobs jobs;
    jobs.put('a', large_item);
    jobs.finish_one();
    stage.cast([&] {
      static_cast<void>(jobs.queue.status());
      mark();
      jobs.queue.close();
      mark();
    });
    const Fiber first([&] { jobs.finish_all(); });
    const Fiber second([&] { jobs.finish_all(); });
    stage.interrupt();
    stage.let_others_react();
    const bool closed = jobs.queue.status().closed;
    EXPECT_TRUE(closed || !stage.finished());
    EXPECT_TRUE(first.ended() == closed || jobs.is_held_up(stage, "inside put"));
    EXPECT_EQ(second.ended(), first.ended());
    stage.resume();
    jobs.queue.close();
    answer_rings();
    EXPECT_TRUE(first.ended() && second.ended());
    jobs.expect_whole(1);
  });
}

TEST(QueuePoints, AWaitAfterACloseCoversAPutThatWasUnderWay) {
  at_every_point([](Stage& stage) {
    Jobs jobs;
    stage.cast([&] {
      jobs.put('a');
      mark();
      succeeds_or(Errc::closed, [&] { jobs.put('v'); });
      mark();
    });
    jobs.finish_one();
    stage.interrupt();
    jobs.queue.close();
    const Fiber waiter([&] {
      jobs.queue.wait();
      EXPECT_TRUE(jobs.queue.finished());
    });
    const Fiber consumer([&] { jobs.finish_all(); });
    expect_all_end(stage, jobs, {&waiter, &consumer}, {"inside put"});
    jobs.expect_whole(std::ssize(jobs.ended));
  });
}

// The victim is the one that a put rings.
TEST(QueuePoints, ATakerThatGivesUpStrandsNoItem) {
  at_every_point([](Stage& stage) {
    Jobs jobs;
    stage.cast([&] {
      static_cast<void>(jobs.queue.try_take_for(1ms));
      mark();
      if (std::optional<Item> item = jobs.queue.try_take_for(10ms, "victim")) item->retry();
      mark();
    });
    const Fiber other([&] { jobs.finish_one(); });
    stage.interrupt([&] { jobs.put('a'); });
    stage.let_others_react();
    EXPECT_TRUE(other.ended() || jobs.is_held_up(stage, "victim") || jobs.is_held_up(stage, "inside take"));
    stage.resume();
    pass(a_while);
    EXPECT_EQ(jobs.ended, "a");
    jobs.queue.close();
    jobs.expect_whole(1);
  });
}

// By its second sleep the victim has waited long enough to reserve all the room.
TEST(QueuePoints, AWaitingPutDelaysOthersOnlyBriefly) {
  at_every_point([](Stage& stage) {
    Jobs jobs({.capacity = 2});
    jobs.put('a');
    stage.cast([&] {
      static_cast<void>(jobs.queue.try_put_for("vv", 1ms));
      mark();
      static_cast<void>(jobs.queue.try_put_for("vv", 70ms));
      mark();
    });
    stage.interrupt();
    const Fiber other([&] { jobs.put('b'); });
    stage.let_others_react();
    EXPECT_TRUE(other.ended());
    stage.resume();
    jobs.queue.close();
    jobs.finish_all();
    EXPECT_EQ(jobs.ended, "ab");
    jobs.expect_whole(2);
  });
}

}  // namespace
}  // namespace convene::proof
