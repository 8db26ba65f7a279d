#include "shm/kinds/cond_wait.hpp"

namespace convene::shm {

CondWait::CondWait(CondQueue& queue, Group* peers) : Wait(queue), queue_(queue), peers_(peers) {
  borrow_slot();
  ticket_ = queue_.join(slot());
}

CondWait::~CondWait() {
  cancel_with([&] {
    if (!consumed_ && !withdraw()) queue_.pass_on(slot(), queue_.seat());
  });
}

bool CondWait::poll() {
  queue_.settle();
  if (glance()) return true;
  if (peers_ != nullptr) peers_failure_ = peers_->failure();
  return peers_failure_.has_value();
}

Deadline CondWait::poll_by() const { return peers_ != nullptr ? Clock::now() + peers_interval : never; }

void CondWait::after_sleep() {
  if (const u64 broadcast = queue_.header().released.stamp(); broadcast > ticket_)
    help_ring(queue_, broadcast);
}

}  // namespace convene::shm
