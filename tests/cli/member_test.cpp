// Members by name.

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliEveryRoute, MembersAreMissingEverywhereUntilTheyCome) {
  ASSERT_TRUE(exits(0, {"create", "boot", "--member", "db", "--member", "a,b", "--count", "1"}));
  ASSERT_TRUE(exits(0, {"expect", "boot", "web"}));
  EXPECT_THAT(look("boot")["missing"].get<Words>(), testing::UnorderedElementsAre("db", "a,b", "web"));
  EXPECT_TRUE(exits(0, {"run", "boot", "--label", "db", "--", "true"}));
  EXPECT_TRUE(exits(0, {"go", "boot", "--label", "a,b", "--", "true"}));
  await_field("boot", "count", 2);

  EXPECT_THAT(call({"ls"}).out, HasSubstr("missing \"web\", 1 unclaimed\n"));
  const std::string report = "1 unit that nobody has claimed\nMissing:\n  \"web\"\n";
  EXPECT_THAT(call({"status", "boot"}).out, HasSubstr(report));
  EXPECT_TRUE(exits(124, {"wait", "boot", "--timeout", "0"}, {report}));

  EXPECT_TRUE(exits(1, {"run", "boot", "--label", "wbe", "--", "false"}));
  EXPECT_TRUE(exits(4, {"run", "boot", "--label", "wbe", "--", "touch", "ran"}, {"\"web\""}));
  EXPECT_TRUE(exits(4, {"done", "boot"}));
  EXPECT_TRUE(exits(1, {"wait", "boot", "--fail-fast"}, {"Missing:\n  \"web\"", "1 unit never ran"}));
  EXPECT_FALSE(std::filesystem::exists("ran"));
}

TEST_P(CliEveryRoute, ABadMemberIsRefusedAndChangesNothing) {
  EXPECT_TRUE(exits(2, {"create", "boot", "--member", "db", "--member", "db"}, {"twice"}));
  EXPECT_TRUE(exits(2, {"create", "boot", "--member", ""}, {"empty"}));
  EXPECT_TRUE(exits(2, {"create", "boot", "--member", std::string(129, 'x')}, {"129"}));
  ASSERT_TRUE(exits(0, {"create", "boot", "--member", "db"}));
  EXPECT_TRUE(exits(2, {"expect", "boot", "db"}, {"twice"}));
  EXPECT_EQ(look("boot")["count"], 1);
}

TEST_P(CliEveryRoute, RunWithStartNeedsNoCount) {
  create("g");
  EXPECT_THAT(call({"run", "g", "--start", "--", "convene", "status", "g"}).out, HasSubstr("1 running"));
  EXPECT_TRUE(exits(0, {"wait", "g", "--timeout", "0"}));
}

}  // namespace
}  // namespace convene::test
