#pragma once

#include <algorithm>

#include "daemon/service/backend.hpp"
#include "daemon/service/errors.hpp"

namespace convene::daemon {

/// A reply that is still to be given. Only the first result counts. If none comes within 12 s, or shortly
/// before the caller's deadline, it is `unavailable`, so that the caller can try elsewhere.
template <class Value>
class PendingReply {
 public:
  PendingReply(Scheduler& scheduler, std::string subject, Deadline deadline, Reply<Value> reply)
      : scheduler_(scheduler), subject_(std::move(subject)), reply_(std::move(reply)) {
    constexpr Clock::duration longest = std::chrono::seconds(12);
    constexpr Clock::duration most_for_the_way_back = std::chrono::milliseconds(500);
    const Deadline now = scheduler.now();
    const Clock::duration left = deadline - now;
    timer_ = scheduler.at(now + std::min(longest, left - std::min(left / 4, most_for_the_way_back)), [this] {
      fail(Errc::unavailable,
           "the daemon got no answer in time; if it uses etcd, check that etcd has a quorum, and try again");
    });
  }
  PendingReply(const PendingReply&) = delete;
  PendingReply& operator=(const PendingReply&) = delete;
  ~PendingReply() { scheduler_.cancel(timer_); }

  [[nodiscard]] bool answered() const { return !reply_; }

  void give(Result<Value> result) {
    scheduler_.cancel(timer_);
    if (const Reply<Value> reply = std::exchange(reply_, {})) reply(std::move(result));
  }
  void fail(Errc code, const std::string& cause_and_cure) {
    give(make_error(code, subject_, cause_and_cure));
  }

 private:
  Scheduler& scheduler_;
  std::string subject_;
  Reply<Value> reply_;
  Scheduler::Timer timer_;
};

}  // namespace convene::daemon
