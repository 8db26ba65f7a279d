#pragma once

#include <set>

#include "daemon/etcd/store.hpp"

namespace convene::daemon::etcd {

/// A group's key as of one revision.
struct Snapshot {
  i64 revision = 0;
  i64 changed = 0;  ///< The key's mod_revision. 0 if there is none.
  std::optional<stored::Group> group{};
  std::exception_ptr error{};  ///< The key holds something else.

  /// `entry` is null for a missing key.
  static Snapshot of(const api::KeyValue* entry, i64 revision);
};

/// What earlier attempts at a transaction have read. A key that is not here is guessed to be missing.
using ReadCache = std::map<std::string, api::KeyValue>;

/// Some calls that wait for room in one group.
struct RoomTickets {
  std::map<i64, i64> slots{};  ///< How much each wants, by its ticket.
  i64 wanted = 0;              ///< The sum of those.

  void add(i64 ticket, i64 its_slots) { wanted += slots[ticket] = its_slots; }
  void erase(i64 ticket) { wanted -= slots.extract(ticket).mapped(); }
};

/// One transaction on one group, worked out from a cached group and guesses about the other keys. It commits
/// only if all that it read was right. Otherwise its failure branch reads the true values, for the next try.
class TxnBuilder {
 public:
  TxnBuilder(Store& store, const std::string& name, const Snapshot& snapshot, const ReadCache& cache);

  [[nodiscard]] const Keys& keys() const { return store_.keys; }
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Null if it is missing. Is written back if its version changes.
  stored::Group* find_group();
  /// Makes the transaction check the cached group, whatever that holds.
  void confirm_group() { read_group_ = true; }
  /// Throws `not_found`.
  stored::Group& group();
  void make_group(stored::Group group) { group_ = std::move(group); }
  /// Also erases all other keys that belong to it.
  void erase_group();
  [[nodiscard]] bool made_group() const { return group_ && !base_.group; }

  /// Null if it is missing. Sees this transaction's own `put` and `erase`.
  const api::KeyValue* get(const std::string& key);
  /// A key that starts with `prefix`, or null. Throws `NextTransaction` if this one has written such a key,
  /// so a job calls it before it changes anything.
  const api::KeyValue* first_under(const std::string& prefix);
  /// Has the job built again as part of the next transaction.
  struct NextTransaction {};
  void put(const std::string& key, std::string value, i64 lease = 0);
  void erase(const std::string& key) { writes_[key].reset(); }
  /// The transaction must write nothing else under `prefix`.
  void erase_under(std::string prefix) { erased_prefixes_.push_back(std::move(prefix)); }

  /// These return 0 and leave the transaction `short_of_leases` if the daemon has none at hand.
  i64 lease_lasting(Term term);
  i64 own_lease(i64 lease);
  [[nodiscard]] bool short_of_leases() const { return short_of_leases_; }
  [[nodiscard]] std::optional<Term> missing_lease() const { return missing_lease_; }

  /// How many keys it reads or writes so far, whichever is more.
  [[nodiscard]] int size() const;

  /// Call this last. The first operation of the failure branch reads the group, if any is read at all.
  api::TxnRequest request();
  [[nodiscard]] bool writes() const { return group_changed() || !writes_.empty(); }
  /// Whether this transaction wrote `snapshot`, as when an earlier copy committed and its answer was lost.
  [[nodiscard]] bool wrote(const Snapshot& snapshot) const;
  /// The group, if it committed at `revision`.
  [[nodiscard]] Snapshot outcome(i64 revision) const;
  [[nodiscard]] i64 based_on() const { return base_.changed; }

  /// What to log, if this commits.
  std::vector<std::function<void()>> reports;
  /// How many waits will have begun to block, if this commits.
  i64 new_waiters = 0;
  /// The tickets of those among them that wait for room, in rising order.
  RoomTickets new_tickets;

 private:
  [[nodiscard]] bool group_changed() const;

  Store& store_;
  const std::string& name_;
  const Snapshot base_;
  const ReadCache& cache_;
  std::optional<stored::Group> group_;
  bool read_group_ = false;
  std::set<std::string> reads_;
  std::set<std::string> read_prefixes_;
  std::map<std::string, std::optional<api::KeyValue>> writes_;  // etcd allows one write to a key.
  std::vector<std::string> erased_prefixes_;
  bool short_of_leases_ = false;
  std::optional<Term> missing_lease_;
};

[[noreturn]] void throw_no_such_group(const std::string& name);

}  // namespace convene::daemon::etcd
