// Programs that were built with released versions, beside this one.

#include <convene/remote.hpp>

#include "tests/library/fixture.hpp"
#include "tests/support/daemon.hpp"

namespace convene::test {
namespace {

using testing::AllOf;
using testing::StartsWith;

// The parameter is the version.
class Upgrade : public InTempDir, public testing::WithParamInterface<std::string> {
 protected:
  using Words = std::vector<std::string>;

  static Words peer(Words words) {
    words.insert(words.begin(), RELEASED_PEER_PATH "-" + GetParam());
    return words;
  }
  static std::string old(const std::string& verb, const std::string& name) {
    return run(peer({verb, name})).out;
  }
  static bool is_done(const Program& program) {
    return eventually([&] { return program.out().ends_with("ok\n"); });
  }

  // Returns the pid of a program that was killed after those verbs.
  static pid_t killed_after(Words words) {
    words.emplace_back("stay");
    Program program(peer(words));
    EXPECT_TRUE(is_done(program)) << program.out();
    program.process().kill();
    return program.process().pid();
  }

  void expect_all_incompatible_and_left_alone() const {
    const std::vector<std::string> names = dir().files();
    ASSERT_FALSE(names.empty());
    for (const std::string& name : names) EXPECT_THAT(old("open", name), StartsWith("incompatible")) << name;
    old("collect", "");
    EXPECT_EQ(dir().files(), names);
  }
};
using UpgradeFromOne = Upgrade;
using UpgradeFromTwo = Upgrade;

INSTANTIATE_TEST_SUITE_P(, Upgrade, testing::Values("0.1", "0.2.1"));
INSTANTIATE_TEST_SUITE_P(, UpgradeFromOne, testing::Values("0.1"));
INSTANTIATE_TEST_SUITE_P(, UpgradeFromTwo, testing::Values("0.2.1"));

TEST_P(Upgrade, EachSideNamesTheOthersDeadWorker) {
  ASSERT_EQ(old("create", "group"), "ok\n");
  const auto group = WaitGroup::open("group");
  Program worker(peer({"claim", "group", "stay"}));
  ASSERT_TRUE(eventually([&] { return group.status().holders.size() == 1; }));
  worker.process().kill();
  EXPECT_THAT(reported_by(group), ElementsAre(lost(worker.process().pid(), "old")));
  group.clear_failures();

  Child ours = keeping([&] { return group.start("new"); });
  Program waiter(peer({"wait", "group"}));
  ASSERT_TRUE(eventually([&] { return group.status().waiters == 1; }));
  ours.kill();
  EXPECT_EQ(waiter.process().wait(), 1);
  EXPECT_THAT(waiter.out(), AllOf(HasSubstr("task_failed"), HasSubstr("\"new\"")));
}

TEST_P(Upgrade, ItsDoneReleasesACrowdWhoseFirstSleeperWasKilled) {
  const auto group = WaitGroup::create("group", 1);
  Child first = blocked(group, [&] { group.wait(); });
  std::vector<Child> crowd = children(30, [&](int) { group.wait(); });
  ASSERT_TRUE(eventually([&] { return group.status().waiters == 31; }));
  first.kill();
  EXPECT_EQ(old("done", "group"), "ok\n");
  expect_success(crowd);
}

TEST_P(Upgrade, ARemoteCallerTakesTurnsWithItAndConflictsWithIt) {
  const Daemon daemon(dir().path());
  const remote::Options options{.address = daemon.address(), .retry_for = patience};
  const auto turn = remote::Shared<int>::create("turn", 0, options);
  const auto changed = remote::Cond::create("changed", options);
  const auto add_one = [](int& value) { ++value; };
  const auto deadline = detail::deadline_after(patience);
  Program other(peer({"count", "turn", "increment", "turn"}));
  for (int i = 0; i < 200; i += 2) {
    turn.wait([&](int value) { return value == i; }, deadline - detail::Clock::now());
    turn.update(add_one);
    changed.broadcast();
  }
  turn.wait([](int value) { return value >= 200; }, patience);
  for (int i = 0; i < 200; ++i) turn.update(add_one);
  EXPECT_EQ(other.process().wait(), 0) << other.out();
  EXPECT_EQ(turn.get(), 1400);
}

TEST_P(Upgrade, BothTakeTurnsThroughACondAndASharedValue) {
  const auto turn = Shared<int>::create("turn", 0);
  const auto changed = Cond::create("changed");
  Program other(peer({"count", "turn"}));
  for (int i = 0; i < 200; i += 2) {
    auto guard = turn.lock();
    ASSERT_TRUE(changed.wait_for(guard, patience, [&] { return *guard == i; })) << other.out();
    ++*guard;
    changed.broadcast();
  }
  EXPECT_EQ(other.process().wait(), 0);
  EXPECT_EQ(*turn.lock(), 200);
}

TEST_P(Upgrade, WhatAKilledProgramLeftBehindOpensAndNamesIt) {
  const pid_t dead = killed_after(
      {"create", "group", "fail", "group", "claim", "group", "lock", "mutex", "change", "value"});
  const std::vector<Failure> failures = reported_by(WaitGroup::open("group"));
  ASSERT_THAT(failures, ElementsAre(_, lost(dead, "old")));
  EXPECT_EQ(to_string(failures[0]), "\"bad\" (pid " + std::to_string(dead) + ") failed: no disk");
  EXPECT_EQ(failures[0].time.time_since_epoch().count(), 0);
  EXPECT_TRUE(throws(Errc::owner_died, [] { Mutex::open("mutex").lock(); }, {std::to_string(dead)}));
  EXPECT_EQ(*Shared<int>::open("value").lock(), 7);
}

TEST_P(Upgrade, TheOldProgramLearnsThatOursDiedWithAMutex) {
  const auto mutex = Mutex::create("mutex");
  Child ours = keeping([&] { return std::unique_lock(mutex); });
  ours.kill();
  EXPECT_THAT(old("lock", "mutex"), AllOf(StartsWith("owner_died"), HasSubstr(std::to_string(ours.pid()))));
}

TEST_P(UpgradeFromTwo, WhatAKilledProgramLeftBehindOpensAndNamesIt) {
  const pid_t dead = killed_after(
      {"create-team", "team", "claim", "team", "join", "step", "acquire", "gpus", "acquire", "gpus"});
  const Status team = WaitGroup::open_or_create("team", {"new", "old"}, {.limit = 1}).status();
  EXPECT_THAT(team.failures, ElementsAre(lost(dead, "old")));
  EXPECT_THAT(team.missing, ElementsAre("new"));
  EXPECT_THAT(Barrier::open("step").status().failures, ElementsAre(lost(dead, "old")));
  const auto gpus = Semaphore::open_or_create("gpus", 2);
  const Permit first = gpus.acquire();
  const Permit second = gpus.acquire();
  EXPECT_EQ(first.slot() + second.slot(), 1);
  EXPECT_GT(first.token(), 2U);
}

TEST_P(UpgradeFromTwo, ItsSemaphoreGrowsAroundItsHolderAndIsThenIncompatible) {
  Program holder(peer({"acquire", "gpus", "stay"}));
  ASSERT_TRUE(is_done(holder));
  const auto gpus = Semaphore::open("gpus");
  gpus.resize(4);
  EXPECT_THAT(gpus.acquire(3).slots(), ElementsAre(1, 2, 3));
  EXPECT_THAT(old("acquire", "gpus"), StartsWith("incompatible"));
  holder.process().kill();
  EXPECT_TRUE(gpus.try_acquire_for(patience, 4));
}

TEST_P(UpgradeFromTwo, AProgramThatHasASemaphoreOpenStopsUsingItAtAShrink) {
  const auto gpus = Semaphore::create("gpus", 2);
  Program user(peer({"acquire-often", "gpus"}));
  ASSERT_TRUE(eventually([&] { return user.out() == "open\n"; }));
  user.process().stop();
  gpus.resize(1);
  gpus.resize(1);  // This changes nothing, as the renewal of a lease does.
  user.process().resume();
  EXPECT_EQ(user.process().wait(), 1);
  EXPECT_TRUE(gpus.try_acquire_for(patience));
}

TEST_P(UpgradeFromTwo, BothWaitInOneLineForRoomInOurGroup) {
  const auto team = WaitGroup::create("team", {"old", "new"}, {.limit = 1});
  ASSERT_EQ(old("create-team", "team"), "ok\n");
  Task ours = team.claim("new");
  Program other(peer({"claim", "team", "stay"}));
  ASSERT_TRUE(eventually([&] { return team.status().waiters == 1; }));
  Child behind = blocked(team, [&] { team.start("behind").done(); });
  ours.done();
  ASSERT_TRUE(is_done(other));
  EXPECT_THAT(team.status().holders, ElementsAre(holder(other.process().pid(), "old", 1)));
  other.process().kill();
  EXPECT_EQ(behind.wait(), 0);
  EXPECT_THAT(old("wait", "team"), AllOf(StartsWith("task_failed"), HasSubstr("\"old\"")));
}

TEST_P(UpgradeFromTwo, BothKeepInStepWhoeverMadeTheBarrier) {
  for (const std::string name : {"ours", "theirs"}) {
    std::optional<Barrier> made;
    if (name == "ours") made = Barrier::create(name, {"old", "new"});
    Program other(peer({"step", name}));
    ASSERT_TRUE(eventually([&] { return fs::exists(dir() / name); }));
    Member me = Barrier::open_or_create(name, {"old", "new"}).join("new");
    for (int phase = 0; phase < 200; ++phase) ASSERT_TRUE(me.arrive_and_wait_for(patience));
    me.arrive_and_drop();
    EXPECT_EQ(other.process().wait(), 0) << other.out();
  }
}

TEST_P(UpgradeFromTwo, TheOldMemberLearnsThatOursDied) {
  const auto step = Barrier::create("step", {"old", "new"});
  Child ours = keeping([&] { return step.join("new"); });
  Program other(peer({"step", "step"}));
  ASSERT_TRUE(eventually([&] { return step.status().waiters == 1; }));
  ours.kill();
  EXPECT_EQ(other.process().wait(), 1);
  EXPECT_THAT(other.out(), AllOf(StartsWith("task_failed"), HasSubstr("\"new\"")));
}

TEST_P(UpgradeFromTwo, EachGetsTheSlotOfTheOthersDeadHolder) {
  const auto gpus = Semaphore::create("gpus", 2);
  const Permit kept = gpus.acquire();
  Child ours = keeping([&] { return gpus.acquire(); });
  Program other(peer({"acquire", "gpus", "stay"}));
  ASSERT_TRUE(eventually([&] { return gpus.status().waiters == 1; }));
  Child behind = blocked(gpus, [&] { EXPECT_EQ(gpus.acquire().slot(), 1 - kept.slot()); });
  ours.kill();
  ASSERT_TRUE(is_done(other));
  EXPECT_EQ(other.out(), std::to_string(1 - kept.slot()) + " ok\n");
  other.process().kill();
  EXPECT_EQ(behind.wait(), 0);
}

TEST_P(Upgrade, WhatCarriesOnOrWasResizedIsIncompatibleToTheOldProgramWhichLeavesItAlone) {
  const auto replaceable = WaitGroup::create("replaceable", {"db"}, {.replace_within = 1h});
  const auto barrier = Barrier::create("barrier", 2, {.replace_within = 1h});
  once("once", [] {});
  const auto retried = WaitGroup::create("retried", {"db"});
  retried.claim("db").fail("no disk");
  const Task retry = retried.claim("db");
  const auto several = Semaphore::create("several", 2);
  const Permit both = several.acquire(2);
  const auto resized = Semaphore::create("resized", 2);
  resized.resize(3);
  const auto pool = WaitGroup::create("pool", 0, {.limit = 2});
  pool.resize(1);
  expect_all_incompatible_and_left_alone();
}

TEST_P(UpgradeFromTwo, AnOldWaiterThatWasAlreadyThereGetsNoSlotThatIsHeld) {
  const auto gpus = Semaphore::create("gpus", 2);
  Permit first = gpus.acquire();
  Permit second = gpus.acquire();
  Program other(peer({"acquire", "gpus", "stay"}));
  ASSERT_TRUE(eventually([&] { return gpus.status().waiters == 1; }));
  gpus.resize(1);
  second.release();
  EXPECT_FALSE(eventually([&] { return other.out().ends_with("ok\n"); }, a_while)) << other.out();
}

TEST_P(UpgradeFromOne, WhatIsNewIsIncompatibleToTheOldProgramWhichLeavesItAlone) {
  const auto members = WaitGroup::create("members", {"db", "web"});
  const auto limited = WaitGroup::create("limited", 0, {.limit = 2});
  const auto barrier = Barrier::create("barrier", 2);
  const auto semaphore = Semaphore::create("semaphore", 2);
  expect_all_incompatible_and_left_alone();
}

TEST_P(UpgradeFromOne, AnOldWaiterIsNotToldOfSuccessWhileALaterMemberIsMissing) {
  const auto group = WaitGroup::create("group", 1);
  Program waiter(peer({"wait", "group"}));
  ASSERT_TRUE(eventually([&] { return group.status().waiters == 1; }));
  group.expect("db");
  group.done();
  EXPECT_THAT(old("open", "group"), StartsWith("incompatible"));
  EXPECT_FALSE(eventually([&] { return waiter.out() == "ok\n"; }, a_while));
  group.claim("db").done();
  waiter.process().wait();
  EXPECT_TRUE(group.wait_for(0s));
}

}  // namespace
}  // namespace convene::test
