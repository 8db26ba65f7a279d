#pragma once

#include "daemon/shm/directory_monitor.hpp"
#include "daemon/shm/lease_token.hpp"
#include "daemon/shm/object_cache.hpp"
#include "daemon/shm/waits.hpp"

namespace convene::daemon {

/// What each operation does to a segment. It runs from start to answer under the scheduler's lock, so only
/// one change at a time has its receipt in doubt.
class SegmentOperations {
 public:
  SegmentOperations(shm::Directory directory, ObjectCache& objects, Deduplicator& deduplicator,
                    SegmentWaits& waits, DirectoryMonitor& monitor)
      : directory_(std::move(directory)),
        objects_(objects),
        deduplicator_(deduplicator),
        waits_(waits),
        monitor_(monitor) {}

  Answer apply(const Call& call, const op::Create& create);
  Answer apply(const Call& call, const op::Add& add);
  Answer apply(const Call& call, const op::Expect& expect);
  Answer apply(const Call& call, const op::Begin& begin);
  Answer apply(const Call& call, const op::Attach& attach);
  Answer apply(const Call& call, const op::Detach& detach);
  Answer apply(const Call& call, const op::Finish& finish);
  Answer apply(const Call& call, const op::Wait& wait);
  Answer apply(const Call& call, const op::Arrive& arrive);
  Answer apply(const Call& call, const op::ClearFailures& clear);
  Answer apply(const Call& call, const op::Resize& resize);
  Answer apply(const Call& call, const op::Remove& remove);
  Answer apply(const Call& call, const op::Get& get);
  Answer apply(const Call& call, const op::Set& set);
  Answer apply(const Call& call, const op::Signal& signal);
  Answer apply(const Call& call, const op::AwaitSignal& await);

  /// The object that the lease belongs to, or null if that is gone.
  [[nodiscard]] std::shared_ptr<shm::Object> find_holder(const LeaseToken& token);
  /// False if the lease has ended.
  [[nodiscard]] static bool renew(shm::Object& object, shm::Lease lease);

  /// Whether looking for its dead would keep other callers waiting.
  [[nodiscard]] static bool is_large(const shm::Object& object) { return object.capacity() > 256; }

 private:
  class Attempt;

  template <class Change>
  Answer change_count(const Call& call, Change change);
  // Ends a barrier that an earlier run has left. Returns whether the name is free.
  bool end_if_over(const std::string& name, const op::Create& create);
  bool try_make(const Call& call, const ReceiptKey& key, const shm::Blueprint& blueprint,
                std::chrono::nanoseconds linger);
  std::optional<Answer> try_begin(const Call& call, const std::shared_ptr<shm::Object>& object,
                                  std::uint64_t place);

  const shm::Directory directory_;
  ObjectCache& objects_;
  Deduplicator& deduplicator_;
  SegmentWaits& waits_;
  DirectoryMonitor& monitor_;
  // The latest attempt that has attached each lease. Every Attach is followed by its Detach, and that of the
  // latest attempt erases the entry.
  std::unordered_map<std::string, std::uint64_t> attempts_;
};

}  // namespace convene::daemon
