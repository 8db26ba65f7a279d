#include "shm/kinds/semaphore.hpp"

#include <convene/semaphore.hpp>

#include "client/local/access.hpp"
#include "client/local/opening.hpp"
#include "shm/kinds/room_wait.hpp"

namespace convene {

using detail::object_of;
using detail::open_object;
using detail::Opening;

namespace {

// Out of line, so that the fast path stays small.
[[gnu::noinline]] std::optional<Permit> acquire_slowly(const detail::ObjectPtr& object, std::int64_t slots,
                                                       std::string_view label, detail::Deadline deadline,
                                                       const std::stop_token& stop) {
  const std::optional<shm::Effect> taken = begin_when_room(static_cast<shm::Semaphore&>(*object),
                                                           {.label = label, .units = slots}, deadline, stop);
  return taken ? std::optional(detail::Access::permit(object, *taken)) : std::nullopt;
}

}  // namespace

Permit::Permit(std::shared_ptr<shm::Object> semaphore, std::uint32_t table_slot, std::uint32_t number,
               std::uint64_t token)
    : semaphore_(std::move(semaphore)),
      table_slot_(table_slot),
      process_(shm::this_process()),
      number_(number),
      token_(token) {}

Permit& Permit::operator=(Permit&& other) noexcept {
  detail::move_assign(*this, other);
  return *this;
}

[[gnu::flatten]] void Permit::give_back() noexcept {
  const std::shared_ptr<shm::Object> semaphore = std::move(semaphore_);
  if (process_ != shm::this_process()) return;
  shm::ignoring_errors([&] { static_cast<shm::Semaphore&>(*semaphore).release(table_slot_); });
}

std::vector<std::int64_t> Permit::slots() const {
  if (numbers_) return *numbers_;
  return number_ < 0 ? std::vector<std::int64_t>() : std::vector{number_};
}

void Permit::check() const {
  if (semaphore_) semaphore_->check_file();
}

Semaphore Semaphore::create(std::string_view name, std::int64_t slots, const Options& options) {
  return Semaphore(open_object(Opening::create, name, shm::Semaphore::blueprint(name, slots), options));
}

Semaphore Semaphore::open_or_create(std::string_view name, std::int64_t slots, const Options& options) {
  return Semaphore(
      open_object(Opening::open_or_create, name, shm::Semaphore::blueprint(name, slots), options));
}

Semaphore Semaphore::open(std::string_view name, const Options& options) {
  return Semaphore(open_object(Opening::open, name, {.identity = {.kind = Kind::semaphore}}, options));
}

[[gnu::flatten]] Permit Semaphore::acquire(std::string_view label, const std::stop_token& stop) const {
  if (const auto taken = object_of<shm::Semaphore>(*this).try_reacquire(label))
    return detail::Access::permit_of_one(object(), *taken);
  return *acquire_slowly(object(), 1, label, detail::never, stop);
}

[[gnu::flatten]] std::optional<Permit> Semaphore::acquire_by(std::int64_t slots, std::string_view label,
                                                             detail::Deadline deadline,
                                                             const std::stop_token& stop) const {
  if (const auto taken = slots == 1 ? object_of<shm::Semaphore>(*this).try_reacquire(label) : std::nullopt)
    return detail::Access::permit_of_one(object(), *taken);
  return acquire_slowly(object(), slots, label, deadline, stop);
}

std::int64_t Semaphore::slots() const { return object()->shape().size; }

void Semaphore::resize(std::int64_t slots) const { object_of<shm::Semaphore>(*this).resize(slots); }

}  // namespace convene
