#pragma once

#include <deque>

#include "daemon/etcd/txn_builder.hpp"
#include "daemon/service/pending_reply.hpp"

namespace convene::daemon::etcd {

class OpenObject;
using ObjectPtr = std::shared_ptr<OpenObject>;

/// A call that waits for etcd.
struct PendingCall : PendingReply<Answer> {
  PendingCall(Scheduler& scheduler, ObjectPtr its_object, const Call& its_call, Reply<Answer> reply)
      : PendingReply(scheduler, its_call.name, its_call.deadline, std::move(reply)),
        object(std::move(its_object)),
        call(its_call) {}
  const ObjectPtr object;
  const Call call;
};
using CallPtr = std::shared_ptr<PendingCall>;

/// Runs once the transaction has committed, with the group as that left it.
using Effect = std::function<void(const Snapshot&)>;

/// The Effect that gives a call its answer.
inline Effect answer_with(const CallPtr& caller, Result<Answer> result) {
  return [caller, result = std::move(result)](const Snapshot&) { caller->give(result); };
}

/// One call's part of a transaction.
struct Job {
  /// How many operations are left for jobs, after those for the group, its waiter count and the request for a
  /// turn.
  static constexpr int most_keys = max_operations - 4;
  /// For a job that may delete the group: waiters must see a zero that came just before, and etcd refuses a
  /// write inside a range that is being deleted.
  static constexpr int alone = most_keys + 1;
  /// For a job that begins or ends a task.
  static constexpr int task_keys = 8;

  /// Null for the daemon's own work, which is tried until it commits.
  CallPtr caller{};
  int keys = 0;  ///< The most that it reads, and the most that it writes, beside the group.
  /// Whether it may be built again after it has committed: it then sees that, and gives the same answer.
  bool repeatable = false;
  /// It may run many times. An Error that it throws is the answer, once etcd has confirmed what it read.
  std::function<Effect(TxnBuilder&)> build{};
};

/// Commits the jobs for one group, in order. One transaction is in flight at a time, and all jobs that arrive
/// meanwhile share the next.
class TxnBatcher {
 public:
  TxnBatcher(Store& store, std::string name) : store_(store), name_(std::move(name)) {}

  void submit(Job job);
  /// For an Effect that goes on with its job's work, ahead of the jobs in the queue.
  void submit_first(Job job) { queue_.push_front(std::move(job)); }
  [[nodiscard]] bool busy() const { return busy_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  /// The latest that the daemon knows of the key.
  [[nodiscard]] const Snapshot& snapshot() const { return snapshot_; }
  /// Takes a newer state of the key, so that the next transaction need not fail to find it out.
  void learn(const Snapshot& snapshot);
  /// Told of each commit, before its effects.
  std::function<void(const Snapshot&)> on_commit;

 private:
  using Batch = std::vector<Job>;

  struct Attempt {
    bool committed = false;
    Snapshot after{};                       // The group, whether it committed or not.
    bool resent = false;                    // An earlier copy may have committed unheard.
    std::chrono::microseconds hold_back{};  // How long another daemon has asked this one to wait.
  };

  Async<> work();
  Async<> commit(Batch& batch);
  Async<Attempt> send(TxnBuilder& txn, i64 note_lease, ReadCache& cache);
  Batch take_batch();
  std::vector<Effect> build_all(Batch& batch, TxnBuilder& txn);
  void put_back(Batch& batch, std::size_t from);
  void add_turn_taking(api::TxnRequest& request, i64 lease) const;

  Store& store_;
  const std::string name_;
  Snapshot snapshot_;
  std::deque<Job> queue_;
  bool busy_ = false;
  Clock::duration round_trip_{};
};

}  // namespace convene::daemon::etcd
