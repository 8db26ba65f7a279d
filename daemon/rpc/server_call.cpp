#include "daemon/rpc/server_call.hpp"

#include <grpc/grpc_security_constants.h>

#include <atomic>
#include <charconv>

#include "daemon/base/log.hpp"
#include "daemon/base/metrics.hpp"
#include "proto/wire.hpp"

namespace convene::daemon {
namespace {

// Callers that do not read their answers must not use up the daemon's memory.
constexpr std::size_t max_unsent_bytes = 64 << 20;
// An answer below this size is always sent: it is no larger than gRPC's own state for the call.
constexpr std::size_t small_answer_bytes = 16 << 10;

// Atomic, since gRPC lets go of an answer on any thread.
std::atomic<std::size_t> unsent_bytes = 0;

}  // namespace

void ServerCall::finish(const grpc::Status& status) {
  const std::size_t bytes = status.ok() ? 0 : 2 * status.error_details().size();  // gRPC makes a copy.
  unsent_bytes += bytes;
  send(status, EventLoop::tag([self = shared_from_this(), code = status.error_code(), bytes](bool) {
         unsent_bytes -= bytes;
         report_call(self->method, code, Clock::now() - self->arrival);
       }));
}

void ServerCall::fail(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& refusal) {
    context.AddTrailingMetadata(wire::reason_key, wire::reason_of(refusal.errc()));
    finish(wire::to_status(refusal, status_bytes()));
  } catch (const TimedOut& timeout) {
    context.AddTrailingMetadata(wire::reason_key, wire::timeout_reason);
    finish(wire::to_timeout(timeout.object->status, status_bytes()));
  } catch (const std::exception& fault) {
    log_error(std::string(method) + ": " + printable(fault.what()));
    finish({grpc::INTERNAL, printable(fault.what())});
  }
}

// How large a status the caller accepts, and the daemon can afford.
std::size_t ServerCall::status_bytes() const {
  std::size_t bytes = 0;
  const auto stated = context.client_metadata().find(wire::status_bytes_key);
  if (stated != context.client_metadata().end() && unsent_bytes < max_unsent_bytes) {
    std::from_chars(stated->second.begin(), stated->second.end(), bytes);
  }
  return std::clamp(bytes, wire::default_status_bytes, wire::max_status_bytes);
}

Deadline ServerCall::deadline() const {
  const gpr_timespec time = gpr_convert_clock_type(context.raw_deadline(), GPR_TIMESPAN);
  if (time.tv_sec > std::chrono::seconds(std::chrono::years(100)).count()) return detail::never;
  return arrival + std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::string ServerCall::identity() const {
  const std::shared_ptr<const grpc::AuthContext> peer = context.auth_context();
  if (!peer) return {};
  for (const char* property : {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME}) {
    const std::vector<grpc::string_ref> names = peer->FindPropertyValues(property);
    if (!names.empty() && !names.front().empty()) return {names.front().begin(), names.front().end()};
  }
  return {};
}

// gRPC names a peer by a URI, such as "ipv6:%5B::1%5D:4711". That of a unix socket says nothing more.
std::string ServerCall::address() const {
  std::string peer = context.peer();
  if (!peer.starts_with("ipv")) return "unix";
  peer.erase(0, peer.find(':') + 1);
  for (const auto& [escaped, bracket] : {std::pair{"%5B", "["}, {"%5D", "]"}}) {
    if (const std::size_t at = peer.find(escaped); at != std::string::npos) peer.replace(at, 3, bracket);
  }
  const std::string name = identity();
  return name.empty() ? peer : peer + " as " + name;
}

std::shared_ptr<const std::string> hold_answer(std::string_view subject, std::string bytes) {
  if (bytes.size() >= small_answer_bytes && unsent_bytes >= max_unsent_bytes) {
    std::rethrow_exception(limit_reached(subject, max_unsent_bytes >> 20,
                                         "MiB of answers that callers have not read; try again later"));
  }
  unsent_bytes += bytes.size();
  return {new std::string(std::move(bytes)), [](const std::string* sent) {
            unsent_bytes -= sent->size();
            delete sent;
          }};
}

grpc::ByteBuffer to_buffer(std::shared_ptr<const std::string> bytes) {
  using Owner = std::shared_ptr<const std::string>;
  auto* owner = new Owner(std::move(bytes));
  const grpc::Slice slice(
      const_cast<char*>((*owner)->data()), (*owner)->size(),
      [](void* held) { delete static_cast<Owner*>(held); }, owner);
  return {&slice, 1};
}

}  // namespace convene::daemon
