#include "daemon/shm/exit_monitor.hpp"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm/base/throttle.hpp"
#include "shm/objects/lifetime.hpp"
#include "shm/owner/exit_alarm.hpp"

namespace convene::daemon {
namespace {

using namespace std::chrono_literals;

// The pause after an alarm. By its end a small process is gone, and all threads of a large one have stopped.
constexpr auto settling_time = 500us;
constexpr std::size_t max_tracked = 4096;  // The waiters of further objects look on their own tick.
constexpr shm::Throttle alarm_throttle{.factor = 10, .most = 1s};
constexpr shm::Throttle tick_throttle{.factor = 50, .least = 60ms, .most = 1s};
constexpr auto cost_of_waking = 100us;  // What an alarm that is passed on counts as.

// Only the kernel reads the mapping, so a file that somebody has truncated or overwritten does no harm.
void* map_alarm(const RuntimeDirectory& runtime) {
  const shm::File file(runtime.open_file(shm::exit_alarm_file), {});
  const std::uint32_t zero = 0;
  const bool written = pwrite(file.descriptor(), &zero, sizeof zero, 0) == sizeof zero;
  return written ? mmap(nullptr, 1, PROT_READ, MAP_SHARED, file.descriptor(), 0) : MAP_FAILED;
}

struct Round {
  Deadline look_again = shm::never;
  int passed_on = 0;
};

void look_at(shm::Object& object, bool alarmed, Round& round) {
  if (!alarmed && !object.has_sleepers()) return;
  const shm::Suspects found = object.recover_suspects(alarmed);
  round.look_again = std::min(round.look_again, found.look_again);
  // A daemon under a user of its own cannot inspect all processes. The waiters may be able to.
  if (!alarmed || found.saw_all) return;
  object.pass_on_alarm();
  ++round.passed_on;
}

}  // namespace

ExitMonitor::ExitMonitor(shm::Directory directory, const RuntimeDirectory& runtime)
    : directory_(std::move(directory)),
      alarm_(map_alarm(runtime)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

ExitMonitor::~ExitMonitor() {
  thread_.request_stop();
  raise_alarm();
  thread_.join();
  munmap(alarm_, 1);
}

void ExitMonitor::track(const std::string& name, std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = objects_.find(name); known != objects_.end()) {
    if (known->second->identity().id == id) return;
    known->second->forget_early_notice();
    objects_.erase(known);
  }
  if (id == 0 || objects_.size() >= max_tracked) return;
  try {
    objects_.emplace(name, shm::open(directory_, name, shm::Object::Role::visitor));
  } catch (const Error&) {
    return;
  }
  // A holder may have died before the object was tracked, so look as if there had been an alarm.
  has_new_ = true;
  has_objects_.notify_one();
  raise_alarm();
}

void ExitMonitor::run(const std::stop_token& stop) {
  Deadline next_look{};
  Deadline rested{};
  while (!stop.stop_requested()) {
    bool alarmed = await_alarm(next_look);
    if (alarmed) std::this_thread::sleep_until(std::max(Clock::now() + settling_time, rested));
    std::vector<std::shared_ptr<shm::Object>> objects;
    {
      std::unique_lock lock(mutex_);
      has_objects_.wait(lock, stop, [this] { return !objects_.empty(); });
      alarmed |= std::exchange(has_new_, false);
      for (const auto& [name, object] : objects_) objects.push_back(object);
    }
    const shm::CpuTimer timer;
    Round round;
    // The DirectoryMonitor reports a damaged object.
    for (const auto& object : objects) shm::ignoring_errors([&] { look_at(*object, alarmed, round); });
    const auto cost = timer.elapsed() + round.passed_on * cost_of_waking;
    const Deadline now = Clock::now();
    rested = now + alarm_throttle.rest_after(cost);
    const Deadline tick = now + tick_throttle.rest_after(cost);
    next_look = std::max(std::min(round.look_again, tick), rested);
  }
}

bool ExitMonitor::await_alarm(Deadline until) const {
  const timespec time = shm::to_timespec(until.time_since_epoch());
  if (syscall(SYS_futex, alarm_, FUTEX_WAIT_BITSET, 0, &time, nullptr, FUTEX_BITSET_MATCH_ANY) == 0)
    return true;
  std::this_thread::sleep_until(until);  // If the file is damaged, only the tick remains.
  return false;
}

void ExitMonitor::raise_alarm() const { syscall(SYS_futex, alarm_, FUTEX_WAKE, 1); }

}  // namespace convene::daemon
