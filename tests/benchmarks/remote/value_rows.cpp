// A remote Shared beside empty calls and etcd.

#include <convene/v1/value.pb.h>
#include <etcd_api.grpc.pb.h>

#include <convene/convene.hpp>
#include <convene/remote.hpp>
#include <deque>
#include <thread>

#include "tests/benchmarks/remote/rows.hpp"

namespace convene::bench {
namespace {

namespace etcd = etcdserverpb;

const std::string get_value = "/convene.v1.ValueService/GetValue";
const std::string set_value = "/convene.v1.ValueService/SetValue";

std::string eight_bytes(std::int64_t number) { return {reinterpret_cast<const char*>(&number), 8}; }

// The value "value" in convened, and in etcd, on one connection each.
struct Values {
  v1::GetValueResponse get() {
    v1::GetValueResponse found;
    ours.call(get_value, named<v1::GetValueRequest>("value"), &found);
    return found;
  }

  void set(std::uint64_t expected) {
    auto request = once<v1::SetValueRequest>("value");
    request.set_expected(expected);
    request.set_value(eight_bytes(requests));
    v1::SetValueResponse response;
    ours.call(set_value, request, &response);
    if (!response.stored()) throw std::runtime_error("a conflict");
  }

  // Returns the key's revision.
  std::int64_t etcd_get() {
    etcd::RangeRequest request;
    request.set_key("value");
    etcd::RangeResponse found;
    theirs.call("/etcdserverpb.KV/Range", request, &found);
    return found.kvs().empty() ? 0 : found.kvs(0).mod_revision();
  }

  void etcd_set(std::int64_t revision) {
    etcd::TxnRequest request;
    etcd::Compare& compare = *request.add_compare();
    compare.set_key("value");
    compare.set_target(etcd::Compare::MOD);
    compare.set_mod_revision(revision);
    etcd::PutRequest& put = *request.add_success()->mutable_request_put();
    put.set_key("value");
    put.set_value(eight_bytes(++requests));
    etcd::TxnResponse response;
    theirs.call("/etcdserverpb.KV/Txn", request, &response);
    if (!response.succeeded()) throw std::runtime_error("a conflict in etcd");
  }

  Client ours;
  Client theirs;
};

// The first is compared with each of the others. They take turns.
void compare_calls(const std::string& work, const std::vector<std::function<void()>>& calls) {
  std::vector<Samples> samples(calls.size());
  for (int round = 0; round < scaled(60); ++round) {
    for (std::size_t i = 0; i < calls.size(); ++i) {
      for (int call = 0; call < 50; ++call) samples[i].push_back(time_of(calls[i]));
    }
  }
  print_comparison(work, samples, median, median_and_spread);
}

// Watchers of the key, each with a stream of its own.
class EtcdWatchers {
 public:
  EtcdWatchers(const std::string& address, int count, int per_connection) {
    etcd::WatchRequest request;
    request.mutable_create_request()->set_key("value");
    for (int i = 0; i < count; ++i) {
      if (i % per_connection == 0) stubs_.emplace_back(own_channel(address));
      Watcher& watcher = watchers_.emplace_back();
      watcher.context.set_deadline(std::chrono::system_clock::now() + 10 * test::patience);
      watcher.stream = stubs_.back().AsyncWatch(&watcher.context, &queue_, this);
      collect(1);
      watcher.stream->Write(request, this);
      collect(1);
    }
    listen();
    hear();
  }

  void listen() {
    for (Watcher& watcher : watchers_) watcher.stream->Read(&watcher.response, this);
  }
  void hear() { collect(watchers_.size()); }

 private:
  struct Watcher {
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncReaderWriter<etcd::WatchRequest, etcd::WatchResponse>> stream;
    etcd::WatchResponse response;
  };

  void collect(std::size_t events) {
    void* tag = nullptr;
    for (bool ok = false; events > 0; --events) {
      if (!queue_.Next(&tag, &ok) || !ok) throw std::runtime_error("a watch broke");
    }
  }

  grpc::CompletionQueue queue_;
  std::deque<etcd::Watch::Stub> stubs_;
  std::deque<Watcher> watchers_;
};

void compare_waiters(Values& values, const std::string& address, const Peers& peers, int per_connection) {
  const int count = scaled(1000);
  EtcdWatchers watchers(peers.etcd_address(), count, per_connection);
  std::deque<Client> clients;
  for (int i = 0; i < count; i += per_connection)
    clients.emplace_back(address).call(get_value, named<v1::GetValueRequest>("value"));
  grpc::CompletionQueue queue;
  std::vector<Samples> samples(2);
  for (int round = 0; round < scaled(20); ++round) {
    auto request = named<v1::GetValueRequest>("value");
    request.set_other_than(values.get().digest());
    std::vector<Client::Call> waits(static_cast<std::size_t>(count));
    for (std::size_t i = 0; i < waits.size(); ++i)
      clients[i / static_cast<std::size_t>(per_connection)].begin(waits[i], get_value, request, queue);
    const auto all_blocked = [&] {
      void* tag = nullptr;
      bool ok = false;
      queue.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + 20ms);  // Drives the connections.
      return status("value").waiters == count;
    };
    if (!test::eventually(all_blocked)) throw std::runtime_error("the waiters did not all block");
    samples[0].push_back(time_of([&] {
      values.set(0);
      for (int i = 0; i < count; ++i) Client::finish_one(queue);
    }));

    const std::int64_t revision = values.etcd_get();
    watchers.listen();
    std::this_thread::sleep_for(20ms);
    samples[1].push_back(time_of([&] {
      values.etcd_set(revision);
      watchers.hear();
    }));
  }
  print_comparison("A change reaches " + std::to_string(count) + " waiters, " +
                       std::to_string(per_connection) + " on a connection",
                   samples, median, median_and_spread);
}

}  // namespace

void time_values(const std::string& address, const Peers& peers) {
  const auto handle =
      remote::Shared<std::int64_t>::create("value", 0, {.address = address, .insecure = true});
  Values values{Client(address), Client(peers.etcd_address())};
  const Caller floor = peers.floor();
  values.etcd_set(0);
  print_heading({"Work (in brackets, convene ÷ that column)", "convene", "Floor, as many calls", "etcd",
                 "Through `convene::remote`"});
  compare_calls("`get`", {[&] { values.get(); }, floor, [&] { values.etcd_get(); },
                          [&] { static_cast<void>(handle.get()); }});
  compare_calls("`update`, which reads and then stores",
                {[&] { values.set(values.get().digest()); }, [&] { floor(), floor(); },
                 [&] { values.etcd_set(values.etcd_get()); },
                 [&] { handle.update([](std::int64_t& value) { ++value; }); }});
  print_heading({"Work", "convene", "etcd's watch"});
  for (const int per_connection : {100, 1}) compare_waiters(values, address, peers, per_connection);
}

}  // namespace convene::bench
