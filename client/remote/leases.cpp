#include "client/remote/leases.hpp"

#include <algorithm>

#include "client/remote/session.hpp"
#include "client/remote/thread.hpp"
#include "proto/wire.hpp"
#include "shm/base/cancellation.hpp"

namespace convene::remote {
namespace {

using namespace std::chrono_literals;

// Spares a program that runs one short task after another a new thread for each.
constexpr Clock::duration idle_thread_life = 2s;
// A sleep stands still while the host is suspended, so this is how late a holder may hear of a loss then.
constexpr Clock::duration longest_sleep = 500ms;

BootTime due(const Lease& lease) { return lease.confirmed.load() + lease.ttl / 3; }

// One call of Attach, to its end. The daemon sends its headers once the lease is attached, and then this
// calls `on_headers`. It also does so if the call fails.
grpc::Status attach(Stubs& stubs, grpc::ClientContext& context, const v1::AttachRequest& request,
                    const std::function<void()>& on_headers) {
  grpc::CompletionQueue queue;
  v1::AttachResponse response;
  grpc::Status status;
  void* tag = nullptr;
  bool ok = false;
  const auto call = stubs.get<GroupStub>().AsyncAttach(&context, request, &queue);
  call->ReadInitialMetadata(&status);
  queue.Next(&tag, &ok);
  on_headers();
  call->Finish(&response, &status, &status);
  queue.Next(&tag, &ok);
  return status;
}

}  // namespace

LeaseRenewer::Reservation::Reservation(LeaseRenewer& renewer, std::string_view subject) : renewer_(renewer) {
  const Lock lock(renewer.mutex_);
  if (!renewer.running_) {
    start_thread(subject, [session = renewer.session_.shared_from_this()] { session->renewer().run(); });
  }
  renewer.running_ = true;
  ++renewer.reservations_;
}

LeaseRenewer::Reservation::~Reservation() {
  const Lock lock(renewer_.mutex_);
  --renewer_.reservations_;
}

void LeaseRenewer::Reservation::hold(const std::shared_ptr<Lease>& lease) {
  const bool attaches = renewer_.session_.reconnect_within() && lease->kind != Kind::semaphore;
  if (attaches) start_thread(lease->object, [lease] { lease->session->renewer().stay_attached(lease); });
  const shm::NoCancellation uncancelled;
  Lock lock(renewer_.mutex_);
  renewer_.held_.emplace(lease->id, lease);
  if (due(*lease) < renewer_.wake_at_) renewer_.changed_.notify_one();
  // Otherwise a holder that dies as soon as it begins would be missed only at the end of its ttl.
  if (attaches) renewer_.attached_.wait_for(lock, timeout_grace, [&] { return lease->attach_is_settled; });
}

void LeaseRenewer::begin_ending(Lease& lease) {
  const Lock lock(mutex_);
  lease.ending = true;
}

void LeaseRenewer::drop(Lease& lease) {
  lease.released.request_stop();
  const Lock lock(mutex_);
  held_.erase(lease.id);
}

void LeaseRenewer::stay_attached(const std::shared_ptr<Lease>& lease) {
  v1::AttachRequest request;
  request.set_lease(lease->id);
  *request.mutable_reconnect_within() = wire::to_message(*session_.reconnect_within());
  const auto settle = [&] {
    const Lock lock(mutex_);
    lease->attach_is_settled = true;
    attached_.notify_all();
  };
  for (const std::stop_token stop = lease->released.get_token(); !stop.stop_requested();) {
    request.set_attempt(request.attempt() + 1);
    const Deadline began = Clock::now();
    const AttemptResult result = session_.attempt(
        detail::never, stop,
        [&](Stubs& stubs, grpc::ClientContext& context) { return attach(stubs, context, request, settle); });
    if (wire::errc_of(result.status) == Errc::lease_expired) {
      Lock lock(mutex_);
      lose({lease}, lock);
    }
    if (!result.unanswered()) break;  // After any other refusal, the lease lasts its ttl.
    std::this_thread::sleep_until(began + renew_pause);
  }
  settle();
}

void LeaseRenewer::run() {
  Lock lock(mutex_);
  for (BootTime busy_at = BootClock::now();;) {
    const BootTime now = BootClock::now();
    if (!held_.empty() || reservations_ > 0) busy_at = now;
    if (now >= busy_at + idle_thread_life) break;
    List overdue;
    List batch;
    // An attempt may not keep the thread past any lease's end, nor use up the time for another address.
    BootTime attempt_ends = now + attempt_limit;
    wake_at_ = held_.empty() ? busy_at + idle_thread_life : BootTime::max();
    for (const auto& [id, lease] : held_) {
      const BootTime ends = lease->runs_out();
      if (now >= ends) overdue.push_back(lease);
      // Those that are half due come along, so that all fall into step.
      if (now >= lease->confirmed.load() + lease->ttl / 6 && batch.size() < wire::max_leases_per_renew) {
        batch.push_back(lease);
      }
      attempt_ends = std::min({attempt_ends, ends, session_.can_fail_over() ? now + lease->ttl / 4 : ends});
      wake_at_ = std::min(wake_at_, due(*lease));
    }
    if (!overdue.empty()) {
      lose(overdue, lock);
    } else if (now < wake_at_) {
      changed_.wait_for(lock, std::min(wake_at_ - now, longest_sleep));
    } else if (!renew(batch, detail::deadline_at(attempt_ends), lock)) {
      changed_.wait_for(lock, std::min(attempt_ends, now + renew_pause) - BootClock::now());
    }
  }
  running_ = false;
}

bool LeaseRenewer::renew(const List& batch, Deadline deadline, Lock& lock) {
  lock.unlock();
  v1::RenewRequest request;
  for (const auto& lease : batch) request.add_leases(lease->id);
  v1::RenewResponse response;
  const BootTime sent = BootClock::now();
  const AttemptResult result =
      session_.attempt(deadline, {}, [&](Stubs& stubs, grpc::ClientContext& context) {
        return stubs.get<GroupStub>().Renew(&context, request, &response);
      });
  lock.lock();
  if (!result.status.ok()) return false;
  for (const auto& lease : batch) lease->confirmed = sent;
  List expired;
  for (const std::string& id : response.expired()) {
    if (const auto found = held_.find(id); found != held_.end()) expired.push_back(found->second);
  }
  lose(expired, lock);
  return true;
}

// Callbacks run without the lock, since they may end tasks.
void LeaseRenewer::lose(const List& leases, Lock& lock) {
  List running;
  for (const auto& lease : leases) {
    held_.erase(lease->id);
    if (!lease->ending) running.push_back(lease);
  }
  lock.unlock();
  for (const auto& lease : running) lease->lost.request_stop();
  for (const auto& lease : running) lease->released.request_stop();
  lock.lock();
}

}  // namespace convene::remote
