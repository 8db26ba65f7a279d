#pragma once

// Getting and ending a lease, for a task, a member or a permit.

#include <boost/scope_exit.hpp>
#include <exception>

#include "client/remote/calls.hpp"
#include "shm/base/cancellation.hpp"

namespace convene::remote {

/// Throws `lease_expired`.
[[noreturn]] void throw_lease_lost(const Lease& lease);

/// Repeats `rpc`, which ends `lease`, for as long as the lease may last. It is not renewed afterwards,
/// whatever happens. Does nothing in a forked child.
void end_lease(const std::shared_ptr<Lease>& lease, const Rpc& rpc);

/// One caller's request for a lease on an object.
class LeaseRequest {
 public:
  LeaseRequest(Session& session, const std::string& object, Kind kind, std::string_view label,
               std::int64_t slots = 1)
      : session_(session),
        object_(object),
        kind_(kind),
        label_(label),
        slots_(slots),
        renewal_(session.renewer(), object) {}

  /// Asks with a call that waits for room. Null at the deadline. `granted` receives the answer.
  template <class Stub, class Request, class Response>
  std::shared_ptr<Lease> wait(Method<Stub, Request, Response> method,
                              AsyncMethod<Stub, Request, Response> async, Response& granted,
                              Deadline deadline, const std::stop_token& stop) {
    auto request = make<Request>();
    *request.mutable_timeout() = {};
    // A plain call serves a try. It also serves an endless wait that finds room, as most do, and is quicker
    // to give up on a silent daemon.
    const bool only_tries = deadline == Deadline();
    if ((only_tries || deadline == detail::never) && !stop.stop_possible()) {
      const grpc::Status status =
          session_.repeat(object_, session_.retry_for(), rpc_of(method, request, granted));
      if (status.ok() || only_tries || status.error_code() != grpc::DEADLINE_EXCEEDED)
        return outcome(status, granted);
    }
    // A cancellation may cross a grant on its way. One repeat that does not wait finds that out.
    const auto was_granted = [&] { return try_without_waiting(session_, method, request, granted); };
    grpc::Status status;
    {
      bool returned = false;
      const int exceptions = std::uncaught_exceptions();
      BOOST_SCOPE_EXIT_ALL(&) {
        const bool thread_was_cancelled = !returned && std::uncaught_exceptions() == exceptions;
        if (thread_was_cancelled && was_granted()) give_back(granted.lease());
      };
      status = block(session_, async, request, granted, object_, deadline, stop);
      returned = true;
    }
    if (status.error_code() == grpc::CANCELLED && was_granted()) return hold(granted);
    return outcome(status, granted);
  }

 private:
  // Only a daemon can say that there was no room, and that nothing was taken.
  template <class Response>
  std::shared_ptr<Lease> outcome(const grpc::Status& status, const Response& granted) {
    if (ended_in_time(status, object_)) return hold(granted);
    if (wire::outstanding_of(status)) return nullptr;
    throw_error(Errc::unavailable, object_,
                "no daemon answered by the timeout, and a lease that one may have granted will run out; "
                "check convened and the link to it");
  }

  template <class Request>
  [[nodiscard]] Request make() const {
    auto request = once_for<Request>(object_);
    request.set_label(shm::cut(label_, max_label_bytes));
    *request.mutable_ttl() = wire::to_message(session_.ttl());
    if constexpr (requires { request.slots(); }) request.set_slots(slots_);
    return request;
  }

  template <class Response>
  std::shared_ptr<Lease> hold(const Response& granted) {
    return hold(granted.lease(), wire::from_message(granted.ttl(), "ttl"));
  }

  std::shared_ptr<Lease> hold(const std::string& id, Clock::duration ttl);
  void give_back(const std::string& id);

  Session& session_;
  const std::string& object_;
  Kind kind_;
  std::string_view label_;
  std::int64_t slots_;
  LeaseRenewer::Reservation renewal_;
  BootTime sent_ = BootClock::now();
};

}  // namespace convene::remote
