#include "tests/daemon/fixture.hpp"

namespace convene::test {
namespace {

using DaemonCalls = Served;

TEST_F(DaemonCalls, RemoteAndLocalCallersShareAGroup) {
  EXPECT_EQ(client.create("name: 'g' count: 2")->name(), "g");
  const auto group = WaitGroup::open("g");
  group.add(3);
  EXPECT_EQ(client.add("name: 'g' delta: -2")->count(), 3);
  EXPECT_EQ(client.done("name: 'g'")->count(), 2);
  EXPECT_EQ(group.status().count, 2);
  EXPECT_EQ(group.status().linger, 24h);
}

TEST_F(DaemonCalls, CreatePicksNamesAndJoinsOnlyIfAsked) {
  EXPECT_NE(client.create("")->name(), client.create("")->name());
  client.create("name: 'g' count: 2");
  EXPECT_VERDICT("already_exists", client.create("name: 'g'"));
  EXPECT_VERDICT("OK", client.create("name: 'g' count: 9 exist_ok: true"));
  EXPECT_EQ(status("g").count, 2);
}

TEST_F(DaemonCalls, BadInputIsRefusedWithItsCauseAndChangesNothing) {
  client.create("name: 'g' count: 1");
  const auto mutex = Mutex::create("m");
  for (const char* name : {"", "../g", ".convened.receipts", "a\\nb"}) {
    EXPECT_VERDICT("invalid_argument", client.done(field("name", name))) << name;
    EXPECT_VERDICT("invalid_argument", client.remove(field("name", name))) << name;
  }
  EXPECT_VERDICT("invalid_argument", client.create("name: '../out'"));
  EXPECT_VERDICT("invalid_argument", client.create("count: -1"));
  EXPECT_VERDICT("limit_reached", client.create("count: 2147483648"));
  EXPECT_VERDICT("invalid_argument", client.create("linger { seconds: -1 }"));
  EXPECT_VERDICT("invalid_argument", client.done("name: 'g'" + field("request_id", std::string(129, 'x'))));
  EXPECT_VERDICT("invalid_argument", client.start("name: 'g' ttl { seconds: 86401 }"));
  EXPECT_VERDICT("invalid_argument", client.wait("name: 'g' timeout { nanos: -1 }"));
  EXPECT_VERDICT("invalid_argument", client.finish("lease: 'nonsense'"));
  EXPECT_VERDICT("invalid_argument", client.renew("leases: '1/1/1/../g'"));
  EXPECT_VERDICT("negative_count", client.add("name: 'g' delta: -9223372036854775808"));
  EXPECT_VERDICT("limit_reached", client.add("name: 'g' delta: 9223372036854775807"));
  EXPECT_VERDICT("not_found", client.done("name: 'typo'"));
  EXPECT_VERDICT("not_found", client.wait("name: 'typo'"));
  EXPECT_VERDICT("wrong_kind", client.done("name: 'm'"));
  EXPECT_VERDICT("wrong_kind", client.wait("name: 'm'"));
  EXPECT_VERDICT("wrong_kind", client.create("name: 'm' exist_ok: true"));
  EXPECT_EQ(client.add("name: 'g' delta: -2").status.error_code(), grpc::FAILED_PRECONDITION);
  EXPECT_EQ(status("g").count, 1);
  EXPECT_THAT(directory.files(), testing::ElementsAre("g", "m"));
}

TEST_F(DaemonCalls, ARepeatGetsTheFirstAnswerAlsoAfterARestart) {
  const std::string name = client.create("count: 5 request_id: 'c'")->name();
  const std::string group = field("name", name);
  EXPECT_EQ(client.done(group + "request_id: 'd'")->count(), 4);
  const std::string lease = client.claim(group + "request_id: 's' label: 'w' ttl { seconds: 600 }")->lease();
  client.finish(field("lease", lease) + "error: 'broke'");
  EXPECT_EQ(client.clear(group + "request_id: 'x'")->failures_size(), 1);
  for (int life = 0; life < 2; ++life, restart()) {
    EXPECT_EQ(client.create("count: 5 request_id: 'c'")->name(), name);
    EXPECT_EQ(client.done(group + "request_id: 'd'")->count(), 4);
    EXPECT_EQ(client.claim(group + "request_id: 's' label: 'w' ttl { seconds: 600 }")->lease(), lease);
    EXPECT_VERDICT("OK", client.finish(field("lease", lease) + "error: 'broke'"));
    EXPECT_EQ(client.clear(group + "request_id: 'x'")->failures().at(0).reason(), "broke");
    EXPECT_EQ(status(name).count, 3);
    EXPECT_EQ(status(name).failure_count, 0);
  }
}

TEST_F(DaemonCalls, ARequestIdServesOneCallOfOneGroup) {
  client.create("name: 'a' count: 5 request_id: 'made'");
  client.create("name: 'b' count: 9");
  client.create("count: 1 request_id: 'unnamed'");
  client.add("name: 'a' delta: 1 request_id: 'id'");
  EXPECT_VERDICT("invalid_argument", client.add("name: 'a' delta: 2 request_id: 'id'"));
  EXPECT_VERDICT("invalid_argument", client.wait("name: 'a' request_id: 'id'"));
  EXPECT_VERDICT("invalid_argument", client.done("name: 'a' request_id: 'made'"));
  EXPECT_VERDICT("invalid_argument", client.create("count: 2 request_id: 'unnamed'"));
  EXPECT_EQ(client.add("name: 'b' delta: 1 request_id: 'id'")->count(), 10);
  remove("a");
  client.create("name: 'a'");
  EXPECT_EQ(client.add("name: 'a' delta: 1 request_id: 'id'")->count(), 1);
}

TEST_F(DaemonCalls, ARefusedCallIsJudgedAfresh) {
  client.create("name: 'g'");
  EXPECT_VERDICT("nothing_to_claim", client.claim("name: 'g' request_id: 'id'"));
  client.add("name: 'g' delta: 1");
  EXPECT_VERDICT("OK", client.claim("name: 'g' request_id: 'id'"));
}

TEST_F(DaemonCalls, ARepeatedRemoveSparesTheNextObjectOfThatName) {
  client.create("name: 'g'");
  EXPECT_VERDICT("OK", client.remove("name: 'g' request_id: 'id'"));
  EXPECT_VERDICT("not_found", client.remove("name: 'g'"));
  client.create("name: 'g'");
  EXPECT_VERDICT("OK", client.remove("name: 'g' request_id: 'id'"));
  EXPECT_VERDICT("OK", client.get("name: 'g'"));
}

TEST_F(DaemonCalls, ALeaseThatRunsOutIsADeathAndALateFinishChangesNothing) {
  client.create("name: 'g' count: 1");
  const std::string lease = client.start("name: 'g' label: 'slow' ttl { nanos: 50000000 }")->lease();
  const auto failures =
      failures_of([&] { wire::throw_status(client.wait("name: 'g' fail_fast: true").status, "g"); });
  ASSERT_EQ(failures.size(), 1U);
  EXPECT_EQ(failures[0].label, "slow");
  EXPECT_EQ(failures[0].address, "unix");
  EXPECT_TRUE(failures[0].lost);
  EXPECT_VERDICT("lease_expired", client.finish(field("lease", lease)));
  EXPECT_THAT(client.renew(field("leases", lease))->expired(), testing::ElementsAre(lease));
  EXPECT_EQ(status("g").count, 1);
  EXPECT_TRUE(logs("\"g\": \"slow\" (unix) let its lease run out"));
}

TEST_F(DaemonCalls, RenewNamesOnlyTheLeasesThatHaveEnded) {
  client.create("name: 'a'");
  client.create("name: 'b'");
  EXPECT_EQ(client.start("name: 'b'")->ttl().seconds(), 10);
  const std::string alive = client.start("name: 'a' ttl { seconds: 600 }")->lease();
  const std::string orphan = client.start("name: 'b' ttl { seconds: 600 }")->lease();
  remove("b");
  client.create("name: 'b'");
  client.start("name: 'b'");
  client.start("name: 'b'");
  EXPECT_THAT(client.renew(field("leases", alive) + field("leases", orphan))->expired(),
              testing::ElementsAre(orphan));
  EXPECT_VERDICT("lease_expired", client.finish(field("lease", orphan)));
}

TEST_F(DaemonCalls, ALeaseKeepsItsGroupAliveAndTheLastFinishCanBeRepeated) {
  std::optional group = WaitGroup::create("g");
  const std::string lease = client.start("name: 'g' ttl { seconds: 600 }")->lease();
  group.reset();
  EXPECT_EQ(status("g").count, 1);
  EXPECT_VERDICT("OK", client.finish(field("lease", lease)));
  EXPECT_TRUE(eventually([&] { return directory.files().empty(); }));
  EXPECT_VERDICT("OK", client.finish(field("lease", lease)));
}

TEST_F(DaemonCalls, LongTextIsCutAndStaysTextInTheLog) {
  client.create("name: 'g'");
  client.start("name: 'g' ttl { nanos: 1 }" + field("label", "\\x1b[2J\\n" + std::string(500, 'x')));
  EXPECT_TRUE(logs("\"\\x1b[2J\\x0axxx"));
  EXPECT_EQ(status("g").failures.at(0).label.size(), max_label_bytes);
}

TEST_F(DaemonCalls, ManyLongFailuresFitAnyClientAndReachInFullOneThatAsks) {
  const auto group = WaitGroup::create("g");
  std::string text;
  for (int letter = 0; letter < 200; ++letter) text += "é";
  for (int task = 0; task < 70; ++task) group.start(text).fail(text);
  const auto failures_seen_by = [](Client& caller) {
    return failures_of([&] { wire::throw_status(caller.wait("name: 'g'").status, "g"); }).size();
  };
  EXPECT_GE(failures_seen_by(client), 1U);
  grpc::ChannelArguments roomy;
  roomy.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 128 << 10);
  Client asking(daemon.address(), roomy);
  asking.status_bytes = std::to_string(128 << 10);
  EXPECT_EQ(failures_seen_by(asking), 64U);
}

TEST_F(DaemonCalls, ObjectsOfEveryKindAreListedInPagesInspectedAndRemoved) {
  const auto cond = Cond::create("cond");
  const auto mutex = Mutex::create("mutex");
  const auto value = Shared<int>::create("value", 1);
  write_file(directory / "foreign", "not a segment");
  for (const char* name : {"z", "a", "é"}) client.create(field("name", name));
  std::vector<std::string> names;
  std::string token;
  for (int pages = 0; pages == 0 || (!token.empty() && pages < 10); ++pages) {
    const auto page = client.list("page_size: 2" + field("page_token", token));
    EXPECT_LE(page->objects_size(), 2);
    for (const v1::Object& object : page->objects()) names.push_back(object.name());
    token = page->next_page_token();
    if (pages == 1) restart();
  }
  EXPECT_THAT(names, testing::ElementsAre("a", "cond", "mutex", "value", "z", "é"));
  EXPECT_VERDICT("invalid_argument", client.list("page_size: -1"));
  EXPECT_EQ(client.get("name: 'value'")->kind(), v1::KIND_SHARED);
  EXPECT_VERDICT("corrupt", client.get("name: 'foreign'"));
  EXPECT_VERDICT("corrupt", client.remove("name: 'foreign'"));
  EXPECT_VERDICT("OK", client.remove("name: 'cond'"));
  EXPECT_ERRC(removed, cond.signal());
}

struct DaemonLimits : Served {
  DaemonLimits() : Served({"--max-objects", "2", "--max-waits", "1"}) {}
};

TEST_F(DaemonLimits, ObjectsBeyondTheLimitAreRefusedWithItsFigure) {
  client.create("name: 'a' request_id: 'id'");
  client.create("name: 'b'");
  EXPECT_THAT(client.create("name: 'c'").status.error_message(), HasSubstr("limit of 2 objects"));
  EXPECT_VERDICT("OK", client.create("name: 'a' request_id: 'id'"));
  EXPECT_VERDICT("OK", client.create("name: 'b' exist_ok: true"));
  client.remove("name: 'a'");
  EXPECT_TRUE(eventually([&] { return client.create("name: 'c'").status.ok(); }));
}

TEST_F(DaemonLimits, WaitsBeyondTheLimitAreRefusedWithItsFigure) {
  client.create("name: 'g' count: 1");
  auto first = client.begin_wait("name: 'g'");
  ASSERT_TRUE(has_waiters("g", 1));
  EXPECT_THAT(client.wait("name: 'g'").status.error_message(), HasSubstr("limit of 1 waits"));
  client.done("name: 'g'");
  EXPECT_VERDICT("OK", first.get());
  EXPECT_TRUE(eventually([&] { return client.wait("name: 'g'").status.ok(); }));
}

}  // namespace
}  // namespace convene::test
