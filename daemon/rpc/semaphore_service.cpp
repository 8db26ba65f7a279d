#include <convene/v1/semaphore.grpc.pb.h>

#include "daemon/rpc/requests.hpp"

namespace convene::daemon {

void route_semaphore_service(Router& router, Service& service) {
  using Semaphores = v1::SemaphoreService::AsyncService;
  using Blocks = Router::Blocks;
  auto& semaphores = router.add_service<Semaphores>();
  router.route(semaphores, "CreateSemaphore", &Semaphores::RequestCreateSemaphore, Blocks::never, Right::use,
               [&](auto& rpc) {
                 handle_create(service, rpc, {.kind = Kind::semaphore, .size = rpc.request.slots()});
               });
  router.route(semaphores, "Acquire", &Semaphores::RequestAcquire, Blocks::sometimes, Right::use,
               [&](auto& rpc) {
                 handle_begin(service, rpc, {.kind = Kind::semaphore, .slots = rpc.request.slots()});
               });
}

}  // namespace convene::daemon
