#pragma once

#include <memory>

#include "daemon/backend.hpp"
#include "daemon/residence.hpp"
#include "shm/segment/directory.hpp"

namespace convene::daemon {

/// The groups are the segments in `directory`, which local programs share.
std::unique_ptr<Backend> make_shm_backend(const shm::Directory& directory, const Residence& residence);

}  // namespace convene::daemon
