#include "shm/wait/yield_ban.hpp"

#include <sched.h>

#include <algorithm>

namespace convene::shm {
namespace {

using namespace std::chrono_literals;

// Another waiter keeps the core for microseconds. An unrelated busy process keeps it for a whole time slice.
constexpr auto long_turn = 500us;
// A ban lasts this many times the lost time, or the last ban. So trying again takes an ever smaller share.
constexpr i64 ban_factor = 8;
constexpr Clock::duration time_slice = 4ms;  // A longer loss, as when a crowd starts up, counts as this.
constexpr Clock::duration max_ban = 1s;

// One of the header's `last_turns`. Its unit is coarse, so that it is rarely written.
using TurnCore = Bits<0, 12>;
using TurnTime = Bits<12, 20>;
constexpr auto turn_unit = 64us;

// A loss soon after a ban means that the busy processes are still there, so the next ban is longer. That does
// not follow if processes have just joined the object, since their start may have taken the time.
void ban_yields(Header& header, i64 now, Clock::duration lost, bool newcomers) {
  const i64 last_end = header.yield_ban_end;
  if (now < last_end && last_end - now <= max_ban.count()) return;
  const i64 last_length = std::clamp<i64>(header.yield_ban_length, 0, max_ban.count());
  const bool again = !newcomers && last_end > now - 4 * lost.count();
  const i64 length = std::min(
      max_ban.count(), ban_factor * std::max(std::min(lost, time_slice).count(), again ? last_length : 0));
  header.yield_ban_length = length;
  header.yield_ban_end = now + length;
}

}  // namespace

// Relaxed, as it is a hint.
Clock::duration note_turn(Header& header, Deadline now) {
  const auto core = static_cast<u32>(sched_getcpu());
  const auto time = static_cast<u64>(now.time_since_epoch() / turn_unit);
  const auto turn = static_cast<u32>(TurnCore::put(core) | TurnTime::put(time));
  std::atomic<u32>& cell = header.last_turns[core % header.last_turns.size()];
  const u32 last = cell.load(std::memory_order_relaxed);
  if (last != turn) cell.store(turn, std::memory_order_relaxed);
  const bool same_core = TurnCore::get(last) == TurnCore::get(turn);
  return same_core ? TurnTime::get32(turn - last) * turn_unit : Clock::duration::max();
}

bool are_yields_banned(const Header& header, Deadline now) {
  const Deadline end{Clock::duration(header.yield_ban_end)};
  return now < end && end - now <= 2 * max_ban;
}

// Time that other waiters ran during the yield is well spent, so only the time since one last ran on this
// core counts as lost. In a crowd, yielding still pays while that is less than half of the whole.
Deadline yield_warily(Header& header, Deadline now) {
  note_turn(header, now);
  const u64 draws = header.draws;
  sched_yield();
  const Deadline after = Clock::now();
  const Clock::duration lost = std::min(after - now, note_turn(header, after));
  if (lost > long_turn && 2 * lost > after - now)
    ban_yields(header, after.time_since_epoch().count(), lost, header.draws != draws);
  return after;
}

}  // namespace convene::shm
