#include "daemon/etcd/reaper.hpp"

#include <set>

namespace convene::daemon::etcd {
namespace {

constexpr i64 keys_per_scan = 10'000;

}  // namespace

Reaper::Reaper(Store& store, std::function<void(const std::string&)> on_suspect)
    : store_(store), on_suspect_(std::move(on_suspect)) {
  store_.loop.spawn(scan());
}

Async<> Reaper::scan() {
  api::TxnRequest request;
  api::RangeRequest& range = add_get_under(*request.mutable_success(), store_.keys.held(), keys_per_scan);
  range.set_keys_only(true);
  i64 first_revision = 0;
  for (bool more = true; more;) {
    try {
      const api::TxnResponse response = co_await store_.client.txn(request);
      if (first_revision == 0) first_revision = response.header().revision();
      const api::RangeResponse& page = range_at(response, 0);
      for (const std::string& key : without_lease_key(page)) on_suspect_(key);
      more = page.more();
      if (more) range.set_key(page.kvs().rbegin()->key());
      continue;
    } catch (const EtcdError&) {
      // The heartbeat reports it.
    }
    co_await store_.loop.sleep(std::chrono::seconds(1));
  }
  store_.watches.add({.key = store_.keys.held(),
                      .deletions_under = true,
                      .seen = first_revision,
                      .on_events = [this](const auto& response) { on_deletions(response); },
                      .on_gap = [this] { store_.loop.spawn(scan()); }});
}

// A lease key that is deleted without its record, in the same revision, was deleted by etcd: the lease ran
// out.
void Reaper::on_deletions(const api::WatchResponse& response) const {
  std::set<std::string> deleted;
  for (const api::Event& event : response.events()) {
    const std::string& key = event.kv().key();
    if (!Keys::is_lease_key(key)) deleted.insert(std::to_string(event.kv().mod_revision()) + ' ' + key);
  }
  for (const api::Event& event : response.events()) {
    if (!Keys::is_lease_key(event.kv().key())) continue;
    const std::string record = event.kv().key().substr(0, event.kv().key().size() - 1);
    if (!deleted.contains(std::to_string(event.kv().mod_revision()) + ' ' + record)) on_suspect_(record);
  }
}

std::vector<std::string> without_lease_key(const api::RangeResponse& held) {
  std::vector<std::string> keys;
  for (int index = 0; index < held.kvs_size(); ++index) {
    const std::string& key = held.kvs(index).key();
    const bool alive =
        index + 1 < held.kvs_size() ? held.kvs(index + 1).key() == Keys::lease_key(key) : held.more();
    if (!Keys::is_lease_key(key) && !alive) keys.push_back(key);
  }
  return keys;
}

}  // namespace convene::daemon::etcd
