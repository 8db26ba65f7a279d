// What only a gRPC caller sees of replacements, and what the daemon logs of failures.

#include "tests/daemon/fixture.hpp"
#include "tests/support/deployment.hpp"

namespace convene::test {
namespace {

class Replacing : public testing::TestWithParam<Route> {
 protected:
  Replacing() { client.create_barrier("name: 'p' members: ['a', 'b'] replace_within { seconds: 600 }"); }

  static std::string place(const std::string& label) {
    return "name: 'p' ttl { seconds: 600 }" + field("label", label);
  }
  std::string join(const std::string& label) { return field("lease", client.join(place(label))->lease()); }
  bool logs(const std::string& text) {
    return eventually([&] { return deployment.daemon().log().find(text) != std::string::npos; });
  }

  Deployment deployment{GetParam()};
  Client client{deployment.address()};
};

TEST_P(Replacing, TheAnswerShowsThatTheOptionWasUnderstood) {
  const std::string create = "name: 'g' request_id: 'c' replace_within { seconds: 5 }";
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_EQ(client.create(create)->replace_within().seconds(), 5);
  EXPECT_VERDICT("invalid_argument", client.create("name: 'g' request_id: 'c'"));
  EXPECT_FALSE(client.create("name: 'h'")->has_replace_within());
  EXPECT_VERDICT("invalid_argument",
                 client.create_barrier("name: 'q' parties: 1 process_age { seconds: -1 }"));
  EXPECT_VERDICT("not_found", client.get("name: 'q'"));
}

TEST_P(Replacing, ARepeatedJoinGetsItsFirstPhaseAlsoAfterARestart) {
  const std::string a = join("a");
  for (const char* phase : {"phase: 0", "phase: 1"}) {
    client.finish(join("b") + "error: 'broke'");
    const std::string b = join("b");
    client.arrive(a + phase + " timeout {}");
    EXPECT_VERDICT("OK", client.arrive(b + phase));
    client.finish(b + "error: 'broke'");
  }
  const auto first = client.join(place("b") + "request_id: 'j'");
  EXPECT_EQ(first->phase(), 2);
  EXPECT_EQ(first->replacements(), 3);
  client.arrive(field("lease", first->lease()) + "phase: 2 timeout {}");
  EXPECT_EQ(client.arrive(a + "phase: 2")->replacements(), 4);
  deployment.daemon().restart();
  EXPECT_EQ(Client(deployment.address()).join(place("b") + "request_id: 'j'")->SerializeAsString(),
            first->SerializeAsString());
}

TEST_P(Replacing, AMemberThatWasReplacedIsNotToldOfItsReplacementsPhase) {
  const std::string a = join("a");
  const std::string old = join("b");
  auto blocked = client.begin(&Client::arrive, old);
  ASSERT_TRUE(eventually([&] { return client.get("name: 'p'")->waiters() == 1; }));
  client.finish(old + "error: 'broke'");
  const grpc::Status timeout = client.arrive(a + "timeout {}").status;
  EXPECT_THAT(timeout.error_message(), HasSubstr("broke, and has no replacement yet"));
  EXPECT_EQ(wire::outstanding_of(timeout).value().vacancies.at(0).label, "b");
  EXPECT_VERDICT("OK", client.arrive(join("b")));
  EXPECT_VERDICT("lease_expired", blocked.get());
  EXPECT_VERDICT("lease_expired", client.arrive(old));
  EXPECT_VERDICT("OK", client.arrive(a));
}

TEST_P(Replacing, AJoinUnderAHeldNameWaitsUntilTheLeaseEndsOrIsRenewed) {
  const std::string lease = client.join(place("a"))->lease();
  EXPECT_VERDICT("timeout", client.join(place("a") + "timeout { nanos: 300000000 }"));
  auto refused = client.begin(&Client::join, place("a"));
  EXPECT_TRUE(eventually([&] {
    client.renew(field("leases", lease));
    return refused.wait_for(100ms) == std::future_status::ready;
  }));
  EXPECT_VERDICT("nothing_to_claim", refused.get());
  auto granted = client.begin(&Client::join, place("a"));
  EXPECT_EQ(granted.wait_for(100ms), std::future_status::timeout);
  client.finish(field("lease", lease) + "error: 'broke'");
  EXPECT_VERDICT("OK", granted.get());
}

TEST_P(Replacing, AVacancyIsLoggedAndLapsesThoughTheDaemonRestarts) {
  client.create("name: 'g' members: 'a' replace_within { seconds: 1 }");
  client.finish(field("lease", client.claim("name: 'g' label: 'a'")->lease()) + "error: 'broke'");
  EXPECT_TRUE(logs("\"g\": \"a\" (unix) failed: broke"));
  deployment.daemon().restart();
  EXPECT_THAT(Client(deployment.address()).wait("name: 'g'").status.error_message(), HasSubstr("broke"));
}

TEST_P(Replacing, TheLogNamesWhoRemovedAnObject) {
  client.remove("name: 'p'");
  EXPECT_TRUE(logs("\"p\": it was removed by the caller at unix"));
}

INSTANTIATE_TEST_SUITE_P(, Replacing, testing::ValuesIn(remote_routes), route_name);

}  // namespace
}  // namespace convene::test
