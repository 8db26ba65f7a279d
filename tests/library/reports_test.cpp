// A report leads with the cause, and one death reads as one.

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

using Reports = InTempDir;

std::string told_of(const std::string& label) {
  return TaskFailed("step", {{.pid = 7, .label = label, .reason = "why"}}, 1).reason();
}

TEST_F(Reports, SurvivorsOfABarrierAreNotBlamedAndTheirTasksSaySoInOneLine) {
  const auto step = Barrier::create("step", 4);
  const auto group = WaitGroup::create("ranks");
  const auto rank = [&](int number) {
    Member me = step.join("rank" + std::to_string(number));
    me.arrive_and_wait();
    if (number == 2) die();
    me.arrive_and_wait();
  };
  std::vector<pid_t> pids;
  pids.reserve(4);
  for (int number = 0; number < 4; ++number) pids.push_back(group.spawn([&] { rank(number); }, "task"));
  try {
    group.wait();
    FAIL() << "the wait succeeded";
  } catch (const TaskFailed& error) {
    const auto told = failure_is(_, "task", testing::StartsWith("stopped because \"rank2\""), false, "");
    EXPECT_THAT(error.failures(), ElementsAre(lost(pids[2], "task", "SIGKILL"), told, told, told));
    EXPECT_THAT(error.what(), HasSubstr("killed by SIGKILL; 3 stopped after being told; redo"));
  }
  EXPECT_THAT(step.status().failures, ElementsAre(lost(pids[2], "rank2")));
}

TEST_F(Reports, WhoeverDiesAfterTheBreakIsNotListedButAllWhoDiedBeforeItAre) {
  const auto step = Barrier::create("step", 3);
  Child one = keeping([&] { return step.join("one"); });
  Child two = keeping([&] { return step.join("two"); });
  Child late = keeping([&] { return step.join("late"); });
  one.kill();
  two.kill();
  const auto both = UnorderedElementsAre(lost(one.pid(), "one"), lost(two.pid(), "two"));
  EXPECT_THAT(step.status().failures, both);
  late.kill();
  EXPECT_THAT(step.status().failures, both);
  EXPECT_EQ(step.status().count, 0);
}

TEST_F(Reports, AMemberThatFailsOverADeathThatNobodyHasNoticedDoesNotHideIt) {
  const auto step = Barrier::create("step", 2);
  Member me = step.join("me");
  Child peer = keeping([&] { return step.join("peer"); });
  peer.kill();
  me.fail("the connection was reset");
  EXPECT_THAT(step.status().failures, ElementsAre(lost(peer.pid(), "peer")));
}

TEST_F(Reports, ACrowdThatFailsAtOnceOverADeathDoesNotHideIt) {
  constexpr int crowd = 100;
  const auto step = Barrier::create("step", crowd + 1);
  const Handshake joined;
  const Handshake reset;
  std::vector<Child> members = children(crowd, [&](int) {
    Member me = step.join();
    joined.post();
    reset.wait();
    me.fail("the connection was reset");
  });
  Child peer = keeping([&] { return step.join("peer"); });
  joined.wait(crowd);
  peer.kill();
  reset.post(crowd);
  expect_success(members);
  EXPECT_THAT(step.status().failures, ElementsAre(lost(peer.pid(), "peer")));
}

TEST_F(Reports, ATaskThatAReportDestroysNamesTheCauseAndNothingNests) {
  const auto first = WaitGroup::create("first");
  const auto second = WaitGroup::create("second");
  const auto third = WaitGroup::create("third");
  first.start("culprit").fail("no disk");
  const auto depend = [](const WaitGroup& own, const WaitGroup& other) {
    const Task task = own.start("dependent");
    other.wait();
  };
  EXPECT_ERRC(task_failed, depend(second, first));
  EXPECT_ERRC(task_failed, depend(third, second));
  const std::string reason = "stopped because " + to_string(first.status().failures.at(0));
  EXPECT_EQ(second.status().failures.at(0).reason, reason);
  EXPECT_EQ(third.status().failures.at(0).reason, reason);

  const auto unrelated = [&] {
    const Task task = first.start("unrelated");
    throw std::runtime_error("another error");
  };
  EXPECT_THROW(unrelated(), std::runtime_error);
  EXPECT_EQ(first.status().failures.at(1).reason, "an exception destroyed the task");
}

TEST_F(Reports, TheCauseComesFirstHoweverManyWereToldBeforeItWasRecorded) {
  const auto group = WaitGroup::create();
  for (int told = 0; told < 200; ++told) group.start("survivor").fail(told_of("culprit"));
  group.start("culprit").fail("why");
  const Status status = group.status();
  EXPECT_EQ(status.failure_count, 201);
  ASSERT_EQ(status.failures.size(), 64U);
  EXPECT_EQ(status.failures.front().label, "culprit");
}

TEST_F(Reports, AFailFastWaitGivesTheCauseAMomentButEndsWithoutIt) {
  const auto group = WaitGroup::create();
  const Task bystander = group.start("bystander");
  Poller poller;
  // A machine so busy that the moment passes between two lines gets further tries.
  EXPECT_TRUE(eventually([&] {
    group.clear_failures();
    Task culprit = group.start("culprit");
    group.start("survivor").fail(told_of("culprit"));
    std::vector<Failure> reported;
    const auto note = [&](std::exception_ptr error) {
      reported = failures_of([&] { std::rethrow_exception(error); });
    };
    const Pending wait = poller.wait(group, note, {.fail_fast = true});
    poller.dispatch();
    culprit.fail("why");
    EXPECT_TRUE(eventually([&] { return poller.dispatch(), !reported.empty(); }));
    return reported.at(0).label == "culprit";
  }));

  group.clear_failures();
  group.start("survivor").fail(told_of("of another group"));
  EXPECT_ERRC(task_failed, group.wait_for(0s, {.fail_fast = true}));
  EXPECT_EQ(reported_by(group, {.fail_fast = true}).size(), 1U);
}

TEST_F(Reports, EveryFailureHasItsTime) {
  const auto group = WaitGroup::create();
  const auto before = std::chrono::system_clock::now();
  group.start("labelled").fail("why");
  group.start().fail("why");
  keeping([&] { return group.start(); }).kill();
  const std::vector<Failure> failures = group.status().failures;
  ASSERT_EQ(failures.size(), 3U);
  EXPECT_TRUE(std::ranges::is_sorted(failures, {}, &Failure::time));
  EXPECT_GE(failures.front().time, before);
  EXPECT_LE(failures.back().time, std::chrono::system_clock::now());
}

TEST_F(Reports, TheWaitsOfOneProcessShareOneReportOfABreak) {
  const auto step = Barrier::create("step", std::vector<std::string>{"a", "b", "c", "absent"});
  std::array members{step.join("a"), step.join("b")};
  step.join("c").fail("why");
  std::vector<TaskFailed> reports;
  for (Member& member : members) {
    try {
      member.arrive_and_wait();
    } catch (const TaskFailed& error) {
      reports.push_back(error);
      member.arrive_and_drop();
    }
  }
  ASSERT_EQ(reports.size(), 2U);
  EXPECT_THAT(reports[0].missing(), ElementsAre("absent"));
  EXPECT_EQ(&reports[0].missing(), &reports[1].missing());
}

using Waiters = InTempDir;

TEST_F(Waiters, ShowTheLabelOfWhatTheyWaitToGetAndPassItToNoLaterWait) {
  const auto jobs = WaitGroup::create("jobs", 0, {.limit = 1});
  const Task task = jobs.start();
  const auto label_of = [&](const std::function<void()>& wait) {
    const Child waiter = blocked(jobs, wait);
    return jobs.status().waiting.at(0).label;
  };
  EXPECT_EQ(label_of([&] { jobs.spawn([] {}, "next"); }), "next");
  Poller poller;
  Pending pending = poller.start(jobs, "gave up", [](const std::exception_ptr&, Task) {});
  EXPECT_EQ(jobs.status().waiting.at(0).label, "gave up");
  pending.cancel();
  pending = poller.wait(jobs, [](const std::exception_ptr&) {});
  EXPECT_EQ(jobs.status().waiting.at(0).label, "");
}

}  // namespace
}  // namespace convene::test
