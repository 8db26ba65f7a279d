// Retries, replacements, once, restarts, several slots and resizing.

#include <array>

#include "tests/c/fixture.hpp"

namespace convene::test {
namespace {

using CCarryOn = InTempDir;
using testing::StrEq;

std::int64_t wall_clock_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

TEST_F(CCarryOn, AFailureHasItsTimeAndARetryWithdrawsIt) {
  const std::array<const char*, 2> members{"db", nullptr};
  CGroup group;
  ASSERT_OK(convene_group_create_with_members("g", members.data(), 0, nullptr, group.out()));
  const std::int64_t before = wall_clock_ns();
  convene_task* task = nullptr;
  ASSERT_OK(convene_group_claim(group, "db", &task));
  ASSERT_OK(convene_task_fail(task, "no disk"));
  EXPECT_CODE(TASK_FAILED, "no disk", convene_group_wait(group, nullptr));
  const convene_failure copy = convene_error_last()->failures.items[0];
  std::int64_t time_ns = 0;
  ASSERT_OK(convene_failure_time(&copy, &time_ns));
  EXPECT_GE(time_ns, before - CONVENE_SECOND);
  EXPECT_LE(time_ns, wall_clock_ns());
  const convene_failure made_up{};
  EXPECT_CODE(INVALID_ARGUMENT, "null", convene_failure_time(&made_up, &time_ns));

  ASSERT_OK(convene_group_claim(group, "db", &task));
  ASSERT_OK(convene_task_done(task));
  EXPECT_OK(convene_group_wait(group, nullptr));
}

TEST_F(CCarryOn, ATaskThatPassesOnAReportNamesItsCauseInOneLine) {
  const auto first = WaitGroup::create("first");
  const auto second = WaitGroup::create("second");
  first.start("db").fail("no disk");
  const auto wait_for_first = [](void* /*context*/) -> const char* {
    CGroup group;
    EXPECT_OK(convene_group_open("first", nullptr, group.out()));
    return convene_group_wait(group, nullptr) == 0 ? nullptr : convene_error_message();
  };
  CGroup group;
  ASSERT_OK(convene_group_open("second", nullptr, group.out()));
  ASSERT_OK(convene_group_go(group, "web", wait_for_first, nullptr));
  EXPECT_EQ(reported_by(second).at(0).reason, "stopped because " + to_string(reported_by(first).at(0)));
}

TEST_F(CCarryOn, AReplacementTakesTheVacancyAndItsPhase) {
  convene_options options = CONVENE_OPTIONS_INIT;
  options.replace_within_ns = -1;
  CBarrier barrier;
  EXPECT_CODE(INVALID_ARGUMENT, "replace_within_ns", convene_barrier_create("b", 1, &options, barrier.out()));
  options.replace_within_ns = 3600 * CONVENE_SECOND;
  ASSERT_OK(convene_barrier_create("b", 1, &options, barrier.out()));
  const pid_t dead = die_holding([] {
    Member first = Barrier::open("b").join("rank");
    first.arrive_and_wait();
    return first;
  });

  Owner<convene_listing, convene_listing_free> listing;
  ASSERT_OK(convene_list(nullptr, listing.out()));
  std::int64_t number = 0;
  ASSERT_OK(convene_status_replace_within(&listing->objects[0], &number));
  EXPECT_EQ(number, options.replace_within_ns);
  convene_failures vacancies{};
  ASSERT_OK(convene_status_vacancies(&listing->objects[0], &vacancies));
  ASSERT_EQ(vacancies.length, 1U);
  EXPECT_THAT(vacancies.items[0], FieldsAre(dead, 1, StrEq("rank"), _, _, _));

  convene_member* member = nullptr;
  ASSERT_OK(convene_barrier_join(barrier, "rank", &member));
  std::uint64_t phase = 0;
  ASSERT_OK(convene_member_phase(member, &phase));
  EXPECT_EQ(phase, 1U);
  ASSERT_OK(convene_member_arrive_and_wait(member, nullptr, nullptr));
  ASSERT_OK(convene_member_replacements(member, &number));
  EXPECT_EQ(number, 1);
  ASSERT_OK(convene_member_arrive_and_drop(member));
}

TEST_F(CCarryOn, OnceRunsUntilItHasSucceeded) {
  const auto work = [](void* reason) { return static_cast<const char*>(reason); };
  std::string reason = "no database";
  int ran = -1;
  EXPECT_CODE(TASK_FAILED, reason, convene_once("migrate", work, reason.data(), nullptr, nullptr, &ran));
  EXPECT_EQ(ran, 0);
  Child runner = keeping([] { return WaitGroup::open("migrate").claim("once"); });
  EXPECT_CODE(TIMED_OUT, "migrate", convene_once("migrate", work, nullptr, nullptr, &briefly, &ran));
  runner.kill();
  ASSERT_OK(convene_once("migrate", work, nullptr, nullptr, nullptr, &ran));
  EXPECT_EQ(ran, 1);
  ASSERT_OK(convene_once("migrate", work, reason.data(), nullptr, nullptr, &ran));
  EXPECT_EQ(ran, 0);
  EXPECT_CODE(INVALID_ARGUMENT, "the work",
              convene_once("other", nullptr, nullptr, nullptr, nullptr, nullptr));
}

TEST_F(CCarryOn, AProgramIsRestartedHandedOnAndTerminated) {
  CGroup starting;
  CGroup running;
  ASSERT_OK(convene_group_create("starting", 0, nullptr, starting.out()));
  ASSERT_OK(convene_group_create("running", 0, nullptr, running.out()));
  convene_exec_options options = CONVENE_EXEC_OPTIONS_INIT;
  options.restarts = 1;
  options.max_open_files = 99;
  const std::array<const char*, 4> flaky{"sh", "-c", "test $CONVENE_ATTEMPT = 2 -a $(ulimit -Sn) = 99",
                                         nullptr};
  ASSERT_OK(convene_group_exec(starting, flaky.data(), &options, nullptr));
  EXPECT_OK(convene_group_wait(starting, nullptr));

  options.until_ready = 1;
  options.then = "running";
  const std::array<const char*, 3> server{READY_PROGRAM, "stay", nullptr};
  ASSERT_OK(convene_group_exec(starting, server.data(), &options, nullptr));
  ASSERT_OK(convene_group_wait(starting, nullptr));
  EXPECT_CODE(TIMED_OUT, "running", convene_group_wait(running, &only_try));
  EXPECT_CODE(INVALID_ARGUMENT, "grace_ns", convene_group_terminate(starting, -1, nullptr));
  ASSERT_OK(convene_group_terminate(starting, CONVENE_FOREVER, nullptr));
  EXPECT_CODE(TASK_FAILED, "SIGTERM", convene_group_wait(running, nullptr));
  CGroup gone;
  ASSERT_OK(convene_group_begin_terminate(starting, 0, gone.out()));
  EXPECT_OK(convene_group_wait(gone, nullptr));
}

TEST_F(CCarryOn, SeveralSlotsComeTogetherAndResizingMakesRoom) {
  CSemaphore gpus;
  ASSERT_OK(convene_semaphore_create("gpus", 3, nullptr, gpus.out()));
  convene_permit* permit = nullptr;
  EXPECT_CODE(INVALID_ARGUMENT, "4", convene_semaphore_acquire_slots(gpus, 4, "", nullptr, &permit));
  ASSERT_OK(convene_semaphore_acquire_slots(gpus, 2, "train", nullptr, &permit));
  std::array<std::int64_t, 2> slots{};
  EXPECT_CODE(INVALID_ARGUMENT, "2 slots", convene_permit_slots(permit, slots.data(), 1));
  ASSERT_OK(convene_permit_slots(permit, slots.data(), slots.size()));
  EXPECT_THAT(slots, ElementsAre(0, 1));

  CPoller poller;
  ASSERT_OK(convene_poller_create(poller.out()));
  const auto keep = [](void* place, const convene_result* result) {
    *static_cast<convene_permit**>(place) = result->permit;
  };
  convene_permit* second = nullptr;
  ASSERT_OK(convene_poller_acquire_slots(poller, gpus, 2, "evaluate", nullptr, keep, &second, nullptr));
  CStatus status;
  ASSERT_OK(convene_object_status(gpus, status.out()));
  const std::int64_t* held = nullptr;
  std::size_t length = 0;
  ASSERT_OK(convene_holder_slots(&status->holders[0], &held, &length));
  EXPECT_THAT(std::vector(held, held + length), ElementsAre(0, 1));
  const char* label = nullptr;
  ASSERT_OK(convene_status_waiter_label(status, 0, &label));
  EXPECT_STREQ(label, "evaluate");
  EXPECT_CODE(INVALID_ARGUMENT, "index", convene_status_waiter_label(status, 1, &label));

  ASSERT_OK(convene_semaphore_resize(gpus, 4));
  ASSERT_TRUE(eventually([&] { return convene_poller_dispatch(poller, nullptr) == 0 && second != nullptr; }));
  ASSERT_OK(convene_permit_slots(second, slots.data(), slots.size()));
  EXPECT_THAT(slots, ElementsAre(2, 3));
  EXPECT_OK(convene_permit_release(second));
  EXPECT_OK(convene_permit_release(permit));

  const auto limited = WaitGroup::create("pool", 0, {.limit = 1});
  CGroup pool;
  ASSERT_OK(convene_group_open("pool", nullptr, pool.out()));
  ASSERT_OK(convene_group_resize(pool, 5));
  EXPECT_EQ(limited.status().size, 5);
}

}  // namespace
}  // namespace convene::test
