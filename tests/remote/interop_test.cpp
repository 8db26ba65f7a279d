// The Node example, as docs/examples/prepare leaves it.

#include <fcntl.h>
#include <sys/file.h>

#include <convene/convene.hpp>
#include <list>

#include "tests/remote/fixture.hpp"

namespace convene::test {
namespace {

class Interop : public testing::Test {
 protected:
  Interop() { flock(gate, LOCK_EX); }
  ~Interop() override { close(gate); }

  Program& launch(const std::string& role, const std::string& label = {},
                  const std::vector<std::string>& command = {}) {
    std::vector<std::string> argv{"node", LANGUAGES_DIR "/node/" + role + ".js", "group"};
    if (!label.empty()) argv.push_back(label);
    argv.insert(argv.end(), command.begin(), command.end());
    return programs.emplace_back(argv, [this] {
      setenv("CONVENE_SERVER", (over_tls ? server.daemon.tcp_address() : server.daemon.address()).c_str(), 1);
      setenv("LEASE_SECONDS", "4", 1);
      if (!over_tls) return;
      setenv("CONVENE_TLS_CERT", files.certificate.c_str(), 1);
      setenv("CONVENE_TLS_KEY", files.key.c_str(), 1);
      setenv("CONVENE_TLS_CA", files.authority.c_str(), 1);
    });
  }

  std::vector<Program*> launch_two(const std::string& role, const std::vector<std::string>& command = {}) {
    std::vector<Program*> launched;
    for (const char* label : {"first", "second"}) {
      launched.push_back(&launch(role, role == "worker" ? label : "", command));
    }
    return launched;
  }

  static void expect_exits(const std::vector<Program*>& launched, int status, const std::string& words = {}) {
    for (Program* program : launched) {
      EXPECT_EQ(program->process().wait(), status) << program->err();
      EXPECT_THAT(program->err(), testing::HasSubstr(words));
    }
  }

  [[nodiscard]] bool reaches(std::int64_t unclaimed, std::int64_t waiters) const {
    return eventually([&] {
      const Status status = remote::status("group", server.options);
      return status.unclaimed == unclaimed && status.waiters == waiters;
    });
  }

  TempDir scratch;
  remote::Tls files = make_certificates(scratch.path());
  Server server{listen_with_tls("127.0.0.1", files)};
  bool over_tls = false;
  int gate = open((scratch / "gate").c_str(), O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  std::vector<std::string> until_gate_opens{"flock", scratch / "gate", "true"};
  std::list<Program> programs;
};

TEST_F(Interop, AllWaitersNameTheKilledWorkerAndTheOthersKeepTheirLeases) {
  over_tls = true;
  const auto group = WaitGroup::create("group", 4);
  auto local = group.claim("c++");
  const auto workers = launch_two("worker", until_gate_opens);
  const auto waiters = launch_two("waiter");
  ASSERT_TRUE(reaches(1, 2));
  // Its lease is the youngest, so when it runs out, the others have lived by renewal.
  Program& victim = launch("worker", "victim", until_gate_opens);
  ASSERT_TRUE(reaches(0, 2));
  victim.process().kill();
  EXPECT_ERRC(task_failed, group.wait_for(patience, {.fail_fast = true}));
  flock(gate, LOCK_UN);
  local.done();
  EXPECT_THAT(failures_of([&] { static_cast<void>(group.wait_for(patience)); }),
              testing::ElementsAre(lost_lease("victim", "127.0.0.1")));
  expect_exits(workers, 0);
  expect_exits(waiters, 1, "victim");
}

TEST_F(Interop, WorkersAndWaitersCarryOnThroughARestart) {
  const auto group = WaitGroup::create("group", 2);
  const auto workers = launch_two("worker", until_gate_opens);
  const auto waiters = launch_two("waiter");
  ASSERT_TRUE(reaches(0, 2));
  server.daemon.restart();
  flock(gate, LOCK_UN);
  EXPECT_TRUE(group.wait_for(patience));
  expect_exits(workers, 0);
  expect_exits(waiters, 0);
}

TEST_F(Interop, ACommandThatFailsFailsItsTask) {
  const auto group = WaitGroup::create("group", 2);
  expect_exits(launch_two("worker", {"sh", "-c", "exit 7"}), 1);
  const auto failed = failure_is(0, testing::_, testing::HasSubstr("7"), false, testing::_);
  EXPECT_THAT(group.status().failures, testing::ElementsAre(failed, failed));
}

TEST_F(Interop, AWorkerThatCannotRenewStopsItsCommand) {
  const auto group = WaitGroup::create("group", 2);
  const auto workers = launch_two("worker", {"sh", "-c", "echo working; exec sleep 100"});
  for (Program* worker : workers) ASSERT_TRUE(eventually([&] { return !worker->out().empty(); }));
  server.daemon.kill();
  expect_exits(workers, 1, "lease was lost");
}

}  // namespace
}  // namespace convene::test
