#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "daemon/service/backend.hpp"
#include "shm/base/close_probes.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene::daemon {

/// Maintains every object of a directory, on a thread of its own. One inotify watch tells it the moment that
/// a process leaves an object or a watched group changes. It also comes back when a lease or a linger runs
/// out, and sweeps the whole directory slowly, in case an event was lost.
class DirectoryMonitor {
 public:
  /// Called on the monitor's thread.
  struct Hooks {
    /// A wait on this name may have ended, or the name came or went. Returns whether a call was waiting on
    /// it.
    std::function<bool(const std::string& name)> changed;
    /// The name is missing, or its object is unusable because of `error`.
    std::function<void(const std::string& name, const std::exception_ptr& error)> gone;
    /// Before an object that was there at the start is first maintained.
    std::function<void(const std::string& name)> inherited;
    /// After each visit.
    std::function<void(const std::string& name, const shm::Maintained& found)> visited;
    /// A process has closed the log's pipe.
    std::function<void()> logged;
  };

  DirectoryMonitor(shm::Directory directory, Hooks hooks);
  DirectoryMonitor(const DirectoryMonitor&) = delete;
  DirectoryMonitor& operator=(const DirectoryMonitor&) = delete;
  ~DirectoryMonitor();

  /// Returns after the first sweep, or after a second if that takes longer.
  void start();
  [[nodiscard]] bool is_starting() const { return starting_; }

  /// For the daemon's own changes, which cause no event: the object exists, and needs a visit before long.
  void visit_soon(const std::string& name);

  /// The daemon has removed it.
  void note_removal(const std::string& name);

  [[nodiscard]] Vitals vitals() const;

 private:
  struct Entry {
    Deadline due = detail::never;  // Its place in `agenda_`.
    Deadline not_before{};         // Bounds the share of time that visits to it can take.
    shm::CloseProbes probes{.made = 0};
    std::int64_t leases = 0;
    bool exists = false;
    bool error_is_logged = false;
  };
  struct Visit {
    shm::Maintained found{};
    std::string error{};     // For the log. Empty if there was none.
    Clock::duration cost{};  // In processor time.
  };
  using Entries = std::unordered_map<std::string, Entry>;

  void run();
  void work_once();
  bool read_events();
  void begin_sweep();
  void sweep_one();
  void visit(const std::string& name);
  Visit maintain(const std::string& name);
  bool plan_next_visit(const std::string& name, const Visit& last);
  void sleep_until(Deadline time);
  // These need `mutex_`.
  void schedule(Entries::value_type& entry, Deadline time);
  void set_usage(Entry& entry, bool exists, std::int64_t leases);

  const shm::Directory directory_;
  const Hooks hooks_;
  shm::File events_;
  shm::File wake_up_;  // An eventfd.

  std::mutex mutex_;  // Never held during a visit or a hook.
  Entries entries_;
  std::set<std::pair<Deadline, const std::string*>> agenda_;
  Deadline asleep_until_{};

  // The thread's own.
  std::vector<std::string> unswept_;
  Deadline sweep_due_{};
  detail::Clock::duration sweep_cost_{};
  Deadline churn_since_{};
  int churn_ = 0;

  std::atomic<std::int64_t> objects_ = 0;
  std::atomic<std::int64_t> leases_ = 0;
  std::atomic<Deadline> last_turn_ = detail::Clock::now();
  std::atomic<bool> starting_ = true;
  std::atomic<bool> stopping_ = false;
  std::promise<void> swept_;
  std::thread thread_;
};

}  // namespace convene::daemon
