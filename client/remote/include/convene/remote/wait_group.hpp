#pragma once

#include <chrono>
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
class CONVENE_API WaitGroup : public Handle {
 public:
  /// The first `count` is there before the name appears.
  static WaitGroup create(std::string_view name = {}, std::int64_t count = 0, const Options& options = {});
  static WaitGroup open_or_create(std::string_view name, std::int64_t count = 0, const Options& options = {});
  static WaitGroup open(std::string_view name, const Options& options = {});

  /// Each of the `members` is one unclaimed unit, which only a task with that label can take.
  static WaitGroup create(std::string_view name, const std::vector<std::string>& members,
                          const Options& options = {});
  static WaitGroup open_or_create(std::string_view name, const std::vector<std::string>& members,
                                  const Options& options = {});

  /// The same with `count` anonymous units beside the members.
  static WaitGroup create(std::string_view name, const std::vector<std::string>& members, std::int64_t count,
                          const Options& options);
  static WaitGroup open_or_create(std::string_view name, const std::vector<std::string>& members,
                                  std::int64_t count, const Options& options);

  /// Adds one such member. A name that is empty, too long for a label or still expected is
  /// `invalid_argument`.
  void expect(std::string_view member) const;

  /// Adds or takes away units that belong to nobody, so no death settles them. Taking away more than were
  /// added is `negative_count`, passing 2^31-1 is `limit_reached`, and neither changes anything.
  void add(std::int64_t delta = 1) const;
  void done() const;

  /// Adds one unit that this process owns. If the caller dies inside, there is no task or a lost one.
  [[nodiscard]] Task start(std::string_view label = {}, const std::stop_token& stop = {}) const {
    return *start_by(label, detail::never, stop);
  }

  /// Takes over the member of that name or else one added unit, or throws `nothing_to_claim`. If the caller
  /// dies inside, the unit is still unclaimed or is a lost task.
  [[nodiscard]] Task claim(std::string_view label = {}, const std::stop_token& stop = {}) const {
    return *claim_by(label, detail::never, stop);
  }

  /// These return nothing, and change nothing, if there is no room under the limit at once or in time.
  [[nodiscard]] std::optional<Task> try_start(std::string_view label = {}) const {
    return start_by(label, {}, {});
  }
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Task> try_start_for(std::chrono::duration<Rep, Period> timeout,
                                                  std::string_view label = {},
                                                  const std::stop_token& stop = {}) const {
    return start_by(label, detail::deadline_after(timeout), stop);
  }
  template <class Clock, class Duration>
  [[nodiscard]] std::optional<Task> try_start_until(std::chrono::time_point<Clock, Duration> time,
                                                    std::string_view label = {},
                                                    const std::stop_token& stop = {}) const {
    return start_by(label, detail::deadline_at(time), stop);
  }
  [[nodiscard]] std::optional<Task> try_claim(std::string_view label = {}) const {
    return claim_by(label, {}, {});
  }
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Task> try_claim_for(std::chrono::duration<Rep, Period> timeout,
                                                  std::string_view label = {},
                                                  const std::stop_token& stop = {}) const {
    return claim_by(label, detail::deadline_after(timeout), stop);
  }
  template <class Clock, class Duration>
  [[nodiscard]] std::optional<Task> try_claim_until(std::chrono::time_point<Clock, Duration> time,
                                                    std::string_view label = {},
                                                    const std::stop_token& stop = {}) const {
    return claim_by(label, detail::deadline_at(time), stop);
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

  /// Blocks until the count is zero, even if the group is reused at once or the connection breaks meanwhile.
  /// With a failure on record it throws `TaskFailed` instead, and gives up on unclaimed units as `how` says.
  void wait(const WaitOptions& how = {}) const { static_cast<void>(wait_by(detail::never, how)); }

  /// False is a timeout. It comes at most 2 s late if the daemon is stuck or out of reach.
  template <class Rep, class Period>
  [[nodiscard]] bool wait_for(std::chrono::duration<Rep, Period> timeout, const WaitOptions& how = {}) const {
    return wait_by(detail::deadline_after(timeout), how);
  }

  template <class Clock, class Duration>
  [[nodiscard]] bool wait_until(std::chrono::time_point<Clock, Duration> time,
                                const WaitOptions& how = {}) const {
    return wait_by(detail::deadline_at(time), how);
  }

  /// Whether a failure is on record. Costs as much as `status`.
  [[nodiscard]] bool failed() const { return status().failure_count > 0; }

  /// Forgets the failures so far and returns exactly those (the first 64 of them).
  std::vector<Failure> clear_failures() const;

 private:
  using Handle::Handle;
  [[nodiscard]] std::optional<Task> start_by(std::string_view label, detail::Deadline deadline,
                                             const std::stop_token& stop) const;
  [[nodiscard]] std::optional<Task> claim_by(std::string_view label, detail::Deadline deadline,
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
