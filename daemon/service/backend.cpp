#include "daemon/service/backend.hpp"

#include "shm/base/text.hpp"

namespace convene::daemon {

void throw_reused_request_id(const Call& call) {
  shm::throw_error(Errc::invalid_argument, call.name,
                   "the request_id " + shm::quote(call.request_id) +
                       " was used for a different call; give each call an id of its own");
}

void throw_too_many_objects(const Call& call) {
  shm::throw_error(Errc::limit_reached, call.name,
                   "the daemon has reached its limit of " + std::to_string(call.max_objects) +
                       " objects; remove some, give them a shorter linger, or raise --max-objects");
}

void throw_not_a_lease(std::string_view text) {
  shm::throw_error(Errc::invalid_argument, text.substr(0, shm::max_name_bytes),
                   "this is not a lease; pass the string that Start or Claim returned");
}

}  // namespace convene::daemon
