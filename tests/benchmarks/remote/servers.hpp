#pragma once

// The servers under comparison, all on loopback TCP in plain text, and one client for those that speak gRPC.

#include <google/protobuf/empty.pb.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <functional>
#include <optional>
#include <string>

#include "tests/support/daemon.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::bench {

using Message = google::protobuf::MessageLite;

std::shared_ptr<grpc::Channel> own_channel(const std::string& address);

/// A connection of its own.
class Client {
 public:
  struct Call {
    std::string method;
    grpc::ClientContext context;
    google::protobuf::Empty ignored;
    grpc::Status status;
    std::unique_ptr<grpc::ClientAsyncResponseReader<Message>> reader;
  };

  explicit Client(const std::string& address);

  /// Throws unless it succeeds.
  void call(const std::string& method, const Message& request, Message* response = nullptr);

  /// Starts a call, for `finish_one` to collect.
  void begin(Call& call, const std::string& method, const Message& request, grpc::CompletionQueue& queue,
             Message* response = nullptr);
  static void finish_one(grpc::CompletionQueue& queue);

 private:
  grpc::TemplatedGenericStub<Message, Message> stub_;
  grpc::CompletionQueue queue_;
};

/// "/convene.v1.WaitGroupService/" and `name`.
std::string group_method(const std::string& name);

/// `convened`, in a directory that $CONVENE_DIR names.
struct Convened {
  test::TempDir directory;
  test::Daemon daemon{directory.path(), {"--listen", "127.0.0.1:0", "--insecure"}};
};

/// One connection that makes the same call again and again, one at a time.
struct Caller {
  std::function<void()> send;
  std::function<void()> receive;

  void operator()() const {
    send();
    receive();
  }
};

/// `request` is asked anew for each call.
Caller grpc_caller(const std::string& address, const std::string& method,
                   const std::function<const Message&()>& request);

/// The others. Make it before this process uses gRPC, since the floor is a fork of it.
class Peers {
 public:
  Peers();

  /// An empty method on a bare completion-queue server.
  [[nodiscard]] Caller floor() const;
  /// A put, on one member whose data is on a tmpfs.
  [[nodiscard]] Caller etcd() const;
  [[nodiscard]] std::string etcd_address() const;
  /// DECR, without persistence.
  [[nodiscard]] Caller redis() const;

 private:
  test::TempDir directory_;
  int floor_port_ = 0;
  int etcd_port_ = 0;
  int redis_port_ = 0;
  std::optional<test::Child> floor_;
  std::optional<test::Program> etcd_;
  std::optional<test::Program> redis_;
};

}  // namespace convene::bench
