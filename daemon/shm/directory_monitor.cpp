#include "daemon/shm/directory_monitor.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "daemon/base/log.hpp"
#include "daemon/base/metrics.hpp"
#include "shm/base/throttle.hpp"
#include "shm/owner/daemon_log.hpp"
#include "shm/owner/seat_index.hpp"

namespace convene::daemon {
namespace {

using namespace std::chrono_literals;

constexpr auto soon = 100ms;
constexpr auto least_sweep_interval = 10s;
constexpr auto stuck_after = 5s;
constexpr shm::Throttle visit_throttle{.factor = 3, .most = soon};  // For each object.
constexpr shm::Throttle sweep_throttle{.factor = 200, .least = least_sweep_interval};
// Busy programs that open and close objects must not wake the thread for each event. After `churn_limit`
// wake-ups within a window, none of which served a waiter, it reads events only once per `churn_batch`.
constexpr int churn_limit = 50;
constexpr auto churn_window = 10ms;
constexpr auto churn_batch = 500us;

}  // namespace

DirectoryMonitor::DirectoryMonitor(shm::Directory directory, Hooks hooks)
    : directory_(std::move(directory)),
      hooks_(std::move(hooks)),
      events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "inotify"),
      wake_up_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd") {
  constexpr auto mask = IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE;
  if (!events_ || !wake_up_ || inotify_add_watch(events_.descriptor(), directory_.path().c_str(), mask) < 0) {
    shm::throw_error(Errc::limit_reached, directory_.path(),
                     "cannot watch it: " + std::generic_category().message(errno) +
                         "; check fs.inotify.max_user_instances and max_user_watches");
  }
}

DirectoryMonitor::~DirectoryMonitor() {
  stopping_ = true;
  eventfd_write(wake_up_.descriptor(), 1);
  if (thread_.joinable()) thread_.join();
}

void DirectoryMonitor::start() {
  const std::future<void> swept = swept_.get_future();
  thread_ = std::thread(&DirectoryMonitor::run, this);
  swept.wait_for(1s);
}

Vitals DirectoryMonitor::vitals() const {
  return {.turning = Clock::now() - last_turn_.load() < stuck_after, .objects = objects_, .leases = leases_};
}

void DirectoryMonitor::visit_soon(const std::string& name) {
  const Deadline time = Clock::now() + soon;
  const std::scoped_lock lock(mutex_);
  Entries::value_type& entry = *entries_.try_emplace(name).first;
  set_usage(entry.second, true, entry.second.leases);
  schedule(entry, time);
  if (time < asleep_until_) {
    asleep_until_ = {};
    eventfd_write(wake_up_.descriptor(), 1);
  }
}

void DirectoryMonitor::note_removal(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(name); found != entries_.end()) set_usage(found->second, false, 0);
}

void DirectoryMonitor::schedule(Entries::value_type& entry, Deadline time) {
  time = std::max(time, entry.second.not_before);
  if (time >= entry.second.due) return;
  agenda_.erase({entry.second.due, &entry.first});
  agenda_.emplace(time, &entry.first);
  entry.second.due = time;
}

void DirectoryMonitor::set_usage(Entry& entry, bool exists, std::int64_t leases) {
  objects_ += int{exists} - int{std::exchange(entry.exists, exists)};
  leases_ += leases - std::exchange(entry.leases, leases);
}

void DirectoryMonitor::run() {
  while (!stopping_) {
    last_turn_ = Clock::now();
    try {
      work_once();
    } catch (const std::exception& error) {
      log_error(error.what());
      std::this_thread::sleep_for(soon);
    }
  }
}

// Does the one most urgent thing, so that a sweep delays a recovery by one visit at most.
void DirectoryMonitor::work_once() {
  const bool had_events = read_events();
  const Deadline now = Clock::now();
  std::unique_lock lock(mutex_);
  const Deadline visit_due = agenda_.empty() ? detail::never : agenda_.begin()->first;
  if (visit_due <= now) {
    const std::string name = *agenda_.begin()->second;
    agenda_.erase(agenda_.begin());
    entries_.at(name).due = detail::never;
    lock.unlock();
    visit(name);
    // Endless events must not hold up a sweep that makes up for lost ones.
    if (had_events && !unswept_.empty()) sweep_one();
  } else if (!unswept_.empty() || now >= sweep_due_) {
    lock.unlock();
    unswept_.empty() ? begin_sweep() : sweep_one();
  } else {
    const Deadline until = asleep_until_ = std::min(visit_due, sweep_due_);
    lock.unlock();
    sleep_until(until);
  }
}

void DirectoryMonitor::sleep_until(Deadline time) {
  const Deadline now = Clock::now();
  if (now - churn_since_ > churn_window) {
    churn_since_ = now;
    churn_ = 0;
  }
  const bool batching = ++churn_ > churn_limit;
  const auto length =
      std::clamp<Clock::duration>(time - now, batching ? churn_batch : 0ns, batching ? churn_batch : 1s);
  const timespec timeout = shm::to_timespec(length);
  std::array<pollfd, 2> sources{{{wake_up_.descriptor(), POLLIN, 0}, {events_.descriptor(), POLLIN, 0}}};
  ppoll(sources.data(), batching ? 1 : 2, &timeout, nullptr);
  if (eventfd_t rings = 0; sources[0].revents != 0) eventfd_read(wake_up_.descriptor(), &rings);
}

bool DirectoryMonitor::read_events() {
  alignas(inotify_event) std::array<char, 16 << 10> buffer;
  const ssize_t size = read(events_.descriptor(), buffer.data(), buffer.size());
  for (const char* next = buffer.data(); next - buffer.data() < size;) {
    const auto& event = *reinterpret_cast<const inotify_event*>(next);
    next += sizeof event + event.len;
    if ((event.mask & IN_Q_OVERFLOW) != 0) {
      log_warning("inotify dropped events; looking at every object");
      begin_sweep();
    }
    if (event.len != 0 && std::string_view(event.name) == shm::log_pipe_file) hooks_.logged();
    if (event.len == 0 || event.name[0] == '.' || (event.mask & IN_ISDIR) != 0) continue;
    const std::string name = event.name;
    if ((event.mask & IN_CLOSE_WRITE) == 0 && hooks_.changed(name)) churn_ = 0;
    if ((event.mask & IN_ATTRIB) != 0) continue;
    const std::scoped_lock lock(mutex_);
    Entries::value_type& entry = *entries_.try_emplace(name).first;
    entry.second.probes.made = 0;
    if ((event.mask & IN_CLOSE_WRITE) == 0)
      entry.second.not_before = {};  // The name now refers to a new object.
    schedule(entry, Clock::now());
  }
  return size > 0;
}

void DirectoryMonitor::begin_sweep() {
  sweep_due_ = Clock::now() + least_sweep_interval;
  sweep_cost_ = {};
  unswept_ = directory_.names();
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, entry] : entries_) unswept_.push_back(name);  // Their files may be gone.
  }
  std::sort(unswept_.begin(), unswept_.end());
  unswept_.erase(std::unique(unswept_.begin(), unswept_.end()), unswept_.end());
  sweep_one();
}

void DirectoryMonitor::sweep_one() {
  if (!unswept_.empty()) {
    const shm::CpuTimer timer;
    const std::string name = std::move(unswept_.back());
    unswept_.pop_back();
    visit(name);
    sweep_cost_ += timer.elapsed();
  }
  if (!unswept_.empty()) return;
  unswept_.shrink_to_fit();
  shm::prune_index(directory_.path());
  sweep_due_ = Clock::now() + sweep_throttle.rest_after(sweep_cost_);
  if (starting_.exchange(false)) swept_.set_value();
}

void DirectoryMonitor::visit(const std::string& name) {
  if (starting_) hooks_.inherited(name);
  const Visit done = maintain(name);
  hooks_.visited(name, done.found);
  const bool error_is_new = plan_next_visit(name, done);
  if (done.found.deleted) report_recovery(Recovery::object, name, "it expired and is deleted");
  if (error_is_new) log_warning(done.error);
}

// Recovers after the dead or deletes an expired object, and tells those who wait.
DirectoryMonitor::Visit DirectoryMonitor::maintain(const std::string& name) {
  const shm::CpuTimer timer;
  Visit done;
  try {
    done.found = shm::maintain(directory_, name);
    if (!done.found.recovered.empty()) {
      churn_ = 0;
      hooks_.changed(name);
    }
    if (done.found.missing) hooks_.gone(name, nullptr);
  } catch (const Error& error) {
    const Errc code = error.errc();
    if (code == Errc::corrupt || code == Errc::incompatible) hooks_.gone(name, std::current_exception());
    if (code != Errc::removed) done.error = error.what();
    done.found = {.next = code == Errc::limit_reached ? Clock::now() + 1s : detail::never, .unused = true};
  }
  done.cost = timer.elapsed();
  return done;
}

// Returns whether the last visit's error has yet to be logged.
bool DirectoryMonitor::plan_next_visit(const std::string& name, const Visit& last) {
  const Deadline now = Clock::now();
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.try_emplace(name).first;
  Entry& entry = found->second;
  if (last.found.missing) {
    // If a visit is due, the name may have been made again since this one.
    if (entry.due != detail::never) {
      schedule(*found, now + soon);
    } else {
      set_usage(entry, false, 0);
      entries_.erase(found);
    }
    return false;
  }
  const bool failed = !last.error.empty();
  set_usage(entry, !failed, last.found.leases);
  // A visit that fails halfway may itself cause the next event, so it is followed by a long pause.
  entry.not_before = now + (failed ? 1s : visit_throttle.rest_after(last.cost));
  schedule(*found, last.found.next);
  if (const auto pause = last.found.unused ? std::nullopt : entry.probes.next_pause(least_sweep_interval))
    schedule(*found, now + *pause);
  return !std::exchange(entry.error_is_logged, failed) && failed;
}

}  // namespace convene::daemon
