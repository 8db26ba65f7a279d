#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

class CliOverTcp : public Cli {
 protected:
  CliOverTcp() : Cli(Route::shm, {"--listen", "127.0.0.1:0", "--insecure"}) { create("g", 1); }
};

TEST_F(CliOverTcp, TheDirectoryOptionBeatsTheServerInTheEnvironment) {
  deployment_.daemon().kill();
  EXPECT_TRUE(exits(4, {"done", "g", "--retry-for", "0"}, {".convened.sock"}));
  EXPECT_TRUE(exits(4, {"gc", "--retry-for", "0"}));
  EXPECT_TRUE(exits(0, {"done", "g", "--dir", objects().path()}));
}

TEST_F(CliOverTcp, TcpNeedsTlsOrAnExplicitInsecure) {
  EXPECT_TRUE(exits(2, {"done", "g", "--server", deployment_.daemon().tcp_address()}, {"insecure"}));
  EXPECT_TRUE(exits(0, {"done", "g", "--server", deployment_.daemon().tcp_address(), "--insecure"}));
  EXPECT_EQ(status("g").count, 0);
}

TEST_F(Cli, MutualTlsTakesItsFilesFromOptionsOrTheEnvironment) {
  const Outcome made = shell(R"(for who in ours theirs; do
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$who -days 1 \
      -addext subjectAltName=IP:127.0.0.1 -keyout $who.key -out $who.pem; done)");
  ASSERT_EQ(made.status, 0) << made.err;
  const Daemon daemon(objects().path(), {"--listen", "127.0.0.1:0", "--tls-cert", "ours.pem", "--tls-key",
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

TEST_P(CliThroughDaemon, ACommandIsKilledWhenItsLeaseCannotBeRenewed) {
  create("g", 1);
  Program worker(convene({"run", "g", "--ttl", "3", "--grace", "forever", "--", "sh", "-c",
                          "trap '' TERM; sleep 100 & echo $$ $! >pids; wait"}));
  const std::vector<pid_t> pids = await_pids("pids");
  deployment_.daemon().process().stop();
  EXPECT_EQ(worker.process().wait(), 4);
  EXPECT_THAT(worker.err(), HasSubstr("lease"));
  EXPECT_TRUE(are_gone(pids));
  deployment_.daemon().process().resume();
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"lost"}));
}

TEST_P(CliThroughDaemon, ACommandIsKilledWhenItsSupervisorIsStoppedForLongerThanTheLease) {
  create("g", 1);
  Program worker(convene(with_process_tree({"run", "g", "--ttl", "3"})));
  const std::vector<pid_t> pids = await_pids("pids");
  worker.process().stop();
  EXPECT_TRUE(eventually([&] { return are_gone({pids.begin() + 1, pids.end()}); }));
  worker.process().resume();
  EXPECT_EQ(worker.process().wait(), 4);
  EXPECT_TRUE(exits(1, {"wait", "g"}));
}

TEST_P(CliThroughDaemon, ACommandAndAWaitCarryOnThroughARestartOfTheDaemon) {
  create("g", 1);
  Program worker(
      convene({"run", "g", "--ttl", "1m", "--", "sh", "-c", "echo >ready; " + until_exists("gate")}));
  Program waiter(convene({"wait", "g", "--retry-for", "45"}));
  await_pids("ready");
  await_field("g", "waiters", 1);
  deployment_.daemon().restart();
  write_file("gate", "");
  EXPECT_EQ(worker.process().wait(), 0) << worker.err();
  EXPECT_EQ(waiter.process().wait(), 0) << waiter.err();
}

TEST_P(CliThroughDaemon, AWaitTimesOutByItsOwnClockWhenTheDaemonIsStuck) {
  create("g", 1);
  Program waiter(convene({"wait", "g", "--timeout", "3"}));
  ASSERT_TRUE(eventually([&] { return look("g")["waiters"] == 1 || !waiter.process().running(); }));
  deployment_.daemon().process().stop();
  // This one cannot even open the group.
  EXPECT_TRUE(exits(124, {"wait", "g", "--timeout", "0.1"}, {"timed out"}));
  EXPECT_EQ(waiter.process().wait(), 124) << waiter.err();
}

}  // namespace
}  // namespace convene::test
