#include "client/c/results.hpp"

namespace convene::c {

static_assert(CONVENE_KIND_GROUP == static_cast<int>(Kind::wait_group));
static_assert(CONVENE_KIND_SEMAPHORE == static_cast<int>(Kind::semaphore));

const char* const* convert(const std::vector<std::string>& names, Storage& storage) {
  return storage.keep(names, [&](const std::string& name) { return storage.keep(name); });
}

convene_failures convert(const std::vector<Failure>& failures, std::int64_t count, Storage& storage) {
  const auto convert_one = [&](const Failure& failure) {
    return convene_failure{.pid = failure.pid,
                           .lost = failure.lost,
                           .label = storage.keep(failure.label),
                           .reason = storage.keep(failure.reason),
                           .address = storage.keep(failure.address),
                           .text = storage.keep(to_string(failure))};
  };
  return {.items = storage.keep(failures, convert_one), .length = failures.size(), .count = count};
}

convene_status convert(const Status& status, Storage& storage) {
  const auto convert_holder = [&](const Holder& holder) {
    return convene_holder{.pid = holder.pid,
                          .label = storage.keep(holder.label),
                          .address = storage.keep(holder.address),
                          .text = storage.keep(to_string(holder)),
                          .tasks = holder.tasks,
                          .since = holder.since.time_since_epoch().count(),
                          .slot = holder.slot,
                          .fingerprint = holder.fingerprint};
  };
  const auto convert_waiter = [](const Waiter& waiter) {
    return convene_waiter{.pid = waiter.pid,
                          .daemon = waiter.daemon,
                          .since = waiter.since.time_since_epoch().count(),
                          .fingerprint = waiter.fingerprint};
  };
  return {.name = storage.keep(status.name),
          .kind = static_cast<int>(status.kind),
          .count = status.count,
          .unclaimed = status.unclaimed,
          .waiters = status.waiters,
          .linger_ns = status.linger.count(),
          .size = status.size,
          .phase = status.phase,
          .failures = convert(status.failures, status.failure_count, storage),
          .holders = storage.keep(status.holders, convert_holder),
          .holders_length = status.holders.size(),
          .waiting = storage.keep(status.waiting, convert_waiter),
          .waiting_length = status.waiting.size(),
          .missing = convert(status.missing, storage),
          .missing_length = status.missing.size()};
}

}  // namespace convene::c
