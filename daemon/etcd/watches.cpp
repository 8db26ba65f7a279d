#include "daemon/etcd/watches.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr std::chrono::milliseconds pause_between_streams{100};

}  // namespace

Watches::Watches(EventLoop& loop, Client& client) : loop_(loop), client_(client) {
  // A member that is cut off sends nothing, just like one with no news.
  client_.on_next_member = [this] {
    if (const auto stream = stream_.lock()) stream->context.TryCancel();
  };
  loop_.spawn(run());
}

i64 Watches::add(Watch watch) {
  const i64 id = ++watches_made_;
  create(id, watches_.emplace(id, std::move(watch)).first->second);
  return id;
}

void Watches::drop(i64 id) {
  if (watches_.erase(id) == 0) return;
  api::WatchRequest request;
  request.mutable_cancel_request()->set_watch_id(id);
  send(std::move(request));
}

void Watches::create(i64 id, const Watch& watch) {
  api::WatchRequest request;
  api::WatchCreateRequest& wanted = *request.mutable_create_request();
  wanted.set_watch_id(id);
  wanted.set_key(watch.key);
  // Not from the next one: compacting at a revision drops its deletions, and yet a watch may start there.
  wanted.set_start_revision(watch.seen);
  if (watch.deletions_under) {
    wanted.set_range_end(end_of(watch.key));
    wanted.add_filters(api::WatchCreateRequest::NOPUT);
  }
  send(std::move(request));
}

void Watches::send(api::WatchRequest request) {
  const std::shared_ptr<Stream> stream = stream_.lock();
  if (!stream || !stream->open) return;  // The next stream starts with every watch.
  stream->outbox.push_back(std::move(request));
  if (stream->outbox.size() == 1) loop_.spawn(flush(stream));
}

Async<> Watches::flush(std::shared_ptr<Stream> stream) {
  for (Signal written; stream->open && !stream->outbox.empty(); stream->outbox.pop_front()) {
    stream->call->Write(stream->outbox.front(), &written);
    const bool ok = co_await written.fired();
    if (!ok) co_return;
  }
}

Async<> Watches::run() {
  for (;;) {
    const auto stream = std::make_shared<Stream>(loop_);
    stream_ = stream;
    Signal step;
    stream->call = client_.member().watch->AsyncWatch(&stream->context, loop_.queue(), &step);
    stream->open = co_await step.fired();
    for (const auto& [id, watch] : watches_) create(id, watch);
    for (api::WatchResponse response; stream->open;) {
      stream->call->Read(&response, &step);
      const bool ok = co_await step.fired();
      stream->open = ok && deliver(response);
    }
    stream->context.TryCancel();
    co_await loop_.sleep(pause_between_streams);
  }
}

// False if etcd ended a watch for a reason that only a new stream can mend.
bool Watches::deliver(const api::WatchResponse& response) {
  if (response.created()) return !response.canceled();
  const auto found = watches_.find(response.watch_id());
  if (found == watches_.end()) return true;
  Watch& watch = found->second;
  if (response.compact_revision() != 0) {
    const std::function<void()> on_gap = std::move(watch.on_gap);
    drop(response.watch_id());
    on_gap();
    return true;
  }
  if (!response.events().empty()) {
    watch.seen = response.events().rbegin()->kv().mod_revision();
    watch.on_events(response);
  }
  return !response.canceled();
}

}  // namespace convene::daemon::etcd
