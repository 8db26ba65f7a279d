#include "shm/wait/wait.hpp"

namespace convene::shm {

void Wait::give_back_slot() noexcept {
  cancel_with([&] { object_.return_slot(let_go_of_slot()); });
}

u32 Wait::let_go_of_slot() {
  if (object_.header().lookout == slot_) object_.header().lookout = 0;
  // A lease that began in the slot may have run out, and another process may be waiting there.
  if (object_.is_mine(object_.cell(slot_).seat)) disarm(object_, slot_);
  return std::exchange(slot_, 0);
}

bool Wait::poll_a_last_time() {
  // The look at the file is throttled too, or it would take most of the time of one who tries in a loop.
  object_.check_file_lately();
  object_.check_intact();
  if (object_.recover_throttled(Urgency::last_chance)) object_.check_file();
  return poll();
}

void Wait::park() {
  if (slot_ != 0) return;
  borrow_slot();
  object_.set_use(slot_, Use::waiting);
  if (ends_at_first_death()) object_.want_early_notice();
}

bool Wait::try_park() {
  try {
    park();
    return true;
  } catch (const Error& error) {
    if (error.errc() != Errc::no_space && error.errc() != Errc::permission_denied) throw;
    return false;
  }
}

void Wait::watch(Watching who) {
  park();
  if (who == Watching::daemon) object_.set_use(slot_, Use::watching, object_.cell(slot_).units());
  arm_watcher(object_, slot_, who);
}

void Watcher::set_waiters(std::size_t count) {
  object().set_use(slot(), Use::watching, static_cast<u32>(std::min<std::size_t>(count, Cell::Count::max)));
}

}  // namespace convene::shm
