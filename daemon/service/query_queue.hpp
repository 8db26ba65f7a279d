#pragma once

#include <deque>
#include <list>
#include <unordered_map>

#include "daemon/service/pending_reply.hpp"

namespace convene::daemon {

/// One status, which many callers share.
struct SharedStatus {
  Status status;
  Result<std::shared_ptr<const std::string>> encoded{};  ///< Null until a handler has encoded it.
};

/// Statuses and listings, whose cost grows with the object. Each name has one query under way at a time, and
/// all who ask meanwhile share the next, so none gets a status that is older than its call. Listings take
/// turns.
class QueryQueue {
 public:
  /// Queued calls past these are `limit_reached`. A call that times out asks for a status.
  static constexpr std::size_t max_statuses = 131'072;
  static constexpr std::size_t max_pages = 1024;

  QueryQueue(Scheduler& scheduler, Backend& backend) : scheduler_(scheduler), backend_(backend) {}

  void status(const std::string& name, Deadline deadline, Reply<std::shared_ptr<SharedStatus>> reply);
  void list(const std::string& after, std::size_t limit, Deadline deadline, Reply<Page> reply);

 private:
  using StatusCallers = std::list<PendingReply<std::shared_ptr<SharedStatus>>>;
  struct Name {
    StatusCallers asking;  // They get the result of the query under way.
    StatusCallers next;
  };
  struct PageCaller {
    std::string after;
    std::size_t limit;
    std::unique_ptr<PendingReply<Page>> reply;
  };

  void query(const std::string& name);
  void share(const std::string& name, Result<Status> result);
  void query_page();

  Scheduler& scheduler_;
  Backend& backend_;
  std::unordered_map<std::string, Name> names_;
  std::size_t status_callers_ = 0;
  std::deque<PageCaller> pages_;  // The first is under way.
};

}  // namespace convene::daemon
