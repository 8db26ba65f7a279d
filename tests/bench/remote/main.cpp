// Times the daemon's gRPC beside a bare gRPC server, etcd and Redis, which take turns within each row.
// Usage: bench_remote [--quick]. A quick run only shows that the benchmark works.

#include <absl/synchronization/mutex.h>
#include <convene/v1/wait_group.pb.h>

#include <convene/convene.hpp>
#include <convene/remote.hpp>
#include <deque>
#include <future>
#include <iostream>
#include <limits>
#include <map>
#include <thread>

#include "tests/bench/measure.hpp"
#include "tests/bench/remote/servers.hpp"

namespace convene::bench {
namespace {

using namespace std::chrono_literals;
using detail::Clock;
using Samples = std::vector<double>;

bool quick = false;
std::atomic<std::int64_t> requests = 0;

int scaled(int full) { return quick ? std::max(1, full / 100) : full; }

double nanoseconds_since(Clock::time_point start) {
  return static_cast<double>((Clock::now() - start).count());
}

double time_of(const std::function<void()>& call) {
  const auto start = Clock::now();
  call();
  return nanoseconds_since(start);
}

std::string ratio(double ours, double theirs) { return figure(ours / theirs) + "x"; }

template <class Request>
Request named(const std::string& name) {
  Request request;
  request.set_name(name);
  return request;
}

template <class Request>
Request once(const std::string& name) {
  auto request = named<Request>(name);
  request.set_request_id("a-prefix-as-long-as-a-uuid-" + std::to_string(++requests));
  return request;
}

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

void print_comparison(const std::string& work, const std::vector<Samples>& samples,
                      const std::function<double(const Samples&)>& value,
                      const std::function<std::string(const Samples&)>& text) {
  std::vector<std::string> cells{work, text(samples[0])};
  for (std::size_t i = 1; i < samples.size(); ++i) {
    cells.push_back(text(samples[i]) + " (" + ratio(value(samples[0]), value(samples[i])) + ")");
  }
  print_row(cells);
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

void time_every_rpc(const std::string& address) {
  Client client(address);
  std::vector<std::string> order;
  std::map<std::string, Samples> samples;
  const auto time = [&](const std::string& method, const Message& request, Message* response = nullptr,
                        const std::string& size = {}) {
    const std::string path = method.find("Object") == std::string::npos
                                 ? group_method(method)
                                 : "/convene.v1.ObjectService/" + method;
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

long status_field(pid_t process, const std::string& key) {
  const std::string status = test::read_file("/proc/" + std::to_string(process) + "/status");
  return std::stol(status.substr(status.find(key) + key.size()));
}

double share_of_a_core(pid_t process, Clock::duration period) {
  const auto used = [process] {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &time) != 0) {
      throw std::runtime_error("the daemon's CPU time cannot be read");
    }
    return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
  };
  const auto start = Clock::now();
  const double before = used();
  std::this_thread::sleep_for(period);
  return (used() - before) / nanoseconds_since(start);
}

// Ten waiters on each group, and a hundred on each connection.
void hold_waiters(std::size_t group_count) {
  Convened server;
  const pid_t daemon = server.daemon.process().pid();
  const std::string& address = server.daemon.tcp_address();
  std::vector<WaitGroup> groups;
  groups.reserve(group_count);
  for (std::size_t i = 0; i < group_count; ++i) groups.push_back(WaitGroup::create({}, 1));
  grpc::CompletionQueue queue;
  std::deque<Client> clients;
  std::vector<Client::Call> waits(10 * group_count);
  // The thread that collects the answers also drives the connections.
  auto collector = std::async(std::launch::async, [&] {
    for (std::size_t i = 0; i < waits.size(); ++i) {
      if (i % 100 == 0) clients.emplace_back(address);
      clients.back().begin(waits[i], group_method("Wait"),
                           once<v1::WaitRequest>(groups[i % group_count].name()), queue);
    }
    for (std::size_t i = 0; i < waits.size(); ++i) Client::finish_one(queue);
  });
  for (const WaitGroup& group : groups) {
    const auto all_blocked = [&] {
      return remote::status(group.name(), {.address = address, .insecure = true}).waiters == 10;
    };
    if (!test::eventually(all_blocked)) throw std::runtime_error("the waiters did not all block");
  }
  const double idle = share_of_a_core(daemon, 50ms * scaled(100));
  const long threads = status_field(daemon, "Threads:");
  const double mebibytes = static_cast<double>(status_field(daemon, "VmRSS:")) / 1024;
  const double release = time_of([&] {
    for (const WaitGroup& group : groups) group.done();
    collector.get();
  });
  print_row({std::to_string(waits.size()) + " over " + std::to_string(group_count), std::to_string(threads),
             figure(mebibytes) + " MiB", figure(100 * idle) + "%", duration_text(release)});
}

void run_all() {
  // As in convened. The floor inherits it, and the clients leave more of the time to the servers.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  {
    const Peers peers;
    const Convened server;
    const std::string& address = server.daemon.tcp_address();
    compare_done(address, peers);
    time_release(address, peers.floor());
    time_every_rpc(address);
  }
  print_heading({"Remote waiters over groups", "Daemon's threads", "Resident memory", "Share of a core, idle",
                 "All released in"});
  for (const int groups : {100, 1000}) hold_waiters(static_cast<std::size_t>(scaled(groups)));
}

}  // namespace
}  // namespace convene::bench

int main(int argc, char** argv) try {
  convene::bench::quick = argc == 2 && std::string_view(argv[1]) == "--quick";
  if (argc > 1 && !convene::bench::quick) throw std::runtime_error("usage: bench_remote [--quick]");
  convene::bench::run_all();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
