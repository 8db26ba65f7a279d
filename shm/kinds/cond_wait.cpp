#include "shm/kinds/cond_wait.hpp"

namespace convene::shm {
namespace {

// A thread sleeps on one semaphore, so the group cannot ring it. With the group's own pause between probes,
// this tells of a death within 100 ms.
constexpr std::chrono::milliseconds peers_interval{35};

}  // namespace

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
