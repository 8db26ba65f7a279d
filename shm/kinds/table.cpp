#include "shm/kinds/table.hpp"

#include "shm/kinds/barrier.hpp"
#include "shm/kinds/cond_queue.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/mutex_lock.hpp"
#include "shm/kinds/queue/queue.hpp"
#include "shm/kinds/semaphore.hpp"
#include "shm/kinds/value_lock.hpp"

namespace convene::shm {

// A kind that is missing here fails to compile, as does a class that lacks any of Object's pure virtual
// functions.
std::unique_ptr<Object> map_object(File& file, Object::Role role) {
  const Identity identity = Segment::read_identity(file);
  switch (identity.kind) {
    case Kind::wait_group:
      return std::make_unique<Group>(file, identity, role);
    case Kind::cond:
      return std::make_unique<CondQueue>(file, identity, role);
    case Kind::mutex:
      return std::make_unique<MutexLock>(file, identity, role);
    case Kind::shared:
      return std::make_unique<ValueLock>(file, identity, role);
    case Kind::barrier:
      return std::make_unique<Barrier>(file, identity, role);
    case Kind::semaphore:
      return std::make_unique<Semaphore>(file, identity, role);
    case Kind::queue:
      return std::make_unique<queue::Queue>(file, identity, role);
  }
  throw_error(Errc::incompatible, file.path(),
              "it is of a kind that this program does not know; upgrade convene");
}

Shape shape_of(const Blueprint& blueprint) {
  const Identity& identity = blueprint.identity;
  if (identity.kind == Kind::shared) return {identity.kind, 0, identity.value_size, identity.value_alignment};
  return {.kind = identity.kind,
          .size = blueprint.size,
          .members = blueprint.members.empty() ? 0 : digest_of(blueprint.members),
          .replace_within = blueprint.replace_within};
}

}  // namespace convene::shm
