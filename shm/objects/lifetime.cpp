#include "shm/objects/lifetime.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <map>
#include <thread>

#include "shm/kinds/table.hpp"
#include "shm/kinds/tasks.hpp"
#include "shm/objects/sweep.hpp"
#include "shm/owner/doorbell.hpp"
#include "shm/owner/seat_index.hpp"
#include "shm/segment/life.hpp"

// Users hold a read lock on `open_byte`. Expiry only probes that lock, and then swaps the header's `life`
// from the value that it read before probing. A joiner locks first and then gives `life` a new value. So
// either the expirer sees the lock, or its swap fails, or the joiner sees the end; and nobody waits for
// anybody.

namespace convene::shm {
namespace {

using Role = Object::Role;

u64 lingering_from_now() { return Life::lingering | Life::Detail::put(static_cast<u64>(now_ns())); }

Deadline linger_end(const Object& object, u64 life) {
  if (Life::Phase::get(life) != Life::lingering) return never;
  return saturating_sum(static_cast<i64>(Life::Detail::get(life)), linger_ns_of(object));
}

bool is_within_linger(const Object& object, u64 life) {
  return Life::Phase::get(life) == Life::lingering && Clock::now() < linger_end(object, life);
}

// What `life` should become. `file` must not be a user's own description, whose lock it would not see.
u64 next_life(Object& object, const File& file, u64 life) {
  if (life == life_ended || is_within_linger(object, life)) return life;
  if (Life::Phase::get(life) != Life::in_use && Life::Phase::get(life) != Life::lingering)
    object.throw_corrupt("its life is in no known phase");
  if (file.is_locked(open_byte) || object.leases().last_end > Clock::now()) {
    // A joiner may have stopped or died before it left its mark. No draw reaches the top bit.
    return Life::Phase::get(life) == Life::in_use
               ? life
               : Life::in_use | Life::Detail::put(static_cast<u64>(now_ns())) | u64{1} << 63;
  }
  return Life::Phase::get(life) == Life::in_use && linger_ns_of(object) > 0 ? lingering_from_now()
                                                                            : life_ended;
}

// Brings `life` up to date, and returns whether the object lives.
bool update_lifetime(Object& object, const File& file) {
  for (u64 life = object.header().life;;) {
    const u64 next = next_life(object, file, life);
    if (next == life || object.header().life.compare_exchange_strong(life, next)) return next != life_ended;
  }
}

// The same for a caller who asks for the name. A Barrier that an earlier run has left counts as missing, and
// is ended if the caller is about to make a new one.
bool lives_for(Object& object, const File& file, const Opener& opener) {
  while (update_lifetime(object, file)) {
    u64 life = object.header().life;
    if (Life::Phase::get(life) != Life::lingering || !is_over_for(object, opener)) return true;
    if (opener.intent == Opener::Intent::open) return false;
    object.header().life.compare_exchange_strong(life, life_ended);
  }
  return false;
}

// Linux cannot unlink a name only if it leads to a given file, so unlinkers exclude each other by a lock on
// that file. False if another holds it. `file` must be writable.
bool try_unlink(const File& file) {
  const ForkGuard guard;
  if (!file.try_lock(unlink_byte, F_WRLCK)) return false;
  const struct stat status = file.current_status();
  if (is_at(file.path(), Inode::of(status)) && unlink(file.path().c_str()) != 0 && errno != ENOENT)
    throw_errno(file.path(), "delete the ended object");
  if (static_cast<std::size_t>(status.st_blocks) * 512 > crowd_slots * sizeof(Slot))
    prune_index(std::filesystem::path(file.path()).parent_path());
  return file.try_lock(unlink_byte, F_UNLCK);
}

// An ended object counts as missing even for those who may not delete it.
void discard(const File& file) {
  try {
    try_unlink(file);
  } catch (const Error& error) {
    if (error.errc() != Errc::permission_denied) throw;
  }
}

void lock_open_byte(const File& file) {
  if (!file.try_lock(open_byte, F_RDLCK)) {
    throw_error(Errc::unavailable, file.path(), "another program has locked the file; stop that program");
  }
}

// This process's users, under a ForkGuard. Never destroyed, since threads may outlive `main`.
std::map<Inode, std::weak_ptr<Object>>& users() {
  static auto& all = *new std::map<Inode, std::weak_ptr<Object>>;
  return all;
}

// Those that only a borrower keeps, with the process in which that began. Also under a ForkGuard.
std::map<Object*, u32>& orphans() {
  static auto& all = *new std::map<Object*, u32>;
  return all;
}

// Starts the linger or ends the object, if this user was the last. If it dies, others do the same for it.
void leave_as_user(Object& object) {
  note_leaving(object);
  object.leave();
  // Unless a fork shares the lock, dropping it by hand spares opening and mapping the file again.
  if (const File* own = object.unshared_file(); own != nullptr && own->try_lock(open_byte, F_UNLCK)) {
    if (!update_lifetime(object, *own)) discard(*own);
    return;
  }
  object.unmap();
  File file = object.reopen(O_RDWR);
  if (!file || file.is_locked(open_byte)) return;
  if (!update_lifetime(*map_object(file, Role::visitor), file)) discard(file);
}

// Needs a ForkGuard.
void destroy(Object* raw, Role role) noexcept {
  const std::unique_ptr<Object> object(raw);
  orphans().erase(raw);
  const auto entry = users().find(object->inode());
  if (entry != users().end() && entry->second.expired()) users().erase(entry);
  if (!object->is_removed())
    ignoring_errors([&] { role == Role::user ? leave_as_user(*object) : object->leave(); });
}

// A handle that leaves the object when its last copy goes.
std::shared_ptr<Object> share(std::unique_ptr<Object> mapped, Role role) {
  std::shared_ptr<Object> shared(mapped.release(), [role](Object* object) {
    const ForkGuard guard;
    if (!object->loan().leave_to_borrower()) return destroy(object, role);
    orphans()[object] = this_process();
  });
  if (role == Role::user) users()[shared->inode()] = shared;
  return shared;
}

// Only the close of a description that was opened by name tells the daemon which object was left.
File by_name_if_possible(File built) {
  try {
    File named = File::open(built.path(), O_RDWR);
    const bool same = named && Inode::of(named.status()) == Inode::of(built.status());
    return same && named.try_lock(open_byte, F_RDLCK) ? std::move(named) : std::move(built);
  } catch (const Error&) {
    return built;
  }
}

bool has_address_space_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

// Null if the name is taken. The mapping comes after the name, so if it fails, the object is left as by a
// death. Where that is likely or would last, a trial mapping comes first.
std::shared_ptr<Object> build_and_join(const Directory& directory, const std::string& path,
                                       const Blueprint& blueprint) {
  const ForkGuard guard;
  File file = Segment::build(directory, path, blueprint, Life::in_use);
  if (!blueprint.members.empty()) {
    Tasks::of(*map_object(file, Role::visitor))->expect_first(blueprint.members);
  } else if (blueprint.identity.linger_ns != 0 || has_address_space_limit()) {
    map_object(file, Role::visitor).reset();
  }
  lock_open_byte(file);
  if (!Directory::link(file)) return nullptr;
  File named = by_name_if_possible(std::move(file));
  std::unique_ptr<Object> object = map_object(named, Role::user);
  object->note_made_here();
  object->keep(std::move(named));
  return share(std::move(object), Role::user);
}

// Whether the name can now be taken. Waits briefly for what is about to go.
bool frees_up(const std::string& path, int attempt, Patience patience, const Opener& opener) {
  constexpr int lock_release_attempts = 4;  // The locks of a dead process can outlive it by a millisecond.
  const int unlink_attempts = patience == Patience::brief ? lock_release_attempts : 40;
  {
    const ForkGuard guard;
    File file = File::open(path, O_RDWR);
    if (!file) return true;
    const std::unique_ptr<Object> object = map_object(file, Role::visitor);
    if (lives_for(*object, file, opener)) {
      if (object->identity().linger_ns > 0 || attempt >= lock_release_attempts) return false;
    } else if (try_unlink(file)) {
      return true;
    }
  }
  if (attempt >= unlink_attempts) {
    throw_error(
        Errc::unavailable, path,
        "a stopped process is in the middle of deleting the last object of this name; continue or kill it");
  }
  const NoCancellation no_cancellation;
  std::this_thread::sleep_for(std::chrono::microseconds(100 << std::min(attempt, 9)));
  return true;
}

Maintained look_ahead(Object& object, Recoveries recovered = {}) {
  const LeaseSummary leases = object.leases();
  const u64 life = object.header().life;
  const bool unused = Life::Phase::get(life) == Life::lingering;
  return {
      .recovered = std::move(recovered),
      .next = std::min(leases.first_end, linger_end(object, life)),
      .unused = unused,
      .leases = leases.count,
      .id_for_early_notice = !unused && object.header().wants_early_notice != 0 ? object.identity().id : 0};
}

}  // namespace

std::shared_ptr<Object> try_create(const Directory& directory, std::string_view name, Blueprint blueprint,
                                   std::chrono::nanoseconds linger, Patience patience, const Opener& opener) {
  const std::string path = directory.path_of(name);
  if (linger < linger.zero())
    throw_error(Errc::invalid_argument, name, "the linger is negative; give 0 or more");
  blueprint.identity.linger_ns = linger.count();
  const bool sweeps = patience == Patience::full;
  if (sweeps) sweep_now_and_then(directory);
  for (int attempt = 0;; ++attempt) {
    try {
      if (auto made = build_and_join(directory, path, blueprint)) return made;
    } catch (const Error& error) {
      if (error.errc() != Errc::no_space && error.errc() != Errc::limit_reached) throw;
      if (try_open(directory, name, Role::visitor)) return nullptr;
      if (error.errc() != Errc::no_space || attempt > 0) throw;
      if (sweeps) sweep(directory);
    }
    if (!frees_up(path, attempt, patience, opener)) return nullptr;
  }
}

std::shared_ptr<Object> try_open(const Directory& directory, std::string_view name, Role role,
                                 const Opener& opener) {
  const std::string path = directory.path_of(name);
  const ForkGuard guard;
  File file = directory.exists() ? File::open(path, O_RDWR) : File();
  if (!file) return nullptr;
  if (const auto entry = users().find(Inode::of(file.status()));
      role == Role::user && entry != users().end()) {
    std::shared_ptr<Object> user = entry->second.lock();
    if (user && user->path() == path && !user->is_removed() && user->is_intact()) return user;
  }
  std::unique_ptr<Object> object = map_object(file, role);
  // Before our own lock, which would make an expired object look alive to the next opener.
  if (lives_for(*object, file, opener)) {
    if (role != Role::user) return share(std::move(object), role);
    lock_open_byte(file);
    if (try_mark_in_use(*object)) {
      object->keep(std::move(file));
      return share(std::move(object), role);
    }
  }
  if (object->is_removed()) discard(file);
  return nullptr;
}

std::shared_ptr<Object> open(const Directory& directory, std::string_view name, Role role) {
  std::shared_ptr<Object> object = try_open(directory, name, role);
  if (!object) throw_not_found(directory, name);
  return object;
}

void end_loan(Object* user) noexcept {
  if (user->loan().give_back()) return;
  const ForkGuard guard;
  destroy(user, Role::user);
}

void end_inherited_loan(Object* user) noexcept {
  const ForkGuard guard;
  const auto orphan = orphans().find(user);
  if (orphan != orphans().end() && orphan->second != this_process()) destroy(user, Role::user);
}

void throw_not_found(const Directory& directory, std::string_view name) {
  throw_error(Errc::not_found, name,
              "there is no such object in " + quote(directory.path()) +
                  "; check the name and directory, or create it");
}

void throw_already_exists(const Directory& directory, std::string_view name, std::string_view users) {
  throw_error(Errc::already_exists, name,
              "it already exists in " + quote(directory.path()) +
                  (users.empty() ? "" : ", kept open by " + std::string(users)) +
                  "; open it, remove it or use another name");
}

bool has_users(const File& file) { return file.is_locked(open_byte); }

bool touch(Object& visitor, File& probe) {
  std::atomic<u64>& life = visitor.header().life;
  if (visitor.is_removed()) return false;
  if (!visitor.is_intact()) {
    if (!is_at(visitor.path(), visitor.inode())) return false;
    visitor.throw_corrupt("its header was overwritten");
  }
  for (;;) {
    u64 seen = life;
    // At worst its linger has yet to begin, so there is no need to probe.
    if (Life::Phase::get(seen) == Life::in_use && visitor.identity().linger_ns > 0) break;
    if (!is_within_linger(visitor, seen)) {
      const bool at_hand = probe && Inode::of(probe.status()) == visitor.inode();
      if (!at_hand || !is_at(visitor.path(), visitor.inode())) probe = visitor.reopen(O_RDONLY);
      return probe && update_lifetime(visitor, probe);
    }
    if (life.compare_exchange_strong(seen, lingering_from_now())) break;
  }
  return is_at(visitor.path(), visitor.inode());
}

void remove(Object& object) {
  const ForkGuard guard;
  const File file = object.reopen(O_RDWR);
  if (file && !Directory::find(object.directory()).may_delete(file)) {
    throw_error(
        Errc::permission_denied, object.name(),
        "its directory is sticky or read-only, so this user may not delete its file, which belongs to uid " +
            std::to_string(file.status().st_uid) + "; remove it as that user or as the directory's owner");
  }
  object.header().life = life_ended;
  ring_all(object);
  if (file) try_unlink(file);
}

Maintained maintain(const Directory& directory, std::string_view name) {
  const std::string path = directory.path_of(name);
  File file = File::open(path, O_RDONLY);
  if (!file) return {.missing = true};
  const std::unique_ptr<Object> mapped = map_object(file, Role::reader);
  Object& reader = *mapped;
  const u64 life = reader.header().life;
  if (life != life_ended && next_life(reader, file, life) == life && !reader.has_dead()) {
    return look_ahead(reader);
  }
  // Opening it for writing in vain would raise an event, and so bring us back at once.
  if (life == life_ended && (file.is_locked(unlink_byte) || !directory.may_delete(file)))
    return {.missing = true};
  File writable = reader.reopen(O_RDWR);
  if (!writable) return {.missing = true};
  return maintain(*map_object(writable, Role::visitor));
}

Maintained maintain(Object& object) {
  Maintained maintained;
  const File file = object.reopen(O_RDONLY);
  if (!file) return {.missing = true};
  if (!object.is_removed()) maintained.recovered = object.recover(Search::everyone);
  if (update_lifetime(object, file)) return look_ahead(object, std::move(maintained.recovered));
  ring_all(object);
  if (const File writable = object.reopen(O_RDWR)) discard(writable);
  maintained.missing = true;
  maintained.deleted = !is_at(object.path(), object.inode());
  return maintained;
}

}  // namespace convene::shm
