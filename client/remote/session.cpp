#include "client/remote/session.hpp"

#include <pthread.h>

#include <algorithm>
#include <map>
#include <thread>

#include "client/remote/suspend_detector.hpp"
#include "proto/wire.hpp"
#include "shm/base/cancellation.hpp"

namespace convene::remote {
namespace {

using namespace std::chrono_literals;

// How often a blocked call looks whether its thread was cancelled or its process stopped.
constexpr Clock::duration blocked_tick = 200ms;

std::atomic<bool> forked = false;

static_assert(max_retry_for == max_retry);

void check_options(const Options& options) {
  const auto require = [](bool holds, const std::string& message) {
    if (!holds) throw Error(Errc::invalid_argument, message);
  };
  require(options.ttl > 0s && options.ttl <= max_ttl,
          "the ttl is out of range; give more than zero, up to 24 h");
  require(options.retry_for >= 0s && options.retry_for <= max_retry,
          "the time to retry for is out of range; give zero to 45 s");
  require(options.reconnect_within.value_or(0s) >= 0s,
          "the time to reconnect within is negative; give zero or more");
}

// Holds the files' times, so that a renewed certificate gets a new connection.
std::string session_key(const std::vector<Address>& addresses, const Options& options) {
  std::string key;
  const auto append = [&key](const std::string& part) { key += part + '\0'; };
  for (const Address& address : addresses) append(address.text);
  append(version_of(tls_files(options)));
  append(options.insecure ? "insecure" : "");
  append(std::to_string(options.ttl.count()));
  append(std::to_string(options.retry_for.count()));
  append(std::to_string(options.reconnect_within.value_or(-1ns).count()));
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

// Paces the attempts of one call while no daemon answers it.
class Outage {
 public:
  Outage(const std::deque<Connection>& daemons, Clock::duration patience)
      : daemons_(&daemons), patience_(patience) {}

  // Returns when the next attempt may start, or throws `unavailable`.
  void pause_or_give_up(std::string_view subject, const AttemptResult& result) {
    reached_ = reached_ || result.connected;
    if (++failures_ > daemons_->size()) {
      std::this_thread::sleep_for(pause_);
      pause_ = std::min<Clock::duration>(2 * pause_, 100ms);
    }
    // Each daemon is tried once however short the patience, but never so late that a repeat is unsafe. The
    // clock is read after the pause, in which the process may have been stopped.
    const Clock::duration first_round = std::max<Clock::duration>(patience_, max_retry);
    if (BootClock::now() - since_ < (failures_ < daemons_->size() ? first_round : patience_)) return;
    throw_error(Errc::unavailable, subject, describe(result));
  }

 private:
  [[nodiscard]] std::string describe(const AttemptResult& last) const {
    std::string addresses;
    for (const Connection& daemon : *daemons_) {
      addresses += (addresses.empty() ? "" : ", ") + daemon.address().text;
    }
    const std::string error = last.status.error_message();
    const std::string where = addresses + " (" + printable(error) + "); ";
    if (!reached_) return "cannot connect to a daemon at " + where + last.connection->cure_for(error);
    return "the request was sent, but no daemon settled it at " + where +
           "a change may have taken effect, so look at the status before you repeat one";
  }

  const std::deque<Connection>* daemons_;
  Clock::duration patience_;
  BootTime since_ = BootClock::now();
  std::size_t failures_ = 0;
  bool reached_ = false;
  Clock::duration pause_ = 1ms;
};

// One attempt at a blocking call. If it is destroyed before its end, as by a thread's cancellation, it ends
// the call first, since gRPC writes to it until then.
class BlockedAttempt {
 public:
  BlockedAttempt(Stubs& stubs, grpc::ClientContext& context, const BlockingRpc& rpc) : context_(context) {
    rpc.begin(stubs, context, queue_, status_);
  }
  BlockedAttempt(const BlockedAttempt&) = delete;
  BlockedAttempt& operator=(const BlockedAttempt&) = delete;
  ~BlockedAttempt() {
    if (ended_) return;
    context_.TryCancel();
    ends_by(detail::never);
  }

  bool ends_by(Deadline deadline) {
    void* tag = nullptr;
    bool ok = false;
    ended_ = queue_.AsyncNext(&tag, &ok, on_grpc_clock(deadline)) != grpc::CompletionQueue::TIMEOUT;
    return ended_;
  }

  [[nodiscard]] const grpc::Status& status() const { return status_; }

 private:
  grpc::ClientContext& context_;
  grpc::CompletionQueue queue_;
  grpc::Status status_;
  bool ended_ = false;
};

}  // namespace

bool in_forked_child() noexcept { return forked; }

void refuse_forked_child(std::string_view subject) {
  if (!forked) return;
  throw_error(Errc::unavailable, subject,
              "gRPC does not work in a forked child of a process that has used it; "
              "exec first, or fork before the first remote call");
}

std::shared_ptr<Session> Session::get(const Options& options) {
  refuse_forked_child({});
  const shm::NoCancellation uncancelled;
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
      const shm::NoCancellation also_here;
      if (!forked) delete unused;
    });
    sessions.by_key[key] = session;
  }
  sessions.latest = session;
  return session;
}

Session::Session(const std::vector<Address>& addresses, const Options& options)
    : ttl_(options.ttl), retry_for_(options.retry_for), reconnect_within_(options.reconnect_within) {
  for (const Address& address : addresses) daemons_.emplace_back(address, options);
}

AttemptResult Session::attempt(Deadline deadline, const std::stop_token& stop, const Rpc& rpc) {
  const shm::NoCancellation uncancelled;
  std::size_t was_current = current_;
  std::size_t index = was_current;
  const auto failure = can_fail_over() ? stores_.choose(index, deadline, stop) : std::nullopt;
  Connection& daemon = daemons_[index];
  AttemptResult result = failure ? *failure : daemon.attempt(deadline, stop, rpc);
  if (result.unanswered() && !result.connected && !can_fail_over() && daemon.is_forbidden()) {
    result.status = wire::to_status(Error(
        Errc::permission_denied,
        daemon.address().text +
            ": this user may not use the daemon's socket; join the group that may write its directory"));
  }
  if (result.unanswered() && !stop.stop_requested()) index = (index + 1) % daemons_.size();
  current_.compare_exchange_strong(was_current, index);
  return result;
}

grpc::Status Session::repeat(std::string_view subject, Clock::duration patience, const Rpc& rpc) {
  for (Outage outage(daemons_, patience);;) {
    AttemptResult result = attempt(Clock::now() + attempt_limit, {}, rpc);
    if (!result.unanswered()) return std::move(result.status);
    outage.pause_or_give_up(subject, result);
  }
}

grpc::Status Session::block(std::string_view subject, Deadline deadline, const std::stop_token& stop,
                            const BlockingRpc& rpc) {
  SuspendDetector suspension(BootClock::now());
  const auto attempt_blocked = [&](Deadline limit) {
    const shm::NoCancellation uncancelled;
    return attempt(limit, stop, [&](Stubs& stubs, grpc::ClientContext& context) {
      if (!suspension.may_attempt(BootClock::now()) && rpc.has_request_id) {
        throw_error(Errc::unavailable, subject,
                    "this process was stopped for too long to resume its wait, and may have missed its end; "
                    "check the status, or wait again");
      }
      context.AddMetadata(wire::status_bytes_key, std::to_string(v1::STATUS_BYTES));
      BlockedAttempt blocked(stubs, context, rpc);
      while (!blocked.ends_by(Clock::now() + blocked_tick)) {
        suspension.still_blocked(BootClock::now());
        uncancelled.cancellation_point();
      }
      return blocked.status();
    });
  };
  const Deadline give_up =
      deadline == detail::never ? deadline : std::max(deadline, Clock::now()) + timeout_grace;
  std::size_t late_failures = 0;
  for (Outage outage(daemons_, retry_for_);;) {
    const Deadline began = Clock::now();
    // A silent daemon may not use up the time for another.
    const AttemptResult result =
        attempt_blocked(can_fail_over() ? std::max(give_up, began + timeout_grace) : give_up);
    const Deadline now = Clock::now();
    if (!result.unanswered()) return result.status;
    if (stop.stop_requested()) return grpc::Status::CANCELLED;
    if (now >= give_up && ++late_failures == daemons_.size()) return {grpc::DEADLINE_EXCEEDED, ""};
    // A new outage begins if the connection broke, or the call had been served. A daemon that keeps saying
    // that it cannot serve is no better than none, even if it is slow to say so.
    const bool broke = !wire::errc_of(result.status) && now - began >= settled_connection;
    const bool was_served = now - began >= std::max<Clock::duration>(retry_for_, link_check);
    if (result.connected && (broke || was_served)) outage = Outage(daemons_, retry_for_);
    outage.pause_or_give_up(subject, result);
  }
}

}  // namespace convene::remote
