#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <fstream>
#include <map>
#include <random>
#include <thread>

#include "tests/daemon/fixture.hpp"

namespace convene::test {
namespace {

using DaemonCrashes = Served;

// Repeats a call until a daemon answers it. `lives` counts the daemons that have come up.
class Persistent {
 public:
  Persistent(std::string address, const std::atomic<int>& lives)
      : address_(std::move(address)), lives_(lives) {}

  template <class Method>
  auto call(Method method, const std::string& request) {
    for (;;) {
      auto answer = (client_.*method)(request);
      if (answer.status.error_code() != grpc::UNAVAILABLE || !eventually([&] { return lives_ > life_; })) {
        EXPECT_VERDICT("OK", answer) << answer.status.error_message();
        return answer;
      }
      life_ = lives_;
      client_ = Client(address_);
    }
  }

 private:
  std::string address_;
  const std::atomic<int>& lives_;
  int life_ = lives_;
  Client client_{address_};
};

TEST_F(DaemonCrashes, ClientsThatRetryThroughTwoHundredKillsLeaveTheExactCount) {
  constexpr int clients = 6;
  client.create("name: 'g' count: 1");
  std::atomic<std::int64_t> rounds = 0;
  std::atomic<std::int64_t> calls = 0;
  std::atomic<int> lives = 1;
  std::vector<std::jthread> threads;
  threads.reserve(clients);
  for (int number = 0; number < clients; ++number) {
    threads.emplace_back([&, number, address = daemon.address()](const std::stop_token& stop) {
      Persistent own(address, lives);
      int sequence = 0;
      const auto once = [&](auto method, const std::string& request, bool with_id = true) {
        const std::string id = field("request_id", std::to_string(number) + '-' + std::to_string(++sequence));
        auto answer = own.call(method, with_id ? request + id : request);
        ++calls;
        return answer;
      };
      for (; !stop.stop_requested() && !HasFailure(); ++rounds) {
        once(&Client::add, "name: 'g' delta: 3");
        once(&Client::done, "name: 'g'");
        for (const auto& lease : {once(&Client::claim, "name: 'g' ttl { seconds: 600 }")->lease(),
                                  once(&Client::start, "name: 'g' ttl { seconds: 600 }")->lease()}) {
          once(&Client::finish, field("lease", lease), false);
        }
        once(&Client::remove, field("name", once(&Client::create, "")->name()));
      }
    });
  }
  std::mt19937 random(1);
  for (int kill = 0; kill < 200 && !HasFailure(); ++kill) {
    const std::int64_t enough = calls + 1 + static_cast<std::int64_t>(random() % 20);
    ASSERT_TRUE(eventually([&] { return calls >= enough; }));
    daemon.restart();
    ++lives;
  }
  threads.clear();
  const Status end = status("g");
  EXPECT_EQ(end.count, 1 + rounds);
  EXPECT_EQ(end.unclaimed, end.count);
  EXPECT_EQ(end.failure_count, 0);
  EXPECT_THAT(directory.files(), testing::ElementsAre("g"));
}

// Steps the thread that serves calls, one instruction at a time. A kill matters only for what it leaves in
// the directory. So the test copies that after each instruction that changed it, and starts a daemon on each
// copy.
class DaemonSteps : public Served {
 protected:
  struct Case {
    std::function<void()> prepare;
    std::function<grpc::Status()> call;
    std::function<void()> check;
    /// Runs between the kill and the restart, and returns the verdicts that the repeat may get.
    std::function<std::vector<std::string>()> meanwhile = [] { return std::vector<std::string>{"OK"}; };
  };

  void kill_at_every_step(const Case& each, int least_changes = 5) {
#ifdef CONVENE_SANITIZED
    GTEST_SKIP() << "most instructions of this build are the sanitizer's";
#endif
    client.create("name: 'g' count: 5");
    each.prepare();
    if (!seize()) GTEST_SKIP() << "needs ptrace";
    auto first = std::async(std::launch::async, each.call);
    const std::vector<Files> states = step_through(first);
    daemon.process().signal(SIGKILL);
    EXPECT_EQ(verdict(first.get()), "OK");
    EXPECT_GT(std::ssize(states), least_changes);
    for (std::size_t change = 0; change < states.size() && !HasFailure(); ++change) {
      SCOPED_TRACE("killed after change " + std::to_string(change));
      daemon.kill();
      restore(states[change]);
      const std::vector<std::string> allowed = each.meanwhile();
      restart();
      EXPECT_THAT(verdict(each.call()), testing::AnyOfArray(allowed));
      each.check();
    }
  }

  static void expect_counts(std::int64_t count, std::int64_t unclaimed, std::int64_t failures = 0) {
    const Status now = status("g");
    EXPECT_EQ(std::tuple(now.count, now.unclaimed, now.failure_count),
              std::tuple(count, unclaimed, failures));
  }

  std::string lease;

 private:
  // The start and the size of each. These calls touch nothing beyond the start.
  using Files = std::map<std::filesystem::path, std::pair<std::string, std::uintmax_t>>;

  [[nodiscard]] Files copy_files() const {
    Files files;
    for (const auto& file : std::filesystem::directory_iterator(directory.path())) {
      if (!file.is_regular_file()) continue;
      std::string start(128 << 10, '\0');
      std::ifstream(file.path()).read(start.data(), std::ssize(start));
      files[file.path()] = {start, file.file_size()};
    }
    return files;
  }

  void restore(const Files& files) const {
    for (const auto& file : std::filesystem::directory_iterator(directory.path()))
      std::filesystem::remove(file);
    for (const auto& [path, file] : files) {
      write_file(path, file.first);
      std::filesystem::resize_file(path, file.second);
    }
  }

  bool resume(__ptrace_request how) {
    int state = 0;
    const pid_t pid = daemon.process().pid();
    return ptrace(how, pid, nullptr, nullptr) == 0 && waitpid(pid, &state, 0) == pid;
  }

  bool seize() {
    return ptrace(PTRACE_SEIZE, daemon.process().pid(), nullptr, PTRACE_O_TRACESYSGOOD) == 0 &&
           resume(PTRACE_INTERRUPT);
  }

  // The names, and the pages that these calls can touch.
  [[nodiscard]] std::string stored(int group, int receipts) const {
    constexpr std::size_t page = 4096;
    std::string bytes(3 * page, '\0');
    struct stat names {};
    stat(directory.path().c_str(), &names);
    const bool readable = pread(group, bytes.data(), page, 0) >= 0 &&
                          pread(receipts, &bytes[page], page, 0) >= 0 &&
                          pread(receipts, &bytes[2 * page], page, 64 << 10) >= 0;
    return readable ? bytes + std::to_string(names.st_size) : "";
  }

  [[nodiscard]] bool is_about_to_look_at_an_object() {
    const pid_t pid = daemon.process().pid();
    __ptrace_syscall_info call{};
    ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof call, &call);
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY ||
        (call.entry.nr != SYS_newfstatat && call.entry.nr != SYS_openat))
      return false;
    const std::string prefix = directory.path().string() + '/';
    std::string path(prefix.size() + 1, '\0');
    std::ifstream memory("/proc/" + std::to_string(pid) + "/mem");
    memory.seekg(static_cast<std::streamoff>(call.entry.args[1])).read(path.data(), std::ssize(path));
    return path.starts_with(prefix) && path.back() != '.';
  }

  // Every state of the directory until the answer comes.
  std::vector<Files> step_through(const std::future<grpc::Status>& answer) {
    const auto answered = [&] { return answer.wait_for(0s) == std::future_status::ready; };
    // Every call looks at its file before it changes anything.
    while (!is_about_to_look_at_an_object() && !answered() && resume(PTRACE_SYSCALL)) {
    }
    const int group = open((directory / "g").c_str(), O_RDONLY | O_CLOEXEC);
    const int receipts = open((directory / ".convened.receipts").c_str(), O_RDONLY | O_CLOEXEC);
    std::vector<Files> states;
    for (std::string before; !answered() && states.size() < 500 && resume(PTRACE_SINGLESTEP);) {
      std::string after = stored(group, receipts);
      if (after != before) states.push_back(copy_files());
      before = std::move(after);
    }
    close(group);
    close(receipts);
    return states;
  }
};

TEST_F(DaemonSteps, DoneTakesEffectOnce) {
  kill_at_every_step(
      {[] {}, [&] { return client.done("name: 'g' request_id: 'id'").status; }, [] { expect_counts(4, 4); }});
}

TEST_F(DaemonSteps, CreateWithAPickedNameMakesOneGroup) {
  kill_at_every_step({[] {}, [&] { return client.create("request_id: 'id'").status; },
                      [&] {
                        EXPECT_THAT(directory.files(),
                                    testing::ElementsAre(client.create("request_id: 'id'")->name(), "g"));
                      }});
}

TEST_F(DaemonSteps, ClaimMakesOneLeaseThatWorks) {
  const auto claim = [&] { return client.claim("name: 'g' request_id: 'id' ttl { seconds: 600 }"); };
  kill_at_every_step({[&] { client.finish(field("lease", client.start("name: 'g'")->lease())); },
                      [&] { return claim().status; },
                      [&] {
                        expect_counts(5, 4);
                        EXPECT_VERDICT("OK", client.finish(field("lease", claim()->lease())));
                      }});
}

TEST_F(DaemonSteps, FinishRecordsOneFailure) {
  kill_at_every_step({[&] { lease = client.claim("name: 'g' ttl { seconds: 600 }")->lease(); },
                      [&] { return client.finish(field("lease", lease) + "error: 'broke'").status; },
                      [] { expect_counts(4, 4, 1); }});
}

TEST_F(DaemonSteps, AFinishThatCountedIsNotCalledLostThoughItsGroupHasGone) {
  kill_at_every_step({[&] { lease = client.claim("name: 'g' ttl { seconds: 600 }")->lease(); },
                      [&] { return client.finish(field("lease", lease)).status; }, [] {},
                      [] {
                        const bool counted = status("g").count == 4;
                        remove("g");
                        return std::vector<std::string>{counted ? "OK" : "lease_expired", "removed"};
                      }});
}

TEST_F(DaemonSteps, AnArrivalCountsOnce) {
  std::string other;
  kill_at_every_step({[&] {
                        remove("g");
                        client.create_barrier("name: 'g' parties: 2");
                        lease = field("lease", client.join("name: 'g' ttl { seconds: 600 }")->lease());
                        other = field("lease", client.join("name: 'g' ttl { seconds: 600 }")->lease());
                        client.arrive(other + "timeout {}");
                      },
                      [&] { return client.arrive(lease).status; },
                      [&] {
                        EXPECT_VERDICT("OK", client.arrive(other));
                        EXPECT_VERDICT("timeout", client.arrive(other + "phase: 1 timeout {}"));
                        EXPECT_VERDICT("OK", client.arrive(lease + "phase: 1"));
                      }},
                     2);  // The word, and the member's count of arrivals.
}

TEST_F(DaemonSteps, AcquireTakesOneSlot) {
  const auto acquire = [&] {
    return client.acquire("name: 'g' request_id: 'id' ttl { seconds: 600 } timeout {}");
  };
  kill_at_every_step({[&] {
                        remove("g");
                        client.create_semaphore("name: 'g' slots: 2");
                        client.acquire("name: 'g' ttl { seconds: 600 }");
                      },
                      [&] { return acquire().status; },
                      [&] {
                        EXPECT_EQ(acquire()->slot(), 1);
                        EXPECT_VERDICT("OK", client.finish(field("lease", acquire()->lease())));
                        EXPECT_EQ(status("g").count, 1);
                      }});
}

TEST_F(DaemonSteps, ClearFailuresReturnsWhatItCleared) {
  const auto clear = [&] { return client.clear("name: 'g' request_id: 'id'"); };
  kill_at_every_step(
      {[&] { client.finish(field("lease", client.start("name: 'g'")->lease()) + "error: 'broke'"); },
       [&] { return clear().status; },
       [&] {
         expect_counts(5, 5);
         EXPECT_EQ(clear()->failures_size(), 1);
       }});
}

}  // namespace
}  // namespace convene::test
