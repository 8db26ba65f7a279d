#include <unistd.h>

#include <stdexcept>

#include "client/c/arguments.hpp"

using namespace convene;
using namespace convene::c;

namespace {

struct WorkFailed : std::runtime_error {
  using runtime_error::runtime_error;
};

auto as_task(convene_work* work, void* context) {
  return [&work = required(work, "the work"), context] {
    if (const char* reason = work(context)) throw WorkFailed(reason_of(reason));
  };
}

RoomOptions room_options(const convene_wait_options* how) {
  const HowToWait wait = read_options(how);
  return {.timeout = wait.timeout, .stop = wait.stop};
}

}  // namespace

int convene_group_create(const char* name, int64_t count, const convene_options* options,
                         convene_group** group) {
  return hand_out(group, [&] { return WaitGroup::create(text(name), count, read_options(options)); });
}

int convene_group_open_or_create(const char* name, int64_t count, const convene_options* options,
                                 convene_group** group) {
  return hand_out(group, [&] { return WaitGroup::open_or_create(text(name), count, read_options(options)); });
}

int convene_group_create_with_members(const char* name, const char* const* members, int64_t count,
                                      const convene_options* options, convene_group** group) {
  return hand_out(group, [&] {
    return WaitGroup::create(text(name), strings(members, "the list of members"), count,
                             read_options(options));
  });
}

int convene_group_open_or_create_with_members(const char* name, const char* const* members, int64_t count,
                                              const convene_options* options, convene_group** group) {
  return hand_out(group, [&] {
    return WaitGroup::open_or_create(text(name), strings(members, "the list of members"), count,
                                     read_options(options));
  });
}

int convene_group_open(const char* name, const convene_options* options, convene_group** group) {
  return hand_out(group, [&] { return WaitGroup::open(text(name), read_options(options)); });
}

int convene_group_close(convene_group* group) { return close_handle(group); }

int convene_group_add(convene_group* group, int64_t delta) {
  return guarded([&] { value_of(group).add(delta); });
}

int convene_group_done(convene_group* group) {
  return guarded([&] { value_of(group).done(); });
}

int convene_group_expect(convene_group* group, const char* member) {
  return guarded([&] { value_of(group).expect(text(member)); });
}

int convene_group_resize(convene_group* group, int64_t limit) {
  return guarded([&] { value_of(group).resize(limit); });
}

int convene_group_start(convene_group* group, const char* label, convene_task** task) {
  return hand_out(task, [&] { return value_of(group).start(text(label)); });
}

int convene_group_claim(convene_group* group, const char* label, convene_task** task) {
  return hand_out(task, [&] { return value_of(group).claim(text(label)); });
}

int convene_group_start_with(convene_group* group, const char* label, const convene_wait_options* how,
                             convene_task** task) {
  return hand_out_in_time(task, group, how, [&](const WaitGroup& from, const HowToWait& wait) {
    return from.try_start_for(wait.timeout, text(label), wait.stop);
  });
}

int convene_group_claim_with(convene_group* group, const char* label, const convene_wait_options* how,
                             convene_task** task) {
  return hand_out_in_time(task, group, how, [&](const WaitGroup& from, const HowToWait& wait) {
    return from.try_claim_for(wait.timeout, text(label), wait.stop);
  });
}

int convene_task_done(convene_task* task) {
  return finish(task, [](Task& ending) { ending.done(); });
}

int convene_task_fail(convene_task* task, const char* reason) {
  return finish(task, [&](Task& ending) { ending.fail(reason_of(reason)); });
}

int convene_group_go(convene_group* group, const char* label, convene_work* work, void* context) {
  return convene_group_go_with(group, label, work, context, nullptr);
}

int convene_group_go_with(convene_group* group, const char* label, convene_work* work, void* context,
                          const convene_wait_options* how) {
  return guarded([&] { value_of(group).go(as_task(work, context), text(label), room_options(how)); });
}

int convene_group_spawn(convene_group* group, const char* label, convene_work* work, void* context,
                        pid_t* pid) {
  return convene_group_spawn_with(group, label, work, context, nullptr, pid);
}

int convene_group_spawn_with(convene_group* group, const char* label, convene_work* work, void* context,
                             const convene_wait_options* how, pid_t* pid) {
  return guarded(
      [&] { give(pid, value_of(group).spawn(as_task(work, context), text(label), room_options(how))); });
}

int convene_group_exec(convene_group* group, const char* const* command, const convene_exec_options* options,
                       pid_t* pid) {
  return guarded(
      [&] { give(pid, value_of(group).exec(strings(command, "the command"), read_options(options))); });
}

int convene_notify_ready(int* heard) {
  return guarded([&] { give(heard, notify_ready()); });
}

int convene_group_terminate(convene_group* group, int64_t grace_ns, const convene_wait_options* how) {
  return guarded([&] {
    const HowToWait wait = read_options(how);
    const WaitGroup gone = value_of(group).begin_terminate(duration(grace_ns, "grace_ns"));
    return gone.wait_for(wait.timeout, {.stop = wait.stop}) ? 0 : record_timeout(group->value, wait);
  });
}

int convene_group_begin_terminate(convene_group* group, int64_t grace_ns, convene_group** gone) {
  return hand_out(gone, [&] { return value_of(group).begin_terminate(duration(grace_ns, "grace_ns")); });
}

int convene_once(const char* name, convene_work* work, void* context, const convene_options* options,
                 const convene_wait_options* how, int* ran) {
  return guarded([&] {
    give(ran, 0);
    try {
      give(ran, once(text(name), as_task(work, context), read_options(options), room_options(how)));
    } catch (const WorkFailed& failed) {
      throw TaskFailed(text(name), {{.pid = getpid(), .label = "once", .reason = failed.what()}}, 1);
    }
  });
}

int convene_group_wait(convene_group* group, const convene_wait_options* how) {
  return guarded([&] {
    const WaitGroup& awaited = value_of(group);
    if (how == nullptr) return awaited.wait(), 0;
    const HowToWait wait = read_options(how);
    const WaitOptions options{.fail_fast = wait.fail_fast,
                              .stop = wait.stop,
                              .keep_going = wait.keep_going,
                              .until_failure = wait.until_failure};
    return awaited.wait_for(wait.timeout, options) ? 0 : record_timeout(awaited, wait);
  });
}

int convene_group_failed(convene_group* group, int* failed) {
  return read_into(failed, [&] { return value_of(group).failed(); });
}

int convene_group_clear_failures(convene_group* group, convene_failures** cleared) {
  return guarded([&] {
    give(cleared, nullptr);
    std::int64_t count = 0;
    const std::vector<Failure> failures = value_of(group).clear_failures(&count);
    if (cleared != nullptr)
      *cleared = own([&](Storage& storage) { return convert(failures, count, storage); });
  });
}

void convene_failures_free(convene_failures* cleared) { free_owned(cleared); }
