#pragma once

#include <memory>

#include "daemon/base/runtime_directory.hpp"
#include "daemon/service/backend.hpp"
#include "shm/segment/directory.hpp"

namespace convene::daemon {

/// The groups are the segments in `directory`, which local programs share.
std::unique_ptr<Backend> make_shm_backend(Scheduler& scheduler, const shm::Directory& directory,
                                          const RuntimeDirectory& runtime);

}  // namespace convene::daemon
