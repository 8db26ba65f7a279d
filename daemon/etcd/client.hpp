#pragma once

#include <etcd_api.grpc.pb.h>
#include <grpcpp/channel.h>

#include <optional>
#include <stdexcept>
#include <utility>

#include "daemon/etcd/etcd_backend.hpp"

namespace convene::daemon::etcd {

namespace api = etcdserverpb;
using i64 = std::int64_t;

/// How long a request keeps trying. It outlasts an election, and a timeout on each side of it.
inline constexpr std::chrono::seconds retry_limit{8};

/// etcd's default --max-txn-ops, which holds for the comparisons and for each branch.
inline constexpr int max_operations = 128;

/// etcd did not serve a request. If that was a write, it may have taken effect, or may still.
struct EtcdError : std::runtime_error {
  EtcdError(Errc why, const std::string& cause_and_cure) : std::runtime_error(cause_and_cure), code(why) {}
  Errc code;
};

/// The context of one call to etcd. A member that has no leader refuses it instead of letting it hang.
struct CallContext : grpc::ClientContext {
  CallContext() { AddMetadata("hasleader", "true"); }
  void time_out_after(Clock::duration length) { set_deadline(grpc_time_after(length)); }
};

/// etcd's v3 API, through one member at a time. A request that fails is sent again through the next member,
/// so each must be harmless to apply twice. It throws EtcdError after `retry_limit`, or at once if the
/// whole cluster refuses the request.
class Client {
 public:
  struct Member {
    std::string endpoint;
    Deadline made;
    std::shared_ptr<grpc::Channel> channel;
    std::unique_ptr<api::KV::Stub> kv;
    std::unique_ptr<api::Watch::Stub> watch;
    std::unique_ptr<api::Lease::Stub> lease;
  };

  Client(EventLoop& loop, const EtcdOptions& options);

  /// Linearizable. Sets `resent` if there was an earlier copy, whose fate is unknown.
  Async<api::TxnResponse> txn(const api::TxnRequest& request, bool* resent = nullptr);
  Async<api::LeaseGrantResponse> grant(std::chrono::seconds ttl);
  Async<api::LeaseTimeToLiveResponse> time_to_live(i64 lease);
  /// Returns those that are gone. Takes at most `max_operations`.
  Async<std::vector<i64>> keep_alive(const std::vector<i64>& leases);
  /// In the background. If it fails, the lease runs out by itself.
  void revoke(i64 lease);

  /// The latest error that any request has thrown since the last call of this.
  std::optional<EtcdError> take_error() { return std::exchange(last_error_, {}); }

  Member& member() { return members_[turn_ % members_.size()]; }
  std::function<void()> on_next_member;

 private:
  using Attempt = std::function<Async<grpc::Status>(CallContext&)>;
  template <class Response>
  using Prepare =
      std::function<std::unique_ptr<grpc::ClientAsyncResponseReader<Response>>(grpc::ClientContext*)>;

  Async<> with_retries(const Attempt& attempt, bool* resent);
  template <class Response>
  Async<Response> unary(Prepare<Response> prepare, bool* resent);
  Async<grpc::Status> keep_alive_once(CallContext& context, const std::vector<i64>& leases,
                                      std::vector<i64>& gone);
  Async<> try_revoke(i64 lease);
  [[nodiscard]] Member connect(const std::string& endpoint) const;
  void leave_member(const grpc::Status& status);
  [[noreturn]] void fail(const EtcdError& error);

  EventLoop& loop_;
  const EtcdOptions options_;
  std::vector<Member> members_;
  std::size_t turn_ = 0;         // How often the client has moved to the next member.
  std::size_t served_turn_ = 0;  // The last turn in which a request succeeded.
  std::optional<EtcdError> last_error_;
};

/// The first key after all that start with `prefix`, which ends in a slash.
std::string end_of(std::string prefix);

/// Makes the transaction succeed only if `key` was last changed at `revision`, or is missing if that is 0.
api::Compare& require_revision(api::TxnRequest& request, const std::string& key, i64 revision);

using Branch = google::protobuf::RepeatedPtrField<api::RequestOp>;

api::RangeRequest& add_get(Branch& branch, const std::string& key);
/// The first `limit` keys that start with `prefix`.
api::RangeRequest& add_get_under(Branch& branch, const std::string& prefix, i64 limit);
void add_put(Branch& branch, const std::string& key, const std::string& value, i64 lease);

/// What the operation at `index` of the branch taken has read.
inline const api::RangeResponse& range_at(const api::TxnResponse& response, int index) {
  return response.responses(index).response_range();
}
/// Null if it found nothing.
inline const api::KeyValue* entry_at(const api::TxnResponse& response, int index) {
  return range_at(response, index).kvs().empty() ? nullptr : &range_at(response, index).kvs(0);
}

}  // namespace convene::daemon::etcd
