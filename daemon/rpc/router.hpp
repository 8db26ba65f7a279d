#pragma once

#include <grpcpp/server_builder.h>

#include "daemon/rpc/access.hpp"

namespace convene::daemon {

/// Hands each call of gRPC's services to its handler, if the access rules allow it.
class Router {
 public:
  enum class Blocks { never, sometimes };

  /// The generated function that asks gRPC for the next call of a method.
  template <class Base, class Request, class Response>
  using Requester = void (Base::*)(grpc::ServerContext*, Request*, grpc::ServerAsyncResponseWriter<Response>*,
                                   grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*);

  Router(grpc::ServerBuilder& builder, EventLoop& loop, const Service& service)
      : builder_(builder), loop_(loop), service_(service) {}

  [[nodiscard]] EventLoop& loop() const { return loop_; }

  template <class Generated>
  Generated& add_service() {
    auto service = std::make_unique<Generated>();
    builder_.RegisterService(service.get());
    return static_cast<Generated&>(*services_.emplace_back(std::move(service)));
  }

  /// `handle(call)` gets each UnaryCall, and answers now or later, or throws. It begins once the loop runs.
  template <class Generated, class Base, class Request, class Response, class Handle>
  void route(Generated& service, const char* name, Requester<Base, Request, Response> request, Blocks blocks,
             std::type_identity_t<Needs<Request>> needs, Handle handle) {
    const auto checked = [this, needs, handle](UnaryCall<Request, Response>& call) {
      needs.check(service_, call, call.request);
      handle(call);
    };
    using Route = Method<Base, Request, Response>;
    loop_.post([method = std::make_shared<Route>(Route{loop_, service, name, request, blocks, checked})] {
      // gRPC matches a burst of calls faster to requests that are already posted.
      for (int ahead = 0; ahead < 32; ++ahead) Route::await_call(method);
    });
  }

 private:
  template <class Base, class Request, class Response>
  struct Method {
    EventLoop& loop;
    Base& service;
    const char* name;
    Requester<Base, Request, Response> request;
    Blocks blocks;
    std::function<void(UnaryCall<Request, Response>&)> handle;

    static void await_call(const std::shared_ptr<Method>& method) {
      const auto call = std::make_shared<UnaryCall<Request, Response>>(method->name);
      if (method->blocks == Blocks::sometimes) {
        call->context.AsyncNotifyWhenDone(EventLoop::tag([call](bool) {
          call->caller_gone = true;
          if (const auto blocking = call->blocking.lock()) blocking->cancel();
          if (const auto left = std::exchange(call->on_caller_gone, {})) left();
        }));
      }
      Tag* arrived = EventLoop::tag([method, call](bool ok) {
        if (!ok) return;
        call->arrival = Clock::now();
        try {
          if (!call->caller_gone) method->handle(*call);
        } catch (const std::exception&) {
          call->fail(std::current_exception());
        }
        await_call(method);  // Last, so that it does not delay the answer.
      });
      grpc::ServerCompletionQueue* queue = method->loop.queue();
      (method->service.*method->request)(&call->context, &call->request, &call->writer, queue, queue,
                                         arrived);
    }
  };

  grpc::ServerBuilder& builder_;
  EventLoop& loop_;
  const Service& service_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
};

// One for each service, each in a file of its name.
void route_wait_group_service(Router& router, Service& service);
void route_barrier_service(Router& router, Service& service);
void route_semaphore_service(Router& router, Service& service);
void route_value_service(Router& router, Service& service);
void route_object_service(Router& router, Service& service);
void route_health_service(Router& router, Service& service);

}  // namespace convene::daemon
