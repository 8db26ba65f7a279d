#pragma once

// The driver for an event loop. Its waits are watchers, so whoever would ring them touches the object's file,
// and inotify reports that. inotify also reports that a file was closed, which may be a death.

#include <convene/error.hpp>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <unordered_map>
#include <vector>

#include "shm/base/close_probes.hpp"
#include "shm/wait/event_sources.hpp"
#include "shm/wait/wait.hpp"

namespace convene::shm {

/// Gives the waits that one failure ends the same exception, which a binding then converts only once.
class SharedFailure {
 public:
  [[nodiscard]] std::exception_ptr exception_for(const TaskFailed& report) {
    if (failures_ != &report.failures()) exception_ = std::make_exception_ptr(report);
    failures_ = &report.failures();
    return exception_;
  }

 private:
  const std::vector<Failure>* failures_ = nullptr;  // Copies of a report share them.
  std::exception_ptr exception_;
};

class WaitSet {
 public:
  /// The waits of one object with the same lane end in the order in which they began. So only the oldest of
  /// each lane is polled, and the cost of a dispatch does not depend on how many are pending.
  using Lane = std::uintptr_t;

  struct Job {
    std::shared_ptr<Object> object;
    std::function<std::unique_ptr<Wait>()> begin;
    Lane lane = 0;
    bool takes = false;  // A poll that ends the wait takes something, so it must come just before `finish`.
    Deadline deadline = never;
    std::stop_token stop{};
    std::function<bool()> cancelled{};  // Asked before a poll that takes, and after one that does not.
    /// Gets the wait that is over, or null and an error.
    std::function<void(std::unique_ptr<Wait>, std::exception_ptr, SharedFailure&)> finish;
  };

  [[nodiscard]] int descriptor();
  /// Returns an id for `cancel`. An Error from `begin` goes to `finish`.
  [[nodiscard]] u64 add(Job job);
  void cancel(u64 id) noexcept;
  void cancel_all() noexcept;
  /// Returns how many waits it finished.
  std::size_t dispatch();

 private:
  using StopCallback = std::stop_callback<std::function<void()>>;

  struct Entry {
    ~Entry();

    Job job;
    std::unique_ptr<Wait> wait{};
    std::exception_ptr error{};
    std::unique_ptr<StopCallback> on_stop{};
    u32 process = this_process();
  };

  // An object with pending waits.
  struct Watched {
    std::shared_ptr<Object> object;
    int watch = -1;
    std::map<Lane, std::set<u64>> lanes{};
    Deadline due = never;       // When to poll the oldest of each lane,
    Deadline probe_at = never;  // and when to look for the dead before that.
    CloseProbes probes{};
    std::exception_ptr timeout_error{};  // What a wait that times out is told,
    Deadline timeout_error_until{};      // unless that is later than this.
  };

  // What lasts for one dispatch.
  struct Turn {
    Deadline now;
    u64 first_new_id;  // Waits that callbacks begin are left for the next turn, so that this one ends.
    std::size_t finished = 0;
    SharedFailure failure{};
  };

  void renew_after_fork();
  void start(u64 id, Entry& entry);
  Watched& watch(const std::shared_ptr<Object>& object);
  void schedule(Watched& watched, Deadline time);
  void schedule_probe(Watched& watched, Deadline time);
  void note_event(int watch, bool closed, Deadline now);
  void tick(Deadline now);
  void run(Turn& turn);
  void serve(Watched& watched, Turn& turn);
  void poll_lanes(Watched& watched, const std::exception_ptr& trouble, Turn& turn);
  bool try_finish(u64 id, const std::exception_ptr& trouble, Turn& turn);
  void time_out(u64 id, Turn& turn);
  void finish(u64 id, std::exception_ptr error, Turn& turn);
  [[nodiscard]] std::unique_ptr<Entry> extract(u64 id);
  void end_call();

  std::optional<EventSources> sources_{std::in_place};
  u32 process_ = this_process();
  u64 next_id_ = 1;
  bool dispatching_ = false;

  std::map<const Object*, Watched> watched_;
  std::unordered_multimap<int, Watched*> by_watch_;  // Two mappings of one file get the same watch.
  std::set<std::pair<Deadline, Watched*>> due_;
  std::set<const Object*> maybe_idle_;
  Deadline tick_at_ = never;
  const Object* last_ticked_ = nullptr;

  std::set<u64> over_;
  std::set<u64> unpolled_;  // Waits that take something, until their first dispatch.
  std::set<std::pair<Deadline, u64>> timeouts_;
  std::vector<u64> stopped_;  // Under a ForkGuard, since any thread may request a stop.
  std::unordered_map<u64, std::unique_ptr<Entry>> entries_;  // Last, so that its stop callbacks go first.
};

}  // namespace convene::shm
