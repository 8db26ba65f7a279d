#include "daemon/etcd/client.hpp"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <charconv>

#include "shm/base/text.hpp"

namespace convene::daemon::etcd {
namespace {

// etcd itself takes 7 s to give up on a proposal that it forwarded to a leader which has died.
constexpr std::chrono::seconds attempt_timeout{2};
constexpr std::chrono::milliseconds pause_between_rounds{100};

std::string target_of(const std::string& endpoint) {
  if (endpoint.starts_with("unix:")) return endpoint;
  std::string_view address = endpoint;
  if (address.starts_with("http://") || address.starts_with("https://"))
    address.remove_prefix(address.find("//") + 2);
  if (address.ends_with('/')) address.remove_suffix(1);
  const std::size_t colon = address.rfind(':');
  std::uint16_t port = 0;
  if (colon == std::string_view::npos || colon == 0 ||
      address.find_first_of("/ ") != std::string_view::npos ||
      std::from_chars(address.begin() + colon + 1, address.end(), port).ptr != address.end() || port == 0) {
    shm::throw_error(Errc::invalid_argument, endpoint,
                     "this is not an etcd endpoint; use HOST:PORT, such as etcd1:2379");
  }
  return "dns:///" + std::string(address);
}

std::shared_ptr<grpc::Channel> connect_to(const std::string& endpoint, const wire::TlsFiles& tls) {
  if (endpoint.starts_with("http://") && !tls.empty()) {
    shm::throw_error(Errc::invalid_argument, endpoint,
                     "http:// contradicts the TLS options for etcd; use https://");
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);  // etcd allows a ping every 5 s.
  if (endpoint.starts_with("unix:")) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  const bool system_roots = endpoint.starts_with("https://") && tls.empty();
  return grpc::CreateCustomChannel(target_of(endpoint),
                                   system_roots ? grpc::SslCredentials({}) : wire::channel_credentials(tls),
                                   arguments);
}

bool is_transient(const grpc::Status& status) {
  const grpc::StatusCode code = status.error_code();
  return code == grpc::UNAVAILABLE || code == grpc::DEADLINE_EXCEEDED || code == grpc::UNKNOWN ||
         code == grpc::CANCELLED || code == grpc::INTERNAL;
}

[[noreturn]] void throw_etcd_error(const grpc::Status& status, bool resent) {
  const std::string cause = " (" + printable(status.error_message()) + "); ";
  if (status.error_code() == grpc::NOT_FOUND) {
    throw EtcdError(Errc::unavailable, "etcd was so slow that a new lease ran out" + cause + "try again");
  }
  if (status.error_code() == grpc::PERMISSION_DENIED && !resent) {
    throw EtcdError(Errc::permission_denied,
                    "etcd refuses the daemon" + cause + "let its user read and write the key prefix");
  }
  if (is_transient(status)) {
    throw EtcdError(Errc::unavailable, "the daemon reaches no etcd member with a quorum" + cause +
                                           "try another daemon, or mend the cluster");
  }
  // Not `no_space` for a full database: etcd applies the write that crosses its quota, then reports an error.
  throw EtcdError(Errc::unavailable, "etcd refuses the daemon" + cause + "check its alarms and settings");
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

Client::Client(EventLoop& loop, const EtcdOptions& options) : loop_(loop) {
  for (const std::string& endpoint : options.endpoints) {
    const std::shared_ptr<grpc::Channel> channel = connect_to(endpoint, options.tls);
    members_.push_back(
        {api::KV::NewStub(channel), api::Watch::NewStub(channel), api::Lease::NewStub(channel)});
  }
}

Async<> Client::with_retries(const Attempt& attempt, bool* resent) {
  const Deadline give_up = Clock::now() + retry_limit;
  for (std::size_t attempts = 1;; ++attempts) {
    const std::size_t turn = turn_;
    EventLoop::Context context(loop_);
    context.time_out_after(attempt_timeout);
    const grpc::Status status = co_await attempt(context);
    if (status.ok()) co_return;
    if (is_transient(status) && turn == turn_) {
      ++turn_;
      on_next_member();
    }
    if (!is_transient(status) || Clock::now() >= give_up) throw_etcd_error(status, attempts > 1);
    if (resent != nullptr) *resent = true;
    if (attempts % members_.size() == 0) co_await loop_.sleep(pause_between_rounds);
  }
}

template <class Response>
Async<Response> Client::unary(Prepare<Response> prepare, bool* resent) {
  Response response;
  const Attempt attempt = [&](EventLoop::Context& context) { return complete(prepare(&context), response); };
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

void Client::revoke(i64 lease) { loop_.spawn(try_revoke(lease)); }

Async<> Client::try_revoke(i64 lease) {
  api::LeaseRevokeRequest request;
  request.set_id(lease);
  api::LeaseRevokeResponse response;
  EventLoop::Context context(loop_);
  context.time_out_after(retry_limit);
  auto call = complete(member().lease->PrepareAsyncLeaseRevoke(&context, request, loop_.queue()), response);
  co_await std::move(call);
}

Async<std::vector<i64>> Client::keep_alive(const std::vector<i64>& leases) {
  std::vector<i64> gone;
  const Attempt attempt = [&](EventLoop::Context& context) { return keep_alive_once(context, leases, gone); };
  co_await with_retries(attempt, nullptr);
  co_return gone;
}

// So few messages fit the flow-control window, so all can be written before any is read.
Async<grpc::Status> Client::keep_alive_once(EventLoop::Context& context, const std::vector<i64>& leases,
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
  if (ok) {
    stream->WritesDone(&step);
    co_await step.fired();
  }
  std::size_t answers = 0;
  for (api::LeaseKeepAliveResponse response;; ++answers) {
    stream->Read(&response, &step);
    ok = co_await step.fired();
    if (!ok) break;
    if (response.ttl() <= 0) gone.push_back(response.id());
  }
  grpc::Status status;
  stream->Finish(&status, &step);
  co_await step.fired();
  if (status.ok() && answers != leases.size())
    status = grpc::Status(grpc::UNAVAILABLE, "an answer is missing");
  co_return status;
}

std::string end_of(std::string prefix) {
  ++prefix.back();
  return prefix;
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
