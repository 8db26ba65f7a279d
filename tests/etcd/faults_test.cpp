// Three members and two daemons, under load, while something breaks.

#include <convene/remote.hpp>
#include <numeric>
#include <thread>

#include "tests/daemon/fixture.hpp"
#include "tests/etcd/cluster.hpp"
#include "tests/support/network.hpp"

namespace convene::test {
namespace {

remote::Options through(const EtcdDaemon& first, const EtcdDaemon& second) {
  return {.address = first.daemon.address() + ',' + second.daemon.address(),
          .ttl = patience,
          .retry_for = patience};
}

std::future<bool> blocked_through(const remote::Options& options, const std::string& name) {
  const std::int64_t before = remote::status(name, options).waiters;
  auto released = std::async(std::launch::async, [group = remote::WaitGroup::open(name, options)] {
    return group.wait_for(2 * patience);
  });
  EXPECT_TRUE(eventually([&] { return remote::status(name, options).waiters > before; }));
  return released;
}

bool is_blocked(const std::future<bool>& waiter) {
  return waiter.wait_for(0s) == std::future_status::timeout;
}

// Runs `round(worker)` again and again on several threads, and counts the rounds.
class Workers {
 public:
  Workers(std::size_t count, const std::function<void(std::size_t)>& round) : rounds_(count) {
    for (std::size_t worker = 0; worker < count; ++worker) {
      threads_.emplace_back([this, worker, round](const std::stop_token& stop) {
        try {
          for (; !stop.stop_requested(); ++rounds_[worker]) round(worker);
        } catch (const Error& error) {
          ADD_FAILURE() << error.what();
        }
      });
    }
  }

  /// Returns once every worker has done a whole new round.
  void await_progress() {
    const std::vector<std::int64_t> before(rounds_.begin(), rounds_.end());
    for (std::size_t worker = 0; worker < rounds_.size(); ++worker) {
      if (!eventually([&] { return rounds_[worker] > before[worker] + 1; }))
        throw std::runtime_error("a worker is stuck");
    }
  }

  /// Returns how many rounds they have done in all.
  std::int64_t stop() {
    threads_.clear();
    return std::accumulate(rounds_.begin(), rounds_.end(), std::int64_t{0});
  }

 private:
  std::vector<std::atomic<std::int64_t>> rounds_;
  std::vector<std::jthread> threads_;
};

using BothRoutes = std::array<remote::Options, 2>;

// Four workers on a semaphore with two slots.
class PermitLoad {
 public:
  explicit PermitLoad(const BothRoutes& options)
      : semaphores_{remote::Semaphore::create("permits", 2, options[0]),
                    remote::Semaphore::open("permits", options[1])} {}

  void await_progress() { workers_.await_progress(); }

  void expect_exact_end() {
    workers_.stop();
    const auto first = semaphores_[0].try_acquire();
    const auto second = semaphores_[1].try_acquire();
    EXPECT_TRUE(first && second) << "a slot was lost";
    EXPECT_FALSE(semaphores_[0].try_acquire());
  }

 private:
  void hold(std::size_t worker) {
    const remote::Permit permit = semaphores_.at(worker % 2).acquire();
    const auto slot = static_cast<std::size_t>(permit.slot());
    EXPECT_EQ(++holders_.at(slot), 1);
    EXPECT_LT(last_token_.at(slot).exchange(permit.token()), permit.token());
    EXPECT_LE(semaphores_.at(worker % 2).status().count, 2);
    --holders_.at(slot);
  }

  std::array<remote::Semaphore, 2> semaphores_;
  std::array<std::atomic<int>, 2> holders_{};
  std::array<std::atomic<std::uint64_t>, 2> last_token_{};
  Workers workers_{4, [this](std::size_t worker) { hold(worker); }};
};

// Three members of a barrier. An arrival that counted twice would let one run ahead of another.
class PhaseLoad {
 public:
  explicit PhaseLoad(const BothRoutes& options)
      : barrier_(remote::Barrier::create("phases", 3, options[0])),
        members_{barrier_.join(), barrier_.join(), remote::Barrier::open("phases", options[1]).join()} {}

  void await_progress() {
    if (!eventually([&, before = completed_.load()] { return completed_ > before + 6; }))
      throw std::runtime_error("the barrier is stuck");
  }

  void expect_exact_end() {
    workers_.stop();
    for (remote::Member& member : members_) member.arrive_and_drop();
    const Status status = barrier_.status();
    EXPECT_EQ(status.count, 0);
    EXPECT_THAT(status.failures, testing::IsEmpty());
  }

 private:
  // With a timeout, since the others may have stopped.
  void step(std::size_t worker) {
    remote::Member& member = members_.at(worker);
    const std::uint64_t phase = member.phase();
    entered_.at(worker) = phase + 1;
    if (!member.arrive_and_wait_for(200ms)) return;
    ++completed_;
    for (const auto& entered : entered_) EXPECT_GT(entered, phase);
  }

  remote::Barrier barrier_;
  std::array<remote::Member, 3> members_;
  std::array<std::atomic<std::uint64_t>, 3> entered_{};
  std::atomic<std::int64_t> completed_ = 0;
  Workers workers_{3, [this](std::size_t worker) { step(worker); }};
};

// Workers and waiters on one group, half of whom prefer each daemon. Every round leaves one more unit behind.
// A semaphore and a barrier are in use beside it.
class Load {
 public:
  Load(const EtcdDaemon& one, const EtcdDaemon& other)
      : options_{through(one, other), through(other, one)},
        group_(remote::WaitGroup::create("load", 1, options_[0])) {
    for (const remote::Options& options : options_) waiters_.push_back(blocked_through(options, "load"));
    await_progress();
  }

  void await_progress() {
    workers_.await_progress();
    permits_.await_progress();
    phases_.await_progress();
  }

  void expect_exact_end() {
    await_progress();
    permits_.expect_exact_end();
    phases_.expect_exact_end();
    const std::int64_t expected = 1 + workers_.stop();
    const Status status = group_.status();
    EXPECT_EQ(status.count, expected);
    EXPECT_THAT(status.holders, testing::IsEmpty());
    EXPECT_THAT(status.failures, testing::IsEmpty());
    group_.add(1 - status.unclaimed);
    for (const auto& waiter : waiters_) EXPECT_TRUE(is_blocked(waiter));
    group_.done();
    group_.add(1);
    for (auto& waiter : waiters_) EXPECT_TRUE(waiter.get());
  }

 private:
  void work(std::size_t worker) {
    const auto group = remote::WaitGroup::open("load", options_.at(worker % 2));
    group.add(3);
    group.done();
    group.claim("claimed").done();
    group.start("started").done();
    const std::string member = "member " + std::to_string(worker);
    group.expect(member);
    group.start(member).done();
  }

  BothRoutes options_;
  remote::WaitGroup group_;
  std::vector<std::future<bool>> waiters_;
  Workers workers_{6, [this](std::size_t worker) { work(worker); }};
  PermitLoad permits_{options_};
  PhaseLoad phases_{options_};
};

// A task whose worker is as good as dead, and a waiter who must be told exactly that.
class Doomed {
 public:
  Doomed(const EtcdDaemon& daemon, const remote::Options& options) {
    remote::WaitGroup::create("doomed", 1, options);
    waiter_ = blocked_through(options, "doomed");
    const Client client(daemon.daemon.address());
    EXPECT_TRUE(eventually([&] {
      return Client(client)
          .claim("name: 'doomed' label: 'silent' ttl {seconds: 2} request_id: '1'")
          .status.ok();
    }));
  }

  void expect_lost_once() {
    using testing::_;
    EXPECT_THAT(failures_of([&] { waiter_.get(); }),
                testing::ElementsAre(failure_is(0, "silent", _, true, _)));
  }

 private:
  std::future<bool> waiter_;
};

// Whatever is asked about "zero", the daemon says in time that it cannot know.
void expect_unavailable(const EtcdDaemon& daemon, const std::string& lease) {
  using Ask = std::function<std::string(Client&)>;
  const std::vector<Ask> asks{[](Client& client) { return client.wait("name: 'zero'").verdict(); },
                              [](Client& client) { return client.wait("name: 'zero' timeout {}").verdict(); },
                              [](Client& client) { return client.get("name: 'zero'").verdict(); },
                              [](Client& client) { return client.get("name: 'missing'").verdict(); },
                              [](Client& client) { return client.list("").verdict(); },
                              [](Client& client) { return client.add("name: 'zero' delta: 0").verdict(); },
                              [](Client& client) { return client.claim("name: 'zero'").verdict(); },
                              [](Client& client) { return client.create("name: 'zero'").verdict(); },
                              [&](Client& client) { return client.renew(field("leases", lease)).verdict(); }};
  std::vector<std::jthread> callers;
  callers.reserve(asks.size());
  for (const Ask& ask : asks) {
    callers.emplace_back([&daemon, &ask] {
      Client client(daemon.daemon.address());
      client.deadline = 2s;
      std::string verdict;
      // An overloaded machine may deliver an answer late, but not every time.
      EXPECT_TRUE(eventually([&] { return (verdict = ask(client)) != "gRPC 4"; }));
      EXPECT_EQ(verdict, "unavailable");
    });
  }
}

// Makes "zero", which the daemon then has in its cache with a count of zero, and returns a lease on another.
std::string prepare_questions(const EtcdDaemon& daemon) {
  Client client(daemon.daemon.address());
  EXPECT_VERDICT("OK", client.create("name: 'zero' request_id: '1'"));
  EXPECT_VERDICT("OK", client.create("name: 'leased' request_id: '1'"));
  return client.start("name: 'leased' ttl {seconds: 600} request_id: '2'")->lease();
}

class EtcdFaults : public testing::Test {
 protected:
  Cluster cluster;
  EtcdDaemon one{cluster.endpoints(0)};
  EtcdDaemon other{cluster.endpoints(1)};
};

TEST_F(EtcdFaults, TheCountStaysExactWhileTheDaemonsAreKilledInTurn) {
  Load load(one, other);
  Doomed doomed(one, through(one, other));
  for (int round = 0; round < 6; ++round) {
    Daemon& victim = round % 2 == 0 ? one.daemon : other.daemon;
    victim.kill();
    load.await_progress();
    victim.start();
  }
  doomed.expect_lost_once();
  load.expect_exact_end();
}

TEST_F(EtcdFaults, TheCountStaysExactWhileTheLeaderIsKilled) {
  Load load(one, other);
  Doomed doomed(one, through(other, one));
  for (int round = 0; round < 2; ++round) {
    const std::size_t leader = cluster.leader();
    cluster.kill(leader);
    load.await_progress();
    cluster.start(leader);
    EXPECT_TRUE(eventually([&] { return cluster.metric(leader, "etcd_server_has_leader") == 1; }));
  }
  doomed.expect_lost_once();
  load.expect_exact_end();
}

TEST_F(EtcdFaults, WithoutAQuorumEveryCallIsUnavailableAndNothingIsLost) {
  const std::string lease = prepare_questions(one);
  Load load(one, other);
  cluster.kill(1);
  cluster.kill(2);
  expect_unavailable(one, lease);
  cluster.start(1);
  load.expect_exact_end();
  EXPECT_VERDICT("OK", Client(other.daemon.address()).finish(field("lease", lease)));
}

TEST(EtcdPartition, ADaemonCutOffWithAMinorityGivesNoStaleAnswerAndItsCallersMoveOn) {
  SKIP_UNLESS_ROOT();
  std::optional<LinkedHosts> hosts;
  try {
    hosts.emplace();
  } catch (const std::system_error& error) {
    GTEST_SKIP() << "needs network namespaces: " << error.what();
  }
  const Cluster cluster({.members = {{"10.0.0.1"}, {"10.0.0.1"}, {"10.0.0.2", hosts->enter_far()}}});
  const EtcdDaemon near(cluster.endpoints(2));  // It starts out on the member that will fall silent.
  std::optional<EtcdDaemon> far_daemon;
  hosts->on_far([&] { far_daemon.emplace(cluster.endpoints(2)); });
  const EtcdDaemon& far = *far_daemon;
  const std::string lease = prepare_questions(far);
  const remote::Options majority = through(near, near);
  const auto round = remote::WaitGroup::create("round", 1, majority);
  auto stranded = blocked_through(through(far, near), "round");
  Load load(near, far);
  Doomed doomed(far, through(far, near));

  hosts->set_link("down");
  remote::WaitGroup::open("zero", majority).add(1);
  round.done();
  round.add(1);
  expect_unavailable(far, lease);
  EXPECT_TRUE(stranded.get());
  doomed.expect_lost_once();
  load.await_progress();

  hosts->set_link("up");
  EXPECT_EQ(remote::status("zero", through(far, far)).count, 1);
  load.expect_exact_end();
}

TEST(EtcdCompaction, WaitersEndRightlyThoughTheHistoryThatTheyMissedIsGone) {
  const Cluster cluster;
  const TempDir sockets;
  Link link(sockets / "link", cluster.socket(0));
  EtcdDaemon one(cluster.endpoints());
  const EtcdDaemon behind("unix:" + link.address());
  const remote::Options direct = through(one, one);
  const remote::Options delayed = through(behind, behind);
  std::map<std::string, std::future<bool>> waiters;
  for (const char* name : {"reused", "failed", "removed", "busy"}) {
    remote::WaitGroup::create(name, 1, direct);
    waiters[name] = blocked_through(delayed, name);
  }
  Load load(one, behind);

  link.cut();
  const auto reused = remote::WaitGroup::open("reused", direct);
  reused.done();
  reused.start("next round").fail("not the waiter's concern");
  reused.add(1);
  const auto failed = remote::WaitGroup::open("failed", direct);
  failed.claim("bad").fail("why");
  failed.clear_failures();
  failed.add(1);
  remote::remove("removed", direct);
  remote::WaitGroup::create("removed", 0, direct);
  remote::WaitGroup::open("busy", direct).add(1);
  cluster.compact();
  link.restore();

  EXPECT_TRUE(waiters["reused"].get());
  EXPECT_TRUE(throws(Errc::task_failed, [&] { waiters["failed"].get(); }, {"bad", "why"}));
  EXPECT_ERRC(removed, waiters["removed"].get());
  EXPECT_TRUE(is_blocked(waiters["busy"]));
  remote::WaitGroup::open("busy", direct).add(-2);
  EXPECT_TRUE(waiters["busy"].get());
  load.expect_exact_end();
  one.daemon.kill();
  Doomed(behind, delayed).expect_lost_once();
}

}  // namespace
}  // namespace convene::test
