#pragma once

// Where the objects are kept. A back end applies an operation and reports changes. Timeouts, parking, waiting
// for a name and the sharing of statuses are above it, and the rules for repeats are in repeats.hpp.

#include <array>
#include <convene/error.hpp>
#include <exception>
#include <functional>
#include <optional>
#include <string_view>

#include "daemon/base/metrics.hpp"
#include "daemon/service/operation.hpp"
#include "daemon/service/scheduler.hpp"

namespace convene::daemon {

/// A value, or the Error that stands in its place.
template <class Value>
using Result = std::variant<Value, std::exception_ptr>;

/// Called exactly once, under the scheduler's lock: before the method returns, or later. It does not throw.
template <class Value>
using Reply = std::function<void(Result<Value>)>;

/// What `work` returns or throws.
template <class Work>
auto result_of(Work work) -> Result<decltype(work())> {
  try {
    return work();
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

/// Unset for a value, and for an exception that is no Error.
template <class Value>
std::optional<Errc> errc_of(const Result<Value>& result) {
  try {
    if (result.index() != 0) std::rethrow_exception(std::get<1>(result));
  } catch (const Error& error) {
    return error.errc();
  } catch (const std::exception&) {
    return std::nullopt;
  }
  return std::nullopt;
}

/// An operation that has begun and has to wait. It keeps its object alive. Destroying it gives up its place,
/// and it takes nothing; a Wait can still be resumed from its receipt.
class PendingWait {
 public:
  /// The waits on one name stand in lines. While one is pending, so are all behind it in its line, so only
  /// the first of each line is polled when the object changes.
  struct Place {
    std::array<std::uint64_t, 2> line{};   ///< Such as the object's id, and the options of the wait.
    std::array<std::uint64_t, 2> order{};  ///< Equals stand in order of arrival.
    auto operator<=>(const Place&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
  };

  /// Whether the wait is over without an answer, and its call is to be applied again.
  enum class Again { no, as_it_was, holder_lives };

  struct Progress {
    std::optional<Answer> answer{};       ///< Set once it has succeeded.
    Deadline poll_again = detail::never;  ///< When it may end though nothing has changed.
    bool committing = false;  ///< It is taking a lease, so it must not time out. A change will be reported.
    Again again = Again::no;
  };

  explicit PendingWait(Place where) : place(where) {}
  PendingWait(const PendingWait&) = delete;
  PendingWait& operator=(const PendingWait&) = delete;
  virtual ~PendingWait() = default;

  /// Never blocks, and is right at any place in the line. Throws the Error that ends the wait. Files the
  /// receipt of whatever it ends with, and is not called again after that.
  virtual Progress poll() = 0;

  /// Called every `receipt_refresh_interval`, so that a repeat can resume it however long it has lasted.
  virtual void refresh_receipt() {}

  const Place place;
  bool time_is_up = false;  ///< If the next poll leaves it pending, the call times out.
};

/// The second half of a line. A Wait takes one of the numbers below these, for its options.
struct WaitLine {
  enum : std::uint64_t { room = 8, only_tries, phase, missing_names, predecessor };
};

/// The place of a Wait on the group `object`, whose ticket is `version` and `cleared`. No wait with a later
/// ticket and the same options can end before it.
inline PendingWait::Place place_of_wait(op::Wait how, std::uint64_t object, std::uint64_t version,
                                        std::uint64_t cleared) {
  return {{object, (how.fail_fast ? 1U : 0U) + (how.keep_going ? 2U : 0U) + (how.until_failure ? 4U : 0U)},
          {version, cleared}};
}

/// Begins that wait for room are served in order of arrival. But a shrink refuses the larger ones out of
/// turn, so each size of request has a line of its own.
inline std::uint64_t line_for(const op::Begin& begin, std::uint64_t line = WaitLine::room) {
  return static_cast<std::uint64_t>(begin.slots - 1) << 32 | line;
}

struct Page {
  void add(Status status) {
    entries += status.holders.size() + status.waiting.size() + status.missing.size();
    objects.push_back(std::move(status));
  }
  /// Large objects make a short page.
  [[nodiscard]] bool is_full() const { return entries >= 16'384; }

  std::vector<Status> objects{};
  std::size_t entries = 0;
  std::string resume_after{};  ///< Empty on the last page.
};

/// Every method is called under the scheduler's lock, which all callers share, so none may take long. Errors
/// go to the reply.
class Backend {
 public:
  /// Polls the waits on a name, and returns whether there are any.
  using Changed = std::function<bool(const std::string& name)>;

  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Called once, before all else and without the lock. From then on the back end calls `changed` whenever a
  /// poll on that name may give another result than the last, whoever made the change.
  virtual void start(Changed changed) = 0;

  /// A repeat gets its first answer, or resumes its wait.
  virtual void apply(const Call& call, Reply<Answer> reply) = 0;

  /// A wait that succeeds once the name exists. It follows an `apply` that ended in `not_found`.
  virtual std::shared_ptr<PendingWait> await_name(const std::string& name) = 0;

  /// The name of the object that a lease belongs to, or `throw_not_a_lease`.
  [[nodiscard]] virtual std::string name_in(const std::string& lease) const = 0;

  /// ClearFailures first recovers after the dead, so that it returns their failures too. If this says that it
  /// would take long, the operation does not, and a status does so before it.
  virtual bool is_slow_to_recover(const std::string& /*name*/) { return false; }

  /// Replies with those that have expired. All have passed `name_in`.
  virtual void renew(std::vector<std::string> leases, Deadline deadline,
                     Reply<std::vector<std::string>> reply) = 0;

  /// Recovers after the dead first. Once it replies, polls know all that the status does. There is only one
  /// for each name at a time.
  virtual void status(const std::string& name, Reply<Status> reply) = 0;

  /// At most `limit` objects whose names sort after `after`, bytewise. There is only one at a time.
  virtual void list(const std::string& after, std::size_t limit, Reply<Page> reply) = 0;

  /// Replies with a text that all daemons with the same objects give, and no other.
  virtual void store_id(Deadline deadline, Reply<std::string> reply) = 0;

  /// Cheap. `objects` includes this daemon's own creations at once; otherwise the counts may lag.
  virtual Vitals vitals() = 0;
};

}  // namespace convene::daemon
