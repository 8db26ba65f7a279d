#include <convene/v1/barrier.grpc.pb.h>

#include "daemon/rpc/requests.hpp"

namespace convene::daemon {

void route_barrier_service(Router& router, Service& service) {
  using Barriers = v1::BarrierService::AsyncService;
  using Blocks = Router::Blocks;
  auto& barriers = router.add_service<Barriers>();
  router.route(barriers, "CreateBarrier", &Barriers::RequestCreateBarrier, Blocks::never, Right::use,
               [&](auto& rpc) {
                 const std::int64_t parties =
                     rpc.request.parties() != 0 ? rpc.request.parties() : rpc.request.members_size();
                 op::Create create{.kind = Kind::barrier, .size = parties};
                 if (rpc.request.has_process_age())
                   create.process_age = wire::from_message(rpc.request.process_age(), "process_age");
                 handle_create(service, rpc, std::move(create));
               });
  router.route(barriers, "Join", &Barriers::RequestJoin, Blocks::sometimes, Right::use,
               [&](auto& rpc) { handle_begin(service, rpc, {.kind = Kind::barrier, .claim = true}); });
  router.route(barriers, "Arrive", &Barriers::RequestArrive, Blocks::sometimes, Right::use, [&](auto& rpc) {
    const op::Arrive arrive{rpc.request.lease(), rpc.request.phase()};
    Call call = make_lease_call(service, rpc, arrive.lease, arrive);
    if (arrive.phase < 0)
      shm::throw_error(Errc::invalid_argument, call.name, "the phase is negative; count from 0");
    apply_blocking(service, rpc, std::move(call));
  });
  router.route(barriers, "ArriveAndDrop", &Barriers::RequestArriveAndDrop, Blocks::never, Right::use,
               [&](auto& rpc) {
                 const op::Finish drop{.lease = rpc.request.lease(), .drop = true};
                 apply(service, rpc, make_lease_call(service, rpc, drop.lease, drop));
               });
}

}  // namespace convene::daemon
