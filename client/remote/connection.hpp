#pragma once

#include <convene/v1/barrier.grpc.pb.h>
#include <convene/v1/object.grpc.pb.h>
#include <convene/v1/semaphore.grpc.pb.h>
#include <convene/v1/wait_group.grpc.pb.h>
#include <grpcpp/channel.h>
#include <grpcpp/security/credentials.h>

#include <convene/remote/options.hpp>
#include <future>
#include <mutex>
#include <tuple>

#include "client/remote/resolver.hpp"

namespace convene::remote {

using detail::Clock;
using detail::Deadline;

/// How long one attempt at a call that does not block may take.
inline constexpr std::chrono::seconds attempt_limit{5};

/// How large a status the client accepts. It holds 64 failures of the greatest length.
inline constexpr int status_bytes = 128 << 10;

/// gRPC cannot be woken while it connects, so a connection is awaited in slices of this length.
inline constexpr std::chrono::milliseconds connect_slice{50};

gpr_timespec on_grpc_clock(Deadline deadline);

using GroupStub = v1::WaitGroupService::Stub;
using ObjectStub = v1::ObjectService::Stub;
using BarrierStub = v1::BarrierService::Stub;
using SemaphoreStub = v1::SemaphoreService::Stub;

/// A channel, and the stub of each service on it.
class Stubs {
 public:
  explicit Stubs(const std::shared_ptr<grpc::Channel>& channel)
      : channel_(channel), stubs_(channel, channel, channel, channel) {}

  grpc::Channel& channel() { return *channel_; }

  template <class Stub>
  Stub& get() {
    return std::get<Stub>(stubs_);
  }

 private:
  std::shared_ptr<grpc::Channel> channel_;
  std::tuple<GroupStub, ObjectStub, BarrierStub, SemaphoreStub> stubs_;
};

/// The way to one daemon. It looks up a host's name itself, and again whenever it is not connected: gRPC's
/// own resolver passes over the system's name services, and backs off for up to two minutes after a failure.
class Connection {
 public:
  /// Connects to nothing yet. Throws `invalid_argument` for TLS options that cannot work.
  Connection(Address address, const Options& options);

  struct Opened {
    std::shared_ptr<Stubs> stubs;  ///< Null if the host's name has no address.
    bool connected = false;
    std::string lookup_error{};  ///< Why `stubs` is null.
  };

  /// Returns once it is connected, connecting has failed, or at the `deadline` or `stop`.
  Opened open(Deadline deadline, const std::stop_token& stop);

  [[nodiscard]] const Address& address() const { return address_; }

  /// Whether this user may not use the unix socket. gRPC would call that UNAVAILABLE, but no repeat cures it.
  [[nodiscard]] bool is_forbidden() const;

  /// What the user can do about `error`, which is gRPC's account of a failure to connect.
  [[nodiscard]] std::string cure_for(std::string_view error) const;

 private:
  Opened current();
  void look_up(Deadline deadline, const std::stop_token& stop);
  void use_targets(std::vector<std::string> targets);

  const Address address_;
  const bool uses_tls_;
  const Clock::duration ttl_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  bool has_name_ = false;

  std::mutex mutex_;  // Guards the rest.
  std::shared_ptr<Stubs> stubs_;
  std::vector<std::string> targets_;
  std::shared_future<Resolved> lookup_;  // The latest.
  Deadline lookup_began_{};
};

}  // namespace convene::remote
