// Permits, members and room under a limit, through lost answers, restarts and leases that run out.

#include "tests/remote/fixture.hpp"

namespace convene::test {
namespace {

struct RemoteLeases : OnEachBackEnd {
  [[nodiscard]] remote::Options through_link() const {
    remote::Options linked = options;
    linked.address = link.address();
    return linked;
  }

  // Makes a call through the link, and loses the answer to the attempt that took effect.
  auto with_answer_lost(auto call, const std::function<bool()>& took_effect) {
    link.drop_answers();
    auto caller = std::async(std::launch::async, call);
    EXPECT_TRUE(eventually(took_effect));
    link.cut();
    link.restore();
    return caller.get();
  }

  Link link = link_to(*this);
};

INSTANTIATE_TEST_SUITE_P(, RemoteLeases, testing::ValuesIn(remote_routes), route_name);

TEST_P(RemoteLeases, AJoinThatWaitsForItsPredecessorsLeaseCanTimeOut) {
  options.replace_within = forever;
  options.ttl = std::chrono::hours(1);
  const auto step = remote::Barrier::create("step", {"a", "b"}, options);
  remote::Member first = step.join("a");
  EXPECT_FALSE(step.try_join_for(std::chrono::milliseconds(10), "a"));
  first.fail("broke");
  EXPECT_TRUE(step.try_join_for(patience, "a"));
}

TEST_P(RemoteLeases, APermitWhoseAnswersAreLostIsTakenAndGivenBackOnce) {
  const auto gpus = remote::Semaphore::create("gpus", 2, options);
  const auto linked = remote::Semaphore::open("gpus", through_link());
  remote::Permit permit =
      with_answer_lost([&] { return linked.acquire(); }, [&] { return gpus.status().count == 1; });
  EXPECT_EQ(gpus.status().count, 1);
  const remote::Permit other = gpus.acquire();
  with_answer_lost([&] { permit.release(); }, [&] { return gpus.status().count == 1; });
  EXPECT_THAT(gpus.status().holders, testing::ElementsAre(testing::Field(&Holder::slot, other.slot())));
}

TEST_P(RemoteLeases, AStopAfterAGrantWhoseAnswerIsLostReturnsThePermit) {
  const auto gpus = remote::Semaphore::create("gpus", 1, options);
  remote::Options either = options;
  either.address = link.address() + "," + daemon.address();
  const auto linked = remote::Semaphore::open("gpus", either);
  std::stop_source source;
  link.drop_answers();
  auto caller = std::async(std::launch::async, [&] { return linked.acquire("late", source.get_token()); });
  ASSERT_TRUE(eventually([&] { return gpus.status().count == 1; }));
  source.request_stop();
  link.cut();
  caller.get().release();
  EXPECT_EQ(gpus.status().count, 0);
}

TEST_P(RemoteLeases, AMemberWhoseAnswersAreLostIsExpectedJoinsArrivesAndDropsOnce) {
  const auto group = remote::WaitGroup::create("group", 0, options);
  const auto linked_group = remote::WaitGroup::open("group", through_link());
  with_answer_lost([&] { linked_group.expect("db"); }, [&] { return group.status().count == 1; });
  EXPECT_EQ(group.status().count, 1);

  const auto step = remote::Barrier::create("step", 2, options);
  const auto linked = remote::Barrier::open("step", through_link());
  remote::Member me =
      with_answer_lost([&] { return linked.join("me"); }, [&] { return step.status().holders.size() == 1; });
  remote::Member other = step.join("other");
  EXPECT_EQ(
      with_answer_lost([&] { return me.arrive_and_wait(); }, [&] { return other.arrive_and_wait() == 0; }),
      0U);
  EXPECT_FALSE(other.arrive_and_wait_for(0s));
  with_answer_lost([&] { me.arrive_and_drop(); }, [&] { return step.status().phase == 2; });
  EXPECT_EQ(other.arrive_and_wait(), 1U);
  EXPECT_EQ(other.arrive_and_wait(), 2U);
}

TEST_P(RemoteLeases, PhasesAndSlotsStayExactThoughTheDaemonIsKilledAgainAndAgain) {
  constexpr int parties = 3;
  const auto step = remote::Barrier::create("step", parties, options);
  const auto lock = remote::Semaphore::create("lock", 1, options);
  std::atomic<std::uint64_t> arrivals = 0;
  std::atomic<int> holders = 0;
  std::atomic<std::uint64_t> last_phase = UINT64_MAX;
  const auto take_part = [&] {
    remote::Member me = step.join();
    for (std::uint64_t phase = 0; phase <= last_phase; ++phase) {
      remote::Permit permit = lock.acquire();
      EXPECT_EQ(++holders, 1);
      ++arrivals;
      --holders;
      permit.release();
      EXPECT_EQ(me.arrive_and_wait(), phase);
      EXPECT_EQ(arrivals / parties, phase + 1);
    }
    me.arrive_and_drop();
  };
  std::array<std::future<void>, parties> members;
  for (std::future<void>& member : members) member = std::async(std::launch::async, take_part);
  for (int kills = 0; kills < 8; ++kills) {
    EXPECT_TRUE(eventually([&, before = arrivals.load()] { return arrivals > before + parties; }));
    daemon.restart();
  }
  daemon.kill();  // So that no member is past the last phase when it is chosen.
  last_phase = arrivals / parties + 2;
  daemon.start();
  for (std::future<void>& member : members) member.get();
  EXPECT_EQ(lock.status().count, 0);
}

TEST_P(RemoteLeases, ATryThatNoDaemonAnswersDoesNotSayThatThereWasNoRoom) {
  const auto gpus = remote::Semaphore::create("gpus", 1, options);
  options.retry_for = 0s;
  const auto impatient = remote::Semaphore::open("gpus", options);
  daemon.kill();
  EXPECT_ERRC(unavailable, impatient.try_acquire());
  EXPECT_ERRC(unavailable, gpus.try_acquire_for(1ms));
}

TEST_P(RemoteLeases, APermitThatIsAwaitedForLongerThanItsLeaseIsStillWhole) {
  const auto gpus = remote::Semaphore::create("gpus", 1, with_ttl(options, short_ttl));
  remote::Permit first = remote::Semaphore::open("gpus", options).acquire();
  auto waiter = std::async(std::launch::async, [&] { return gpus.acquire(); });
  EXPECT_EQ(waiter.wait_for(short_ttl + 200ms), std::future_status::timeout);
  const auto released = std::chrono::steady_clock::now();
  first.release();
  const remote::Permit second = waiter.get();
  EXPECT_GE(second.held_until(), released + short_ttl);
  second.check();
}

TEST_P(RemoteLeases, AHolderThatIsCutOffGivesUpItsPermitBeforeTheNextGetsIt) {
  const auto gpus = remote::Semaphore::create("gpus", 1, options);
  const remote::Permit cut_off =
      remote::Semaphore::open("gpus", with_ttl(through_link(), short_ttl)).acquire();
  link.cut();
  const remote::Permit next = gpus.try_acquire_for(patience).value();
  EXPECT_TRUE(throws(Errc::lease_expired, [&] { cut_off.check(); }, {"gpus", "permit"}));
  EXPECT_GT(next.token(), cut_off.token());
  EXPECT_TRUE(eventually([&] { return cut_off.lost().stop_requested(); }));
}

TEST_P(RemoteLeases, AMemberThatComesBackAfterItsLeaseCompletesNoPhase) {
  const auto step = remote::Barrier::create("step", 2, options);
  remote::Member me = step.join();
  Peer late("join", "step", "late", with_ttl(options, short_ttl));
  ASSERT_TRUE(late.says("holding"));
  late.process().stop();
  EXPECT_THAT(failures_of([&] { me.arrive_and_wait(); }), testing::ElementsAre(lost_lease("late")));
  late.finish();
  late.process().resume();
  EXPECT_TRUE(late.says("lease_expired"));
  EXPECT_EQ(step.status().phase, 0U);
}

}  // namespace
}  // namespace convene::test
