// Programs that carry on, and their end: `restarts`, `then` and `terminate`.

#include "tests/library/programs.hpp"

namespace convene::test {
namespace {

using Restarts = Exec;

TEST_F(Restarts, AreOneTaskThatKeepsItsRoomUntilAnAttemptSucceeds) {
  const auto jobs = WaitGroup::create("jobs", {"a"}, {.limit = 1});
  jobs.exec(script(R"(echo $CONVENE_ATTEMPT >>.attempts
                      case $CONVENE_ATTEMPT in 1) exit 3;; 2) kill -TERM $$;; esac
                      echo $$ >.last; await .gate)"),
            {.label = "a", .restarts = 5});
  const pid_t last = pid_in(".last");
  EXPECT_THAT(jobs.status().holders, ElementsAre(holder(last, "a", 1)));
  EXPECT_FALSE(jobs.failed());
  write_file(dir() / ".gate", "");
  EXPECT_THAT(reported_by(jobs), IsEmpty());
  EXPECT_THAT(words_in(".attempts"), ElementsAre("1", "2", "3"));
}

TEST_F(Restarts, EndWithTheLastAttemptsFailureAfterGrowingPauses) {
  const auto began = steady_clock::now();
  group_.exec(script("echo $$ >>.pids; exit $CONVENE_ATTEMPT"), {.restarts = 4});
  const std::vector<Failure> failures = reported_by(group_);
  EXPECT_GE(steady_clock::now() - began, 10ms + 20ms + 40ms + 80ms);
  EXPECT_THAT(failures,
              ElementsAre(failed(std::stoi(words_in(".pids").at(4)), "sh", "exited with status 5")));
}

TEST_F(Restarts, BeginOnlyWhenTheLastAttemptsDescendantsAreGone) {
  group_.exec(script(R"(test $CONVENE_ATTEMPT = 2 && { ! kill -0 $(cat .left) 2>/dev/null; exit; }
                        (trap "sleep 0.1; exit" TERM; echo >.trapped; await .never) & echo $! >.left
                        await .trapped; exit 1)"),
              {.restarts = 1});
  EXPECT_THAT(reported_by(group_), IsEmpty());
}

TEST_F(Restarts, StayInTheFirstDirectoryAndOutlastAProgramThatIsMissingForAWhile) {
  in_child([&] {
    fs::current_path(dir().path());
    const std::string text = "#!/bin/sh\nmv .tool .away; exit 1\n";
    static_cast<void>(file(".tool", text, fs::perms::owner_all));
    group_.exec({"./.tool"}, {.restarts = 2});
    fs::current_path("/");
    EXPECT_THAT(reported_by(group_), ElementsAre(testing::Field(&Failure::reason, HasSubstr("cannot run"))));

    group_.clear_failures();
    fs::current_path(dir().path());
    fs::rename(".away", ".tool");
    group_.exec({"./.tool"}, {.restarts = 100});
    fs::current_path("/");
    ASSERT_TRUE(eventually([&] { return fs::exists(dir() / ".away"); }));
    fs::create_symlink("/bin/true", dir() / ".tool");
    EXPECT_THAT(reported_by(group_), IsEmpty());
  });
}

TEST_F(Restarts, DoNotFollowAStopThatWasAskedFor) {
  const Command command = script("echo $$ >>.pids; await .gate; exit 1");
  const pid_t interrupted = group_.exec(shell("exit 130"), {.label = "interrupted", .restarts = 9});
  EXPECT_THAT(reported_by(group_), ElementsAre(failed(interrupted, "interrupted", "exited with status 130")));

  group_.exec(command, {.restarts = 9});
  static_cast<void>(words_in(".pids"));
  group_.terminate();
  EXPECT_EQ(group_.status().count, 0);

  const pid_t orphaned = group_.exec(command, {.restarts = 9});
  remove("group");
  write_file(dir() / ".gate", "");
  EXPECT_TRUE(eventually([&] { return is_gone(orphaned); }));
  std::this_thread::sleep_for(a_while);
  EXPECT_EQ(words_in(".pids").size(), 2U);
}

class Then : public Exec {
 protected:
  // Says that it is ready once there is a file ".go".
  [[nodiscard]] Command server(const std::string& afterwards) const {
    return script("await .go; " CONVENE_READY_PROGRAM " READY=1; " + afterwards);
  }
  void let_it_get_ready() const { write_file(dir() / ".go", ""); }

  const WaitGroup services_ = WaitGroup::create("services");
  ExecOptions options_{.label = "web", .until_ready = true, .then = "services"};
};

TEST_F(Then, TheProgramIsATaskOfTheSecondGroupOnceItIsReady) {
  const pid_t pid = group_.exec(server("await .crash; exit 7"), options_);
  EXPECT_EQ(services_.status().count, 0);
  let_it_get_ready();
  EXPECT_THAT(reported_by(group_), IsEmpty());
  EXPECT_THAT(services_.status().holders, ElementsAre(holder(pid, "web", 1)));
  write_file(dir() / ".crash", "");
  EXPECT_THAT(reported_by(services_), ElementsAre(failed(pid, "web", "exited with status 7")));
  EXPECT_FALSE(group_.failed());
}

TEST_F(Then, RestartsGoOnInTheSecondGroup) {
  let_it_get_ready();
  options_.restarts = 2;
  group_.exec(server("echo $$ >>.pids; kill -KILL $$"), options_);
  EXPECT_THAT(reported_by(group_), IsEmpty());
  const std::vector<Failure> failures = reported_by(services_);
  EXPECT_THAT(failures, ElementsAre(lost(std::stoi(words_in(".pids").at(2)), "web", "SIGKILL")));
}

TEST_F(Then, RemovingTheSecondGroupStopsTheProgramAndRemovingTheFirstDoesNot) {
  let_it_get_ready();
  const pid_t pid = group_.exec(server("exec sleep 100"), options_);
  group_.wait();
  remove("group");
  EXPECT_FALSE(services_.wait_for(a_while));
  remove("services");
  EXPECT_TRUE(eventually([&] { return is_gone(pid); }));
}

TEST_F(Then, TheProgramDiesWithItsStarter) {
  let_it_get_ready();
  Child starter = keeping([&] { return group_.exec(server("exec sleep 100"), options_); });
  ASSERT_TRUE(eventually([&] { return services_.status().count == 1 && group_.status().count == 0; }));
  const pid_t pid = services_.status().holders.at(0).pid;
  starter.kill();
  EXPECT_THAT(reported_by(services_), ElementsAre(lost(pid, "web", "that started it")));
  EXPECT_TRUE(is_gone(pid));
}

TEST_F(Then, WithNoRoomInTheSecondGroupTheProgramIsStoppedAndTheFirstTaskFails) {
  const auto full = WaitGroup::create("full", 0, {.limit = 1});
  const Task other = full.start();
  let_it_get_ready();
  const pid_t pid =
      group_.exec(server("exec sleep 100"), {.until_ready = true, .restarts = 1, .then = "full"});
  EXPECT_THAT(reported_by(group_), ElementsAre(failure_is(pid, "sh", HasSubstr("no room"), false, "")));
  EXPECT_TRUE(is_gone(pid));
}

TEST_F(Then, OptionsThatMakeNoSenseAreRefusedAndChangeNothing) {
  const auto mutex = Mutex::create("mutex");
  EXPECT_ERRC(invalid_argument, group_.exec({"false"}, {.restarts = -1}));
  EXPECT_ERRC(invalid_argument, group_.exec({"false"}, {.then = "services"}));
  EXPECT_ERRC(invalid_argument, group_.exec({"false"}, {.until_ready = true, .then = "group"}));
  EXPECT_ERRC(not_found, group_.exec({"false"}, {.until_ready = true, .then = "missing"}));
  EXPECT_ERRC(wrong_kind, group_.exec({"false"}, {.until_ready = true, .then = "mutex"}));
  EXPECT_ERRC(invalid_argument, group_.terminate(-1s));
  EXPECT_THAT(reported_by(group_), IsEmpty());
}

using Terminate = Exec;

TEST_F(Terminate, EachTaskEndsAsItsProcessDidAndOthersAreSpared) {
  const auto other = WaitGroup::create();
  const Running spared{other.exec(long_sleep())};
  const Running server{group_.exec({CONVENE_READY_PROGRAM, "stay"}, {.until_ready = true})};
  group_.wait();
  const Child stranger = keeping([&] { return group_.exec(long_sleep(), {.label = "stranger"}); });
  const pid_t plain = group_.exec(script("sleep 100 & echo $! >.child; wait"), {.label = "plain"});
  // A child that a shell has just forked still has its trap, and would swallow the signal. These are brief.
  group_.exec(script("trap 'exit 0' TERM; echo >.polite; await .never"), {.label = "polite"});
  const pid_t spawned = group_.spawn([] { hang(); }, "spawned");
  ::kill(spawned, SIGSTOP);
  const pid_t child = pid_in(".child");
  static_cast<void>(words_in(".polite"));

  group_.terminate(forever);
  for (const pid_t pid : {server.pid, plain, child, spawned}) EXPECT_TRUE(is_gone(pid));
  const Status status = group_.status();
  EXPECT_THAT(status.holders, ElementsAre(testing::Field(&Holder::label, "stranger")));
  EXPECT_THAT(status.failures,
              UnorderedElementsAre(lost(plain, "plain", "SIGTERM"), lost(spawned, "spawned", "SIGTERM")));
  EXPECT_FALSE(is_gone(spared.pid));
}

TEST_F(Terminate, ThoseThatDoNotStopAreKilledEvenIfTheWaitIsCancelled) {
  const Handshake deaf;
  const pid_t spawned = group_.spawn(
      [&] {
        static_cast<void>(std::signal(SIGTERM, SIG_IGN));
        deaf.post();
        hang();
      },
      "spawned");
  const pid_t program = group_.exec(script("trap '' TERM; echo >.deaf; sleep 100"));
  deaf.wait();
  static_cast<void>(words_in(".deaf"));

  const WaitGroup patient = group_.begin_terminate(forever);
  EXPECT_FALSE(patient.wait_for(a_while));
  std::stop_source stop;
  stop.request_stop();
  EXPECT_ERRC(cancelled, group_.terminate(a_while, stop.get_token()));
  EXPECT_TRUE(patient.wait_for(patience));
  EXPECT_THAT(group_.status().failures,
              UnorderedElementsAre(lost(program, "sh", "SIGKILL"), lost(spawned, "spawned", "SIGKILL")));
}

TEST_F(Terminate, FitsAnEventLoopAndWorksAfterARemovalAndLeavesNoFile) {
  const pid_t program = group_.exec(long_sleep());
  const pid_t spawned = group_.spawn([] { hang(); });
  remove("group");
  {
    Poller poller;
    bool over = false;
    const Pending pending =
        poller.wait(group_.begin_terminate(), [&](const std::exception_ptr& error) { over = !error; });
    EXPECT_TRUE(eventually([&] { return poller.dispatch(), over; }));
  }
  EXPECT_TRUE(is_gone(program));
  EXPECT_TRUE(eventually([&] { return is_gone(spawned); }));
  EXPECT_TRUE(eventually([&] { return dir().files().empty(); }));
}

}  // namespace
}  // namespace convene::test
