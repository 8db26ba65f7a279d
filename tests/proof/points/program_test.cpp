// WaitGroup::exec.

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "client/local/access.hpp"
#include "shm/kinds/group.hpp"
#include "tests/proof/points/groups.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

// The trace covers the caller and the program's thread, from the search for the program to the task's end.
// The task's member is then still expected, or the task is lost, or it has the program's outcome.
void run_program(Stage& stage, const std::vector<std::string>& command, std::string_view outcome) {
  const auto group = WaitGroup::create("g", std::vector<std::string>{"w"});
  const GroupWait wait(group);
  stage.cast([&] {
    clearenv();  // Copying it would be most of the trace.
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &child_signal, nullptr);  // It would stop the victim at any point.
    run_threads_inline();
    const ExecOptions options{.label = "w"};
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
