#include "daemon/rpc/handlers.hpp"

#include <xxhash.h>

#include <algorithm>

#include "shm/base/limits.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

constexpr std::size_t max_request_id_bytes = 128;
using shm::max_count;
constexpr std::chrono::hours default_linger{24};
constexpr std::chrono::seconds default_ttl{10};
constexpr std::chrono::hours max_ttl{24};
constexpr int default_page_size = 100;
constexpr int max_page_size = 1000;
constexpr std::size_t max_page_bytes = 3 << 20;  // Clients accept 4 MiB by default.

// gRPC names a peer by a URI, such as "ipv6:%5B::1%5D:4711". That of a unix socket says nothing more.
std::string address_of(const ServerCall& rpc) {
  std::string peer = rpc.context.peer();
  if (!peer.starts_with("ipv")) return "unix";
  peer.erase(0, peer.find(':') + 1);
  for (const auto& [escaped, bracket] : {std::pair{"%5B", "["}, {"%5D", "]"}}) {
    if (const std::size_t at = peer.find(escaped); at != std::string::npos) peer.replace(at, 3, bracket);
  }
  return peer;
}

// Version 4 or 7, in the text form of RFC 9562.
bool is_random_uuid(std::string_view id) {
  constexpr std::string_view shape = "xxxxxxxx-xxxx-Mxxx-Nxxx-xxxxxxxxxxxx";
  return std::equal(id.begin(), id.end(), shape.begin(), shape.end(), [](char found, char place) {
    const std::string_view allowed = place == 'x'   ? "0123456789abcdefABCDEF"
                                     : place == 'M' ? "47"
                                     : place == 'N' ? "89abAB"
                                                    : "-";
    return allowed.find(found) != std::string_view::npos;
  });
}

void fill_page(v1::ListObjectsResponse& response, const Page& page) {
  response.set_next_page_token(page.resume_after);
  std::size_t bytes = 0;
  for (const Status& status : page.objects) {
    v1::Object object = wire::to_message(status);
    bytes += object.ByteSizeLong();
    if (bytes > max_page_bytes && !response.objects().empty()) {
      return response.set_next_page_token(response.objects().rbegin()->name());
    }
    *response.add_objects() = std::move(object);
  }
}

}  // namespace

Handlers::Handlers(grpc::ServerBuilder& builder, const EventLoop& loop, Backend& backend, Limits limits)
    : loop_(loop), backend_(backend), limits_(limits) {
  builder.RegisterService(&groups_).RegisterService(&objects_);
}

void Handlers::serve_all() {
  using Groups = v1::WaitGroupService::AsyncService;
  using Objects = v1::ObjectService::AsyncService;
  constexpr bool may_block = true;
  serve(loop_, "Create", groups_, &Groups::RequestCreate, [this](auto& rpc) { create(rpc); });
  serve(loop_, "Add", groups_, &Groups::RequestAdd, [this](auto& rpc) { add(rpc, rpc.request.delta()); });
  serve(loop_, "Done", groups_, &Groups::RequestDone, [this](auto& rpc) { add(rpc, -1); });
  serve(
      loop_, "Wait", groups_, &Groups::RequestWait, [this](auto& rpc) { wait(rpc); }, may_block);
  serve(
      loop_, "Start", groups_, &Groups::RequestStart, [this](auto& rpc) { start(rpc, false); }, may_block);
  serve(
      loop_, "Claim", groups_, &Groups::RequestClaim, [this](auto& rpc) { start(rpc, true); }, may_block);
  serve(loop_, "Renew", groups_, &Groups::RequestRenew, [this](auto& rpc) { renew(rpc); });
  serve(loop_, "Finish", groups_, &Groups::RequestFinish, [this](auto& rpc) { finish(rpc); });
  serve(loop_, "ClearFailures", groups_, &Groups::RequestClearFailures,
        [this](auto& rpc) { clear_failures(rpc); });
  serve(loop_, "ListObjects", objects_, &Objects::RequestListObjects, [this](auto& rpc) { list(rpc); });
  serve(loop_, "GetObject", objects_, &Objects::RequestGetObject, [this](auto& rpc) { get(rpc); });
  serve(loop_, "RemoveObject", objects_, &Objects::RequestRemoveObject, [this](auto& rpc) { remove(rpc); });
}

Call Handlers::call_of(const ServerCall& rpc) {
  return {.id = ++calls_,
          .deadline = detail::deadline_at(rpc.context.deadline()),
          .max_objects = limits_.objects};
}

Call Handlers::call_of(const ServerCall& rpc, const std::string& name, const std::string& request_id,
                       const std::string& arguments) {
  shm::check_name(name);
  if (request_id.size() > max_request_id_bytes) {
    shm::throw_error(
        Errc::invalid_argument, name,
        "the request_id is " + std::to_string(request_id.size()) + " bytes long; use at most 128");
  }
  const std::string spelled = std::string(rpc.method()) + ' ' + arguments;
  Call call = call_of(rpc);
  call.name = name;
  call.request_id = request_id;
  call.id_is_unique = is_random_uuid(request_id);
  call.fingerprint = XXH3_64bits(spelled.data(), spelled.size());
  return call;
}

void Handlers::block(ServerCall& rpc, Call call, std::chrono::nanoseconds timeout,
                     std::chrono::nanoseconds appear_timeout, BlockingCall::Attempt attempt) {
  if (blocked_calls_ >= limits_.waits) {
    shm::throw_error(Errc::limit_reached, call.name,
                     "the daemon has reached its limit of " + std::to_string(limits_.waits) +
                         " waits in flight; try again later, or raise --max-waits");
  }
  ++blocked_calls_;
  std::make_shared<BlockingCall>(loop_, backend_, rpc, std::move(call), std::move(attempt))
      ->begin(timeout, appear_timeout, [this] { --blocked_calls_; });
}

void Handlers::create(Unary<v1::CreateRequest, v1::CreateResponse>& rpc) {
  const v1::CreateRequest& request = rpc.request;
  const NewGroup group{
      .name_is_generated = request.name().empty(),
      .count = request.count(),
      .linger = request.has_linger() ? wire::from_message(request.linger(), "linger") : default_linger,
      .exist_ok = request.exist_ok(),
      .may_make = backend_.vitals().objects < limits_.objects};
  const Call call =
      call_of(rpc, group.name_is_generated ? shm::unique_name() : request.name(), request.request_id(),
              std::to_string(group.count) + ' ' + std::to_string(group.linger.count()) +
                  (group.exist_ok ? " exist_ok" : ""));
  if (group.count < 0 || group.count > max_count) {
    shm::throw_error(
        group.count < 0 ? Errc::invalid_argument : Errc::limit_reached, call.name,
        "the count is " + std::to_string(group.count) + "; use 0 to " + std::to_string(max_count));
  }
  backend_.create(call, group,
                  rpc.reply<std::string>([](auto& response, const auto& name) { response.set_name(name); }));
}

template <class Rpc>
void Handlers::add(Rpc& rpc, std::int64_t delta) {
  const Call call = call_of(rpc, rpc.request.name(), rpc.request.request_id(), std::to_string(delta));
  // One past the limit is as sure to be refused as anything beyond, and cannot overflow a sum.
  backend_.add(
      call, std::clamp(delta, -max_count - 1, max_count + 1),
      rpc.template reply<std::int64_t>([](auto& response, auto count) { response.set_count(count); }));
}

void Handlers::wait(Unary<v1::WaitRequest, v1::WaitResponse>& rpc) {
  const v1::WaitRequest& request = rpc.request;
  block(rpc, call_of(rpc, request.name(), request.request_id(), request.fail_fast() ? "fail_fast" : ""),
        request.has_timeout() ? wire::from_message(request.timeout(), "timeout") : forever,
        wire::from_message(request.appear_timeout(), "appear_timeout"), [this, &rpc](BlockingCall& blocking) {
          backend_.wait(blocking.call(), rpc.request.fail_fast(), blocking.guard(rpc.reply()));
        });
}

template <class Rpc>
void Handlers::start(Rpc& rpc, bool claim) {
  const auto& request = rpc.request;
  NewTask task{.claim = claim,
               .label = shm::cut(request.label(), max_label_bytes),
               .address = address_of(rpc),
               .ttl = wire::from_message(request.ttl(), "ttl")};
  if (task.ttl.count() == 0) task.ttl = default_ttl;
  Call call =
      call_of(rpc, request.name(), request.request_id(), std::to_string(task.ttl.count()) + ' ' + task.label);
  if (task.ttl > max_ttl) {
    shm::throw_error(Errc::invalid_argument, call.name,
                     "the ttl is over 24 h; use a shorter one and renew the lease");
  }
  const auto appear_timeout = wire::from_message(request.appear_timeout(), "appear_timeout");
  auto reply = rpc.template reply<Lease>([](auto& response, const Lease& lease) {
    response.set_lease(lease.token);
    *response.mutable_ttl() = wire::to_message(lease.ttl);
  });
  if (appear_timeout.count() == 0) return backend_.start(call, task, std::move(reply));
  block(rpc, std::move(call), forever, appear_timeout, [this, task, reply](BlockingCall& blocking) {
    backend_.start(blocking.call(), task, blocking.guard(reply));
  });
}

void Handlers::renew(Unary<v1::RenewRequest, v1::RenewResponse>& rpc) {
  const auto& leases = rpc.request.leases();
  if (leases.size() > wire::max_leases_per_renew) {
    shm::throw_error(
        Errc::limit_reached, "Renew",
        "the limit is " + std::to_string(wire::max_leases_per_renew) + " leases a call; split the list");
  }
  backend_.renew(call_of(rpc), {leases.begin(), leases.end()},
                 rpc.reply<std::vector<std::string>>([](auto& response, const auto& expired) {
                   response.mutable_expired()->Add(expired.begin(), expired.end());
                 }));
}

void Handlers::finish(Unary<v1::FinishRequest, v1::FinishResponse>& rpc) {
  backend_.finish(call_of(rpc), rpc.request.lease(), shm::cut(rpc.request.error(), max_reason_bytes),
                  rpc.reply());
}

void Handlers::clear_failures(Unary<v1::ClearFailuresRequest, v1::ClearFailuresResponse>& rpc) {
  backend_.clear_failures(call_of(rpc, rpc.request.name(), rpc.request.request_id()),
                          rpc.reply<std::vector<Failure>>([](auto& response, const auto& failures) {
                            for (const Failure& each : failures)
                              *response.add_failures() = wire::to_message(each);
                          }));
}

void Handlers::list(Unary<v1::ListObjectsRequest, v1::ListObjectsResponse>& rpc) {
  const int asked = rpc.request.page_size();
  const std::string& after = rpc.request.page_token();
  if (asked < 0)
    shm::throw_error(Errc::invalid_argument, "ListObjects", "the page_size is negative; use zero or more");
  try {
    if (!after.empty()) shm::check_name(after);
  } catch (const Error&) {
    shm::throw_error(Errc::invalid_argument, "ListObjects",
                     "the page_token is malformed; use the next_page_token of the page before");
  }
  const int size = asked == 0 ? default_page_size : std::min(asked, max_page_size);
  backend_.list(call_of(rpc), after, static_cast<std::size_t>(size), rpc.reply<Page>(fill_page));
}

void Handlers::get(Unary<v1::GetObjectRequest, v1::Object>& rpc) {
  backend_.status(
      call_of(rpc, rpc.request.name()),
      rpc.reply<Status>([](auto& response, const Status& status) { response = wire::to_message(status); }));
}

void Handlers::remove(Unary<v1::RemoveObjectRequest, v1::RemoveObjectResponse>& rpc) {
  backend_.remove(call_of(rpc, rpc.request.name(), rpc.request.request_id()), rpc.reply());
}

}  // namespace convene::daemon
