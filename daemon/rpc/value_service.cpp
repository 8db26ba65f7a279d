#include <convene/v1/value.grpc.pb.h>

#include "daemon/rpc/requests.hpp"
#include "daemon/service/values.hpp"
#include "shm/base/limits.hpp"

namespace convene::daemon {
namespace {

// GetValue answers with plain bytes, which a crowd of waiters can share.
struct Values : v1::ValueService::AsyncService {
  void request_get(grpc::ServerContext* context, v1::GetValueRequest* request,
                   grpc::ServerAsyncResponseWriter<grpc::ByteBuffer>* writer, grpc::CompletionQueue* calls,
                   grpc::ServerCompletionQueue* arrivals, void* tag) {
    constexpr int place_in_service = 1;
    RequestAsyncUnary(place_in_service, context, request, writer, calls, arrivals, tag);
  }
};

void fill_value(grpc::ByteBuffer& response, const Answer& answer) {
  static std::weak_ptr<const std::string> last;
  v1::GetValueResponse message;
  message.set_value(answer.value);
  message.set_digest(answer.digest);
  std::string bytes = message.SerializeAsString();
  std::shared_ptr<const std::string> held = last.lock();
  if (!held || *held != bytes) last = held = hold_answer("GetValue", std::move(bytes));
  response = to_buffer(std::move(held));
}

}  // namespace

void route_value_service(Router& router, Service& service) {
  using Blocks = Router::Blocks;
  auto& values = router.add_service<Values>();
  router.route(values, "CreateShared", &Values::RequestCreateShared, Blocks::never, Right::use,
               [&](auto& rpc) {
                 const auto& request = rpc.request;
                 const std::uint32_t alignment = std::max(request.alignment(), 1U);
                 shm::check_value_layout(request.name(), request.initial().size(), alignment);
                 handle_create(service, rpc,
                               {.kind = Kind::shared, .value = request.initial(), .alignment = alignment});
               });
  router.route(values, "GetValue", &Values::request_get, Blocks::sometimes, Right::read, [&](auto& rpc) {
    const op::Get get{rpc.request.size(), rpc.request.alignment(), rpc.request.other_than()};
    apply_blocking(service, rpc, make_call(rpc, rpc.request.name(), {}, {}, get), fill_value);
  });
  router.route(values, "SetValue", &Values::RequestSetValue, Blocks::never, Right::use, [&](auto& rpc) {
    const auto& request = rpc.request;
    const std::string arguments =
        std::to_string(digest_of(request.value())) + ' ' + std::to_string(request.expected());
    const Call call = make_call(rpc, request.name(), request.request_id(), arguments,
                                op::Set{request.value(), request.expected()});
    shm::check_value_layout(call.name, request.value().size(), 1);
    apply(service, rpc, call);
  });
  router.route(values, "CreateCond", &Values::RequestCreateCond, Blocks::never, Right::use,
               [&](auto& rpc) { handle_create(service, rpc, {.kind = Kind::cond}); });
  router.route(values, "Signal", &Values::RequestSignal, Blocks::never, Right::use, [&](auto& rpc) {
    const op::Signal signal{rpc.request.all()};
    apply(service, rpc,
          make_call(rpc, rpc.request.name(), rpc.request.request_id(), signal.all ? "all" : "", signal));
  });
  router.route(
      values, "AwaitSignal", &Values::RequestAwaitSignal, Blocks::sometimes, Right::use, [&](auto& rpc) {
        apply_blocking(service, rpc,
                       make_call(rpc, rpc.request.name(), rpc.request.request_id(), {}, op::AwaitSignal{}));
      });
}

}  // namespace convene::daemon
