// What every remote client does when daemons, links and certificates fail.

#include <poll.h>

#include "tests/outages/fixture.hpp"

namespace convene::test {
namespace {

INSTANTIATE_TEST_SUITE_P(, Outages, testing::ValuesIn(remote_routes), route_name);

TEST_P(Outages, OnlyADaemonSaysThatALockIsTaken) {
  take_locks();
  start_all({.verb = "lock", .timeout = 0s});
  expect_all_exit(timed_out);
  permits.clear();
  daemon.kill();
  start_all({.verb = "lock", .timeout = 0s, .retry_for = 0s});
  expect_all_exit(unavailable_or_lost, "start convened");
}

TEST_P(Outages, ATimedRequestIsUnavailableIfItsDaemonFallsSilent) {
  point_at("LINK");
  during_timed_locks([](Client& client, remote::Permit&) { client.link.drop_answers(); });
  expect_all_exit(unavailable_or_lost, "daemon");
}

TEST_P(Outages, ATimedRequestIsUnavailableIfItsDaemonIsGone) {
  point_at("LINK");
  during_timed_locks([](Client& client, remote::Permit&) { client.link.cut(); });
  expect_all_exit(unavailable_or_lost, "daemon");
}

TEST_P(Outages, AFreeLockIsTakenThoughTheFirstDaemonIsSilent) {
  point_at("LINK," + daemon.address());
  for (Client& client : clients) client.link.drop_answers();
  open_gates();
  start_all({.verb = "lock", .timeout = 0s, .retry_for = 0s});
  expect_all_exit(succeeded);
}

TEST_P(Outages, AGrantThatTheFirstDaemonNeverSendsComesFromTheSecondEvenAfterTheTimeout) {
  point_at("LINK," + daemon.address());
  open_gates();
  during_timed_locks([](Client& client, remote::Permit& permit) {
    client.link.drop_answers();
    permit.release();
  });
  expect_all_exit(succeeded);
  await_all(&Status::count, 0);
}

TEST_P(Outages, ALeaseIsRenewedThroughTheSecondDaemonWhenTheFirstFallsSilent) {
  const auto groups = make_groups();
  point_at("LINK," + daemon.address());
  start_all({.verb = "run", .ttl = 4s});
  expect_all_hold();
  for (Client& client : clients) client.link.drop_answers();
  EXPECT_FALSE(groups.front().wait_for(5s));
  open_gates();
  expect_all_exit(succeeded);
  for (const auto& group : groups) EXPECT_TRUE(group.wait_for(0s));
}

TEST_P(Outages, DaemonsThatServeDifferentObjectsAreRefused) {
  const TempDir elsewhere;
  const Daemon unrelated(elsewhere.path(), on_back_end("/theirs/"));
  point_at(daemon.address() + "," + unrelated.address());
  start_all({.verb = "lock"});
  expect_all_exit(refused, "do not serve the same objects");
  EXPECT_THAT(remote::list(options), testing::IsEmpty());
}

TEST_P(Outages, NobodyFailsOverToAnUnrelatedDaemonThatWasDownAtFirst) {
  const TempDir elsewhere;
  Daemon unrelated(elsewhere.path(), on_back_end("/theirs/"));
  unrelated.kill();
  make_groups();
  point_at(daemon.address() + "," + unrelated.address());
  start_all({.verb = "wait"});
  await_all(&Status::waiters, 1);
  unrelated.start();
  daemon.kill();
  expect_all_exit(refused, "do not serve the same objects");
}

TEST_P(Outages, ATaskEndsThoughTheDaemonRestartsAndIsDownWhenItIsDone) {
  const auto groups = make_groups();
  start_all({.verb = "run"});
  expect_all_hold();
  EXPECT_EQ(daemon.terminate(), 0);
  daemon.start();
  daemon.kill();
  open_gates();
  daemon.start();
  expect_all_exit(succeeded);
  for (const auto& group : groups) EXPECT_TRUE(group.wait_for(0s));
}

TEST_P(Outages, WithReconnectWithinAKilledTaskIsLostLongBeforeItsLeaseEnds) {
  const auto groups = make_groups();
  start_all({.verb = "run", .reconnect_within = 1s});
  expect_all_hold();
  for (Client& client : clients) client.program->process().kill();
  for (const auto& group : groups) EXPECT_THROW(static_cast<void>(group.wait_for(patience)), TaskFailed);
}

TEST_P(Outages, WithReconnectWithinAKilledHoldersPermitStillLastsItsLease) {
  start_all({.verb = "lock", .reconnect_within = 1s});
  expect_all_hold();
  for (Client& client : clients) client.program->process().kill();
  EXPECT_FALSE(remote::Semaphore::open(clients.back().name, options).try_acquire_for(2s));
  await_all(&Status::count, 1);
}

TEST_P(Outages, WithReconnectWithinAClientThatComesBackThroughAnotherDaemonLosesNothing) {
  const auto groups = make_groups();
  point_at("LINK," + daemon.address());
  start_all({.verb = "run", .reconnect_within = 5s});
  await_attached(second ? *second : daemon);
  for (Client& client : clients) client.link.cut();
  EXPECT_FALSE(groups.front().wait_for(6s));
  open_gates();
  expect_all_exit(succeeded);
  for (const auto& group : groups) EXPECT_TRUE(group.wait_for(0s));
}

TEST_P(Outages, WithReconnectWithinARestartOfTheDaemonLosesNothingAndLaterDeathsAreStillNoticed) {
  const auto groups = make_groups();
  start_all({.verb = "run", .reconnect_within = 1s});
  await_attached(daemon);
  for (Client& client : clients) client.program->process().stop();
  EXPECT_EQ(daemon.terminate(), 0);
  daemon.start();
  EXPECT_FALSE(groups.front().wait_for(2s));
  for (Client& client : clients) client.program->process().resume();
  await_attached(daemon);
  for (const auto& group : groups) EXPECT_FALSE(group.failed());
  for (Client& client : clients) client.program->process().kill();
  for (const auto& group : groups) EXPECT_THROW(static_cast<void>(group.wait_for(patience)), TaskFailed);
}

TEST_P(Outages, AWaitLearnsAfterARestartThatItsOwnRoundEnded) {
  const auto groups = make_groups();
  start_all({.verb = "wait"});
  await_all(&Status::waiters, 1);
  for (Client& client : clients) client.program->process().stop();
  daemon.restart();
  for (const auto& group : groups) {
    group.done();
    group.add(1);
  }
  for (Client& client : clients) client.program->process().resume();
  expect_all_exit(succeeded);
}

TEST_P(Outages, ACancelledRequestLeavesTheLineAndTakesNothing) {
  take_locks();
  start_all({.verb = "lock"});
  await_all(&Status::waiters, 1);
  for (Client& client : clients) client.program->process().signal(SIGINT);
  expect_all_exit(cancelled);
  await_all(&Status::waiters, 0);
  permits.clear();
  await_all(&Status::count, 0);
}

TEST_P(Outages, ACancellationEndsARequestThatHasNoDaemon) {
  take_locks();
  point_at("LINK");
  start_all({.verb = "lock"});
  await_all(&Status::waiters, 1);
  for (Client& client : clients) {
    client.link.cut();
    client.program->process().signal(SIGINT);
  }
  expect_all_exit(cancelled);
}

TEST_P(Outages, APermitWhoseGrantCrossesACancellationIsGivenBack) {
  take_locks();
  point_at("LINK");
  // The command line dies of the signal, so its lease has to run out.
  for (Client& client : clients) client.start({.verb = "lock", .ttl = client.name == "shell" ? 3s : 1h});
  await_all(&Status::waiters, 1);
  for (Client& client : clients) {
    client.link.drop_answers();
    permits[client.name].release();
    EXPECT_TRUE(eventually([&] { return remote::status(client.name, options).waiters == 0; }));
    client.program->process().signal(SIGINT);
    client.link.restore();
  }
  expect_all_exit(cancelled);
  await_all(&Status::count, 0);
}

TEST_P(Outages, ACancellationWhileATaskIsBeingEndedDoesNotLoseIt) {
  const auto groups = make_groups();
  point_at("LINK");
  start_all({.verb = "run"});
  expect_all_hold();
  for (Client& client : clients) {
    client.link.cut();
    std::filesystem::remove(client.link.address());
    pollfd listener{unix_socket(client.link.address(), bind), POLLIN, 0};
    listen(listener.fd, 1);
    client.open_gate();
    // With so long a lease, it connects only to end its task.
    EXPECT_EQ(poll(&listener, 1, patience / 1ms), 1) << client.name;
    client.program->process().signal(SIGINT);
    close(listener.fd);
    client.link.restore();
  }
  for (const auto& group : groups) EXPECT_TRUE(group.wait_for(patience)) << group.name();
}

TEST_P(Outages, AHolderKeepsItsLeaseWhenAllCertificatesAreReplaced) {
  const TempDir elsewhere;
  const Certificates files = make_certificates(elsewhere.path(), "127.0.0.1");
  Daemon secure(elsewhere.path(),
                on_back_end("/theirs/", {"--listen", "127.0.0.1:0", "--tls-cert", files.certificate,
                                         "--tls-key", files.key, "--tls-ca", files.authority}));
  point_at(secure.tcp_address());
  for (Client& client : clients) {
    client.environment.insert({{"CONVENE_TLS_CERT", files.certificate},
                               {"CONVENE_TLS_KEY", files.key},
                               {"CONVENE_TLS_CA", files.authority}});
  }
  start_all({.verb = "lock"});
  expect_all_hold();
  make_certificates(elsewhere.path(), "127.0.0.1");
  secure.restart();
  open_gates();
  expect_all_exit(succeeded);

  // A frozen daemon is not blamed on them.
  secure.process().stop();
  start_all({.verb = "lock", .timeout = 0s, .retry_for = 0s});
  expect_all_exit(unavailable_or_lost, "the daemon is silent");
}

TEST_P(Outages, AHolderWhoseHostWasSuspendedKnowsThatItsLeaseIsLost) {
  // Go reads its clocks without the C library. Its own tests cover this.
  clients.remove_if([](const Client& client) { return client.name == "go"; });
  for (Client& client : clients) {
    client.environment.insert({{"LD_PRELOAD", SUSPENSION_PATH}, {"WOKEN", directory / ".woken"}});
  }
  start_all({.verb = "lock"});
  expect_all_hold();
  daemon.kill();
  write_file(directory / ".woken", "");
  expect_all_exit(unavailable_or_lost, "lease");
}

}  // namespace
}  // namespace convene::test
