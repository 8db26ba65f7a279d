#pragma once

// The WaitGroup through a daemon, from any host. Link `convene::remote`.
//
// Every call is repeated across broken connections, restarts and addresses, and takes effect once. A call
// that gives up throws `unavailable`, and may or may not have taken effect. Once a process has used this
// header, its forked children must exec before they do: there, every call throws `unavailable` at once.

#include <chrono>
#include <convene/error.hpp>
#include <convene/options.hpp>
#include <convene/status.hpp>
#include <cstdint>
#include <filesystem>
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

/// The longest `Options::retry_for`. It keeps every repeat within the 60 s in which a repeat is safe.
inline constexpr std::chrono::seconds max_retry_for{45};

/// PEM files for mutual TLS.
struct Tls {
  std::filesystem::path certificate{};
  std::filesystem::path key{};
  std::filesystem::path authority{};  ///< Who signed the daemon's certificate. Empty trusts the system's.
};

struct Options {
  /// HOST:PORT, the path of a daemon's socket or directory (with a '/' in it, or after "unix:"), or a
  /// comma-separated list of daemons that serve the same groups, to fail over between.
  /// Empty means $CONVENE_SERVER, else the socket in the default directory.
  std::string address{};
  /// HOST:PORT needs either `tls` or `insecure`. A unix socket uses neither.
  Tls tls{};
  bool insecure = false;
  /// How long after this process falls silent its tasks are lost. At most 24 h.
  std::chrono::nanoseconds ttl = std::chrono::seconds(10);
  /// How long a new group outlives its last call, blocked wait, task or local handle. Unset means 24 h.
  std::optional<std::chrono::nanoseconds> linger{};
  /// How long `open` waits for a missing name, and for a daemon that is not up yet.
  std::chrono::nanoseconds appear_timeout{};
  /// How long a call keeps trying while no daemon answers. Zero tries each address once.
  std::chrono::nanoseconds retry_for = std::chrono::seconds(10);
};

class Session;
struct Lease;

/// One unit of a group, held under a lease that a background thread renews. If the process dies or is cut off
/// for `Options::ttl`, the task is lost: counted off and recorded as a failure. A task may outlive its
/// group's handle and move between threads. A forked child's copy does nothing.
class CONVENE_API Task {
 public:
  Task() = default;
  Task(Task&&) noexcept = default;
  Task& operator=(Task&& other) noexcept;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  /// A task that has not ended fails.
  ~Task() { abandon(); }

  /// Ends the task; later calls do nothing. Throws `lease_expired` if it was lost first.
  /// While no daemon answers it keeps trying for as long as the lease may last; after `unavailable`, or if
  /// the caller dies inside, the task is either ended or lost.
  void done();
  void fail(std::string_view reason);

  /// Stops when the lease is lost: the daemon said so, or has confirmed nothing for a whole `ttl` by this
  /// process's own clock. The holder should then stop working. Callbacks run on the thread that renews the
  /// other leases, so keep them short. The token of an ended task never stops.
  [[nodiscard]] std::stop_token lost() const;

 private:
  friend class WaitGroup;
  Task(std::shared_ptr<Session> session, std::shared_ptr<Lease> lease)
      : session_(std::move(session)), lease_(std::move(lease)) {}
  void finish(const std::string& error);
  void abandon() noexcept;

  std::shared_ptr<Session> session_;
  std::shared_ptr<Lease> lease_;
};

/// convene::WaitGroup, but for `spawn`. Handles are movable and thread-safe, and those with the same options
/// share a connection. A handle is only a name: it does not keep its group alive, and after a `remove` its
/// calls are `not_found`, or reach the next group of that name.
///
///   auto wg = convene::remote::WaitGroup::open("build", {.address = "head:7070", .tls = files});
///   auto task = wg.claim("worker 3");
///   work(task.lost());
///   task.done();
class CONVENE_API WaitGroup {
 public:
  /// The first `count` is there before the name appears.
  static WaitGroup create(std::string_view name = {}, std::int64_t count = 0, const Options& options = {});
  static WaitGroup open_or_create(std::string_view name, std::int64_t count = 0, const Options& options = {});
  static WaitGroup open(std::string_view name, const Options& options = {});

  WaitGroup(WaitGroup&&) noexcept = default;
  WaitGroup& operator=(WaitGroup&&) noexcept = default;
  WaitGroup(const WaitGroup&) = delete;
  WaitGroup& operator=(const WaitGroup&) = delete;
  ~WaitGroup() = default;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Status status() const;

  /// Adds or takes away units that belong to nobody, so no death settles them. Taking away more than were
  /// added is `negative_count`, passing 2^31-1 is `limit_reached`, and neither changes anything.
  void add(std::int64_t delta = 1) const;
  void done() const;

  /// Adds one unit that this process owns. If the caller dies inside, there is no task or a lost one.
  [[nodiscard]] Task start(std::string_view label = {}) const;

  /// Takes over one added unit, or throws `nothing_to_claim`. If the caller dies inside, the unit is still
  /// unclaimed or is a lost task.
  [[nodiscard]] Task claim(std::string_view label = {}) const;

  /// Runs `fn` on a new thread as a task. It succeeds by returning and fails by throwing. If it takes a
  /// `std::stop_token`, that is the task's `lost()`.
  template <class Function>
  void go(Function fn, std::string_view label = {}) const {
    go_erased(
        [shared = std::make_shared<Function>(std::move(fn))]([[maybe_unused]] const std::stop_token& lost) {
          if constexpr (std::is_invocable_v<Function&, std::stop_token>) {
            (*shared)(lost);
          } else {
            (*shared)();
          }
        },
        label);
  }

  /// Blocks until the count is zero, even if the group is reused at once or the connection breaks meanwhile.
  /// With a failure on record it throws `TaskFailed` as soon as no task is running.
  void wait(const WaitOptions& how = {}) const { static_cast<void>(wait_by(detail::never, how)); }

  /// False is a timeout. It comes at most 2 s late if the daemon is stuck or out of reach.
  template <class Rep, class Period>
  bool wait_for(std::chrono::duration<Rep, Period> timeout, const WaitOptions& how = {}) const {
    return wait_by(detail::deadline_after(timeout), how);
  }

  template <class Clock, class Duration>
  bool wait_until(std::chrono::time_point<Clock, Duration> time, const WaitOptions& how = {}) const {
    return wait_by(detail::deadline_at(time), how);
  }

  /// Whether a failure is on record. Costs as much as `status`.
  [[nodiscard]] bool failed() const { return status().failure_count > 0; }

  /// Forgets the failures so far and returns exactly those (the first 64 of them).
  std::vector<Failure> clear_failures() const;

 private:
  WaitGroup(std::shared_ptr<Session> session, std::string name)
      : session_(std::move(session)), name_(std::move(name)) {}
  [[nodiscard]] Session& session() const;
  void go_erased(std::function<void(const std::stop_token&)> fn, std::string_view label) const;
  [[nodiscard]] bool wait_by(detail::Deadline deadline, const WaitOptions& how) const;

  std::shared_ptr<Session> session_;
  std::string name_;
};

/// Ends an object of any kind at once. Its blocked waiters get `removed`, and its leases are lost.
CONVENE_API void remove(std::string_view name, const Options& options = {});

/// Looks at an object of any kind. Looking does not prolong its life.
CONVENE_API Status status(std::string_view name, const Options& options = {});

/// The status of every living object, sorted by name.
CONVENE_API std::vector<Status> list(const Options& options = {});

}  // namespace convene::remote
