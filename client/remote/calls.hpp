#pragma once

// The shapes that the calls of every kind take: plain, blocking, creating and opening.

#include <convene/remote/objects.hpp>

#include "client/remote/age.hpp"
#include "client/remote/session.hpp"
#include "proto/wire.hpp"
#include "shm/base/client_support.hpp"

namespace convene::remote {

template <class Stub, class Request, class Response>
using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

template <class Stub, class Request, class Response>
using AsyncMethod = std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (Stub::*)(
    grpc::ClientContext*, const Request&, grpc::CompletionQueue*);

template <class Request>
concept HasRequestId = requires(Request request) {
  request.request_id();
};

/// A random UUID, which a daemon remembers even if the object is made again.
std::string new_request_id();

/// The name is checked here too, since Protobuf carries only UTF-8.
template <class Request>
Request request_for(std::string_view name) {
  shm::check_name(name);
  Request request;
  request.set_name(std::string(name));
  return request;
}

/// A request that takes effect once, however often it is sent.
template <class Request>
Request once_for(std::string_view name) {
  auto request = request_for<Request>(name);
  request.set_request_id(new_request_id());
  return request;
}

/// A request to make an object. Only `create` may leave the name to the daemon.
template <class Request>
Request creation_of(std::string_view name, bool exist_ok, const Options& options) {
  auto request = name.empty() && !exist_ok ? Request() : request_for<Request>(name);
  request.set_request_id(new_request_id());
  request.set_exist_ok(exist_ok);
  if (options.linger) *request.mutable_linger() = wire::to_message(*options.linger);
  return request;
}

/// Holds references to `request` and `response`.
template <class Stub, class Request, class Response>
Rpc rpc_of(Method<Stub, Request, Response> method, const Request& request, Response& response) {
  return [method, &request, &response](Stubs& stubs, grpc::ClientContext& context) {
    return (stubs.get<Stub>().*method)(&context, request, &response);
  };
}

/// Makes a call that does not block, and throws unless it succeeds.
template <class Stub, class Request, class Response>
Response call(Session& session, Method<Stub, Request, Response> method, const Request& request,
              std::string_view subject) {
  Response response;
  const grpc::Status status = session.repeat(subject, session.retry_for(), rpc_of(method, request, response));
  if (!status.ok()) wire::throw_status(status, subject);
  return response;
}

/// Makes a group or a barrier, and returns its name.
template <class Stub, class Request, class Response>
std::string create_with_members(Session& session, Method<Stub, Request, Response> method, Request& request,
                                const Options& options) {
  const std::string& name = request.name();
  const bool replaces = options.replace_within.value_or(Clock::duration()).count() != 0;
  if (replaces) {
    // An older daemon refuses this call, where it would make the object without the option.
    call(session, &ObjectStub::GetStore, v1::GetStoreRequest(), name);
    *request.mutable_replace_within() = wire::to_message(*options.replace_within);
  }
  Response made;
  const Rpc create = rpc_of(method, request, made);
  const grpc::Status status =
      session.repeat(name, session.retry_for(), [&](Stubs& stubs, grpc::ClientContext& context) {
        if constexpr (std::is_same_v<Request, v1::CreateBarrierRequest>)
          *request.mutable_process_age() = wire::to_message(age_for(name));
        return create(stubs, context);
      });
  if (!status.ok()) wire::throw_status(status, name);
  if (replaces && !made.has_replace_within()) {
    throw_error(Errc::incompatible, made.name(),
                "one daemon is too old for replace_within; upgrade convened, and remove this object");
  }
  return made.name();
}

/// False for a timeout. Throws for any other error.
bool ended_in_time(const grpc::Status& status, std::string_view subject);

/// Makes a call that blocks until `deadline`, which each attempt sends as the request's `timeout`.
template <class Stub, class Request, class Response>
grpc::Status block(Session& session, AsyncMethod<Stub, Request, Response> method, Request request,
                   Response& response, std::string_view subject, Deadline deadline,
                   const std::stop_token& stop) {
  const bool timed = deadline != detail::never;
  const auto begin = [&](Stubs& stubs, grpc::ClientContext& context, grpc::CompletionQueue& queue,
                         grpc::Status& status) {
    request.clear_timeout();
    if (timed)
      *request.mutable_timeout() = wire::to_message(std::max(deadline - Clock::now(), Clock::duration()));
    (stubs.get<Stub>().*method)(&context, request, &queue)->Finish(&response, &status, &status);
  };
  return session.block(subject, deadline, stop, {begin, HasRequestId<Request>});
}

/// For tidying up after a cancellation: repeats `rpc` for at most `timeout_grace`. Whether it succeeded.
bool try_briefly(Session& session, const Rpc& rpc);

/// The same for a call that could block, and is told not to.
template <class Stub, class Request, class Response>
bool try_without_waiting(Session& session, Method<Stub, Request, Response> method, Request request,
                         Response& response) {
  request.mutable_timeout()->Clear();
  return try_briefly(session, rpc_of(method, request, response));
}

Status status_of(Session& session, std::string_view name);

void resize_object(Session& session, std::string_view name, Kind kind, std::int64_t size);

/// Repeats `probe` for `Options::appear_timeout` while it finds no such name, or no daemon.
void await_name(const Options& options, const std::function<void()>& probe);

/// Awaits the name, and returns the object's size. Throws `wrong_kind` unless it is of that kind and, if
/// `size` is not 0, of that size. A group or barrier must also have the `replace_within` of `options`.
std::int64_t await_object(Session& session, std::string_view name, Kind kind, std::int64_t size,
                          const Options& options);

}  // namespace convene::remote
