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
  return {session, call(*session, &SemaphoreStub::CreateSemaphore, request, name).name()};
}

Semaphore Semaphore::create(std::string_view name, std::int64_t slots, const Options& options) {
  return make(name, slots, false, options);
}

Semaphore Semaphore::open_or_create(std::string_view name, std::int64_t slots, const Options& options) {
  return make(name, slots, true, options);
}

Semaphore Semaphore::open(std::string_view name, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  await_object(*session, name, Kind::semaphore, 0, options);
  return {session, std::string(name)};
}

std::optional<Permit> Semaphore::acquire_by(std::int64_t slots, std::string_view label, Deadline deadline,
                                            const std::stop_token& stop) const {
  // A daemon would take zero for one.
  if (slots == 0)
    throw_error(Errc::invalid_argument, name(), "a permit cannot take 0 slots; ask for 1 or more");
  v1::AcquireResponse granted;
  auto lease = LeaseRequest(session(), name(), Kind::semaphore, label, slots)
                   .wait(&SemaphoreStub::Acquire, &SemaphoreStub::AsyncAcquire, granted, deadline, stop);
  if (!lease) return std::nullopt;
  // A daemon before version 0.3 grants one slot whatever was asked for.
  if (granted.slots().empty()) granted.add_slots(granted.slot());
  Permit permit(std::move(lease), {granted.slots().begin(), granted.slots().end()}, granted.token());
  if (granted.slots_size() == slots) return permit;
  throw_error(Errc::incompatible, name(), "the daemon cannot grant several slots together; upgrade convened");
}

void Semaphore::resize(std::int64_t slots) const { resize_object(session(), name(), Kind::semaphore, slots); }

}  // namespace convene::remote
