// Programs as tasks: `exec`, `until_ready` and `notify_ready`.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <random>

#include "tests/library/programs.hpp"

namespace convene::test {
namespace {

TEST_F(Exec, ZeroIsSuccessAndAnyOtherEndNamesTheProgram) {
  const pid_t fine = group_.exec({"true"});
  const pid_t quitter = group_.exec(shell("exit 3"), {.label = "quitter"});
  const pid_t dier = group_.exec(shell("kill -SEGV $$"));
  EXPECT_THAT(reported_by(group_), UnorderedElementsAre(failed(quitter, "quitter", "exited with status 3"),
                                                        lost(dier, "sh", "killed by SIGSEGV")));
  for (const pid_t pid : {fine, quitter, dier}) EXPECT_TRUE(is_gone(pid));
}

TEST_F(Exec, TheTaskHasTheProgramsPidAndSurvivesAStop) {
  const pid_t pid = group_.exec(long_sleep(), {.label = "sleeper"});
  EXPECT_THAT(group_.status().holders, ElementsAre(holder(pid, "sleeper", 1)));
  ::kill(pid, SIGSTOP);
  EXPECT_FALSE(group_.wait_for(a_while));
  ::kill(pid, SIGKILL);
  EXPECT_THAT(reported_by(group_), ElementsAre(lost(pid, "sleeper", "killed by SIGKILL")));
}

TEST_F(Exec, TheProgramOutlivesTheThreadAndTheHandleThatStartedIt) {
  pid_t pid = 0;
  std::thread([&] { pid = WaitGroup::open("group").exec(long_sleep()); }).join();
  const Running program{pid};
  EXPECT_FALSE(group_.wait_for(a_while));
}

TEST_F(Exec, GivesArgumentsVariablesAndADirectoryAsTheyAre) {
  fs::create_directory(dir() / ".bin");
  const std::string script = "#!/bin/sh\nprintf '%s|' \"$@\" \"$RANK\" \"$CONVENE_DIR\" >.out\n";
  static_cast<void>(file(".bin/tool", script, fs::perms::owner_all));
  group_.exec({"tool", "a b", "", "$HOME"}, {.environment = {{"RANK", "x=1"}, {"PATH", "/missing:.bin"}},
                                             .working_directory = dir().path()});
  EXPECT_THAT(reported_by(group_), IsEmpty());
  EXPECT_EQ(read_file(dir() / ".out"), "a b||$HOME|x=1|" + dir().path().string() + "|");
}

TEST_F(Exec, TheProgramGetsNoBlockedSignalAndNoDescriptorOfOurs) {
  in_child([&] {
    const Capture output;
    output.take_over(STDOUT_FILENO);
    must(::close_range(3, ~0U, CLOSE_RANGE_CLOEXEC));
    const Running other{group_.exec(long_sleep(), {.until_ready = true})};
    const auto ours = WaitGroup::create();
    for (const Command& look :
         {Command{"grep", "SigBlk", "/proc/self/status"}, Command{"ls", "/proc/self/fd"}}) {
      ours.exec(look);
      ours.wait();
    }
    EXPECT_EQ(output.text(), "SigBlk:\t0000000000000000\n0\n1\n2\n3\n");
  });
}

TEST_F(Exec, AProgramThatCannotStartIsAnErrorAndChangesNothing) {
  const auto boot = WaitGroup::create("boot", {"db"}, {.limit = 1});
  const auto expect_refused = [&](Errc code, const Command& command, std::string_view mention,
                                  ExecOptions how = {}) {
    for (const char* label : {"db", "other"}) {
      how.label = label;
      how.until_ready = !how.until_ready;
      EXPECT_TRUE(throws(code, [&] { boot.exec(command, how); }, {mention}));
      const Status status = boot.status();
      EXPECT_EQ(status.count, 1);
      EXPECT_THAT(status.missing, ElementsAre("db"));
      EXPECT_THAT(status.holders, IsEmpty());
      EXPECT_EQ(status.failure_count, 0);
    }
  };
  Child waiter = blocked(boot, [&] { boot.wait({.fail_fast = true}); });
  expect_refused(Errc::invalid_argument, {}, "empty");
  expect_refused(Errc::invalid_argument, {"true", std::string("a\0b", 3)}, "NUL");
  expect_refused(Errc::invalid_argument, {"true"}, "A=B", {.environment = {{"A=B", ""}}});
  expect_refused(Errc::not_found, {"no-such-program"}, "no-such-program");
  expect_refused(Errc::not_found, {"true"}, "/no/where", {.working_directory = "/no/where"});
  expect_refused(Errc::not_found, {file(".script", "#!/no/shell\n", fs::perms::owner_all)}, "interpreter");
  expect_refused(Errc::permission_denied, {file(".text", "", fs::perms::owner_read)}, ".text");
  expect_refused(Errc::invalid_argument, {file(".junk", "junk", fs::perms::owner_all)}, "#!");
  expect_refused(Errc::limit_reached, {"true", std::string(1 << 20, 'x')}, "arguments");
  EXPECT_TRUE(waiter.running());
  boot.exec({"true"}, {.label = "db"});
  EXPECT_EQ(waiter.wait(), 0);
  EXPECT_EQ(::waitpid(-1, nullptr, WNOHANG | __WALL), -1) << "a child is left";
}

TEST_F(Exec, UnderALimitAProgramStartsOnlyWhenThereIsRoom) {
  const auto jobs = WaitGroup::create("jobs", 0, {.limit = 1});
  for (int job = 0; job < 10; ++job)
    jobs.exec(shell("mkdir .busy && sleep 0.01 && rmdir .busy"), {.working_directory = dir().path()});
  EXPECT_THAT(reported_by(jobs), IsEmpty());

  Task task = jobs.start();
  std::stop_source stop;
  std::thread starter([&] { EXPECT_ERRC(cancelled, jobs.exec({"false"}, {.stop = stop.get_token()})); });
  EXPECT_TRUE(eventually([&] { return jobs.status().waiters == 1; }));
  stop.request_stop();
  starter.join();
  task.done();
  EXPECT_THAT(reported_by(jobs), IsEmpty());
}

TEST_F(Exec, ATimeoutOrAStopEndsTheWaitForRoomBeforeAnyChildExists) {
  const auto jobs = WaitGroup::create("jobs", 0, {.limit = 1});
  Task task = jobs.start();
  const auto fail = [] { throw std::runtime_error("it ran"); };
  EXPECT_ERRC(timed_out, jobs.exec({"false"}, {.timeout = 10ms}));
  EXPECT_ERRC(timed_out, jobs.spawn(fail, "", {.timeout = 10ms}));
  std::stop_source stop;
  std::thread starter([&] { EXPECT_ERRC(cancelled, jobs.spawn(fail, "", {.stop = stop.get_token()})); });
  EXPECT_TRUE(eventually([&] { return jobs.status().waiters == 1; }));
  stop.request_stop();
  starter.join();
  EXPECT_EQ(jobs.status().count, 1);
  task.done();
  jobs.spawn([] {}, "", {.timeout = 0s});
  EXPECT_THAT(reported_by(jobs), IsEmpty());
}

TEST_F(Exec, TheOutcomeIsKnownWhereTheParentIgnoresSigchld) {
  in_child([&] {
    static_cast<void>(std::signal(SIGCHLD, SIG_IGN));
    const pid_t pid = group_.exec({"false"});
    group_.exec({"true"});
    EXPECT_THAT(reported_by(group_), ElementsAre(failed(pid, "false", "exited with status 1")));
  });
}

TEST_F(Exec, WhenTheParentDiesTheTaskIsLostAndOnlyAServerRunsOn) {
  in_child([&] {
    must(::prctl(PR_SET_CHILD_SUBREAPER, 1));
    const Scratch<std::array<pid_t, 2>> pids;
    Child parent = keeping([&] {
      *pids = {group_.exec(long_sleep(), {.label = "job"}),
               group_.exec(long_sleep(), {.label = "server", .until_ready = true})};
      return 0;
    });
    const auto [job, server] = *pids;
    parent.kill();
    EXPECT_THAT(reported_by(group_), UnorderedElementsAre(lost(job, "job", "that started it"),
                                                          lost(server, "server", "that started it")));
    EXPECT_TRUE(is_gone(job));
    ASSERT_TRUE(eventually([&, orphan = server] { return ::waitpid(orphan, nullptr, WNOHANG) == 0; }));
    ::kill(server, SIGTERM);
    int status = 0;
    EXPECT_EQ(::waitpid(server, &status, 0), server);
    EXPECT_EQ(WTERMSIG(status), SIGTERM);
  });
}

// Each program leaves a file when it has done its work.
TEST_F(Exec, AParentKilledAtAnyMomentLeavesAMemberExpectedLostOrDone) {
  const std::string junk = file(".junk", "junk", fs::perms::owner_all);
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp): the run should repeat.
  for (int round = 0; round < 60; ++round) {
    const auto boot = WaitGroup::create("", {"a", "b", "c"});
    const Handshake begun;
    Child parent([&] {
      begun.post();
      EXPECT_ERRC(invalid_argument, boot.exec({junk}, {.label = "a"}));
      for (const char* name : {"a", "b", "c"})
        boot.exec({"touch", dir() / ("." + boot.name() + name)}, {.label = name});
      hang();
    });
    begun.wait();
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 5000));
    parent.kill();
    ASSERT_TRUE(eventually([&] { return boot.status().holders.empty(); }));
    const Status status = boot.status();
    EXPECT_EQ(status.count, std::ssize(status.missing));
    for (const std::string name : {"a", "b", "c"}) {
      const auto reports = std::ranges::count(status.missing, name) +
                           std::ranges::count(status.failures, name, &Failure::label);
      EXPECT_TRUE(reports > 0 || fs::exists(dir() / ("." + boot.name() + name))) << name;
    }
  }
}

using UntilReady = Exec;

TEST_F(UntilReady, SucceedsAtTheWordAndLeavesTheProgramRunning) {
  const Running server{group_.exec({CONVENE_READY_PROGRAM, "stay"}, {.until_ready = true})};
  EXPECT_THAT(reported_by(group_), IsEmpty());
  EXPECT_FALSE(is_gone(server.pid));
  ::kill(server.pid, SIGTERM);
  EXPECT_TRUE(eventually([&] { return is_gone(server.pid); }));
  EXPECT_FALSE(group_.failed());
}

TEST_F(UntilReady, EndingFirstIsAFailureAndEndingJustAfterIsNot) {
  const pid_t quitter = group_.exec({"true"}, {.until_ready = true});
  for (int run = 0; run < 10; ++run) group_.exec({CONVENE_READY_PROGRAM, "READY=1"}, {.until_ready = true});
  EXPECT_THAT(reported_by(group_),
              ElementsAre(failed(quitter, "true", "exited with status 0 before it was ready")));
}

TEST_F(UntilReady, AMessageIsReadAsSystemdReadsIt) {
  const auto counts = [](const std::string& message) {
    const auto boot = WaitGroup::create();
    boot.exec({CONVENE_READY_PROGRAM, message}, {.until_ready = true});
    return reported_by(boot).empty();
  };
  for (const char* message : {"STATUS=up\nREADY=1\nMAINPID=1\n", "READY=1~", "READY=1\n~", "READY=1\r\n"})
    EXPECT_TRUE(counts(message)) << message;
  for (const char* message : {"READY=10", "STATUS=READY=1", "READY=0", "", "~", "READY=1\n~x"})
    EXPECT_FALSE(counts(message)) << message;
  EXPECT_FALSE(counts("READY=1\n" + std::string(5000, 'x')));
}

TEST_F(UntilReady, TheSocketsFileGoesWithTheProgramItsStarterOrItsKeeper) {
  const Command command = script("echo $NOTIFY_SOCKET $$ $PPID >.socket; exec sleep 100");
  for (const std::string_view victims : {"program", "starter", "keeper", "starter and keeper"}) {
    Child starter = keeping([&] { return group_.exec(command, {.until_ready = true}); });
    const std::vector<std::string> words = words_in(".socket");
    const Running program{std::stoi(words.at(1))};
    EXPECT_TRUE(fs::is_socket(words[0]));
    if (victims == "starter and keeper") starter.stop();
    if (victims == "program") ::kill(program.pid, SIGKILL);
    if (victims.ends_with("keeper")) ::kill(std::stoi(words.at(2)), SIGKILL);
    if (victims.starts_with("starter")) starter.kill();
    EXPECT_EQ(reported_by(group_).size(), 1U) << victims;
    // With nobody left, it is the next starter that deletes it.
    if (victims == "starter and keeper") run({CONVENE_READY_PROGRAM, "start-one"});
    EXPECT_FALSE(fs::exists(words[0])) << victims;
    group_.clear_failures();
    fs::remove(dir() / ".socket");
  }
}

TEST_F(UntilReady, AnotherUserIsBelievedOnlyWithinTheProgram) {
  SKIP_UNLESS_ROOT();
  const Running server{group_.exec(shell("echo $NOTIFY_SOCKET >.tmp; mv .tmp .address; exec sleep 100"),
                                   {.until_ready = true, .working_directory = dir().path()})};
  ASSERT_TRUE(eventually([&] { return fs::exists(dir() / ".address"); }));
  const std::string line = read_file(dir() / ".address");
  in_child([&] {
    ::setenv("NOTIFY_SOCKET", line.substr(0, line.size() - 1).c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
    become(65'534, 65'534);
    EXPECT_TRUE(notify_ready());
  });
  EXPECT_FALSE(group_.wait_for(a_while));

  const auto other = WaitGroup::create();
  other.exec({"sh", "-c", "\"$0\" as-nobody; true", CONVENE_READY_PROGRAM}, {.until_ready = true});
  EXPECT_THAT(reported_by(other), IsEmpty());
}

TEST_F(UntilReady, RedisAnswersOnceItsTaskHasSucceeded) {
  const std::string socket = dir() / ".redis";
  const auto boot = WaitGroup::create("boot", {"cache", "broken"});
  const Command redis{"redis-server", "--supervised", "systemd", "--port",    "0",        "--unixsocket",
                      socket,         "--save",       "",        "--logfile", "/dev/null"};
  const Running server{boot.exec(redis, {.label = "cache", .until_ready = true})};
  const pid_t broken = boot.exec(shell("exec redis-server --no-such-option 2>/dev/null"),
                                 {.label = "broken", .until_ready = true});
  EXPECT_THAT(reported_by(boot),
              ElementsAre(failed(broken, "broken", "exited with status 1 before it was ready")));
  EXPECT_EQ(run({"redis-cli", "-s", socket, "ping"}).out, "PONG\n");
}

TEST_F(UntilReady, NotifyReadySaysWhetherAnybodyListens) {
  in_child([&] {
    const auto notify = [](const std::string& address) {
      ::setenv("NOTIFY_SOCKET", address.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
      return notify_ready();
    };
    const std::string path = dir() / ".socket";
    EXPECT_FALSE(notify(""));
    EXPECT_FALSE(notify(path));
    EXPECT_ERRC(invalid_argument, notify("relative"));

    const int listener = ::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    must(::bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address));
    EXPECT_TRUE(notify(path));
    std::array<char, 64> message{};
    EXPECT_EQ(::read(listener, message.data(), message.size() - 1), 7);
    EXPECT_STREQ(message.data(), "READY=1");
  });
}

}  // namespace
}  // namespace convene::test
