#include "daemon/etcd/heartbeat.hpp"

#include "daemon/process/report.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr std::chrono::seconds count_interval{10};
constexpr i64 long_history = 100'000;

}  // namespace

Heartbeat::Heartbeat(Store& store, std::function<void(const EtcdError&)> on_outage)
    : store_(store), on_outage_(std::move(on_outage)) {
  store_.loop.spawn(count());
  store_.loop.spawn(run());
}

Vitals Heartbeat::vitals() const {
  return {store_.loop.turning(), serving_, others_groups_ + store_.groups_made, tasks_};
}

Async<> Heartbeat::run() {
  bool complained = false;
  for (bool first = true;; first = false) {
    try {
      co_await beat();
      serving_ = true;
      if (std::exchange(complained, false)) log_info("etcd serves again");
    } catch (const EtcdError& error) {
      serving_ = false;
      if (!std::exchange(complained, true)) log_warning(error.what());
      on_outage_(error);
    }
    if (first) first_.set_value();
    co_await store_.loop.sleep(std::chrono::seconds(1));
  }
}

// Apart from the beat, since etcd counts keys one by one, which may take longer than an attempt has.
Async<> Heartbeat::count() {
  api::TxnRequest request;
  add_get_under(*request.mutable_success(), store_.keys.groups(), 0).set_count_only(true);
  add_get_under(*request.mutable_success(), store_.keys.tasks(), 0).set_count_only(true);
  for (;;) {
    try {
      const i64 made = store_.groups_made;
      const api::TxnResponse response = co_await store_.client.txn(request);
      others_groups_ = range_at(response, 0).count() - made;
      tasks_ = range_at(response, 1).count() / 2;
    } catch (const EtcdError&) {
      // The last counts stand.
    }
    co_await store_.loop.sleep(count_interval);
  }
}

Async<> Heartbeat::beat() {
  api::TxnRequest request;
  add_get(*request.mutable_success(), store_.keys.groups());
  const api::TxnResponse response = co_await store_.client.txn(request);
  const bool kept = co_await store_.leases.keep();
  if (!kept)
    throw EtcdError(Errc::unavailable, "the daemon was out of touch with etcd for too long; try again");
  if (response.header().revision() > long_history && !std::exchange(checked_compaction_, true)) {
    co_await check_compaction();
  }
}

// Compacting is for the cluster's owner, since it reaches every user of the cluster.
Async<> Heartbeat::check_compaction() {
  api::TxnRequest request;
  add_get(*request.mutable_success(), store_.keys.groups()).set_revision(1);
  try {
    co_await store_.client.txn(request);
  } catch (const EtcdError&) {
    co_return;
  }
  log_warning(
      "etcd has never compacted its history, and will fill up unless it runs with "
      "--auto-compaction-retention");
}

}  // namespace convene::daemon::etcd
