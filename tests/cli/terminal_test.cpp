#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

/// A program that leads a session on a new pseudo-terminal of 10 rows.
class OnTerminal {
 public:
  explicit OnTerminal(const Words& argv) {
    const winsize size{10, 80, 0, 0};
    if (unlockpt(master_) != 0 || ioctl(master_, TIOCSWINSZ, &size) != 0) throw std::runtime_error("no pty");
    process_.emplace([&] {
      // A Child leads a process group, and a leader cannot start a session.
      for (int attempt = 0; attempt < 3 && setsid() < 0; ++attempt) setpgid(0, getpgid(getppid()));
      const int terminal = open(ptsname(master_), O_RDWR | O_CLOEXEC);
      for (int stream = 0; stream < 3; ++stream) dup2(terminal, stream);
      exec(argv);
    });
  }
  OnTerminal(const OnTerminal&) = delete;
  OnTerminal& operator=(const OnTerminal&) = delete;
  ~OnTerminal() { close(master_); }

  Child& process() { return *process_; }

  void type(std::string_view keys) const {
    ASSERT_EQ(write(master_, keys.data(), keys.size()), std::ssize(keys));
  }

  /// All that it has written so far.
  const std::string& output() {
    std::array<char, 4096> block{};
    for (ssize_t got = 0; (got = read(master_, block.data(), block.size())) > 0;) {
      output_.append(block.data(), static_cast<std::size_t>(got));
    }
    return output_;
  }

  testing::AssertionResult shows(std::string_view text) {
    if (eventually([&] { return output().find(text) != std::string::npos; }))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "it wrote " << printable(output_);
  }

 private:
  int master_ = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  std::string output_;
  std::optional<Child> process_;
};

TEST_P(CliEveryRoute, AWaitShowsItsProgressOnATerminalAndErasesItBeforeTheReport) {
  create("g", 3);
  Program first(convene(with_gate({"run", "g"}, "first", 1)));
  Program second(convene(with_gate({"run", "g"}, "second")));
  await_field("g", "unclaimed", 1);
  OnTerminal waiter(convene({"wait", "g"}));
  ASSERT_TRUE(waiter.shows("g: 0 done, 2 running, 1 unclaimed, 0 failed, "));
  EXPECT_TRUE(exits(0, {"done", "g"}));
  ASSERT_TRUE(waiter.shows("g: 1 done, 2 running, 0 unclaimed, 0 failed, "));
  write_file("first", "");
  ASSERT_TRUE(waiter.shows("g: 1 done, 1 running, 0 unclaimed, 1 failed, "));
  write_file("second", "");
  EXPECT_EQ(waiter.process().wait(), 1);
  EXPECT_TRUE(waiter.shows("\r\033[Kconvene: \"g\": 1 task did not succeed"));
}

TEST_P(CliEveryRoute, CtrlCErasesTheProgressLineAndEndsTheScriptAroundTheWait) {
  create("g", 1);
  OnTerminal script({"bash", "-c", "convene wait g; touch carried-on"});
  ASSERT_TRUE(script.shows("elapsed"));
  script.type("\003");
  EXPECT_EQ(script.process().wait(), 130);
  EXPECT_THAT(script.output(), ContainsRegex("\r\033\\[K(\\^C)?$"));
  EXPECT_FALSE(std::filesystem::exists("carried-on"));
  await_field("g", "waiters", 0);
}

TEST_P(CliEveryRoute, TheProgressLineNamesWhoIsMissing) {
  ASSERT_TRUE(exits(0, {"create", "g", "--member", "db"}));
  OnTerminal waiter(convene({"wait", "g"}));
  EXPECT_TRUE(waiter.shows("elapsed; missing \"db\""));
}

TEST_F(Cli, ATerminalGetsColourUnlessNoColorIsSet) {
  create("g", 1);
  ASSERT_TRUE(exits(1, {"run", "g", "--", "false"}));
  for (const std::string look : {"ls", "status g"}) {
    for (const std::string setting : {"NO_COLOR=", "NO_COLOR=1", "TERM=dumb"}) {
      OnTerminal terminal({"sh", "-c", "env $0 convene $1; echo end", setting, look});
      ASSERT_TRUE(terminal.shows("end"));
      EXPECT_EQ(terminal.output().find("\033[31m") != std::string::npos, setting == "NO_COLOR=") << look;
      EXPECT_EQ(terminal.output().find('\033') != std::string::npos, setting == "NO_COLOR=") << look;
    }
  }
}

TEST_F(Cli, ADumbTerminalGetsNoProgressLine) {
  create("g", 1);
  OnTerminal waiter({"env", "TERM=dumb", "convene", "wait", "g", "--timeout", "200ms"});
  EXPECT_EQ(waiter.process().wait(), 124);
  EXPECT_TRUE(waiter.shows("timed out"));
  EXPECT_THAT(waiter.output(), Not(HasSubstr("\033")));
}

TEST_F(Cli, AWatchRedrawsWhatFitsTheScreen) {
  const auto group = WaitGroup::create("g");
  OnTerminal watch(convene({"status", "g", "--watch"}));
  ASSERT_TRUE(watch.shows("count 0"));
  std::array<Task, 20> tasks;
  for (Task& task : tasks) task = group.start("busy");
  EXPECT_TRUE(watch.shows("... and 15 more lines"));
  watch.type("\003");
  EXPECT_EQ(watch.process().wait(), 130);
}

TEST_P(CliEveryRoute, UnderRunACommandReadsTheTerminalAndGetsEachCtrlCOnce) {
  create("g", 1);
  OnTerminal worker(convene({"run", "g", "--", "sh", "-c", R"(
    read -r word; trap 'echo interrupted >>log' INT; trap 'exit 0' TERM; turns=$(seq 2000)
    echo "got $word"; for turn in $turns; do sleep 0.05; done; exit 1)"}));
  worker.type("hello\n");
  ASSERT_TRUE(worker.shows("got hello"));
  // Stopped, so that a copy from the supervisor could not merge with the terminal's own signal.
  worker.process().stop();
  worker.type("\003");
  await_pids("log");
  worker.process().signal(SIGTERM);
  worker.process().resume();
  EXPECT_EQ(worker.process().wait(), 0);
  EXPECT_EQ(read_file("log"), "interrupted\n");
}

TEST_F(Cli, CtrlCReachesACommandThatHasLeftTheProcessGroup) {
  create("g", 1);
  OnTerminal worker(convene({"run", "g", "--", "timeout", "100", "sh", "-c", "echo up; exec sleep 100"}));
  ASSERT_TRUE(worker.shows("up"));
  worker.type("\003");
  EXPECT_EQ(worker.process().wait(), 130);
}

TEST_F(Cli, GoLeavesTheTerminalsInputToTheShell) {
  create("g");
  OnTerminal script({"bash", "-c", "convene go g -- cat; convene wait g"});
  EXPECT_EQ(script.process().wait(), 0);
}

TEST_F(Cli, RunCanBeSuspendedAndResumedLikeAnyJob) {
  create("g", 1);
  OnTerminal session({"env", "HISTFILE=", "bash", "--norc", "-i"});
  session.type("convene run g -- sh -c 'echo $$ >ready; read -r word; echo \"got $word\"'\n");
  const pid_t command = await_pids("ready").at(0);
  session.type("\032");
  ASSERT_TRUE(session.shows("Stopped"));
  // Until the command has had the CPU to stop too, its read could take what is typed.
  ASSERT_TRUE(eventually([&] { return state_of(command) == 'T'; }));
  EXPECT_EQ(look("g")["holders"].size(), 1U);
  session.type("fg\nhello\n");
  EXPECT_TRUE(session.shows("got hello"));
  EXPECT_TRUE(exits(0, {"wait", "g"}));
}

TEST_F(Cli, CtrlCOfAScriptAlsoEndsTheJobsThatItStarted) {
  create("g");
  OnTerminal script({"bash", "-c", "trap '' HUP; convene go g -- sleep 100; convene wait g; true"});
  ASSERT_TRUE(script.shows("1 running"));
  script.type("\003");
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"SIGINT"}));
}

}  // namespace
}  // namespace convene::test
