#pragma once

#include <map>
#include <unordered_map>

#include "daemon/etcd/txn_batcher.hpp"

namespace convene::daemon::etcd {

/// The latest state of one group that the daemon has heard of. It outlives the group, so a wait still learns
/// of a zero that came just before a removal.
struct FollowedGroup {
  i64 revision = 0;
  stored::Group group{};
  std::exception_ptr ended{};  ///< Set once `group` is its last state.
  Deadline idle_since{};       ///< When the daemon last heard that a task ran or the units changed.
};

/// The members that a group does not have.
struct Missing {
  std::vector<std::string> expected{};
  std::vector<Failure> vacancies{};

  /// As in `Status::missing`.
  [[nodiscard]] std::vector<std::string> names() const;
};

/// What the daemon has in memory for one name: the queue of its transactions and, once somebody waits, one
/// watch on its key. Apart from its callers, it holds nothing that is not in etcd.
class OpenObject {
 public:
  OpenObject(Store& its_store, const std::string& name);
  OpenObject(const OpenObject&) = delete;
  OpenObject& operator=(const OpenObject&) = delete;
  ~OpenObject() { store.watches.drop(watch_); }

  /// Reports every change of the key after `revision`, which the batcher has seen.
  void watch_from(i64 revision);
  /// Keeps the group in `snapshot`, which has just been committed, up to date from now on.
  [[nodiscard]] std::shared_ptr<const FollowedGroup> follow(const Snapshot& snapshot);
  /// Takes note of a commit or a read. It may be ahead of the watch, and so cannot tell how a group ended.
  void hear(const Snapshot& snapshot);

  /// Whether the key has been read since `time`. If not, it is read now, and a change is reported after that.
  [[nodiscard]] bool has_read_since(Deadline time);

  /// Whether a wait would give up on unclaimed units if nothing changed. The object then stays open, so that
  /// the time counts across waits that are too short for it.
  [[nodiscard]] bool is_timing_idleness() const;

  /// Ends the waits that have begun, since the daemon cannot tell them the truth.
  void fail_waits(const EtcdError& error);
  /// Null until the next `fail_waits`, and then its error.
  [[nodiscard]] std::shared_ptr<const std::exception_ptr> next_outage() const { return outage_; }

  /// Writes how many waits this daemon has blocked on the name, which keeps the group alive, and its
  /// `own_line`.
  void announce_waits(TxnBuilder& txn) const;
  /// The same in a job of its own, which all calls before it is built share.
  void announce_waits_soon();
  /// This daemon's calls that wait for room in the transaction's group, with those that it adds.
  [[nodiscard]] stored::DaemonQueue own_line(TxnBuilder& txn) const;

  /// Whom a group missed when that was last read.
  struct LastMissing {
    std::uint64_t group = 0;
    i64 changes = 0;  ///< How often the group's names had changed by then, at least.
    Missing members{};
  };

  Store& store;
  TxnBatcher batcher;
  bool used = true;  ///< Since the back end last looked for objects to close.
  i64 blocked = 0;
  i64 blocked_since = 0;                          ///< Unix time.
  std::unordered_map<std::string, int> attempts;  ///< The blocked waits, by request id.
  std::map<std::uint64_t, RoomTickets> tickets;   ///< Of the calls that wait for room, by group id.
  LastMissing missing;
  bool reading_missing = false;

 private:
  void update(const Snapshot& snapshot);
  void end_older_groups(const Snapshot& snapshot);
  void on_events(const api::WatchResponse& response);
  void read(Effect then);

  i64 watch_ = 0;
  bool watching_ = false;  // Also while the watch is being replaced.
  // By id. A group that has ended stays for as long as the answer to a commit on it may be under way.
  std::map<std::uint64_t, std::shared_ptr<FollowedGroup>> groups_;
  Deadline last_read_{};  // When the last read that has been answered was asked for.
  bool reading_ = false;
  bool announcing_ = false;
  std::shared_ptr<std::exception_ptr> outage_ = std::make_shared<std::exception_ptr>();
};

}  // namespace convene::daemon::etcd
