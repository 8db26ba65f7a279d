#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

class CliServer : public Cli {
 protected:
  CliServer() { setenv("CONVENE_SERVER", daemon_.address().c_str(), 1); }

  Daemon daemon_{objects_.path(), {"--listen", "127.0.0.1:0", "--insecure"}};
  WaitGroup group_ = WaitGroup::create("g", 1);
};

TEST_F(CliServer, TheDirectoryOptionBeatsTheServerInTheEnvironment) {
  daemon_.kill();
  EXPECT_TRUE(exits(4, {"done", "g", "--retry-for", "0"}, {".convened.sock"}));
  EXPECT_TRUE(exits(4, {"gc", "--retry-for", "0"}));
  EXPECT_TRUE(exits(0, {"done", "g", "--dir", objects_.path()}));
}

TEST_F(CliServer, TcpNeedsTlsOrAnExplicitInsecure) {
  EXPECT_TRUE(exits(2, {"done", "g", "--server", daemon_.tcp_address()}, {"insecure"}));
  EXPECT_TRUE(exits(0, {"done", "g", "--server", daemon_.tcp_address(), "--insecure"}));
  EXPECT_EQ(group_.status().count, 0);
}

TEST_F(Cli, MutualTlsTakesItsFilesFromOptionsOrTheEnvironment) {
  const Outcome made = shell(R"(for who in ours theirs; do
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$who -days 1 \
      -addext subjectAltName=IP:127.0.0.1 -keyout $who.key -out $who.pem; done)");
  ASSERT_EQ(made.status, 0) << made.err;
  const Daemon daemon(objects_.path(), {"--listen", "127.0.0.1:0", "--tls-cert", "ours.pem", "--tls-key",
                                        "ours.key", "--tls-ca", "ours.pem"});
  setenv("CONVENE_SERVER", daemon.tcp_address().c_str(), 1);
  EXPECT_TRUE(
      exits(0, {"create", "g", "--tls-cert", "ours.pem", "--tls-key", "ours.key", "--tls-ca", "ours.pem"}));
  setenv("CONVENE_TLS_CERT", "ours.pem", 1);
  setenv("CONVENE_TLS_KEY", "ours.key", 1);
  setenv("CONVENE_TLS_CA", "ours.pem", 1);
  EXPECT_TRUE(exits(0, {"add", "g"}));
  EXPECT_TRUE(
      exits(4, {"add", "g", "--tls-cert", "theirs.pem", "--tls-key", "theirs.key", "--retry-for", "0"}));
  EXPECT_TRUE(exits(2, {"add", "g", "--tls-key", "missing.key"}, {"missing.key"}));
  EXPECT_EQ(status("g").count, 1);
}

TEST_F(CliServer, ACommandIsKilledWhenItsLeaseCannotBeRenewed) {
  Program worker(convene(with_process_tree({"run", "g", "--ttl", "3"})));
  const std::vector<pid_t> pids = await_pids("pids");
  daemon_.process().stop();
  EXPECT_EQ(worker.process().wait(), 4);
  EXPECT_THAT(worker.err(), HasSubstr("lease"));
  EXPECT_TRUE(are_gone(pids));
  daemon_.process().resume();
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"lost"}));
}

TEST_F(CliServer, ACommandIsKilledWhenItsSupervisorIsStoppedForLongerThanTheLease) {
  Program worker(convene(with_process_tree({"run", "g", "--ttl", "3"})));
  const std::vector<pid_t> pids = await_pids("pids");
  worker.process().stop();
  EXPECT_TRUE(eventually([&] { return are_gone({pids.begin() + 1, pids.end()}); }));
  worker.process().resume();
  EXPECT_EQ(worker.process().wait(), 4);
  EXPECT_TRUE(exits(1, {"wait", "g"}));
}

TEST_F(CliServer, ACommandAndAWaitCarryOnThroughARestartOfTheDaemon) {
  Program worker(convene({"run", "g", "--ttl", "1m", "--", "timeout", "100", "sh", "-c",
                          "echo >ready; until test -e gate; do sleep 0.02; done"}));
  Program waiter(convene({"wait", "g", "--retry-for", "45"}));
  await_pids("ready");
  await_waiters("g", 1);
  daemon_.restart();
  write_file("gate", "");
  EXPECT_EQ(worker.process().wait(), 0) << worker.err();
  EXPECT_EQ(waiter.process().wait(), 0) << waiter.err();
}

TEST_F(CliServer, AWaitTimesOutByItsOwnClockWhenTheDaemonIsStuck) {
  Program waiter(convene({"wait", "g", "--timeout", "3"}));
  ASSERT_TRUE(eventually([&] { return group_.status().waiters == 1 || !waiter.process().running(); }));
  daemon_.process().stop();
  EXPECT_EQ(waiter.process().wait(), 124) << waiter.err();
}

}  // namespace
}  // namespace convene::test
