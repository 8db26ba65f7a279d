#include <convene/v1/wait_group.grpc.pb.h>

#include "daemon/base/log.hpp"
#include "daemon/rpc/requests.hpp"

namespace convene::daemon {
namespace {

template <class Rpc>
void handle_add(Service& service, Rpc& rpc, std::int64_t delta) {
  // One past the limit is as sure to be refused as anything beyond, and cannot overflow a sum.
  const op::Add add{std::clamp(delta, -shm::max_count - 1, shm::max_count + 1)};
  apply(service, rpc,
        make_call(rpc, rpc.request.name(), rpc.request.request_id(), std::to_string(delta), add));
}

void handle_expect(Service& service, UnaryCall<v1::ExpectRequest, v1::ExpectResponse>& rpc) {
  const v1::ExpectRequest& request = rpc.request;
  const Call call =
      make_call(rpc, request.name(), request.request_id(), request.label(), op::Expect{request.label()});
  shm::check_member(call.name, request.label());
  apply(service, rpc, call);
}

void handle_wait(Service& service, UnaryCall<v1::WaitRequest, v1::WaitResponse>& rpc) {
  const op::Wait wait{rpc.request.fail_fast() || rpc.request.until_failure(), rpc.request.keep_going(),
                      rpc.request.until_failure()};
  const std::string arguments = std::string(wait.fail_fast ? "fail_fast" : "") +
                                (wait.keep_going ? " keep_going" : "") +
                                (wait.until_failure ? " until_failure" : "");
  apply_blocking(service, rpc, make_call(rpc, rpc.request.name(), rpc.request.request_id(), arguments, wait));
}

void handle_renew(Service& service, UnaryCall<v1::RenewRequest, v1::RenewResponse>& rpc) {
  auto& leases = *rpc.request.mutable_leases();
  if (leases.size() > wire::max_leases_per_renew) {
    shm::throw_error(
        Errc::limit_reached, "Renew",
        "the limit is " + std::to_string(wire::max_leases_per_renew) + " leases a call; split the list");
  }
  for (const std::string& lease : leases) static_cast<void>(service.backend.name_in(lease));
  service.backend.renew({std::move_iterator(leases.begin()), std::move_iterator(leases.end())},
                        rpc.deadline(),
                        rpc.reply<std::vector<std::string>>([](auto& response, const auto& expired) {
                          response.mutable_expired()->Add(expired.begin(), expired.end());
                        }));
}

// The call stays open, and its headers tell the caller that the lease is attached. When the caller goes, a
// timer detaches it. A daemon that ends runs no timer, so its callers lose nothing.
void handle_attach(Service& service, UnaryCall<v1::AttachRequest, v1::AttachResponse>& rpc) {
  const auto within = wire::from_message(rpc.request.reconnect_within(), "reconnect_within");
  const op::Attach attach{rpc.request.lease(), rpc.request.attempt()};
  const Call call = make_lease_call(service, rpc, attach.lease, attach);
  // The daemon remembers each attempt for that long, and no lease outlasts a longer silence anyway.
  if (within > std::chrono::milliseconds(v1::MAX_TTL_MS))
    shm::throw_error(Errc::invalid_argument, call.name,
                     "the reconnect_within is over 24 h; use a shorter one");
  if (service.attached >= service.limits.waits) {
    return rpc.fail(limit_reached(call.name, static_cast<std::size_t>(service.attached),
                                  "attached leases; try again later, or raise --max-waits"));
  }
  ++service.attached;
  const Call detach{.operation = op::Detach{attach.lease, attach.attempt}, .name = call.name};
  rpc.on_caller_gone = [&service, &rpc, within, detach] {
    --service.attached;
    rpc.finish(grpc::Status::CANCELLED);
    // If this fails, the lease lasts its ttl.
    service.scheduler.at(service.scheduler.after(within),
                         [&service, detach] { service.backend.apply(detach, [](const auto&) {}); });
  };
  service.backend.apply(
      call, [&service, &rpc, keep = rpc.shared_from_this(), name = call.name](const auto& result) {
        if (rpc.caller_gone) return;
        if (result.index() == 0) {
          rpc.writer.SendInitialMetadata(EventLoop::tag([keep](bool) {}));
          log_debug(shm::quote(name) + ": a lease is attached to the caller at " + printable(rpc.address()));
        } else {
          rpc.on_caller_gone = nullptr;
          --service.attached;
          rpc.fail(std::get<1>(result));
        }
      });
}

void handle_finish(Service& service, UnaryCall<v1::FinishRequest, v1::FinishResponse>& rpc) {
  const op::Finish finish{rpc.request.lease(), shm::cut(rpc.request.error(), max_reason_bytes)};
  apply(service, rpc, make_lease_call(service, rpc, finish.lease, finish));
}

void handle_clear(Service& service, UnaryCall<v1::ClearFailuresRequest, v1::ClearFailuresResponse>& rpc) {
  const Call call = make_call(rpc, rpc.request.name(), rpc.request.request_id(), {}, op::ClearFailures{});
  const Reply<Answer> reply = rpc.reply<Answer>([&rpc](auto& response, const Answer& answer) {
    fill_response(response, answer);
    if (answer.failures.empty()) return;
    log_info(shm::quote(rpc.request.name()) + ": its failures were cleared by the caller at " +
             printable(rpc.address()));
  });
  if (!service.backend.is_slow_to_recover(call.name)) return service.backend.apply(call, reply);
  service.queries.status(call.name, call.deadline,
                         [&service, call, reply](const auto&) { service.backend.apply(call, reply); });
}

}  // namespace

void route_wait_group_service(Router& router, Service& service) {
  using Groups = v1::WaitGroupService::AsyncService;
  using Blocks = Router::Blocks;
  auto& groups = router.add_service<Groups>();
  router.route(groups, "Create", &Groups::RequestCreate, Blocks::never, Right::use, [&](auto& rpc) {
    handle_create(service, rpc, {.count = rpc.request.count(), .size = rpc.request.limit()});
  });
  router.route(groups, "Add", &Groups::RequestAdd, Blocks::never, Right::use,
               [&](auto& rpc) { handle_add(service, rpc, rpc.request.delta()); });
  router.route(groups, "Done", &Groups::RequestDone, Blocks::never, Right::use,
               [&](auto& rpc) { handle_add(service, rpc, -1); });
  router.route(groups, "Expect", &Groups::RequestExpect, Blocks::never, Right::use,
               [&](auto& rpc) { handle_expect(service, rpc); });
  router.route(groups, "Wait", &Groups::RequestWait, Blocks::sometimes, Right::use,
               [&](auto& rpc) { handle_wait(service, rpc); });
  router.route(groups, "Start", &Groups::RequestStart, Blocks::sometimes, Right::use,
               [&](auto& rpc) { handle_begin(service, rpc, {}); });
  router.route(groups, "Claim", &Groups::RequestClaim, Blocks::sometimes, Right::use,
               [&](auto& rpc) { handle_begin(service, rpc, {.claim = true}); });
  router.route(groups, "Renew", &Groups::RequestRenew, Blocks::never, Right::use,
               [&](auto& rpc) { handle_renew(service, rpc); });
  router.route(groups, "Attach", &Groups::RequestAttach, Blocks::sometimes, Right::use,
               [&](auto& rpc) { handle_attach(service, rpc); });
  router.route(groups, "Finish", &Groups::RequestFinish, Blocks::never, Right::use,
               [&](auto& rpc) { handle_finish(service, rpc); });
  router.route(groups, "ClearFailures", &Groups::RequestClearFailures, Blocks::never, Right::use,
               [&](auto& rpc) { handle_clear(service, rpc); });
}

}  // namespace convene::daemon
