// The standard input of `go`.

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliEveryRoute, GoPassesOnInputThatIsRedirectedForIt) {
  create("g");
  write_file("in", "file\n");
  const Outcome outcome = shell(R"(
    convene go g -- cat <in >1
    echo pipe | convene go g -- cat >2
    convene go g -- cat <<<text >3
    timeout 60 convene go g -- cat <in >4
    dash -c 'convene go g -- cat <in >5; true'
    convene wait g; cat 1 2 3 4 5)");
  EXPECT_EQ(outcome.out, "file\npipe\ntext\nfile\nfile\n") << outcome.err;
}

TEST_F(Cli, AReadingLoopAroundGoStartsEveryJob) {
  create("g");
  write_file("list", "a\nb\nc\n");
  for (const std::string shell_name : {"bash", "dash"}) {
    const std::string loop = "while read -r x; do convene go g -- sh -c 'cat; echo $0' $x; done";
    for (const std::string& script : {loop + " <list", "cat list | " + loop}) {
      const Outcome outcome = run({shell_name, "-c", "(" + script + "; convene wait g) | sort"});
      EXPECT_EQ(outcome.out, "a\nb\nc\n") << shell_name << ": " << script;
    }
  }
}

TEST_F(Cli, InputThatGoSharesWithItsCallerIsNeverReadAsEmpty) {
  create("g");
  for (const std::string reader : {"cat", "cat /dev/stdin"}) {
    const Outcome outcome = shell("echo data | { convene go g -- " + reader + "; convene wait g || cat; }");
    EXPECT_EQ(outcome.out, "data\n");
    EXPECT_THAT(outcome.err, HasSubstr("add --stdin"));
    EXPECT_TRUE(exits(0, {"clear", "g"}));
  }
}

TEST_P(CliEveryRoute, StdinPassesOnAnyInput) {
  create("g");
  EXPECT_EQ(shell("printf 'a\\nb\\n' | { read -r; convene go g --stdin -- cat; convene wait g; }").out,
            "b\n");
}

}  // namespace
}  // namespace convene::test
