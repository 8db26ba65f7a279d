// C's part in the test where all languages meet on the same objects. Usage: peer-c LABEL

#define _POSIX_C_SOURCE 200809L
#include <convene/convene.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void expect(int wanted, int code) {
  if (code == wanted) return;
  fprintf(stderr, "expected %s, got %s: %s\n", convene_error_name(wanted), convene_error_name(code),
          convene_error_message());
  exit(1);
}

static void say(const char* line) {
  puts(line);
  fflush(stdout);
}

static void lock_and_add(convene_shared* total, int64_t amount) {
  void* value = NULL;
  expect(0, convene_shared_lock(total, NULL, &value));
  *(int64_t*)value += amount;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  convene_group* tasks = NULL;
  convene_barrier* step = NULL;
  convene_semaphore* slots = NULL;
  convene_shared* total = NULL;
  expect(0, convene_group_open("tasks", NULL, &tasks));
  expect(0, convene_barrier_open("step", NULL, &step));
  expect(0, convene_semaphore_open("slots", NULL, &slots));
  expect(0, convene_shared_open("total", sizeof(int64_t), sizeof(int64_t), NULL, &total));

  convene_task* task = NULL;
  convene_member* member = NULL;
  convene_permit* permit = NULL;
  expect(0, convene_group_claim(tasks, argv[1], &task));
  expect(0, convene_barrier_join(step, argv[1], &member));
  expect(0, convene_semaphore_acquire(slots, argv[1], NULL, &permit));
  lock_and_add(total, 1);
  expect(0, convene_shared_commit(total));
  expect(0, convene_member_arrive_and_wait(member, NULL, NULL));
  say("ready");

  char order[16];
  if (fgets(order, sizeof order, stdin) != NULL && strcmp(order, "hold\n") == 0) {
    lock_and_add(total, 1000);
    say("holding");
    pause();
    return 1;
  }
  expect(CONVENE_E_TASK_FAILED, convene_member_arrive_and_wait(member, NULL, NULL));
  say(convene_error_last()->failures.items[0].label);
  lock_and_add(total, 1);
  expect(0, convene_shared_commit(total));
  expect(0, convene_member_arrive_and_drop(member));
  expect(0, convene_permit_release(permit));
  expect(0, convene_task_done(task));
  return convene_group_close(tasks) || convene_barrier_close(step) || convene_semaphore_close(slots) ||
         convene_shared_close(total);
}
