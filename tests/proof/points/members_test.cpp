#include <gmock/gmock.h>

#include "client/local/access.hpp"
#include "shm/kinds/group.hpp"
#include "tests/proof/points/groups.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

using testing::ElementsAre;

using Names = std::vector<std::string>;

TEST(MemberPoints, ANameAppearsWithAllItsMembersOrNotAtAll) {
  at_every_point([](Stage& stage) {
    const Names theirs{"db", "web"};
    const Names ours{"cache"};
    const test::Scratch<bool> made;
    stage.cast([&] {
      std::optional<WaitGroup> group;
      mark();
      *made = succeeds_or(Errc::already_exists,
                          [&] { group = WaitGroup::create("g", theirs, {.linger = forever}); });
      mark();
    });
    stage.interrupt();
    std::optional<WaitGroup> opened;
    const bool is_ours =
        succeeds_or(Errc::wrong_kind, [&] { opened = WaitGroup::open_or_create("g", ours); });
    const auto group = is_ours ? std::move(*opened) : WaitGroup::open_or_create("g", theirs);
    const Names found = group.status().missing;
    EXPECT_THAT(found, testing::AnyOf(theirs, stage.finished() ? theirs : ours));
    stage.resume();
    EXPECT_TRUE(*made == (found == theirs) || !stage.finished());
    expect_missing(group, GroupWait(group), found);
  });
}

TEST(MemberPoints, ANameIsExpectedOnceOrNotAtAll) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", Names{"web"});
    const GroupWait wait(group);
    const auto expect = [&] { return succeeds_or(Errc::invalid_argument, [&] { group.expect("db"); }); };
    const test::Scratch<bool> theirs;
    stage.cast([&] {
      mark();
      *theirs = expect();
      mark();
    });
    stage.interrupt();
    const bool ours = expect();
    EXPECT_FALSE(ours && stage.finished());
    churn(group);
    stage.resume();
    EXPECT_TRUE(ours != *theirs || !stage.finished());
    expect_missing(group, wait, {"web", "db"});
  });
}

// The member comes and goes before the victim has finished expecting it.
TEST(MemberPoints, ALateExpecterDoesNotBringAMemberBack) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", 1);
    const GroupWait wait(group);
    stage.cast([&] {
      mark();
      group.expect("db");
      mark();
    });
    stage.interrupt();
    const bool expected = group.status().count == 2;
    EXPECT_TRUE(expected || !stage.finished());
    group.start("db").done();
    churn(group);
    stage.resume();
    group.done();
    expect_missing(group, wait, expected || stage.killed() ? Names{} : Names{"db"});
  });
}

// With `again`, the name is then expected anew, in the slot that the victim may have found it in.
void claim_by_name(Stage& stage, bool again) {
  const auto group = WaitGroup::create("g", Names{"db", "web"});
  const GroupWait wait(group);
  const test::Scratch<bool> theirs;
  stage.cast([&] {
    Task task;
    mark();
    *theirs = succeeds_or(Errc::nothing_to_claim, [&] { task = group.claim("db"); });
    mark();
    task.done();
  });
  stage.interrupt();
  const bool ours = group.status().missing.size() == 2;
  if (ours) group.claim("db").done();
  if (!ours && !stage.killed()) {
    EXPECT_ERRC(nothing_to_claim, group.claim("db"));
  }
  EXPECT_FALSE(ours && stage.finished());
  if (again) group.expect("db");
  churn(group);
  stage.resume();
  EXPECT_TRUE(*theirs == (again || !ours) || stage.killed());
  const std::vector<Failure> failures = group.status().failures;
  EXPECT_EQ(failures.size(), stage.killed() && !ours ? 1U : 0U);
  expect_lost(failures, stage.pid(), "db");
  expect_missing(group, wait, again && (stage.killed() || !ours) ? Names{"web", "db"} : Names{"web"});
}

TEST(MemberPoints, AMemberIsTakenOnceAndThenRunsOrIsLost) {
  at_every_point([](Stage& stage) { claim_by_name(stage, false); });
}

TEST(MemberPoints, ALateClaimTakesOneMemberOfAReusedName) {
  at_every_point([](Stage& stage) { claim_by_name(stage, true); });
}

// What the daemon does for a remote worker.
TEST(MemberPoints, AReceiptTellsWhetherALeaseTookItsMember) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", Names{"db", "web"});
    const GroupWait wait(group);
    auto& daemon = detail::object_of<shm::Group>(group);
    const test::Scratch<shm::Effect> noted;
    stage.cast([&] {
      const shm::NewTask task{.source = shm::Source::claim, .label = "db", .lease = {{"there", 1s}}};
      const shm::BeforeSwap note = [&](const shm::Effect& effect) { *noted = effect; };
      mark();
      static_cast<void>(daemon.try_begin(task, note));
      mark();
    });
    stage.interrupt();
    churn(group);
    stage.resume();
    if (noted->version == 0 || !daemon.took_effect(noted->version)) {
      EXPECT_FALSE(stage.finished());
      return expect_missing(group, wait, {"db", "web"});
    }
    EXPECT_TRUE(daemon.renew(noted->lease()));
    EXPECT_THAT(group.status().missing, ElementsAre("web"));
    pass(1s + a_while);
    EXPECT_THAT(group.status().failures, ElementsAre(Failure{0, "db", "its lease ran out", true, "there"}));
    expect_missing(group, wait, {"web"});
  });
}

}  // namespace
}  // namespace convene::proof
