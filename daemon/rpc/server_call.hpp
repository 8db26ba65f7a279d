#pragma once

// The life of one unary call, from its arrival to its answer.

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_unary_call.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <memory>
#include <utility>

#include "daemon/process/report.hpp"
#include "daemon/rpc/event_loop.hpp"
#include "daemon/service/backend.hpp"
#include "proto/wire.hpp"

namespace convene::daemon {

/// The part of a call that does not depend on its messages. Whoever may still act on it holds a reference.
class ServerCall : public std::enable_shared_from_this<ServerCall> {
 public:
  explicit ServerCall(const char* method) : method_(method) {}
  ServerCall(const ServerCall&) = delete;
  ServerCall& operator=(const ServerCall&) = delete;
  virtual ~ServerCall() = default;

  [[nodiscard]] const char* method() const { return method_; }
  [[nodiscard]] bool answered() const { return answered_; }

  /// Sends the answer, from whichever thread has it: a hop to the loop would double a wait's latency.
  void finish(const grpc::Status& status) {
    answered_ = true;
    send(status, EventLoop::tag([self = shared_from_this(), code = status.error_code()](bool) {
           report_call(self->method_, code, detail::Clock::now() - self->arrival);
         }));
  }

  void fail(const std::exception_ptr& error) {
    try {
      std::rethrow_exception(error);
    } catch (const Error& refusal) {
      finish(wire::to_status(refusal, status_bytes()));
    } catch (const std::exception& fault) {
      log_error(std::string(method_) + ": " + printable(fault.what()));
      finish({grpc::INTERNAL, printable(fault.what())});
    }
  }

  /// How large a status the caller accepts.
  [[nodiscard]] std::size_t status_bytes() const {
    std::size_t bytes = 0;
    const auto stated = context.client_metadata().find(wire::status_bytes_key);
    if (stated != context.client_metadata().end()) {
      std::from_chars(stated->second.begin(), stated->second.end(), bytes);
    }
    return std::clamp(bytes, wire::default_status_bytes, wire::max_status_bytes);
  }

  grpc::ServerContext context;
  detail::Deadline arrival;
  /// For methods that may block: runs on the loop once the call is answered or its caller has gone.
  std::function<void()> on_end;
  bool ended = false;

 private:
  virtual void send(const grpc::Status& status, void* tag) = 0;

  const char* method_;
  std::atomic<bool> answered_ = false;
};

template <class Request, class Response>
class Unary final : public ServerCall {
 public:
  using ServerCall::ServerCall;

  /// The back end's reply to this call: `fill(response, value)` and success, or else the error.
  template <class Value, class Fill>
  Reply<Value> reply(Fill fill) {
    return [this, keep = shared_from_this(), fill](Outcome<Value> outcome) {
      if (outcome.index() != 0) return fail(std::get<1>(outcome));
      fill(response, std::get<0>(outcome));
      finish(grpc::Status::OK);
    };
  }

  Reply<Nothing> reply() {
    return reply<Nothing>([](Response&, Nothing) {});
  }

  Request request;
  Response response;
  grpc::ServerAsyncResponseWriter<Response> writer{&context};

 private:
  void send(const grpc::Status& status, void* tag) override { writer.Finish(response, status, tag); }
};

template <class Service, class Request, class Response>
struct Method {
  const char* name;
  Service* service;
  void (Service::*request)(grpc::ServerContext*, Request*, grpc::ServerAsyncResponseWriter<Response>*,
                           grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*);
  std::function<void(Unary<Request, Response>&)> handle;  ///< Answers, now or later, or throws.
  bool may_block;

  /// Serves the method from now on.
  static void serve(const std::shared_ptr<const Method>& method, const EventLoop& loop) {
    const auto call = std::make_shared<Unary<Request, Response>>(method->name);
    if (method->may_block) {
      call->context.AsyncNotifyWhenDone(EventLoop::tag([call](bool) {
        call->ended = true;
        if (const auto on_end = std::exchange(call->on_end, {})) on_end();
      }));
    }
    void* arrived = EventLoop::tag([method, call, &loop](bool ok) {
      if (!ok) return;
      call->arrival = detail::Clock::now();
      try {
        if (!call->ended) method->handle(*call);
      } catch (const std::exception&) {
        call->fail(std::current_exception());
      }
      serve(method, loop);  // Last, so that it does not delay the answer.
    });
    (method->service->*method->request)(&call->context, &call->request, &call->writer, loop.queue(),
                                        loop.queue(), arrived);
  }
};

/// Serves the method that `request` asks gRPC for, by calling `handle` with each call's Unary.
template <class Service, class Base, class Request, class Response, class Handle>
void serve(const EventLoop& loop, const char* name, Service& service,
           void (Base::*request)(grpc::ServerContext*, Request*, grpc::ServerAsyncResponseWriter<Response>*,
                                 grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*),
           Handle handle, bool may_block = false) {
  using Served = Method<Base, Request, Response>;
  const auto method = std::make_shared<const Served>(Served{name, &service, request, handle, may_block});
  // gRPC matches a burst of calls faster to requests that are already posted.
  for (int ahead = 0; ahead < 32; ++ahead) Served::serve(method, loop);
}

}  // namespace convene::daemon
