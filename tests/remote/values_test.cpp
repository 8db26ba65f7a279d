// Shared and Cond through a daemon.

#include <convene/v1/value.grpc.pb.h>
#include <grpcpp/create_channel.h>

#include <convene/convene.hpp>
#include <random>
#include <thread>

#include "proto/wire.hpp"
#include "tests/remote/fixture.hpp"
#include "tests/support/updaters.hpp"

namespace convene::test {
namespace {

using RemoteValues = OnEachBackEnd;
INSTANTIATE_TEST_SUITE_P(, RemoteValues, testing::ValuesIn(remote_routes), route_name);

struct SharedWithLocals : testing::Test, Server {};

template <class Work>
auto in_background(Work work) {
  return std::async(std::launch::async, work);
}

bool has_waiters(const remote::Handle& object, std::int64_t count) {
  return eventually([&] { return object.status().waiters == count; });
}

std::future<bool> waiter_number(std::int64_t number, const remote::Cond& cond,
                                const std::stop_token& stop = {}) {
  auto woken = in_background([&cond, stop] { return cond.wait_for(patience, stop); });
  EXPECT_TRUE(has_waiters(cond, number));
  return woken;
}

TEST_P(RemoteValues, AValueIsMadeOpenedAndUpdated) {
  EXPECT_ERRC(not_found, remote::Shared<int>::open("v", options));
  const auto value = remote::Shared<int>::open_or_create("v", 7, options);
  EXPECT_EQ(remote::Shared<int>::open_or_create("v", 9, options).get(), 7);
  EXPECT_EQ(value.update([](int& number) { ++number; }), 8);
  EXPECT_EQ(value.update([](int number) { return 2 * number; }, 0s), 16);
  EXPECT_ERRC(corrupt, value.update([](int& number) { number = 0, throw Error(Errc::corrupt, "mine"); }));
  EXPECT_EQ(remote::Shared<int>::open("v", options).get(0s), 16);
  EXPECT_EQ(value.status().kind, Kind::shared);
  EXPECT_EQ(value.status().linger, forever);
  EXPECT_EQ(remote::Shared<int>::create({}, 3, options).get(), 3);
}

TEST_P(RemoteValues, AnotherLayoutOrKindIsRefused) {
  using Bytes = std::array<char, 4>;
  const auto value = remote::Shared<int>::create("v", 0, options);
  remote::WaitGroup::create("g", 0, options);
  EXPECT_ERRC(already_exists, remote::Shared<int>::create("v", 0, options));
  EXPECT_ERRC(wrong_kind, remote::Shared<long>::open("v", options));
  EXPECT_ERRC(wrong_kind, remote::Shared<Bytes>::open("v", options));
  EXPECT_ERRC(wrong_kind, remote::Shared<Bytes>::open_or_create("v", {}, options));
  EXPECT_ERRC(wrong_kind, remote::Shared<int>::open("g", options));
  EXPECT_ERRC(wrong_kind, remote::Cond::open("v", options));
  EXPECT_ERRC(wrong_kind, remote::Cond::open_or_create("g", options));
  EXPECT_ERRC(wrong_kind, remote::WaitGroup::open("v", options));

  remote::remove("v", options);
  remote::Shared<long>::create("v", 0, options);
  EXPECT_ERRC(wrong_kind, value.update([](int& number) { ++number; }));
}

TEST_P(RemoteValues, TheLargestValueTravelsWhole) {
  using Large = std::array<char, max_shared_bytes>;
  const auto first = std::make_unique<Large>();
  const auto value = remote::Shared<Large>::create("v", *first, options);
  value.update([](Large& bytes) { bytes.back() = 'z'; });
  EXPECT_EQ(value.get().back(), 'z');
}

TEST_P(RemoteValues, AnUpdateThatIsHeldUpBlocksNobodyAndIsCalledAgain) {
  const auto value = remote::Shared<int>::create("v", 0, options);
  std::vector<int> seen;
  const int result = value.update([&](int& number) {
    seen.push_back(number++);
    if (seen.size() == 1) value.update([](int& other) { other += 10; });
  });
  EXPECT_EQ(result, 11);
  EXPECT_THAT(seen, testing::ElementsAre(0, 10));
}

TEST_P(RemoteValues, AWaitEndsAtItsValueItsTimeoutItsStopOrARemoval) {
  const auto value = remote::Shared<int>::create("v", 0, options);
  const auto until = [&](int wanted, const std::stop_token& stop = {}) {
    return in_background(
        [&, wanted, stop] { return value.wait([=](int now) { return now >= wanted; }, patience, stop); });
  };
  EXPECT_ERRC(timed_out, value.wait([](int now) { return now != 0; }, 20ms));
  std::stop_source stop;
  auto low = until(1);
  auto high = until(2);
  auto stopped = until(9, stop.get_token());
  ASSERT_TRUE(has_waiters(value, 3));
  value.update([](int) { return 1; });
  EXPECT_EQ(low.get(), 1);
  value.update([](int) { return 2; });
  EXPECT_EQ(high.get(), 2);
  stop.request_stop();
  EXPECT_ERRC(cancelled, stopped.get());
  ASSERT_TRUE(has_waiters(value, 0));
  auto removed = until(9);
  ASSERT_TRUE(has_waiters(value, 1));
  remote::remove("v", options);
  EXPECT_ERRC(removed, removed.get());
}

TEST_P(RemoteValues, AWaiterGetsAValueThatIsRemovedRightAfterItsCommit) {
  const auto value = remote::Shared<int>::create("v", 0, options);
  auto last = in_background([&] { return value.wait([](int now) { return now != 0; }, patience); });
  ASSERT_TRUE(has_waiters(value, 1));
  if (GetParam() == Route::shm) {
    daemon.process().stop();
    *Shared<int>::open("v").lock() = 1;
    convene::remove("v");
    daemon.process().resume();
  } else {
    value.update([](int& number) { ++number; });
    remote::remove("v", options);
  }
  EXPECT_EQ(last.get(), 1);
}

// With contents alone, a late copy would find its expected value again.
TEST_P(RemoteValues, ARepeatOfASetChangesNothingThoughTheValueHasChangedBack) {
  const auto value = remote::Shared<char>::create("v", 'a', options);
  const auto stub =
      v1::ValueService::NewStub(grpc::CreateChannel(daemon.address(), grpc::InsecureChannelCredentials()));
  v1::GetValueRequest get;
  get.set_name("v");
  v1::GetValueResponse first;
  ASSERT_TRUE(stub->GetValue(std::make_unique<grpc::ClientContext>().get(), get, &first).ok());
  const auto set = [&](const std::string& id, const std::string& bytes) -> std::string {
    v1::SetValueRequest request;
    request.set_name("v");
    request.set_value(bytes);
    request.set_expected(first.digest());
    request.set_request_id(id);
    v1::SetValueResponse response;
    grpc::ClientContext context;
    const grpc::Status status = stub->SetValue(&context, request, &response);
    return !status.ok() ? status.error_message() : response.stored() ? "stored" : "conflict";
  };
  EXPECT_EQ(set("won", "b"), "stored");
  EXPECT_EQ(set("lost", "c"), "conflict");
  EXPECT_EQ(set("won", "b"), "stored");
  value.update([](char) { return 'a'; });
  EXPECT_EQ(set("won", "b"), "stored");
  EXPECT_EQ(set("lost", "c"), "conflict");
  EXPECT_THAT(set("won", "d"), testing::HasSubstr("different call"));
  EXPECT_THAT(set("long", "bb"), testing::HasSubstr("not a Shared of 2 bytes"));
  EXPECT_THAT(set("empty", ""), testing::HasSubstr("cannot have 0 bytes"));
  if (GetParam() == Route::shm) {
    const auto local = Shared<char>::open("v");
    std::optional guard(local.lock());
    EXPECT_EQ(set("locked out", "e"), "conflict");
    guard.reset();
    EXPECT_EQ(set("locked out", "e"), "conflict");
  }
  EXPECT_EQ(value.get(), 'a');
}

TEST_P(RemoteValues, ARepeatedWaitLeavesNoAttemptBehindToTakeASignal) {
  const auto cond = remote::Cond::create("c", options);
  const auto stub =
      v1::ValueService::NewStub(grpc::CreateChannel(daemon.address(), grpc::InsecureChannelCredentials()));
  const auto attempt = [&] {
    v1::AwaitSignalRequest request;
    request.set_name("c");
    request.set_request_id("the same");
    *request.mutable_timeout() = wire::to_message(patience);
    v1::AwaitSignalResponse response;
    return stub->AwaitSignal(std::make_unique<grpc::ClientContext>().get(), request, &response).error_code();
  };
  auto first = in_background(attempt);
  ASSERT_TRUE(has_waiters(cond, 1));
  auto repeat = in_background(attempt);
  EXPECT_EQ(first.get(), grpc::UNAVAILABLE);
  cond.signal();
  EXPECT_EQ(repeat.get(), grpc::OK);
}

TEST_P(RemoteValues, AnUpdateWhoseAnswerIsLostCountsOnce) {
  Link link = link_to(*this);
  remote::Options far = options;
  far.address = "unix:" + link.address();
  const auto near = remote::Shared<int>::create("v", 0, options);
  auto updated = in_background([&] {
    return remote::Shared<int>::open("v", far).update([&](int& number) {
      if (number++ == 0) link.drop_answers();
    });
  });
  near.wait([](int number) { return number == 1; }, patience);
  link.cut();
  daemon.restart();
  link.restore();
  EXPECT_EQ(updated.get(), 1);
  EXPECT_EQ(near.get(), 1);
}

TEST_P(RemoteValues, AnUpdateThatNoDaemonAnswersMayHaveTakenEffect) {
  options.retry_for = 0s;
  const auto value = remote::Shared<int>::create("v", 0, options);
  EXPECT_TRUE(throws(Errc::unavailable, [&] { value.update([&](int&) { daemon.process().stop(); }, 0s); },
                     {"may have taken effect"}));
}

TEST_P(RemoteValues, ASignalWakesTheLongestWaiterAndABroadcastAll) {
  const auto cond = remote::Cond::open_or_create("c", options);
  cond.signal();
  EXPECT_FALSE(cond.wait_for(20ms));
  std::stop_source stop;
  ASSERT_TRUE(has_waiters(cond, 0));
  auto gone = waiter_number(1, cond, stop.get_token());
  auto first = waiter_number(2, cond);
  auto second = waiter_number(3, cond);
  auto third = waiter_number(4, cond);
  stop.request_stop();
  EXPECT_ERRC(cancelled, gone.get());
  remote::Cond::open("c", options).signal();
  EXPECT_TRUE(first.get());
  ASSERT_TRUE(has_waiters(cond, 2));
  cond.broadcast();
  EXPECT_TRUE(second.get());
  EXPECT_TRUE(third.get());
  EXPECT_FALSE(cond.wait_for(0s));

  ASSERT_TRUE(has_waiters(cond, 0));
  auto removed = waiter_number(1, cond);
  remote::remove("c", options);
  EXPECT_ERRC(removed, removed.get());
}

TEST_P(RemoteValues, ACondWaitThatMayHaveMissedItsSignalReturnsAndLeavesTheLine) {
  const auto cond = remote::Cond::create("c", options);
  auto cut_off = waiter_number(1, cond);
  daemon.restart();
  EXPECT_TRUE(cut_off.get());
  const std::int64_t stale = cond.status().waiters;  // etcd counts a dead daemon's until its lease ends.
  auto next = in_background([&] { return cond.wait_for(patience); });
  ASSERT_TRUE(eventually([&] { return cond.status().waiters > stale; }));
  cond.signal();
  EXPECT_TRUE(next.get());
}

TEST_F(SharedWithLocals, ARemoteWaiterSeesEachLocalCommitWithoutASignal) {
  const auto local = Shared<int>::create("v", 0);
  const auto value = remote::Shared<int>::open("v", options);
  // The daemon's look each second would need far longer than this.
  const auto deadline = detail::deadline_after(patience);
  for (int round = 1; round <= 200; ++round) {
    auto seen = in_background([&] {
      return value.wait([&](int now) { return now != round - 1; }, deadline - detail::Clock::now());
    });
    if (round % 2 == 0) {
      ASSERT_TRUE(eventually([&] { return local.status().waiters == 1; }));
    }
    auto guard = local.lock();
    *guard = -1;
    guard.rollback();
    *local.lock() = round;
    ASSERT_EQ(seen.get(), round);
  }
}

TEST_F(SharedWithLocals, AStoppedHolderStallsOnlyItsValueAndItsDeathRollsBack) {
  const auto local = Shared<int>::create("v", 5);
  const Handshake holding;
  Child holder([&] {
    const auto guard = local.lock();
    *guard = 99;
    holding.post();
    hang();
  });
  holding.wait();
  holder.stop();
  const auto value = remote::Shared<int>::open("v", options);
  EXPECT_TRUE(throws(Errc::timed_out, [&] { static_cast<void>(value.get(20ms)); }, {"lock"}));
  auto updated = in_background([&] { return value.update([](int& number) { ++number; }, patience); });
  ASSERT_TRUE(has_waiters(value, 1));
  EXPECT_EQ(remote::Shared<int>::create("other", 1, options).get(), 1);
  holder.kill();
  EXPECT_EQ(updated.get(), 6);
  EXPECT_EQ(*local.lock(), 6);
}

TEST_F(SharedWithLocals, AnUpdateThatTimesOutBehindAHolderStoresNothing) {
  const auto local = Shared<int>::create("v", 5);
  std::optional<Shared<int>::Guard> guard;
  EXPECT_ERRC(timed_out, remote::Shared<int>::open("v", options)
                             .update([&](int& number) { ++number, guard = local.lock(); }, 20ms));
  guard.reset();
  EXPECT_EQ(remote::Shared<int>::open("v", options).get(), 5);
}

TEST_F(SharedWithLocals, LocalAndRemoteWaitersStandInOneLine) {
  const auto local = Cond::create("c");
  const auto cond = remote::Cond::open("c", options);
  auto first = waiter_number(1, cond);
  auto second = in_background([&] {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    return local.wait_for(lock, patience);
  });
  ASSERT_TRUE(has_waiters(cond, 2));
  auto third = waiter_number(3, cond);
  local.signal();
  EXPECT_TRUE(first.get());
  cond.signal();
  EXPECT_EQ(second.get(), std::cv_status::no_timeout);
  EXPECT_EQ(local.waiters(), 1);
  local.broadcast();
  EXPECT_TRUE(third.get());
}

TEST_F(SharedWithLocals, NoUpdateIsLostOrCountedTwiceWhileDaemonsAndLocalUpdatersAreKilled) {
  const auto local = Shared<Tally>::create("tally");
  const auto start_local = [&] {
    return Child([&] {
      for (int i = 0; i < 1'000'000; ++i, std::this_thread::sleep_for(100us))
        local.lock()->count(Tally::local);
    });
  };
  Child other = start_local();
  options.retry_for = 2s;  // An update whose outcome is unknown takes this long.
  Updaters updaters(options);
  std::minstd_rand random(1);
  for (int kill = 0; kill < 30; ++kill) {
    ASSERT_TRUE(updaters.make_progress());
    std::this_thread::sleep_for(1us * (random() % 2000));
    daemon.restart();
    if (kill % 5 == 0) other = start_local();
  }
  other.kill();
  EXPECT_GT(updaters.finish_and_check().by[Tally::local], 0);
}

}  // namespace
}  // namespace convene::test
