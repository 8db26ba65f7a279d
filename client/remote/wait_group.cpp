#include <algorithm>
#include <convene/remote.hpp>
#include <thread>

#include "client/remote/session.hpp"
#include "shm/base/client_support.hpp"

namespace convene::remote {
namespace {

using namespace std::chrono_literals;
using grpc::ClientContext;

// How long after a wait's timeout the daemon may still answer it.
constexpr Clock::duration timeout_grace = 2s;
constexpr Clock::duration longest_poll = 100ms;
// How long a daemon remembers that a task was finished.
constexpr Clock::duration finish_memory = 60s;

[[noreturn]] void fail_on(Errc code, std::string_view name, const std::string& cause_and_cure) {
  throw Error(code, '"' + printable(name) + "\": " + cause_and_cure);
}

[[noreturn]] void fail_lease_lost(const Lease& lease) {
  fail_on(Errc::lease_expired, lease.group,
          "the task's lease was lost, so its work does not count; start it again, or use a longer ttl");
}

// Names are checked here too, since Protobuf carries only UTF-8.
template <class Request>
Request request_for(std::string_view name) {
  detail::check_name(name);
  Request request;
  request.set_name(std::string(name));
  return request;
}

template <class Request>
Request once_for(std::string_view name) {
  auto request = request_for<Request>(name);
  request.set_request_id(new_request_id());
  return request;
}

template <class Stub, class Request, class Response>
Response ask(Session& session, grpc::Status (Stub::*method)(ClientContext*, const Request&, Response*),
             const Request& request, std::string_view subject) {
  Response response;
  session.call(subject, [&](Stubs& stubs, ClientContext& context) {
    if constexpr (std::is_same_v<Stub, v1::ObjectService::Stub>) {
      return (stubs.objects.*method)(&context, request, &response);
    } else {
      return (stubs.groups.*method)(&context, request, &response);
    }
  });
  return response;
}

using Groups = v1::WaitGroupService::Stub;
using Objects = v1::ObjectService::Stub;

std::string create_group(Session& session, std::string_view name, std::int64_t count, bool exist_ok,
                         const Options& options) {
  auto request = name.empty() && !exist_ok ? v1::CreateRequest() : request_for<v1::CreateRequest>(name);
  request.set_count(count);
  request.set_exist_ok(exist_ok);
  request.set_request_id(new_request_id());
  if (options.linger) *request.mutable_linger() = wire::to_message(*options.linger);
  return ask(session, &Groups::Create, request, name).name();
}

Status status_of(Session& session, std::string_view name) {
  return wire::from_message(ask(session, &Objects::GetObject, request_for<v1::GetObjectRequest>(name), name));
}

// Start and Claim.
template <class Request, class Response>
std::shared_ptr<Lease> acquire(const std::shared_ptr<Session>& session,
                               grpc::Status (Groups::*method)(ClientContext*, const Request&, Response*),
                               const std::string& name, std::string_view label) {
  auto request = once_for<Request>(name);
  request.set_label(detail::cut(label, max_label_bytes));
  *request.mutable_ttl() = wire::to_message(session->ttl());
  const Deadline sent = Clock::now();
  const Response granted = ask(*session, method, request, name);
  auto lease =
      std::make_shared<Lease>(Lease{name, granted.lease(), wire::from_message(granted.ttl(), "ttl"), sent});
  // After a slow answer, nobody knows how much of the lease is left.
  if (Clock::now() - sent > lease->ttl / 3) {
    v1::RenewRequest renewal;
    renewal.add_leases(lease->id);
    v1::RenewResponse renewed;
    session->call(name, [&](Stubs& stubs, ClientContext& context) {
      lease->confirmed = Clock::now();
      return stubs.groups.Renew(&context, renewal, &renewed);
    });
    if (renewed.expired_size() > 0) fail_lease_lost(*lease);
  }
  session->leases().hold(session, lease);
  return lease;
}

// One attempt at a wait. It wakes now and then, only to show `vigil` that the process runs.
grpc::Status attempt_wait(Groups& groups, ClientContext& context, const v1::WaitRequest& request,
                          Vigil& vigil) {
  if (!vigil.may_attempt(Clock::now())) {
    fail_on(Errc::unavailable, request.name(),
            "this process was stopped for too long to resume its wait, and may have missed the end of its "
            "round; check the group's status, or wait again");
  }
  grpc::CompletionQueue queue;
  v1::WaitResponse response;
  grpc::Status status;
  const auto call = groups.AsyncWait(&context, request, &queue);
  call->Finish(&response, &status, &status);
  const gpr_timespec interval = gpr_time_from_seconds(Vigil::interval.count(), GPR_TIMESPAN);
  void* tag = nullptr;
  bool ok = false;
  while (queue.AsyncNext(&tag, &ok, gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), interval)) ==
         grpc::CompletionQueue::TIMEOUT) {
    vigil.still_blocked(Clock::now());
  }
  return status;
}

}  // namespace

Task& Task::operator=(Task&& other) noexcept {
  if (this != &other) {
    abandon();
    session_ = std::move(other.session_);
    lease_ = std::move(other.lease_);
  }
  return *this;
}

void Task::done() { finish({}); }

void Task::fail(std::string_view reason) {
  finish(reason.empty() ? "no reason was given" : detail::cut(reason, max_reason_bytes));
}

std::stop_token Task::lost() const { return lease_ ? lease_->lost.get_token() : std::stop_token(); }

void Task::abandon() noexcept {
  if (lease_) detail::end_quietly(*this, detail::abandon_reason());
}

void Task::finish(const std::string& error) {
  const std::shared_ptr<Session> session = std::move(session_);
  const std::shared_ptr<Lease> lease = std::move(lease_);
  if (!lease || in_forked_child()) return;
  // A holder that was told to stop may have cut its work short, so even a lease that lives on may not
  // succeed.
  if (lease->lost.stop_requested()) fail_lease_lost(*lease);
  v1::FinishRequest request;
  request.set_lease(lease->id);
  request.set_error(error);
  v1::FinishResponse response;
  // An outage shorter than the lease is not a death, whatever `retry_for` says.
  const Clock::duration patience = std::max(lease->ttl, session->retry_for());
  const Deadline began = Clock::now();
  session->leases().begin_finish(*lease);
  try {
    session->call(lease->group, patience, [&](Stubs& stubs, ClientContext& context) {
      return stubs.groups.Finish(&context, request, &response);
    });
  } catch (const Error& refusal) {
    session->leases().drop(*lease);
    if (refusal.errc() != Errc::lease_expired || Clock::now() - began <= finish_memory) throw;
    fail_on(Errc::unavailable, lease->group,
            "no daemon answered for over 60 s, and the lease has ended since, so ending the task may have "
            "taken effect; see the group's failures");
  } catch (...) {
    session->leases().drop(*lease);
    throw;
  }
  session->leases().drop(*lease);
}

WaitGroup WaitGroup::create(std::string_view name, std::int64_t count, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  return {session, create_group(*session, name, count, false, options)};
}

WaitGroup WaitGroup::open_or_create(std::string_view name, std::int64_t count, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  return {session, create_group(*session, name, count, true, options)};
}

// Adding nothing checks the name and the kind, and counts as a use.
WaitGroup WaitGroup::open(std::string_view name, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  const auto request = request_for<v1::AddRequest>(name);
  const Deadline deadline = detail::deadline_after(options.appear_timeout);
  for (Clock::duration pause = 1ms;; pause = std::min(2 * pause, longest_poll)) {
    try {
      ask(*session, &Groups::Add, request, name);
      return {session, std::string(name)};
    } catch (const Error& error) {
      const Errc code = error.errc();
      const bool may_appear = code == Errc::not_found || code == Errc::removed || code == Errc::unavailable;
      if (!may_appear || Clock::now() >= deadline) throw;
    }
    std::this_thread::sleep_until(std::min(deadline, Clock::now() + pause));
  }
}

Session& WaitGroup::session() const {
  if (!session_) throw Error(Errc::invalid_argument, "the handle was moved from; use the one it moved to");
  refuse_forked_child(name_);
  return *session_;
}

Status WaitGroup::status() const { return status_of(session(), name_); }

void WaitGroup::add(std::int64_t delta) const {
  Session& daemons = session();
  auto request = once_for<v1::AddRequest>(name_);
  request.set_delta(delta);
  ask(daemons, &Groups::Add, request, name_);
}

void WaitGroup::done() const {
  Session& daemons = session();
  const auto request = once_for<v1::DoneRequest>(name_);
  ask(daemons, &Groups::Done, request, name_);
}

Task WaitGroup::start(std::string_view label) const {
  static_cast<void>(session());
  return {session_, acquire(session_, &Groups::Start, name_, label)};
}

Task WaitGroup::claim(std::string_view label) const {
  static_cast<void>(session());
  return {session_, acquire(session_, &Groups::Claim, name_, label)};
}

void WaitGroup::go_erased(std::function<void(const std::stop_token&)> fn, std::string_view label) const {
  std::thread([task = start(label), fn = std::move(fn)]() mutable {
    const std::optional<std::string> failure = detail::run_task([&] { fn(task.lost()); });
    fn = nullptr;  // What it captured may not outlive the wait.
    detail::end_quietly(task, failure);
  }).detach();
}

bool WaitGroup::wait_by(Deadline deadline, const WaitOptions& how) const {
  Session& daemons = session();
  auto request = once_for<v1::WaitRequest>(name_);
  request.set_fail_fast(how.fail_fast);
  Vigil vigil(Clock::now());
  const bool timed = deadline != detail::never;
  const Deadline give_up = timed ? std::max(deadline, Clock::now()) + timeout_grace : deadline;
  const grpc::Status status =
      daemons.block(name_, give_up, how.stop, [&](Stubs& stubs, ClientContext& context) {
        if (timed) *request.mutable_timeout() = wire::to_message(std::max(deadline - Clock::now(), 0ns));
        return attempt_wait(stubs.groups, context, request, vigil);
      });
  if (status.ok()) return true;
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) return false;
  if (status.error_code() == grpc::CANCELLED) {
    fail_on(Errc::cancelled, name_, "the wait was cancelled by its stop token; wait again if need be");
  }
  wire::throw_status(status, name_);
}

std::vector<Failure> WaitGroup::clear_failures() const {
  Session& daemons = session();
  const auto request = once_for<v1::ClearFailuresRequest>(name_);
  const v1::ClearFailuresResponse response = ask(daemons, &Groups::ClearFailures, request, name_);
  std::vector<Failure> failures;
  for (const v1::Failure& failure : response.failures()) failures.push_back(wire::from_message(failure));
  return failures;
}

void remove(std::string_view name, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  ask(*session, &Objects::RemoveObject, once_for<v1::RemoveObjectRequest>(name), name);
}

Status status(std::string_view name, const Options& options) {
  return status_of(*Session::get(options), name);
}

std::vector<Status> list(const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  constexpr int largest_page = 1000;
  v1::ListObjectsRequest request;
  request.set_page_size(largest_page);
  std::vector<Status> statuses;
  do {
    const v1::ListObjectsResponse page = ask(*session, &Objects::ListObjects, request, {});
    for (const v1::Object& object : page.objects()) statuses.push_back(wire::from_message(object));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return statuses;
}

}  // namespace convene::remote
