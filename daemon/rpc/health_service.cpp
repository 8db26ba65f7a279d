// The standard health service. gRPC's own runs on the callback API, whose threads would take turns with the
// loop at polling and stall the first call after an idle second.

#include <grpc/health/v1/health.grpc.pb.h>

#include "daemon/rpc/router.hpp"

namespace convene::daemon {
namespace {

using Health = grpc::health::v1::Health::AsyncService;
using HealthRequest = grpc::health::v1::HealthCheckRequest;
using HealthResponse = grpc::health::v1::HealthCheckResponse;

HealthResponse::ServingStatus health_of(const Service& service, const HealthRequest& request) {
  const std::string& name = request.service();
  const bool is_ours = name.starts_with("convene.v1.") &&
                       google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(name) != nullptr;
  if (!name.empty() && !is_ours) return HealthResponse::SERVICE_UNKNOWN;
  return service.backend.vitals().serving ? HealthResponse::SERVING : HealthResponse::NOT_SERVING;
}

// One call of Watch, which is told of each change within a second.
struct HealthWatch : std::enable_shared_from_this<HealthWatch> {
  HealthWatch(EventLoop& its_loop, Health& its_health, Service& its_service)
      : loop(its_loop), health(its_health), service(its_service) {}

  void await_call() {
    context.AsyncNotifyWhenDone(EventLoop::tag([self = shared_from_this()](bool) { self->ended = true; }));
    health.RequestWatch(&context, &request, &writer, loop.queue(), loop.queue(),
                        EventLoop::tag([this, self = shared_from_this()](bool ok) {
                          if (!ok) return;
                          update();
                          std::make_shared<HealthWatch>(loop, health, service)->await_call();
                        }));
  }

  void update() {
    if (ended) return;
    const HealthResponse::ServingStatus status = health_of(service, request);
    if (status == response.status()) {
      loop.at(loop.now() + std::chrono::seconds(1), [self = shared_from_this()] { self->update(); });
      return;
    }
    response.set_status(status);
    writer.Write(response, EventLoop::tag([self = shared_from_this()](bool) { self->update(); }));
  }

  EventLoop& loop;
  Health& health;
  Service& service;
  grpc::ServerContext context;
  HealthRequest request;
  HealthResponse response;
  grpc::ServerAsyncWriter<HealthResponse> writer{&context};
  bool ended = false;
};

}  // namespace

void route_health_service(Router& router, Service& service) {
  auto& health = router.add_service<Health>();
  router.route(health, "Check", &Health::RequestCheck, Router::Blocks::never, Anybody(), [&](auto& rpc) {
    rpc.response.set_status(health_of(service, rpc.request));
    const bool known = rpc.response.status() != HealthResponse::SERVICE_UNKNOWN;
    rpc.finish(known ? grpc::Status::OK : grpc::Status(grpc::NOT_FOUND, "no such service"));
  });
  router.loop().post(
      [watch = std::make_shared<HealthWatch>(router.loop(), health, service)] { watch->await_call(); });
}

}  // namespace convene::daemon
