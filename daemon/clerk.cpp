#include "daemon/clerk.hpp"

#include <algorithm>

#include "daemon/group_cache.hpp"
#include "daemon/steward.hpp"

namespace convene::daemon {

Clerk::Clerk(shm::Directory directory)
    : directory_(std::move(directory)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Clerk::status(const Call& call, Reply<Status> reply) {
  enqueue(call, std::move(reply), [this, name = call.name] { return status_of(name); });
}

void Clerk::list(const Call& call, const std::string& after, std::size_t limit, Reply<Page> reply) {
  enqueue(call, std::move(reply), [this, after, limit] { return page(after, limit); });
}

template <class Value, class Look>
void Clerk::enqueue(const Call& call, Reply<Value> reply, Look look) {
  const std::scoped_lock lock(mutex_);
  jobs_.push_back([reply = std::move(reply), look = std::move(look), deadline = call.deadline] {
    Outcome<Value> outcome;
    try {
      if (detail::Clock::now() > deadline) throw Error(Errc::unavailable, "the daemon is busy; try again");
      outcome = look();
    } catch (const std::exception&) {
      outcome = std::current_exception();
    }
    reply(std::move(outcome));
  });
  work_.notify_one();
}

void Clerk::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (work_.wait(lock, stop, [&] { return !jobs_.empty(); }) && !stop.stop_requested()) {
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
    lock.lock();
  }
}

Status Clerk::status_of(const std::string& name) const {
  const std::shared_ptr<shm::Object> object = shm::open(directory_, name, shm::Object::Role::visitor);
  report_recoveries(name, shm::recover(*object, shm::Search::everyone));
  Status status = shm::describe(*object);
  check_intact(*object);
  return status;
}

Page Clerk::page(const std::string& after, std::size_t limit) {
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
