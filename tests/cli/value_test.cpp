// `set` and `get`.

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliEveryRoute, GetPrintsWhatWasSetLast) {
  EXPECT_TRUE(exits(3, {"get", "v"}));
  const std::string longest(4096, 'x');
  for (const std::string& text : Words{longest, "-- two\nlines \xff", "", "short"}) {
    ASSERT_TRUE(exits(0, {"set", "v", "--", text}));
    EXPECT_EQ(call({"get", "v", "--timeout", "0"}).out, text + '\n');
  }
  EXPECT_TRUE(exits(2, {"set", "v", longest + 'x'}, {"4096"}));
  EXPECT_EQ(call({"get", "v", "--wait"}).out, "short\n");
  create("g");
  EXPECT_TRUE(exits(4, {"set", "g", "text"}, {"WaitGroup"}));
  EXPECT_TRUE(exits(4, {"get", "g", "--wait"}, {"WaitGroup"}));
}

TEST_P(CliEveryRoute, GetWaitsForTheNameAndForText) {
  EXPECT_TRUE(exits(124, {"get", "v", "--wait", "--timeout", "20ms"}));
  Program early(convene({"get", "v", "--wait"}));
  ASSERT_TRUE(exits(0, {"set", "v", ""}));
  EXPECT_TRUE(exits(124, {"get", "v", "--wait", "--timeout", "20ms"}));
  ASSERT_TRUE(exits(0, {"set", "v", "here"}));
  EXPECT_EQ(early.process().wait(), 0);
  EXPECT_EQ(early.out(), "here\n");
}

TEST_P(CliOnSharedMemory, TextIsASharedArrayWhoseHolderIsWaitedFor) {
  ASSERT_TRUE(exits(0, {"set", "v", "ours"}));
  const auto guard = Shared<std::array<char, 4096>>::open("v").lock();
  EXPECT_STREQ(guard->data(), "ours");
  EXPECT_TRUE(exits(124, {"get", "v", "--timeout", "20ms"}));
  EXPECT_TRUE(exits(124, {"set", "v", "theirs", "--timeout", "20ms"}));
}

}  // namespace
}  // namespace convene::test
