#pragma once

#include "daemon/service/service.hpp"

namespace convene::daemon {

/// The error of a call whose timeout has passed.
struct TimedOut : std::exception {
  explicit TimedOut(std::shared_ptr<const SharedStatus> then) : object(std::move(then)) {}
  std::shared_ptr<const SharedStatus> object;
};

/// A call that may have to wait, first for its name to appear and then for its object. At any time it is
/// either being applied by the back end, or parked, or over.
class BlockingCall : public std::enable_shared_from_this<BlockingCall> {
 public:
  /// Both count from the call's arrival.
  struct Timeouts {
    std::chrono::nanoseconds all = forever;
    std::chrono::nanoseconds appear{};
  };

  BlockingCall(Service& service, Call call, Timeouts timeouts, Reply<Answer> reply);

  void begin();
  /// For a caller that has gone. The reply is `cancelled`, unless it has been given.
  void cancel();

  // For ParkedCalls.
  [[nodiscard]] const Call& call() const { return call_; }
  /// Unset if the call is no longer parked; otherwise when to poll again at the latest.
  std::optional<Deadline> poll();
  void refresh_receipt();

 private:
  enum class Stage { applying, awaiting_name, awaiting_object, over };

  void apply();
  void on_applied(Result<Answer> result);
  void park(Stage stage, std::shared_ptr<PendingWait> wait);
  void set_timer();
  void time_out();
  void on_status(const Result<std::shared_ptr<SharedStatus>>& status);
  void unpark();
  void end(Result<Answer> result);

  Service& service_;
  Call call_;
  const Deadline timeout_;
  const Deadline appear_by_;
  Reply<Answer> reply_;
  Stage stage_ = Stage::applying;
  // While it is parked:
  std::shared_ptr<PendingWait> wait_;
  ParkedCalls::Position position_;
  Scheduler::Timer timer_;
  bool committing_ = false;
};

}  // namespace convene::daemon
