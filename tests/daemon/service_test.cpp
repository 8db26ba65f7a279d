// The layer above the back ends, stepped by hand over a back end that does only what a test tells it to.

#include <gmock/gmock.h>

#include <deque>

#include "daemon/service/blocking_call.hpp"
#include "daemon/service/repeats.hpp"

namespace convene::daemon {
namespace {

using namespace std::chrono_literals;

class SteppedScheduler final : public Scheduler {
 public:
  [[nodiscard]] Deadline now() const override { return time; }

  /// Runs each timer at its own time.
  void advance(Clock::duration length) {
    const Deadline end = time + length;
    while (next_due() <= end) {
      time = std::max(time, next_due());
      run_due();
    }
    time = std::max(time, end);
  }

  Deadline time = Deadline(1h);
};

// What a test decides about one wait, and sees of it.
struct WaitScript {
  PendingWait::Place place{};
  std::function<PendingWait::Progress()> poll = [] { return PendingWait::Progress{}; };
  int polls = 0;
  int refreshes = 0;
  bool given_up = false;

  void succeed() {
    poll = [] { return PendingWait::Progress{Answer{}}; };
  }
};

class ScriptedWait final : public PendingWait {
 public:
  explicit ScriptedWait(WaitScript& script) : PendingWait(script.place), script_(script) {}
  ~ScriptedWait() override { script_.given_up = true; }

  Progress poll() override {
    ++script_.polls;
    return script_.poll();
  }
  void refresh_receipt() override { ++script_.refreshes; }

 private:
  WaitScript& script_;
};

struct ScriptedBackend final : Backend {
  void start(Changed report) override { changed = std::move(report); }
  void apply(const Call& /*call*/, Reply<Answer> reply) override { applies.push_back(std::move(reply)); }
  std::shared_ptr<PendingWait> await_name(const std::string& /*name*/) override {
    return std::make_shared<ScriptedWait>(name_wait);
  }
  [[nodiscard]] std::string name_in(const std::string& lease) const override { return lease; }
  void renew(std::vector<std::string> leases, Deadline /*deadline*/,
             Reply<std::vector<std::string>> reply) override {
    reply(std::move(leases));
  }
  void status(const std::string& /*name*/, Reply<Status> reply) override {
    statuses.push_back(std::move(reply));
  }
  void list(const std::string& /*after*/, std::size_t /*limit*/, Reply<Page> reply) override {
    pages.push_back(std::move(reply));
  }
  void store_id(Deadline /*deadline*/, Reply<std::string> reply) override { reply(std::string("scripted")); }
  Vitals vitals() override { return {}; }

  Changed changed;
  WaitScript name_wait;
  std::deque<Reply<Answer>> applies;
  std::deque<Reply<Status>> statuses;
  std::deque<Reply<Page>> pages;
};

template <class Value, class Given>
void answer(std::deque<Reply<Value>>& replies, Given result) {
  ASSERT_FALSE(replies.empty());
  const Reply<Value> reply = std::move(replies.front());
  replies.pop_front();
  reply(std::move(result));
}

template <class Value>
std::string verdict(const Result<Value>& result) {
  if (result.index() == 0) return "OK";
  const std::optional<Errc> code = errc_of(result);
  return code ? std::string(to_string(*code)) : "timeout";
}

class ServiceLayer : public testing::Test {
 protected:
  struct Caller : WaitScript {
    std::string verdict = "none";
    std::weak_ptr<BlockingCall> call;
  };

  ServiceLayer() { service.start(); }

  Caller& call(BlockingCall::Timeouts timeouts = {}, Call what = {.operation = op::Wait{}, .name = "g"}) {
    Caller& caller = callers.emplace_back();
    const auto blocking = std::make_shared<BlockingCall>(
        service, std::move(what), timeouts,
        [&caller](const Result<Answer>& result) { caller.verdict = verdict(result); });
    caller.call = blocking;
    blocking->begin();
    return caller;
  }

  Caller& park(Caller& caller, PendingWait::Place place = {}) {
    caller.place = place;
    answer(backend.applies, Answer{.wait = std::make_shared<ScriptedWait>(caller)});
    return caller;
  }

  void say_not_found() { answer(backend.applies, make_error(Errc::not_found, "g", "no such object")); }

  void ask_status(std::string& seen, Deadline deadline = detail::never) {
    service.queries.status("g", deadline, [&seen](const Result<std::shared_ptr<SharedStatus>>& result) {
      seen = result.index() == 0 ? std::to_string(std::get<0>(result)->status.count) : verdict(result);
    });
  }

  std::deque<Caller> callers;
  SteppedScheduler clock;
  ScriptedBackend backend;
  Service service{clock, backend, {.waits = 1000}};
};

TEST_F(ServiceLayer, AChangePollsOnlyTheFirstPendingCallOfEachLine) {
  Caller& second = park(call(), {{1}, {20}});
  Caller& first = park(call(), {{1}, {10}});
  Caller& third = park(call(), {{1}, {30}});
  Caller& apart = park(call(), {{2}, {40}});
  first.succeed();
  apart.succeed();
  EXPECT_TRUE(backend.changed("g"));
  EXPECT_THAT((std::array{first.verdict, second.verdict, apart.verdict}),
              testing::ElementsAre("OK", "none", "OK"));
  EXPECT_EQ(third.polls, 0);
  EXPECT_FALSE(backend.changed("another name"));
}

TEST_F(ServiceLayer, ACrowdIsReleasedInSlicesBetweenWhichOtherWorkRuns) {
  for (int caller = 0; caller < 100; ++caller) park(call());
  for (Caller& caller : callers) {
    caller.poll = [this] {
      clock.time += Scheduler::slice / 10;
      return PendingWait::Progress{Answer{}};
    };
  }
  backend.changed("g");
  EXPECT_EQ(service.parked.size(), 90U);
  std::size_t parked_meanwhile = 0;
  clock.post([&] { parked_meanwhile = service.parked.size(); });
  clock.advance(1s);
  EXPECT_EQ(parked_meanwhile, 80U);
  EXPECT_EQ(service.parked.size(), 0U);
}

TEST_F(ServiceLayer, AWaitIsPolledAgainWhenItAsksThoughNothingChanges) {
  Caller& caller = call();
  caller.poll = [this, end = clock.now() + 2s] {
    if (clock.now() >= end) throw Error(Errc::task_failed, "gave up");
    return PendingWait::Progress{.poll_again = end};
  };
  park(caller);
  clock.advance(1999ms);
  EXPECT_EQ(caller.verdict, "none");
  clock.advance(1ms);
  EXPECT_EQ(caller.verdict, "task_failed");
}

TEST_F(ServiceLayer, ATimeoutComesAfterAStatusAndNeverHidesWhatThatBroughtToLight) {
  Caller& late = park(call({.all = 1h}), {{1}});
  Caller& lucky = park(call({.all = 2h}), {{2}});
  clock.advance(1h - 1ns);
  EXPECT_TRUE(backend.statuses.empty());
  clock.advance(1ns);
  answer(backend.statuses, Status{});
  EXPECT_EQ(late.verdict, "timeout");
  EXPECT_TRUE(late.given_up);
  clock.advance(1h);
  lucky.succeed();
  answer(backend.statuses, Status{});
  EXPECT_EQ(lucky.verdict, "OK");
}

TEST_F(ServiceLayer, ACallDoesNotTimeOutWhileItIsTakingALease) {
  Caller& caller = park(call({.all = 1s}));
  caller.poll = [] { return PendingWait::Progress{.committing = true}; };
  clock.advance(1s);
  answer(backend.statuses, Status{});
  EXPECT_EQ(caller.verdict, "none");
  caller.succeed();
  backend.changed("g");
  EXPECT_EQ(caller.verdict, "OK");
}

TEST_F(ServiceLayer, ACallIsAppliedAgainOnceItsNameAppears) {
  const Caller& caller = call({.appear = 1h});
  say_not_found();
  clock.advance(59min);
  EXPECT_TRUE(backend.applies.empty());
  backend.name_wait.succeed();
  backend.changed("g");
  answer(backend.applies, Answer{});
  EXPECT_EQ(caller.verdict, "OK");
}

TEST_F(ServiceLayer, EitherTimeoutEndsTheWaitForANameAfterOneLastAttempt) {
  for (const BlockingCall::Timeouts timeouts : {BlockingCall::Timeouts{2h, 1h}, {1h, 2h}}) {
    const Caller& caller = call(timeouts);
    say_not_found();
    clock.advance(1h);
    EXPECT_EQ(caller.verdict, "none");
    say_not_found();
    EXPECT_EQ(caller.verdict, "not_found");
  }
}

TEST_F(ServiceLayer, ACancelledCallGivesUpItsPlaceAndLetsTheNextGoOn) {
  Caller& first = park(call());
  Caller& second = park(call());
  second.succeed();
  first.call.lock()->cancel();
  EXPECT_TRUE(first.given_up);
  EXPECT_EQ(second.verdict, "OK");

  Caller& early = call();
  early.call.lock()->cancel();
  EXPECT_TRUE(park(early).given_up);
  EXPECT_EQ(service.parked.size(), 0U);
  EXPECT_TRUE(first.call.expired() && second.call.expired() && early.call.expired());
}

TEST_F(ServiceLayer, ARepeatedBeginTakesThePlaceOfItsEarlierAttempt) {
  const Call acquire{.operation = op::Begin{}, .name = "g", .request_id = "id"};
  Caller& earlier = park(call({.all = 1s}, acquire));
  const Caller& behind = park(call());
  const Caller& repeat = call({}, acquire);
  EXPECT_TRUE(backend.applies.empty());
  EXPECT_EQ(earlier.verdict, "unavailable");
  clock.advance(1min);
  EXPECT_TRUE(backend.statuses.empty());
  earlier.succeed();
  backend.changed("g");
  EXPECT_EQ(repeat.verdict, "OK");
  EXPECT_EQ(behind.verdict, "none");
}

TEST_F(ServiceLayer, TheReceiptOfAWaitIsRefreshedForAsLongAsItLasts) {
  const Caller& caller = park(call());
  clock.advance(24h);
  EXPECT_EQ(caller.refreshes, 24h / receipt_refresh_interval);
}

TEST_F(ServiceLayer, OnlyCallsThatMustWaitAreRefusedAtTheLimit) {
  for (int caller = 0; caller < service.limits.waits; ++caller) park(call());
  const Caller& refused = park(call());
  EXPECT_EQ(refused.verdict, "limit_reached");
  EXPECT_TRUE(refused.given_up);
  const Caller& quick = call();
  answer(backend.applies, Answer{});
  EXPECT_EQ(quick.verdict, "OK");
}

TEST_F(ServiceLayer, CallersShareOneStatusThatBeginsAfterTheyAsked) {
  std::vector<std::string> seen(100);
  for (std::string& each : seen) ask_status(each);
  answer(backend.statuses, Status{.count = 1});
  answer(backend.statuses, Status{.count = 2});
  EXPECT_TRUE(backend.statuses.empty());
  EXPECT_EQ(seen[0], "1");
  EXPECT_EQ(std::ranges::count(seen, "2"), 99);
}

TEST_F(ServiceLayer, ACallerWhoseStatusIsSlowHearsSoBeforeItsDeadline) {
  std::string hasty;
  std::string patient;
  ask_status(patient);
  ask_status(hasty, clock.now() + 4s);
  clock.advance(3500ms);
  EXPECT_EQ(std::pair(hasty, patient), std::pair(std::string("unavailable"), std::string()));
  clock.advance(8500ms);
  EXPECT_EQ(patient, "unavailable");
}

TEST_F(ServiceLayer, FullQueuesRefuseAtOnceAndAnswerThoseInThem) {
  std::vector<std::string> seen(QueryQueue::max_statuses + 1);
  for (std::string& each : seen) ask_status(each);
  EXPECT_EQ(seen.back(), "limit_reached");
  for (int query = 0; query < 2; ++query) answer(backend.statuses, Status{});
  EXPECT_EQ(std::ranges::count(seen, "0"), QueryQueue::max_statuses);

  std::vector<std::string> listed;
  for (std::size_t caller = 0; caller < QueryQueue::max_pages + 2; ++caller) {
    service.queries.list({}, 1, detail::never,
                         [&](const Result<Page>& page) { listed.push_back(verdict(page)); });
  }
  EXPECT_THAT(listed, testing::ElementsAre("limit_reached"));
  while (backend.pages.size() == 1) answer(backend.pages, Page{});
  EXPECT_EQ(std::ranges::count(listed, "OK"), QueryQueue::max_pages + 1);
}

TEST(RepeatRules, WhatAReceiptMeansDependsOnTheIdAndOnWhatHasTheName) {
  const std::string uuid = "3f2b8c1e-7a4d-4e9b-a5c6-0d1e2f3a4b5c";
  // For the same object, none, and a new one.
  const auto meanings = [](const Call& call, EarlierCall earlier) {
    earlier.object = 1;
    std::string all;
    for (const std::uint64_t object : {1U, 0U, 2U}) {
      const Result<bool> result = result_of([&] { return is_repeat(call, earlier, object); });
      all += ' ' + (result.index() != 0 ? verdict(result) : std::get<0>(result) ? "repeat" : "new");
    }
    return all.substr(1);
  };
  const Call fixed{.request_id = "step 1"};
  const Call random{.request_id = uuid};
  EXPECT_EQ(meanings(fixed, {}), "repeat repeat new");
  EXPECT_EQ(meanings(fixed, {.made_or_removed = true}), "repeat repeat repeat");
  EXPECT_EQ(meanings(fixed, {.still_waiting = true}), "repeat removed new");
  EXPECT_EQ(meanings(fixed, {.fingerprint = 7}), "invalid_argument new new");
  EXPECT_EQ(meanings(random, {}), "repeat repeat repeat");
  EXPECT_EQ(meanings(random, {.still_waiting = true}), "repeat removed removed");
  EXPECT_EQ(meanings(random, {.fingerprint = 7}), "invalid_argument invalid_argument invalid_argument");
  EXPECT_EQ(meanings({.name_is_generated = true, .request_id = "step 1"}, {}), "repeat repeat repeat");
}

}  // namespace
}  // namespace convene::daemon
