// Two teams share one daemon, each with a certificate of its own.

#include <convene/v1/value.pb.h>
#include <grpcpp/generic/generic_stub.h>

#include "tests/daemon/fixture.hpp"
#include "tests/support/deployment.hpp"
#include "tests/support/network.hpp"

namespace convene::test {
namespace {

using google::protobuf::MethodDescriptor;
using testing::ContainsRegex;
using testing::ElementsAre;
using Words = std::vector<std::string>;

const std::string rules_of_both = R"(
[access.red]
remove = ["red."]
read = ["common."]

[access.blue]
use = ["blue.", "common."]
)";

std::vector<const MethodDescriptor*> all_methods() {
  std::vector<const MethodDescriptor*> methods;
  for (const auto* file : {v1::CreateRequest::descriptor()->file(), v1::JoinRequest::descriptor()->file(),
                           v1::AcquireRequest::descriptor()->file(), v1::ResizeRequest::descriptor()->file(),
                           v1::SignalRequest::descriptor()->file()}) {
    for (int i = 0; i < file->service(0)->method_count(); ++i) methods.push_back(file->service(0)->method(i));
  }
  return methods;
}

grpc::Status call_by_descriptor(const Client& client, const MethodDescriptor& method,
                                const std::string& text) {
  const std::unique_ptr<google::protobuf::Message> request(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(method.input_type())->New());
  parse(text, *request);
  const grpc::Slice bytes(request->SerializeAsString());
  const grpc::ByteBuffer sent(&bytes, 1);
  grpc::ByteBuffer received;
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + patience);
  std::promise<grpc::Status> status;
  grpc::GenericStub(client.channel)
      .UnaryCall(&context,
                 '/' + std::string(method.service()->full_name()) + '/' + std::string(method.name()), {},
                 &sent, &received, [&](const grpc::Status& ended) { status.set_value(ended); });
  return status.get_future().get();
}

class TwoTeams : public testing::TestWithParam<Route> {
 protected:
  Words arguments() {
    write_file(settings, rules_of_both);
    return {"--config",       settings,    "--listen", "127.0.0.1:0", "--tls-cert",
            host.certificate, "--tls-key", host.key,   "--tls-ca",    host.authority};
  }

  Client client_of(const std::string& team) {
    const Certificates own = issue_certificate(files.path(), team, "127.0.0.1");
    return Client(
        deployment.daemon().tcp_address(), {},
        grpc::SslCredentials({read_file(own.authority), read_file(own.key), read_file(own.certificate)}));
  }

  testing::AssertionResult logs(const std::string& pattern) {
    if (eventually([&] { return testing::Value(deployment.daemon().log(), ContainsRegex(pattern)); }))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << deployment.daemon().log();
  }

  void reload(const std::string& rules) {
    write_file(settings, rules);
    deployment.daemon().process().signal(SIGHUP);
  }

  TempDir files;
  std::string settings = files / "settings";
  Certificates host = make_certificates(files.path(), "127.0.0.1");
  Deployment deployment{GetParam(), arguments()};
  Client red = client_of("red");
  Client blue = client_of("blue");
};

INSTANTIATE_TEST_SUITE_P(, TwoTeams, testing::ValuesIn(remote_routes), route_name);

TEST_P(TwoTeams, EveryCallThatNamesAnObjectOrALeaseOfTheOtherIsRefused) {
  ASSERT_VERDICT("OK", red.create("name: 'red.g'"));
  const std::string lease = red.start("name: 'red.g' ttl { seconds: 600 }")->lease();
  Words open_to_all;
  for (const MethodDescriptor* method : all_methods()) {
    std::string request;
    for (const std::string key : {"name", "lease", "leases"}) {
      if (method->input_type()->FindFieldByName(key) != nullptr)
        request = field(key, key == "name" ? "red.g" : lease);
    }
    if (request.empty()) open_to_all.emplace_back(method->name());
    EXPECT_EQ(verdict(call_by_descriptor(blue, *method, request)),
              request.empty() ? "OK" : "permission_denied")
        << method->name();
  }
  EXPECT_THAT(open_to_all, testing::UnorderedElementsAre("ListObjects", "GetStore"));
  EXPECT_VERDICT("OK", red.finish(field("lease", lease)));
  EXPECT_TRUE(logs(R"("red.g": Finish was refused to the caller at 127.0.0.1:[0-9]+ as blue)"));
}

TEST_P(TwoTeams, EachRightIncludesThoseBeforeItAndNoMore) {
  EXPECT_VERDICT("permission_denied", red.create("name: 'common.g'"));
  EXPECT_VERDICT("OK", blue.create("name: 'common.g'"));
  EXPECT_VERDICT("OK", blue.get("name: 'common.g'"));
  EXPECT_VERDICT("OK", red.get("name: 'common.g'"));
  const auto refused = blue.remove("name: 'common.g'");
  EXPECT_VERDICT("permission_denied", refused);
  EXPECT_THAT(refused.status.error_message(), HasSubstr("\"blue\" may not remove"));
  EXPECT_VERDICT("permission_denied", blue.create(""));
  EXPECT_VERDICT("permission_denied", client_of("green").get("name: 'common.g'"));
  EXPECT_VERDICT("OK", Client(deployment.address()).remove("name: 'common.g'"));
}

TEST_P(TwoTeams, AListingShowsNoNameOfTheOtherInItsPagesOrTokens) {
  Client owner(deployment.address());
  for (const char* name : {"a", "blue.1", "blue.2", "blue.3", "common.1", "d", "e", "red.", "red.1", "z"})
    ASSERT_VERDICT("OK", owner.create(field("name", name)));
  for (const int size : {1, 2, 3, 100}) {
    Words names;
    std::string token;
    for (int pages = 0; pages < 20 && (pages == 0 || !token.empty()); ++pages) {
      const auto page = red.list("page_size: " + std::to_string(size) + field("page_token", token));
      ASSERT_VERDICT("OK", page);
      for (const auto& object : page->objects()) names.push_back(object.name());
      token = page->next_page_token();
      EXPECT_THAT(token, testing::MatchesRegex("((common|red)\\..*)?"));
    }
    EXPECT_THAT(names, ElementsAre("common.1", "red.", "red.1")) << size;
  }
  EXPECT_THAT(client_of("green").list("")->objects(), testing::IsEmpty());
}

TEST_P(TwoTeams, ReportsAndTheLogNameTheCertificate) {
  red.create("name: 'red.g'");
  red.finish(field("lease", red.start("name: 'red.g'")->lease()) + "error: 'broke'");
  EXPECT_THAT(red.clear("name: 'red.g'")->failures().at(0).address(), testing::EndsWith(" as red"));
  EXPECT_VERDICT("OK", red.remove("name: 'red.g'"));
  EXPECT_TRUE(logs(R"("red.g": its failures were cleared by the caller at [0-9.:]+ as red)"));
  EXPECT_TRUE(logs(R"("red.g": it was removed by the caller at [0-9.:]+ as red)"));
}

TEST_P(TwoTeams, SighupReadsTheRulesAgainAndKeepsTheOldIfTheNewAreWrongOrMissing) {
  reload("[access.blue]\nuse = ['red.']\nwrite = ['']\n");
  EXPECT_TRUE(logs("old access rules stay in use: .*line 3"));
  reload("");
  EXPECT_TRUE(logs("old access rules stay in use: there are none"));
  EXPECT_VERDICT("permission_denied", blue.create("name: 'red.g'"));
  reload("[access.blue]\nuse = ['red.']\n");
  EXPECT_TRUE(logs("read the access rules again"));
  EXPECT_VERDICT("OK", blue.create("name: 'red.g'"));
  EXPECT_VERDICT("permission_denied", red.get("name: 'red.g'"));
}

TEST(AccessRules, AWrongOneIsRefusedAtStartWithItsLine) {
  const TempDir directory;
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[access.red]\nwrite = ['a']", "line 2: \"write\" is no right"},
      {"[access.red]\nuse = 'a'", "line 2: a right takes a list"},
      {"[access.red]\nuse = [\n1]", "line 3: a prefix is text"},
      {"[access.red]\nuse = ['a*']", "line 2: a prefix is no pattern"},
      {"[access.red]\nuse = ['a/b']", "line 2: no name begins"},
      {"[access]\nuse = ['a']", "line 2: this names no identity"},
      {"[access.red.example]\nuse = ['a']", "line 1: \"example\" is no right"},
      {"[access]", "line 1: this is no rule"},
      {"listen = '127.0.0.1:0'\ninsecure = true\n[access.red]\nuse = ['a']", "need certificates"}};
  for (const auto& [text, cause] : cases) {
    write_file(directory / ".settings", text);
    const Outcome outcome =
        run({daemon_program(), "--dir", directory.path(), "--config", directory / ".settings"});
    EXPECT_EQ(outcome.status, 2) << text;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace convene::test
