#include "daemon/etcd/open_object.hpp"

#include <unistd.h>

#include <algorithm>

#include "daemon/etcd/rules.hpp"

namespace convene::daemon::etcd {

OpenObject::OpenObject(Store& its_store, const std::string& name) : store(its_store), batcher(store, name) {
  batcher.on_commit = [this](const Snapshot& snapshot) { hear(snapshot); };
}

void OpenObject::watch_from(i64 revision) {
  if (std::exchange(watching_, true)) return;
  // Without the history, the key as it is now is all that there is to know.
  const auto on_gap = [this] {
    watch_ = 0;
    read([this](const Snapshot& snapshot) {
      watching_ = false;
      watch_from(snapshot.revision);
      end_older_groups(snapshot);
      store.changed(batcher.name());
    });
  };
  watch_ = store.watches.add({.key = store.keys.group(batcher.name()),
                              .seen = revision,
                              .on_events = [this](const auto& response) { on_events(response); },
                              .on_gap = on_gap});
}

std::shared_ptr<const FollowedGroup> OpenObject::follow(const Snapshot& snapshot) {
  watch_from(snapshot.revision);
  update(snapshot);
  return groups_.at(snapshot.group.value().id());
}

void OpenObject::hear(const Snapshot& snapshot) {
  if (!watching_) return;
  update(snapshot);
  store.changed(batcher.name());
}

void OpenObject::on_events(const api::WatchResponse& response) {
  for (const api::Event& event : response.events()) {
    const bool deleted = event.type() == api::Event::DELETE;
    const Snapshot snapshot = Snapshot::of(deleted ? nullptr : &event.kv(), event.kv().mod_revision());
    batcher.learn(snapshot);
    update(snapshot);
    end_older_groups(snapshot);
  }
  if (!batcher.busy()) std::erase_if(groups_, [](const auto& entry) { return entry.second->ended; });
  store.changed(batcher.name());
}

void OpenObject::update(const Snapshot& snapshot) {
  if (!snapshot.group) return;
  const stored::Group& now = *snapshot.group;
  std::shared_ptr<FollowedGroup>& known = groups_[now.id()];
  if (known && known->revision >= snapshot.revision) return;
  const bool still_idle = known && known->group.running() == 0 && known->group.begun() == now.begun() &&
                          known->group.unclaimed() == now.unclaimed();
  if (!known) known = std::make_shared<FollowedGroup>();
  if (!still_idle) known->idle_since = store.loop.now();
  known->revision = snapshot.revision;
  known->group = now;
}

void OpenObject::end_older_groups(const Snapshot& snapshot) {
  for (const auto& [id, known] : groups_) {
    const bool replaced =
        known->revision < snapshot.revision && (!snapshot.group || snapshot.group->id() != id);
    if (replaced && !known->ended) {
      known->ended = snapshot.error ? snapshot.error : removed_during_wait(batcher.name());
    }
  }
}

void OpenObject::read(Effect then) {
  batcher.submit({.build = [then = std::move(then)](TxnBuilder& txn) {
    txn.confirm_group();
    return then;
  }});
}

bool OpenObject::has_read_since(Deadline time) {
  if (last_read_ < time && !std::exchange(reading_, true)) {
    read([this, asked = store.loop.now()](const Snapshot&) {
      reading_ = false;
      last_read_ = asked;
      store.changed(batcher.name());
    });
  }
  return last_read_ >= time;
}

bool OpenObject::is_timing_idleness() const {
  const std::optional<stored::Group>& group = batcher.snapshot().group;
  return watching_ && group && group->failed() > group->cleared() && group->running() == 0 &&
         group->unclaimed() > 0;
}

void OpenObject::fail_waits(const EtcdError& error) {
  *std::exchange(outage_, std::make_shared<std::exception_ptr>()) =
      make_error(error.code, batcher.name(), error.what());
  store.changed(batcher.name());
}

stored::DaemonQueue OpenObject::own_line(TxnBuilder& txn) const {
  stored::DaemonQueue line;
  line.set_daemon(txn.keys().daemon());
  const auto put_in_front = [&](const RoomTickets& calls) {
    if (calls.slots.empty()) return;
    const auto [ticket, slots] = *calls.slots.begin();
    line.set_count(line.count() + calls.wanted);
    line.set_first(ticket);
    line.set_first_slots(slots > 1 ? slots : 0);
  };
  put_in_front(txn.new_tickets);
  if (const auto earlier = tickets.find(txn.group().id()); earlier != tickets.end())
    put_in_front(earlier->second);
  return line;
}

void OpenObject::announce_waits_soon() {
  if (std::exchange(announcing_, true)) return;
  batcher.submit({.build = [this](TxnBuilder& txn) {
    announcing_ = false;
    announce_waits(txn);
    if (stored::Group* group = txn.find_group()) note_use(*group);
    return Effect();
  }});
}

void OpenObject::announce_waits(TxnBuilder& txn) const {
  if (stored::Group* group = txn.find_group()) {
    auto& lines = *group->mutable_lines();
    const auto own = std::ranges::find(lines, txn.keys().daemon(), &stored::DaemonQueue::daemon);
    if (own != lines.end()) lines.erase(own);
    if (stored::DaemonQueue line = own_line(txn); line.count() != 0) lines.Add(std::move(line));
  }
  const std::string key = txn.keys().waiting_here(txn.name());
  if (blocked + txn.new_waiters == 0) return txn.erase(key);
  stored::Waiting waiting;
  waiting.set_count(blocked + txn.new_waiters);
  waiting.set_pid(getpid());
  waiting.set_since(blocked > 0 ? blocked_since : std::time(nullptr));
  txn.put(key, encode(waiting), txn.own_lease(store.leases.for_daemon()));
}

}  // namespace convene::daemon::etcd
