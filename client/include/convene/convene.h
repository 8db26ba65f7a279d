// convene for C99: WaitGroup, Barrier, Semaphore, Cond, Mutex, Shared and Queue for Linux processes. Kill any
// process at any instruction: nobody hangs on what it held, nobody is told that lost work succeeded, and the
// report says who died.
//
//   cc app.c $(pkg-config --cflags --libs convene)
//
// Errors. A call that returns `int` returns 0 or a CONVENE_E_ code, and `convene_error_message` then says
// why. A null handle is CONVENE_E_INVALID_ARGUMENT, and a handle of another type is CONVENE_E_WRONG_KIND.
//
// Memory. A call copies the strings and options that it is given. Whatever it hands out is yours to free,
// with the call that its description names. If it fails, it hands out NULL. The `_close` and `_free` calls
// accept NULL. Nothing may use a handle during or after the call that frees it.
//
// Optional arguments. Null options mean the defaults. A null label or reason is an empty one. A list of
// strings ends with a null pointer, as `argv` does.
//
// Opening. Every kind has the same three calls:
//   _create          makes the object; CONVENE_E_ALREADY_EXISTS if the name is taken. A null or empty name
//                    picks a new one.
//   _open            joins it; CONVENE_E_NOT_FOUND once `appear_timeout_ns` has passed.
//   _open_or_create  does whichever applies.
//
// Threads and fork. Handles are thread-safe, but for members and pollers. They keep working in a forked
// child, which inherits no task, permit or lock. A call that sleeps is a cancellation point. No call is safe
// in a signal handler. A function that you pass in must not `longjmp` out.

#ifndef CONVENE_CONVENE_H
#define CONVENE_CONVENE_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct convene_group convene_group;
typedef struct convene_task convene_task;
typedef struct convene_barrier convene_barrier;
typedef struct convene_member convene_member;
typedef struct convene_semaphore convene_semaphore;
typedef struct convene_permit convene_permit;
typedef struct convene_mutex convene_mutex;
typedef struct convene_shared convene_shared;
typedef struct convene_cond convene_cond;
typedef struct convene_queue convene_queue;
typedef struct convene_item convene_item;
typedef struct convene_stop convene_stop;
typedef struct convene_poller convene_poller;

// ---- Errors ----

enum {
  CONVENE_E_TASK_FAILED = 1,         ///< A group has a failure on record, or a barrier is broken.
  CONVENE_E_OWNER_DIED = 2,          ///< A mutex needs repair.
  CONVENE_E_INVALID_ARGUMENT = 3,    ///< The message says which.
  CONVENE_E_NOT_FOUND = 4,           ///< There is no such object, directory or program.
  CONVENE_E_REMOVED = 5,             ///< The object was removed while in use.
  CONVENE_E_ALREADY_EXISTS = 6,      ///< The name is taken.
  CONVENE_E_NEGATIVE_COUNT = 7,      ///< More units would be taken away than were added.
  CONVENE_E_NOTHING_TO_CLAIM = 8,    ///< No unit of a group, or place in a barrier, is left for this caller.
  CONVENE_E_NOT_OWNER = 9,           ///< This process does not hold the lock or the member.
  CONVENE_E_WRONG_KIND = 10,         ///< The object or handle is of another kind or size.
  CONVENE_E_INCOMPATIBLE = 11,       ///< The object, or an option, needs a later version of convene.
  CONVENE_E_LEASE_EXPIRED = 12,      ///< Only remote clients get this.
  CONVENE_E_PERMISSION_DENIED = 13,  ///< A file or directory may not be used.
  CONVENE_E_LIMIT_REACHED = 14,      ///< A limit of convene or of the system, such as its memory.
  CONVENE_E_NO_SPACE = 15,           ///< The tmpfs is full.
  CONVENE_E_CORRUPT = 16,            ///< The object's file is damaged.
  CONVENE_E_UNAVAILABLE = 17,        ///< The system cannot do what convene needs.
  CONVENE_E_CANCELLED = 18,          ///< A stop was requested.
  CONVENE_E_TIMED_OUT = 19,          ///< The message says who is missing, or who holds what was wanted.
  CONVENE_E_CLOSED = 20              ///< A queue takes no more items, or has no more to give.
};

/// A task that did not succeed, or the holder of a mutex that died.
typedef struct convene_failure {
  pid_t pid;  ///< As the process saw itself. 0 for a remote worker.
  int lost;   ///< The worker died or its lease ran out; it did not call `fail`.
  const char* label;
  const char* reason;
  const char* address;  ///< Where a remote worker called from.
  const char* text;     ///< All of it on one line, safe for a terminal or log.
} convene_failure;

typedef struct convene_failures {
  const convene_failure* items;  ///< At most 64, oldest first, but causes before those who stopped for them.
  size_t length;
  int64_t count;  ///< Also counts those beyond the 64.
} convene_failures;

typedef struct convene_error {
  int code;
  const char* message;  ///< Names the object, the cause and the cure. Safe for a terminal or log.
  // The rest is empty unless the code is CONVENE_E_TASK_FAILED.
  convene_failures failures;
  int64_t unclaimed;           ///< Units that had not been claimed: work that never ran.
  const char* const* missing;  ///< The expected members among those.
  size_t missing_length;
} convene_error;

/// This thread's last error; never NULL. Before the first, its code is 0. The library owns it, and it lasts
/// until this thread's next error.
const convene_error* convene_error_last(void);
/// The message of that error.
const char* convene_error_message(void);
/// Such as "not_found". The library owns it.
const char* convene_error_name(int code);

// ---- Options ----
//
// Start each from its _INIT, and then set what you need:
//
//   convene_wait_options how = CONVENE_WAIT_OPTIONS_INIT;
//   how.timeout_ns = 5 * CONVENE_SECOND;
//
// `size` tells the library which fields your program knows, so later versions can add fields. The default of
// such a field is zero. An older library refuses one that is set with CONVENE_E_INCOMPATIBLE.

#define CONVENE_MILLISECOND INT64_C(1000000)
#define CONVENE_SECOND INT64_C(1000000000)
#define CONVENE_FOREVER INT64_MAX
#define CONVENE_DEFAULT_LINGER INT64_MIN

typedef struct convene_options {
  size_t size;
  /// Where the objects live, on a tmpfs. NULL means $CONVENE_DIR, else /dev/shm/convene-<uid>.
  const char* directory;
  /// How long a new object outlives its last user. The default is not at all for `_create`. For
  /// `_open_or_create` it is 24 h for a group, not at all for a barrier, and forever for the other kinds.
  int64_t linger_ns;
  /// How long `_open` waits for a missing name.
  int64_t appear_timeout_ns;
  /// For a group: how many tasks may run at once, up to 16,384. Opening a group that has another limit is
  /// CONVENE_E_WRONG_KIND. 0 makes a group without a limit, and opens any.
  int64_t limit;
  /// For a group or a barrier: how long the place of a member that failed or died stays open, while waits go
  /// on. Opening an object that has another time is CONVENE_E_WRONG_KIND. 0 makes none, and opens any.
  int64_t replace_within_ns;
  /// For a queue: how many bytes its items may have together, and after how many deaths of its holders an
  /// item fails. Opening a queue that has others is CONVENE_E_WRONG_KIND. 0 makes 16 MiB and 3, and opens
  /// any.
  int64_t capacity;
  int64_t attempts;
} convene_options;
#define CONVENE_OPTIONS_INIT \
  { sizeof(convene_options), NULL, CONVENE_DEFAULT_LINGER, 0, 0, 0, 0, 0 }

/// For a language whose cancellation cannot request a stop at the moment that it happens. It is asked just
/// before a wait would succeed. If it returns other than 0, the wait takes nothing and is
/// CONVENE_E_CANCELLED. It must not call this library.
typedef int convene_cancelled(uintptr_t argument);

typedef struct convene_wait_options {
  size_t size;
  /// On the monotonic clock. When it has passed, the wait is CONVENE_E_TIMED_OUT. 0 only tries.
  int64_t timeout_ns;
  /// A request on this ends the wait with CONVENE_E_CANCELLED.
  const convene_stop* stop;
  /// For a cond or a take: the wait is CONVENE_E_TASK_FAILED if it would go on and this group has a failure
  /// on record. So a consumer learns within 100 ms that its producer has died.
  const convene_group* peers;
  /// For a group or a queue: end at the first failure, while other tasks still run.
  int fail_fast;
  /// For a group: never give up on unclaimed units.
  int keep_going;
  /// A timeout's message does not list who holds and who is missing, which takes time on a large object.
  /// A poller ignores it.
  int64_t quiet;
  /// For a group: as `fail_fast`, and a count of zero does not end the wait.
  int64_t until_failure;
  /// For a poller's waits only.
  convene_cancelled* cancelled;
  uintptr_t cancelled_argument;
} convene_wait_options;
#define CONVENE_WAIT_OPTIONS_INIT \
  { sizeof(convene_wait_options), CONVENE_FOREVER, NULL, NULL, 0, 0, 0, 0, NULL, 0 }

typedef struct convene_exec_options {
  size_t size;
  /// Names the task. NULL means the program, as it was given.
  const char* label;
  /// A list of "NAME=value" to add to this process's variables, or to replace them.
  const char* const* environment;
  /// NULL means this process's. A relative path of the program is taken from here.
  const char* working_directory;
  /// Ends a wait for room under a limit. It does not stop the program.
  const convene_stop* stop;
  /// The task succeeds when the program says that it is ready, and the program runs on. Ending first, even
  /// with 0, is a failure. It says so with `convene_notify_ready`, or systemd's READY=1.
  int64_t until_ready;
  /// Ends a wait for room with CONVENE_E_TIMED_OUT. 0 only tries. It does not limit how long the program
  /// runs.
  int64_t timeout_ns;
  /// Asked once there is room.
  convene_cancelled* cancelled;
  uintptr_t cancelled_argument;
  /// The program's soft limit on open files. 0 passes on this process's.
  uint64_t max_open_files;
  /// How often the program is started again after it has failed, as the same task and after a growing pause.
  /// $CONVENE_ATTEMPT counts from 1.
  int64_t restarts;
  /// With `until_ready`, the name of a second group in the same directory. The program is a task of that
  /// group from the moment it is ready, so its end is reported there.
  const char* then;
} convene_exec_options;
#define CONVENE_EXEC_OPTIONS_INIT \
  { sizeof(convene_exec_options), NULL, NULL, NULL, NULL, 0, CONVENE_FOREVER, NULL, 0, 0, 0, NULL }

/// Lets one thread end the waits of others. Free it with `convene_stop_close`.
int convene_stop_create(convene_stop** stop);
/// Ends every wait that has been given `stop`, now or later, unless it can succeed at once.
int convene_stop_request(convene_stop* stop);
int convene_stop_close(convene_stop* stop);

// ---- Objects of any kind ----

enum {
  CONVENE_KIND_GROUP = 1,
  CONVENE_KIND_COND = 2,
  CONVENE_KIND_MUTEX = 3,
  CONVENE_KIND_SHARED = 4,
  CONVENE_KIND_BARRIER = 5,
  CONVENE_KIND_SEMAPHORE = 6,
  CONVENE_KIND_QUEUE = 7
};

/// A labelled task, a lease, all unlabelled tasks of one process, a member, a permit, or a lock's holder.
typedef struct convene_holder {
  pid_t pid;
  const char* label;
  const char* address;
  const char* text;  ///< Who it is on one line, safe for a terminal or log.
  int64_t tasks;
  int64_t since;  ///< In seconds since 1970. 0 where unknown.
  int64_t slot;   ///< A permit's first slot. -1 for every other holder.
  /// Tells whether `pid` means this holder where you are: its /proc/PID/maps, or for `exec` its parent's, has
  /// a mapping with this file offset. 0 for a remote worker.
  uint64_t fingerprint;
} convene_holder;

typedef struct convene_waiter {
  pid_t pid;
  int daemon;  ///< The process is a daemon, which waits for one or more remote callers.
  int64_t since;
  uint64_t fingerprint;  ///< As for a holder.
} convene_waiter;

/// One look at an object, after recovering from its dead. The lists may lag the counts while others work.
typedef struct convene_status {
  const char* name;
  int kind;
  int64_t count;  ///< Unclaimed units plus running tasks.
  int64_t unclaimed;
  int64_t waiters;
  int64_t linger_ns;
  int64_t size;    ///< A group's limit, a semaphore's slots or a barrier's first parties. Else 0.
  uint64_t phase;  ///< How many phases of a barrier have completed.
  convene_failures failures;
  const convene_holder* holders;
  size_t holders_length;
  const convene_waiter* waiting;
  size_t waiting_length;
  /// The expected members that have not come. For a barrier, also those that have not arrived in this phase.
  const char* const* missing;
  size_t missing_length;
} convene_status;

/// For a queue, a status's `count` is the items that have not ended, `unclaimed` those that wait, and `size`
/// its capacity. This is the rest.
typedef struct convene_queue_status {
  int64_t ended;  ///< How many items are done or failed.
  int64_t bytes;  ///< How much of the capacity is used.
  int64_t attempts;
  int closed;
  const char* const* next;  ///< The first 8 items that wait, as text.
  size_t next_length;
} convene_queue_status;

/// A file in the directory that this program cannot use as an object.
typedef struct convene_unusable_file {
  const char* name;
  const char* message;
  int code;
} convene_unusable_file;

typedef struct convene_listing {
  const convene_status* objects;  ///< Sorted by name.
  size_t objects_length;
  const convene_unusable_file* unusable;
  size_t unusable_length;
} convene_listing;

/// These read what the structs above have no room for. Each takes a struct that this library handed out, or a
/// copy of it, and its result lasts as long as that struct's strings.
///
/// When it was noticed, in nanoseconds since 1970. 0 where unknown.
int convene_failure_time(const convene_failure* failure, int64_t* time_ns);
/// Which item of a queue it had, or 0, and that item as text. A long one is cut to 64 bytes, in the middle.
int convene_failure_item(const convene_failure* failure, uint64_t* id, const char** text);
int convene_holder_item(const convene_holder* holder, uint64_t* id, const char** text);
int convene_status_queue(const convene_status* status, convene_queue_status* queue);
/// All of a permit's slots, in rising order.
int convene_holder_slots(const convene_holder* holder, const int64_t** slots, size_t* length);
/// As in the options, or 0.
int convene_status_replace_within(const convene_status* status, int64_t* replace_within_ns);
/// The members that failed or died and may still be replaced. They do not count as failures yet.
int convene_status_vacancies(const convene_status* status, convene_failures* vacancies);
/// The label of `status->waiting[index]`.
int convene_status_waiter_label(const convene_status* status, size_t index, const char** label);

/// `object` is a group, barrier, semaphore, mutex, shared value, cond or queue. The name lasts until it is
/// closed.
int convene_object_name(const void* object, const char** name);
/// Free the result of either with `convene_status_free`. Looking does not prolong an object's life.
int convene_object_status(const void* object, convene_status** status);
int convene_status_of(const char* name, const convene_options* options, convene_status** status);
void convene_status_free(convene_status* status);

/// Looks at every living object. Free the result, with all that is in it, with `convene_listing_free`.
int convene_list(const convene_options* options, convene_listing** listing);
void convene_listing_free(convene_listing* listing);

/// Ends an object at once. Blocked waiters and later calls on old handles get CONVENE_E_REMOVED.
int convene_remove(const char* name, const convene_options* options);
/// Deletes the files of expired objects, as the daemon does by itself. `deleted` may be NULL.
int convene_collect_garbage(const convene_options* options, size_t* deleted);

/// Such as "WaitGroup". The library owns it.
const char* convene_kind_name(int kind);
/// Escapes control characters and invalid UTF-8, so that a label is safe in a log. Free it with `free`.
int convene_printable(const char* text, char** escaped);

// ---- WaitGroup ----

/// The first `count` and the `members` are there before the name appears. Each member is one unclaimed unit,
/// which only a task with that label can take. Free the handle with `convene_group_close`.
int convene_group_create(const char* name, int64_t count, const convene_options* options,
                         convene_group** group);
int convene_group_open_or_create(const char* name, int64_t count, const convene_options* options,
                                 convene_group** group);
int convene_group_create_with_members(const char* name, const char* const* members, int64_t count,
                                      const convene_options* options, convene_group** group);
int convene_group_open_or_create_with_members(const char* name, const char* const* members, int64_t count,
                                              const convene_options* options, convene_group** group);
int convene_group_open(const char* name, const convene_options* options, convene_group** group);
/// Its tasks go on.
int convene_group_close(convene_group* group);

/// Adds or takes away units that belong to nobody, so no death settles them. An error changes nothing.
int convene_group_add(convene_group* group, int64_t delta);
/// Adds -1.
int convene_group_done(convene_group* group);
/// Adds one member.
int convene_group_expect(convene_group* group, const char* member);
/// Changes the limit of a group that was made with one. After shrinking, no task begins until there is room.
int convene_group_resize(convene_group* group, int64_t limit);

/// A task is one unit that this process owns. If the process dies, exits or execs first, the task is lost:
/// counted off and recorded as a failure. Free it with `convene_task_done` or `convene_task_fail`.
///
/// `start` adds the unit. `claim` takes over the member of that name or else one added unit. If that member
/// has failed or died, this is a retry, and withdraws its failure. On a group with a limit both first wait
/// for room, in order of arrival, and the `_with` forms can bound that wait.
int convene_group_start(convene_group* group, const char* label, convene_task** task);
int convene_group_claim(convene_group* group, const char* label, convene_task** task);
int convene_group_start_with(convene_group* group, const char* label, const convene_wait_options* how,
                             convene_task** task);
int convene_group_claim_with(convene_group* group, const char* label, const convene_wait_options* how,
                             convene_task** task);

/// Both end the task, and free it even if they return an error. All that was written before is visible to
/// whoever this releases. In a forked child they only free its copy.
///
/// A task that cannot go on because a wait was CONVENE_E_TASK_FAILED should give `convene_error_message()` as
/// its reason. That is recorded as one line that names the cause, and reports list such tasks last.
int convene_task_done(convene_task* task);
int convene_task_fail(convene_task* task, const char* reason);

/// The work of a task. It returns NULL for success, or the reason for its failure, which is copied and not
/// freed.
typedef const char* convene_work(void* context);

/// Runs `work` as a task on a new thread.
int convene_group_go(convene_group* group, const char* label, convene_work* work, void* context);
/// Runs `work` as a task in a forked child, which flushes its streams and leaves by `_exit`. Waits on the
/// group reap it. `pid` may be NULL.
int convene_group_spawn(convene_group* group, const char* label, convene_work* work, void* context,
                        pid_t* pid);
/// The same two, with a timeout or a stop for the wait for room under a limit.
int convene_group_go_with(convene_group* group, const char* label, convene_work* work, void* context,
                          const convene_wait_options* how);
int convene_group_spawn_with(convene_group* group, const char* label, convene_work* work, void* context,
                             const convene_wait_options* how, pid_t* pid);
/// Runs a program, found through $PATH, as a task. Exit code 0 is success. A program that cannot start is an
/// error, and changes nothing. A thread of this process watches and reaps it. If this process ends first, the
/// task is lost and the program is killed, unless it was started `until_ready`. `pid` may be NULL.
int convene_group_exec(convene_group* group, const char* const* command, const convene_exec_options* options,
                       pid_t* pid);
/// Tells whoever started this program with `until_ready`, or systemd, that it is ready. `heard` may be NULL,
/// and is 0 if nobody listens.
int convene_notify_ready(int* heard);
/// Sends SIGTERM to the programs and children that this process has started in the group, and SIGKILL to
/// those left after `grace_ns`. Returns when all are gone. If the wait ends first, they are stopped all the
/// same.
int convene_group_terminate(convene_group* group, int64_t grace_ns, const convene_wait_options* how);
/// The same without the wait. `gone` gets a new group whose count is zero when all are gone, for a poller.
/// Free it with `convene_group_close`.
int convene_group_begin_terminate(convene_group* group, int64_t grace_ns, convene_group** gone);

/// Returns when `work` has succeeded once under this name, in any process. Other callers wait meanwhile. If
/// it fails, this caller gets CONVENE_E_TASK_FAILED with the reason. After that or a death, the next caller
/// runs it. The success is kept until the name is removed. `ran` may be NULL, and gets whether it succeeded
/// in this call.
int convene_once(const char* name, convene_work* work, void* context, const convene_options* options,
                 const convene_wait_options* how, int* ran);

/// Blocks until the count is zero, even if the group is reused at once. With a failure on record it is
/// CONVENE_E_TASK_FAILED then; or sooner, if only unclaimed units are left and no task has run for 2 s.
int convene_group_wait(convene_group* group, const convene_wait_options* how);
/// Whether a failure is on record. Cheap enough to poll.
int convene_group_failed(convene_group* group, int* failed);
/// Forgets the failures so far. Unless `cleared` is NULL it gets them; free it with `convene_failures_free`.
int convene_group_clear_failures(convene_group* group, convene_failures** cleared);
void convene_failures_free(convene_failures* cleared);

// ---- Barrier ----

/// `parties` is from 1 to 16,384, and opening a barrier with another number is CONVENE_E_WRONG_KIND. With
/// `members` there is one party for each name. Free the handle with `convene_barrier_close`.
int convene_barrier_create(const char* name, int64_t parties, const convene_options* options,
                           convene_barrier** barrier);
int convene_barrier_open_or_create(const char* name, int64_t parties, const convene_options* options,
                                   convene_barrier** barrier);
int convene_barrier_create_with_members(const char* name, const char* const* members,
                                        const convene_options* options, convene_barrier** barrier);
int convene_barrier_open_or_create_with_members(const char* name, const char* const* members,
                                                const convene_options* options, convene_barrier** barrier);
int convene_barrier_open(const char* name, const convene_options* options, convene_barrier** barrier);
/// Its members go on.
int convene_barrier_close(convene_barrier* barrier);
/// As it was made.
int convene_barrier_parties(convene_barrier* barrier, int64_t* parties);

/// Takes the place that `label` names, else one without a name. If this process dies, exits or execs while it
/// is a member, the barrier is broken, unless another joins in its place within `replace_within_ns`. One
/// thread at a time may use the member. Free it with `convene_member_arrive_and_drop` or
/// `convene_member_fail`.
int convene_barrier_join(convene_barrier* barrier, const char* label, convene_member** member);

/// Blocks until every party has joined and arrived. All that members wrote before arriving is then visible.
/// `phase` may be NULL, and gets the phase's number, from 0. A broken barrier is CONVENE_E_TASK_FAILED, but a
/// phase that completed is a success for all. After a timeout or a stop request the arrival stands, and
/// calling again waits for the same phase.
int convene_member_arrive_and_wait(convene_member* member, const convene_wait_options* how, uint64_t* phase);
/// The number of the phase that the next wait is for. A replacement begins with the first that has not
/// completed.
int convene_member_phase(convene_member* member, uint64_t* phase);
/// How many places had been taken again when the phase before that one completed. All members see the same.
int convene_member_replacements(convene_member* member, int64_t* replacements);
/// Both leave without blocking, and free the member even if they return an error. The first arrives, and
/// later phases have one party fewer. The second breaks the barrier.
int convene_member_arrive_and_drop(convene_member* member);
int convene_member_fail(convene_member* member, const char* reason);

// ---- Semaphore ----

/// `slots` is from 1 to 16,384, and opening a semaphore is CONVENE_E_WRONG_KIND unless it has that number, or
/// was made with it. Free the handle with `convene_semaphore_close`.
int convene_semaphore_create(const char* name, int64_t slots, const convene_options* options,
                             convene_semaphore** semaphore);
int convene_semaphore_open_or_create(const char* name, int64_t slots, const convene_options* options,
                                     convene_semaphore** semaphore);
int convene_semaphore_open(const char* name, const convene_options* options, convene_semaphore** semaphore);
/// Its permits go on.
int convene_semaphore_close(convene_semaphore* semaphore);
int convene_semaphore_slots(convene_semaphore* semaphore, int64_t* slots);
/// Changes that number. No holder is disturbed: after shrinking, nobody enters until there is room.
int convene_semaphore_resize(convene_semaphore* semaphore, int64_t slots);

/// Waits for a slot, in order of arrival. It is given back when this process dies, exits or execs, or by
/// `convene_permit_release`, which frees the permit.
int convene_semaphore_acquire(convene_semaphore* semaphore, const char* label,
                              const convene_wait_options* how, convene_permit** permit);
/// The same for several slots, together or not at all. More than the semaphore has is
/// CONVENE_E_INVALID_ARGUMENT.
int convene_semaphore_acquire_slots(convene_semaphore* semaphore, int64_t slots, const char* label,
                                    const convene_wait_options* how, convene_permit** permit);
int convene_permit_release(convene_permit* permit);
/// From 0 to one less than the semaphore's slots. No two holders have the same.
int convene_permit_slot(convene_permit* permit, int64_t* slot);
/// Copies all its slots, in rising order, of which that is the first. `length` must be the number that was
/// acquired.
int convene_permit_slots(convene_permit* permit, int64_t* slots, size_t length);
/// Greater than that of every earlier permit under this name, for fencing.
int convene_permit_token(convene_permit* permit, uint64_t* token);
/// CONVENE_E_REMOVED if the semaphore has been, since the permit then keeps nobody out.
int convene_permit_check(convene_permit* permit);

// ---- Mutex: a lock for memory that you manage ----

/// Free the handle with `convene_mutex_close`.
int convene_mutex_create(const char* name, const convene_options* options, convene_mutex** mutex);
int convene_mutex_open_or_create(const char* name, const convene_options* options, convene_mutex** mutex);
int convene_mutex_open(const char* name, const convene_options* options, convene_mutex** mutex);
/// Unlock it first, or it needs repair.
int convene_mutex_close(convene_mutex* mutex);

/// Not recursive. If a holder has died, it is CONVENE_E_OWNER_DIED, without the lock, until a repair
/// succeeds.
int convene_mutex_lock(convene_mutex* mutex, const convene_wait_options* how);
/// Any thread of the holding process may call it.
int convene_mutex_unlock(convene_mutex* mutex);
/// Takes the lock, runs `mend` if a holder has died, and unlocks. `repaired` may be NULL, and is 0 if there
/// was no need. If `mend` returns a reason, the mutex still needs repair, and this is CONVENE_E_OWNER_DIED.
int convene_mutex_repair(convene_mutex* mutex, convene_work* mend, void* context, int* repaired);

// ---- Shared: a value with its lock ----

/// `size` is from 1 to 1,048,576, and `alignment` a power of two up to 4096. It is the same object as a C++
/// `Shared<T>` of that size and alignment, and opening it with others is CONVENE_E_WRONG_KIND. `initial`
/// points to `size` bytes, or is NULL for zeros. Free the handle with `convene_shared_close`.
int convene_shared_create(const char* name, size_t size, size_t alignment, const void* initial,
                          const convene_options* options, convene_shared** shared);
int convene_shared_open_or_create(const char* name, size_t size, size_t alignment, const void* initial,
                                  const convene_options* options, convene_shared** shared);
int convene_shared_open(const char* name, size_t size, size_t alignment, const convene_options* options,
                        convene_shared** shared);
/// Rolls back, if the handle holds the lock.
int convene_shared_close(convene_shared* shared);

/// Takes the lock, which is not recursive, and sets `*value` to the value's address. That is the same at
/// every lock, and may be used only under the lock. If the holder dies, the value goes back to the last
/// commit.
int convene_shared_lock(convene_shared* shared, const convene_wait_options* how, void** value);
/// Both unlock, and take the handle that was locked. Any thread of the holding process may call them. If the
/// caller dies inside, the commit happened whole or not at all.
int convene_shared_commit(convene_shared* shared);
int convene_shared_rollback(convene_shared* shared);

// ---- Cond ----

/// Free the handle with `convene_cond_close`.
int convene_cond_create(const char* name, const convene_options* options, convene_cond** cond);
int convene_cond_open_or_create(const char* name, const convene_options* options, convene_cond** cond);
int convene_cond_open(const char* name, const convene_options* options, convene_cond** cond);
int convene_cond_close(convene_cond* cond);

/// Wakes the longest waiter, if there is one.
int convene_cond_signal(convene_cond* cond);
/// Wakes all who wait now.
int convene_cond_broadcast(convene_cond* cond);
/// How many living waiters are in line.
int convene_cond_waiters(convene_cond* cond, size_t* waiters);

/// Called under the lock. Returns whether the wait is over.
typedef int convene_condition(void* context);

/// Any other lock. Each function returns 0, or else the wait is CONVENE_E_NOT_OWNER.
typedef struct convene_lock {
  int (*lock)(void* self);
  int (*unlock)(void* self);
  void* self;
} convene_lock;

/// Call these under the lock. They unlock, which commits a shared value, sleep, and lock again, until `ready`
/// holds. It is also checked once a second, in case whoever made it true died before signalling.
///
/// If `ready` is NULL they wait for one signal or broadcast, with no spurious wake-ups, and `how` may have
/// neither `stop` nor `peers`. A wait that times out consumes no signal.
///
/// They return with the lock held, unless it was unlocking or retaking the lock that failed. A cancelled
/// thread also holds it when its cleanup handlers run.
int convene_cond_wait_mutex(convene_cond* cond, convene_mutex* mutex, convene_condition* ready, void* context,
                            const convene_wait_options* how);
int convene_cond_wait_shared(convene_cond* cond, convene_shared* shared, convene_condition* ready,
                             void* context, const convene_wait_options* how);
int convene_cond_wait_lock(convene_cond* cond, const convene_lock* lock, convene_condition* ready,
                           void* context, const convene_wait_options* how);

// ---- Queue: items of bytes, of which each ends exactly once ----

/// See `capacity` and `attempts` in the options. Free the handle with `convene_queue_close`.
int convene_queue_create(const char* name, const convene_options* options, convene_queue** queue);
int convene_queue_open_or_create(const char* name, const convene_options* options, convene_queue** queue);
int convene_queue_open(const char* name, const convene_options* options, convene_queue** queue);
/// Only frees the handle. Its items go on.
int convene_queue_close(convene_queue* queue);

/// Waits for room, and happens whole or not at all.
int convene_queue_put(convene_queue* queue, const void* data, size_t length, const convene_wait_options* how);
/// From now on every put, in any process, is CONVENE_E_CLOSED.
int convene_queue_close_write(convene_queue* queue);
/// Waits for an item. CONVENE_E_CLOSED once the queue is closed, and nothing waits or is taken. If this
/// process dies, exits or execs before it has ended the item, that goes back to the front.
int convene_queue_take(convene_queue* queue, const char* label, const convene_wait_options* how,
                       convene_item** item);
/// Waits until every item has ended. CONVENE_E_TASK_FAILED if any has ever failed.
int convene_queue_wait(convene_queue* queue, const convene_wait_options* how);

typedef struct convene_item_view {
  const void* data;  ///< Where the bytes lie, aligned to 8, until the item is freed.
  size_t length;
  uint64_t id;      ///< From 1, in the order of the puts.
  int64_t attempt;  ///< From 1: how often it has been taken.
} convene_item_view;

int convene_item_read(convene_item* item, convene_item_view* view);
/// Each frees the item, even if it returns an error. A failure is final. A retry gives the item back to the
/// front, and does not count against `attempts`.
int convene_item_done(convene_item* item);
int convene_item_fail(convene_item* item, const char* reason);
int convene_item_retry(convene_item* item);

// ---- Poller: waits for an event loop ----
//
// One descriptor serves any number of waits, with no thread. One thread at a time may use a poller. In a
// forked child it has a new descriptor, under the same number, and none of the parent's waits.

/// Names one wait of a poller. It is never 0, is never used twice, and needs no freeing.
typedef uint64_t convene_pending;

/// How a wait ended. It lasts until the callback returns.
typedef struct convene_result {
  convene_pending pending;
  /// What the blocking call would return. If it is not 0, `convene_error_last` has the rest, and the fields
  /// below are empty.
  int code;
  uint64_t phase;          ///< From `arrive_and_wait`.
  convene_task* task;      ///< From `start` and `claim`. Yours to end.
  convene_permit* permit;  ///< From `acquire`. Yours to release.
  void* value;             ///< From `lock_shared`.
  convene_item* item;      ///< From `take`. Yours to end.
} convene_result;

/// Runs once, and only inside `convene_poller_dispatch`. It may begin and cancel waits.
typedef void convene_callback(void* context, const convene_result* result);

/// Free it with `convene_poller_close`, which cancels its waits.
int convene_poller_create(convene_poller** poller);
int convene_poller_close(convene_poller* poller);
/// Readable while `dispatch` may have something to do. It suits level- and edge-triggered loops. The poller
/// owns it.
int convene_poller_fd(convene_poller* poller, int* fd);
/// Runs the callbacks of the waits that are over. Never blocks. `count` may be NULL, and gets how many.
int convene_poller_dispatch(convene_poller* poller, size_t* count);
/// The wait's callback will not run, and it consumes no signal, permit or lock. Does nothing if the callback
/// has begun.
int convene_poller_cancel(convene_poller* poller, convene_pending pending);

/// Each of these begins a wait that ends as the blocking call would. `pending` may be NULL. After an error
/// the callback never runs. A member, mutex or shared value must outlive its wait; other handles need not.
int convene_poller_wait_group(convene_poller* poller, convene_group* group, const convene_wait_options* how,
                              convene_callback* callback, void* context, convene_pending* pending);
int convene_poller_start(convene_poller* poller, convene_group* group, const char* label,
                         const convene_wait_options* how, convene_callback* callback, void* context,
                         convene_pending* pending);
int convene_poller_claim(convene_poller* poller, convene_group* group, const char* label,
                         const convene_wait_options* how, convene_callback* callback, void* context,
                         convene_pending* pending);
int convene_poller_acquire(convene_poller* poller, convene_semaphore* semaphore, const char* label,
                           const convene_wait_options* how, convene_callback* callback, void* context,
                           convene_pending* pending);
int convene_poller_acquire_slots(convene_poller* poller, convene_semaphore* semaphore, int64_t slots,
                                 const char* label, const convene_wait_options* how,
                                 convene_callback* callback, void* context, convene_pending* pending);
/// Arrives at once, and the arrival stands whatever becomes of the wait. Until the wait is over, other calls
/// on the member are CONVENE_E_INVALID_ARGUMENT, and do not free it.
int convene_poller_arrive_and_wait(convene_poller* poller, convene_member* member,
                                   const convene_wait_options* how, convene_callback* callback, void* context,
                                   convene_pending* pending);
/// Unless there is an error, the callback holds the lock, and it or later code must unlock.
int convene_poller_lock_mutex(convene_poller* poller, convene_mutex* mutex, const convene_wait_options* how,
                              convene_callback* callback, void* context, convene_pending* pending);
int convene_poller_lock_shared(convene_poller* poller, convene_shared* shared,
                               const convene_wait_options* how, convene_callback* callback, void* context,
                               convene_pending* pending);
/// Takes its place in line at once, so call it under the lock, and then unlock. The callback runs without the
/// lock. Give a timeout to look at the condition now and then, in case its writer dies before signalling.
int convene_poller_wait_cond(convene_poller* poller, convene_cond* cond, const convene_wait_options* how,
                             convene_callback* callback, void* context, convene_pending* pending);
/// Copies the data. To keep two items in order, begin the second put in the first one's callback.
int convene_poller_put(convene_poller* poller, convene_queue* queue, const void* data, size_t length,
                       const convene_wait_options* how, convene_callback* callback, void* context,
                       convene_pending* pending);
int convene_poller_take(convene_poller* poller, convene_queue* queue, const char* label,
                        const convene_wait_options* how, convene_callback* callback, void* context,
                        convene_pending* pending);
int convene_poller_wait_queue(convene_poller* poller, convene_queue* queue, const convene_wait_options* how,
                              convene_callback* callback, void* context, convene_pending* pending);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
