#pragma once

#include <tuple>
#include <unordered_map>

#include "daemon/etcd/txn_batcher.hpp"

namespace convene::daemon::etcd {

/// The calls that are blocked on one name in this daemon. They share one watch on the group's key.
class Waits {
 public:
  Waits(Store& store, TxnBatcher& batcher);
  Waits(const Waits&) = delete;
  Waits& operator=(const Waits&) = delete;
  ~Waits() { store_.watches.drop(watch_); }

  void wait(const Call& call, bool fail_fast, Reply<Nothing> reply);
  void await_name(const Call& call, Reply<Nothing> reply);
  void cancel(std::uint64_t call_id);
  /// Takes back the tickets of the blocked waits, which a late attempt in another daemon may have left to run
  /// out.
  void refile_tickets();
  void fail_all(const EtcdError& error);
  [[nodiscard]] bool empty() const { return live_.empty(); }

 private:
  struct Wait {
    ReplyPtr<Nothing> answer;
    bool for_name = false;
    bool fail_fast = false;
    stored::Receipt receipt;  // Its group and ticket.
    i64 blocked_since = 0;    // A revision. 0 until its transaction has committed.
    bool cancelled = false;
    bool announced = false;  // A transaction has counted it among the waiters.
    bool filed = false;      // Its receipt runs out by itself.
  };
  using Pointer = std::shared_ptr<Wait>;
  /// Only the watch and a fresh look may say that a group is gone: a zero may have come first.
  enum class Source { commit, watch, look };

  Pointer admit(const Call& call, Reply<Nothing> reply);
  Effect build_entry(TxnBuilder& txn, const Pointer& wait);
  void block(const Pointer& wait, const Snapshot& snapshot);
  void end(std::uint64_t call_id, bool released);
  void build_exit(TxnBuilder& txn, const Wait& wait, bool released);
  void announce(TxnBuilder& txn) const;
  void watch_from(i64 revision);
  void look(std::shared_ptr<PendingCall> caller, Effect then);
  void judge_all(const Snapshot& snapshot, Source source);
  void judge_one(const Wait& wait, const Snapshot& snapshot, Source source) const;
  [[nodiscard]] std::vector<Pointer> all() const;

  Store& store_;
  TxnBatcher& batcher_;
  std::unordered_map<std::uint64_t, Pointer> live_;
  std::unordered_map<std::string, int> attempts_;  // By request id.
  i64 blocked_ = 0;
  i64 blocked_from_ = 0;  // Unix time.
  i64 watch_ = 0;
  std::vector<Snapshot> overtaking_;  // Events that may be newer than a commit whose answer is under way.
  std::tuple<std::uint64_t, i64, i64, i64> judged_, judged_commit_;
};

}  // namespace convene::daemon::etcd
