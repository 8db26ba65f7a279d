// Options, leases and objects, while the daemon is well.

#include <thread>

#include "tests/remote/fixture.hpp"

namespace convene::test {

using testing::ElementsAre;

struct RemoteClient : OnEachBackEnd {};
INSTANTIATE_TEST_SUITE_P(, RemoteClient, testing::ValuesIn(remote_routes), route_name);

TEST(ClientOptions, BadOnesAreRefusedWithTheirCause) {
  const TempDir directory;
  const auto refused = [](const remote::Options& options, std::string_view cause) {
    return throws(Errc::invalid_argument, [&] { remote::list(options); }, {cause});
  };
  const std::string socket = directory / "socket";
  EXPECT_TRUE(refused({.address = "localhost"}, "no port"));
  for (const char* address : {"127.0.0.1:", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:1x"}) {
    EXPECT_TRUE(refused({.address = address}, "no port from 1 to 65535"));
  }
  EXPECT_TRUE(refused({.address = "::1:80"}, "no valid host"));
  EXPECT_TRUE(refused({.address = "http://127.0.0.1:1"}, "URL"));
  EXPECT_TRUE(refused({.address = socket + ",," + socket}, "empty entry"));
  EXPECT_TRUE(refused({.address = socket + std::string(108, 'x')}, "107 bytes"));
  EXPECT_TRUE(refused({.address = "127.0.0.1:1"}, "TLS"));
  EXPECT_TRUE(
      refused({.address = "127.0.0.1:1", .tls = {.authority = socket}, .insecure = true}, "choose one"));
  EXPECT_TRUE(refused({.address = "127.0.0.1:1", .tls = {.authority = socket}}, "cannot be read"));
  EXPECT_TRUE(refused({.address = socket, .ttl = 0s}, "ttl"));
  EXPECT_TRUE(refused({.address = socket, .ttl = 25h}, "ttl"));
  EXPECT_TRUE(refused({.address = socket, .retry_for = remote::max_retry_for + 1s}, "45 s"));
}

TEST(ClientOptions, AMissingDaemonIsUnavailableAndNamed) {
  const TempDir directory;
  const remote::Options options{.address = directory.path(), .retry_for = 100ms};
  EXPECT_TRUE(throws(Errc::unavailable, [&] { remote::WaitGroup::open("group", options); },
                     {"group", (directory / ".convened.sock").native(), "start convened"}));
}

TEST(ClientOptions, AUserWhoMayNotWriteTheDirectoryIsDenied) {
  SKIP_UNLESS_ROOT();
  const Server server;
  constexpr uid_t nobody = 65534;
  ASSERT_EQ(seteuid(nobody), 0);
  EXPECT_TRUE(throws(Errc::permission_denied, [&] { remote::list(server.options); }, {"socket"}));
  ASSERT_EQ(seteuid(0), 0);
}

TEST(ClientOptions, OpenWaitsForADaemonThatIsNotUpYet) {
  const TempDir parent;
  const std::filesystem::path directory = parent / "made by the daemon";
  const remote::Options options{.address = directory, .appear_timeout = patience, .retry_for = 0s};
  auto opened = std::async(std::launch::async, [&] { return remote::WaitGroup::open("group", options); });
  EXPECT_EQ(opened.wait_for(200ms), std::future_status::timeout);
  const Daemon daemon(directory);
  remote::WaitGroup::create("group", 3, {.address = directory, .retry_for = patience});
  EXPECT_EQ(opened.get().status().count, 3);
}

TEST(RemoteAddresses, EveryFormFindsTheDaemon) {
  Server server({"--listen", "127.0.0.1:0", "--insecure"});
  remote::WaitGroup::create("group", 7, server.options);
  const std::string socket = server.directory / ".convened.sock";
  const std::string odd = server.directory / ".a b?c#d%41";
  std::filesystem::create_symlink(socket, odd);
  const std::string list = socket + ".missing, " + socket;
  const auto count_at = [](const std::string& address) {
    return remote::status("group", {.address = address, .insecure = true}).count;
  };
  for (const std::string& address :
       std::vector<std::string>{socket, "unix:" + socket, "unix://" + socket, server.directory.path(), odd,
                                server.daemon.tcp_address(), list}) {
    EXPECT_EQ(count_at(address), 7) << address;
  }
  setenv("CONVENE_SERVER", (socket + ".missing").c_str(), 1);
  EXPECT_TRUE(throws(Errc::unavailable, [] { remote::list({.retry_for = 0s}); }, {".missing"}));
  unsetenv("CONVENE_SERVER");
  EXPECT_EQ(count_at(""), 7);
}

TEST_P(RemoteClient, ListCrossesPagesInOrder) {
  std::vector<std::string> names;
  names.reserve(1010);
  for (int i = 0; i < 1010; ++i) {
    names.push_back(remote::WaitGroup::create(std::to_string(1000 + i), 0, options).name());
  }
  std::vector<std::string> listed;
  listed.reserve(names.size());
  for (const Status& status : remote::list(options)) listed.push_back(status.name);
  EXPECT_EQ(listed, names);
}

TEST_P(RemoteClient, AGroupLingersADayUnlessToldOtherwise) {
  EXPECT_EQ(remote::WaitGroup::create("day", 0, options).status().linger, 24h);
  options.linger = 1ms;
  remote::WaitGroup::create("brief", 1, options);
  EXPECT_TRUE(eventually([&] { return throws(Errc::not_found, [&] { remote::status("brief", options); }); }));
}

TEST_P(RemoteClient, SixtyFourLongFailuresArriveWhole) {
  const auto group = remote::WaitGroup::create("group", 0, options);
  for (int i = 0; i < 64; ++i) group.start(std::string(max_label_bytes, 'l')).fail(std::string(500, 'r'));
  EXPECT_EQ(failures_of([&] { group.wait(); }), group.status().failures);
}

TEST_P(RemoteClient, FailingWithoutAReasonStillFails) {
  const auto group = remote::WaitGroup::create("group", 0, options);
  group.start().fail("");
  EXPECT_ERRC(task_failed, group.wait());
}

TEST_P(RemoteClient, RenewedLeasesOutliveThatOfAKilledWorker) {
  const auto group = remote::WaitGroup::create("group", 1, with_ttl(options, 2 * short_ttl));
  std::vector<remote::Task> tasks(50);
  for (remote::Task& task : tasks) task = group.start();
  Peer victim("hold", "group", "victim", with_ttl(options, 2 * short_ttl));
  ASSERT_TRUE(victim.says("holding"));
  victim.process().kill();
  EXPECT_THAT(failures_of([&] { static_cast<void>(group.wait_for(patience, {.fail_fast = true})); }),
              ElementsAre(lost_lease("victim")));
  for (remote::Task& task : tasks) {
    const std::stop_token lost = task.lost();
    task.done();
    EXPECT_FALSE(lost.stop_requested());
  }
  EXPECT_EQ(group.status().failure_count, 1);
}

TEST_P(RemoteClient, AHolderThatComesBackAfterItsLeaseIsToldAndSubtractsNothing) {
  const auto group = remote::WaitGroup::create("group", 2, options);
  Peer late("hold", "group", "late", with_ttl(options, short_ttl));
  ASSERT_TRUE(late.says("holding"));
  late.process().stop();
  EXPECT_THAT(failures_of([&] { static_cast<void>(group.wait_for(patience)); }),
              ElementsAre(lost_lease("late")));
  late.finish();
  late.process().resume();
  EXPECT_TRUE(late.says("lease_expired"));
  EXPECT_EQ(group.status().count, 1);
  EXPECT_EQ(group.status().failure_count, 1);
}

TEST_P(RemoteClient, RemovingTheGroupStopsItsTasks) {
  const auto group = remote::WaitGroup::create("group", 0, with_ttl(options, short_ttl));
  const auto stopped = std::make_shared<std::atomic<bool>>();
  group.go([stopped](const std::stop_token& lost) {
    *stopped = eventually([&] { return lost.stop_requested(); });
  });
  auto task = group.start();
  remote::remove("group", options);
  EXPECT_TRUE(eventually([&] { return task.lost().stop_requested() && *stopped; }));
  EXPECT_ERRC(lease_expired, task.done());
}

TEST_P(RemoteClient, AForkedChildGetsAnErrorAtOnceAndHarmsNoTask) {
  auto group = std::optional(remote::WaitGroup::create("group", 0, options));
  auto task = group->start();
  Child child([&] {
    EXPECT_TRUE(throws(Errc::unavailable, [&] { group->add(); }, {"group", "forked"}));
    EXPECT_ERRC(unavailable, group->wait());
    EXPECT_ERRC(unavailable, group->start());
    EXPECT_ERRC(unavailable, remote::WaitGroup::open("group", options));
    task.fail("not the child's to end");
    group.reset();
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(group->status().count, 1);
  task.done();
  EXPECT_TRUE(group->wait_for(patience));
}

}  // namespace convene::test
