#include <pthread.h>

#include "tests/c/fixture.hpp"

namespace convene::test {
namespace {

using ThreadsInC = InTempDir;

TEST_F(ThreadsInC, EachHasItsOwnLastError) {
  EXPECT_CODE(NOT_FOUND, "first", convene_remove("first", nullptr));
  std::thread([] {
    EXPECT_EQ(convene_error_last()->code, 0);
    EXPECT_CODE(NOT_FOUND, "second", convene_remove("second", nullptr));
  }).join();
  EXPECT_OK(convene_collect_garbage(nullptr, nullptr));
  EXPECT_THAT(convene_error_message(), HasSubstr("first"));
}

TEST_F(ThreadsInC, ShareOneHandleOfAValueAndPassTasksAround) {
  CShared shared;
  CGroup group;
  ASSERT_OK(convene_shared_create("n", sizeof(int), alignof(int), nullptr, nullptr, shared.out()));
  ASSERT_OK(convene_group_create("g", 0, nullptr, group.out()));
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    convene_task* task = nullptr;
    ASSERT_OK(convene_group_start(group, nullptr, &task));
    threads.emplace_back([&, task] {
      for (int turn = 0; turn < 2000; ++turn) {
        void* value = nullptr;
        ASSERT_OK(convene_shared_lock(shared, nullptr, &value));
        ++*static_cast<int*>(value);
        ASSERT_OK(turn % 2 == 0 ? convene_shared_commit(shared) : convene_shared_rollback(shared));
      }
      EXPECT_OK(convene_task_done(task));
    });
  }
  EXPECT_OK(convene_group_wait(group, nullptr));
  EXPECT_EQ(*Shared<int>::open("n").lock(), 4000);
}

TEST_F(ThreadsInC, AStopRequestEndsEveryKindOfWait) {
  convene_options limited = CONVENE_OPTIONS_INIT;
  limited.limit = 1;
  CGroup group;
  CBarrier barrier;
  CSemaphore semaphore;
  CMutex mutex;
  CShared shared;
  CCond cond;
  CStop stop;
  convene_member* member = nullptr;
  ASSERT_OK(convene_group_create("g", 0, &limited, group.out()));
  ASSERT_OK(convene_barrier_create("b", 2, nullptr, barrier.out()));
  ASSERT_OK(convene_barrier_join(barrier, nullptr, &member));
  ASSERT_OK(convene_semaphore_create("s", 1, nullptr, semaphore.out()));
  ASSERT_OK(convene_mutex_create("m", nullptr, mutex.out()));
  ASSERT_OK(convene_shared_create("n", 1, 1, nullptr, nullptr, shared.out()));
  ASSERT_OK(convene_cond_create("c", nullptr, cond.out()));
  ASSERT_OK(convene_stop_create(stop.out()));
  const Task running = WaitGroup::open("g").start();
  const Permit held = Semaphore::open("s").acquire();
  const auto guard = Shared<char>::open("n").lock();
  ASSERT_OK(convene_mutex_lock(mutex, nullptr));

  convene_wait_options how = CONVENE_WAIT_OPTIONS_INIT;
  how.stop = stop;
  std::thread waiter([&] { EXPECT_CODE(CANCELLED, "\"g\"", convene_group_wait(group, &how)); });
  EXPECT_TRUE(eventually([] { return status("g").waiters == 1; }));
  EXPECT_OK(convene_stop_request(stop));
  waiter.join();

  convene_task* task = nullptr;
  convene_permit* permit = nullptr;
  void* value = nullptr;
  const std::array<const char*, 2> command{"true", nullptr};
  convene_exec_options exec = CONVENE_EXEC_OPTIONS_INIT;
  exec.stop = stop;
  EXPECT_CODE(CANCELLED, "\"g\"", convene_group_start_with(group, "", &how, &task));
  EXPECT_CODE(CANCELLED, "\"g\"", convene_group_exec(group, command.data(), &exec, nullptr));
  EXPECT_CODE(CANCELLED, "\"b\"", convene_member_arrive_and_wait(member, &how, nullptr));
  EXPECT_CODE(CANCELLED, "\"s\"", convene_semaphore_acquire(semaphore, "", &how, &permit));
  EXPECT_CODE(CANCELLED, "\"m\"", convene_mutex_lock(mutex, &how));
  EXPECT_CODE(CANCELLED, "\"n\"", convene_shared_lock(shared, &how, &value));
  EXPECT_CODE(CANCELLED, "\"c\"",
              convene_cond_wait_mutex(
                  cond, mutex, [](void*) { return 0; }, nullptr, &how));
  EXPECT_OK(convene_mutex_unlock(mutex));
  EXPECT_OK(convene_member_arrive_and_drop(member));
}

}  // namespace
}  // namespace convene::test
