#pragma once

// Where the groups are kept. The gRPC handlers are written once, over this interface. They validate every
// argument, fill in the defaults, cut labels and reasons, and run the timeouts; a back end does none of that.

#include <chrono>
#include <convene/error.hpp>
#include <convene/options.hpp>
#include <convene/status.hpp>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace convene::daemon {

/// How long a repeated call gets its first answer.
inline constexpr std::chrono::seconds receipt_lifetime{60};

/// A value, or the Error (or TaskFailed) that stands in its place.
template <class Value>
using Outcome = std::variant<Value, std::exception_ptr>;

/// Called exactly once: before the method returns or later, on any thread, also under the back end's locks.
/// It does not block, throw, or call the back end. A method that throws an Error instead never calls it.
template <class Value>
using Reply = std::function<void(Outcome<Value>)>;

using Nothing = std::monostate;

struct Call {
  std::uint64_t id = 0;      ///< Never reused by this process. For `cancel`.
  std::string name{};        ///< Valid. Empty in `renew`, `finish` and `list`.
  std::string request_id{};  ///< Empty means that no receipt is kept. Only successes leave receipts.
  /// The id is a random UUID, so its receipt belongs to the name: a repeat gets the first answer, and a wait
  /// that had none gets `removed`, even if the name has been made again. Other ids belong to one group.
  bool id_is_unique = false;
  /// Stands for the method and its arguments, the same in every version and on every machine. A receipt with
  /// another one is `throw_reused_request_id`.
  std::uint64_t fingerprint = 0;
  detail::Deadline deadline = detail::never;  ///< When the caller stops listening.
  std::int64_t max_objects = 0;               ///< The figure for `throw_too_many_objects`.
};

struct NewGroup {
  /// The handler picked `Call::name`, and picks another for a repeat. So the receipt belongs to no name, and
  /// its answer is the first name.
  bool name_is_generated = false;
  std::int64_t count = 0;
  std::chrono::nanoseconds linger{};
  bool exist_ok = false;
  bool may_make = true;  ///< If not, where a group would be made, `throw_too_many_objects`.
};

struct NewTask {
  bool claim = false;  ///< Takes over an added unit instead of adding one.
  std::string label{};
  std::string address{};
  std::chrono::nanoseconds ttl{};
};

struct Lease {
  std::string token{};  ///< Valid UTF-8. All that `renew` and `finish` get, so it names the group.
  std::chrono::nanoseconds ttl{};
};

struct Page {
  std::vector<Status> objects{};
  std::string resume_after{};  ///< Empty on the last page.
};

struct Vitals {
  bool turning = true;  ///< The back end's own threads are not stuck. Feeds the watchdog.
  bool serving = true;  ///< Calls can succeed. For the health service.
  std::int64_t objects = 0;
  std::int64_t leases = 0;
};

/// Every method is called from one thread, which serves all clients, and so must not block. Destroying a back
/// end drops the replies still owed and leaves every group and lease as it is.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Replies with the name.
  virtual void create(const Call& call, const NewGroup& group, Reply<std::string> reply) = 0;

  /// Replies with the count. `delta` may be zero, and its size is at most 2^31.
  virtual void add(const Call& call, std::int64_t delta, Reply<std::int64_t> reply) = 0;

  /// Replies when the wait ends. A repeat resumes it, until `receipt_lifetime` after the last attempt ended
  /// or its daemon died; the attempt before may still be pending.
  virtual void wait(const Call& call, bool fail_fast, Reply<Nothing> reply) = 0;

  /// Replies once `call.name` exists, at once if it does. The handlers then try again, so early is harmless.
  virtual void await_name(const Call& call, Reply<Nothing> reply) = 0;

  /// Makes a pending `wait` or `await_name` reply with `cancelled`, and does nothing to any other call. A
  /// wait replies with its own outcome instead if it has one, so that a timeout of zero still looks once.
  virtual void cancel(std::uint64_t call_id) = 0;

  virtual void start(const Call& call, const NewTask& task, Reply<Lease> reply) = 0;

  /// Replies with those that have expired. Here and in `finish`, a malformed lease is `throw_not_a_lease`.
  virtual void renew(const Call& call, std::vector<std::string> leases,
                     Reply<std::vector<std::string>> reply) = 0;

  /// An empty `error` is success. A repeat within `receipt_lifetime` succeeds, whatever its `error`.
  virtual void finish(const Call& call, const std::string& lease, const std::string& error,
                      Reply<Nothing> reply) = 0;

  virtual void clear_failures(const Call& call, Reply<std::vector<Failure>> reply) = 0;

  virtual void status(const Call& call, Reply<Status> reply) = 0;

  /// At most `limit` objects whose names sort after `after`, bytewise.
  virtual void list(const Call& call, const std::string& after, std::size_t limit, Reply<Page> reply) = 0;

  virtual void remove(const Call& call, Reply<Nothing> reply) = 0;

  /// Cheap. `objects` includes this daemon's own creations at once; otherwise the counts may lag.
  virtual Vitals vitals() = 0;
};

[[noreturn]] void throw_reused_request_id(const Call& call);
[[noreturn]] void throw_too_many_objects(const Call& call);
[[noreturn]] void throw_not_a_lease(std::string_view text);

}  // namespace convene::daemon
