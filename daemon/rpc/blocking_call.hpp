#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "daemon/rpc/server_call.hpp"

namespace convene::daemon {

/// Takes a call through its timeouts: it repeats an attempt until the name appears, and cancels whatever is
/// pending in the back end when time is up or the caller goes away. All of it runs on the loop, but for the
/// replies.
class BlockingCall : public std::enable_shared_from_this<BlockingCall> {
 public:
  /// Asks the back end once. It passes its reply through `guard`.
  using Attempt = std::function<void(BlockingCall&)>;

  BlockingCall(const EventLoop& loop, Backend& backend, ServerCall& exchange, Call call, Attempt attempt)
      : loop_(loop),
        backend_(backend),
        exchange_(exchange.shared_from_this()),
        call_(std::move(call)),
        attempt_(std::move(attempt)) {}

  [[nodiscard]] const Call& call() const { return call_; }

  void begin(std::chrono::nanoseconds timeout, std::chrono::nanoseconds appear_timeout,
             std::function<void()> on_end) {
    timeout_ = detail::deadline_after(timeout);
    appear_by_ = std::min(timeout_, detail::deadline_after(appear_timeout));
    exchange_->on_end = [self = shared_from_this(), on_end = std::move(on_end)] {
      self->cancel_at(detail::never);
      if (!self->exchange_->answered()) self->backend_.cancel(self->call_.id);
      on_end();
    };
    attempt();
  }

  /// Passes an outcome straight on to `reply`, unless it is one that a timeout has a say in.
  template <class Value>
  Reply<Value> guard(Reply<Value> reply) {
    return [self = shared_from_this(), reply = std::move(reply)](Outcome<Value> outcome) {
      if (outcome.index() == 0 || !self->intercept(std::get<1>(outcome))) reply(std::move(outcome));
    };
  }

 private:
  static Errc errc_of(const std::exception_ptr& error) {
    try {
      std::rethrow_exception(error);
    } catch (const Error& known) {
      return known.errc();
    } catch (const std::exception&) {
      return Errc::unavailable;
    }
  }

  bool intercept(const std::exception_ptr& error) {
    const Errc code = errc_of(error);
    if (code == Errc::not_found && detail::Clock::now() < appear_by_) {
      then(&BlockingCall::await_name);
    } else if (code == Errc::cancelled) {
      then(&BlockingCall::time_out);
    } else {
      return false;
    }
    return true;
  }

  void then(void (BlockingCall::*step)()) {
    loop_.post([self = shared_from_this(), step] {
      try {
        if (!self->exchange_->ended) return (*self.*step)();
        self->exchange_->finish(grpc::Status::CANCELLED);
      } catch (const std::exception&) {
        self->exchange_->fail(std::current_exception());
      }
    });
  }

  void attempt() {
    try {
      attempt_(*this);
    } catch (const std::exception&) {
      if (!intercept(std::current_exception())) exchange_->fail(std::current_exception());
    }
    if (!exchange_->answered()) cancel_at(timeout_);
  }

  // The next attempt gives the answer, also where this was cancelled.
  void await_name() {
    backend_.await_name(call_, [self = shared_from_this()](const Outcome<Nothing>& outcome) {
      if (outcome.index() == 0 || errc_of(std::get<1>(outcome)) == Errc::cancelled) {
        return self->then(&BlockingCall::attempt);
      }
      self->exchange_->fail(std::get<1>(outcome));
    });
    cancel_at(appear_by_);
  }

  void time_out() {
    backend_.status(call_, [exchange = exchange_](const Outcome<Status>& outcome) {
      if (outcome.index() != 0) return exchange->fail(std::get<1>(outcome));
      exchange->finish(wire::to_timeout(std::get<0>(outcome), exchange->status_bytes()));
    });
  }

  // A timer that has fired can no longer be cancelled, so each knows whether it is still the latest.
  void cancel_at(detail::Deadline time) {
    if (const EventLoop::Timer earlier = std::exchange(timer_, {})) earlier->Cancel();
    ++timers_;
    if (time == detail::never) return;
    timer_ = loop_.at(time, [self = shared_from_this(), number = timers_] {
      if (number == self->timers_) self->backend_.cancel(self->call_.id);
    });
  }

  const EventLoop& loop_;
  Backend& backend_;
  std::shared_ptr<ServerCall> exchange_;
  Call call_;
  Attempt attempt_;
  detail::Deadline timeout_;
  detail::Deadline appear_by_;
  EventLoop::Timer timer_;
  std::uint64_t timers_ = 0;
};

}  // namespace convene::daemon
