#pragma once

// Who is alive. A seat is a number that is never reused, and a write lock on that byte of the segment's file.
// An unlocked byte means dead, for good. No pid is trusted and nothing sends heartbeats, so pid reuse,
// namespaces and SIGSTOP do no harm.

#include <optional>
#include <unordered_map>

#include "shm/owner/fork.hpp"
#include "shm/segment/file.hpp"
#include "shm/segment/segment.hpp"

namespace convene::shm {

class Object;

/// A seat whose lock hangs on a descriptor, which a forked child shares. Hold a ForkGuard while it exists.
struct LooseSeat {
  explicit LooseSeat(Object& object);

  File file;
  u64 number = 0;
};

/// Keeps a seat's lock through a mapping that no child inherits. The lock then survives `closefrom`, and ends
/// with the anchor, at exec or at death.
class Anchor {
 public:
  explicit Anchor(const LooseSeat& seat);
  Anchor(const Anchor&) = delete;
  Anchor& operator=(const Anchor&) = delete;
  ~Anchor();

 private:
  void* page_;
  u32 process_ = this_process();
};

/// Asks the kernel who is alive, at most once for each seat, and takes no lock.
class Probe {
 public:
  explicit Probe(Object& object) : object_(object) {}
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  [[nodiscard]] bool is_dead(u64 seat);

 private:
  Object& object_;
  const File* file_ = nullptr;
  File opened_;
  std::unordered_map<u64, bool> dead_;
};

}  // namespace convene::shm
