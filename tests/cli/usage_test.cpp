#include "client/cli/options.hpp"
#include "client/cli/quantities.hpp"
#include "tests/cli/fixture.hpp"
#include "tests/support/expect.hpp"

namespace convene::test {
namespace {

using namespace std::chrono_literals;

TEST(CliDurations, AreReadAsPeopleTypeThem) {
  const std::vector<std::pair<const char*, std::chrono::nanoseconds>> cases{
      {"30", 30s},          {"0", 0s},
      {"0.5", 500ms},       {".25", 250ms},
      {"200ms", 200ms},     {"5m", 5min},
      {"1h30m", 90min},     {"2d", 48h},
      {"1.5h", 90min},      {"1h 30min", 90min},
      {" 5 s ", 5s},        {"10 Minutes", 10min},
      {"7µs", 7us},         {"1d2h3m4s", 93784s},
      {"forever", forever}, {"010", 10s}};
  for (const auto& [text, length] : cases) EXPECT_EQ(cli::parse_duration("--timeout", text), length) << text;
}

TEST(CliDurations, AreRefusedWithTheCauseWhereUnclear) {
  const std::vector<std::pair<const char*, const char*>> cases{{"", "empty"},
                                                               {"-5", "negative"},
                                                               {"1h30", "30 has no unit"},
                                                               {"1 30", "no unit"},
                                                               {"1:30", "colon"},
                                                               {"1,5", "comma"},
                                                               {"5M", "minutes or months"},
                                                               {"3y", "not a unit"},
                                                               {"1e3", "not a unit"},
                                                               {"0x10", "not a unit"},
                                                               {"1.2.3", "not a number"},
                                                               {"nan", "not a number"},
                                                               {"30m1h", "large to small"},
                                                               {"1s1s", "repeat"},
                                                               {"99999999999999999999d", "100 years"}};
  for (const auto& refused : cases) {
    EXPECT_TRUE(throws(Errc::invalid_argument, [&] { cli::parse_duration("--timeout", refused.first); },
                       {"--timeout", refused.second}));
  }
}

TEST(CliDurations, ArePrintedInTheirTwoLargestUnits) {
  EXPECT_EQ(cli::format_duration(0s), "0s");
  EXPECT_EQ(cli::format_duration(-3s), "0s");
  EXPECT_EQ(cli::format_duration(200ms), "200ms");
  EXPECT_EQ(cli::format_duration(5min), "5m");
  EXPECT_EQ(cli::format_duration(90min + 7s), "1h30m");
  EXPECT_EQ(cli::format_duration(forever), "forever");
}

TEST_F(Cli, BadUsageExitsWith2AndItsCauseAndChangesNothing) {
  create("g", 1);
  const std::vector<std::pair<Words, std::string>> cases{
      {{}, "no command"},
      {{"finish", "g"}, "unknown command \"finish\""},
      {{"done"}, "NAME is missing"},
      {{"create", ""}, "NAME is empty"},
      {{"done", "g", "2"}, "unexpected \"2\""},
      {{"done", "g", "--json"}, "--json is only for `ls`, `status`"},
      {{"wait", "g", "--time", "1"}, "unknown option \"--time\""},
      {{"done", "g", "-x"}, "unknown option \"-x\""},
      {{"ls", "--json=yes"}, "takes no value"},
      {{"create", "h", "--linger", "0"}, "--linger is zero"},
      {{"wait", "g", "--fail-fast", "--keep-going"}, "choose one"},
      {{"run", "g", "--leftovers", "all", "--", "true"}, "leave, wait or kill"},
      {{"done", "g", "--\033[2J"}, "--\\x1b[2J"},
      {{"done", "g", "--label", "x"}, "only for `go`, `run`"},
      {{"done", "g", "--dir", ""}, "--dir is empty"},
      {{"done", "g", "--dir", "/a", "--server", "/b"}, "not both"},
      {{"add", "g", "1.5"}, "not a whole number"},
      {{"add", "g", ""}, "not a whole number"},
      {{"add", "g", "99999999999999999999"}, "at most"},
      {{"wait", "g", "--timeout"}, "--timeout"},
      {{"wait", "g", "--timeout", "-1"}, "negative"},
      {{"go", "g", "true"}, "put -- between"},
      {{"go", "g", "ls", "-h"}, "put -- between"},
      {{"go", "g", "ls", "--version"}, "put -- between"},
      {{"go", "g", "--ttl", "0", "--", "true"}, "--ttl"},
      {{"expect", "g"}, "LABEL is missing"},
      {{"lock", "s", "--slots", "two", "--", "true"}, "not a whole number"},
      {{"lock", "s", "--take", "0", "--", "true"}, "at least 1"},
      {{"lock", "s", "--take", "2", "--", "true"}, "give more --slots"},
      {{"lock", "s", "--take", "3", "--slots", "2", "--", "true"}, "with 2 slots"},
      {{"run", "g", "--restarts", "-1", "--", "true"}, "at least 0"},
      {{"run", "g", "--restarts", "always", "--", "true"}, "not a whole number"},
      {{"run", "g", "--until-ready", "--then", "", "--", "true"}, "--then is empty"},
      {{"create", "h", "--replace-within", "1:30"}, "colon"},
      {{"create", "g", "--fresh", "--exist-ok"}, "choose one"},
      {{"resize", "g"}, "N is missing"},
      {{"resize", "g", "0"}, "at least 1"},
      {{"resize", "g", "+2"}, "not a change"},
      {{"once", "m", "./migrate"}, "put -- between"},
      {{"run", "g", "--"}, "CMD is missing"},
      {{"run", "--", "true"}, "NAME is missing"}};
  for (const auto& [arguments, cause] : cases) EXPECT_TRUE(exits(2, arguments, {cause}));
  EXPECT_EQ(look("g")["count"], 1);
  EXPECT_EQ(objects().files(), Words{"g"});
}

TEST_F(Cli, ANameMayLookLikeACommandAnOptionOrAList) {
  for (const std::string name : {"done", "help", "wait", "[a,b]", "two words", "é", "-2", "++"}) {
    EXPECT_EQ(call({"create", name}).out, name + "\n");
    EXPECT_TRUE(exits(0, {"go", name, "--", "true"}));
    EXPECT_TRUE(exits(0, {"wait", name}));
  }
  EXPECT_EQ(call({"create", "--", "-x"}).out, "-x\n");
  EXPECT_TRUE(exits(0, {"go", "--", "-x", "--", "true"}));
  EXPECT_TRUE(exits(0, {"wait", "--", "-x"}));
  EXPECT_TRUE(exits(0, {"go", "--", "-x", "--", "false"}));
  EXPECT_TRUE(exits(1, {"wait", "--", "-x"}, {"convene clear -- -x"}));
}

TEST_F(Cli, EveryCommandHasHelpWithAnExample) {
  EXPECT_THAT(call({"--version"}).out, testing::MatchesRegex("convene [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  const std::string overview = call({"--help"}).out;
  EXPECT_EQ(call({"help"}).out, overview);
  for (const cli::Verb* entry : cli::all_verbs()) {
    const std::string verb(entry->name);
    EXPECT_THAT(overview, HasSubstr("\n  " + verb + " "));
    const Outcome help = call({verb, "--help"});
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out,
                AllOf(HasSubstr("Usage: convene " + verb), ContainsRegex("Example.*convene " + verb)));
  }
}

TEST(CliManuals, HaveEveryVerbAndOption) {
  for (const std::string file : {CONVENE_SOURCE_DIR "/docs/cli.md", CONVENE_MAN_PAGE}) {
    std::string text = read_file(file);
    std::erase(text, '\\');
    const auto expect = [&](const std::string& word) {
      EXPECT_NE(text.find(word), text.npos) << word << " in " << file;
    };
    for (const auto& options : {cli::general_options(), cli::server_options()}) {
      for (const cli::Option& option : options) expect(std::string("--") + option.name);
    }
    for (const cli::Verb* verb : cli::all_verbs()) {
      expect(std::string(verb->name));
      for (const cli::Option* option : verb->options) expect(std::string("--") + option->name);
    }
  }
}

TEST_F(Cli, BashCompletesCommandsOptionsAndNamesWithoutRunningThem) {
  const auto complete = [](const std::string& words) {
    return shell("set +e; . '" CONVENE_SOURCE_DIR "/client/cli/share/convene.bash'; COMP_WORDS=(convene " +
                 words + "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _convene; echo \"${COMPREPLY[*]}\"")
        .out;
  };
  const auto build = WaitGroup::create("build");
  const auto odd = WaitGroup::create("$(touch ran)");
  EXPECT_EQ(complete("r"), "run ready repair resize rm\n");
  EXPECT_EQ(complete("wait build --f"), "--fail-fast\n");
  EXPECT_EQ(complete("--server host : 1 wait --timeout = 5 b"), "build\n");
  EXPECT_EQ(complete("wait ''"), "\\$\\(touch\\ ran\\) build\n");
  EXPECT_EQ(complete("--dir . wait b"), "\n");
  EXPECT_EQ(complete("go build ''"), "--\n");
  EXPECT_EQ(complete("--timeout 5 work -j 2 b"), "build\n");
  EXPECT_EQ(complete("wait --fail-fast b"), "build\n");
  EXPECT_EQ(complete("work build --j"), "--jobs\n");
  EXPECT_EQ(complete("create b"), "\n");
  EXPECT_EQ(complete("help wa"), "wait\n");
  EXPECT_THAT(complete("go build -- gzi"), HasSubstr("gzip"));
  EXPECT_FALSE(std::filesystem::exists("ran"));
}

#ifndef __SANITIZE_ADDRESS__
TEST_F(Cli, ALocalCommandLoadsNeitherGrpcNorTheCppRuntime) {
  EXPECT_THAT(shell("LD_TRACE_LOADED_OBJECTS=1 convene").out,
              AllOf(HasSubstr("libc.so"), Not(ContainsRegex("grpc|protobuf|libstdc|libconvene"))));
}
#endif

}  // namespace
}  // namespace convene::test
