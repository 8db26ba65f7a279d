#include "shm/objects/lifetime.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <thread>

#include "shm/kinds/group.hpp"
#include "shm/wait/doorbell.hpp"

// Members hold a read lock on `open_byte`. Expiry only probes that lock, and then swaps the header's `life`
// from the value that it read before probing. A joiner locks first and then gives `life` a new value. So
// either the expirer sees the lock, or its swap fails, or the joiner sees the end; and nobody waits for
// anybody.

namespace convene::shm {
namespace {

using Role = Object::Role;

// The header's `life`.
using Phase = Bits<0, 2>;
using Detail = Bits<2, 62>;
constexpr u64 in_use = 1;     // The detail is a number that is never reused.
constexpr u64 lingering = 2;  // The detail is since when, in monotonic nanoseconds.

u64 lingering_from_now() { return lingering | Detail::put(static_cast<u64>(now_ns())); }

Deadline linger_end(const Object& object, u64 life) {
  if (Phase::get(life) != lingering) return never;
  return saturating_sum(static_cast<i64>(Detail::get(life)), object.identity().linger_ns);
}

bool is_within_linger(const Object& object, u64 life) {
  return Phase::get(life) == lingering && Clock::now() < linger_end(object, life);
}

std::pair<Deadline, Deadline> lease_ends(Object& object) {
  return object.kind() == Kind::wait_group ? Group(object).lease_ends() : std::pair{never, Deadline{}};
}

// What `life` should become. `file` must not be a member's own description, whose lock it would not see.
u64 next_life(Object& object, const File& file, u64 life) {
  if (life == life_ended || is_within_linger(object, life)) return life;
  if (Phase::get(life) != in_use && Phase::get(life) != lingering)
    object.throw_corrupt("its life is in no known phase");
  if (file.is_locked(open_byte) || lease_ends(object).second > Clock::now()) {
    // A joiner may have stopped or died before it left its mark. No draw reaches the top bit.
    return Phase::get(life) == in_use ? life
                                      : in_use | Detail::put(static_cast<u64>(now_ns())) | u64{1} << 63;
  }
  return Phase::get(life) == in_use && object.identity().linger_ns > 0 ? lingering_from_now() : life_ended;
}

// Brings `life` up to date, and returns whether the object lives.
bool review(Object& object, const File& file) {
  for (u64 life = object.header().life;;) {
    const u64 next = next_life(object, file, life);
    if (next == life || object.header().life.compare_exchange_strong(life, next)) return next != life_ended;
  }
}

// Linux cannot unlink a name only if it leads to a given file, so unlinkers exclude each other by a lock on
// that file. False if another holds it. `file` must be writable.
bool try_unlink(const File& file) {
  const ForkGuard guard;
  if (!file.try_lock(unlink_byte, F_WRLCK)) return false;
  const bool refused =
      is_at(file.path(), Inode::of(file.status())) && unlink(file.path().c_str()) != 0 && errno != ENOENT;
  if (refused) throw_errno(file.path(), "delete the ended object");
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

bool try_mark_in_use(Object& object) {
  Header& header = object.header();
  const u64 mark = in_use | Detail::put(++header.draws);
  for (u64 life = header.life; life != life_ended;) {
    if (header.life.compare_exchange_weak(life, mark)) return true;
  }
  return false;
}

void lock_open_byte(const File& file) {
  if (!file.try_lock(open_byte, F_RDLCK)) {
    throw_error(Errc::unavailable, file.path(), "another program has locked the file; stop that program");
  }
}

// This process's members, under a ForkGuard. Never destroyed, since threads may outlive `main`.
std::map<Inode, std::weak_ptr<Object>>& members() {
  static auto& all = *new std::map<Inode, std::weak_ptr<Object>>;
  return all;
}

std::shared_ptr<Object> enrol(std::unique_ptr<Object> joined) {
  std::shared_ptr<Object> member(joined.release(), [](Object* object) {
    const ForkGuard guard;
    const auto entry = members().find(object->inode());
    if (entry != members().end() && entry->second.expired()) members().erase(entry);
    delete object;
  });
  members()[member->inode()] = member;
  return member;
}

// Whether the name can now be taken. Waits briefly for what is about to go.
bool frees_up(const std::string& path, int attempt, Patience patience) {
  constexpr int lock_release_attempts = 4;  // The locks of a dead process can outlive it by a millisecond.
  const int unlink_attempts = patience == Patience::brief ? lock_release_attempts : 40;
  {
    const ForkGuard guard;
    File file = File::open(path, O_RDWR);
    if (!file) return true;
    Object object(file, Role::visitor);
    if (review(object, file)) {
      if (object.identity().linger_ns > 0 || attempt >= lock_release_attempts) return false;
    } else if (try_unlink(file)) {
      return true;
    }
  }
  if (attempt >= unlink_attempts) {
    throw_error(
        Errc::unavailable, path,
        "a stopped process is in the middle of deleting the last object of this name; continue or kill it");
  }
  std::this_thread::sleep_for(std::chrono::microseconds(100 << std::min(attempt, 9)));
  return true;
}

Tended look_ahead(Object& object, Recoveries recovered = {}) {
  const Deadline first_lease_end = lease_ends(object).first;
  const u64 life = object.header().life;
  Tended tended{.recovered = std::move(recovered),
                .next = std::min(first_lease_end, linger_end(object, life)),
                .unused = Phase::get(life) == lingering};
  for (u32 slot = 1; first_lease_end != never && slot <= object.capacity(); ++slot) {
    if (object.cell(slot).use == Use::leased) ++tended.leases;
  }
  return tended;
}

}  // namespace

std::shared_ptr<Object> try_create(const Directory& directory, std::string_view name, Blueprint blueprint,
                                   std::chrono::nanoseconds linger, Patience patience) {
  const std::string path = directory.path_of(name);
  if (linger < linger.zero())
    throw_error(Errc::invalid_argument, name, "the linger is negative; give 0 or more");
  blueprint.identity.linger_ns = linger.count();
  for (int attempt = 0;; ++attempt) {
    {
      const ForkGuard guard;
      File built = Segment::build(directory, path, blueprint, in_use);
      lock_open_byte(built);
      if (Directory::link(built, path)) {
        // Only a description that was opened by name tells the daemon which object it has left.
        File file = File::open(path, O_RDWR);
        if (!file || Inode::of(file.status()) != Inode::of(built.status())) {
          throw_error(Errc::removed, name, "it was removed as soon as it was made; create it again");
        }
        lock_open_byte(file);
        return enrol(std::make_unique<Object>(file, Role::member));
      }
    }
    if (!frees_up(path, attempt, patience)) return nullptr;
  }
}

std::shared_ptr<Object> try_open(const Directory& directory, std::string_view name, Role role) {
  const std::string path = directory.path_of(name);
  const ForkGuard guard;
  File file = directory.exists() ? File::open(path, O_RDWR) : File();
  if (!file) return nullptr;
  if (const auto entry = members().find(Inode::of(file.status()));
      role == Role::member && entry != members().end()) {
    std::shared_ptr<Object> member = entry->second.lock();
    if (member && member->path() == path && !member->is_removed() &&
        member->header().identity == member->identity()) {
      return member;
    }
  }
  auto object = std::make_unique<Object>(file, role);
  // Before our own lock, which would make an expired object look alive to the next opener.
  if (review(*object, file)) {
    if (role != Role::member) return object;
    lock_open_byte(file);
    if (try_mark_in_use(*object)) return enrol(std::move(object));
  }
  discard(file);
  return nullptr;
}

std::shared_ptr<Object> open(const Directory& directory, std::string_view name, Role role) {
  std::shared_ptr<Object> object = try_open(directory, name, role);
  if (!object) throw_not_found(directory, name);
  return object;
}

void throw_not_found(const Directory& directory, std::string_view name) {
  throw_error(Errc::not_found, name,
              "there is no such object in " + quote(directory.path()) +
                  "; check the name and directory, or create it");
}

void throw_already_exists(const Directory& directory, std::string_view name) {
  throw_error(Errc::already_exists, name,
              "it already exists in " + quote(directory.path()) + "; open it, remove it or use another name");
}

void check_kind(const Object& object, const Identity& wanted) {
  const auto describe = [](const Identity& identity) {
    std::string kind(to_string(identity.kind));
    if (identity.kind != Kind::shared) return kind;
    return kind + " of " + std::to_string(identity.value_size) + " bytes aligned to " +
           std::to_string(identity.value_alignment);
  };
  const Identity& found = object.identity();
  if (found.kind != wanted.kind || found.value_size != wanted.value_size ||
      found.value_alignment != wanted.value_alignment) {
    throw_error(Errc::wrong_kind, object.name(),
                "it is a " + describe(found) + ", not a " + describe(wanted) +
                    "; open it as what it is, or use another name");
  }
}

bool touch(Object& visitor, File& probe) {
  std::atomic<u64>& life = visitor.header().life;
  if (visitor.is_removed()) return false;
  if (visitor.header().identity != visitor.identity()) {
    if (!is_at(visitor.path(), visitor.inode())) return false;
    visitor.throw_corrupt("its header was overwritten");
  }
  for (;;) {
    u64 seen = life;
    // At worst its linger has yet to begin, so there is no need to probe.
    if (Phase::get(seen) == in_use && visitor.identity().linger_ns > 0) break;
    if (!is_within_linger(visitor, seen)) {
      const bool at_hand = probe && Inode::of(probe.status()) == visitor.inode();
      if (!at_hand || !is_at(visitor.path(), visitor.inode())) probe = visitor.reopen(O_RDONLY);
      return probe && review(visitor, probe);
    }
    if (life.compare_exchange_strong(seen, lingering_from_now())) break;
  }
  return is_at(visitor.path(), visitor.inode());
}

void mark_in_use(Object& object) {
  if (!try_mark_in_use(object)) object.check_not_removed();
}

void remove(Object& object) {
  const ForkGuard guard;
  const File file = object.reopen(O_RDWR);
  object.header().life = life_ended;
  ring_all(object);
  if (file) discard(file);
}

void review_after_leaving(const Segment& left) {
  const ForkGuard guard;
  File file = left.reopen(O_RDWR);
  if (!file || file.is_locked(open_byte)) return;
  Object visitor(file, Role::visitor);
  if (!review(visitor, file)) discard(file);
}

Tended tend(const Directory& directory, std::string_view name) {
  const std::string path = directory.path_of(name);
  File file = File::open(path, O_RDONLY);
  if (!file) return {.missing = true};
  Object reader(file, Role::reader);
  const u64 life = reader.header().life;
  if (life != life_ended && next_life(reader, file, life) == life && !has_dead(reader)) {
    return look_ahead(reader);
  }
  // Opening it for writing in vain would raise an event, and so bring us back at once.
  if (life == life_ended && (file.is_locked(unlink_byte) || !directory.may_delete(file)))
    return {.missing = true};
  File writable = reader.reopen(O_RDWR);
  if (!writable) return {.missing = true};
  Object visitor(writable, Role::visitor);
  return tend(visitor);
}

Tended tend(Object& object) {
  Tended tended;
  const File file = object.reopen(O_RDONLY);
  if (!file) return {.missing = true};
  if (!object.is_removed()) tended.recovered = recover(object, Search::everyone);
  if (review(object, file)) return look_ahead(object, std::move(tended.recovered));
  remove(object);
  tended.missing = true;
  tended.deleted = !is_at(object.path(), object.inode());
  return tended;
}

}  // namespace convene::shm
