// The Poller's begin, dispatch and cancel, and the rings that others owe it. Its timer never fires here.

#include <gmock/gmock.h>
#include <poll.h>

#include "tests/proof/points/groups.hpp"
#include "tests/proof/points/limited.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

// An event loop that has no tick to help it.
void dispatch_while_readable(Poller& poller) {
  pollfd readable{poller.fd(), POLLIN, 0};
  for (int turn = 0; turn < 10 && poll(&readable, 1, 0) > 0; ++turn) poller.dispatch();
}

// Counts the calls that have no error.
Poller::Callback counting(int& successes) {
  return [&](const std::exception_ptr& error) { successes += error ? 0 : 1; };
}

// The victim's wait begins, and is dispatched once in vain, while the count reaches zero.
TEST(PollerPoints, AWaitThatBeginsMissesNoZero) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", 1);
    const test::Scratch<bool> began;
    stage.cast([&] {
      Poller poller;
      int successes = 0;
      Poller::Callback callback = counting(successes);
      mark();
      const Pending pending = poller.wait(group, std::move(callback));
      *began = true;
      poller.dispatch();
      mark();
      dispatch_while_readable(poller);
      EXPECT_EQ(successes, 1);
    });
    stage.interrupt();
    group.done();
    const bool reused = *began;
    if (reused) group.add(1);
    stage.resume();
    if (reused) group.done();
    expect_reusable(group);
  });
}

TEST(PollerPoints, ADoneOrADeathMakesTheDescriptorReadable) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g");
    stage.cast([&] {
      Task task = group.start("w");
      mark();
      task.done();
      mark();
    });
    Poller poller;
    std::optional<std::vector<Failure>> failures;
    const Pending pending = poller.wait(group, [&](const std::exception_ptr& error) {
      failures = error ? test::failures_of([&] { std::rethrow_exception(error); }) : std::vector<Failure>();
    });
    dispatch_while_readable(poller);
    EXPECT_FALSE(failures);
    stage.interrupt();
    dispatch_while_readable(poller);
    EXPECT_TRUE(failures || (!stage.killed() && !stage.finished()));
    stage.resume();
    dispatch_while_readable(poller);
    ASSERT_TRUE(failures);
    EXPECT_LE(failures->size(), stage.finished() ? 0U : 1U);
    expect_lost(*failures, stage.pid(), "w");
    expect_reusable(group);
  });
}

enum class Call { begin, dispatch, cancel };

// The victim's poller waits for a permit, ahead of a thread of ours. Room comes before the traced dispatch,
// and otherwise during the traced call.
void poll_for_permit(Stage& stage, Call traced) {
  const Limited limited(Kind::semaphore);
  Limited::Hold ours = limited.enter();
  Limited::Hold other = traced == Call::dispatch ? Limited::Hold() : limited.enter();
  stage.cast([&] {
    const auto semaphore = Semaphore::open("l");
    const auto run = [&](Call call, const std::function<void()>& action) {
      if (call == traced) mark();
      action();
      if (call == traced) mark();
    };
    Poller poller;
    Pending pending;
    std::optional<Limited::Hold> hold;
    run(Call::begin, [&] {
      pending = poller.acquire(semaphore, "w", [&](const std::exception_ptr& error, Permit permit) {
        if (!error) hold = {.permit = std::move(permit)};
      });
    });
    if (traced == Call::cancel) run(Call::cancel, [&] { pending.cancel(); });
    if (traced == Call::dispatch) run(Call::dispatch, [&] { poller.dispatch(); });
    dispatch_while_readable(poller);
    EXPECT_FALSE(hold && traced == Call::cancel);
    // Unless it has the permit, our thread has.
    EXPECT_TRUE(hold || traced == Call::cancel || status("l").count == Limited::size);
    if (!hold) return;
    limited.note(*hold);
    limited.leave(*hold);
  });
  stage.interrupt();
  RoomWaiter next(limited);
  limited.leave(other);
  stage.finished() ? answer_rings() : pass(2 * a_while);
  EXPECT_TRUE(next.served() || traced != Call::cancel);
  stage.resume();
  stage.killed() ? pass(a_while) : answer_rings();
  EXPECT_TRUE(next.served());
  limited.leave(next.hold);
  limited.leave(ours);
  limited.expect_all_free();
}

TEST(PollerPoints, AnAcquireThatBeginsMissesNoRoomAndHoldsUpNobody) {
  at_every_point([](Stage& stage) { poll_for_permit(stage, Call::begin); });
}

TEST(PollerPoints, ADispatchThatTakesAPermitLosesNoSlot) {
  at_every_point([](Stage& stage) { poll_for_permit(stage, Call::dispatch); });
}

TEST(PollerPoints, ACancelledAcquireTakesNoSlot) {
  at_every_point([](Stage& stage) { poll_for_permit(stage, Call::cancel); });
}

TEST(PollerPoints, ACancelledCondWaitConsumesNoSignal) {
  at_every_point([](Stage& stage) {
    const auto cond = Cond::create("c");
    stage.cast([&] {
      Poller poller;
      Pending pending = poller.wait(cond, [](const std::exception_ptr&) { ADD_FAILURE(); });
      mark();
      pending.cancel();
      mark();
    });
    Poller poller;
    int woken = 0;
    const std::array pending{poller.wait(cond, counting(woken)), poller.wait(cond, counting(woken))};
    stage.interrupt();
    cond.signal();
    stage.resume();
    dispatch_while_readable(poller);
    EXPECT_EQ(woken, 1);
    EXPECT_EQ(cond.waiters(), 1U);
    expect_no_leak("c");
  });
}

}  // namespace
}  // namespace convene::proof
