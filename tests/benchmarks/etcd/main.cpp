// `Done` through `convened --etcd`, beside a counter kept directly on the same three-member cluster. The
// members sync their logs to the disk that holds $TMPDIR, and everybody talks to the leader over loopback
// TCP.

#include <convene/v1/object.grpc.pb.h>
#include <convene/v1/wait_group.grpc.pb.h>

#include <atomic>
#include <cmath>
#include <future>
#include <iostream>
#include <thread>

#include "tests/benchmarks/measure.hpp"
#include "tests/etcd/cluster.hpp"

namespace convene::bench {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::int64_t first_count = 1'000'000'000;

/// Takes one off a counter, over a connection of its own. It may give up once a stop is requested.
using Decrement = std::function<void(const std::stop_token&)>;

struct Contender {
  std::string name;
  std::function<Decrement(int client)> connect;
  std::vector<double> latencies{};
  std::vector<double> rates{};
};

double nanoseconds_since(Clock::time_point start) {
  return static_cast<double>((Clock::now() - start) / 1ns);
}

template <class Stub, class Request, class Response>
Response call(Stub& stub, grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
              const Request& request) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + test::patience);
  Response response;
  const grpc::Status status = (stub.*method)(&context, request, &response);
  if (!status.ok()) throw std::runtime_error("a call failed: " + status.error_message());
  return response;
}

// The quickest such loop: it remembers the last value, and a swap that fails returns the new one.
Decrement swap_directly(const std::string& endpoint) {
  using Kv = etcdserverpb::KV::Stub;
  return [stub = std::make_shared<Kv>(test::own_channel(endpoint)), count = first_count,
          revision = std::int64_t{0}](const std::stop_token& stop) mutable {
    while (!stop.stop_requested()) {
      etcdserverpb::TxnRequest swap;
      etcdserverpb::Compare& unchanged = *swap.add_compare();
      unchanged.set_key("counter");
      unchanged.set_target(etcdserverpb::Compare::MOD);
      unchanged.set_mod_revision(revision);
      etcdserverpb::PutRequest& put = *swap.add_success()->mutable_request_put();
      put.set_key("counter");
      put.set_value(std::to_string(count - 1));
      swap.add_failure()->mutable_request_range()->set_key("counter");
      const etcdserverpb::TxnResponse response = call(*stub, &Kv::Txn, swap);
      if (response.succeeded()) {
        --count;
        revision = response.header().revision();
        return;
      }
      const etcdserverpb::KeyValue& now = response.responses(0).response_range().kvs(0);
      count = std::stoll(now.value());
      revision = now.mod_revision();
    }
  };
}

using Groups = v1::WaitGroupService::Stub;

void create(Groups& stub, const std::string& name, std::int64_t count) {
  v1::CreateRequest request;
  request.set_name(name);
  request.set_count(count);
  call(stub, &Groups::Create, request);
}

Decrement done_through(const test::EtcdDaemon& daemon, const std::string& name, bool with_id) {
  static std::atomic<std::int64_t> ids = 0;
  return [stub = std::make_shared<Groups>(test::own_channel(daemon.daemon.tcp_address())), name,
          with_id](const std::stop_token&) {
    v1::DoneRequest request;
    request.set_name(name);
    if (with_id) request.set_request_id(std::to_string(++ids));
    call(*stub, &Groups::Done, request);
  };
}

// The contenders take turns, so that a slow spell of the disk hits them all.
void measure_latency(std::vector<Contender>& contenders, Clock::duration length) {
  constexpr int calls_per_turn = 20;
  std::vector<Decrement> clients;
  clients.reserve(contenders.size());
  for (const Contender& contender : contenders) clients.push_back(contender.connect(0));
  for (const Clock::time_point end = Clock::now() + length; Clock::now() < end;) {
    for (std::size_t each = 0; each < contenders.size(); ++each) {
      clients[each]({});
      for (int i = 0; i < calls_per_turn; ++i) {
        const Clock::time_point start = Clock::now();
        clients[each]({});
        contenders[each].latencies.push_back(nanoseconds_since(start));
      }
    }
  }
}

double calls_per_second(const Contender& contender, int clients, Clock::duration length) {
  std::atomic<std::int64_t> calls = 0;
  std::stop_source stop;
  std::vector<std::future<void>> threads;
  threads.reserve(static_cast<std::size_t>(clients));
  for (int client = 0; client < clients; ++client) {
    threads.push_back(std::async(std::launch::async, [&, decrement = contender.connect(client)] {
      for (; !stop.stop_requested(); ++calls) decrement(stop.get_token());
    }));
  }
  std::this_thread::sleep_for(length / 4);
  const std::int64_t before = calls;
  const Clock::time_point start = Clock::now();
  std::this_thread::sleep_for(length);
  const double rate = static_cast<double>(calls - before) * 1e9 / nanoseconds_since(start);
  stop.request_stop();
  for (auto& thread : threads) thread.get();
  return rate;
}

void measure_waiters(const test::Cluster& cluster, const std::array<const test::EtcdDaemon*, 2>& daemons,
                     int waiters_each) {
  struct Waiter {
    grpc::ClientContext context;
    v1::WaitResponse response;
    grpc::Status status;
  };
  const auto watches = [&] {
    double total = 0;
    for (std::size_t member = 0; member < 3; ++member) {
      total += cluster.metric(member, "etcd_debugging_mvcc_watcher_total");
    }
    return total;
  };
  const double watches_before = watches();
  std::array stubs{Groups(test::own_channel(daemons[0]->daemon.tcp_address())),
                   Groups(test::own_channel(daemons[1]->daemon.tcp_address()))};
  create(stubs[0], "waited", 1);
  const Decrement last_done = done_through(*daemons[0], "waited", true);

  grpc::CompletionQueue queue;
  std::deque<Waiter> waiters;
  v1::WaitRequest wait;
  wait.set_name("waited");
  for (Groups& stub : stubs) {
    for (int i = 0; i < waiters_each; ++i) {
      Waiter& waiter = waiters.emplace_back();
      waiter.context.set_deadline(std::chrono::system_clock::now() + 2 * test::patience);
      wait.set_request_id("wait " + std::to_string(waiters.size()));
      stub.AsyncWait(&waiter.context, wait, &queue)->Finish(&waiter.response, &waiter.status, &waiter);
    }
  }
  v1::ObjectService::Stub objects(test::own_channel(daemons[0]->daemon.tcp_address()));
  v1::GetObjectRequest look;
  look.set_name("waited");
  const bool blocked = test::eventually([&] {
    return call(objects, &v1::ObjectService::Stub::GetObject, look).waiters() == std::ssize(waiters) &&
           watches() >= watches_before + 2;
  });
  const double new_watches = watches() - watches_before;

  const Clock::time_point start = Clock::now();
  last_done({});
  bool released = blocked;
  for (std::size_t i = 0; i < waiters.size(); ++i) {
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    released = released && static_cast<Waiter*>(tag)->status.ok();
  }
  if (!released) throw std::runtime_error("a wait failed");
  const double release_time = nanoseconds_since(start);
  print_heading({"Waiters on one group", "Watches for them in etcd", "Last `Done` to the last return"});
  print_row({std::to_string(waiters_each) + " in each of 2 daemons", std::to_string(std::lround(new_watches)),
             duration_text(release_time)});
}

void run(bool quick) {
  const test::Cluster cluster({.parent = std::filesystem::temp_directory_path()});
  const std::size_t leader = cluster.leader();
  const std::vector<std::string> listen{"--listen", "127.0.0.1:0", "--insecure"};
  const test::EtcdDaemon first(cluster.endpoints(leader), listen);
  const test::EtcdDaemon second(cluster.endpoints(leader), listen);
  Groups groups(test::own_channel(first.daemon.tcp_address()));
  create(groups, "counter", first_count);

  std::vector<Contender> contenders{
      {"Compare-and-swap loop on etcd", [&](int) { return swap_directly(cluster.endpoint(leader)); }},
      {"`Done`", [&](int) { return done_through(first, "counter", false); }},
      {"`Done` with a request id", [&](int) { return done_through(first, "counter", true); }},
      {"The same, clients split over 2 daemons",
       [&](int client) { return done_through(client % 2 == 0 ? first : second, "counter", true); }}};
  const int clients = quick ? 4 : 64;
  measure_latency(contenders, quick ? 100ms : 10s);
  for (int repetition = 0; repetition < (quick ? 1 : 3); ++repetition) {
    for (Contender& each : contenders)
      each.rates.push_back(calls_per_second(each, clients, quick ? 100ms : 1500ms));
  }

  print_heading({"Taking one off", "1 client: median", "p99", "Against the loop",
                 std::to_string(clients) + " clients: calls a second", "Against the loop"});
  const Contender& loop = contenders.front();
  for (const Contender& each : contenders) {
    print_row({each.name, median_and_spread(each.latencies), duration_text(percentile(each.latencies, 0.99)),
               figure(median(each.latencies) / median(loop.latencies)) + "x the time",
               figure(median(each.rates)), figure(median(each.rates) / median(loop.rates)) + "x the rate"});
  }
  measure_waiters(cluster, {&first, &second}, quick ? 10 : 1000);
}

}  // namespace
}  // namespace convene::bench

int main(int argc, char** argv) try {
  const bool quick = argc == 2 && std::string_view(argv[1]) == "--quick";
  if (argc > 1 && !quick) throw std::invalid_argument("the only option is --quick");
  convene::bench::run(quick);
} catch (const std::exception& error) {
  std::cerr << "bench_etcd: " << error.what() << '\n';
  return EXIT_FAILURE;
}
