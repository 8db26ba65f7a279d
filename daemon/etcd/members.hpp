#pragma once

// The names that a group or barrier still expects. Each is a key of its own, so that taking one costs the
// same however many there are. The group's record only counts them.

#include "daemon/etcd/open_object.hpp"

namespace convene::daemon::etcd {

/// `order` is how many names the group had been given before this one.
void put_member(TxnBuilder& txn, std::uint64_t group, const std::string& label, i64 order);

/// Adds one unclaimed unit with a name that is not expected yet.
void expect_member(TxnBuilder& txn, const std::string& label);
[[nodiscard]] bool is_expected(TxnBuilder& txn, const std::string& label);
/// Turns an expected member into a running task.
void take_member(TxnBuilder& txn, const std::string& label);

/// The names among `entries` that start with `prefix`, which is one group's, in the order they were given.
std::vector<std::string> member_names(const api::RangeResponse& entries, const std::string& prefix);

/// Throws an error that lists these members as missing.
using ThrowWithMissing = std::function<void(const Missing&)>;

/// A wait that reads the names that `group` expects, and then ends in the error of `throw_error`.
std::shared_ptr<PendingWait> fail_after_reading(ObjectPtr object, const stored::Group& group,
                                                ThrowWithMissing throw_error);

/// Answers a call with the error of `throw_error`: at once if `group` expects nobody, else through such a
/// wait.
Effect fail_with_missing(const CallPtr& caller, const stored::Group& group, ThrowWithMissing throw_error);

}  // namespace convene::daemon::etcd
