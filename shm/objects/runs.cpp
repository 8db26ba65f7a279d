#include "shm/objects/runs.hpp"

#include <array>

#include "shm/base/limits.hpp"
#include "shm/owner/processes.hpp"

namespace convene::shm {
namespace {

// The ids of the last unfinished runs that this process has left. Under a ForkGuard.
constinit std::array<u64, 64> runs_left{};

bool awaits_parties(const Object& object) {
  const std::optional<Run> run = object.run();
  return run && run->awaits_parties && run->last_join != 0;
}

}  // namespace

// Nobody makes a unique name a second time, so a late party finds that it is gone.
i64 linger_ns_of(const Object& object) {
  const i64 own = object.identity().linger_ns;
  if (!awaits_parties(object) || is_unique_name(object.name())) return own;
  return std::max(own, std::chrono::nanoseconds(default_linger).count());
}

bool is_over_for(const Object& object, const Opener& opener) {
  const std::optional<Run> run = opener.intent != Opener::Intent::look ? object.run() : std::nullopt;
  if (!run) return false;
  // One that was made to linger can still be opened, and its members replaced.
  if (object.identity().linger_ns > 0 && opener.intent == Opener::Intent::open) return false;
  if (!run->awaits_parties || opener.intent == Opener::Intent::create) return true;
  if (opener.started) return *opener.started > run->last_join;
  return std::ranges::count(runs_left, object.identity().id) != 0 ||
         Moment::start_of_this_process() > run->last_join;
}

void note_leaving(const Object& object) {
  if (!object.has_taken_part() || !awaits_parties(object)) return;
  std::shift_right(runs_left.begin(), runs_left.end(), 1);
  runs_left.front() = object.identity().id;
}

}  // namespace convene::shm
