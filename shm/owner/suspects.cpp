// Looks at the holders of tasks by their pids. That is cheap in a crowd, and shows a large process dead long
// before its seat does. Waiters do it on their tick. Where a wait ends at the first death, the daemon also
// has it done at each exit alarm.

#include <fcntl.h>

#include "shm/base/throttle.hpp"
#include "shm/owner/doorbell.hpp"
#include "shm/owner/object.hpp"
#include "shm/owner/processes.hpp"

namespace convene::shm {
namespace {

using namespace std::chrono_literals;

constexpr Throttle suspects_throttle{.factor = 15, .most = 450ms};
// For this long after an alarm, a process that may be on its way out is looked at again between ticks.
constexpr auto alarm_lasts = 30ms;
constexpr auto least_pause = 200us;
constexpr u32 dump_checks_per_tick = 32;

}  // namespace

void Object::want_early_notice() {
  if (header().wants_early_notice != 0 || header().wants_early_notice.exchange(1) != 0) return;
  // The daemon visits a file that a writer has closed, and otherwise at its next sweep.
  ignoring_errors([&] { static_cast<void>(reopen(O_RDWR)); });
}

void Object::pass_on_alarm() {
  header().alarm = 1;
  ring_next(*this);
}

Suspects Object::recover_suspects(bool alarmed) {
  Suspects found;
  const Deadline now = Clock::now();
  if (alarmed) alarm_ends_ = now + alarm_lasts;
  if (now >= suspects_due_.load()) {
    const CpuTimer timer;
    try {
      if (check_suspects(found)) alarm_ends_ = now;
    } catch (const Error& error) {
      if (error.errc() != Errc::limit_reached) throw;
    }
    suspects_due_ = now + suspects_throttle.rest_after(timer.elapsed());
  }
  if (now < alarm_ends_.load()) {
    found.look_again = std::max(suspects_due_.load(), now + least_pause);
  } else if (!alarmed && header().wants_early_notice != 0) {
    check_for_core_dumps(found.recovered);
  }
  return found;
}

// 0 unless the pid in the slot is that of its holder, in our namespace.
pid_t Object::pid_of_holder(u32 number, u64 seat) const {
  const auto holder = static_cast<pid_t>(Process::Pid::get(slot(number).process));
  const u64 tag = process_tag(seat, holder);
  return tag != 0 && tag == static_cast<u64>(slot(number).ttl) ? holder : 0;
}

// A process that dumps core has not begun to exit, so it raises no alarm, and only /proc shows it. That is
// too slow for a whole crowd, so its holders take turns.
void Object::check_for_core_dumps(Recoveries& done) {
  const u32 slots = capacity();
  u32 number = last_dump_check_;
  for (u32 step = 0, checks = 0; step < slots && checks < dump_checks_per_tick; ++step) {
    number = number % slots + 1;
    const Cell held = cell(number);
    const pid_t holder =
        held.use == Use::running && !is_mine(held.seat) ? pid_of_holder(number, held.seat) : 0;
    if (holder == 0) continue;
    ++checks;
    // The seat shows that the pid is still the holder's.
    if (const std::optional<int> ending = core_dump_under_way(holder);
        ending && !Probe(*this).is_dead(held.seat) && note_dying(number, held.seat, *ending, done))
      return;
  }
  last_dump_check_ = number;
}

// Returns whether it is sure: false if a holder has lost its first thread, but others may still run.
bool Object::check_suspects(Suspects& found) {
  Probe probe(*this);
  bool found_dead = false;
  bool found_dying = false;
  bool sure = true;
  found.saw_all = true;
  settle();
  for (u32 number = 1; number <= capacity(); ++number) {
    const Cell held = cell(number);
    if (held.use != Use::running || is_mine(held.seat)) continue;
    const pid_t holder = pid_of_holder(number, held.seat);
    const std::optional<robust_list_head*> list = holder != 0 ? robust_list_of(holder) : std::nullopt;
    if (!list) found.saw_all = false;
    if (!list || *list != nullptr) continue;
    if (probe.is_dead(held.seat)) {
      found_dead = true;
    } else if (const std::optional<int> ending = found_dying ? std::nullopt : exit_under_way(holder)) {
      found_dying = note_dying(number, held.seat, *ending, found.recovered);
    } else {
      sure = found.saw_all = false;
    }
  }
  if (found_dead) {
    probe.stop_asking();
    recover_held(probe, Search::blockers, found.recovered);
  }
  return sure || found_dying;
}

}  // namespace convene::shm
