// That the recipes of docs/cli.md do what it says of them. tests/packaging/manual.sh runs every example.

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

const std::string recipe_fence = "```sh\n";

std::string manual() { return read_file(CONVENE_SOURCE_DIR "/docs/cli.md"); }

std::string recipe_after(const std::string& heading) {
  const std::string page = manual();
  const std::size_t begin = page.find(recipe_fence, page.find("# " + heading));
  if (begin == std::string::npos) throw std::runtime_error("the manual has no recipe under " + heading);
  const std::size_t script = begin + recipe_fence.size();
  return page.substr(script, page.find("```", script) - script);
}

void write_program(const std::string& name, const std::string& script) {
  write_file(name, "#!/bin/sh\n" + script + "\n");
  std::filesystem::permissions(name, std::filesystem::perms::owner_all);
}

TEST_P(CliEveryRoute, TheParallelRecipeCompressesFiles) {
  const Outcome outcome = shell("touch a.log b.log\n" + recipe_after("Parallel jobs"));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(scratch_.files(), (Words{"a.log.gz", "b.log.gz"}));
}

TEST_F(Cli, TheQueueRecipeCompressesFiles) {
  const Outcome outcome = shell("touch a.log 'b c.log'\n" + recipe_after("Queues"));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(scratch_.files(), (Words{"a.log.gz", "b c.log.gz"}));
}

TEST_P(CliEveryRoute, TheParallelRecipeRunsFourAtATimeAndNamesTheFailure) {
  write_program("gzip", "touch ./$2.began; " + until_exists("gate") + "; test $2 != 2.log");
  Program script({"bash", "-ec", "PATH=$PWD:$PATH; touch {1..6}.log\n" + recipe_after("Parallel jobs")});
  ASSERT_TRUE(eventually([] {
    const json all = json::parse(call({"ls", "--json"}).out);
    return !all.empty() && all[0]["count"] == 4 && all[0]["waiters"] == 1;
  }));
  EXPECT_FALSE(std::filesystem::exists("5.log.began"));
  write_file("gate", "");
  EXPECT_EQ(script.process().wait(), 1);
  EXPECT_THAT(script.err(), AllOf(HasSubstr("1 task"), HasSubstr("2.log")));
  EXPECT_TRUE(std::filesystem::exists("6.log.began"));
  EXPECT_EQ(call({"ls", "--json"}).out, "[]\n");
}

TEST_P(CliEveryRoute, TheServicesRecipeEndsWhenBothAreReady) {
  write_program("migrate", "touch migrated");
  write_program("serve", until_exists("never"));
  const Outcome outcome = shell(recipe_after("Start services") + "rm migrated; redis-cli -s cache.sock ping");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("PONG"));
}

TEST_P(CliOnSharedMemory, TheStartUpScriptStopsItsServicesAndRunsAgainAfterACrash) {
  write_program("migrate", "true");
  write_program("serve", "exec 9>port; flock -n 9 || touch overlap; echo $$ >>servers; exec sleep 100");
  write_program("use-them",
                "redis-cli -s cache.sock ping; test -e crash && mv crash crashed && kill -KILL $PPID; true");
  write_file("crash", "");
  const Words script{"bash", "-ec", recipe_after("A start-up script")};
  Program crashed(script);
  EXPECT_EQ(crashed.process().wait(), killed);
  for (int again = 0; again < 2; ++again) {
    const Outcome outcome = run(script);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("PONG"));
    EXPECT_TRUE(are_gone(await_pids("servers")));
    EXPECT_FALSE(std::filesystem::exists("cache.sock"));
  }
  EXPECT_FALSE(std::filesystem::exists("overlap"));
}

TEST_P(CliEveryRoute, TheOnceExampleMigratesOnceAndServesEachTime) {
  write_program("migrate", "echo migrate");
  write_program("serve", "echo serve");
  const std::string recipe = recipe_after("Run a migration");
  EXPECT_EQ(shell(recipe + recipe).out, "migrate\nserve\nserve\n");
}

TEST_P(CliEveryRoute, TheCronRecipeSkipsARunThatWouldOverlap) {
  write_program("backup", "echo $$ >>runs; " + until_exists("gate"));
  const Words cron_job{"sh", "-c", recipe_after("A cron job")};
  Program first(cron_job);
  await_pids("runs");
  EXPECT_EQ(run(cron_job).status, 124);
  write_file("gate", "");
  EXPECT_EQ(first.process().wait(), 0);
  EXPECT_EQ(run(cron_job).status, 0);
  EXPECT_EQ(await_pids("runs").size(), 2U);
}

TEST_P(CliEveryRoute, TheGpuRecipeGivesEachJobAGpuOfItsOwn) {
  write_program("train", "gpu=gpu$CUDA_VISIBLE_DEVICES; mkdir $gpu || exit; " + until_exists("gate") +
                             "; rmdir $gpu; touch $1");
  Program script({"bash", "-ec", recipe_after("One job for each GPU")});
  await_field("gpus", "waiters", 1);
  ASSERT_TRUE(eventually([&] { return scratch_.files() == Words{"gpu0", "gpu1", "train"}; }));
  write_file("gate", "");
  EXPECT_EQ(script.process().wait(), 0);
  EXPECT_EQ(scratch_.files(), (Words{"gate", "large", "medium", "small", "train"}));
}

}  // namespace
}  // namespace convene::test
