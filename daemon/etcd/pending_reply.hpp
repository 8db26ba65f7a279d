#pragma once

#include "daemon/etcd/client.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon::etcd {

/// Somebody who is owed one reply. If etcd keeps it waiting, it gets `unavailable` before its deadline.
class PendingCall {
 public:
  PendingCall(EventLoop& loop, Call call) : loop_(loop), call_(std::move(call)) { start_clock(); }
  PendingCall(const PendingCall&) = delete;
  PendingCall& operator=(const PendingCall&) = delete;
  virtual ~PendingCall() { stop_clock(); }

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] virtual bool answered() const = 0;

  virtual void fail(const std::exception_ptr& error) = 0;
  void fail(Errc code, const std::string& cause_and_cure) {
    const std::string subject = call_.name.empty() ? "etcd" : shm::quote(call_.name);
    fail(std::make_exception_ptr(Error(code, subject + ": " + cause_and_cure)));
  }

  /// The clock stands while the call is blocked on purpose.
  void stop_clock() { loop_.cancel(timer_); }
  void start_clock() {
    constexpr Clock::duration longest = retry_limit + std::chrono::seconds(4);
    constexpr Clock::duration most_for_the_way_back = std::chrono::milliseconds(500);
    stop_clock();
    const Deadline now = Clock::now();
    const Clock::duration left = call_.deadline - now;
    timer_ = loop_.at(now + std::min(longest, left - std::min(left / 4, most_for_the_way_back)), [this] {
      fail(Errc::unavailable, "etcd did not answer in time; check that it has a quorum, and try again");
    });
  }

 private:
  EventLoop& loop_;
  Call call_;
  EventLoop::Timer timer_;
};

/// Only the first outcome counts.
template <class Value>
class PendingReply final : public PendingCall {
 public:
  PendingReply(EventLoop& loop, Call call, Reply<Value> reply)
      : PendingCall(loop, std::move(call)), reply_(std::move(reply)) {}

  [[nodiscard]] bool answered() const override { return !reply_; }

  using PendingCall::fail;
  void fail(const std::exception_ptr& error) override { give(error); }
  void give(Outcome<Value> outcome) {
    stop_clock();
    if (const Reply<Value> reply = std::exchange(reply_, {})) reply(std::move(outcome));
  }

 private:
  Reply<Value> reply_;
};

template <class Value>
using ReplyPtr = std::shared_ptr<PendingReply<Value>>;

}  // namespace convene::daemon::etcd
