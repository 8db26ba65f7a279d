#include "shm/kinds/barrier.hpp"

#include <convene/barrier.hpp>

#include "client/local/access.hpp"
#include "client/local/opening.hpp"
#include "shm/base/client_support.hpp"
#include "shm/wait/sleeper.hpp"

namespace convene {

using detail::open_object;
using detail::Opening;

Member::Member(std::shared_ptr<shm::Object> barrier, std::uint32_t slot)
    : barrier_(std::move(barrier)), slot_(slot), process_(shm::this_process()) {
  begin_phase(static_cast<shm::Barrier&>(*barrier_).first_phase(slot));
}

void Member::begin_phase(std::uint64_t phase) {
  phase_ = phase;
  arrived_ = false;
  if (barrier_) replacements_ = static_cast<shm::Barrier&>(*barrier_).replacements_before(phase);
}

Member& Member::operator=(Member&& other) noexcept {
  detail::move_assign(*this, other);
  return *this;
}

const std::shared_ptr<shm::Object>& Member::barrier() const {
  if (!barrier_)
    throw Error(Errc::not_owner, "this member has left its barrier or was moved from; join first");
  if (process_ != shm::this_process()) {
    shm::throw_error(Errc::not_owner, barrier_->name(),
                     "this member belongs to the process that forked this one; join here");
  }
  return barrier_;
}

void Member::arrive() {
  auto& joined = static_cast<shm::Barrier&>(*barrier());
  if (!arrived_) joined.arrive(slot_, phase_);
  arrived_ = true;
}

bool Member::arrive_and_wait_by(detail::Deadline deadline, const std::stop_token& stop) {
  arrive();
  shm::BarrierWait wait(static_cast<shm::Barrier&>(*barrier_), phase_);
  if (!block_or_cancel(wait, deadline, stop)) return false;
  if (wait.failed()) detail::throw_report(wait.report());
  complete_phase();
  return true;
}

void Member::arrive_and_drop() {
  const std::shared_ptr<shm::Object> barrier = std::move(barrier_);
  if (barrier && process_ == shm::this_process()) static_cast<shm::Barrier&>(*barrier).done(slot_);
}

void Member::fail(std::string_view reason) {
  const std::shared_ptr<shm::Object> barrier = std::move(barrier_);
  if (barrier && process_ == shm::this_process())
    static_cast<shm::Barrier&>(*barrier).fail(slot_, detail::reason_to_record(reason));
}

void Member::abandon() noexcept {
  shm::ignoring_errors([&] { fail(detail::member_abandon_reason()); });
}

Barrier Barrier::create(std::string_view name, std::int64_t parties, const Options& options) {
  return Barrier(open_object(Opening::create, name, shm::Barrier::blueprint(name, parties), options));
}

Barrier Barrier::open_or_create(std::string_view name, std::int64_t parties, const Options& options) {
  return Barrier(open_object(Opening::open_or_create, name, shm::Barrier::blueprint(name, parties), options));
}

Barrier Barrier::create(std::string_view name, const std::vector<std::string>& members,
                        const Options& options) {
  return Barrier(open_object(Opening::create, name,
                             shm::Barrier::blueprint(name, std::ssize(members), members), options));
}

Barrier Barrier::open_or_create(std::string_view name, const std::vector<std::string>& members,
                                const Options& options) {
  return Barrier(open_object(Opening::open_or_create, name,
                             shm::Barrier::blueprint(name, std::ssize(members), members), options));
}

Barrier Barrier::open(std::string_view name, const Options& options) {
  return Barrier(open_object(Opening::open, name, {.identity = {.kind = Kind::barrier}}, options));
}

Member Barrier::join(std::string_view label) const {
  const auto joined = detail::object_of<shm::Barrier>(*this).try_begin({shm::Source::claim, label});
  return {object(), joined->slot};
}

std::int64_t Barrier::parties() const { return object()->shape().size; }

}  // namespace convene
