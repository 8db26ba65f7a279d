#include "daemon/etcd/heartbeat.hpp"

#include "daemon/base/log.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr std::chrono::seconds count_interval{10};
constexpr std::chrono::seconds write_probe_interval{5};
constexpr i64 long_history = 100'000;

}  // namespace

Heartbeat::Heartbeat(Store& store, std::function<void(const EtcdError&)> on_outage)
    : store_(store), on_outage_(std::move(on_outage)) {
  store_.loop.spawn(count());
  store_.loop.spawn(run());
}

Vitals Heartbeat::vitals() const {
  return {.serving = serving_, .objects = others_groups_ + store_.groups_made, .leases = tasks_};
}

Async<> Heartbeat::run() {
  for (bool first = true;; first = false) {
    const std::optional<EtcdError> other_error = store_.client.take_error();
    if (other_error) next_write_probe_ = {};
    try {
      co_await beat();
      if (!std::exchange(serving_, true) && !first) {
        log_info("etcd serves again");
        logged_.clear();
      } else if (other_error) {
        log_once(*other_error);
      }
    } catch (const EtcdError& error) {
      serving_ = false;
      next_write_probe_ = {};
      log_once(error);
      on_outage_(error);
    }
    co_await store_.loop.sleep(std::chrono::seconds(1));
  }
}

void Heartbeat::log_once(const EtcdError& error) {
  if (std::exchange(logged_, error.what()) != error.what()) log_warning(error.what());
}

// Runs apart from the beat, since etcd counts keys one by one, which may take longer than an attempt has.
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
  if (Clock::now() >= next_write_probe_) co_await probe_write();
  store_.watches.check();
  if (response.header().revision() > long_history && !std::exchange(checked_compaction_, true)) {
    co_await check_compaction();
  }
}

// At its quota etcd still reads and renews, but no lost task can be recorded. It refuses a transaction with a
// put in either branch, so this one asks the question without writing: its comparison is never true.
Async<> Heartbeat::probe_write() {
  api::TxnRequest request;
  require_revision(request, store_.keys.groups(), -1);
  add_put(*request.mutable_success(), store_.keys.groups(), {}, 0);
  co_await store_.client.txn(request);
  next_write_probe_ = Clock::now() + write_probe_interval;
}

// Warns if the first revision can still be read. The daemon does not compact, since that affects every user
// of the cluster.
Async<> Heartbeat::check_compaction() {
  api::TxnRequest request;
  add_get(*request.mutable_success(), store_.keys.groups()).set_revision(1);
  try {
    co_await store_.client.txn(request);
  } catch (const EtcdError&) {
    store_.client.take_error();  // It has compacted, which is no trouble.
    co_return;
  }
  log_warning(
      "etcd has never compacted its history, and will fill up unless it runs with "
      "--auto-compaction-retention");
}

}  // namespace convene::daemon::etcd
