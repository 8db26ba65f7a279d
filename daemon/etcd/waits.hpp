#pragma once

// What the waits of all kinds share.

#include "daemon/etcd/open_object.hpp"

namespace convene::daemon::etcd {

/// A wait that only news from etcd can end.
class EtcdWait : public PendingWait {
 public:
  EtcdWait(Place where, ObjectPtr object) : PendingWait(where), object_(std::move(object)) {}

 protected:
  /// Throws if the daemon has lost touch with etcd since the wait began.
  void throw_if_outage() const {
    if (*outage_) std::rethrow_exception(*outage_);
  }

  const ObjectPtr object_;

 private:
  const std::shared_ptr<const std::exception_ptr> outage_ = object_->next_outage();
};

/// A wait on an existing object. It counts among the daemon's blocked waits, and follows the object's record.
/// A subclass announces the waits again when it is destroyed.
class ObjectWait : public EtcdWait {
 public:
  /// `snapshot` is the one that the wait's transaction committed.
  ObjectWait(Place where, ObjectPtr object, const Snapshot& snapshot);
  ~ObjectWait() override { --object_->blocked; }

 protected:
  [[nodiscard]] const stored::Group& group() const { return followed_->group; }
  /// Throws if `group()` will change no more, or if the daemon may not hear of it.
  void throw_if_cut_off() const;
  /// For `refresh_receipt`: true twice in a receipt's lifetime, which spares etcd the other writes.
  bool is_time_to_refile() { return ++refreshes_ % (receipt_lifetime / 2 / receipt_refresh_interval) == 0; }

  const std::shared_ptr<const FollowedGroup> followed_;

 private:
  int refreshes_ = 0;
};

/// Counts the caller among the daemon's waiters. The Effect answers it with a `Wait`, which is an ObjectWait.
template <class Wait, class... Arguments>
Effect begin_waiting(TxnBuilder& txn, const CallPtr& caller, Arguments... arguments) {
  ++txn.new_waiters;
  caller->object->announce_waits(txn);
  return [=](const Snapshot& snapshot) {
    caller->give(Answer{.wait = std::make_shared<Wait>(caller->object, snapshot, arguments...)});
  };
}

/// After an attempt to wait, whose receipt has become `receipt`: the daemon counts its waiters anew, and the
/// receipt begins to run out, unless another attempt, here or in another daemon, has taken it over.
void submit_exit(OpenObject& object, const std::string& request_id, std::optional<stored::Receipt> receipt);

/// For a call whose place may be held by a task with a dead owner. The wait has the call applied again once
/// one of those tasks has ended, or all their leases have been renewed. `holders` is the prefix of their
/// keys, of which there were some at `revision`.
std::shared_ptr<PendingWait> wait_for_predecessor(ObjectPtr object, const std::string& holders, i64 revision);

/// The object's last transaction has found its name missing.
std::shared_ptr<PendingWait> wait_for_name(ObjectPtr object);

}  // namespace convene::daemon::etcd
