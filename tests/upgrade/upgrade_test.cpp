// A program that was built with version 0.1, beside this one.

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

class Upgrade : public InTempDir {
 protected:
  static std::string old(const std::string& verb, const std::string& name) {
    return run({RELEASED_PEER_PATH, verb, name}).out;
  }
};

TEST_F(Upgrade, EachSideNamesTheOthersDeadWorker) {
  ASSERT_EQ(old("create", "group"), "ok\n");
  const auto group = WaitGroup::open("group");
  Program worker({RELEASED_PEER_PATH, "claim", "group"});
  ASSERT_TRUE(eventually([&] { return group.status().holders.size() == 1; }));
  worker.process().kill();
  EXPECT_THAT(reported_by(group), ElementsAre(lost(worker.process().pid(), "old")));
  group.clear_failures();

  Child ours = keeping([&] { return group.start("new"); });
  Program waiter({RELEASED_PEER_PATH, "wait", "group"});
  ASSERT_TRUE(eventually([&] { return group.status().waiters == 1; }));
  ours.kill();
  EXPECT_EQ(waiter.process().wait(), 1);
  EXPECT_THAT(waiter.out(), testing::AllOf(HasSubstr("task_failed"), HasSubstr("\"new\"")));
}

TEST_F(Upgrade, BothTakeTurnsThroughACondAndASharedValue) {
  const auto turn = Shared<int>::create("turn", 0);
  const auto changed = Cond::create("changed");
  Program other({RELEASED_PEER_PATH, "count", "turn"});
  for (int i = 0; i < 200; i += 2) {
    auto guard = turn.lock();
    ASSERT_TRUE(changed.wait_for(guard, patience, [&] { return *guard == i; })) << other.out();
    ++*guard;
    changed.broadcast();
  }
  EXPECT_EQ(other.process().wait(), 0);
  EXPECT_EQ(*turn.lock(), 200);
}

TEST_F(Upgrade, WhatIsNewIsIncompatibleToTheOldProgramWhichLeavesItAlone) {
  const auto members = WaitGroup::create("members", {"db", "web"});
  const auto limited = WaitGroup::create("limited", 0, {.limit = 2});
  const auto barrier = Barrier::create("barrier", 2);
  const auto semaphore = Semaphore::create("semaphore", 2);
  const std::vector<std::string> names = dir().files();
  for (const std::string& name : names)
    EXPECT_THAT(old("open", name), testing::StartsWith("incompatible")) << name;
  old("collect", "");
  EXPECT_EQ(dir().files(), names);
}

TEST_F(Upgrade, AnOldWaiterIsNotToldOfSuccessWhileALaterMemberIsMissing) {
  const auto group = WaitGroup::create("group", 1);
  Program waiter({RELEASED_PEER_PATH, "wait", "group"});
  ASSERT_TRUE(eventually([&] { return group.status().waiters == 1; }));
  group.expect("db");
  group.done();
  EXPECT_THAT(old("open", "group"), testing::StartsWith("incompatible"));
  EXPECT_FALSE(eventually([&] { return waiter.out() == "ok\n"; }, a_while));
  group.claim("db").done();
  waiter.process().wait();
  EXPECT_TRUE(group.wait_for(0s));
}

}  // namespace
}  // namespace convene::test
