#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_map>

#include "daemon/service/backend.hpp"
#include "daemon/shm/deduplicator.hpp"
#include "shm/kinds/group.hpp"

namespace convene::daemon {

/// The remote calls that are blocked on shared memory. They are only entries here: no thread, and one slot
/// in each group for all of them. Not thread-safe.
class Waits {
 public:
  /// Each takes three mappings, of the 65,530 that vm.max_map_count allows by default.
  static constexpr std::size_t max_groups = 16'384;

  Waits(shm::Directory directory, Deduplicator& deduplicator)
      : directory_(std::move(directory)), deduplicator_(deduplicator) {}

  /// `group` is null if the name is missing.
  void wait(const Call& call, const std::shared_ptr<shm::Object>& group, bool fail_fast,
            Reply<Nothing> reply);
  void await_name(const Call& call, Reply<Nothing> reply);
  void cancel(std::uint64_t call_id);

  /// Ends the waits on this name that are decided. Returns whether it had any, decided or not.
  bool judge(const std::string& name);
  /// The same, and then notices a name that came or went. One system call more.
  bool review(const std::string& name);
  void fail_all(const std::string& name, const std::exception_ptr& error);

  /// Reviews every name, in case a waker died before it touched the file, and keeps the tickets on file.
  void tick();

 private:
  struct Wait {
    shm::Ticket ticket;
    Deduplicator::ReceiptKey stub;
    Reply<Nothing> reply;
  };
  // Oldest ticket first. While a wait is pending, so is every younger one that has the same `fail_fast`.
  using Place = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>;  // Version, cleared, call id.
  using Queue = std::map<Place, Wait>;

  struct Room {
    Room(std::shared_ptr<shm::Object> visitor, std::shared_ptr<shm::Object> member)
        : group(std::move(visitor)), keep_alive(std::move(member)), watcher(*group) {}

    std::shared_ptr<shm::Object> group;
    std::shared_ptr<shm::Object> keep_alive;
    shm::Watcher watcher;
    std::array<Queue, 2> queues;  // By `fail_fast`.
  };
  using Rooms = std::unordered_map<std::string, Room>;

  struct Whereabouts {
    std::string name;
    std::optional<Place> place{};  // Unset for `await_name`.
  };

  // A failed verdict, which waits with the same `cleared` share.
  struct Report {
    std::uint64_t cleared = 0;
    std::exception_ptr error{};
    std::string answer{};
  };

  void replay(const Call& call, std::string_view answer, const Reply<Nothing>& reply) const;
  bool try_end(shm::Object& group, const Wait& wait, bool fail_fast, Report& report);
  Room& room_for(const Call& call, const std::shared_ptr<shm::Object>& group);
  void recount(Rooms::iterator room);
  void wake_seekers(const std::string& name);
  void file(const shm::Object& group, const Wait& wait, std::string_view answer);

  shm::Directory directory_;
  Deduplicator& deduplicator_;
  Rooms rooms_;
  std::unordered_map<std::string, std::map<std::uint64_t, Reply<Nothing>>> seekers_;  // Of missing names.
  std::unordered_map<std::uint64_t, Whereabouts> calls_;
  std::uint32_t ticks_ = 0;
};

}  // namespace convene::daemon
