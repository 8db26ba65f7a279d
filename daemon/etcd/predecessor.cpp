// The wait of a replacement that comes before its predecessor's lease has run out.

#include "daemon/etcd/waits.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon::etcd {
namespace {

using namespace std::chrono_literals;

constexpr auto renewal_check_interval = 250ms;

// Each stands in a line of its own.
class PredecessorWait final : public EtcdWait {
 public:
  PredecessorWait(ObjectPtr object, const std::string& holders, i64 revision)
      : EtcdWait({{shm::random_number(), WaitLine::predecessor}, {}}, std::move(object)) {
    const auto on_end = [this] { end_with(Again::as_it_was); };
    watch_ = object_->store.watches.add({.key = holders,
                                         .deletions_under = true,
                                         .seen = revision,
                                         .on_events = [on_end](const auto& /*deletion*/) { on_end(); },
                                         .on_gap = on_end});
  }
  ~PredecessorWait() override { object_->store.watches.drop(watch_); }

  Progress poll() override {
    throw_if_outage();
    return {.again = again_};
  }

  void end_with(Again again) {
    again_ = again;
    object_->store.loop.post([object = object_] { object->store.changed(object->batcher.name()); });
  }

 private:
  i64 watch_ = 0;
  Again again_ = Again::no;
};

// The first key under `prefix` that sorts after `after`, or "".
Async<std::string> next_key(Store& store, const std::string& prefix, const std::string& after) {
  api::TxnRequest request;
  add_get_under(*request.mutable_success(), prefix, 1).set_key(after + '\0');
  const api::TxnResponse response = co_await store.client.txn(request);
  const api::KeyValue* entry = entry_at(response, 0);
  co_return entry != nullptr ? entry->key() : std::string();
}

// A renewal changes no key, but shows in the time that a lease has left, which etcd rounds towards zero. A
// new leader restarts every lease by itself, so only later renewals count.
Async<> look_for_renewals(ObjectPtr object, std::string holders, std::weak_ptr<PredecessorWait> wait) {
  Store& store = object->store;
  std::string renewed_through = holders;
  Deadline since{};
  for (std::uint64_t term = 0; !wait.expired();) {
    try {
      const std::string key = co_await next_key(store, holders, renewed_through);
      if (key.empty()) break;
      const Deadline asked = store.loop.now();
      const i64 lease = Token::of_task_key(key, object->batcher.name()).lease;
      const api::LeaseTimeToLiveResponse answer = co_await store.client.time_to_live(lease);
      if (term != answer.header().raft_term()) since = store.loop.now();
      term = answer.header().raft_term();
      const std::chrono::seconds longest_ago(answer.granted_ttl() - (answer.ttl() == 0 ? -1 : answer.ttl()));
      if (answer.ttl() >= 0 && asked - longest_ago > since) {
        renewed_through = key;
        continue;
      }
    } catch (const EtcdError&) {
      // The heartbeat ends the wait.
    }
    co_await store.loop.sleep(renewal_check_interval);
  }
  // The keys may also have run out because their tasks have ended.
  if (const auto waiting = wait.lock()) {
    waiting->end_with(renewed_through == holders ? PendingWait::Again::as_it_was
                                                 : PendingWait::Again::holder_lives);
  }
}

}  // namespace

std::shared_ptr<PendingWait> wait_for_predecessor(ObjectPtr object, const std::string& holders,
                                                  i64 revision) {
  auto wait = std::make_shared<PredecessorWait>(object, holders, revision);
  EventLoop& loop = object->store.loop;
  loop.spawn(look_for_renewals(std::move(object), holders, wait));
  return wait;
}

}  // namespace convene::daemon::etcd
