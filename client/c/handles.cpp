#include "client/c/handles.hpp"

#include <array>

#include "shm/base/text.hpp"

namespace convene::c {
namespace {

// Empty if it is not the tag of a handle.
std::string type_name(Tag tag) {
  static constexpr std::array names{"group",  "task", "barrier", "member", "semaphore", "permit", "mutex",
                                    "shared", "cond", "stop",    "poller", "queue",     "item"};
  const std::uint32_t index = static_cast<std::uint32_t>(tag) - static_cast<std::uint32_t>(Tag::group);
  return index < names.size() ? std::string("convene_") + names[index] : "";
}

}  // namespace

void throw_bad_handle(const void* handle, Tag wanted) {
  const std::string argument = "the " + (wanted == Tag::freed ? "object" : type_name(wanted));
  if (handle == nullptr) throw_null(argument.c_str());
  const std::string found = type_name(tag_of(handle));
  if (found.empty()) {
    throw Error(Errc::invalid_argument,
                argument + " is not a handle, or has been freed; pass one that is still open");
  }
  throw Error(Errc::wrong_kind, "a " + found + " was passed as " + argument + "; use the calls for its type");
}

const detail::Handle& object_behind(const void* handle) {
  switch (handle != nullptr ? tag_of(handle) : Tag::freed) {
    case Tag::group:
      return static_cast<const convene_group*>(handle)->value;
    case Tag::barrier:
      return *static_cast<const convene_barrier*>(handle)->value;
    case Tag::semaphore:
      return static_cast<const convene_semaphore*>(handle)->value;
    case Tag::mutex:
      return static_cast<const convene_mutex*>(handle)->value;
    case Tag::shared:
      return static_cast<const convene_shared*>(handle)->value.shared();
    case Tag::cond:
      return static_cast<const convene_cond*>(handle)->value;
    case Tag::queue:
      return static_cast<const convene_queue*>(handle)->value;
    default:
      throw_bad_handle(handle, Tag::freed);
  }
}

Membership& idle_membership(convene_member* member) {
  Membership& membership = value_of(member);
  if (!membership.pending_wait.expired()) {
    shm::throw_error(Errc::invalid_argument, membership.barrier->name(),
                     "a poller waits with this member; let that wait end, or cancel it");
  }
  return membership;
}

void LockableValue::throw_not_locked() const {
  shm::throw_error(Errc::not_owner, shared_.name(), "this handle does not hold the lock; lock it first");
}

}  // namespace convene::c
