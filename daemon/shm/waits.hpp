#pragma once

#include <unordered_map>

#include "daemon/service/backend.hpp"
#include "daemon/shm/deduplicator.hpp"
#include "shm/kinds/barrier.hpp"
#include "shm/kinds/value_lock.hpp"

namespace convene::daemon {

/// Turns the waits of shm/ into PendingWaits, and keeps what the waits on one object share: its mapping, and
/// one slot that makes local processes touch the file when they would ring a doorbell.
class SegmentWaits {
 public:
  /// Each takes three mappings, of the 65,530 that vm.max_map_count allows by default.
  static constexpr std::size_t max_objects = 16'384;

  /// Tries to begin a task for a caller at that place in the queue for room.
  using TryBegin =
      std::function<std::optional<Answer>(const std::shared_ptr<shm::Object>& tasks, std::uint64_t place)>;

  SegmentWaits(shm::Directory directory, Deduplicator& deduplicator)
      : directory_(std::move(directory)), deduplicator_(deduplicator) {}

  // Each gives the answer at once if there is one, and otherwise a wait.

  /// `earlier` is the receipt of the first attempt, if this is a repeat. Only then may `group` be null.
  Answer wait_for_zero(const Call& call, const std::shared_ptr<shm::Object>& group,
                       const std::optional<Receipt>& earlier);
  Answer wait_for_phase(const std::shared_ptr<shm::Object>& barrier, shm::Lease member, std::uint64_t phase);
  /// Has the call applied again once no lease may hold the place of `label`, or all that may have been
  /// renewed.
  Answer wait_for_predecessor(const std::shared_ptr<shm::Object>& tasks, const std::string& label);
  Answer wait_for_room(const op::Begin& begin, const std::shared_ptr<shm::Object>& tasks, TryBegin try_begin);
  /// Reads the value once its lock is free and its digest is not `other_than`.
  Answer wait_for_value(const op::Get& get, const std::shared_ptr<shm::Object>& value);
  Answer wait_for_signal(const Call& call, const std::shared_ptr<shm::Object>& cond);

  /// Notices if the file of an object with waits was deleted or damaged. Returns whether its waits will now
  /// end.
  bool check_file(const std::string& name);
  /// Makes the waits on that name end with `error`.
  void fail(const std::string& name, const std::exception_ptr& error);

  [[nodiscard]] const auto& by_name() const { return objects_; }

 private:
  struct Shared;
  class Base;
  class ForZero;
  class ForPhase;
  class ForPredecessor;
  class ForRoom;
  class ForValue;
  class ForSignal;

  std::shared_ptr<Shared> shared_for(const std::shared_ptr<shm::Object>& object);

  shm::Directory directory_;
  Deduplicator& deduplicator_;
  std::unordered_map<std::string, Shared*> objects_;
};

}  // namespace convene::daemon
