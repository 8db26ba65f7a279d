#include "daemon/service/query_queue.hpp"

namespace convene::daemon {

void QueryQueue::status(const std::string& name, Deadline deadline,
                        Reply<std::shared_ptr<SharedStatus>> reply) {
  if (status_callers_ == max_statuses) {
    return reply(limit_reached(name, max_statuses, "queued requests for a status; try again later"));
  }
  ++status_callers_;
  const auto [entry, is_first] = names_.try_emplace(name);
  entry->second.next.emplace_back(scheduler_, name, deadline, std::move(reply));
  if (is_first) query(name);
}

void QueryQueue::query(const std::string& name) {
  Name& entry = names_.at(name);
  if (entry.next.empty()) return static_cast<void>(names_.erase(name));
  entry.asking.swap(entry.next);
  backend_.status(name, [this, name](Result<Status> result) { share(name, std::move(result)); });
}

void QueryQueue::share(const std::string& name, Result<Status> result) {
  Result<std::shared_ptr<SharedStatus>> shared;
  if (Status* status = std::get_if<Status>(&result)) {
    shared = std::make_shared<SharedStatus>(SharedStatus{std::move(*status)});
  } else {
    shared = std::get<1>(result);
  }
  scheduler_.in_slices([this, name, shared, &callers = names_.at(name).asking] {
    callers.front().give(shared);
    callers.pop_front();
    --status_callers_;
    if (!callers.empty()) return true;
    query(name);
    return false;
  });
}

void QueryQueue::list(const std::string& after, std::size_t limit, Deadline deadline, Reply<Page> reply) {
  constexpr const char* subject = "ListObjects";
  if (pages_.size() > max_pages) {
    return reply(limit_reached(subject, max_pages, "queued listings; try again later"));
  }
  pages_.push_back(
      {after, limit, std::make_unique<PendingReply<Page>>(scheduler_, subject, deadline, std::move(reply))});
  if (pages_.size() == 1) query_page();
}

void QueryQueue::query_page() {
  while (!pages_.empty() && pages_.front().reply->answered()) pages_.pop_front();
  if (pages_.empty()) return;
  backend_.list(pages_.front().after, pages_.front().limit, [this](Result<Page> page) {
    pages_.front().reply->give(std::move(page));
    query_page();
  });
}

}  // namespace convene::daemon
