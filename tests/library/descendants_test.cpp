// What becomes of the processes that a program of `exec` has started.

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/library/programs.hpp"

namespace convene::test {
namespace {

class Descendants : public Exec {
 protected:
  // A shell with a child, an orphan, and a server that has a session of its own.
  [[nodiscard]] Command tree() const {
    return script(R"(echo $(sleep 100 >/dev/null & echo $!) >.orphan
      setsid sh -c 'echo $$ >.server; exec sleep 100' &
      sh -c 'echo $$ >.child; exec sleep 100'; true)");
  }

  void expect_only_the_server_after(const std::function<void()>& ending) const {
    const Running server{pid_in(".server")};
    const pid_t child = pid_in(".child");
    ending();
    EXPECT_THAT(reported_by(group_), ElementsAre(lost(program(), "sh")));
    EXPECT_TRUE(is_gone(child));
    EXPECT_TRUE(is_gone(pid_in(".orphan")));
    EXPECT_FALSE(is_gone(server.pid));
  }

  [[nodiscard]] pid_t program() const { return *program_; }
  [[nodiscard]] bool is_asleep() const {
    return read_file("/proc/" + std::to_string(program()) + "/stat").find("(sleep) S") != std::string::npos;
  }
  void start(const Command& command) const { *program_ = group_.exec(command); }

 private:
  const Scratch<std::atomic<pid_t>> program_;
};

TEST_F(Descendants, AreGoneWhenTheTaskOfAKilledProgramEnds) {
  start(tree());
  expect_only_the_server_after([&] { ::kill(program(), SIGKILL); });
}

TEST_F(Descendants, AreGoneWhenTheTaskOfAKilledStarterEnds) {
  Child starter = keeping([&] { return start(tree()), 0; });
  expect_only_the_server_after([&] { starter.kill(); });
}

TEST_F(Descendants, AreGoneWhenTheTaskOfAStarterThatCallsExecEnds) {
  const Handshake leave;
  const Child starter([&] {
    start(tree());
    leave.wait();
    exec(long_sleep());
  });
  expect_only_the_server_after([&] { leave.post(); });
}

TEST_F(Descendants, RunOnIfTheProgramExits) {
  group_.exec(script("sleep 100 & echo $! >.left"));
  EXPECT_THAT(reported_by(group_), IsEmpty());
  const Running left{pid_in(".left")};
  EXPECT_FALSE(is_gone(left.pid));
}

TEST_F(Descendants, NoChangeOfUserLetsAProgramOutliveItsStarter) {
  SKIP_UNLESS_ROOT();
  for (const bool starter_changes : {false, true}) {
    Child starter = keeping([&] {
      start(starter_changes ? long_sleep() : Command{"setpriv", "--reuid=65534", "sleep", "100"});
      if (starter_changes) become(65'534, 65'534);
      return 0;
    });
    ASSERT_TRUE(eventually([&] { return is_asleep(); }));
    starter.kill();
    EXPECT_EQ(reported_by(group_).size(), 1U);
    EXPECT_TRUE(is_gone(program()));
    group_.clear_failures();
  }
}

TEST_F(Descendants, OneThatMayNotBeKilledDoesNotKeepTheLocksOfADeadStarter) {
  SKIP_UNLESS_ROOT();
  const auto mutex = Mutex::create();
  Child starter = keeping([&] {
    // The starter may not signal other users, and its program becomes one, as `sudo` does.
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> capabilities{};
    must(static_cast<int>(::syscall(SYS_capget, &header, capabilities.data())));
    capabilities[0].effective &= ~(1U << CAP_KILL);
    must(static_cast<int>(::syscall(SYS_capset, &header, capabilities.data())));
    start({"setpriv", "--reuid=65534", "sleep", "100"});
    return std::unique_lock(mutex);
  });
  const Running unkillable{program()};
  ASSERT_TRUE(eventually([&] { return is_asleep(); }));
  starter.kill();
  EXPECT_ERRC(owner_died, mutex.try_lock_for(patience));
  EXPECT_TRUE(is_asleep());
}

TEST_F(Descendants, AProgramReadsTheTerminalAndCtrlCReachesEachOnce) {
  const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  must(::unlockpt(terminal));
  Child session([&] {
    in_child([&] {
      must(::setpgid(0, ::getppid()));  // A leader of a process group cannot start a session.
      ASSERT_GT(::setsid(), 0);
      ::dup2(::open(::ptsname(terminal), O_RDWR | O_CLOEXEC), STDIN_FILENO);  // NOLINT(concurrency-mt-unsafe)
      static_cast<void>(std::signal(SIGINT, [](int) {}));
      write_file(dir() / ".inner", R"(trap 'echo INT >>.signals; sleep 0.1; echo clean >>.signals; exit' INT
        trap 'echo TERM >>.signals' TERM
        read line; sleep 100 & echo $line >.line; wait)");
      // The outer shell dies at once, so the inner one cleans up as a leftover.
      const pid_t pid =
          group_.exec(script("exec 3<&0; env --default-signal=INT sh .inner <&3 & wait"), {.restarts = 1});
      EXPECT_THAT(reported_by(group_), ElementsAre(lost(pid, "sh", "SIGINT")));
    });
  });
  ASSERT_TRUE(eventually([&] { return !group_.status().holders.empty(); }));
  ASSERT_EQ(::write(terminal, "typed\n", 6), 6);
  EXPECT_THAT(words_in(".line"), ElementsAre("typed"));
  ASSERT_EQ(::write(terminal, "\3", 1), 1);
  EXPECT_EQ(session.wait(), 0);
  EXPECT_THAT(words_in(".signals"), ElementsAre("INT", "clean"));
  ::close(terminal);
}

TEST_F(Descendants, TheApplicationsOwnWaitSeesNoneOfOurs) {
  in_child([&] {
    const Running sleeper{group_.exec(long_sleep())};
    EXPECT_EQ(::waitpid(-1, nullptr, WNOHANG), -1);
  });
}

}  // namespace
}  // namespace convene::test
