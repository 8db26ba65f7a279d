// The blocking calls, with C++ on the other side of each object.

#include <array>

#include "tests/c/fixture.hpp"

namespace convene::test {
namespace {

using CCalls = InTempDir;
using testing::StrEq;

constexpr std::array<const char*, 4> services{"db", "cache", "web", nullptr};

TEST_F(CCalls, UnitsAndTasksAreCounted) {
  CGroup group;
  ASSERT_OK(convene_group_create("g", 2, nullptr, group.out()));
  const auto same = WaitGroup::open("g");
  convene_task* started = nullptr;
  convene_task* claimed = nullptr;
  ASSERT_OK(convene_group_add(group, 3));
  ASSERT_OK(convene_group_done(group));
  ASSERT_OK(convene_group_start(group, nullptr, &started));
  ASSERT_OK(convene_group_claim(group, "db", &claimed));
  EXPECT_EQ(same.status().count, 5);
  EXPECT_EQ(same.status().unclaimed, 3);
  EXPECT_CODE(NEGATIVE_COUNT, "\"g\"", convene_group_add(group, -4));
  EXPECT_OK(convene_group_add(group, -3));
  EXPECT_OK(convene_task_done(started));
  EXPECT_OK(convene_task_done(claimed));
  EXPECT_OK(convene_group_wait(group, nullptr));
  EXPECT_CODE(NOTHING_TO_CLAIM, "\"g\"", convene_group_claim(group, "db", &claimed));
  EXPECT_EQ(claimed, nullptr);
}

TEST_F(CCalls, AFailedWaitSaysWhoDiedAndWhoNeverCame) {
  CGroup group;
  ASSERT_OK(convene_group_create_with_members("boot", services.data(), 0, nullptr, group.out()));
  ASSERT_OK(convene_group_expect(group, "queue"));
  EXPECT_CODE(TIMED_OUT, "queue", convene_group_wait(group, &only_try));
  convene_wait_options quietly = only_try;
  quietly.quiet = 1;
  EXPECT_CODE(TIMED_OUT, "\"boot\": the wait timed out", convene_group_wait(group, &quietly));
  const pid_t dead = die_holding([] { return WaitGroup::open("boot").claim("db"); });
  convene_wait_options how = CONVENE_WAIT_OPTIONS_INIT;
  how.fail_fast = 1;
  EXPECT_CODE(TASK_FAILED, "\"db\"", convene_group_wait(group, &how));
  convene_task* task = nullptr;
  ASSERT_OK(convene_group_claim(group, "web", &task));
  ASSERT_OK(convene_task_fail(task, "no port"));
  EXPECT_CODE(TASK_FAILED, "no port", convene_group_wait(group, &how));

  const convene_error& error = *convene_error_last();
  ASSERT_EQ(error.failures.length, 2U);
  EXPECT_EQ(error.failures.count, 2);
  EXPECT_THAT(error.failures.items[0], FieldsAre(dead, 1, StrEq("db"), _, StrEq(""), HasSubstr("was lost")));
  EXPECT_THAT(error.failures.items[1], FieldsAre(getpid(), 0, StrEq("web"), StrEq("no port"), _, _));
  EXPECT_EQ(error.unclaimed, 2);
  EXPECT_THAT(std::vector<std::string>(error.missing, error.missing + error.missing_length),
              UnorderedElementsAre("cache", "queue"));

  int failed = 0;
  EXPECT_OK(convene_group_failed(group, &failed));
  EXPECT_EQ(failed, 1);
  Owner<convene_failures, convene_failures_free> cleared;
  ASSERT_OK(convene_group_clear_failures(group, cleared.out()));
  EXPECT_THAT(*cleared, FieldsAre(_, 2U, 2));
  EXPECT_STREQ(cleared->items[1].reason, "no port");
  EXPECT_OK(convene_group_failed(group, &failed));
  EXPECT_EQ(failed, 0);
}

TEST_F(CCalls, KeepGoingWaitsForUnclaimedUnits) {
  CGroup group;
  ASSERT_OK(convene_group_open_or_create("g", 1, nullptr, group.out()));
  WaitGroup::open("g").start().fail("early");
  EXPECT_CODE(TASK_FAILED, "1 never ran", convene_group_wait(group, nullptr));
  convene_wait_options how = briefly;
  how.keep_going = 1;
  EXPECT_CODE(TIMED_OUT, "\"g\"", convene_group_wait(group, &how));
}

TEST_F(CCalls, ALimitMakesTasksWaitForRoom) {
  convene_options options = CONVENE_OPTIONS_INIT;
  options.limit = 1;
  CGroup group;
  ASSERT_OK(convene_group_open_or_create_with_members("g", services.data(), 2, &options, group.out()));
  convene_task* first = nullptr;
  convene_task* second = nullptr;
  ASSERT_OK(convene_group_start_with(group, "first", &only_try, &first));
  EXPECT_CODE(TIMED_OUT, "busy", convene_group_start_with(group, "", &only_try, &second));
  EXPECT_CODE(TIMED_OUT, "first", convene_group_claim_with(group, "db", &briefly, &second));
  convene_work* const work = [](void*) { return "it ran"; };
  EXPECT_CODE(TIMED_OUT, "first", convene_group_go_with(group, "db", work, nullptr, &briefly));
  EXPECT_CODE(TIMED_OUT, "first", convene_group_spawn_with(group, "db", work, nullptr, &only_try, nullptr));
  convene_exec_options exec = CONVENE_EXEC_OPTIONS_INIT;
  exec.timeout_ns = CONVENE_MILLISECOND;
  const std::array<const char*, 2> command{"false", nullptr};
  EXPECT_CODE(TIMED_OUT, "first", convene_group_exec(group, command.data(), &exec, nullptr));
  CStop stop;
  ASSERT_OK(convene_stop_create(stop.out()));
  ASSERT_OK(convene_stop_request(stop));
  convene_wait_options stopped = CONVENE_WAIT_OPTIONS_INIT;
  stopped.stop = stop;
  EXPECT_EQ(convene_group_go_with(group, "db", work, nullptr, &stopped), CONVENE_E_CANCELLED);
  EXPECT_OK(convene_task_done(first));
  ASSERT_OK(convene_group_claim_with(group, "db", nullptr, &second));
  EXPECT_OK(convene_task_done(second));
  EXPECT_THAT(status("g").missing, UnorderedElementsAre("cache", "web"));
  EXPECT_EQ(status("g").unclaimed, 4);
}

TEST_F(CCalls, FunctionsAndProgramsRunAsTasks) {
  CGroup group;
  ASSERT_OK(convene_group_create(nullptr, 0, nullptr, group.out()));
  convene_work* const give_reason = [](void* reason) { return static_cast<const char*>(reason); };
  std::string reason = "no disk";
  pid_t child = 0;
  pid_t program = 0;
  ASSERT_OK(convene_group_spawn(group, "child", give_reason, reason.data(), &child));
  ASSERT_OK(convene_group_spawn(group, "good child", give_reason, nullptr, nullptr));
  ASSERT_OK(convene_group_go(group, "thread", give_reason, reason.data()));
  ASSERT_OK(convene_group_go(group, "good thread", give_reason, nullptr));

  const std::array<const char*, 2> environment{"CODE=a=7", nullptr};
  std::array<const char*, 4> command{"sh", "-c", "test $PWD = /dev && exit ${CODE#a=}", nullptr};
  convene_exec_options options = CONVENE_EXEC_OPTIONS_INIT;
  options.label = "program";
  options.environment = environment.data();
  options.working_directory = "/dev";
  ASSERT_OK(convene_group_exec(group, command.data(), &options, &program));
  options.label = "never ready";
  options.until_ready = 1;
  command[2] = "true";
  ASSERT_OK(convene_group_exec(group, command.data(), &options, nullptr));

  EXPECT_EQ(convene_group_wait(group, nullptr), CONVENE_E_TASK_FAILED);
  const convene_failures failures = convene_error_last()->failures;
  EXPECT_THAT(std::vector(failures.items, failures.items + failures.length),
              UnorderedElementsAre(FieldsAre(child, 0, StrEq("child"), StrEq(reason), _, _),
                                   FieldsAre(getpid(), 0, StrEq("thread"), StrEq(reason), _, _),
                                   FieldsAre(program, 0, StrEq("program"), HasSubstr("7"), _, _),
                                   FieldsAre(_, 0, StrEq("never ready"), HasSubstr("ready"), _, _)));
  int heard = 1;
  EXPECT_OK(convene_notify_ready(&heard));
  EXPECT_EQ(heard, 0);
}

TEST_F(CCalls, ABarrierCountsPhasesAndBreaksAtADeath) {
  CBarrier barrier;
  ASSERT_OK(convene_barrier_create_with_members("step", services.data(), nullptr, barrier.out()));
  CBarrier same;
  EXPECT_OK(convene_barrier_open_or_create_with_members("step", services.data(), nullptr, same.out()));
  EXPECT_CODE(WRONG_KIND, "3", convene_barrier_open_or_create("step", 2, nullptr, same.out()));
  ASSERT_OK(convene_barrier_open("step", nullptr, same.out()));
  std::int64_t parties = 0;
  EXPECT_OK(convene_barrier_parties(same, &parties));
  EXPECT_EQ(parties, 3);

  convene_member* db = nullptr;
  convene_member* cache = nullptr;
  ASSERT_OK(convene_barrier_join(barrier, "db", &db));
  ASSERT_OK(convene_barrier_join(barrier, "cache", &cache));
  barrier.out();  // Members outlive the handle.
  ASSERT_OK(convene_member_arrive_and_drop(cache));
  EXPECT_CODE(TIMED_OUT, "web", convene_member_arrive_and_wait(db, &briefly, nullptr));
  Child web([] {
    Member member = Barrier::open("step").join("web");
    member.arrive_and_wait();
    member.arrive_and_wait();
    die();
  });
  for (const std::uint64_t expected : {0U, 1U}) {
    std::uint64_t phase = 9;
    ASSERT_OK(convene_member_arrive_and_wait(db, nullptr, &phase));
    EXPECT_EQ(phase, expected);
    EXPECT_OK(convene_member_phase(db, &phase));
    EXPECT_EQ(phase, expected + 1);
  }
  EXPECT_CODE(TASK_FAILED, "\"web\"", convene_member_arrive_and_wait(db, nullptr, nullptr));
  EXPECT_OK(convene_member_arrive_and_drop(db));
}

TEST_F(CCalls, AMemberThatFailsBreaksTheBarrier) {
  CBarrier barrier;
  convene_member* member = nullptr;
  ASSERT_OK(convene_barrier_create("step", 2, nullptr, barrier.out()));
  Member other = Barrier::open("step").join();
  ASSERT_OK(convene_barrier_join(barrier, nullptr, &member));
  ASSERT_OK(convene_member_fail(member, "diverged"));
  EXPECT_TRUE(throws(Errc::task_failed, [&] { other.arrive_and_wait(); }, {"diverged"}));
}

TEST_F(CCalls, APermitComesBackFromTheDead) {
  CSemaphore gpus;
  CSemaphore same;
  ASSERT_OK(convene_semaphore_create("gpus", 2, nullptr, gpus.out()));
  ASSERT_OK(convene_semaphore_open_or_create("gpus", 2, nullptr, same.out()));
  ASSERT_OK(convene_semaphore_open("gpus", nullptr, same.out()));
  std::int64_t number = 0;
  EXPECT_OK(convene_semaphore_slots(same, &number));
  EXPECT_EQ(number, 2);
  const Permit first = Semaphore::open("gpus").acquire("first");
  die_holding([] { return Semaphore::open("gpus").acquire(); });

  convene_permit* permit = nullptr;
  convene_permit* none = nullptr;
  ASSERT_OK(convene_semaphore_acquire(gpus, "second", nullptr, &permit));
  EXPECT_OK(convene_permit_slot(permit, &number));
  EXPECT_EQ(number, 1 - first.slot());
  std::uint64_t token = 0;
  EXPECT_OK(convene_permit_token(permit, &token));
  EXPECT_GT(token, first.token());
  EXPECT_CODE(TIMED_OUT, "second", convene_semaphore_acquire(gpus, "", &briefly, &none));
  convene_wait_options quietly = only_try;
  quietly.quiet = 1;
  EXPECT_CODE(TIMED_OUT, "it is busy", convene_semaphore_acquire(gpus, "", &quietly, &none));
  EXPECT_OK(convene_permit_release(permit));
  ASSERT_OK(convene_semaphore_acquire(gpus, "", &only_try, &permit));
  EXPECT_OK(convene_permit_check(permit));
  ASSERT_OK(convene_remove("gpus", nullptr));
  EXPECT_CODE(REMOVED, "gpus", convene_permit_check(permit));
  EXPECT_OK(convene_permit_release(permit));
}

TEST_F(CCalls, AMutexNeedsRepairAfterADeath) {
  CMutex mutex;
  CMutex same;
  ASSERT_OK(convene_mutex_create("m", nullptr, mutex.out()));
  ASSERT_OK(convene_mutex_open_or_create("m", nullptr, same.out()));
  ASSERT_OK(convene_mutex_open("m", nullptr, same.out()));
  const pid_t dead = die_holding([&] { return convene_mutex_lock(mutex, nullptr); });
  EXPECT_CODE(OWNER_DIED, std::to_string(dead), convene_mutex_lock(mutex, nullptr));

  int repaired = 1;
  EXPECT_CODE(OWNER_DIED, "no backup",
              convene_mutex_repair(
                  mutex, [](void*) { return "no backup"; }, nullptr, &repaired));
  EXPECT_EQ(repaired, 0);
  for (const int needed : {1, 0}) {
    EXPECT_OK(convene_mutex_repair(
        mutex, [](void*) -> const char* { return nullptr; }, nullptr, &repaired));
    EXPECT_EQ(repaired, needed);
  }
  ASSERT_OK(convene_mutex_lock(mutex, &only_try));
  EXPECT_CODE(TIMED_OUT, "busy", convene_mutex_lock(same, &only_try));
  EXPECT_OK(convene_mutex_unlock(mutex));
  EXPECT_CODE(NOT_OWNER, "\"m\"", convene_mutex_unlock(mutex));
}

TEST_F(CCalls, OnlyACommitChangesASharedValue) {
  const std::int64_t initial = 5;
  CShared shared;
  CShared same;
  ASSERT_OK(convene_shared_create("n", 8, 8, &initial, nullptr, shared.out()));
  EXPECT_CODE(WRONG_KIND, "\"n\"", convene_shared_open("n", 4, 4, nullptr, same.out()));
  ASSERT_OK(convene_shared_open_or_create("n", 8, 8, nullptr, nullptr, same.out()));
  const auto typed = Shared<std::int64_t>::open("n");
  const auto lock_and_add = [](convene_shared* handle, const convene_wait_options* how) {
    void* value = nullptr;
    EXPECT_OK(convene_shared_lock(handle, how, &value));
    return ++*static_cast<std::int64_t*>(value);
  };

  EXPECT_EQ(lock_and_add(shared, nullptr), 6);
  void* value = nullptr;
  EXPECT_CODE(TIMED_OUT, std::to_string(getpid()), convene_shared_lock(same, &briefly, &value));
  EXPECT_CODE(NOT_OWNER, "this handle", convene_shared_commit(same));
  EXPECT_OK(convene_shared_commit(shared));
  EXPECT_EQ(lock_and_add(shared, &only_try), 7);
  EXPECT_OK(convene_shared_rollback(shared));
  EXPECT_CODE(NOT_OWNER, "this handle", convene_shared_rollback(shared));
  die_holding([&] { return lock_and_add(shared, nullptr); });
  EXPECT_EQ(lock_and_add(same, nullptr), 7);
  same.out();  // Closes it with the lock held.
  EXPECT_EQ(*typed.lock(), 6);
}

TEST_F(CCalls, ACondWaitsUnderASharedValueAndWatchesPeers) {
  CCond changed;
  CShared shared;
  CGroup peers;
  ASSERT_OK(convene_cond_create("changed", nullptr, changed.out()));
  ASSERT_OK(convene_shared_create("n", sizeof(int), alignof(int), nullptr, nullptr, shared.out()));
  ASSERT_OK(convene_group_create("peers", 0, nullptr, peers.out()));
  convene_condition* const is_two = [](void* value) { return int{*static_cast<int*>(value) == 2}; };
  void* value = nullptr;
  ASSERT_OK(convene_shared_lock(shared, nullptr, &value));
  EXPECT_CODE(TIMED_OUT, "changed", convene_cond_wait_shared(changed, shared, is_two, value, &briefly));
  *static_cast<int*>(value) = 1;
  const Child producer([&] {
    const Task task = WaitGroup::open("peers").start("producer");
    *Shared<int>::open("n").lock() *= 2;
    EXPECT_OK(convene_cond_broadcast(changed));
    die();
  });
  convene_wait_options how = CONVENE_WAIT_OPTIONS_INIT;
  how.peers = peers;
  EXPECT_OK(convene_cond_wait_shared(changed, shared, is_two, value, &how));
  *static_cast<int*>(value) = 0;
  EXPECT_CODE(TASK_FAILED, "producer", convene_cond_wait_shared(changed, shared, is_two, value, &how));
  EXPECT_OK(convene_shared_commit(shared));
}

TEST_F(CCalls, ACondWaitsForOneSignalUnderAnyLock) {
  CCond cond;
  CMutex mutex;
  ASSERT_OK(convene_cond_open_or_create("c", nullptr, cond.out()));
  ASSERT_OK(convene_cond_open("c", nullptr, cond.out()));
  ASSERT_OK(convene_mutex_create("m", nullptr, mutex.out()));
  Child waiter = blocked(Cond::open("c"), [&] {
    ASSERT_OK(convene_mutex_lock(mutex, nullptr));
    EXPECT_OK(convene_cond_wait_mutex(cond, mutex, nullptr, nullptr, nullptr));
    EXPECT_OK(convene_mutex_unlock(mutex));
  });
  std::size_t waiters = 0;
  EXPECT_OK(convene_cond_waiters(cond, &waiters));
  EXPECT_EQ(waiters, 1U);
  EXPECT_OK(convene_cond_signal(cond));
  EXPECT_EQ(waiter.wait(), 0);

  bool held = true;
  const convene_lock lock{[](void* self) { return int{std::exchange(*static_cast<bool*>(self), true)}; },
                          [](void* self) { return int{!std::exchange(*static_cast<bool*>(self), false)}; },
                          &held};
  EXPECT_CODE(TIMED_OUT, "\"c\"", convene_cond_wait_lock(cond, &lock, nullptr, nullptr, &briefly));
  EXPECT_TRUE(std::exchange(held, false));
  EXPECT_CODE(NOT_OWNER, "`unlock` returned 1",
              convene_cond_wait_lock(cond, &lock, nullptr, nullptr, nullptr));
}

TEST_F(CCalls, StatusesCarryEveryField) {
  const auto elsewhere = dir() / "elsewhere";
  convene_options options = CONVENE_OPTIONS_INIT;
  options.directory = elsewhere.c_str();
  options.linger_ns = 60 * CONVENE_SECOND;
  options.limit = 4;
  CGroup group;
  ASSERT_OK(convene_group_create_with_members("g", services.data(), 0, &options, group.out()));
  const auto same = WaitGroup::open("g", {.directory = elsewhere});
  same.claim("db").fail("no\x1b disk");
  const Task task = same.claim("web");
  const Child waiter = blocked(same, [&] { same.wait(); });
  write_file(elsewhere / "junk", "junk");

  CStatus by_handle;
  CStatus by_name;
  Owner<convene_listing, convene_listing_free> listing;
  ASSERT_OK(convene_object_status(group, by_handle.out()));
  ASSERT_OK(convene_status_of("g", &options, by_name.out()));
  ASSERT_OK(convene_list(&options, listing.out()));
  ASSERT_EQ(listing->objects_length, 1U);
  for (const convene_status& status : {*by_handle, *by_name, listing->objects[0]}) {
    ASSERT_THAT(status, FieldsAre(StrEq("g"), CONVENE_KIND_GROUP, 2, 1, 1, options.linger_ns, 4, 0U,
                                  FieldsAre(_, 1U, 1), _, 1U, _, 1U, _, 1U));
    EXPECT_STREQ(status.failures.items[0].reason, "no\x1b disk");
    EXPECT_THAT(status.holders[0], FieldsAre(getpid(), StrEq("web"), StrEq(""), HasSubstr("\"web\" (pid"), 1,
                                             testing::Gt(0), -1, same.status().holders[0].fingerprint));
    EXPECT_THAT(status.waiting[0],
                FieldsAre(waiter.pid(), 0, testing::Gt(0), same.status().waiting[0].fingerprint));
    EXPECT_STREQ(status.missing[0], "cache");
    EXPECT_EQ(status.missing[1], nullptr);
  }
  ASSERT_EQ(listing->unusable_length, 1U);
  EXPECT_THAT(listing->unusable[0], FieldsAre(StrEq("junk"), HasSubstr("junk"), CONVENE_E_CORRUPT));

  const char* name = nullptr;
  EXPECT_OK(convene_object_name(group, &name));
  EXPECT_STREQ(name, "g");
  char* escaped = nullptr;
  ASSERT_OK(convene_printable("no\x1b disk", &escaped));
  EXPECT_EQ(escaped, printable("no\x1b disk"));
  std::free(escaped);
  std::size_t deleted = 1;
  EXPECT_OK(convene_collect_garbage(&options, &deleted));
  EXPECT_EQ(deleted, 0U);
}

TEST_F(CCalls, CodesAndKindsAreThoseOfTheLibrary) {
  const std::map<int, std::string> codes{{0, "ok"},
                                         {CONVENE_E_TASK_FAILED, "task_failed"},
                                         {CONVENE_E_OWNER_DIED, "owner_died"},
                                         {CONVENE_E_INVALID_ARGUMENT, "invalid_argument"},
                                         {CONVENE_E_NOT_FOUND, "not_found"},
                                         {CONVENE_E_REMOVED, "removed"},
                                         {CONVENE_E_ALREADY_EXISTS, "already_exists"},
                                         {CONVENE_E_NEGATIVE_COUNT, "negative_count"},
                                         {CONVENE_E_NOTHING_TO_CLAIM, "nothing_to_claim"},
                                         {CONVENE_E_NOT_OWNER, "not_owner"},
                                         {CONVENE_E_WRONG_KIND, "wrong_kind"},
                                         {CONVENE_E_INCOMPATIBLE, "incompatible"},
                                         {CONVENE_E_LEASE_EXPIRED, "lease_expired"},
                                         {CONVENE_E_PERMISSION_DENIED, "permission_denied"},
                                         {CONVENE_E_LIMIT_REACHED, "limit_reached"},
                                         {CONVENE_E_NO_SPACE, "no_space"},
                                         {CONVENE_E_CORRUPT, "corrupt"},
                                         {CONVENE_E_UNAVAILABLE, "unavailable"},
                                         {CONVENE_E_CANCELLED, "cancelled"},
                                         {CONVENE_E_TIMED_OUT, "timed_out"},
                                         {CONVENE_E_CLOSED, "closed"},
                                         {CONVENE_E_CLOSED + 1, "unknown"},
                                         {-1, "unknown"}};
  for (const auto& [code, name] : codes) EXPECT_EQ(convene_error_name(code), name);
  const std::map<int, std::string> kinds{
      {CONVENE_KIND_GROUP, "WaitGroup"}, {CONVENE_KIND_COND, "Cond"},
      {CONVENE_KIND_MUTEX, "Mutex"},     {CONVENE_KIND_SHARED, "Shared"},
      {CONVENE_KIND_BARRIER, "Barrier"}, {CONVENE_KIND_SEMAPHORE, "Semaphore"},
      {CONVENE_KIND_QUEUE, "Queue"},     {CONVENE_KIND_QUEUE + 1, "unknown"}};
  for (const auto& [kind, name] : kinds) EXPECT_EQ(convene_kind_name(kind), name);
}

}  // namespace
}  // namespace convene::test
