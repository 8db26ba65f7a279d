#include "client/remote/connection.hpp"

#include <grpcpp/create_channel.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "client/remote/thread.hpp"
#include "proto/wire.hpp"
#include "shm/base/cancellation.hpp"

namespace convene::remote {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration lookup_interval = 500ms;

int milliseconds_of(Clock::duration duration) { return static_cast<int>(duration / 1ms); }

grpc::ChannelArguments channel_arguments(Clock::duration ttl) {
  grpc::ChannelArguments arguments;
  // A cut link is noticed within 10 s: soon enough to resume a wait, which the daemon keeps for 60 s.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, milliseconds_of(std::clamp<Clock::duration>(ttl / 2, 2s, 5s)));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, milliseconds_of(5s));
  arguments.SetInt(wire::ping_timeout_argument, milliseconds_of(5s));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // By default, reconnecting backs off to two minutes.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, milliseconds_of(100ms));
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS,
                   milliseconds_of(std::clamp<Clock::duration>(ttl / 20, 100ms, 500ms)));
  // Despite its name, the time that one try at connecting may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, milliseconds_of(attempt_limit - 1s));
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, v1::STATUS_BYTES);
  arguments.SetMaxReceiveMessageSize(wire::max_message_bytes);
  return arguments;
}

// A channel makes progress only while a thread waits on it, so one that has failed is given a slice too.
bool await_connection(grpc::Channel& channel, Deadline deadline, const std::stop_token& stop) {
  grpc_connectivity_state state = channel.GetState(true);
  while (state != GRPC_CHANNEL_READY && Clock::now() < deadline && !stop.stop_requested()) {
    channel.WaitForStateChange(state, on_grpc_clock(std::min(deadline, Clock::now() + connect_slice)));
    state = channel.GetState(true);
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) break;
  }
  return state == GRPC_CHANNEL_READY;
}

// On a thread, since a name server may take longer than a lease has left, and the lookup cannot be cut short.
std::shared_future<Resolved> begin_lookup(const wire::HostPort& tcp) {
  const auto result = std::make_shared<std::promise<Resolved>>();
  std::shared_future<Resolved> future = result->get_future();
  try {
    start_thread(tcp.host, [result, tcp] { result->set_value(resolve(tcp)); });
  } catch (const Error& error) {
    result->set_value({.error = error.what()});
  }
  return future;
}

bool has_ended(const std::shared_future<Resolved>& lookup, Clock::duration wait = {}) {
  return lookup.wait_for(wait) == std::future_status::ready;
}

}  // namespace

gpr_timespec on_grpc_clock(Deadline deadline) {
  if (deadline == detail::never) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  const std::chrono::nanoseconds left = deadline - Clock::now();
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(left.count(), GPR_TIMESPAN));
}

wire::TlsFiles tls_files(const Options& options) {
  // Absolute, since they are read again later.
  const auto absolute = [](const std::filesystem::path& path) {
    std::error_code empty;
    return std::filesystem::absolute(path, empty);
  };
  const auto named_by = [&](const char* variable) {
    const char* value = secure_getenv(variable);
    return absolute(value != nullptr ? value : "");
  };
  const Tls& tls = options.tls;
  wire::TlsFiles given{absolute(tls.certificate), absolute(tls.key), absolute(tls.authority)};
  if (!given.empty() || options.insecure) return given;
  return {named_by("CONVENE_TLS_CERT"), named_by("CONVENE_TLS_KEY"), named_by("CONVENE_TLS_CA")};
}

std::string version_of(const wire::TlsFiles& files) {
  std::string version;
  for (const auto& file : {files.certificate, files.key, files.authority}) {
    std::error_code missing;
    const auto written = std::filesystem::last_write_time(file, missing).time_since_epoch();
    version += file.native() + '\0' + std::to_string(written.count()) + '\0';
  }
  return version;
}

bool AttemptResult::unanswered() const {
  if (status.ok()) return false;
  if (const auto errc = wire::errc_of(status)) return errc == Errc::unavailable || errc == Errc::cancelled;
  switch (status.error_code()) {
    case grpc::UNAVAILABLE:
    case grpc::CANCELLED:
    // A stream that a dying daemon cuts short.
    case grpc::INTERNAL:
    case grpc::UNKNOWN:
      return true;
    case grpc::DEADLINE_EXCEEDED:
      return !wire::outstanding_of(status);
    default:
      return false;
  }
}

Connection::Connection(Address address, const Options& options)
    : address_(std::move(address)),
      tls_(address_.is_tcp() ? tls_files(options) : wire::TlsFiles{}),
      ttl_(options.ttl),
      tls_version_(version_of(tls_)) {
  if (address_.is_tcp() && tls_.empty() != options.insecure) {
    throw Error(
        Errc::invalid_argument,
        address_.text + (options.insecure ? ": both TLS and insecure are asked for; choose one"
                                          : ": TCP needs mutual TLS; give a certificate, a key and an "
                                            "authority, or ask for insecure"));
  }
  credentials_ = wire::channel_credentials(tls_);
  use_targets(literal_targets(address_));
  has_name_ = !stubs_;
}

AttemptResult Connection::attempt(Deadline deadline, const std::stop_token& stop, const Rpc& rpc) {
  const Deadline connect_by = std::min(deadline, Clock::now() + attempt_limit);
  const Opened opened = open(connect_by, stop);
  if (!opened.stubs)
    return {{grpc::UNAVAILABLE, std::string(lookup_failed) + ": " + opened.lookup_error}, false, this};
  grpc::ClientContext context;
  // Without a connection the call fails at once, and its status has the cause.
  context.set_deadline(on_grpc_clock(opened.connected ? deadline : connect_by));
  const std::stop_callback cancel(stop, [&context] {
    const shm::NoCancellation on_the_stopping_thread;
    context.TryCancel();
  });
  return {rpc(*opened.stubs, context), opened.connected, this};
}

// Returns once it is connected, connecting has failed, or at the `deadline` or `stop`.
Connection::Opened Connection::open(Deadline deadline, const std::stop_token& stop) {
  Opened opened = current();
  opened.connected = opened.stubs && opened.stubs->channel().GetState(true) == GRPC_CHANNEL_READY;
  if (opened.connected) return opened;
  follow_tls_files();
  // With an earlier answer at hand, a slow name server is not waited for.
  if (has_name_) look_up(opened.stubs ? std::min(deadline, Clock::now() + connect_slice) : deadline, stop);
  opened = current();
  opened.connected = opened.stubs && await_connection(opened.stubs->channel(), deadline, stop);
  return opened;
}

Connection::Opened Connection::current() {
  const std::lock_guard lock(mutex_);
  if (stubs_) return {stubs_};
  const bool answered = lookup_.valid() && has_ended(lookup_);
  return {.stubs = nullptr, .lookup_error = answered ? lookup_.get().error : "no name server answers"};
}

void Connection::look_up(Deadline deadline, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const bool ended = lookup_.valid() && has_ended(lookup_);
  if (ended) use_targets(lookup_.get().targets);
  if (!lookup_.valid() || (ended && Clock::now() >= lookup_began_ + lookup_interval)) {
    lookup_ = begin_lookup(address_.tcp);
    lookup_began_ = Clock::now();
  }
  const std::shared_future<Resolved> lookup = lookup_;
  lock.unlock();
  while (!has_ended(lookup, std::min<Clock::duration>(connect_slice, deadline - Clock::now()))) {
    if (Clock::now() >= deadline || stop.stop_requested()) return;
  }
  lock.lock();
  use_targets(lookup.get().targets);
}

// A failed lookup leaves the old addresses in use, and so does a mere change of their order.
void Connection::use_targets(std::vector<std::string> targets) {
  if (targets.empty() || std::ranges::is_permutation(targets, targets_)) return;
  targets_ = std::move(targets);
  make_channel();
}

void Connection::follow_tls_files() {
  const std::lock_guard lock(mutex_);
  std::string version = version_of(tls_);
  if (version == tls_version_) return;
  try {
    credentials_ = wire::channel_credentials(tls_);
  } catch (const Error&) {
    return;  // They are being replaced, one by one. The old ones serve until all fit together.
  }
  tls_version_ = std::move(version);
  if (stubs_) make_channel();
}

void Connection::make_channel() {
  grpc::ChannelArguments arguments = channel_arguments(ttl_);
  // This is also the name that the daemon's certificate must have.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, address_.is_tcp() ? address_.tcp.text() : "localhost");
  stubs_ = std::make_shared<Stubs>(
      grpc::CreateCustomChannel(channel_target(address_, targets_), credentials_, arguments));
}

bool Connection::is_forbidden() const {
  return !address_.is_tcp() && eaccess(address_.socket.c_str(), W_OK) != 0 && errno == EACCES;
}

// gRPC has only words for these causes. A daemon sends no TLS alert when it refuses a client: it hangs up.
std::string Connection::cure_for(std::string_view error) const {
  const auto says = [error](std::string_view words) { return error.find(words) != std::string_view::npos; };
  if (says(lookup_failed)) return "check the host's name";
  // A daemon sees this client's certificate only after the client has read all of the handshake.
  if (says("timed out") || says("Timeout") || says("Deadline") || says("Handshake read failed"))
    return "the daemon is silent: check that it is not stopped or overloaded, and the link to it";
  const bool hung_up = says("closed") || says("reset by peer") || says("Broken pipe") || says("End of TCP");
  if (!tls_.empty() && (says("certificate") || says("CERTIFICATE") || says("Verification"))) {
    return "the daemon's certificate was refused: give the authority that signed it, use a name that it was "
           "made for, and check that it has not expired";
  }
  if (!tls_.empty() && (hung_up || says("andshake"))) {
    return "the daemon hung up, as it does when it refuses this client's certificate: give a current one "
           "from the daemon's authority, and see the daemon's log";
  }
  if (address_.is_tcp() && hung_up)
    return "the daemon hung up, as it does when it wants TLS: give the TLS files";
  return "start convened, or check the address";
}

}  // namespace convene::remote
