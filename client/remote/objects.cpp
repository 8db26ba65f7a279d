#include "client/remote/calls.hpp"

namespace convene::remote {

Session& Handle::session() const {
  if (!session_)
    throw_error(Errc::invalid_argument, {}, "the handle was moved from; use the one it moved to");
  refuse_forked_child(name_);
  return *session_;
}

Status Handle::status() const { return status_of(session(), name_); }

Status status(std::string_view name, const Options& options) {
  return status_of(*Session::get(options), name);
}

void remove(std::string_view name, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  call(*session, &ObjectStub::RemoveObject, once_for<v1::RemoveObjectRequest>(name), name);
}

std::vector<Status> list(const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  constexpr int largest_page = 1000;
  v1::ListObjectsRequest request;
  request.set_page_size(largest_page);
  std::vector<Status> statuses;
  do {
    const v1::ListObjectsResponse page = call(*session, &ObjectStub::ListObjects, request, {});
    for (const v1::Object& object : page.objects()) statuses.push_back(wire::from_message(object));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return statuses;
}

}  // namespace convene::remote
