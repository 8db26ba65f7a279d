#pragma once

// The errors that every back end gives in the same words.

#include <exception>

#include "shm/base/text.hpp"

namespace convene::daemon {

inline std::exception_ptr make_error(Errc code, std::string_view subject, const std::string& cause_and_cure) {
  return std::make_exception_ptr(Error(code, shm::quote(subject) + ": " + cause_and_cure));
}

inline std::exception_ptr removed_during_wait(std::string_view name) {
  return make_error(Errc::removed, name, "it was removed during the wait; create it again");
}

inline std::exception_ptr displaced_by_repeat(std::string_view name) {
  return make_error(Errc::unavailable, name, "another attempt at this call is waiting; repeat it");
}

/// `limit` reads on from "its limit of", and ends with the cure.
inline std::exception_ptr limit_reached(std::string_view subject, std::size_t figure, const char* limit) {
  return make_error(Errc::limit_reached, subject,
                    "the daemon has reached its limit of " + std::to_string(figure) + ' ' + limit);
}

[[noreturn]] inline void throw_not_a_lease(std::string_view text) {
  shm::throw_error(Errc::invalid_argument, text.substr(0, shm::max_name_bytes),
                   "this is not a lease; pass the string that Start, Claim, Join or Acquire returned");
}

inline void check_name_in_lease(std::string_view name, std::string_view lease) {
  try {
    shm::check_name(name);
  } catch (const Error&) {
    throw_not_a_lease(lease);
  }
}

inline std::exception_ptr lease_expired(std::string_view name) {
  return make_error(
      Errc::lease_expired, name,
      "the lease ran out or its group is gone, so the task counts as lost; renew more often, or "
      "ask for a longer ttl");
}

[[noreturn]] inline void throw_permit_not_attachable(std::string_view name) {
  shm::throw_error(Errc::wrong_kind, name,
                   "a permit always lasts its whole ttl; attach only tasks and members");
}

/// For a repeat of an Acquire, which must not be given a slot that another may now hold.
inline std::exception_ptr permit_has_ended(std::string_view name) {
  return make_error(Errc::lease_expired, name,
                    "this call was granted a permit that has ended since; acquire with a new request_id");
}

}  // namespace convene::daemon
