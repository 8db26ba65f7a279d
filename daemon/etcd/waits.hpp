#pragma once

// Waiting for a zero or for a name, and what the other waits share with those.

#include "daemon/etcd/open_object.hpp"

namespace convene::daemon::etcd {

/// What every wait on an existing object has: it counts among the daemon's blocked waits, and follows the
/// object's record. A subclass announces the waits again when it is destroyed.
class ObjectWait : public PendingWait {
 public:
  /// `snapshot` is the one that the wait's transaction committed.
  ObjectWait(Place where, std::shared_ptr<OpenObject> object, const Snapshot& snapshot);
  ~ObjectWait() override { --object_->blocked; }

 protected:
  [[nodiscard]] const stored::Group& group() const { return followed_->group; }
  /// Throws if `group()` will change no more, or if the daemon may not hear of it.
  void throw_if_cut_off() const;
  /// For `refresh_receipt`: true twice in a receipt's lifetime, which spares etcd the other writes.
  bool is_time_to_refile() { return ++refreshes_ % (receipt_lifetime / 2 / receipt_refresh_interval) == 0; }

  const std::shared_ptr<OpenObject> object_;
  const std::shared_ptr<const FollowedGroup> followed_;

 private:
  const std::shared_ptr<const std::exception_ptr> outage_ = object_->next_outage();
  int refreshes_ = 0;
};

/// After an attempt to wait, whose receipt has become `receipt`: the daemon counts its waiters anew, and the
/// receipt begins to run out, unless another attempt, here or in another daemon, has taken it over.
void submit_exit(OpenObject& object, const std::string& request_id, std::optional<stored::Receipt> receipt);

/// Begins or resumes a Wait.
void submit_wait(const std::shared_ptr<OpenObject>& object, const Call& call, Reply<Answer> reply);

/// The object's last transaction has found its name missing.
std::shared_ptr<PendingWait> wait_for_name(std::shared_ptr<OpenObject> object);

}  // namespace convene::daemon::etcd
