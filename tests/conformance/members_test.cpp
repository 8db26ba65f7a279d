// A WaitGroup's members by name.

#include "tests/conformance/groups.hpp"

namespace convene::test::conformance {

TEST_P(Groups, EachMemberIsAnUnclaimedUnitFromTheStart) {
  auto seen = std::async(std::launch::async, [&] { return open(patience).status(); });
  const auto group = WaitGroup::create("group", {"db", "cache", "web"}, options);
  const Status first = seen.get();
  EXPECT_EQ(first.count, 3);
  EXPECT_EQ(first.unclaimed, 3);
  EXPECT_THAT(first.missing, UnorderedElementsAre("db", "cache", "web"));
  group.expect("queue");
  EXPECT_EQ(group.status().count, 4);
  EXPECT_ERRC(wrong_kind, WaitGroup::open_or_create("group", {"other", "names"}, options));
  EXPECT_THAT(WaitGroup::open_or_create("group", {"web", "db", "cache"}, options).status().missing,
              UnorderedElementsAre("db", "cache", "web", "queue"));
}

TEST_P(Groups, AMemberIsTakenByWhicheverCallBeginsATaskUnderItsName) {
  const auto group = WaitGroup::create("group", {"claim", "start", "try", "go"}, options);
  auto waiter = blocked_on(group);
  auto claimed = group.claim("claim");
  auto started = group.start("start");
  auto tried = group.try_start("try").value();
  EXPECT_EQ(group.status().count, 4);
  EXPECT_THAT(group.status().missing, ElementsAre("go"));
  for (Task* task : {&claimed, &started, &tried}) task->done();
  EXPECT_TRUE(is_blocked(waiter));
  group.go([] {}, "go");
  EXPECT_TRUE(waiter.get());
  EXPECT_THAT(group.status().missing, IsEmpty());
}

TEST_P(Groups, DoneAndANegativeAddNeverTakeAMember) {
  const auto group = WaitGroup::create("group", {"db", "web"}, options);
  group.add(1);
  EXPECT_ERRC(negative_count, group.add(-2));
  group.done();
  EXPECT_ERRC(negative_count, group.done());
  EXPECT_EQ(group.status().count, 2);
  EXPECT_THAT(group.status().missing, UnorderedElementsAre("db", "web"));
}

TEST_P(Groups, AnyOtherClaimTakesAnAnonymousUnitOrIsToldWhoIsExpected) {
  const auto group = WaitGroup::create("group", {"db", "cache", "web"}, options);
  group.add(2);
  group.claim("db").done();
  group.claim("db").done();
  group.claim("stranger").done();
  for (const char* label : {"db", "stranger", ""}) {
    EXPECT_TRUE(
        throws(Errc::nothing_to_claim, [&] { group.claim(label).done(); }, {"group", "cache", "web"}));
  }
  group.start("stranger").done();
  EXPECT_EQ(group.status().count, 2);
  EXPECT_THAT(group.status().missing, UnorderedElementsAre("cache", "web"));
}

TEST_P(Groups, AMemberThatHasComeCanBeExpectedAgain) {
  const auto group = create();
  for (int round = 0; round < 3; ++round) {
    group.expect("db");
    EXPECT_FALSE(group.wait_for(0s));
    group.claim("db").done();
    EXPECT_TRUE(group.wait_for(patience));
  }
}

TEST_P(Groups, TheReportOfAKilledMemberNamesItAndThoseWhoNeverCame) {
  const auto group = WaitGroup::create("group", {"db", "cache", "web"}, options);
  group.claim("db").done();
  const auto victim = peer("claim", "group", "cache");
  victim->process().kill();
  const TaskFailed report =
      report_of([&] { static_cast<void>(group.wait_for(patience, {.fail_fast = true})); });
  EXPECT_THAT(report.failures(), ElementsAre(death(victim->process().pid(), "cache")));
  EXPECT_EQ(report.unclaimed(), 1);
  EXPECT_THAT(report.missing(), ElementsAre("web"));
  EXPECT_THAT(report.what(), AllOf(HasSubstr("cache"), HasSubstr("web")));
}

TEST_P(Groups, BadMembersAreRefusedWithTheirCauseAndChangeNothing) {
  const auto group = WaitGroup::create("group", std::vector<std::string>{"db"}, options);
  const std::string longest(max_label_bytes, 'x');
  const std::vector<std::pair<std::string, std::string_view>> cases{
      {"db", "twice"}, {"", "empty"}, {longest + "x", "128 bytes"}, {"\xff", "UTF-8"}, {{'a', '\0'}, "NUL"}};
  for (const auto& bad : cases) {
    EXPECT_TRUE(throws(Errc::invalid_argument, [&] { group.expect(bad.first); }, {"group", bad.second}));
    EXPECT_TRUE(throws(Errc::invalid_argument,
                       [&] {
                         WaitGroup::create("other", {"db", bad.first}, options);
                       },
                       {"other", bad.second}));
  }
  EXPECT_ERRC(not_found, WaitGroup::open("other", options));
  group.expect(longest);
  EXPECT_EQ(group.status().count, 2);
  EXPECT_THAT(group.status().missing, UnorderedElementsAre("db", longest));
}

TEST_P(Groups, SixteenThousandMembersFitAndOneMoreIsRefused) {
  std::vector<std::string> members(max_size + 1, std::string(max_label_bytes - 5, 'x'));
  for (std::size_t i = 0; i < members.size(); ++i) members[i] += std::to_string(i);
  EXPECT_ERRC(limit_reached, WaitGroup::create("group", members, options));
  members.pop_back();
  const auto group = WaitGroup::create("group", members, options);
  EXPECT_ERRC(limit_reached, group.expect("one more"));
  group.claim(members.back()).done();
  members.pop_back();
  std::vector<std::string> missing = group.status().missing;
  std::ranges::sort(missing);
  std::ranges::sort(members);
  EXPECT_TRUE(missing == members);
}

}  // namespace convene::test::conformance
