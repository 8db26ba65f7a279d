#include <convene/remote/wait_group.hpp>

#include "client/remote/lease_calls.hpp"
#include "client/remote/thread.hpp"
#include "shm/base/once.hpp"

namespace convene::remote {
namespace {

// A daemon of version 0.1 would ignore members and a limit, which are fields that it does not know. It does
// refuse a call that it does not know, while later ones refuse this one only for its empty label.
void require_members_and_limits(Session& session, std::string_view name) {
  v1::ExpectRequest request;
  request.set_name(std::string(name));  // Access rules go by it. It may be empty.
  v1::ExpectResponse response;
  const grpc::Status status =
      session.repeat(name, session.retry_for(), rpc_of(&GroupStub::Expect, request, response));
  if (status.error_code() == grpc::UNIMPLEMENTED) wire::throw_status(status, name);
}

}  // namespace

WaitGroup WaitGroup::make(detail::Opening how, std::string_view name, const std::vector<std::string>& members,
                          std::int64_t count, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  auto request = creation_of<v1::CreateRequest>(name, how != detail::Opening::create, options);
  shm::check_members(name, members);
  if (options.limit) shm::check_size(name, Kind::wait_group, *options.limit);
  if (options.limit || !members.empty()) require_members_and_limits(*session, name);
  request.set_count(count);
  request.mutable_members()->Assign(members.begin(), members.end());
  request.set_limit(options.limit.value_or(0));
  return {session, create_with_members(*session, &GroupStub::Create, request, options)};
}

// Adding nothing checks the name and the kind, and counts as a use.
WaitGroup WaitGroup::open(std::string_view name, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  const auto request = request_for<v1::AddRequest>(name);
  if (options.limit) shm::check_size(name, Kind::wait_group, *options.limit);
  if (options.limit || options.replace_within)
    await_object(*session, name, Kind::wait_group, options.limit.value_or(0), options);
  await_name(options, [&] { call(*session, &GroupStub::Add, request, name); });
  return {session, std::string(name)};
}

void WaitGroup::resize(std::int64_t limit) const {
  resize_object(session(), name(), Kind::wait_group, limit);
}

void WaitGroup::expect(std::string_view member) const {
  Session& daemons = session();
  auto request = once_for<v1::ExpectRequest>(name());
  request.set_label(std::string(member));
  shm::check_members(name(), {&request.label(), 1});
  call(daemons, &GroupStub::Expect, request, name());
}

void WaitGroup::add(std::int64_t delta) const {
  Session& daemons = session();
  auto request = once_for<v1::AddRequest>(name());
  request.set_delta(delta);
  call(daemons, &GroupStub::Add, request, name());
}

void WaitGroup::done() const {
  Session& daemons = session();
  call(daemons, &GroupStub::Done, once_for<v1::DoneRequest>(name()), name());
}

std::optional<Task> WaitGroup::begin_by(Source source, std::string_view label, Deadline deadline,
                                        const std::stop_token& stop) const {
  LeaseRequest request(session(), name(), Kind::wait_group, label);
  v1::StartResponse started;
  v1::ClaimResponse claimed;
  auto lease = source == Source::start
                   ? request.wait(&GroupStub::Start, &GroupStub::AsyncStart, started, deadline, stop)
                   : request.wait(&GroupStub::Claim, &GroupStub::AsyncClaim, claimed, deadline, stop);
  return lease ? std::optional(Task(std::move(lease))) : std::nullopt;
}

void WaitGroup::go_erased(std::function<void(const std::stop_token&)> fn, std::string_view label,
                          const RoomOptions& room) const {
  std::optional<Task> begun = try_start_for(room.timeout, label, room.stop);
  if (!begun) throw timeout_error(status());
  const auto task = std::make_shared<Task>(std::move(*begun));
  try {
    start_thread(name(), [task, fn = std::move(fn)]() mutable {
      const std::optional<std::string> failure = detail::run_task([&] { fn(task->lost()); });
      const shm::NoCancellation uncancelled;
      fn = nullptr;  // What it captured may not outlive the wait.
      detail::end_quietly(*task, failure);
    });
  } catch (const Error&) {
    const shm::NoCancellation uncancelled;
    detail::end_quietly(*task, "no thread could be started for it");
    throw;
  }
}

bool WaitGroup::wait_by(Deadline deadline, const WaitOptions& how) const {
  Session& daemons = session();
  auto request = once_for<v1::WaitRequest>(name());
  request.set_fail_fast(how.fail_fast || how.until_failure);
  request.set_until_failure(how.until_failure);
  request.set_keep_going(how.keep_going);
  v1::WaitResponse response;
  return ended_in_time(block(daemons, &GroupStub::AsyncWait, request, response, name(), deadline, how.stop),
                       name());
}

std::vector<Failure> WaitGroup::clear_failures() const {
  Session& daemons = session();
  const auto request = once_for<v1::ClearFailuresRequest>(name());
  const v1::ClearFailuresResponse response = call(daemons, &GroupStub::ClearFailures, request, name());
  std::vector<Failure> failures;
  for (const v1::Failure& failure : response.failures()) failures.push_back(wire::from_message(failure));
  return failures;
}

bool once(std::string_view name, const std::function<void()>& fn, const Options& options,
          const RoomOptions& room) {
  return detail::run_once(detail::open_once<WaitGroup>(name, options), fn, room);
}

}  // namespace convene::remote
