#include <convene/remote/shared.hpp>

#include "client/remote/calls.hpp"

namespace convene::remote {
namespace {

v1::GetValueRequest reading_of(std::string_view name, std::size_t size, std::size_t alignment) {
  auto request = request_for<v1::GetValueRequest>(name);
  request.set_size(static_cast<std::uint32_t>(size));
  request.set_alignment(static_cast<std::uint32_t>(alignment));
  return request;
}

// Returns the name.
std::string open_value(detail::Opening how, std::string_view name, const void* initial, std::size_t size,
                       std::size_t alignment, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  if (how != detail::Opening::open) {
    auto request = creation_of<v1::CreateSharedRequest>(name, how != detail::Opening::create, options);
    request.set_initial(static_cast<const char*>(initial), size);
    request.set_alignment(static_cast<std::uint32_t>(alignment));
    return call(*session, &ValueStub::CreateShared, request, name).name();
  }
  // A read checks the layout, also if it finds the lock held.
  v1::GetValueRequest request = reading_of(name, size, alignment);
  request.mutable_timeout();
  v1::GetValueResponse response;
  await_name(options, [&] {
    ended_in_time(
        session->repeat(name, session->retry_for(), rpc_of(&ValueStub::GetValue, request, response)), name);
  });
  return std::string(name);
}

void check_in_time(const grpc::Status& status, std::string_view name) {
  if (ended_in_time(status, name)) return;
  if (wire::outstanding_of(status)) throw Error(Errc::timed_out, status.error_message());
  throw_error(Errc::timed_out, name, "no daemon answered by the timeout; check convened and the link to it");
}

}  // namespace

ValueHandle::ValueHandle(detail::Opening how, std::string_view name, const void* initial, std::size_t size,
                         std::size_t alignment, const Options& options)
    : Handle(Session::get(options), open_value(how, name, initial, size, alignment, options)),
      size_(static_cast<std::uint32_t>(size)),
      alignment_(static_cast<std::uint32_t>(alignment)) {}

std::uint64_t ValueHandle::fetch(void* value, std::uint64_t other_than, Deadline deadline,
                                 const std::stop_token& stop) const {
  Session& daemons = session();
  v1::GetValueRequest request = reading_of(name(), size_, alignment_);
  request.set_other_than(other_than);
  v1::GetValueResponse response;
  check_in_time(
      block(daemons, &ValueStub::AsyncGetValue, std::move(request), response, name(), deadline, stop),
      name());
  response.value().copy(static_cast<char*>(value), size_);
  return response.digest();
}

// The loops look at the clock, since others who keep changing the value would never let a call time out.
void ValueHandle::read(void* value, const std::function<bool()>& ready, Deadline deadline,
                       const std::stop_token& stop) const {
  for (std::uint64_t digest = fetch(value, 0, deadline, stop); !ready();
       digest = fetch(value, digest, deadline, stop)) {
    if (Clock::now() >= deadline) throw timeout_error({.name = name()});
  }
}

void ValueHandle::update(void* value, const std::function<void()>& change, Deadline deadline,
                         const std::stop_token& stop) const {
  for (;;) {
    const std::uint64_t digest = fetch(value, 0, deadline, stop);
    change();
    auto request = once_for<v1::SetValueRequest>(name());
    request.set_expected(digest);
    request.set_value(static_cast<const char*>(value), size_);
    if (call(session(), &ValueStub::SetValue, request, name()).stored()) return;
    if (Clock::now() >= deadline) throw timeout_error({.name = name()});
  }
}

}  // namespace convene::remote
