#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

// What `put` makes of this input.
Words items_of(const std::string& input, const std::string& options = "") {
  write_file("input", input);
  const Outcome outcome = run({"sh", "-c", "convene put lines --close " + options + " <input"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  Words items;
  const auto queue = Queue::open("lines");
  while (std::optional<Item> item = queue.take()) {
    items.emplace_back(item->data());
    item->done();
  }
  return items;
}

TEST_F(Cli, PutTakesLinesAsPeopleHaveThem) {
  using namespace std::string_literals;
  EXPECT_EQ(items_of("\xEF\xBB\xBF"
                     "a\r\n\r\n \t\n b c \n\xff'$(x)\nlast"),
            (Words{"a", " b c ", "\xff'$(x)", "last"}));
  EXPECT_EQ(items_of("a\r\r\n\xEF\xBB\xBFjoined\r"), (Words{"a", "joined"}));
  EXPECT_EQ(items_of(""), Words{});
  EXPECT_EQ(items_of("a\r\nb\0\0c"s, "-0"), (Words{"a\r\nb", "", "c"}));
  const std::string wide(200'000, 'x');
  EXPECT_EQ(items_of(wide + "\nb\n", "--capacity 1M"), (Words{wide, "b"}));
}

TEST_F(Cli, PutSaysWhichLineItCannotPut) {
  const auto fails = [](const std::string& script, int status, const std::string& words) {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, status) << script;
    EXPECT_THAT(outcome.err, HasSubstr(words));
  };
  fails("printf 'a\\nlarge\\n' | convene put q --capacity 4 --close", 4, "line 2 and the rest were not put");
  EXPECT_EQ(look("q")["queue"]["closed"], false);
  fails("printf 'a\\0b' | convene put q", 2, "-0");
  fails("printf 'a\\rb\\r' | convene put q", 2, "carriage return");
  fails("convene put q </dev/zero", 4, "longer than the capacity");
  fails("echo full | convene put q --timeout 0", 124, "1 waiting");
  fails("printf '\\nfull' | convene put q --timeout 0", 124, "line 2 and the rest were not put");
  fails("convene put q --capacity 5", 4, "capacity is 4");
  fails("convene put q --capacity 1.5G", 2, "not a size");
  fails("convene close q; echo a | convene put q", 4, "closed");
  fails("convene work q -j 0 -- true", 2, "--jobs");
  fails("convene work none -- true", 3, "none");
  EXPECT_EQ(look("q")["count"], 1);
}

TEST_F(Cli, WorkFinishesWhatADeadProducerPutAndNamesIt) {
  for (const std::string jobs : {"1", "3"}) {
    const Outcome outcome = shell(R"(
      convene put q </dev/null; convene create finders --fresh >/dev/null
      convene go finders --label find -- sh -c 'seq 5 | convene put q; kill -KILL $$'
      convene work q --peers finders -j )" +
                                  jobs + R"( -- echo)");
    EXPECT_EQ(outcome.status, 1) << outcome.err;
    EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 5);
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("\"finders\""), HasSubstr("\"find\"")));
  }
}

TEST_F(Cli, WorkGivesUpOnAnOpenQueueAtItsTimeout) {
  const Outcome outcome = shell("echo a | convene put q; convene work q -j 2 --timeout 20ms -- echo");
  EXPECT_EQ(outcome.status, 124) << outcome.err;
  EXPECT_EQ(outcome.out, "a\n");
  EXPECT_TRUE(exits(3, {"work", "q", "--peers", "none", "--", "true"}, {"none"}));
}

TEST_F(Cli, AnIdleWorkersTimeoutDoesNotFailABatchThatEndsWell) {
  // The job ends only once the other worker has.
  write_file(
      "job",
      R"sh(until [ $(grep -lsx "PPid:.$(cat main)" /proc/[0-9]*/status | wc -l) = 1 ]; do sleep 0.01; done)sh");
  const Outcome outcome = shell(R"(
    echo a | convene put q --close
    echo $$ >main; exec convene work q -j 2 --timeout 20ms -- timeout 60 sh job)");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(Cli, WorkRunsEachItemOnceAndNamesThoseThatFail) {
  const Outcome outcome = shell(R"(
    job='case $1 in bad) exit 3;; poison) echo $CONVENE_ATTEMPT >>attempts; kill -KILL $$;; *) cat; echo "$1";; esac'
    convene work q -j2 --appear-timeout 1m -- sh -c "$job" - & other=$!
    { seq 40; printf '%s\n' bad poison 'a b;$(touch ran)'; } | convene put q --close
    echo input | convene work q -- sh -c "$job" - || test $? = 1
    wait $other || test $? = 1)");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 41);
  EXPECT_THAT(outcome.out, HasSubstr("a b;$(touch ran)\n"));
  EXPECT_EQ(read_file("attempts"), "1\n2\n3\n");
  EXPECT_TRUE(exits(
      1, {"wait", "q"},
      {"2 items did not", "\"bad\" failed: exited with status 3", "\"poison\" was lost: killed by SIGKILL"}));
  EXPECT_EQ(shell("echo again | convene put q --close; convene work q -- echo; convene wait q").out,
            "again\n");
}

TEST_F(Cli, ACommandThatCannotRunCostsNoItem) {
  ASSERT_EQ(shell("seq 3 | convene put q --close").status, 0);
  EXPECT_TRUE(exits(127, {"work", "q", "--", "./missing"}, {"./missing"}));
  EXPECT_TRUE(exits(127, {"work", "q", "-j", "2", "--", "./missing"}));
  EXPECT_EQ(look("q")["unclaimed"], 3);

  const auto queue = Queue::create("odd");
  for (const std::string& item : {std::string("a\0b", 3), std::string(200'000, 'x')}) queue.put(item);
  queue.close();
  EXPECT_TRUE(exits(1, {"work", "odd", "--", "true"}, {"NUL", "too long"}));
  EXPECT_EQ(look("odd")["failures"][1]["lost"], false);  // It was not tried again.
}

TEST_F(Cli, WorkWhoseReaderHasGoneEndsAndCostsNoItem) {
  const Outcome outcome =
      shell("seq 3 | convene put q --close; { " + until_exists("closed") +
            "; convene work q -- echo || echo $? >status; } | { exec <&-; touch closed; }");
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(read_file("status"), "141\n");
  EXPECT_EQ(look("q")["unclaimed"], 3);
}

TEST_F(Cli, TheOtherWorkersFinishForOneThatIsKilled) {
  ASSERT_EQ(shell("echo a | convene put q --close").status, 0);
  Program work(convene(with_gate({"work", "q", "-j", "2"})));
  await_pids("gate.pid");
  kill(look("q")["holders"][0]["pid"].get<pid_t>(), SIGKILL);
  write_file("gate", "");
  EXPECT_EQ(work.process().wait(), 0);
  EXPECT_THAT(work.err(), HasSubstr("a worker was killed by signal 9, which leaves 1"));
  EXPECT_EQ(look("q")["queue"]["ended"], 1);
}

class CliWorkers : public Cli, public testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(Jobs, CliWorkers, testing::Values("1", "3"));

TEST_P(CliWorkers, ThatAreStoppedOrKilledLeaveNoProcessAndGiveTheItemBack) {
  ASSERT_EQ(shell("echo a | convene put q --attempts 2").status, 0);
  for (const int signal : {SIGTERM, SIGTERM, SIGKILL}) {
    Program work(convene(with_process_tree({"work", "q", "-j", GetParam(), "--label", "w"})));
    const std::vector<pid_t> tree = await_pids("pids");
    kill(await_pids("server").front(), SIGKILL);
    for (const char* file : {"pids", "server"}) std::filesystem::remove(file);
    EXPECT_THAT(call({"status", "q"}).out,
                AllOf(HasSubstr("Queue, open, 0 done, 1 taken, 0 waiting"), HasSubstr("with item 1 \"a\"")));
    work.process().signal(signal);
    EXPECT_EQ(work.process().wait(), 128 + signal);
    await_field("q", "unclaimed", 1);
    EXPECT_TRUE(eventually([&] { return are_gone(tree); }));
  }
  EXPECT_THAT(call({"status", "q"}).out, HasSubstr("Next:\n  \"a\""));
  EXPECT_THAT(call({"ls"}).out, ContainsRegex("q +Queue +1 +0 +0 +1 to be taken"));
  EXPECT_TRUE(exits(124, {"wait", "q", "--timeout", "0"}, {"1 waiting"}));

  Program work(convene(with_gate({"work", "q", "-j", GetParam()})));
  const std::vector<pid_t> job = await_pids("gate.pid");
  ASSERT_TRUE(exits(0, {"rm", "q"}));
  EXPECT_EQ(work.process().wait(), 3);
  EXPECT_TRUE(are_gone(job));
}

TEST_P(CliThroughDaemon, AQueueIsRefusedClearly) {
  EXPECT_TRUE(exits(2, {"put", "q"}, {"a Queue cannot be used through a daemon"}));
  EXPECT_TRUE(exits(2, {"work", "q", "--", "true"}, {"a Queue cannot"}));
}

}  // namespace
}  // namespace convene::test
