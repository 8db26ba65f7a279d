// What only a program in C can show: cleanup handlers without C++'s unwinding, and calls from `atexit`.

#define _POSIX_C_SOURCE 200809L
#include <convene/convene.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                               \
  do {                                                                                 \
    if (!(condition)) {                                                                \
      fprintf(stderr, "%s is false; last: %s\n", #condition, convene_error_message()); \
      _exit(1);                                                                        \
    }                                                                                  \
  } while (0)

static convene_group* group;
static convene_shared* shared;
static convene_cond* cond;

static const char* die(void* context) {
  (void)context;
  raise(SIGKILL);
  return NULL;
}

static void roll_back(void* locked) { CHECK(convene_shared_rollback(locked) == 0); }

static void* wait_with_half_an_update(void* context) {
  void* value;
  CHECK(convene_shared_lock(shared, NULL, &value) == 0);
  pthread_cleanup_push(roll_back, shared);
  *(int*)value = 1;
  convene_group_wait(group, NULL);
  pthread_cleanup_pop(0);
  return context;
}

static void* wait_for_a_signal(void* context) {
  void* value;
  CHECK(convene_shared_lock(shared, NULL, &value) == 0);
  pthread_cleanup_push(roll_back, shared);
  convene_cond_wait_shared(cond, shared, NULL, NULL, NULL);
  pthread_cleanup_pop(0);
  return context;
}

static int64_t waiters_of(const void* object) {
  convene_status* status;
  CHECK(convene_object_status(object, &status) == 0);
  const int64_t waiters = status->waiters;
  convene_status_free(status);
  return waiters;
}

static void cancel_while_blocked(void* (*wait)(void*), const void* object) {
  pthread_t thread;
  void* result;
  CHECK(pthread_create(&thread, NULL, wait, NULL) == 0);
  while (waiters_of(object) == 0) sched_yield();
  CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
  CHECK(waiters_of(object) == 0);

  void* value;
  CHECK(convene_shared_lock(shared, NULL, &value) == 0 && *(int*)value == 0);
  CHECK(convene_shared_commit(shared) == 0);
}

static void at_exit(void) {
  convene_task* task;
  CHECK(strstr(convene_error_message(), "SIGKILL") != NULL);
  CHECK(convene_group_start(group, NULL, &task) == 0 && convene_task_done(task) == 0);
  CHECK(convene_group_add(group, -5) == CONVENE_E_NEGATIVE_COUNT);
  CHECK(convene_group_close(group) == 0 && convene_shared_close(shared) == 0 &&
        convene_cond_close(cond) == 0);
}

int main(void) {
  alarm(60);
  atexit(at_exit);
  const convene_options options = CONVENE_OPTIONS_INIT;
  CHECK(convene_group_create(NULL, 0, &options, &group) == 0);
  CHECK(convene_shared_create(NULL, sizeof(int), sizeof(int), NULL, NULL, &shared) == 0);
  CHECK(convene_cond_create(NULL, NULL, &cond) == 0);
  CHECK(convene_group_spawn(group, "worker", die, NULL, NULL) == 0);
  CHECK(convene_group_wait(group, NULL) == CONVENE_E_TASK_FAILED);
  CHECK(convene_group_clear_failures(group, NULL) == 0 && convene_group_add(group, 1) == 0);
  cancel_while_blocked(wait_with_half_an_update, group);
  cancel_while_blocked(wait_for_a_signal, cond);
  return 0;
}
