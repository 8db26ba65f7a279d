#include "shm/kinds/room_wait.hpp"

namespace convene::shm {

RoomWait::RoomWait(Tasks& tasks, Attempt attempt, i64 units, std::string_view label)
    : Wait(tasks), tasks_(tasks), attempt_(std::move(attempt)), units_(units), label_(label) {
  if (units != 1) check_slots(tasks.name(), units, tasks.size());
}

RoomWait::~RoomWait() {
  cancel_with([&] {
    if (place_ == 0) return;
    if (tasks_.slot(slot()).cell.stamp() != stamp_) {
      let_go_of_slot();
    } else {
      tasks_.slot(slot()).label.clear();  // The next waiter may get this slot.
    }
    const RoomQueue queue(tasks_);
    queue.leave(place_);
    if (tasks_.room() > 0) queue.ring_first();  // Only the first is rung, however much room is made.
  });
}

void RoomWait::park() {
  Wait::park();
  if (place_ != 0) return;
  tasks_.slot(slot()).label.store(label_);
  stamp_ = tasks_.slot(slot()).cell.stamp();
  place_ = RoomQueue(tasks_).join(slot(), static_cast<u32>(units_));
}

// After a shrink below what it wants, the attempt refuses it.
bool RoomWait::glance() {
  const bool has_room = tasks_.room() - units_ >= RoomQueue(tasks_).wanted_ahead(place_);
  return (has_room || (units_ > 1 && units_ > tasks_.size())) && attempt_(place_);
}

bool RoomWait::poll() {
  const RoomQueue queue(tasks_);
  for (;;) {
    if (place_ != 0) queue.hold(place_);
    // The first poll tries even without room, so that a claim with nothing to claim is refused at once.
    if (std::exchange(polled_, true) ? glance() : attempt_(place_)) return true;
    const i64 room = tasks_.room();
    if (room <= 0) queue.stop_hurrying();
    if (room > 0 && tasks_.dying_slot() != 0) {
      // A member is retried only once its last holder is gone, for which nobody may ring.
      tasks_.recover_throttled(Urgency::last_chance);
      poll_by_ = Clock::now() + std::chrono::milliseconds(2);
      return false;
    }
    poll_by_ = room < units_ ? never : queue.hurry_first(room);
    if (poll_by_ != Deadline{}) return false;
  }
}

bool queue_for_room(Tasks& tasks, const RoomWait::Attempt& attempt, Deadline deadline,
                    const std::stop_token& stop, const NewTask& task) {
  RoomWait wait(tasks, attempt, task.units, task.label);
  if (deadline != Deadline{}) wait.park();  // Before spinning, so that those who come later stand behind.
  return block_or_cancel(wait, deadline, stop);
}

}  // namespace convene::shm
