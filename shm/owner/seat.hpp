#pragma once

// Who is alive. A seat is a number that is never reused, and a write lock on that byte of the segment's file.
// An unlocked byte means dead, for good. It depends on no pid and on no heartbeat, so pid reuse,
// namespaces and SIGSTOP do no harm.

#include <optional>
#include <unordered_map>

#include "shm/owner/exit_alarm.hpp"
#include "shm/owner/fork.hpp"
#include "shm/segment/file.hpp"
#include "shm/segment/segment.hpp"

namespace convene::shm {

/// A seat whose lock hangs on a descriptor, which a forked child shares. Hold a ForkGuard while it exists.
struct LooseSeat {
  explicit LooseSeat(Segment& segment);

  File file;
  u64 number = 0;
};

/// Keeps a seat's lock through a mapping that no child inherits. The lock then survives `closefrom`, and ends
/// with the anchor, at exec or at death.
class Anchor {
 public:
  /// The page is never touched, so its `offset` may lie beyond the file's end.
  Anchor(const File& locked, u64 offset);
  Anchor(const Anchor&) = delete;
  Anchor& operator=(const Anchor&) = delete;
  ~Anchor();

 private:
  void* page_;
  u32 process_ = this_process();
};

/// A segment with this process's seat on it.
class SeatedSegment : public Segment {
 public:
  using Segment::Segment;

  /// This process's seat, taken at the first call.
  [[nodiscard]] u64 seat() {
    if (!is_seated()) take_seat();
    return seat_;
  }
  /// Valid once `seat` has been called.
  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool is_mine(u64 seat) const { return is_seated() && seat == seat_; }
  /// Where the seat's anchor is mapped from: see `Holder::fingerprint`.
  [[nodiscard]] u64 fingerprint(u64 seat) const;

  /// Makes `seat` this process's. Needs a ForkGuard.
  void sit(const LooseSeat& seat);

 protected:
  [[nodiscard]] bool is_seated() const { return seated_.load() == this_process(); }
  void give_up_seat() {
    index_anchor_.reset();
    anchor_.reset();
  }

 private:
  void take_seat();

  std::atomic<u32> seated_{0};  // The process for which the rest is valid.
  u64 seat_ = 0;
  pid_t pid_ = 0;
  std::optional<Anchor> anchor_;
  std::optional<Anchor> index_anchor_;  // See seat_index.hpp.
  ExitAlarm exit_alarm_;
};

/// Asks the kernel who is alive, at most once for each seat, and takes no lock.
class Probe {
 public:
  explicit Probe(SeatedSegment& segment) : segment_(segment) {}
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  [[nodiscard]] bool is_dead(u64 seat);
  /// From now on, a seat that it has not asked about counts as alive.
  void stop_asking() { asking_ = false; }

 private:
  [[nodiscard]] bool ask(u64 seat);

  SeatedSegment& segment_;
  const File* file_ = nullptr;
  File opened_;
  bool asking_ = true;
  std::unordered_map<u64, bool> dead_;
};

}  // namespace convene::shm
