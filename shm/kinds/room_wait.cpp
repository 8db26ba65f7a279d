#include "shm/kinds/room_wait.hpp"

namespace convene::shm {

RoomWait::~RoomWait() {
  cancel_with([&] {
    if (place_ == 0) return;
    const RoomQueue queue(tasks_);
    queue.leave(place_);
    if (tasks_.room() > 0) queue.ring_first();  // Only the first is rung, however much room is made.
  });
}

void RoomWait::park() {
  Wait::park();
  if (place_ == 0) place_ = RoomQueue(tasks_).join(slot());
}

bool RoomWait::glance() { return tasks_.room() > RoomQueue(tasks_).count_ahead(place_) && attempt_(place_); }

bool RoomWait::poll() {
  const RoomQueue queue(tasks_);
  for (;;) {
    if (place_ != 0) queue.hold(place_);
    // The first poll tries even without room, so that a claim with nothing to claim is refused at once.
    if (std::exchange(polled_, true) ? glance() : attempt_(place_)) return true;
    if (tasks_.room() <= 0) break;
    if (tasks_.dying_slot() != 0) {
      // A member is retried only once its last holder is gone, for which nobody may ring.
      tasks_.recover_throttled(Urgency::last_chance);
      poll_by_ = Clock::now() + std::chrono::milliseconds(2);
      return false;
    }
    poll_by_ = queue.hurry_first();
    if (poll_by_ != Deadline{}) return false;
  }
  queue.stop_hurrying();
  poll_by_ = never;
  return false;
}

bool queue_for_room(Tasks& tasks, const RoomWait::Attempt& attempt, Deadline deadline,
                    const std::stop_token& stop) {
  RoomWait wait(tasks, attempt);
  if (deadline != Deadline{}) wait.park();  // Before spinning, so that those who come later stand behind.
  return block_or_cancel(wait, deadline, stop);
}

}  // namespace convene::shm
