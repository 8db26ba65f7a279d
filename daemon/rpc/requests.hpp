#pragma once

// What the handlers of all services share. They check and translate, and hold no logic of any kind of object.

#include "daemon/rpc/router.hpp"
#include "proto/wire.hpp"
#include "shm/base/limits.hpp"

namespace convene::daemon {

/// Checks the name and the request id. `arguments` spells out all that a repeat must keep the same. Receipts
/// hold its hash, so the spelling of a request that an earlier version accepted must not change.
Call make_call(const ServerCall& rpc, const std::string& name, const std::string& request_id,
               const std::string& arguments, Operation operation);

/// For an operation on `lease`.
Call make_lease_call(const Service& service, const ServerCall& rpc, const std::string& lease,
                     Operation operation);

/// An empty `name` picks one.
Call make_create_call(const Service& service, const ServerCall& rpc, const std::string& name,
                      const std::string& request_id, op::Create create);

Call make_begin_call(const ServerCall& rpc, const std::string& name, const std::string& request_id,
                     op::Begin begin);

/// Copies each field of the answer that the response has.
template <class Response>
void fill_response(Response& response, const Answer& answer) {
  if constexpr (requires { response.name(); }) response.set_name(answer.name);
  if constexpr (requires { response.count(); }) response.set_count(answer.count);
  if constexpr (requires { response.lease(); }) response.set_lease(answer.lease);
  if constexpr (requires { response.ttl(); }) *response.mutable_ttl() = wire::to_message(answer.ttl);
  if constexpr (requires { response.slots(); }) {
    response.mutable_slots()->Add(answer.slots.begin(), answer.slots.end());
    if (!answer.slots.empty()) response.set_slot(answer.slots.front());
  }
  if constexpr (requires { response.token(); }) response.set_token(answer.token);
  if constexpr (requires { response.phase(); }) response.set_phase(answer.phase);
  if constexpr (requires { response.replacements(); }) response.set_replacements(answer.replacements);
  if constexpr (requires { response.stored(); }) response.set_stored(answer.stored);
  if constexpr (requires { response.failures(); }) {
    for (const Failure& failure : answer.failures) *response.add_failures() = wire::to_message(failure);
  }
}

/// Answers `rpc` with the result of an operation that cannot wait.
template <class Request, class Response>
void apply(Service& service, UnaryCall<Request, Response>& rpc, const Call& call) {
  service.backend.apply(call, rpc.template reply<Answer>(fill_response<Response>));
}

/// The same for one that can, with whichever timeouts its request has.
template <class Request, class Response>
void apply_blocking(Service& service, UnaryCall<Request, Response>& rpc, Call call,
                    void (*fill)(Response&, const Answer&) = fill_response<Response>) {
  BlockingCall::Timeouts timeouts;
  if constexpr (requires { rpc.request.timeout(); }) {
    if (rpc.request.has_timeout()) timeouts.all = wire::from_message(rpc.request.timeout(), "timeout");
  }
  if constexpr (requires { rpc.request.appear_timeout(); }) {
    timeouts.appear = wire::from_message(rpc.request.appear_timeout(), "appear_timeout");
  }
  const auto blocking =
      std::make_shared<BlockingCall>(service, std::move(call), timeouts, rpc.template reply<Answer>(fill));
  rpc.blocking = blocking;
  Request().Swap(&rpc.request);  // `call` has all of it, and may wait for long.
  blocking->begin();
}

/// The calls that make an object.
template <class Rpc>
void handle_create(Service& service, Rpc& rpc, op::Create create) {
  const auto& request = rpc.request;
  if constexpr (requires { request.members(); }) {
    create.members.assign(request.members().begin(), request.members().end());
  }
  create.exist_ok = request.exist_ok();
  const bool stays = create.exist_ok && (create.kind == Kind::shared || create.kind == Kind::cond);
  create.linger = stays ? forever : shm::default_linger;
  if (request.has_linger()) create.linger = wire::from_message(request.linger(), "linger");
  if constexpr (requires { request.replace_within(); }) {
    create.replace_within = wire::from_message(request.replace_within(), "replace_within");
  }
  const auto fill = [time = create.replace_within](auto& response, const Answer& answer) {
    fill_response(response, answer);
    if constexpr (requires { response.replace_within(); }) {
      if (time.count() != 0) *response.mutable_replace_within() = wire::to_message(time);
    }
  };
  service.backend.apply(
      make_create_call(service, rpc, request.name(), request.request_id(), std::move(create)),
      rpc.template reply<Answer>(fill));
}

/// Start, Claim, Join and Acquire.
template <class Rpc>
void handle_begin(Service& service, Rpc& rpc, op::Begin begin) {
  const auto& request = rpc.request;
  if constexpr (requires { request.timeout(); }) {
    begin.only_tries = request.has_timeout() && wire::from_message(request.timeout(), "timeout").count() == 0;
  }
  begin.label = request.label();
  begin.ttl = wire::from_message(request.ttl(), "ttl");
  apply_blocking(service, rpc, make_begin_call(rpc, request.name(), request.request_id(), std::move(begin)));
}

}  // namespace convene::daemon
