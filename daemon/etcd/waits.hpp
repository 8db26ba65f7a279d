#pragma once

// The operations that may have to wait, as PendingWaits on an OpenObject.

#include "daemon/etcd/open_object.hpp"

namespace convene::daemon::etcd {

/// Begins or resumes a Wait.
void submit_wait(const std::shared_ptr<OpenObject>& object, const Call& call, Reply<Answer> reply);

/// The object's last transaction has found its name missing.
std::shared_ptr<PendingWait> wait_for_name(std::shared_ptr<OpenObject> object);

}  // namespace convene::daemon::etcd
