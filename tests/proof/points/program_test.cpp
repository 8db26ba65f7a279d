// WaitGroup::exec, with its restarts and `then`, and WaitGroup::terminate.

#include "client/local/program.hpp"

#include <gmock/gmock.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "client/local/access.hpp"
#include "shm/kinds/group.hpp"
#include "tests/proof/points/groups.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

void prepare_victim() {
  clearenv();  // Copying it would be most of the trace.
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &child_signal, nullptr);  // It would stop the victim at any point.
  run_threads_inline();
}

// The trace covers the caller and the program's thread, from the search for the program to the task's end.
// The task's member is then still expected, or the task is lost, or it has the program's outcome.
void run_program(Stage& stage, const std::vector<std::string>& command, std::string_view outcome,
                 std::int64_t restarts = 0) {
  const auto group = WaitGroup::create("g", std::vector<std::string>{"w"});
  const GroupWait wait(group);
  stage.cast([&] {
    prepare_victim();
    const ExecOptions options{.label = "w", .restarts = restarts};
    mark();
    group.exec(command, options);
    mark();
  });
  stage.interrupt();
  stage.let_others_react();
  EXPECT_TRUE(wait.fiber.ended() || !stage.finished());
  churn(group);
  stage.resume();
  while (::wait(nullptr) > 0) continue;

  const Status status = group.status();
  const bool began = status.missing.empty();
  EXPECT_TRUE(began || !stage.finished());
  ASSERT_LE(status.failures.size(), began ? 1U : 0U);
  if (began) {
    const std::string reason = status.failures.empty() ? "" : status.failures[0].reason;
    const bool lost = !status.failures.empty() && status.failures[0].lost;
    EXPECT_TRUE(reason == outcome || (lost && !stage.finished())) << reason;
  }
  expect_missing(group, wait, status.missing);
}

TEST(ProgramPoints, AProgramThatSucceedsEndsItsTaskOrItIsLost) {
  at_every_point([](Stage& stage) { run_program(stage, {"/bin/true"}, ""); });
}

TEST(ProgramPoints, AProgramThatIsKilledIsNeverASuccess) {
  at_every_point([](Stage& stage) {
    run_program(stage, {"/bin/sh", "-c", "kill -KILL $$"}, "killed by SIGKILL");
  });
}

TEST(ProgramPoints, AnAttemptThatIsRestartedIsNeverReported) {
  at_every_point([](Stage& stage) {
    run_program(stage, {"/bin/sh", "-c", "exit $CONVENE_ATTEMPT"}, "exited with status 2", 1);
  });
}

// The program says that it is ready and then fails. Whenever its first task has succeeded, the second group
// has it as a task or as a failure.
TEST(ProgramPoints, AProgramThatWasReadyIsNeverOutOfBothGroups) {
  at_every_point([](Stage& stage) {
    const auto boot = WaitGroup::create("boot", std::vector<std::string>{"w"});
    const auto services = WaitGroup::create("g");
    stage.cast([&] {
      prepare_victim();
      const detail::ReadySocket first;  // Only that looks for stale sockets, whose number varies.
      const std::vector<std::string> command{"/bin/sh", "-c", CONVENE_READY_PROGRAM " READY=1; exit 7"};
      const ExecOptions options{.label = "w", .until_ready = true, .then = "g"};
      mark();
      boot.exec(command, options);
      mark();
    });
    const auto check = [&] {
      const Status first = boot.status();
      const Status second = services.status();
      EXPECT_LE(second.count + second.failure_count, 1);
      EXPECT_TRUE(first.count + first.failure_count > 0 || second.count + second.failure_count == 1);
    };
    stage.interrupt();
    check();
    stage.resume();
    check();
    EXPECT_THAT(boot.status().holders, testing::IsEmpty());
    if (stage.finished()) {
      EXPECT_FALSE(boot.failed());
      EXPECT_THAT(services.status().failures,
                  testing::ElementsAre(testing::Field(&Failure::reason, "exited with status 7")));
    }
    expect_reusable(services);
  });
}

// The child is running or lost, whenever its parent dies.
TEST(ProgramPoints, AChildThatIsTerminatedIsNeverASuccess) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g");
    const test::Scratch<pid_t> child;
    stage.cast([&] {
      const int running = eventfd(0, 0);  // A Handshake would wait by the simulated clock.
      *child = group.spawn([&] { eventfd_write(running, 1), sleep(60); }, "w");
      eventfd_t count = 0;
      eventfd_read(running, &count);
      prepare_victim();
      mark();
      group.terminate();
      mark();
    });
    stage.interrupt();
    churn(group);
    stage.resume();
    if (stage.finished()) {
      EXPECT_THAT(group.status().failures,
                  testing::ElementsAre(testing::Field(&Failure::reason, "killed by SIGTERM")));
    } else if (waitpid(*child, nullptr, WNOHANG) == 0) {  // It has become ours, unless its parent reaped it.
      kill(*child, SIGKILL);
      waitpid(*child, nullptr, 0);
    }
    const std::vector<Failure> failures = group.status().failures;
    EXPECT_EQ(failures.size(), 1U);
    expect_lost(failures, *child, "w");
    expect_reusable(group);
  });
}

// What `exec` does when the program cannot start.
TEST(ProgramPoints, AWithdrawnTaskIsNeverASuccess) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", std::vector<std::string>{"w"});
    const GroupWait wait(group, {.keep_going = true});
    stage.cast([&] {
      auto& tasks = detail::object_of<shm::Group>(group);
      const shm::Effect begun = *tasks.try_begin({.label = "w"});
      mark();
      tasks.withdraw(begun);
      mark();
    });
    stage.interrupt();
    churn(group);
    stage.resume();
    const Status status = group.status();
    EXPECT_TRUE(!status.missing.empty() || !status.failures.empty());
    EXPECT_TRUE(status.failures.empty() || !stage.finished());
    expect_lost(status.failures, stage.pid(), "w");
    expect_missing(group, wait, status.missing);
  });
}

}  // namespace
}  // namespace convene::proof
