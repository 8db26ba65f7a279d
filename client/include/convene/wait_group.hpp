#pragma once

#include <sys/types.h>

#include <chrono>
#include <convene/calls.hpp>
#include <convene/objects.hpp>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace convene {

/// One unit of a group that this process owns. If the process dies, exits or execs first, the task is lost:
/// counted off and recorded as a failure. A task may outlive its group's handle and move between threads.
/// A forked child's copy does nothing.
class CONVENE_API Task {
 public:
  Task() = default;
  Task(Task&&) noexcept = default;
  Task& operator=(Task&& other) noexcept;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  /// A task that has not ended fails.
  ~Task() {
    if (group_) abandon();
  }

  /// Ends the task; later calls do nothing. All that was written before is visible to whoever this releases.
  /// If the caller dies inside, the task is either ended or lost.
  void done();
  void fail(std::string_view reason);

 private:
  friend class WaitGroup;
  friend struct detail::Access;
  Task(std::shared_ptr<shm::Object> group, std::uint32_t slot, std::uint32_t process)
      : group_(std::move(group)), slot_(slot), process_(process) {}
  void abandon() noexcept;

  std::shared_ptr<shm::Object> group_;
  std::uint32_t slot_ = 0;
  std::uint32_t process_ = 0;
};

struct ExecOptions {
  /// Names the task. Empty means the program, as it was given.
  std::string label{};
  /// The task succeeds when the program says that it is ready, and the program runs on. Ending first, even
  /// with 0, is a failure. It says so with systemd's `READY=1` to $NOTIFY_SOCKET, as `notify_ready` does.
  bool until_ready = false;
  /// Variables to add to this process's own, or to replace.
  std::map<std::string, std::string> environment{};
  /// Empty means this process's. A relative path of the program is taken from here.
  std::filesystem::path working_directory{};
  /// Ends a wait for room under a limit, with `cancelled`. It does not stop the program.
  std::stop_token stop{};
  /// Ends a wait for room with `timed_out`. It does not limit how long the program runs.
  std::chrono::nanoseconds timeout = forever;
  /// Asked once there is room. If it says yes, nothing starts, and the call throws `cancelled`. For a caller
  /// that learns of a cancellation too late to request `stop`.
  std::function<bool()> cancelled{};
  /// The program's soft limit on open files, for a process that has raised its own. Unset passes that on.
  std::optional<std::uint64_t> max_open_files{};
  /// How often the program is started again after it has failed, as the same task and after a growing pause.
  /// $CONVENE_ATTEMPT counts from 1. There is no restart after `terminate`, Ctrl-C or the group's removal.
  std::int64_t restarts = 0;
  /// With `until_ready`, the name of a second group in the same directory. The program is a task of that
  /// group from the moment it is ready, so its end is reported there. Removing that group stops it.
  std::string then{};
};

namespace detail {
/// Between asking a program to stop and killing it.
inline constexpr std::chrono::seconds default_grace{10};
}  // namespace detail

/// Go's WaitGroup between processes.
///
///   auto wg = convene::WaitGroup::create("build");
///   for (int i = 0; i < 10; ++i) wg.spawn([i] { std::printf("%d\n", i); });
///   wg.wait();  // throws convene::TaskFailed, naming every worker that failed or died
///
/// On a group with `Options::limit`, whatever would begin a task first waits until fewer than that many run.
/// Those who wait are served in order of arrival. A stop request ends such a wait with `cancelled`.
///
/// `create`, `open_or_create`, `claim`, `wait` and the timed forms are in calls.hpp.
class CONVENE_API WaitGroup : public detail::Handle, public detail::GroupCalls<WaitGroup, Task, Options> {
 public:
  static WaitGroup open(std::string_view name, const Options& options = {});

  /// Adds one member. A task that begins under its name takes it, by whichever call it begins; `done`
  /// and a negative `add` never do. A name that is empty, too long for a label or still expected is
  /// `invalid_argument`. If the caller dies inside, the member is expected or not.
  void expect(std::string_view member) const;

  /// Adds or takes away units that belong to nobody, so no death settles them. Taking away more than were
  /// added is `negative_count`, passing 2^31-1 is `limit_reached`, and neither changes anything.
  /// If the caller dies inside, the change happened whole or not at all.
  void add(std::int64_t delta = 1) const;
  void done() const { add(-1); }

  /// Adds one unit that this process owns. If the caller dies inside, there is no task or a lost one.
  [[nodiscard]] Task start(std::string_view label = {}) const;
  [[nodiscard]] Task start(std::string_view label, const std::stop_token& stop) const {
    return *begin_by(Source::start, label, detail::never, stop);
  }

  /// Changes the limit of a group that was made with one, or throws `wrong_kind`. No task is disturbed: after
  /// shrinking, none begins until there is room.
  void resize(std::int64_t limit) const;

  /// Runs `fn` on a new thread as a task. It succeeds by returning and fails by throwing.
  template <class Function>
  void go(Function fn, std::string_view label = {}, const RoomOptions& room = {}) const {
    go_erased([shared = std::make_shared<Function>(std::move(fn))] { (*shared)(); }, label, room);
  }

  /// The same in a forked child, whose task is owned at every instant. The child flushes `std::cout`,
  /// `std::clog` and every `FILE`, but no other C++ stream, and leaves by `_exit`. Waits on the group reap
  /// it. In a threaded program, `fn` must not need a lock that another thread may have held at the fork.
  template <class Function>
  pid_t spawn(Function&& fn, std::string_view label = {}, const RoomOptions& room = {}) const {
    return spawn_erased([&fn] { std::forward<Function>(fn)(); }, label, room);
  }

  /// Runs a program, found through $PATH, as a task, and returns its pid. Exit code 0 is success, another is
  /// a failure, and a death by a signal is a loss. A program that cannot start throws, and changes nothing.
  ///
  /// A thread of this process watches it. If a signal ends the program, its descendants are stopped before
  /// the task ends. If this process ends first, they and the program are killed, and then the task is lost.
  /// Those with a session of their own are left alone, as is a program with `until_ready` and no `then`.
  pid_t exec(const std::vector<std::string>& command, const ExecOptions& options = {}) const;

  /// Sends SIGTERM to the programs, with their descendants, and to the children that this process has started
  /// in the group, and SIGKILL to those left after `grace`. Programs that are ready count too. Returns when
  /// all are gone. Each task ends as its process did, so one that died of either signal is lost.
  ///
  /// A stop request ends the wait with `cancelled`, and they are stopped all the same.
  void terminate(std::chrono::nanoseconds grace = detail::default_grace,
                 const std::stop_token& stop = {}) const {
    begin_terminate(grace).wait({.stop = stop});
  }
  /// The same without the wait. The result is a new group whose count is zero when all are gone, for a timed
  /// wait or a Poller.
  [[nodiscard]] WaitGroup begin_terminate(std::chrono::nanoseconds grace = detail::default_grace) const;

  /// Whether a failure is on record. Cheap enough to poll.
  [[nodiscard]] bool failed() const;

  /// Forgets the failures so far and returns exactly those (the first 64; `count` gets how many in all).
  /// It first waits for a dead process that is still being freed, if a `fail_fast` wait has reported it.
  /// Waits under way still report them. If the caller dies inside, all are forgotten or none.
  std::vector<Failure> clear_failures(std::int64_t* count = nullptr) const;

 private:
  using Handle::Handle;
  friend GroupCalls;
  static WaitGroup make(detail::Opening how, std::string_view name, const std::vector<std::string>& members,
                        std::int64_t count, const Options& options);
  [[nodiscard]] std::optional<Task> begin_by(Source source, std::string_view label, detail::Deadline deadline,
                                             const std::stop_token& stop) const;
  void go_erased(std::function<void()> fn, std::string_view label, const RoomOptions& room) const;
  pid_t spawn_erased(const std::function<void()>& fn, std::string_view label, const RoomOptions& room) const;
  [[nodiscard]] bool wait_by(detail::Deadline deadline, const WaitOptions& how) const;
};

/// Returns when `fn` has succeeded once under this name, in any process, and says whether that was in this
/// call. Other callers wait meanwhile, as far as `room` allows. If `fn` throws, this caller gets the
/// exception. After that or a death, the next caller runs it. The success is kept until the name is removed.
CONVENE_API bool once(std::string_view name, const std::function<void()>& fn, const Options& options = {},
                      const RoomOptions& room = {});

/// Tells whoever started this program that it is ready: `WaitGroup::exec` or `convene go` with `until_ready`,
/// or systemd. False if nobody listens, as when the program was started in another way.
CONVENE_API bool notify_ready();

}  // namespace convene
