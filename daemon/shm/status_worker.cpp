#include "daemon/shm/status_worker.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "daemon/shm/directory_monitor.hpp"
#include "daemon/shm/object_cache.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

void check_queue(std::string_view subject, std::size_t queued, std::size_t limit, const char* what) {
  if (queued < limit) return;
  shm::throw_error(Errc::limit_reached, subject,
                   "the daemon has reached its limit of " + std::to_string(limit) + " queued " + what +
                       "; try again later");
}

}  // namespace

StatusWorker::StatusWorker(shm::Directory directory, std::function<void(const std::string&)> before_look)
    : directory_(std::move(directory)),
      before_look_(std::move(before_look)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void StatusWorker::status(const Call& call, Reply<Status> reply) {
  const std::scoped_lock lock(mutex_);
  check_queue(call.name, status_callers_, max_statuses, "requests for a status");
  statuses_[call.name].push_back({call.deadline, std::move(reply)});
  ++status_callers_;
  work_.notify_one();
}

void StatusWorker::list(const Call& call, const std::string& after, std::size_t limit, Reply<Page> reply) {
  const std::scoped_lock lock(mutex_);
  check_queue("ListObjects", pages_.size(), max_pages, "listings");
  pages_.push_back({after, limit, {call.deadline, std::move(reply)}});
  work_.notify_one();
}

template <class Value, class Look>
void StatusWorker::answer(const std::vector<Caller<Value>>& callers, Look look) {
  const auto listens = [now = detail::Clock::now()](const Caller<Value>& caller) {
    return now <= caller.deadline;
  };
  const Outcome<Value> too_late =
      std::make_exception_ptr(Error(Errc::unavailable, "the daemon is busy; try again"));
  Outcome<Value> outcome;
  try {
    if (std::any_of(callers.begin(), callers.end(), listens)) outcome = look();
  } catch (const std::exception&) {
    outcome = std::current_exception();
  }
  for (const Caller<Value>& caller : callers) caller.reply(listens(caller) ? outcome : too_late);
}

// Callers leave the queue before their look begins, so none gets a status that is older than its call.
void StatusWorker::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (work_.wait(lock, stop, [&] { return !statuses_.empty() || !pages_.empty(); }) &&
         !stop.stop_requested()) {
    const auto statuses = std::exchange(statuses_, {});
    status_callers_ = 0;
    std::optional<PageJob> job;
    if (!pages_.empty()) {
      job = std::move(pages_.front());
      pages_.pop_front();
    }
    lock.unlock();
    for (const auto& asked : statuses) {
      if (stop.stop_requested()) return;
      answer(asked.second, [&] { return status_of(asked.first); });
    }
    if (job) answer<Page>({job->caller}, [&] { return page(job->after, job->limit); });
    lock.lock();
  }
}

Status StatusWorker::status_of(const std::string& name) const {
  before_look_(name);
  const std::shared_ptr<shm::Object> object = shm::open(directory_, name, shm::Object::Role::visitor);
  report_recoveries(name, object->recover(shm::Search::everyone));
  Status status = object->status();
  check_intact(*object);
  return status;
}

Page StatusWorker::page(const std::string& after, std::size_t limit) {
  if (after.empty() || names_.empty()) {
    names_ = directory_.names();
    std::sort(names_.begin(), names_.end());
  }
  Page page;
  auto name = std::upper_bound(names_.begin(), names_.end(), after);
  for (; name != names_.end() && page.objects.size() < limit; ++name) {
    try {
      page.objects.push_back(status_of(*name));
    } catch (const Error& error) {
      if (error.errc() == Errc::limit_reached) throw;  // That says nothing about the file.
    }
  }
  if (name != names_.end()) page.resume_after = page.objects.back().name;
  return page;
}

}  // namespace convene::daemon
