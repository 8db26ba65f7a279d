#pragma once

#include <deque>

#include "daemon/etcd/client.hpp"

namespace convene::daemon::etcd {

struct Watch {
  std::string key{};
  bool deletions_under = false;  ///< `key` is a prefix, and only deletions matter.
  i64 seen = 0;                  ///< The revision up to which the watcher knows everything.
  /// In the order of their revisions, and each revision whole. The last one seen may come again.
  std::function<void(const api::WatchResponse&)> on_events{};
  /// The history was compacted. The watch has ended, and its owner must read afresh.
  std::function<void()> on_gap{};
};

/// All watches, on one stream that follows the client from member to member.
class Watches {
 public:
  Watches(EventLoop& loop, Client& client);

  /// Returns a number for `drop`, never 0.
  i64 add(Watch watch);
  void drop(i64 id);

  /// Throws EtcdError if no stream has worked for `retry_limit`.
  void check() const;

 private:
  struct Stream {
    CallContext context;
    std::unique_ptr<grpc::ClientAsyncReaderWriter<api::WatchRequest, api::WatchResponse>> call;
    std::deque<api::WatchRequest> outbox;  // The first is being written.
    bool open = false;
    // A stream numbers its watches from 0 in the order of their creation. etcd's gRPC proxy does so whatever
    // number is asked for.
    i64 next_number = 0;
    std::map<i64, i64> id_by_number;
    std::map<i64, i64> number_by_id;
  };

  Async<> run();
  static Async<> flush(std::shared_ptr<Stream> stream);
  void send(const std::shared_ptr<Stream>& stream, api::WatchRequest request);
  [[nodiscard]] std::shared_ptr<Stream> open_stream() const;
  void create(i64 id, const Watch& watch);
  [[nodiscard]] bool deliver(const Stream& stream, const api::WatchResponse& response);

  EventLoop& loop_;
  Client& client_;
  std::map<i64, Watch> watches_;
  i64 watches_made_ = 0;
  std::weak_ptr<Stream> stream_;
  std::optional<Deadline> broken_since_;
  std::string cancel_reason_;
};

}  // namespace convene::daemon::etcd
