#pragma once

#include <chrono>
#include <convene/calls.hpp>
#include <convene/remote/leaseholder.hpp>
#include <convene/remote/objects.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace convene::remote {

/// One unit of a group. If its lease is lost, it is counted off and recorded as a failure. So is a task that
/// is destroyed before it has ended.
class CONVENE_API Task : public Leaseholder {
 public:
  Task() = default;

  /// Ends the task; later calls do nothing. Throws `lease_expired` if it was lost first.
  /// While no daemon answers it keeps trying for as long as the lease may last; after `unavailable`, or if
  /// the caller dies inside, the task is either ended or lost.
  void done() { finish({}); }
  void fail(std::string_view reason) { finish_failed(reason); }

 private:
  friend class WaitGroup;
  explicit Task(std::shared_ptr<Lease> lease) : Leaseholder(std::move(lease)) {}
};

/// convene::WaitGroup, but for `spawn` and `exec`.
///
///   auto wg = convene::remote::WaitGroup::open("build", {.address = "head:7070", .tls = files});
///   auto task = wg.claim("worker 3");
///   work(task.lost());
///   task.done();
///
/// On a group with `Options::limit`, whatever would begin a task first waits until fewer than that many run.
/// A stop request ends such a wait with `cancelled`.
///
/// `create`, `open_or_create`, `claim`, `wait` and the timed forms are in convene/calls.hpp.
class CONVENE_API WaitGroup : public Handle, public detail::GroupCalls<WaitGroup, Task, Options> {
 public:
  static WaitGroup open(std::string_view name, const Options& options = {});

  /// Adds one member. A name that is empty, too long for a label or still expected is
  /// `invalid_argument`.
  void expect(std::string_view member) const;

  /// Adds or takes away units that belong to nobody, so no death settles them. Taking away more than were
  /// added is `negative_count`, passing 2^31-1 is `limit_reached`, and neither changes anything.
  void add(std::int64_t delta = 1) const;
  void done() const;

  /// Adds one unit that this process owns. If the caller dies inside, there is no task or a lost one.
  [[nodiscard]] Task start(std::string_view label = {}, const std::stop_token& stop = {}) const {
    return *begin_by(Source::start, label, detail::never, stop);
  }

  /// Changes the limit of a group that was made with one, or throws `wrong_kind`.
  void resize(std::int64_t limit) const;

  /// Runs `fn` on a new thread as a task. It succeeds by returning and fails by throwing. If it takes a
  /// `std::stop_token`, that is the task's `lost()`.
  template <class Function>
  void go(Function fn, std::string_view label = {}, const RoomOptions& room = {}) const {
    go_erased(
        [shared = std::make_shared<Function>(std::move(fn))]([[maybe_unused]] const std::stop_token& lost) {
          if constexpr (std::is_invocable_v<Function&, std::stop_token>) {
            (*shared)(lost);
          } else {
            (*shared)();
          }
        },
        label, room);
  }

  /// Whether a failure is on record. Costs as much as `status`.
  [[nodiscard]] bool failed() const { return status().failure_count > 0; }

  /// Forgets the failures so far and returns exactly those (the first 64 of them).
  std::vector<Failure> clear_failures() const;

 private:
  using Handle::Handle;
  friend GroupCalls;
  static WaitGroup make(detail::Opening how, std::string_view name, const std::vector<std::string>& members,
                        std::int64_t count, const Options& options);
  [[nodiscard]] std::optional<Task> begin_by(Source source, std::string_view label, detail::Deadline deadline,
                                             const std::stop_token& stop) const;
  void go_erased(std::function<void(const std::stop_token&)> fn, std::string_view label,
                 const RoomOptions& room) const;
  [[nodiscard]] bool wait_by(detail::Deadline deadline, const WaitOptions& how) const;
};

/// convene::once. Local and remote callers share the same name. `fn` runs under a lease, so the next caller
/// runs it if this process is cut off for longer than `Options::ttl`; this call then throws `lease_expired`.
CONVENE_API bool once(std::string_view name, const std::function<void()>& fn, const Options& options = {},
                      const RoomOptions& room = {});

}  // namespace convene::remote
