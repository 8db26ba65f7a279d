#include <convene/remote/semaphore.hpp>

#include "client/remote/lease_calls.hpp"

namespace convene::remote {

void Permit::check() const {
  if (lease_ && lease_->is_lost()) throw_lease_lost(*lease_);
}

Semaphore Semaphore::make(std::string_view name, std::int64_t slots, bool exist_ok, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  auto request = creation_of<v1::CreateSemaphoreRequest>(name, exist_ok, options);
  request.set_slots(slots);
  return {session, call(*session, &SemaphoreStub::CreateSemaphore, request, name).name(), slots};
}

Semaphore Semaphore::create(std::string_view name, std::int64_t slots, const Options& options) {
  return make(name, slots, false, options);
}

Semaphore Semaphore::open_or_create(std::string_view name, std::int64_t slots, const Options& options) {
  return make(name, slots, true, options);
}

Semaphore Semaphore::open(std::string_view name, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  return {session, std::string(name), await_object(*session, name, Kind::semaphore, 0, options)};
}

std::optional<Permit> Semaphore::acquire_by(std::string_view label, Deadline deadline,
                                            const std::stop_token& stop) const {
  v1::AcquireResponse granted;
  auto lease = LeaseRequest(session(), name(), Kind::semaphore, label)
                   .wait(&SemaphoreStub::Acquire, &SemaphoreStub::AsyncAcquire, granted, deadline, stop);
  if (!lease) return std::nullopt;
  return Permit(std::move(lease), granted.slot(), granted.token());
}

}  // namespace convene::remote
