// A task keeps its group open after the last handle has gone. A process's second task in a row does so
// through a loan, and not through a counted reference.

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

using TaskLifetime = InTempDir;
using ThreadsTaskLifetime = InTempDir;

Task task_without_a_handle() {
  const auto group = WaitGroup::create("g");
  group.start().done();
  return group.start();
}

bool is_mapped(const TempDir& directory) {
  return read_file("/proc/self/maps").find(directory.path().string()) != std::string::npos;
}

TEST_F(TaskLifetime, TheGroupEndsWithTheTaskHoweverThatEnds) {
  const std::vector<std::function<void(Task&)>> ends{[](Task& task) { task.done(); },
                                                     [](Task& task) { task.fail("why"); },
                                                     [](Task& task) { task = Task(); },
                                                     [](Task& task) {
                                                       WaitGroup::open("g").start("another").done();
                                                       task.done();
                                                     },
                                                     [](Task& task) {
                                                       remove("g");
                                                       EXPECT_ERRC(removed, task.done());
                                                     }};
  for (const auto& end : ends) {
    Task task = task_without_a_handle();
    EXPECT_EQ(status("g").count, 1);
    end(task);
    EXPECT_THAT(dir().files(), IsEmpty());
    EXPECT_FALSE(is_mapped(dir()));
  }
}

TEST_F(TaskLifetime, AForkedChildInheritsNoLoan) {
  std::optional<WaitGroup> group = WaitGroup::create("g");
  group->start().done();
  Task task = group->start();
  in_child([&] {
    group.reset();
    EXPECT_FALSE(is_mapped(dir()));
    task.done();
  });
  EXPECT_EQ(group->status().count, 1);
  task.done();
}

TEST_F(TaskLifetime, AChildLetsGoOfTheGroupWithItsCopyOfTheTask) {
  Task task = task_without_a_handle();
  const Child child = keeping([&] { return task = Task(), 0; });
  EXPECT_EQ(status("g").count, 1);
  task.done();
  EXPECT_THAT(dir().files(), IsEmpty());
}

TEST_F(TaskLifetime, AGroupThatIsOpenedAgainStillReapsItsChildren) {
  Task task;
  pid_t child = 0;
  {
    const auto group = WaitGroup::create("g");
    child = group.spawn(hang, "child");
    group.start().done();
    task = group.start();
  }
  const auto group = WaitGroup::open("g");
  task.done();
  ::kill(child, SIGKILL);
  EXPECT_THAT(reported_by(group), ElementsAre(lost(child, "child", "killed by SIGKILL")));
  EXPECT_NE(::kill(child, 0), 0);
}

TEST_F(ThreadsTaskLifetime, ADoneMayRaceWithTheLastHandle) {
  constexpr int rounds = 2000;
  Task task;
  std::atomic<int> steps = 0;
  const auto meet = [&](int step) {
    for (++steps; steps < 2 * step;) std::this_thread::yield();
  };
  const std::jthread ender([&] {
    for (int round = 0; round < rounds; ++round) {
      meet(2 * round + 1);
      round % 3 == 0 ? task.fail("why") : task.done();
      meet(2 * round + 2);
    }
  });
  for (int round = 0; round < rounds; ++round) {
    {
      const auto group = WaitGroup::create();
      group.start().done();
      task = group.start();
      meet(2 * round + 1);
    }
    meet(2 * round + 2);
    EXPECT_THAT(dir().files(), IsEmpty()) << "round " << round;
  }
}

}  // namespace
}  // namespace convene::test
