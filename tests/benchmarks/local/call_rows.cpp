// The public calls that no other row times, on small and large objects.

#include <boost/interprocess/sync/named_mutex.hpp>
#include <convene/convene.hpp>
#include <mutex>

#include "tests/benchmarks/local/trial.hpp"
#include "tests/support/process.hpp"

namespace convene::bench {
namespace {

Cost create_open_and_drop_with_boost() {
  namespace ipc = boost::interprocess;
  const std::string name = "convene-bench-" + std::to_string(getpid());
  return run_alone([&] {
    {
      const ipc::named_mutex made(ipc::create_only, name.c_str());
      const ipc::named_mutex opened(ipc::open_only, name.c_str());
    }
    ipc::named_mutex::remove(name.c_str());
  });
}

template <std::size_t size>
void enter_shared_row() {
  enter("lock + unlock, Shared of " + std::to_string(size) + " bytes", "convene", [] {
    using Bytes = std::array<char, size>;
    const auto value = Shared<Bytes>::create("value", *std::make_unique<Bytes>());
    return run_alone([&] { ++value.lock()->front(); });
  });
}

// Times `call` on a group in which that many other processes each hold a task.
template <class Call>
void enter_group_call(const std::string& row, int members, Call call) {
  enter(row + ", " + std::to_string(members) + (members == 1 ? " member" : " members"), "convene", [=] {
    const auto group = WaitGroup::create("group");
    const test::Handshake seated;
    std::vector<test::Child> others;
    others.reserve(static_cast<std::size_t>(members));
    for (int member = 1; member < members; ++member) {
      others.emplace_back([&] {
        const Task task = WaitGroup::open("group").start();
        seated.post();
        test::hang();
      });
    }
    seated.wait(members - 1);
    return run_alone([&] { call(group); });
  });
}

}  // namespace

void enter_call_rows() {
  enter("create, open and drop", "Boost", create_open_and_drop_with_boost);
  enter("create, open and drop", "convene", [] {
    return run_alone([] {
      const auto made = Mutex::create("mutex");
      const auto opened = Mutex::open("mutex");
    });
  });
  enter_shared_row<8>();
  enter_shared_row<4096>();
  enter_shared_row<max_shared_bytes>();

  for (const int members : {1, 400, 4096}) {
    enter_group_call("start + done with a label", members,
                     [](const WaitGroup& group) { group.start("label").done(); });
    enter_group_call("status", members, [](const WaitGroup& group) { static_cast<void>(group.status()); });
    enter_group_call("start + fail + clear_failures", members, [](const WaitGroup& group) {
      group.start().fail("reason");
      group.clear_failures();
    });
  }
  enter_group_call("add + claim + done", 1, [](const WaitGroup& group) {
    group.add(1);
    group.claim().done();
  });
  enter_group_call("failed", 1, [](const WaitGroup& group) { static_cast<void>(group.failed()); });
  enter_group_call("wait at zero", 1, [](const WaitGroup& group) { group.wait(); });
  enter_group_call("go + wait", 1, [](const WaitGroup& group) {
    group.go([] {});
    group.wait();
  });
  enter_group_call("spawn + wait", 1, [](const WaitGroup& group) {
    group.spawn([] {});
    group.wait();
  });
  enter_group_call("exec + wait", 1, [](const WaitGroup& group) {
    group.exec({"true"});
    group.wait();
  });
  enter("try_lock, in vain", "convene", [] {
    const auto mutex = Mutex::create();
    const std::scoped_lock held(mutex);
    return run_alone([&] { static_cast<void>(mutex.try_lock()); });
  });
  enter("signal + broadcast, nobody waits", "convene", [] {
    const auto cond = Cond::create();
    return run_alone([&] {
      cond.signal();
      cond.broadcast();
    });
  });
}

}  // namespace convene::bench
