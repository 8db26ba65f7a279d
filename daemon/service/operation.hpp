#pragma once

// What a caller can ask of one object. The handlers have checked every argument, filled in the defaults and
// cut the labels and reasons.

#include <chrono>
#include <convene/options.hpp>
#include <convene/status.hpp>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace convene::daemon {

namespace op {

struct Create {
  Kind kind = Kind::wait_group;
  std::int64_t count = 0;
  std::int64_t size = 0;  ///< A group's limit (0 for none), a barrier's parties or a semaphore's slots.
  std::vector<std::string> members{};
  std::string value{};          ///< A Shared's first.
  std::uint32_t alignment = 0;  ///< Of that.
  std::chrono::nanoseconds linger{};
  std::chrono::nanoseconds replace_within{};  ///< 0 for none.
  bool exist_ok = false;
  std::chrono::nanoseconds process_age = forever;  ///< The caller's. Tells whether a barrier is over.
  std::exception_ptr refusal{};                    ///< If set, it is thrown where an object would be made.
};

struct Add {
  std::int64_t delta = 0;  ///< May be zero. Its size is at most 2^31.
};

struct Expect {
  std::string label{};
};

/// Takes a lease: on a task of a group, a place at a barrier or a permit. It may have to wait for room.
struct Begin {
  Kind kind = Kind::wait_group;  ///< What the object must be.
  bool claim = false;  ///< Takes over an added unit, or a party of a barrier, instead of adding one.
  /// Its timeout is zero. If there is no room, its wait takes no place in the queue and stands behind all.
  bool only_tries = false;
  /// The lease that holds its label has been seen renewed, so it does not wait for that to run out.
  bool holder_lives = false;
  std::string label{};
  std::string address{};
  std::chrono::nanoseconds ttl{};
  std::int64_t slots = 1;  ///< Of a permit. The back end checks it, since that needs the semaphore's size.
};

/// The back end checks the size too, since the message depends on the kind.
struct Resize {
  std::int64_t size = 0;
  std::optional<Kind> kind{};  ///< What the object must be.
};

/// Ends a lease. Its receipt is filed under the lease, so a repeat succeeds whatever its `error`.
struct Finish {
  std::string lease{};
  std::string error{};  ///< Empty for success.
  bool drop = false;    ///< A barrier's member arrives and leaves, in place of breaking it.

  /// The reason to record for a lease on that kind of object, or nothing if it ends well.
  [[nodiscard]] std::optional<std::string_view> failure_on(Kind kind) const {
    if (drop || kind == Kind::semaphore) return std::nullopt;
    if (!error.empty()) return error;
    if (kind == Kind::barrier) return "the member finished without ArriveAndDrop";
    return std::nullopt;
  }
};

/// Notes the highest `attempt` by which a lease's holder has tied it to a connection. Refuses a permit.
struct Attach {
  std::string lease{};
  std::uint64_t attempt = 0;
};

/// Makes the lease run out now, unless a later attempt has attached it, or it is a permit.
struct Detach {
  std::string lease{};
  std::uint64_t attempt = 0;
};

struct Wait {
  bool fail_fast = false;
  bool keep_going = false;
  bool until_failure = false;  ///< Only with `fail_fast`.
};

/// Needs no receipt, since a member arrives in one phase only once.
struct Arrive {
  std::string lease{};
  std::int64_t phase = 0;
};

/// Reads a Shared. A size or alignment of 0 accepts any.
struct Get {
  std::uint32_t size = 0;
  std::uint32_t alignment = 0;
  std::uint64_t other_than = 0;  ///< It waits while the value has this digest.
};

/// A conflict has a receipt too. Otherwise a late copy of the call could succeed once the value has changed
/// back, after its caller has made the same update again.
struct Set {
  std::string value{};
  std::uint64_t expected = 0;  ///< The digest of the value to replace, or 0 for any.
};

struct Signal {
  bool all = false;
};

/// Its receipt says only that it began. A repeat succeeds at once, since it may have missed its signal.
struct AwaitSignal {};

struct ClearFailures {};
struct Remove {};

}  // namespace op

using Operation = std::variant<op::Create, op::Add, op::Expect, op::Begin, op::Attach, op::Detach, op::Finish,
                               op::Wait, op::Arrive, op::ClearFailures, op::Resize, op::Remove, op::Get,
                               op::Set, op::Signal, op::AwaitSignal>;

struct Call {
  Operation operation{};
  std::string name{};  ///< Valid. For an operation on a lease, the name that the lease holds.
  /// The handler picked `name`, and picks another for a repeat. So the receipt is filed under no name.
  bool name_is_generated = false;
  std::string request_id{};  ///< Empty means that no receipt is kept.
  /// Stands for the method and its arguments, the same in every version and on every machine.
  std::uint64_t fingerprint = 0;
  detail::Deadline deadline = detail::never;  ///< When the caller stops listening.
};

class PendingWait;

/// What an operation gives. Each sets only its own fields.
struct Answer {
  std::string name{};                 ///< Create.
  std::int64_t count = 0;             ///< Add and Expect.
  std::string lease{};                ///< Begin. Valid UTF-8, and holds the object's name.
  std::chrono::nanoseconds ttl{};     ///< Begin.
  std::vector<std::int64_t> slots{};  ///< Begin, for a permit.
  std::uint64_t token = 0;            ///< Begin, for a permit.
  std::int64_t phase = 0;             ///< Begin, for a barrier's member.
  std::int64_t replacements = 0;      ///< The same, and Arrive.
  std::vector<Failure> failures{};    ///< ClearFailures.
  std::string value{};                ///< Get.
  std::uint64_t digest = 0;           ///< Get.
  bool stored = false;                ///< Set.
  /// Given in place of all these if the operation has to wait.
  std::shared_ptr<PendingWait> wait{};
};

}  // namespace convene::daemon
