#include "shm/kinds/queue/waits.hpp"

#include "shm/base/client_support.hpp"

namespace convene::shm::queue {
namespace {

using namespace std::chrono_literals;

// How long past its deadline a call waits for the lock. Without that, a descheduled holder would make a queue
// look empty or full.
constexpr auto lock_grace = 250ms;
constexpr auto first_lock_pause = 50us;

// A put that has waited this long keeps later ones from taking its room.
constexpr auto put_patience = 2ms;
// How long a reservation lasts unless it is renewed, and so how long a stopped or dead waiter delays others.
constexpr auto reservation_length = 128ms;
constexpr auto longest_turn = 8s;

}  // namespace

void QueueWait::park() {
  if (slot() == 0 && !queue_.can_spare_a_slot()) queue_.throw_no_slot(Errc::no_space);
  Wait::park();
}

bool QueueWait::poll() {
  if (slot() != 0) queue_.ask_for_ring(ring_);
  if (glance()) return true;
  if (is_locked_out() && queue_.recover_throttled(Urgency::last_chance) && glance()) return true;
  locked_out_since_ = is_locked_out() ? std::min(locked_out_since_, Clock::now()) : never;
  return false;
}

// While it is locked out, each pause is as long as all the earlier ones together.
Deadline QueueWait::poll_by() const {
  if (locked_out_since_ == never) return never;
  const Deadline now = Clock::now();
  return now + (now - locked_out_since_) + first_lock_pause;
}

bool QueueWait::run(Deadline deadline, const std::stop_token& stop) {
  if (block_or_cancel(*this, deadline, stop)) return true;
  for (const Deadline last = Clock::now() + lock_grace; is_locked_out() && Clock::now() < last;) {
    if (block_or_cancel(*this, std::min(last, poll_by()), stop)) return true;
  }
  return false;
}

// Putting

PutWait::~PutWait() {
  cancel_with([&] { queue_.end_reservation(slot()); });
  if (filling_ != 0 && process_ == this_process()) ignoring_errors([&] { queue_.abandon(filling_); });
}

void PutWait::park() {
  if (slot() != 0) return;
  QueueWait::park();
  queue_.slot(slot()).deadline = now_ns();
  queue_.slot(slot()).next_place = charge_for(data_.size());
}

bool PutWait::poll() {
  if (QueueWait::poll()) return true;
  if (slot() != 0 && !is_locked_out()) claim_turn();
  return false;
}

Deadline PutWait::poll_by() const {
  const Deadline now = Clock::now();
  return std::min(QueueWait::poll_by(), now < turn_ends_ ? now + reservation_length / 2 : never);
}

// Small items would starve a large one, so it reserves its room for a turn. If a slow item outlasts the turn,
// the reservation is given up until that item has ended, so that others go on. The next turn is twice as
// long.
void PutWait::claim_turn() {
  const Deadline now = Clock::now();
  if (now - put_patience < Deadline(Clock::duration(queue_.slot(slot()).deadline))) return;
  if (!queue_.may_reserve(slot())) return;
  if (now >= turn_ends_) {
    const u64 oldest = queue_.oldest_item();
    if (turn_ends_ != Deadline{} && held_up_by_ == 0) held_up_by_ = oldest;
    if (held_up_by_ == oldest) return queue_.end_reservation(slot());
    held_up_by_ = 0;
    turn_length_ = std::clamp<Clock::duration>(2 * turn_length_, reservation_length, longest_turn);
    turn_ends_ = now + turn_length_;
  }
  queue_.reserve_room(slot(), std::min(turn_ends_, now + reservation_length));
}

// Taking

// A put rings one taker, who therefore owes the others the next ring.
TakeWait::~TakeWait() {
  cancel_with([&] {
    disarm(queue_, slot());
    if (!queue_.has_sleepers()) return;
    queue_.ask_for_ring(takers);
    queue_.wake(takers);
  });
}

bool TakeWait::poll() {
  if (QueueWait::poll()) return true;
  if (peers_ == nullptr || is_locked_out()) return false;
  std::optional<TaskFailed> failure = peers_->failure();
  if (!failure) return false;
  queue_.recover(Search::blockers);  // The dead producer's last item comes first.
  if (QueueWait::poll()) return true;
  if (!is_locked_out()) peers_failure_ = std::move(failure);
  return peers_failure_.has_value();
}

Deadline TakeWait::poll_by() const {
  return std::min(QueueWait::poll_by(), peers_ != nullptr ? Clock::now() + peers_interval : never);
}

Taken TakeWait::result() const {
  if (peers_failure_) detail::throw_report(*peers_failure_);
  return taken_;
}

// Waiting for the end

Outcome DrainWait::attempt() {
  queue_.check_file_lately();
  const Control& shared = queue_.control();
  const bool drained = closing_ ? queue_.is_finished() : shared.drained_at >= put_ || queue_.is_drained();
  const bool over = drained || (fail_fast_ && shared.failed != 0);
  return over ? Outcome::over : Outcome::not_yet;
}

void DrainWait::conclude() const {
  if (queue_.control().failed == 0) return;
  std::vector<Failure> failures = queue_.failures();
  const i64 count = std::max(static_cast<i64>(queue_.control().failed), std::ssize(failures));
  detail::throw_report({queue_.name(), std::move(failures), count, 0, {}, Kind::queue});
}

}  // namespace convene::shm::queue
