#pragma once

// The life of one unary call, from its arrival to its answer.

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_unary_call.h>

#include <memory>

#include "daemon/rpc/event_loop.hpp"
#include "daemon/service/blocking_call.hpp"

namespace convene::daemon {

/// The part of a call that does not depend on its messages. Whoever may still act on it holds a reference.
class ServerCall : public std::enable_shared_from_this<ServerCall> {
 public:
  explicit ServerCall(const char* its_method) : method(its_method) {}
  ServerCall(const ServerCall&) = delete;
  ServerCall& operator=(const ServerCall&) = delete;
  virtual ~ServerCall() = default;

  /// Sends the answer.
  void finish(const grpc::Status& status);
  void fail(const std::exception_ptr& error);

  [[nodiscard]] Deadline deadline() const;
  /// The common name of the caller's certificate, else its first alternative name. Empty without one.
  [[nodiscard]] std::string identity() const;
  /// "HOST:PORT as IDENTITY", HOST:PORT, or "unix".
  [[nodiscard]] std::string address() const;

  const char* const method;
  grpc::ServerContext context;
  Deadline arrival;
  // For methods that may block.
  std::weak_ptr<BlockingCall> blocking;
  std::function<void()> on_caller_gone;  // Also runs after an answer, unless it is reset.
  bool caller_gone = false;

 private:
  virtual void send(const grpc::Status& status, Tag* tag) = 0;
  [[nodiscard]] std::size_t status_bytes() const;
};

template <class Request, class Response>
class UnaryCall final : public ServerCall {
 public:
  using ServerCall::ServerCall;

  /// The reply to this call: `fill(response, value)` and success, or else the error of either.
  template <class Value, class Fill>
  Reply<Value> reply(Fill fill) {
    return [this, keep = shared_from_this(), fill](Result<Value> result) {
      if (result.index() != 0) return fail(std::get<1>(result));
      try {
        fill(response, std::get<0>(result));
      } catch (const Error&) {
        return fail(std::current_exception());
      }
      finish(grpc::Status::OK);
    };
  }

  Request request;
  Response response;
  grpc::ServerAsyncResponseWriter<Response> writer{&context};

 private:
  void send(const grpc::Status& status, Tag* tag) override { writer.Finish(response, status, tag); }
};

/// A large answer, encoded once for any number of calls. It counts towards the limit on unsent answers for as
/// long as it lives, and past that limit this throws `limit_reached`.
std::shared_ptr<const std::string> hold_answer(std::string_view subject, std::string bytes);

/// Shares those bytes, and does not copy them.
grpc::ByteBuffer to_buffer(std::shared_ptr<const std::string> bytes);

}  // namespace convene::daemon
