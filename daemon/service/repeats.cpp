#include "daemon/service/repeats.hpp"

#include <algorithm>

#include "daemon/service/errors.hpp"

namespace convene::daemon {
namespace {

// Version 4 or 7, in the text form of RFC 9562.
bool is_random_uuid(std::string_view id) {
  constexpr std::string_view shape = "xxxxxxxx-xxxx-Mxxx-Nxxx-xxxxxxxxxxxx";
  return std::equal(id.begin(), id.end(), shape.begin(), shape.end(), [](char found, char place) {
    const std::string_view allowed = place == 'x'   ? "0123456789abcdefABCDEF"
                                     : place == 'M' ? "47"
                                     : place == 'N' ? "89abAB"
                                                    : "-";
    return allowed.find(found) != std::string_view::npos;
  });
}

}  // namespace

bool is_repeat(const Call& call, const EarlierCall& earlier, std::uint64_t object) {
  const bool same_call = earlier.fingerprint == call.fingerprint;
  // A random id belongs to the name. Any other belongs to one object, so that a script may use it in every
  // run.
  if (earlier.object == object || call.name_is_generated || is_random_uuid(call.request_id)) {
    if (!same_call) {
      shm::throw_error(Errc::invalid_argument, call.name,
                       "the request_id " + shm::quote(call.request_id) +
                           " was used for a different call; give each call an id of its own");
    }
  } else if (!same_call || (object != 0 && !earlier.made_or_removed)) {
    return false;
  }
  if (earlier.still_waiting && earlier.object != object)
    std::rethrow_exception(removed_during_wait(call.name));
  return true;
}

}  // namespace convene::daemon
