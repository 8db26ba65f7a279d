#pragma once

#include "daemon/service/access_rules.hpp"
#include "daemon/service/parked_calls.hpp"
#include "daemon/service/query_queue.hpp"

namespace convene::daemon {

struct Limits {
  std::int64_t waits = 100'000;    ///< Parked calls.
  std::int64_t objects = 100'000;  ///< With this many, Create makes no more.
};

/// All that lies between the handlers and a back end. An operation that cannot wait goes straight to
/// `backend.apply`; one that can is a BlockingCall.
struct Service {
  Service(Scheduler& its_scheduler, Backend& its_backend, Limits its_limits)
      : scheduler(its_scheduler), backend(its_backend), limits(its_limits) {}

  /// From now on other threads may enter the scheduler.
  void start() {
    backend.start([this](const std::string& name) { return parked.changed(name); });
  }

  Scheduler& scheduler;
  Backend& backend;
  const Limits limits;
  AccessRules access;
  std::int64_t attached = 0;  ///< Calls of Attach that are open.
  ParkedCalls parked{scheduler};
  QueryQueue queries{scheduler, backend};
};

}  // namespace convene::daemon
