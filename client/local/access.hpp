#pragma once

#include <convene/barrier.hpp>
#include <convene/queue.hpp>
#include <convene/semaphore.hpp>
#include <convene/shared.hpp>
#include <convene/wait_group.hpp>

#include "shm/kinds/queue/queue.hpp"
#include "shm/kinds/semaphore.hpp"

namespace convene::detail {

using ObjectPtr = std::shared_ptr<shm::Object>;

/// Lets one part of the library reach into the public classes of another.
struct Access {
  static const std::shared_ptr<shm::Object>& object(const Handle& handle) { return handle.object(); }

  // The owners of what this process has just taken.
  static Task task(std::shared_ptr<shm::Object> group, const shm::Effect& begun) {
    return {std::move(group), begun.slot, shm::this_process()};
  }
  static Permit permit_of_one(std::shared_ptr<shm::Object> semaphore, const shm::Effect& begun) {
    const shm::u64 token = static_cast<shm::Semaphore&>(*semaphore).token_at(begun.version);
    return {std::move(semaphore), begun.slot, shm::Semaphore::number_of(begun), token};
  }
  static Permit permit(std::shared_ptr<shm::Object> object, const shm::Effect& begun) {
    auto& semaphore = static_cast<shm::Semaphore&>(*object);
    Permit permit = permit_of_one(std::move(object), begun);
    if (shm::Semaphore::has_several(begun))
      permit.numbers_ = std::make_unique<std::vector<std::int64_t>>(semaphore.numbers_in(begun.slot));
    return permit;
  }
  static std::optional<Item> item(const ObjectPtr& queue, const shm::queue::Taken& taken) {
    std::optional<Item> item;  // Filled in place, since moving it would cost a tenth of a take.
    if (taken.slot == 0) return item;
    item.emplace().queue_ = queue;
    item->data_ = taken.data;
    item->id_ = taken.id;
    item->attempt_ = taken.attempt;
    item->slot_ = taken.slot;
    item->process_ = shm::this_process();
    return item;
  }
  static void note_locked(ValueGuard& guard) { guard.note_locked(); }
  struct HeldGuard : ValueGuard {
    explicit HeldGuard(const std::shared_ptr<shm::Object>& value) : ValueGuard(*value, value) {
      Access::note_locked(*this);
    }
  };

  // The steps of a member's wait.
  static const std::shared_ptr<shm::Object>& barrier_of(const Member& member) { return member.barrier(); }
  static void arrive(Member& member) { member.arrive(); }
  static std::uint64_t complete_phase(Member& member) { return member.complete_phase(); }
};

/// Ends what `target` holds as its destructor would, and moves `source` into it.
template <class Owner>
void move_assign(Owner& target, Owner& source) noexcept {
  if (&target == &source) return;
  std::destroy_at(&target);
  std::construct_at(&target, std::move(source));
}

/// A handle's object. Its kind was checked when it was opened.
template <class OfKind>
OfKind& object_of(const Handle& handle) {
  return static_cast<OfKind&>(*Access::object(handle));
}

}  // namespace convene::detail
