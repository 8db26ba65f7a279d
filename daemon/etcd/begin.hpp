#pragma once

// Start, Claim, Join and Acquire, and the line in which they wait for room.
//
// A call that must wait takes the group's version as its ticket. Each daemon keeps the tickets of its own
// callers, and writes only the lowest and their number into the group's record. A call goes ahead when there
// is room for it and for all who may be before it.
//
// The line is only for fairness: the transaction that begins a task checks the limit itself. So a daemon that
// leaves its turn unused for a second, perhaps because it is dead, can safely be passed over.

#include "daemon/etcd/open_object.hpp"

namespace convene::daemon::etcd {

void submit_begin(const std::shared_ptr<OpenObject>& object, const Call& call, Reply<Answer> reply);

}  // namespace convene::daemon::etcd
