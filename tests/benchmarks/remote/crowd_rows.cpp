#include <convene/v1/wait_group.pb.h>

#include <convene/convene.hpp>
#include <convene/remote.hpp>
#include <deque>
#include <future>
#include <iostream>
#include <thread>

#include "tests/benchmarks/remote/rows.hpp"
#include "tests/support/sync.hpp"

namespace convene::bench {
namespace {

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

// `count` calls at once, a hundred on each connection, whose answers are read but not parsed. Returns how
// many were refused at a limit.
int call_at_once(const std::string& address, const std::string& method, const Message& request, int count) {
  struct RawCall {
    grpc::ClientContext context;
    grpc::ByteBuffer response;
    grpc::Status status;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  };
  const grpc::Slice bytes(request.SerializeAsString());
  grpc::CompletionQueue queue;
  std::deque<grpc::GenericStub> stubs;
  std::deque<RawCall> calls;
  for (int i = 0; i < count; ++i) {
    if (i % 100 == 0) stubs.emplace_back(own_channel(address));
    RawCall& call = calls.emplace_back();
    call.context.set_deadline(std::chrono::system_clock::now() + 2 * test::patience);
    call.reader = stubs.back().PrepareUnaryCall(&call.context, method, {&bytes, 1}, &queue);
    call.reader->StartCall();
    call.reader->Finish(&call.response, &call.status, &call);
  }
  int refused = 0;
  void* tag = nullptr;
  for (bool ok = false; count-- > 0 && queue.Next(&tag, &ok);) {
    RawCall& call = *static_cast<RawCall*>(tag);
    call.response.Clear();
    if (call.status.error_code() == grpc::RESOURCE_EXHAUSTED) {
      ++refused;
    } else if (!call.status.ok() && call.status.error_code() != grpc::ABORTED) {
      throw std::runtime_error(call.status.error_message());
    }
  }
  return refused;
}

// A daemon with one large group, and a bystander that calls on another. That is a process of its own, so that
// the crowd's side of gRPC does not delay it.
class Crowd {
 public:
  // `work` returns a remark for its row.
  void measure(const std::string& what, const std::function<std::string()>& work) {
    test::Program bystander(
        {std::filesystem::read_symlink("/proc/self/exe"), bystander_option, address, other_.name()});
    if (!test::eventually([&] { return !bystander.out().empty(); }))
      throw std::runtime_error(bystander.err());
    std::string remark;
    const double total = time_of([&] { remark = work(); });
    other_.add(1);
    if (bystander.process().wait() != 0) throw std::runtime_error(bystander.err());
    const double slowest = std::stod(bystander.out().substr(bystander.out().find('\n')));
    const double peak = static_cast<double>(status_field(server_.daemon.process().pid(), "VmHWM:")) / 1024;
    print_row({what + remark, duration_text(total), duration_text(slowest), figure(peak) + " MiB"});
  }

  std::future<int> block_waiters(int count) {
    auto waiters = std::async(std::launch::async, [this, count] {
      return call_at_once(address, group_method("Wait"), named<v1::WaitRequest>(group.name()), count);
    });
    if (!test::eventually([&] { return group.status().waiters == count; })) {
      throw std::runtime_error("the waiters did not all block");
    }
    return waiters;
  }

  // In a process of its own.
  test::Child hold_tasks(int count) {
    const test::Handshake holding;
    test::Child holder([&] {
      std::deque<Task> tasks;
      for (int task = 0; task < count; ++task) {
        tasks.push_back(group.start("node-" + std::to_string(task) + ".cluster.example.org/shard"));
      }
      holding.post();
      test::hang();
    });
    holding.wait();
    return holder;
  }

 private:
  Convened server_;
  WaitGroup other_ = WaitGroup::create("other");

 public:
  const std::string address = server_.daemon.tcp_address();
  const WaitGroup group = WaitGroup::create("large");
};

void kill_holder(int tasks) {
  Crowd crowd;
  test::Child holder = crowd.hold_tasks(tasks);
  auto waiters = crowd.block_waiters(1);
  crowd.measure("A process with " + std::to_string(tasks) + " tasks is killed", [&] {
    holder.kill();
    waiters.get();
    return "";
  });
}

void expire_leases(int count) {
  Crowd crowd;
  Client client(crowd.address);
  const std::chrono::seconds ttl(quick ? 1 : 3);
  auto start = named<v1::StartRequest>(crowd.group.name());
  start.mutable_ttl()->set_seconds(ttl.count());
  std::vector<v1::RenewRequest> renewals;
  const auto renew_all = [&] {
    for (const v1::RenewRequest& renewal : renewals) client.call(group_method("Renew"), renewal);
  };
  for (int lease = 0; lease < count; ++lease) {
    if (lease % 15'000 == 0) renewals.emplace_back();
    if (lease % 3000 == 0) renew_all();
    v1::StartResponse started;
    client.call(group_method("Start"), start, &started);
    renewals.back().add_leases(started.lease());
  }
  renew_all();
  auto waiters = crowd.block_waiters(1);
  std::this_thread::sleep_for(ttl - 100ms);
  crowd.measure(std::to_string(count) + " leases run out, and are renewed too late", [&] {
    std::this_thread::sleep_for(100ms);
    renew_all();
    waiters.get();
    return "";
  });
}

void release_waiters(int count) {
  Crowd crowd;
  crowd.group.add(1);
  auto waiters = crowd.block_waiters(count);
  crowd.measure(std::to_string(count) + " remote waits on one group end", [&] {
    crowd.group.done();
    waiters.get();
    return "";
  });
}

void ask_statuses(int callers, int holders) {
  Crowd crowd;
  const test::Child holder = crowd.hold_tasks(holders);
  crowd.measure(std::to_string(callers) + " statuses of " + std::to_string(holders) + " holders at once",
                [&] {
                  const int refused = call_at_once(crowd.address, "/convene.v1.ObjectService/GetObject",
                                                   named<v1::GetObjectRequest>(crowd.group.name()), callers);
                  return " (" + std::to_string(refused) + " refused)";
                });
}

}  // namespace

void run_bystander(const std::string& address, const std::string& group) {
  Client client(address);
  v1::AddResponse response;
  const auto probe = [&] { client.call(group_method("Add"), named<v1::AddRequest>(group), &response); };
  probe();
  std::cout << "calling" << std::endl;
  double slowest = 0;
  for (; response.count() == 0; std::this_thread::sleep_for(1ms)) slowest = std::max(slowest, time_of(probe));
  std::cout << slowest << std::endl;
}

void time_crowds() {
  print_heading({"Remote waiters over groups", "Daemon's threads", "Resident memory", "Share of a core, idle",
                 "All released in"});
  for (const int groups : {1000, 10'000}) hold_waiters(static_cast<std::size_t>(scaled(groups)));
  print_heading({"On one group", "Over in", "Slowest call on another group", "Daemon's peak memory"});
  kill_holder(scaled(60'000));
  expire_leases(scaled(60'000));
  release_waiters(scaled(20'000));
  ask_statuses(scaled(2000), scaled(16'384));
}

}  // namespace convene::bench
