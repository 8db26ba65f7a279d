#include "daemon/etcd/watches.hpp"

#include "shm/base/text.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr std::chrono::milliseconds pause_between_streams{100};

}  // namespace

Watches::Watches(EventLoop& loop, Client& client) : loop_(loop), client_(client) {
  // The stream cannot tell a member that is cut off from one with no news, so it moves when the client does.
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
  const std::shared_ptr<Stream> stream = open_stream();
  if (watches_.erase(id) == 0 || !stream) return;
  const i64 number = stream->number_by_id.extract(id).mapped();
  stream->id_by_number.erase(number);
  api::WatchRequest request;
  request.mutable_cancel_request()->set_watch_id(number);
  send(stream, std::move(request));
}

void Watches::check() const {
  if (watches_.empty() || !broken_since_ || Clock::now() - *broken_since_ < retry_limit) return;
  const std::string reason = cancel_reason_.empty() ? "the stream breaks" : printable(cancel_reason_);
  throw EtcdError(Errc::unavailable, "the daemon cannot watch keys in etcd (" + reason +
                                         "); check what stands between them, and its user's permissions");
}

std::shared_ptr<Watches::Stream> Watches::open_stream() const {
  const std::shared_ptr<Stream> stream = stream_.lock();
  return stream && stream->open ? stream : nullptr;
}

void Watches::create(i64 id, const Watch& watch) {
  const std::shared_ptr<Stream> stream = open_stream();
  if (!stream) return;  // The next stream starts with every watch.
  const i64 number = stream->next_number++;
  stream->id_by_number[number] = id;
  stream->number_by_id[id] = number;

  api::WatchRequest request;
  api::WatchCreateRequest& wanted = *request.mutable_create_request();
  wanted.set_watch_id(number);
  wanted.set_key(watch.key);
  // etcd's gRPC proxy merges watches of the same range, and may then skip events that one of them still
  // needs. So each range ends at a point of its own. No key holds the byte that comes before the random
  // number.
  wanted.set_range_end(watch.key + (watch.deletions_under ? '\xff' : '\0') +
                       std::to_string(shm::random_number()));
  if (watch.deletions_under) wanted.add_filters(api::WatchCreateRequest::NOPUT);
  // Not from the next revision: compacting at a revision drops its deletions, yet a watch may start there.
  wanted.set_start_revision(watch.seen);
  send(stream, std::move(request));
}

void Watches::send(const std::shared_ptr<Stream>& stream, api::WatchRequest request) {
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
    const auto stream = std::make_shared<Stream>();
    stream_ = stream;
    Signal step;
    stream->call = client_.member().watch->AsyncWatch(&stream->context, loop_.queue(), &step);
    stream->open = co_await step.fired();
    for (const auto& [id, watch] : watches_) create(id, watch);
    for (api::WatchResponse response; stream->open;) {
      stream->call->Read(&response, &step);
      const bool ok = co_await step.fired();
      stream->open = ok && deliver(*stream, response);
    }
    stream->context.TryCancel();
    if (!broken_since_) broken_since_ = Clock::now();
    co_await loop_.sleep(pause_between_streams);
  }
}

// False if etcd ended a watch for a reason that only a new stream can mend.
bool Watches::deliver(const Stream& stream, const api::WatchResponse& response) {
  if (response.canceled()) cancel_reason_ = response.cancel_reason();
  if (response.created()) {
    if (!response.canceled()) broken_since_.reset();
    return !response.canceled();
  }
  const auto found = stream.id_by_number.find(response.watch_id());
  if (found == stream.id_by_number.end()) return true;  // It was dropped.
  const i64 id = found->second;
  Watch& watch = watches_.at(id);
  if (response.compact_revision() != 0) {
    const std::function<void()> on_gap = std::move(watch.on_gap);
    drop(id);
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
