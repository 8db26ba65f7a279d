#pragma once

#include <convene/v1/object.grpc.pb.h>
#include <convene/v1/wait_group.grpc.pb.h>
#include <grpcpp/server_builder.h>

#include <cstdint>

#include "daemon/process/options.hpp"
#include "daemon/rpc/blocking_call.hpp"

namespace convene::daemon {

/// WaitGroupService and ObjectService. They check and translate, and hold no synchronization logic.
class Handlers {
 public:
  Handlers(grpc::ServerBuilder& builder, const EventLoop& loop, Backend& backend, Limits limits);

  /// Call once the server has started.
  void serve_all();

  [[nodiscard]] std::int64_t blocked_calls() const { return blocked_calls_; }

 private:
  void create(Unary<v1::CreateRequest, v1::CreateResponse>& rpc);
  template <class Rpc>
  void add(Rpc& rpc, std::int64_t delta);
  void wait(Unary<v1::WaitRequest, v1::WaitResponse>& rpc);
  template <class Rpc>
  void start(Rpc& rpc, bool claim);
  void renew(Unary<v1::RenewRequest, v1::RenewResponse>& rpc);
  void finish(Unary<v1::FinishRequest, v1::FinishResponse>& rpc);
  void clear_failures(Unary<v1::ClearFailuresRequest, v1::ClearFailuresResponse>& rpc);
  void list(Unary<v1::ListObjectsRequest, v1::ListObjectsResponse>& rpc);
  void get(Unary<v1::GetObjectRequest, v1::Object>& rpc);
  void remove(Unary<v1::RemoveObjectRequest, v1::RemoveObjectResponse>& rpc);

  Call call_of(const ServerCall& rpc);
  /// `arguments` spells out all that a repeat must keep the same.
  Call call_of(const ServerCall& rpc, const std::string& name, const std::string& request_id = {},
               const std::string& arguments = {});
  void block(ServerCall& rpc, Call call, std::chrono::nanoseconds timeout,
             std::chrono::nanoseconds appear_timeout, BlockingCall::Attempt attempt);

  v1::WaitGroupService::AsyncService groups_;
  v1::ObjectService::AsyncService objects_;
  const EventLoop& loop_;
  Backend& backend_;
  Limits limits_;
  std::uint64_t calls_ = 0;
  std::int64_t blocked_calls_ = 0;
};

}  // namespace convene::daemon
