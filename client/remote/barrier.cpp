#include <convene/remote/barrier.hpp>

#include "client/remote/lease_calls.hpp"

namespace convene::remote {

bool Member::arrive_and_wait_by(Deadline deadline, const std::stop_token& stop) {
  if (!lease_)
    throw_error(Errc::not_owner, {}, "this member has left its barrier or was moved from; join first");
  const std::string& barrier = lease_->object;
  refuse_forked_child(barrier);
  // A member that was told to stop may have cut its work short. But if it arrived before that, the phase may
  // have completed, and only the daemon knows.
  if (!may_have_arrived_ && lease_->is_lost()) throw_lease_lost(*lease_);
  may_have_arrived_ = true;
  v1::ArriveRequest request;
  request.set_lease(lease_->id);
  request.set_phase(static_cast<std::int64_t>(phase_));
  v1::ArriveResponse response;
  Session& session = *lease_->session;
  grpc::Status status = block(session, &BarrierStub::AsyncArrive, request, response, barrier, deadline, stop);
  // The arrival must stand, even if the stop came before the request was sent.
  if (status.error_code() == grpc::CANCELLED &&
      try_without_waiting(session, &BarrierStub::Arrive, request, response)) {
    status = grpc::Status::OK;
  }
  if (!ended_in_time(status, barrier)) return false;
  may_have_arrived_ = false;
  ++phase_;
  replacements_ = response.replacements();
  return true;
}

void Member::arrive_and_drop() {
  const std::shared_ptr<Lease> lease = std::move(lease_);
  if (!lease) return;
  v1::ArriveAndDropRequest request;
  request.set_lease(lease->id);
  v1::ArriveAndDropResponse response;
  end_lease(lease, rpc_of(&BarrierStub::ArriveAndDrop, request, response));
}

Barrier Barrier::make(std::string_view name, std::int64_t parties, const std::vector<std::string>& members,
                      bool exist_ok, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  auto request = creation_of<v1::CreateBarrierRequest>(name, exist_ok, options);
  shm::check_members(name, members);
  request.set_parties(parties);
  request.mutable_members()->Assign(members.begin(), members.end());
  return {session, create_with_members(*session, &BarrierStub::CreateBarrier, request, options), parties};
}

Barrier Barrier::create(std::string_view name, std::int64_t parties, const Options& options) {
  return make(name, parties, {}, false, options);
}

Barrier Barrier::open_or_create(std::string_view name, std::int64_t parties, const Options& options) {
  return make(name, parties, {}, true, options);
}

Barrier Barrier::create(std::string_view name, const std::vector<std::string>& members,
                        const Options& options) {
  return make(name, std::ssize(members), members, false, options);
}

Barrier Barrier::open_or_create(std::string_view name, const std::vector<std::string>& members,
                                const Options& options) {
  return make(name, std::ssize(members), members, true, options);
}

Barrier Barrier::open(std::string_view name, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  return {session, std::string(name), await_object(*session, name, Kind::barrier, 0, options)};
}

std::optional<Member> Barrier::join_by(std::string_view label, detail::Deadline deadline,
                                       const std::stop_token& stop) const {
  v1::JoinResponse granted;
  auto lease = LeaseRequest(session(), name(), Kind::barrier, label)
                   .wait(&BarrierStub::Join, &BarrierStub::AsyncJoin, granted, deadline, stop);
  if (!lease) return std::nullopt;
  return Member(std::move(lease), static_cast<std::uint64_t>(granted.phase()), granted.replacements());
}

}  // namespace convene::remote
