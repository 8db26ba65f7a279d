#include "client/remote/calls.hpp"

#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <thread>

#include "shm/base/cancellation.hpp"

namespace convene::remote {

std::string new_request_id() {
  const shm::NoCancellation uncancelled;
  return boost::uuids::to_string(boost::uuids::random_generator()());
}

bool ended_in_time(const grpc::Status& status, std::string_view subject) {
  if (status.ok()) return true;
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) return false;
  if (status.error_code() == grpc::CANCELLED) shm::throw_cancelled(subject);
  wire::throw_status(status, subject);
}

bool try_briefly(Session& session, const Rpc& rpc) {
  const shm::NoCancellation uncancelled;
  for (const Deadline deadline = Clock::now() + timeout_grace;; std::this_thread::sleep_for(connect_slice)) {
    const AttemptResult result = session.attempt(deadline, {}, rpc);
    if (!result.unanswered() || Clock::now() >= deadline) return result.status.ok();
  }
}

Status status_of(Session& session, std::string_view name) {
  return wire::from_message(
      call(session, &ObjectStub::GetObject, request_for<v1::GetObjectRequest>(name), name));
}

void resize_object(Session& session, std::string_view name, Kind kind, std::int64_t size) {
  auto request = once_for<v1::ResizeRequest>(name);
  request.set_size(size);
  request.set_kind(static_cast<v1::Kind>(kind));
  call(session, &ObjectStub::Resize, request, name);
}

void await_name(const Options& options, const std::function<void()>& probe) {
  using namespace std::chrono_literals;
  const Deadline deadline = detail::deadline_after(options.appear_timeout);
  for (Clock::duration pause = 1ms;; pause = std::min<Clock::duration>(2 * pause, 100ms)) {
    try {
      return probe();
    } catch (const Error& error) {
      const Errc code = error.errc();
      const bool may_appear = code == Errc::not_found || code == Errc::removed || code == Errc::unavailable;
      if (!may_appear || Clock::now() >= deadline) throw;
    }
    std::this_thread::sleep_until(std::min(deadline, Clock::now() + pause));
  }
}

std::int64_t await_object(Session& session, std::string_view name, Kind kind, std::int64_t size,
                          const Options& options) {
  using namespace std::chrono_literals;
  Status found;
  await_name(options, [&] { found = status_of(session, name); });
  const bool has_members = kind == Kind::wait_group || kind == Kind::barrier;
  const std::chrono::nanoseconds within = has_members ? options.replace_within.value_or(0ns) : 0ns;
  shm::check_replace_within(name, kind, within);
  shm::check_shape(name, {.kind = found.kind, .size = found.size, .replace_within = found.replace_within},
                   {.kind = kind, .size = size, .replace_within = within});
  return found.size;
}

}  // namespace convene::remote
