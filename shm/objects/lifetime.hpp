#pragma once

// How objects begin and end. An object lives while a process or a lease has it open, and for its linger after
// that. Then it counts as missing, and whoever notices deletes its file.

#include <chrono>
#include <memory>
#include <string_view>

#include "shm/base/limits.hpp"
#include "shm/objects/runs.hpp"
#include "shm/owner/object.hpp"
#include "shm/segment/directory.hpp"

namespace convene::shm {

/// How long to wait for another process that is deleting the last object of a name, before `unavailable`.
enum class Patience {
  full,   ///< Over a second.
  brief,  ///< About 2 ms, for a thread that others depend on.
};

/// Makes the object and joins it. Null if the name belongs to a living object. A process has one user for
/// each object, which all its handles share.
[[nodiscard]] std::shared_ptr<Object> try_create(const Directory& directory, std::string_view name,
                                                 Blueprint blueprint, std::chrono::nanoseconds linger,
                                                 Patience patience = Patience::full,
                                                 const Opener& opener = {});

/// Null if there is no living object of this name. `role` is `user` or `visitor`. For both calls, a Barrier
/// that is over for the `opener` is not living.
[[nodiscard]] std::shared_ptr<Object> try_open(const Directory& directory, std::string_view name,
                                               Object::Role role, const Opener& opener = {});

/// The same, but throws `not_found`.
[[nodiscard]] std::shared_ptr<Object> open(const Directory& directory, std::string_view name,
                                           Object::Role role);

/// Gives back the user's loan (see loan.hpp), and destroys the object if no handle is left.
void end_loan(Object* user) noexcept;
/// The same for a forked child's copy of the borrower. Its object may be gone already.
void end_inherited_loan(Object* user) noexcept;

[[noreturn]] void throw_not_found(const Directory& directory, std::string_view name);
/// `users` names processes that keep it alive, if any are known.
[[noreturn]] void throw_already_exists(const Directory& directory, std::string_view name,
                                       std::string_view users = {});

/// Whether some process has the object of this file open.
[[nodiscard]] bool has_users(const File& file);

/// For a visitor, counts as opening and closing the object: its linger starts again. False if the object has
/// ended or expired, or its name is gone.
/// `probe` may be left open on its file, which saves the next call for that object from opening it.
[[nodiscard]] bool touch(Object& visitor, File& probe);

/// Ends the object, rings its waiters and deletes its file.
void remove(Object& object);

struct Maintained {
  Recoveries recovered{};
  bool missing = false;   // No living object has the name,
  bool deleted = false;   // because this call deleted an expired one.
  Deadline next = never;  // When a lease or the linger runs out, unless something happens first.
  bool unused = false;    // Its linger is running.
  u32 leases = 0;
  u64 id_for_early_notice = 0;  // The object's id if it is in use and wants that.
};

/// Recovers after the dead, starts the linger of an abandoned object, or deletes an expired one. It opens the
/// file for writing only if there is such work, so the IN_CLOSE_WRITE events that it causes soon end.
[[nodiscard]] Maintained maintain(const Directory& directory, std::string_view name);

/// The same for an object that is already mapped.
[[nodiscard]] Maintained maintain(Object& object);

}  // namespace convene::shm
