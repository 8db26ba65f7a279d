#include <convene/v1/object.grpc.pb.h>

#include "daemon/base/log.hpp"
#include "daemon/rpc/requests.hpp"

namespace convene::daemon {
namespace {

constexpr int default_page_size = 100;
constexpr int max_page_size = 1000;
constexpr std::size_t max_page_bytes = 3 << 20;  // Clients accept 4 MiB by default.

// The answers that may be large travel as plain bytes, which many calls can share.
using RawCall = UnaryCall<grpc::ByteBuffer, grpc::ByteBuffer>;
using Objects = v1::ObjectService::WithRawMethod_GetObject<v1::ObjectService::WithRawMethod_ListObjects<
    v1::ObjectService::WithAsyncMethod_RemoveObject<v1::ObjectService::WithAsyncMethod_GetStore<
        v1::ObjectService::WithAsyncMethod_Resize<v1::ObjectService::Service>>>>>;

template <class Request>
Request parse(grpc::ByteBuffer bytes, const char* method) {
  Request request;
  if (!grpc::SerializationTraits<Request>::Deserialize(&bytes, &request).ok()) {
    shm::throw_error(Errc::invalid_argument, method, "the request is malformed; send text as UTF-8");
  }
  return request;
}

void fill_status(grpc::ByteBuffer& response, const std::shared_ptr<SharedStatus>& shared) {
  if (shared->encoded.index() == 0 && !std::get<0>(shared->encoded)) {
    const Status& status = shared->status;
    shared->encoded =
        result_of([&] { return hold_answer(status.name, wire::to_message(status).SerializeAsString()); });
  }
  if (shared->encoded.index() != 0) std::rethrow_exception(std::get<1>(shared->encoded));
  response = to_buffer(std::get<0>(shared->encoded));
}

void fill_page(grpc::ByteBuffer& response, const Page& page) {
  v1::ListObjectsResponse message;
  message.set_next_page_token(page.resume_after);
  std::size_t bytes = 0;
  for (const Status& status : page.objects) {
    v1::Object object = wire::to_message(status);
    bytes += object.ByteSizeLong();
    if (bytes > max_page_bytes && !message.objects().empty()) {
      message.set_next_page_token(message.objects().rbegin()->name());
      break;
    }
    *message.add_objects() = std::move(object);
  }
  response = to_buffer(hold_answer("ListObjects", message.SerializeAsString()));
}

std::vector<std::string> name_to_get(const Backend& /*backend*/, const grpc::ByteBuffer& request) {
  return {parse<v1::GetObjectRequest>(request, "GetObject").name()};
}

void handle_get(Service& service, RawCall& rpc) {
  const auto request = parse<v1::GetObjectRequest>(rpc.request, rpc.method);
  shm::check_name(request.name());
  service.queries.status(request.name(), rpc.deadline(),
                         rpc.reply<std::shared_ptr<SharedStatus>>(fill_status));
}

// Neither the page nor its token holds a name that the caller may not read.
void list_readable(Service& service, RawCall& rpc, const std::string& after, std::size_t size) {
  const auto filter = [&service, &rpc, size, reply = rpc.reply<Page>(fill_page)](Result<Page> result) {
    if (Page* page = std::get_if<Page>(&result)) {
      const Grants& grants = grants_of(service, rpc);
      std::erase_if(page->objects, [&](const Status& each) { return !grants.allow(Right::read, each.name); });
      if (!page->resume_after.empty() && !grants.allow(Right::read, page->resume_after)) {
        const std::optional<std::string> next = grants.skip_unreadable(page->resume_after);
        if (next && page->objects.empty()) return list_readable(service, rpc, *next, size);
        page->resume_after = next ? page->objects.back().name : "";
      }
    }
    reply(std::move(result));
  };
  service.queries.list(after, size, rpc.deadline(), filter);
}

void handle_list(Service& service, RawCall& rpc) {
  const auto request = parse<v1::ListObjectsRequest>(rpc.request, rpc.method);
  if (request.page_size() < 0) {
    shm::throw_error(Errc::invalid_argument, rpc.method, "the page_size is negative; use zero or more");
  }
  try {
    if (!request.page_token().empty()) shm::check_name(request.page_token());
  } catch (const Error&) {
    shm::throw_error(Errc::invalid_argument, rpc.method,
                     "the page_token is malformed; use the next_page_token of the page before");
  }
  const int size =
      request.page_size() == 0 ? default_page_size : std::min(request.page_size(), max_page_size);
  list_readable(service, rpc, request.page_token(), static_cast<std::size_t>(size));
}

void handle_resize(Service& service, UnaryCall<v1::ResizeRequest, v1::ResizeResponse>& rpc) {
  const v1::ResizeRequest& request = rpc.request;
  if (!v1::Kind_IsValid(request.kind())) {
    shm::throw_error(Errc::invalid_argument, rpc.method, "the kind is unknown; leave it out");
  }
  op::Resize resize{.size = request.size()};
  if (request.kind() != v1::KIND_UNSPECIFIED) resize.kind = static_cast<Kind>(request.kind());
  apply(service, rpc,
        make_call(rpc, request.name(), request.request_id(), std::to_string(resize.size), resize));
}

}  // namespace

void route_object_service(Router& router, Service& service) {
  constexpr auto never = Router::Blocks::never;
  auto& objects = router.add_service<Objects>();
  router.route(objects, "GetObject", &Objects::RequestGetObject, never, {Right::read, name_to_get},
               [&](auto& rpc) { handle_get(service, rpc); });
  router.route(objects, "ListObjects", &Objects::RequestListObjects, never, Anybody(),
               [&](auto& rpc) { handle_list(service, rpc); });
  router.route(objects, "RemoveObject", &Objects::RequestRemoveObject, never, Right::remove, [&](auto& rpc) {
    const Call call = make_call(rpc, rpc.request.name(), rpc.request.request_id(), {}, op::Remove{});
    const std::string line =
        shm::quote(call.name) + ": it was removed by the caller at " + printable(rpc.address());
    service.backend.apply(call, rpc.template reply<Answer>([line](auto&, const Answer&) { log_info(line); }));
  });
  router.route(objects, "Resize", &Objects::RequestResize, never, Right::use,
               [&](auto& rpc) { handle_resize(service, rpc); });
  router.route(objects, "GetStore", &Objects::RequestGetStore, never, Anybody(), [&](auto& rpc) {
    const auto fill = [](v1::Store& store, const std::string& id) { store.set_id(id); };
    service.backend.store_id(rpc.deadline(), rpc.template reply<std::string>(fill));
  });
}

}  // namespace convene::daemon
