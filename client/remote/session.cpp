#include "client/remote/session.hpp"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <map>
#include <thread>

#include "proto/tls.hpp"

namespace convene::remote {
namespace {

using namespace std::chrono_literals;

constexpr int status_bytes = 128 << 10;  // Holds 64 failures of the greatest length.
// A connection that is being made cannot be cancelled, so it is awaited in slices.
constexpr Clock::duration connect_slice = 50ms;
constexpr Clock::duration longest_pause = 100ms;

std::atomic<bool> forked = false;

int milliseconds_of(Clock::duration duration) { return static_cast<int>(duration / 1ms); }

[[noreturn]] void fail_unavailable(std::string_view subject, const std::string& story) {
  throw Error(Errc::unavailable, (subject.empty() ? "" : '"' + printable(subject) + "\": ") + story);
}

gpr_timespec on_grpc_clock(Deadline deadline) {
  if (deadline == detail::never) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  const std::chrono::nanoseconds left = deadline - Clock::now();
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(left.count(), GPR_TIMESPAN));
}

grpc::ChannelArguments channel_arguments(Clock::duration ttl) {
  grpc::ChannelArguments arguments;
  // A cut link is noticed within 10 s: soon enough to resume a wait, which the daemon keeps for 60 s.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, milliseconds_of(std::clamp<Clock::duration>(ttl / 2, 2s, 5s)));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, milliseconds_of(5s));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // By default, reconnecting backs off to two minutes, and a name is looked up at most twice a minute.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, milliseconds_of(100ms));
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS,
                   milliseconds_of(std::clamp<Clock::duration>(ttl / 20, 100ms, 500ms)));
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, milliseconds_of(1s));
  // Despite its name, the time that one try at connecting may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, milliseconds_of(attempt_limit - 1s));
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, status_bytes);
  arguments.SetMaxReceiveMessageSize(wire::max_message_bytes);
  return arguments;
}

std::shared_ptr<grpc::Channel> make_channel(const Address& address, const Options& options) {
  const wire::TlsFiles files{options.tls.certificate, options.tls.key, options.tls.authority};
  const bool is_unix = !address.socket.empty();
  if (!is_unix && files.empty() != options.insecure) {
    throw Error(Errc::invalid_argument,
                address.text + (options.insecure ? ": both TLS and insecure are asked for; choose one"
                                                 : ": TCP needs mutual TLS; give a certificate, a key and an "
                                                   "authority, or ask for insecure"));
  }
  grpc::ChannelArguments arguments = channel_arguments(options.ttl);
  if (is_unix) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  return grpc::CreateCustomChannel(address.target,
                                   wire::channel_credentials(is_unix ? wire::TlsFiles{} : files), arguments);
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

// gRPC would call this UNAVAILABLE, and no repeat cures it.
bool is_forbidden(const Address& address) {
  return !address.socket.empty() && eaccess(address.socket.c_str(), W_OK) != 0 && errno == EACCES;
}

void check_options(const Options& options) {
  const auto require = [](bool holds, const std::string& message) {
    if (!holds) throw Error(Errc::invalid_argument, message);
  };
  require(options.ttl > 0s && options.ttl <= 24h, "the ttl is out of range; give more than zero, up to 24 h");
  require(options.retry_for >= 0s && options.retry_for <= max_retry_for,
          "the time to retry for is out of range; give zero to 45 s");
}

// Holds the files' times, so that a renewed certificate gets a new connection.
std::string session_key(const std::vector<Address>& addresses, const Options& options) {
  std::string key;
  const auto append = [&key](const std::string& part) { key += part + '\0'; };
  for (const Address& address : addresses) append(address.target);
  for (const auto& file : {options.tls.certificate, options.tls.key, options.tls.authority}) {
    std::error_code missing;
    append(file);
    append(std::to_string(std::filesystem::last_write_time(file, missing).time_since_epoch().count()));
  }
  append(options.insecure ? "insecure" : "");
  append(std::to_string(options.ttl.count()));
  append(std::to_string(options.retry_for.count()));
  return key;
}

// Never destroyed, since threads may use it while the process exits.
struct Sessions {
  Sessions() {
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
  }

  std::mutex mutex;
  std::map<std::string, std::weak_ptr<Session>> by_key;
  std::shared_ptr<Session> latest;  // So that calls without a handle share a connection too.
};

}  // namespace

bool in_forked_child() noexcept { return forked; }

void refuse_forked_child(std::string_view subject) {
  if (!forked) return;
  fail_unavailable(subject,
                   "gRPC does not work in a forked child of a process that has used it; "
                   "exec first, or fork before the first remote call");
}

std::string new_request_id() { return boost::uuids::to_string(boost::uuids::random_generator()()); }

bool Answer::unsettled() const {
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

/// Paces the attempts of one call while no daemon settles it.
class Session::Outage {
 public:
  Outage(const Session& session, Clock::duration patience) : session_(&session), patience_(patience) {}

  /// Returns when the next attempt may start, or throws.
  void endure(std::string_view subject, const Answer& answer) {
    reached_ = reached_ || answer.connected;
    const std::size_t daemons = session_->daemons_.size();
    if (++failures_ > daemons) {
      std::this_thread::sleep_for(pause_);
      pause_ = std::min(2 * pause_, longest_pause);
    }
    // Read after the pause, and for a first round too: a process that was stopped may not repeat a call late.
    const Clock::duration first_round = std::max<Clock::duration>(patience_, max_retry_for);
    if (Clock::now() - since_ < (failures_ < daemons ? first_round : patience_)) return;
    std::string addresses;
    for (const Stubs& daemon : session_->daemons_) {
      addresses += (addresses.empty() ? "" : ", ") + daemon.address.text;
    }
    const std::string where = addresses + " (" + printable(answer.status.error_message()) + "); ";
    if (reached_) {
      fail_unavailable(subject,
                       "the request was sent, but no daemon settled it at " + where +
                           "a change may have taken effect, so look at the status before you repeat one");
    }
    fail_unavailable(subject, "no daemon serves it at " + where +
                                  "start convened, or check the address, permissions and TLS files");
  }

 private:
  const Session* session_;
  Clock::duration patience_;
  Deadline since_ = Clock::now();
  std::size_t failures_ = 0;
  bool reached_ = false;
  Clock::duration pause_ = 1ms;
};

std::shared_ptr<Session> Session::get(const Options& options) {
  refuse_forked_child({});
  check_options(options);
  const std::vector<Address> addresses = parse_addresses(options.address);
  const std::string key = session_key(addresses, options);
  static Sessions& sessions = *new Sessions;
  const std::lock_guard lock(sessions.mutex);
  std::shared_ptr<Session> session = sessions.by_key[key].lock();
  if (!session) {
    std::erase_if(sessions.by_key, [](const auto& entry) { return entry.second.expired(); });
    // A forked child may drop the last reference, and must not enter gRPC.
    session.reset(new Session(addresses, options), [](const Session* unused) {
      if (!forked) delete unused;
    });
    sessions.by_key[key] = session;
  }
  sessions.latest = session;
  return session;
}

Session::Session(const std::vector<Address>& addresses, const Options& options)
    : ttl_(options.ttl), retry_for_(options.retry_for) {
  for (const Address& address : addresses) daemons_.emplace_back(address, make_channel(address, options));
}

Answer Session::attempt(Deadline deadline, const std::stop_token& stop, const Rpc& rpc) {
  std::size_t index = current_;
  Stubs& daemon = daemons_[index];
  const Deadline connect_by = std::min(deadline, Clock::now() + attempt_limit);
  Answer answer{{}, await_connection(*daemon.channel, connect_by, stop)};
  if (!answer.connected && !can_fail_over() && is_forbidden(daemon.address)) {
    return {wire::to_status(Error(
        Errc::permission_denied,
        daemon.address.text +
            ": this user may not use the daemon's socket; join the group that may write its directory"))};
  }
  grpc::ClientContext context;
  // Without a connection the call fails at once, and its status has the cause.
  context.set_deadline(on_grpc_clock(answer.connected ? deadline : connect_by));
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  answer.status = rpc(daemon, context);
  if (answer.unsettled() && !stop.stop_requested()) {
    current_.compare_exchange_strong(index, (index + 1) % daemons_.size());
  }
  return answer;
}

void Session::call(std::string_view subject, Clock::duration patience, const Rpc& rpc) {
  for (Outage outage(*this, patience);;) {
    const Answer answer = attempt(Clock::now() + attempt_limit, {}, rpc);
    if (answer.status.ok()) return;
    if (!answer.unsettled()) wire::throw_status(answer.status, subject);
    outage.endure(subject, answer);
  }
}

grpc::Status Session::block(std::string_view subject, Deadline deadline, const std::stop_token& stop,
                            const Rpc& rpc) {
  for (Outage outage(*this, retry_for_);;) {
    const Deadline began = Clock::now();
    const Answer answer = attempt(deadline, stop, [&rpc](Stubs& stubs, grpc::ClientContext& context) {
      context.AddMetadata(wire::status_bytes_key, std::to_string(status_bytes));
      return rpc(stubs, context);
    });
    const Deadline now = Clock::now();
    if (!answer.unsettled()) return answer.status;
    if (stop.stop_requested()) return grpc::Status::CANCELLED;
    if (now >= deadline) return {grpc::DEADLINE_EXCEEDED, ""};
    // A daemon that keeps saying that it cannot serve is no better than none, even if it is slow to say so.
    const bool broke = !wire::errc_of(answer.status) && now - began >= connect_slice;
    const bool was_served = now - began >= std::max<Clock::duration>(retry_for_, proof_of_service);
    if (answer.connected && (broke || was_served)) outage = Outage(*this, retry_for_);
    outage.endure(subject, answer);
  }
}

}  // namespace convene::remote
