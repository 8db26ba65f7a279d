#pragma once

#include "daemon/etcd/open_object.hpp"

namespace convene::daemon::etcd {

/// For a call whose place may be held by a task with a dead owner. The wait has the call applied again once
/// one of those tasks has ended, or all their leases have been renewed. `holders` is the prefix of their
/// keys, of which there were some at `revision`.
std::shared_ptr<PendingWait> wait_for_predecessor(std::shared_ptr<OpenObject> object,
                                                  const std::string& holders, i64 revision);

}  // namespace convene::daemon::etcd
