#pragma once

#include <convene/v1/barrier.grpc.pb.h>
#include <convene/v1/object.grpc.pb.h>
#include <convene/v1/semaphore.grpc.pb.h>
#include <convene/v1/value.grpc.pb.h>
#include <convene/v1/wait_group.grpc.pb.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/security/credentials.h>

#include <convene/remote/options.hpp>
#include <functional>
#include <future>
#include <mutex>
#include <tuple>

#include "client/remote/resolver.hpp"
#include "client/remote/rules.hpp"
#include "proto/tls.hpp"
#include "shm/base/text.hpp"

namespace convene::remote {

using detail::Clock;
using detail::Deadline;
using shm::throw_error;

/// gRPC cannot be woken while it connects, so a connection is awaited in slices of this length.
inline constexpr std::chrono::milliseconds connect_slice{50};

gpr_timespec on_grpc_clock(Deadline deadline);

/// The files that the options or the environment name for TCP. Empty if there are none.
wire::TlsFiles tls_files(const Options& options);

/// Changes whenever one of the files is replaced.
std::string version_of(const wire::TlsFiles& files);

using GroupStub = v1::WaitGroupService::Stub;
using ObjectStub = v1::ObjectService::Stub;
using BarrierStub = v1::BarrierService::Stub;
using SemaphoreStub = v1::SemaphoreService::Stub;
using ValueStub = v1::ValueService::Stub;

/// A channel, and the stub of each service on it.
class Stubs {
 public:
  explicit Stubs(const std::shared_ptr<grpc::Channel>& channel)
      : channel_(channel), stubs_(channel, channel, channel, channel, channel) {}

  grpc::Channel& channel() { return *channel_; }

  template <class Stub>
  Stub& get() {
    return std::get<Stub>(stubs_);
  }

 private:
  std::shared_ptr<grpc::Channel> channel_;
  std::tuple<GroupStub, ObjectStub, BarrierStub, SemaphoreStub, ValueStub> stubs_;
};

class Connection;

/// How one attempt at a call ended.
struct AttemptResult {
  grpc::Status status;
  bool connected = false;                  ///< Whether there was a connection to send the request on.
  const Connection* connection = nullptr;  ///< The one that was tried.

  /// No daemon has accepted or refused the request, so it is worth repeating.
  [[nodiscard]] bool unanswered() const;
};

/// Makes one attempt at a call.
using Rpc = std::function<grpc::Status(Stubs&, grpc::ClientContext&)>;

/// The way to one daemon. It looks up a host's name itself, and again whenever it is not connected: gRPC's
/// own resolver passes over the system's name services, and backs off for up to two minutes after a failure.
/// It also reads the TLS files again then, if they have changed.
class Connection {
 public:
  /// Connects to nothing yet. Throws `invalid_argument` for TLS options that cannot work.
  Connection(Address address, const Options& options);

  /// Connects if need be, and makes the call. Returns by the `deadline` or `stop`.
  AttemptResult attempt(Deadline deadline, const std::stop_token& stop, const Rpc& rpc);

  [[nodiscard]] const Address& address() const { return address_; }

  /// Whether this user may not use the unix socket. gRPC would call that UNAVAILABLE, but no repeat cures it.
  [[nodiscard]] bool is_forbidden() const;

  /// What the user can do about `error`, which is gRPC's account of a failure to connect.
  [[nodiscard]] std::string cure_for(std::string_view error) const;

 private:
  struct Opened {
    std::shared_ptr<Stubs> stubs;  // Null if the host's name has no address.
    bool connected = false;
    std::string lookup_error{};  // Why `stubs` is null.
  };

  Opened open(Deadline deadline, const std::stop_token& stop);
  Opened current();
  void look_up(Deadline deadline, const std::stop_token& stop);
  void use_targets(std::vector<std::string> targets);
  void follow_tls_files();
  void make_channel();

  const Address address_;
  const wire::TlsFiles tls_;  // Empty for plain text.
  const Clock::duration ttl_;
  bool has_name_ = false;

  std::mutex mutex_;  // Guards the rest.
  std::string tls_version_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::shared_ptr<Stubs> stubs_;
  std::vector<std::string> targets_;
  std::shared_future<Resolved> lookup_;  // The latest.
  Deadline lookup_began_{};
};

}  // namespace convene::remote
