#include "daemon/etcd/client.hpp"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <array>
#include <optional>

#include "daemon/base/log.hpp"
#include "proto/address.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon::etcd {
namespace {

// etcd itself takes 7 s to give up on a proposal that it forwarded to a leader which has died.
constexpr std::chrono::seconds attempt_timeout{2};
constexpr std::chrono::seconds channel_renewal_interval{1};
constexpr std::chrono::milliseconds pause_between_rounds{100};

std::string target_of(const std::string& endpoint) {
  if (endpoint.starts_with("unix:")) return endpoint;
  std::string_view address = endpoint;
  if (address.starts_with("http://") || address.starts_with("https://"))
    address.remove_prefix(address.find("//") + 2);
  if (address.ends_with('/')) address.remove_suffix(1);
  const wire::HostPort member = wire::parse_host_port(
      address, wire::AddressUse::connect, "give each etcd member as HOST:PORT, such as etcd1:2379");
  return "dns:///" + member.text();
}

std::shared_ptr<grpc::ChannelCredentials> credentials_for(const std::string& endpoint,
                                                          const EtcdOptions& options) {
  if (!options.credentials) {
    return endpoint.starts_with("https://") ? grpc::SslCredentials({}) : grpc::InsecureChannelCredentials();
  }
  if (endpoint.starts_with("http://")) {
    shm::throw_error(Errc::invalid_argument, endpoint,
                     "http:// contradicts the TLS options for etcd; use https://");
  }
  return options.credentials;
}

std::shared_ptr<grpc::Channel> connect_to(const std::string& endpoint, const EtcdOptions& options) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);  // etcd allows a ping every 5 s.
  if (endpoint.starts_with("unix:")) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  return grpc::CreateCustomChannel(target_of(endpoint), credentials_for(endpoint, options), arguments);
}

// An error that every member would give, so that asking the next is no use. They are told apart by their
// text: one status code covers both a full cluster and a lagging member, and etcd's gRPC proxy drops the
// code.
struct Refusal {
  std::string_view text;
  std::string_view cure;
  Errc code = Errc::unavailable;
};

constexpr std::array refusals{
    // Not `no_space`, which would say that nothing changed: etcd applies the write that crosses its quota.
    Refusal{"database space exceeded",
            "compact and defragment etcd or raise its quota, then disarm its alarm"},
    Refusal{"corrupt cluster", "mend the damaged member, then disarm etcd's alarm"},
    Refusal{"permission denied", "let its user read and write the key prefix", Errc::permission_denied},
    Refusal{"user name is empty", "give it a certificate whose common name is an etcd user"},
    Refusal{"too many operations", "run etcd with --max-txn-ops of at least 128"},
    Refusal{"request is too large", "run etcd with the default --max-request-bytes or more"},
    Refusal{"requested lease not found", "etcd was so slow that a new lease ran out, so try again"},
    Refusal{"too large lease TTL", "ask for a shorter ttl"},
    Refusal{"required revision", "try again"}};

std::optional<EtcdError> as_refusal(const grpc::Status& status, bool resent) {
  for (const Refusal& refusal : refusals) {
    if (status.error_message().find(refusal.text) == std::string::npos) continue;
    // An earlier copy may have taken effect, which only `unavailable` allows for.
    return EtcdError(
        resent ? Errc::unavailable : refusal.code,
        "etcd refuses the daemon (" + printable(status.error_message()) + "); " + std::string(refusal.cure));
  }
  return std::nullopt;
}

template <class Reader, class Response>
Async<grpc::Status> complete(Reader reader, Response& response) {
  grpc::Status status;
  Signal finished;
  reader->StartCall();
  reader->Finish(&response, &status, &finished);
  co_await finished.fired();
  co_return status;
}

}  // namespace

Client::Client(EventLoop& loop, const EtcdOptions& options) : loop_(loop), options_(options) {
  for (const std::string& endpoint : options.endpoints) members_.push_back(connect(endpoint));
}

Client::Member Client::connect(const std::string& endpoint) const {
  const std::shared_ptr<grpc::Channel> channel = connect_to(endpoint, options_);
  return {endpoint,
          Clock::now(),
          channel,
          api::KV::NewStub(channel),
          api::Watch::NewStub(channel),
          api::Lease::NewStub(channel)};
}

Async<> Client::with_retries(const Attempt& attempt, bool* resent) {
  const Deadline give_up = Clock::now() + retry_limit;
  for (std::size_t attempts = 1;; ++attempts) {
    const std::size_t turn = turn_;
    CallContext context;
    context.time_out_after(attempt_timeout);
    const grpc::Status status = co_await attempt(context);
    if (status.ok()) {
      if (turn == turn_) served_turn_ = turn;
      co_return;
    }
    if (const std::optional<EtcdError> refusal = as_refusal(status, attempts > 1)) fail(*refusal);
    if (turn == turn_) leave_member(status);
    if (Clock::now() >= give_up) {
      fail(EtcdError(Errc::unavailable, "the daemon reaches no etcd member with a quorum (" +
                                            printable(status.error_message()) +
                                            "); try another daemon, or mend the cluster"));
    }
    if (resent != nullptr) *resent = true;
    if (attempts % members_.size() == 0) co_await loop_.sleep(pause_between_rounds);
  }
}

void Client::leave_member(const grpc::Status& status) {
  // Only the first of a run of failures is logged, so an outage does not flood the log.
  if (turn_ == served_turn_ && members_.size() > 1) {
    log_warning("the etcd member " + shm::quote(member().endpoint) + " does not serve (" +
                printable(status.error_message()) + "); trying the next");
  }
  // After a host name was not found, a channel waits for up to two minutes before it looks again. A new one
  // looks at once. Calls under way keep the old one.
  if (member().channel->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE &&
      Clock::now() - member().made >= channel_renewal_interval) {
    member() = connect(member().endpoint);
  }
  ++turn_;
  on_next_member();
}

void Client::fail(const EtcdError& error) {
  last_error_ = error;
  throw error;
}

template <class Response>
Async<Response> Client::unary(Prepare<Response> prepare, bool* resent) {
  Response response;
  const Attempt attempt = [&](CallContext& context) { return complete(prepare(&context), response); };
  co_await with_retries(attempt, resent);
  co_return response;
}

Async<api::TxnResponse> Client::txn(const api::TxnRequest& request, bool* resent) {
  return unary<api::TxnResponse>(
      [this, &request](auto* context) {
        return member().kv->PrepareAsyncTxn(context, request, loop_.queue());
      },
      resent);
}

Async<api::LeaseGrantResponse> Client::grant(std::chrono::seconds ttl) {
  api::LeaseGrantRequest request;
  request.set_ttl(ttl.count());
  return unary<api::LeaseGrantResponse>(
      [this, request](auto* context) {
        return member().lease->PrepareAsyncLeaseGrant(context, request, loop_.queue());
      },
      nullptr);
}

Async<api::LeaseTimeToLiveResponse> Client::time_to_live(i64 lease) {
  api::LeaseTimeToLiveRequest request;
  request.set_id(lease);
  return unary<api::LeaseTimeToLiveResponse>(
      [this, request](auto* context) {
        return member().lease->PrepareAsyncLeaseTimeToLive(context, request, loop_.queue());
      },
      nullptr);
}

void Client::revoke(i64 lease) { loop_.spawn(try_revoke(lease)); }

Async<> Client::try_revoke(i64 lease) {
  api::LeaseRevokeRequest request;
  request.set_id(lease);
  api::LeaseRevokeResponse response;
  CallContext context;
  context.time_out_after(retry_limit);
  auto call = complete(member().lease->PrepareAsyncLeaseRevoke(&context, request, loop_.queue()), response);
  co_await std::move(call);
}

Async<std::vector<i64>> Client::keep_alive(const std::vector<i64>& leases) {
  std::vector<i64> gone;
  if (leases.empty()) co_return gone;
  const Attempt attempt = [&](CallContext& context) { return keep_alive_once(context, leases, gone); };
  co_await with_retries(attempt, nullptr);
  co_return gone;
}

// There are few enough requests to fit the flow-control window, so all can be written before an answer is
// read.
Async<grpc::Status> Client::keep_alive_once(CallContext& context, const std::vector<i64>& leases,
                                            std::vector<i64>& gone) {
  gone.clear();
  Signal step;
  const auto stream = member().lease->AsyncLeaseKeepAlive(&context, loop_.queue(), &step);
  bool ok = co_await step.fired();
  api::LeaseKeepAliveRequest request;
  for (std::size_t sent = 0; ok && sent < leases.size(); ++sent) {
    request.set_id(leases[sent]);
    stream->Write(request, &step);
    ok = co_await step.fired();
  }
  std::size_t answers = 0;
  for (api::LeaseKeepAliveResponse response; answers < leases.size(); ++answers) {
    stream->Read(&response, &step);
    ok = co_await step.fired();
    if (!ok) break;
    if (response.ttl() <= 0) gone.push_back(response.id());
  }
  // Only now, since etcd's gRPC proxy drops the answers that it still owes when the requests end.
  if (ok) {
    stream->WritesDone(&step);
    co_await step.fired();
  }
  grpc::Status status;
  stream->Finish(&status, &step);
  co_await step.fired();
  if (answers == leases.size()) co_return grpc::Status::OK;
  co_return status.ok() ? grpc::Status(grpc::UNAVAILABLE, "an answer is missing") : status;
}

std::string end_of(std::string prefix) {
  ++prefix.back();
  return prefix;
}

api::Compare& require_revision(api::TxnRequest& request, const std::string& key, i64 revision) {
  api::Compare& compare = *request.add_compare();
  compare.set_key(key);
  compare.set_target(api::Compare::MOD);
  compare.set_mod_revision(revision);
  return compare;
}

api::RangeRequest& add_get(Branch& branch, const std::string& key) {
  api::RangeRequest& range = *branch.Add()->mutable_request_range();
  range.set_key(key);
  return range;
}

api::RangeRequest& add_get_under(Branch& branch, const std::string& prefix, i64 limit) {
  api::RangeRequest& range = add_get(branch, prefix);
  range.set_range_end(end_of(prefix));
  range.set_limit(limit);
  return range;
}

void add_put(Branch& branch, const std::string& key, const std::string& value, i64 lease) {
  api::PutRequest& put = *branch.Add()->mutable_request_put();
  put.set_key(key);
  put.set_value(value);
  put.set_lease(lease);
}

}  // namespace convene::daemon::etcd
