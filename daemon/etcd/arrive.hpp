#pragma once

#include "daemon/etcd/open_object.hpp"

namespace convene::daemon::etcd {

/// Arrives at a barrier, and waits for the phase. The member's record says in how many phases it has arrived,
/// so a repeat through any daemon counts once and needs no receipt.
void submit_arrive(const std::shared_ptr<OpenObject>& object, const Call& call, Reply<Answer> reply);

}  // namespace convene::daemon::etcd
