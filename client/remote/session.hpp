#pragma once

#include <grpcpp/completion_queue.h>

#include <atomic>
#include <deque>
#include <functional>

#include "client/remote/connection.hpp"
#include "client/remote/leases.hpp"
#include "client/remote/stores.hpp"

namespace convene::remote {

/// True in a child of a process that had used gRPC, whose threads and locks did not survive the fork.
bool in_forked_child() noexcept;

/// Throws `unavailable` if `in_forked_child`.
void refuse_forked_child(std::string_view subject);

/// A call that the daemon may hold for any length of time.
struct BlockingRpc {
  /// Begins one attempt, whose end fills in the status and is the only event on the queue.
  std::function<void(Stubs&, grpc::ClientContext&, grpc::CompletionQueue&, grpc::Status&)> begin;
  /// Whether a repeat relies on the daemon to remember the request id.
  bool has_request_id = false;
};

/// The connections to the daemons of one address list, and the leases held through them.
///
/// gRPC cannot be unwound, so a thread's cancellation is off inside it. It is acted on in the pause between
/// two attempts, and while `block` waits.
class Session : public std::enable_shared_from_this<Session> {
 public:
  /// Checks the options. Equal ones share a session.
  static std::shared_ptr<Session> get(const Options& options);
  Session(const std::vector<Address>& addresses, const Options& options);

  [[nodiscard]] Clock::duration ttl() const { return ttl_; }
  [[nodiscard]] Clock::duration retry_for() const { return retry_for_; }
  [[nodiscard]] std::optional<Clock::duration> reconnect_within() const { return reconnect_within_; }
  [[nodiscard]] bool can_fail_over() const { return daemons_.size() > 1; }
  LeaseRenewer& renewer() { return renewer_; }

  /// Asks the current daemon once. If it does not answer, the next one becomes current.
  AttemptResult attempt(Deadline deadline, const std::stop_token& stop, const Rpc& rpc);

  /// Repeats `rpc` until a daemon answers, and returns its status. Throws `unavailable` after `patience`.
  grpc::Status repeat(std::string_view subject, Clock::duration patience, const Rpc& rpc);

  /// The same for a call that blocks, which has `retry_for` again whenever its connection breaks. At the
  /// `stop` it returns CANCELLED by itself, and DEADLINE_EXCEEDED once each daemon has had `timeout_grace`
  /// to answer after the `deadline`.
  grpc::Status block(std::string_view subject, Deadline deadline, const std::stop_token& stop,
                     const BlockingRpc& rpc);

 private:
  std::deque<Connection> daemons_;
  Stores stores_{daemons_};
  std::atomic<std::size_t> current_ = 0;
  Clock::duration ttl_;
  Clock::duration retry_for_;
  std::optional<Clock::duration> reconnect_within_;
  LeaseRenewer renewer_{*this};
};

}  // namespace convene::remote
