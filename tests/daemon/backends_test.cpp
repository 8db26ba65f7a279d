// Where the two back ends could differ, they give the same answers.

#include "tests/daemon/fixture.hpp"
#include "tests/support/deployment.hpp"

namespace convene::test {
namespace {

class EitherBackEnd : public testing::TestWithParam<Route> {
 protected:
  void fail_a_task(const std::string& label) {
    client.finish(field("lease", client.start("name: 'g'" + field("label", label))->lease()) +
                  "error: 'broke'");
  }

  static TaskFailed report_in(const grpc::Status& status) {
    try {
      wire::throw_status(status, "g");
    } catch (const TaskFailed& report) {
      return report;
    }
  }

  const std::string uuid = field("request_id", "3f2b8c1e-7a4d-4e9b-a5c6-0d1e2f3a4b5c");
  Deployment deployment{GetParam()};
  Client client{deployment.address()};
};

TEST_P(EitherBackEnd, AnErrorsReasonIsInTheTrailingMetadata) {
  EXPECT_EQ(client.get("name: 'g'").reason, "NOT_FOUND");
  EXPECT_EQ(client.create("name: 'g' count: 1").reason, "");
  EXPECT_EQ(client.wait("name: 'g' timeout {}").reason, "TIMEOUT");
  fail_a_task("broken");
  EXPECT_EQ(client.wait("name: 'g' fail_fast: true").reason, "TASK_FAILED");
}

TEST_P(EitherBackEnd, APermitOrAnEndedLeaseCannotBeAttached) {
  client.create_semaphore("name: 's' slots: 1");
  EXPECT_VERDICT("wrong_kind", client.attach(field("lease", client.acquire("name: 's'")->lease())));
  client.create("name: 'g'");
  const std::string lease = field("lease", client.start("name: 'g'")->lease());
  client.finish(lease);
  EXPECT_VERDICT("lease_expired", client.attach(lease));
}

// A call of Attach that has had its headers. It is cancelled when it is destroyed.
class Attachment {
 public:
  Attachment(const Client& client, const std::string& text) {
    v1::AttachRequest request;
    parse(text, request);
    context_.set_deadline(std::chrono::system_clock::now() + patience);
    call_ = client.groups->AsyncAttach(&context_, request, &queue_);
    call_->ReadInitialMetadata(this);
    await_event();
    call_->Finish(&response_, &status_, this);
  }
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() {
    context_.TryCancel();
    await_event();
    EXPECT_EQ(status_.error_code(), grpc::CANCELLED);
  }

 private:
  void await_event() {
    void* tag = nullptr;
    bool ok = false;
    queue_.Next(&tag, &ok);
  }

  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncResponseReader<v1::AttachResponse>> call_;
  v1::AttachResponse response_;
  grpc::Status status_;
};

TEST_P(EitherBackEnd, OnlyTheEndOfTheLatestAttachEndsTheLease) {
  client.create("name: 'g'");
  const auto start = [&](const std::string& label) {
    return field("lease", client.start("name: 'g' ttl {seconds: 600}" + field("label", label))->lease());
  };
  const std::string lease = start("worker");
  EXPECT_VERDICT("invalid_argument", client.attach(lease + "reconnect_within {seconds: 86401}"));
  std::optional<Attachment> latest(std::in_place, client, lease + "attempt: 2");
  static_cast<void>(Attachment(client, lease + "attempt: 1"));
  // The loss of another lease shows that the daemon has dealt with the earlier end.
  static_cast<void>(Attachment(client, start("marker") + "attempt: 1"));
  EXPECT_VERDICT("task_failed", client.wait("name: 'g' fail_fast: true"));
  EXPECT_EQ(client.get("name: 'g'")->holders().at(0).label(), "worker");
  latest.reset();
  EXPECT_EQ(report_in(client.wait("name: 'g'").status).failure_count(), 2);
}

TEST_P(EitherBackEnd, AResumedWaitSucceedsIfItsOwnRoundDidThoughLaterOnesFailed) {
  client.create("name: 'g' count: 1");
  EXPECT_VERDICT("timeout", client.wait("name: 'g' timeout {}" + uuid));
  client.done("name: 'g'");
  for (int round = 0; round < 3; ++round) {
    client.add("name: 'g' delta: 1");
    EXPECT_VERDICT("timeout", client.wait("name: 'g' timeout {} keep_going: true"));
    fail_a_task("later");
    client.done("name: 'g'");
  }
  EXPECT_VERDICT("OK", client.wait("name: 'g'" + uuid));
  EXPECT_VERDICT("task_failed", client.wait("name: 'g'"));
}

TEST_P(EitherBackEnd, AUuidIsRefusedForADifferentCallAfterTheGroupWasMadeAgain) {
  client.create("name: 'g' count: 1");
  EXPECT_VERDICT("OK", client.done("name: 'g'" + uuid));
  client.remove("name: 'g'");
  client.create("name: 'g'");
  EXPECT_VERDICT("invalid_argument", client.add("name: 'g' delta: 2" + uuid));
  EXPECT_EQ(client.get("name: 'g'")->count(), 0);
}

TEST_P(EitherBackEnd, ARepeatGetsTheSameSlotsAndDoesNotUndoALaterResize) {
  client.create_semaphore("name: 's' slots: 1");
  const std::string grow = "name: 's' size: 4 request_id: 'grow'";
  EXPECT_VERDICT("OK", client.resize(grow));
  const std::string acquire = "name: 's' ttl {seconds: 600}" + uuid;
  const auto granted = client.acquire(acquire + "slots: 3");
  EXPECT_THAT(granted->slots(), testing::ElementsAre(0, 1, 2));
  EXPECT_VERDICT("OK", client.resize("name: 's' size: 2"));
  EXPECT_VERDICT("OK", client.resize(grow));
  EXPECT_EQ(client.get("name: 's'")->size(), 2);
  EXPECT_EQ(client.acquire(acquire + "slots: 3")->SerializeAsString(), granted->SerializeAsString());
  EXPECT_VERDICT("invalid_argument", client.acquire(acquire + "slots: 2"));
}

TEST_P(EitherBackEnd, OnlyWhatHasSlotsOrALimitIsResized) {
  client.create_semaphore("name: 's' slots: 1");
  client.create_barrier("name: 'b' parties: 2");
  EXPECT_VERDICT("wrong_kind", client.resize("name: 'b' size: 3"));
  EXPECT_VERDICT("wrong_kind", client.resize("name: 's' size: 3 kind: KIND_WAIT_GROUP"));
  EXPECT_VERDICT("invalid_argument", client.resize("name: 's' size: 3 kind: 99"));
  EXPECT_VERDICT("invalid_argument", client.resize("name: 's'"));
  EXPECT_VERDICT("not_found", client.resize("name: 'missing' size: 3"));
  EXPECT_EQ(client.get("name: 's'")->size(), 1);
}

TEST_P(EitherBackEnd, ARepeatOfAWaitThatFailedGetsTheSameReport) {
  client.create("name: 'g' count: 2");
  fail_a_task("first");
  const std::string wait = "name: 'g' fail_fast: true" + uuid;
  const grpc::Status first = client.wait(wait).status;
  EXPECT_EQ(report_in(first).unclaimed(), 2);
  fail_a_task("second");
  EXPECT_EQ(client.wait(wait).status.error_details(), first.error_details());
  client.remove("name: 'g'");
  EXPECT_EQ(client.wait(wait).status.error_details(), first.error_details());
}

TEST_P(EitherBackEnd, ShortWaitsGiveUpOnUnclaimedUnitsAsOneLongWaitDoesUnlessToldToKeepGoing) {
  client.create("name: 'g' count: 3");
  auto patient = client.begin_wait("name: 'g' keep_going: true");
  auto plain = client.begin_wait("name: 'g'");
  ASSERT_TRUE(eventually([&] { return client.get("name: 'g'")->waiters() == 2; }));
  const auto before_the_failure = std::chrono::steady_clock::now();
  fail_a_task("bad");
  EXPECT_TRUE(eventually(
      [&] { return client.wait("name: 'g' timeout { nanos: 100000000 }").verdict() == "task_failed"; }));
  EXPECT_GE(std::chrono::steady_clock::now() - before_the_failure, 2s);
  EXPECT_EQ(report_in(plain.get().status).unclaimed(), 3);
  EXPECT_EQ(client.get("name: 'g'")->waiters(), 1);
  client.add("name: 'g' delta: -3");
  EXPECT_EQ(report_in(patient.get().status).unclaimed(), 0);
}

TEST_P(EitherBackEnd, ARepeatedAcquireIsNotGivenASlotThatHasPassedOn) {
  client.create_semaphore("name: 's' slots: 1");
  const std::string unheard = "name: 's' ttl { nanos: 1 }" + uuid;
  EXPECT_VERDICT("OK", client.acquire(unheard));
  const std::string next = "name: 's' ttl { seconds: 600 } request_id: 'next'";
  const std::string lease = client.acquire(next)->lease();
  EXPECT_VERDICT("lease_expired", client.acquire(unheard));
  EXPECT_EQ(client.acquire(next)->lease(), lease);
  client.remove("name: 's'");
  EXPECT_VERDICT("lease_expired", client.acquire(next));
}

INSTANTIATE_TEST_SUITE_P(, EitherBackEnd, testing::ValuesIn(remote_routes), route_name);

}  // namespace
}  // namespace convene::test
