#pragma once

#include <convene/v1/barrier.grpc.pb.h>
#include <convene/v1/object.grpc.pb.h>
#include <convene/v1/semaphore.grpc.pb.h>
#include <convene/v1/wait_group.grpc.pb.h>
#include <gmock/gmock.h>
#include <grpcpp/channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <convene/convene.hpp>
#include <future>
#include <optional>
#include <string>

#include "proto/wire.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::test {

using namespace std::chrono_literals;
using testing::HasSubstr;

/// Reads a message in Protobuf's text format.
void parse(const std::string& text, google::protobuf::Message& message);

/// "OK", the Errc's name, "timeout", or "gRPC <code>" for a status that the daemon did not make.
std::string verdict(const grpc::Status& status);

template <class Response>
struct Answer {
  Response response;
  grpc::Status status;
  std::string reason;  ///< From the trailing metadata.

  const Response* operator->() const { return &response; }
  [[nodiscard]] std::string verdict() const { return test::verdict(status); }
};

/// A connection of its own to a daemon. Requests are in text format.
class Client {
 public:
  using Groups = v1::WaitGroupService::Stub;
  using Barriers = v1::BarrierService::Stub;
  using Semaphores = v1::SemaphoreService::Stub;
  using Objects = v1::ObjectService::Stub;

  explicit Client(
      const std::string& address, grpc::ChannelArguments arguments = {},
      const std::shared_ptr<grpc::ChannelCredentials>& credentials = grpc::InsecureChannelCredentials());

  auto create(const std::string& text) { return call(*groups, &Groups::Create, text); }
  auto add(const std::string& text) { return call(*groups, &Groups::Add, text); }
  auto done(const std::string& text) { return call(*groups, &Groups::Done, text); }
  auto wait(const std::string& text) { return call(*groups, &Groups::Wait, text); }
  auto start(const std::string& text) { return call(*groups, &Groups::Start, text); }
  auto claim(const std::string& text) { return call(*groups, &Groups::Claim, text); }
  auto renew(const std::string& text) { return call(*groups, &Groups::Renew, text); }
  auto attach(const std::string& text) { return call(*groups, &Groups::Attach, text); }
  auto finish(const std::string& text) { return call(*groups, &Groups::Finish, text); }
  auto clear(const std::string& text) { return call(*groups, &Groups::ClearFailures, text); }
  auto expect(const std::string& text) { return call(*groups, &Groups::Expect, text); }
  auto create_barrier(const std::string& text) { return call(*barriers, &Barriers::CreateBarrier, text); }
  auto join(const std::string& text) { return call(*barriers, &Barriers::Join, text); }
  auto arrive(const std::string& text) { return call(*barriers, &Barriers::Arrive, text); }
  auto drop(const std::string& text) { return call(*barriers, &Barriers::ArriveAndDrop, text); }
  auto create_semaphore(const std::string& text) {
    return call(*semaphores, &Semaphores::CreateSemaphore, text);
  }
  auto acquire(const std::string& text) { return call(*semaphores, &Semaphores::Acquire, text); }
  auto list(const std::string& text) { return call(*objects, &Objects::ListObjects, text); }
  auto get(const std::string& text) { return call(*objects, &Objects::GetObject, text); }
  auto resize(const std::string& text) { return call(*objects, &Objects::Resize, text); }
  auto remove(const std::string& text) { return call(*objects, &Objects::RemoveObject, text); }

  /// A call on another thread, such as `begin(&Client::acquire, text)`.
  template <class Method>
  auto begin(Method method, const std::string& text) {
    return std::async(std::launch::async,
                      [copy = *this, method, text]() mutable { return (copy.*method)(text); });
  }

  /// A Wait on another thread.
  std::future<Answer<v1::WaitResponse>> begin_wait(const std::string& text);

  std::shared_ptr<grpc::Channel> channel;
  std::shared_ptr<Groups> groups;
  std::shared_ptr<Barriers> barriers;
  std::shared_ptr<Semaphores> semaphores;
  std::shared_ptr<Objects> objects;
  std::chrono::milliseconds deadline = patience;
  std::string status_bytes;

 private:
  template <class Stub, class Request, class Response>
  Answer<Response> call(Stub& stub,
                        grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                        const std::string& text) {
    Request request;
    parse(text, request);
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + deadline);
    if (!status_bytes.empty()) context.AddMetadata(wire::status_bytes_key, status_bytes);
    Answer<Response> answer;
    answer.status = (stub.*method)(&context, request, &answer.response);
    const auto& trailers = context.GetServerTrailingMetadata();
    if (const auto found = trailers.find("convene-reason"); found != trailers.end())
      answer.reason.assign(found->second.begin(), found->second.end());
    return answer;
  }
};

/// `key: 'value'`, for a request.
inline std::string field(const std::string& key, const std::string& value) {
  return ' ' + key + ": '" + value + "' ";
}

/// A process that holds a task of the group until it is killed.
Child hold_task(const std::string& group, const std::string& label);

/// A daemon on a directory of its own, and a client.
class Served : public testing::Test {
 protected:
  explicit Served(std::vector<std::string> arguments = {}) : daemon(directory.path(), std::move(arguments)) {}

  /// Kills the daemon, starts it again and connects anew.
  void restart();
  [[nodiscard]] static bool has_waiters(const std::string& name, std::int64_t count);
  [[nodiscard]] bool logs(const std::string& text) const;

  TempDir directory;
  Daemon daemon;
  Client client{daemon.address()};
};

}  // namespace convene::test

#define EXPECT_VERDICT(expected, answer) EXPECT_EQ((answer).verdict(), expected)
#define ASSERT_VERDICT(expected, answer) ASSERT_EQ((answer).verdict(), expected)
