#include <array>

#include "tests/c/fixture.hpp"

namespace convene::test {
namespace {

using CBadInput = InTempDir;

// Stands for whatever a call takes.
struct AnyArgument {
  void* pointer;
  template <class T>
  operator T() const {  // NOLINT(google-explicit-constructor): it must fit any parameter.
    if constexpr (std::is_pointer_v<T>) return reinterpret_cast<T>(pointer);
    return T{};
  }
};

// Calls `function` with `handle` first, and zeroed memory or a null pointer for the rest.
template <class Handle, class... Rest>
int call_with(int (*function)(Handle*, Rest...), void* handle) {
  std::uint64_t result = 0;
  [[maybe_unused]] const auto argument = [&]<class T>(T* /*type*/) {
    using Pointee = std::remove_pointer_t<T>;
    const bool optional = std::is_same_v<Pointee, const convene_wait_options> ||
                          std::is_same_v<Pointee, const convene_exec_options>;
    return AnyArgument{optional ? nullptr : &result};
  };
  return function(static_cast<Handle*>(handle), argument(static_cast<Rest*>(nullptr))...);
}

TEST_F(CBadInput, EveryCallRefusesANullHandleAndOneOfAnotherType) {
  CStop stop;
  CMutex mutex;
  ASSERT_OK(convene_stop_create(stop.out()));
  ASSERT_OK(convene_mutex_create("m", nullptr, mutex.out()));
  const auto expect_refusals = [&](auto... functions) {
    for (const int code : {call_with(functions, nullptr)...}) EXPECT_EQ(code, CONVENE_E_INVALID_ARGUMENT);
    for (const int code : {call_with(functions, stop)...}) EXPECT_EQ(code, CONVENE_E_WRONG_KIND);
  };
  expect_refusals(convene_object_name, convene_object_status, convene_group_add, convene_group_done,
                  convene_group_expect, convene_group_start, convene_group_claim, convene_group_start_with,
                  convene_group_claim_with, convene_task_done, convene_task_fail, convene_group_go,
                  convene_group_go_with, convene_group_spawn, convene_group_spawn_with, convene_group_exec,
                  convene_group_wait, convene_group_failed, convene_group_clear_failures);
  expect_refusals(convene_barrier_parties, convene_barrier_join, convene_member_arrive_and_wait,
                  convene_member_phase, convene_member_arrive_and_drop, convene_member_fail,
                  convene_semaphore_slots, convene_semaphore_acquire, convene_permit_release,
                  convene_permit_slot, convene_permit_token, convene_permit_check);
  expect_refusals(convene_group_resize, convene_group_terminate, convene_group_begin_terminate,
                  convene_member_replacements, convene_semaphore_resize, convene_semaphore_acquire_slots,
                  convene_permit_slots, convene_poller_acquire_slots);
  expect_refusals(convene_mutex_lock, convene_mutex_unlock, convene_mutex_repair, convene_shared_lock,
                  convene_shared_commit, convene_shared_rollback, convene_cond_signal, convene_cond_broadcast,
                  convene_cond_waiters);
  expect_refusals(convene_poller_fd, convene_poller_dispatch, convene_poller_cancel,
                  convene_poller_wait_group, convene_poller_start, convene_poller_claim,
                  convene_poller_acquire, convene_poller_arrive_and_wait, convene_poller_lock_mutex,
                  convene_poller_lock_shared, convene_poller_wait_cond);
  EXPECT_CODE(INVALID_ARGUMENT, "convene_cond is a null",
              convene_cond_wait_mutex(nullptr, mutex, nullptr, nullptr, nullptr));
  EXPECT_CODE(WRONG_KIND, "a convene_mutex was passed as the convene_stop",
              call_with(convene_stop_request, mutex));
  EXPECT_CODE(WRONG_KIND, "convene_group", call_with(convene_group_close, mutex));
  EXPECT_OK(convene_mutex_lock(mutex, &only_try)) << "a refused close frees nothing";
  EXPECT_OK(convene_mutex_unlock(mutex));
  EXPECT_OK(convene_group_close(nullptr));
  std::string other = "not a handle at all";
  EXPECT_CODE(INVALID_ARGUMENT, "not a handle", call_with(convene_group_done, other.data()));
}

TEST_F(CBadInput, MissingArgumentsAreNamedAndChangeNothing) {
  CGroup group;
  EXPECT_CODE(INVALID_ARGUMENT, "result", convene_group_create("g", 0, nullptr, nullptr));
  EXPECT_CODE(INVALID_ARGUMENT, "members",
              convene_group_create_with_members("g", nullptr, 0, nullptr, group.out()));
  EXPECT_EQ(convene_group_open(nullptr, nullptr, group.out()), CONVENE_E_INVALID_ARGUMENT);
  EXPECT_CODE(NOT_FOUND, "\"g\"", convene_group_open("g", nullptr, group.out()));
  ASSERT_OK(convene_group_create("g", 0, nullptr, group.out()));

  EXPECT_CODE(INVALID_ARGUMENT, "result", convene_group_start(group, "", nullptr));
  EXPECT_CODE(INVALID_ARGUMENT, "work", convene_group_go(group, "", nullptr, nullptr));
  EXPECT_CODE(INVALID_ARGUMENT, "command", convene_group_exec(group, nullptr, nullptr, nullptr));
  const std::array<const char*, 2> words{"true", nullptr};
  convene_exec_options options = CONVENE_EXEC_OPTIONS_INIT;
  options.environment = words.data();
  EXPECT_CODE(INVALID_ARGUMENT, "NAME=value", convene_group_exec(group, words.data(), &options, nullptr));
  CPoller poller;
  ASSERT_OK(convene_poller_create(poller.out()));
  EXPECT_CODE(INVALID_ARGUMENT, "callback",
              convene_poller_wait_group(poller, group, nullptr, nullptr, nullptr, nullptr));
  EXPECT_OK(convene_group_wait(group, &only_try));

  CCond cond;
  CMutex mutex;
  ASSERT_OK(convene_cond_create("c", nullptr, cond.out()));
  ASSERT_OK(convene_mutex_create("m", nullptr, mutex.out()));
  const convene_lock no_functions{};
  EXPECT_CODE(INVALID_ARGUMENT, "`lock`",
              convene_cond_wait_lock(cond, &no_functions, nullptr, nullptr, nullptr));
  EXPECT_CODE(INVALID_ARGUMENT, "convene_shared",
              convene_cond_wait_shared(cond, nullptr, nullptr, nullptr, nullptr));
  EXPECT_CODE(NOT_OWNER, "\"m\"", convene_cond_wait_mutex(cond, mutex, nullptr, nullptr, nullptr));
  convene_wait_options how = CONVENE_WAIT_OPTIONS_INIT;
  how.peers = group;
  EXPECT_CODE(INVALID_ARGUMENT, "needs a condition",
              convene_cond_wait_mutex(cond, mutex, nullptr, nullptr, &how));
}

TEST_F(CBadInput, OptionsMustBeInitialisedAndMayComeFromALaterHeader) {
  CGroup group;
  ASSERT_OK(convene_group_create("g", 0, nullptr, group.out()));
  const convene_wait_options zeroed{};
  EXPECT_CODE(INVALID_ARGUMENT, "CONVENE_WAIT_OPTIONS_INIT", convene_group_wait(group, &zeroed));
  const convene_wait_options negative = within(-1);
  EXPECT_CODE(INVALID_ARGUMENT, "CONVENE_FOREVER", convene_group_wait(group, &negative));

  struct {
    convene_wait_options known = CONVENE_WAIT_OPTIONS_INIT;
    std::int64_t added = 0;
  } later;
  later.known.size = sizeof later;
  EXPECT_OK(convene_group_wait(group, &later.known));
  later.added = 1;
  EXPECT_CODE(INCOMPATIBLE, "upgrade", convene_group_wait(group, &later.known));
}

// Compiled programs depend on these. A struct may only grow at its end.
TEST_F(CBadInput, TheFirstLayoutOfEachOptionStructStillServes) {
  const std::array<std::int64_t, 5> options{40, 0, CONVENE_SECOND, 0, 3};
  const std::array<std::int64_t, 5> how{40, 0, 0, 0, 0};
  const std::array<std::int64_t, 7> exec{56, 0, 0, 0, 0, 1, 0};
  const std::array<const char*, 2> command{"true", nullptr};
  CGroup group;
  ASSERT_OK(convene_group_create("g", 1, reinterpret_cast<const convene_options*>(&options), group.out()));
  EXPECT_EQ(status("g").linger, 1s);
  EXPECT_EQ(status("g").size, 3);
  EXPECT_CODE(TIMED_OUT, "\"g\"",
              convene_group_wait(group, reinterpret_cast<const convene_wait_options*>(&how)));
  ASSERT_OK(convene_group_done(group));
  ASSERT_OK(convene_group_exec(group, command.data(), reinterpret_cast<const convene_exec_options*>(&exec),
                               nullptr));
  EXPECT_CODE(TASK_FAILED, "ready", convene_group_wait(group, nullptr));
}

}  // namespace
}  // namespace convene::test
