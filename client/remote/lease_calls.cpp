#include "client/remote/lease_calls.hpp"

#include <convene/remote/leaseholder.hpp>

namespace convene::remote {
namespace {

const char* abandon_reason(Kind kind) {
  return kind == Kind::barrier ? detail::member_abandon_reason() : detail::abandon_reason();
}

}  // namespace

void throw_lease_lost(const Lease& lease) {
  const std::string consequence =
      lease.kind == Kind::barrier     ? "the member's lease was lost, which breaks the barrier"
      : lease.kind == Kind::semaphore ? "the permit's lease was lost, so another may have its slot"
                                      : "the task's lease was lost, so its work does not count";
  throw_error(Errc::lease_expired, lease.object, consequence + "; start again, or use a longer ttl");
}

void end_lease(const std::shared_ptr<Lease>& lease, const Rpc& rpc) {
  if (in_forked_child()) return;
  if (lease->kind == Kind::barrier) note_leaving(lease->object);
  // A holder that was told to stop may have cut its work short, so it may not succeed even if the daemon
  // still has its lease.
  if (lease->lost.stop_requested()) throw_lease_lost(*lease);
  Session& session = *lease->session;
  session.renewer().begin_ending(*lease);
  BOOST_SCOPE_EXIT_ALL(&) { session.renewer().drop(*lease); };
  const BootTime began = BootClock::now();
  // An outage shorter than the lease is not a death, whatever `retry_for` says.
  const grpc::Status status = session.repeat(lease->object, std::max(lease->ttl, session.retry_for()), rpc);
  if (status.ok()) return;
  if (wire::errc_of(status) == Errc::lease_expired && BootClock::now() - began > receipt_life) {
    throw_error(
        Errc::unavailable, lease->object,
        "no daemon answered for over 60 s, and the lease has ended since, so ending it may have taken "
        "effect; see the status");
  }
  wire::throw_status(status, lease->object);
}

std::shared_ptr<Lease> LeaseRequest::hold(const std::string& id, Clock::duration ttl) {
  auto lease = std::make_shared<Lease>(session_.shared_from_this(), object_, kind_, id, ttl, sent_);
  // After a slow answer, nobody knows how much of the lease is left.
  if (BootClock::now() - sent_ > ttl / 3) {
    v1::RenewRequest request;
    request.add_leases(id);
    v1::RenewResponse response;
    const Rpc renew = rpc_of(&GroupStub::Renew, request, response);
    const grpc::Status status =
        session_.repeat(object_, session_.retry_for(), [&](Stubs& stubs, auto& context) {
          lease->confirmed = BootClock::now();
          return renew(stubs, context);
        });
    if (!status.ok()) wire::throw_status(status, object_);
    if (response.expired_size() > 0) throw_lease_lost(*lease);
  }
  renewal_.hold(lease);
  return lease;
}

// If this fails, the lease runs out.
void LeaseRequest::give_back(const std::string& id) {
  v1::FinishRequest request;
  request.set_lease(id);
  request.set_error("its thread was cancelled as it began");
  v1::FinishResponse response;
  try_briefly(session_, rpc_of(&GroupStub::Finish, request, response));
}

Leaseholder& Leaseholder::operator=(Leaseholder&& other) noexcept {
  if (this != &other) {
    abandon();
    lease_ = std::move(other.lease_);
  }
  return *this;
}

std::stop_token Leaseholder::lost() const { return lease_ ? lease_->lost.get_token() : std::stop_token(); }

Deadline Leaseholder::held_until() const {
  return lease_ ? detail::deadline_at(lease_->runs_out()) : Deadline();
}

void Leaseholder::finish(const std::string& error) {
  const std::shared_ptr<Lease> lease = std::move(lease_);
  if (!lease) return;
  v1::FinishRequest request;
  request.set_lease(lease->id);
  request.set_error(error);
  v1::FinishResponse response;
  end_lease(lease, rpc_of(&GroupStub::Finish, request, response));
}

void Leaseholder::finish_failed(std::string_view reason) {
  finish(shm::cut(detail::reason_to_record(reason), max_reason_bytes));
}

void Leaseholder::abandon() noexcept {
  if (!lease_) return;
  const shm::NoCancellation uncancelled;
  // If this fails, the lease has run out or will, and the waiters hear of that.
  shm::ignoring_errors([&] { finish(abandon_reason(lease_->kind)); });
}

}  // namespace convene::remote
