#pragma once

// `once`, for the local and the remote client. It is a group with one member, which can be replaced for ever.
// So the count is zero only after a success, and there is no failure that a clear could make pass for one.
// The limit lets the other callers wait in line.

#include <convene/error.hpp>
#include <convene/options.hpp>

#include "shm/base/client_support.hpp"

namespace convene::detail {

inline constexpr std::string_view once_member = "once";

template <class Group, class GroupOptions>
Group open_once(std::string_view name, GroupOptions options) {
  options.limit = 1;
  options.replace_within = forever;
  options.linger = options.linger.value_or(forever);
  return Group::open_or_create(name, std::vector{std::string(once_member)}, options);
}

template <class Group>
bool run_once(const Group& group, const std::function<void()>& fn, const RoomOptions& room) {
  decltype(group.try_claim()) task;
  try {
    task = group.try_claim_for(room.timeout, once_member, room.stop);
  } catch (const Error& error) {
    if (error.errc() != Errc::nothing_to_claim) throw;
    return false;
  }
  if (!task) throw timeout_error(group.status());
  try {
    fn();
  } catch (const std::exception& error) {
    end_quietly(*task, error.what());
    throw;
  }
  task->done();
  return true;
}

}  // namespace convene::detail
