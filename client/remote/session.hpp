#pragma once

#include <convene/v1/object.grpc.pb.h>
#include <convene/v1/wait_group.grpc.pb.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <atomic>
#include <convene/remote.hpp>
#include <deque>
#include <functional>

#include "client/remote/address.hpp"
#include "client/remote/leases.hpp"
#include "client/remote/vigil.hpp"
#include "proto/wire.hpp"

namespace convene::remote {

/// How long one attempt at a call that does not block may take.
inline constexpr std::chrono::seconds attempt_limit{5};

/// True in a child of a process that had used gRPC, whose threads and locks did not survive the fork.
bool in_forked_child() noexcept;

/// Throws `unavailable` if `in_forked_child`.
void refuse_forked_child(std::string_view subject);

/// A random UUID, which a daemon remembers even if the group is made again.
std::string new_request_id();

struct Stubs {
  Stubs(Address where, const std::shared_ptr<grpc::Channel>& connection)
      : address(std::move(where)), channel(connection), groups(connection), objects(connection) {}

  Address address;
  std::shared_ptr<grpc::Channel> channel;
  v1::WaitGroupService::Stub groups;
  v1::ObjectService::Stub objects;
};

struct Answer {
  grpc::Status status;
  bool connected = false;  ///< Whether there was a connection to send the request on.

  /// No daemon has judged the request, so it is worth repeating.
  [[nodiscard]] bool unsettled() const;
};

using Rpc = std::function<grpc::Status(Stubs&, grpc::ClientContext&)>;

/// The connections to the daemons of one address list, and the leases held through them.
class Session {
 public:
  /// Checks the options. Equal ones share a session.
  static std::shared_ptr<Session> get(const Options& options);
  Session(const std::vector<Address>& addresses, const Options& options);

  [[nodiscard]] Clock::duration ttl() const { return ttl_; }
  [[nodiscard]] Clock::duration retry_for() const { return retry_for_; }
  [[nodiscard]] bool can_fail_over() const { return daemons_.size() > 1; }
  Leases& leases() { return leases_; }

  /// Asks the current daemon once. If that settles nothing, the next one becomes current.
  Answer attempt(Deadline deadline, const std::stop_token& stop, const Rpc& rpc);

  /// Repeats `rpc` until a daemon settles it, and throws unless it succeeded.
  void call(std::string_view subject, const Rpc& rpc) { call(subject, retry_for_, rpc); }
  void call(std::string_view subject, Clock::duration patience, const Rpc& rpc);

  /// The same for a call that blocks, which has `retry_for` again whenever its connection breaks. Returns the
  /// daemon's status, or gRPC's own at the `deadline` or `stop`.
  grpc::Status block(std::string_view subject, Deadline deadline, const std::stop_token& stop,
                     const Rpc& rpc);

 private:
  class Outage;

  std::deque<Stubs> daemons_;
  std::atomic<std::size_t> current_ = 0;
  Clock::duration ttl_;
  Clock::duration retry_for_;
  Leases leases_;
};

}  // namespace convene::remote
