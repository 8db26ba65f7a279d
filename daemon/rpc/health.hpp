#pragma once

#include <grpc/health/v1/health.grpc.pb.h>
#include <grpcpp/server_builder.h>

#include <memory>

#include "daemon/rpc/server_call.hpp"

namespace convene::daemon {

/// The standard health service. gRPC's own runs on the callback API, whose threads would take turns with the
/// loop at polling and stall the first call after an idle second.
class Health {
 public:
  Health(grpc::ServerBuilder& builder, const EventLoop& loop, Backend& backend)
      : loop_(loop), backend_(backend) {
    builder.RegisterService(&service_);
  }

  void serve_all() {
    serve(loop_, "Check", service_, &Service::RequestCheck, [this](auto& rpc) {
      rpc.response.set_status(status_of(rpc.request));
      const bool known = rpc.response.status() != Response::SERVICE_UNKNOWN;
      rpc.finish(known ? grpc::Status::OK : grpc::Status(grpc::NOT_FOUND, "no such service"));
    });
    serve_watch();
  }

 private:
  using Service = grpc::health::v1::Health::AsyncService;
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  struct Watch {
    grpc::ServerContext context;
    Request request;
    Response response;
    grpc::ServerAsyncWriter<Response> writer{&context};
    bool ended = false;
  };

  Response::ServingStatus status_of(const Request& request) {
    const std::string& name = request.service();
    if (!name.empty() && name != "convene.v1.WaitGroupService" && name != "convene.v1.ObjectService") {
      return Response::SERVICE_UNKNOWN;
    }
    return backend_.vitals().serving ? Response::SERVING : Response::NOT_SERVING;
  }

  void serve_watch() {
    const auto watch = std::make_shared<Watch>();
    watch->context.AsyncNotifyWhenDone(EventLoop::tag([watch](bool) { watch->ended = true; }));
    service_.RequestWatch(&watch->context, &watch->request, &watch->writer, loop_.queue(), loop_.queue(),
                          EventLoop::tag([this, watch](bool ok) {
                            if (!ok) return;
                            update(watch);
                            serve_watch();
                          }));
  }

  void update(const std::shared_ptr<Watch>& watch) {
    if (watch->ended) return;
    const Response::ServingStatus status = status_of(watch->request);
    if (status == watch->response.status()) {
      loop_.at(detail::Clock::now() + std::chrono::seconds(1), [this, watch] { update(watch); });
      return;
    }
    watch->response.set_status(status);
    watch->writer.Write(watch->response, EventLoop::tag([this, watch](bool) { update(watch); }));
  }

  Service service_;
  const EventLoop& loop_;
  Backend& backend_;
};

}  // namespace convene::daemon
