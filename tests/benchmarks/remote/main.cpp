// Times the daemon's gRPC beside a bare gRPC server, etcd and Redis, which take turns within each row.
// Usage: bench_remote [--quick] [calls] [values] [crowds]. A quick run only shows that the benchmark works.

#include <absl/synchronization/mutex.h>
#include <convene/v1/barrier.pb.h>
#include <convene/v1/semaphore.pb.h>
#include <convene/v1/wait_group.pb.h>

#include <barrier>
#include <convene/convene.hpp>
#include <convene/remote.hpp>
#include <future>
#include <iostream>
#include <limits>
#include <map>
#include <set>
#include <thread>

#include "tests/benchmarks/remote/rows.hpp"

namespace convene::bench {
namespace {

struct Contestant {
  std::string name;
  std::function<Caller()> connect;
};

// The first is compared with each of the others.
using Contestants = std::vector<Contestant>;

std::vector<Caller> connect_all(const Contestants& contestants) {
  std::vector<Caller> callers;
  for (const Contestant& contestant : contestants) {
    callers.push_back(contestant.connect());
    for (int i = 0; i < 3; ++i) callers.back()();
  }
  return callers;
}

void print_times(const std::string& work, const std::string& tail, const std::vector<Samples>& samples) {
  const auto p99 = [](const Samples& each) { return percentile(each, 0.99); };
  print_comparison(work + ", median", samples, median, median_and_spread);
  print_comparison(work + ", " + tail, samples, p99,
                   [&](const Samples& each) { return duration_text(p99(each)); });
}

void compare_latency(const Contestants& contestants) {
  const std::vector<Caller> callers = connect_all(contestants);
  std::vector<Samples> busy(callers.size());
  for (int round = 0; round < scaled(60); ++round) {
    for (std::size_t i = 0; i < callers.size(); ++i) {
      for (int call = 0; call < 100; ++call) busy[i].push_back(time_of(callers[i]));
    }
  }
  print_times("One client", "p99", busy);

  // Each server idles for a whole round, and this process for its share of it.
  const auto pause = 11ms * scaled(100) / callers.size();
  std::vector<Samples> idle(callers.size());
  for (int round = 0; round < scaled(30); ++round) {
    for (std::size_t i = 0; i < callers.size(); ++i) {
      std::this_thread::sleep_for(pause);
      idle[i].push_back(time_of(callers[i]));
    }
  }
  print_times("First call after an idle second", "worst of " + std::to_string(idle[0].size()), idle);
}

// Every client has one call in flight until `end`. Returns how many were made.
using Driver = double (*)(const std::vector<Caller>& clients, Clock::time_point end);

// Leaves the most time to the server.
double drive_from_one_thread(const std::vector<Caller>& clients, Clock::time_point end) {
  std::size_t calls = clients.size();
  for (const Caller& client : clients) client.send();
  for (; Clock::now() < end; calls += clients.size()) {
    for (const Caller& client : clients) {
      client.receive();
      client.send();
    }
  }
  for (const Caller& client : clients) client.receive();
  return static_cast<double>(calls);
}

double drive_from_threads(const std::vector<Caller>& clients, Clock::time_point end) {
  std::vector<std::future<double>> counts;
  counts.reserve(clients.size());
  for (const Caller& client : clients) {
    counts.push_back(
        std::async(std::launch::async, [&client, end] { return drive_from_one_thread({client}, end); }));
  }
  double calls = 0;
  for (auto& count : counts) calls += count.get();
  return calls;
}

void compare_throughput(const std::string& how, const Contestants& contestants, Driver drive) {
  std::vector<std::vector<Caller>> clients;
  for (const Contestant& contestant : contestants) {
    clients.push_back(connect_all(Contestants(64, contestant)));
  }
  std::vector<Samples> rates(clients.size());
  for (int round = 0; round < scaled(5); ++round) {
    for (std::size_t i = 0; i < clients.size(); ++i) {
      const auto start = Clock::now();
      const double calls = drive(clients[i], start + 4ms * scaled(100));
      rates[i].push_back(calls / nanoseconds_since(start) * 1e9);
    }
  }
  print_comparison("Calls a second from 64 clients, " + how, rates, median, [](const Samples& each) {
    return figure(median(each)) + " ±" + std::to_string(static_cast<int>(100 * spread(each))) + "%";
  });
}

void compare_done(const std::string& address, const Peers& peers) {
  const auto group = WaitGroup::create("counter", std::numeric_limits<std::int32_t>::max());
  const auto by_stub = [&] {
    return grpc_caller(address, group_method("Done"),
                       [request = std::make_shared<v1::DoneRequest>()]() -> const Message& {
                         return *request = once<v1::DoneRequest>("counter");
                       });
  };
  // Options that differ get connections of their own.
  auto by_library = [&, ttl = Clock::duration(10s)]() mutable {
    const auto handle = std::make_shared<remote::WaitGroup>(
        remote::WaitGroup::open("counter", {.address = address, .insecure = true, .ttl = ++ttl}));
    return Caller{[] {}, [handle] { handle->done(); }};
  };
  const Contestants contestants{{"`Done` with a request id", by_stub},
                                {"Floor", [&] { return peers.floor(); }},
                                {"etcd put", [&] { return peers.etcd(); }},
                                {"Redis DECR", [&] { return peers.redis(); }},
                                {"`Done` through `convene::remote`", std::ref(by_library)}};
  std::vector<std::string> heading{"Work (in brackets, `Done` ÷ that column)"};
  for (const Contestant& contestant : contestants) heading.push_back(contestant.name);
  print_heading(heading);
  compare_latency(contestants);
  // The library's calls block, so one thread cannot keep 64 in flight: its cell stays empty.
  compare_throughput("on one thread", {contestants.begin(), contestants.end() - 1}, drive_from_one_thread);
  compare_throughput("a thread each", contestants, drive_from_threads);
}

void time_release(const std::string& address, const Caller& floor) {
  const auto group = WaitGroup::create("release");
  const auto handle = remote::WaitGroup::open("release", {.address = address, .insecure = true});
  Samples released;
  Samples paused;
  Samples busy;
  for (int round = 0; round < scaled(500); ++round) {
    group.add(1);
    auto waiter = std::async(std::launch::async, [&] {
      handle.wait();
      return Clock::now();
    });
    if (!test::eventually([&] { return group.status().waiters == 1; })) throw std::runtime_error("no waiter");
    std::this_thread::sleep_for(1ms);
    const auto start = Clock::now();
    group.done();
    released.push_back(static_cast<double>((waiter.get() - start).count()));
    std::this_thread::sleep_for(1ms);
    paused.push_back(time_of(floor));
    for (int call = 0; call < 5; ++call) busy.push_back(time_of(floor));
  }
  print_heading({"Work", "convene", "Floor, back to back", "Floor, after the same 1 ms pause"});
  print_times("Last local `done` to a remote waiter's return", "p99", {released, busy, paused});
}

std::string path_of(const std::string& method) {
  for (const char* name :
       {"convene.v1.ObjectService", "convene.v1.BarrierService", "convene.v1.SemaphoreService"}) {
    const auto* service = google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(name);
    if (service->FindMethodByName(method) != nullptr)
      return std::string("/").append(name).append("/").append(method);
  }
  return group_method(method);
}

void time_every_rpc(const std::string& address) {
  Client client(address);
  std::vector<std::string> order;
  std::map<std::string, Samples> samples;
  const auto time = [&](const std::string& method, const Message& request, Message* response = nullptr,
                        const std::string& size = {}) {
    const std::string path = path_of(method);
    const std::string row = '`' + method + '`' + size;
    if (!samples.contains(row)) order.push_back(row);
    samples[row].push_back(time_of([&] { client.call(path, request, response); }));
  };

  std::vector<WaitGroup> listed;
  listed.reserve(100);
  for (int i = 0; i < 100; ++i) listed.push_back(WaitGroup::create(std::to_string(i)));
  const auto crowded = WaitGroup::create("crowded");
  v1::RenewRequest renew_many;
  v1::StartResponse task;
  for (int i = 0; i < 1000; ++i) {
    auto start = named<v1::StartRequest>("crowded");
    start.mutable_ttl()->set_seconds(3600);
    client.call(group_method("Start"), start, &task);
    renew_many.add_leases(task.lease());
  }

  for (int round = 0; round < scaled(500); ++round) {
    const std::string name = "round " + std::to_string(round);
    const auto finish = [&](const std::string& error) {
      v1::FinishRequest request;
      request.set_lease(task.lease());
      request.set_error(error);
      time("Finish", request);
    };
    time("Create", once<v1::CreateRequest>(name));
    for (const char* use : {", a group's first", ""}) {
      auto add = once<v1::AddRequest>(name);
      add.set_delta(1);
      time("Add", add, nullptr, use);
    }
    time("Done", once<v1::DoneRequest>(name));
    time("Start", once<v1::StartRequest>(name), &task, ", a group's first");
    finish({});
    time("Start", once<v1::StartRequest>(name), &task);
    v1::RenewRequest renew;
    renew.add_leases(task.lease());
    time("Renew", renew);
    time("GetObject", named<v1::GetObjectRequest>(name));
    finish({});
    time("Claim", once<v1::ClaimRequest>(name), &task);
    finish("why");
    time("ClearFailures", once<v1::ClearFailuresRequest>(name));
    time("Wait", once<v1::WaitRequest>(name), nullptr, ", at zero");
    auto expect = once<v1::ExpectRequest>(name);
    expect.set_label("member");
    time("Expect", expect);
    time("RemoveObject", once<v1::RemoveObjectRequest>(name));

    auto barrier = once<v1::CreateBarrierRequest>(name);
    barrier.set_parties(1);
    time("CreateBarrier", barrier);
    v1::JoinResponse member;
    time("Join", once<v1::JoinRequest>(name), &member);
    v1::ArriveRequest arrive;
    arrive.set_lease(member.lease());
    time("Arrive", arrive, nullptr, ", alone");
    v1::ArriveAndDropRequest drop;
    drop.set_lease(member.lease());
    time("ArriveAndDrop", drop);
    time("RemoveObject", once<v1::RemoveObjectRequest>(name));

    auto semaphore = once<v1::CreateSemaphoreRequest>(name);
    semaphore.set_slots(1);
    time("CreateSemaphore", semaphore);
    time("Acquire", once<v1::AcquireRequest>(name));
    time("RemoveObject", once<v1::RemoveObjectRequest>(name));
    if (round % 10 != 0) continue;
    time("Renew", renew_many, nullptr, ", 1,000 leases");
    time("GetObject", named<v1::GetObjectRequest>("crowded"), nullptr, ", 1,000 holders");
    time("ListObjects", v1::ListObjectsRequest(), nullptr, ", 100 groups");
  }
  print_heading({"Call", "Median", "p99"});
  for (const std::string& row : order) {
    print_row({row, median_and_spread(samples[row]), duration_text(percentile(samples[row], 0.99))});
  }
}

void compare_barrier(const std::string& address, const Peers& peers) {
  constexpr int parties = 8;
  const auto barrier = Barrier::create("step", parties);
  std::vector<Caller> members;
  std::vector<Caller> floors;
  for (int member = 0; member < parties; ++member) {
    auto join = named<v1::JoinRequest>("step");
    join.mutable_ttl()->set_seconds(3600);
    v1::JoinResponse joined;
    Client(address).call("/convene.v1.BarrierService/Join", join, &joined);
    const auto arrive = std::make_shared<v1::ArriveRequest>();
    arrive->set_lease(joined.lease());
    arrive->set_phase(-1);
    members.push_back(grpc_caller(address, "/convene.v1.BarrierService/Arrive", [arrive]() -> const Message& {
      arrive->set_phase(arrive->phase() + 1);
      return *arrive;
    }));
    floors.push_back(peers.floor());
  }
  // A thread each, since a connection makes progress only while its caller receives.
  const auto time_phase = [](const std::vector<Caller>& callers) {
    const int phases = scaled(200);
    std::barrier start(parties + 1);
    std::vector<std::future<void>> threads;
    threads.reserve(callers.size());
    for (const Caller& caller : callers) {
      threads.push_back(std::async(std::launch::async, [&] {
        start.arrive_and_wait();
        for (int phase = 0; phase < phases; ++phase) caller();
      }));
    }
    return time_of([&] {
             start.arrive_and_wait();
             for (auto& thread : threads) thread.get();
           }) /
           phases;
  };
  std::vector<Samples> samples(2);
  for (int round = 0; round < scaled(15); ++round) {
    samples[0].push_back(time_phase(members));
    samples[1].push_back(time_phase(floors));
  }
  print_heading({"Work", "convene", "Floor, 8 calls at once"});
  print_comparison("One phase of 8 remote barrier members", samples, median, median_and_spread);
}

void time_calls(bool of_groups, bool of_values) {
  const Peers peers;
  const Convened server;
  const std::string& address = server.daemon.tcp_address();
  if (of_values) time_values(address, peers);
  if (!of_groups) return;
  compare_done(address, peers);
  time_release(address, peers.floor());
  time_every_rpc(address);
  compare_barrier(address, peers);
}

}  // namespace
}  // namespace convene::bench

int main(int argc, char** argv) try {
  if (argc == 4 && std::string_view(argv[1]) == convene::bench::bystander_option) {
    convene::bench::run_bystander(argv[2], argv[3]);
    return 0;
  }
  std::set<std::string_view> words(argv + 1, argv + argc);
  convene::bench::quick = words.erase("--quick") != 0;
  if (words.empty()) words = {"calls", "values", "crowds"};
  const bool calls = words.erase("calls") != 0;
  const bool values = words.erase("values") != 0;
  const bool crowds = words.erase("crowds") != 0;
  if (!words.empty()) throw std::runtime_error("usage: bench_remote [--quick] [calls] [values] [crowds]");
  // As in convened. The floor inherits it, and the clients leave more of the time to the servers.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  if (calls || values) convene::bench::time_calls(calls, values);
  if (crowds) convene::bench::time_crowds();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
