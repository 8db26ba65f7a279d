package convene

// #include <convene/convene.h>
//
// // The group comes as a number, since cgo's check of a pointer costs more than the addition. The flag is cleared
// // here, since Go has no store as cheap as this one.
// static int add_and_clear(uintptr_t group, int64_t delta, int32_t* flag) {
//   const int code = convene_group_add((convene_group*)group, delta);
//   __atomic_store_n(flag, 0, __ATOMIC_RELEASE);
//   return code;
// }
import "C"

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"convene/internal/common"
)

// A WaitGroup waits for the work of many processes, and tells who failed or died.
//
// Add and Done count units that belong to nobody, as in package sync, so no death settles them. A task, from Start,
// Claim, Go or Exec, belongs to its process: if that dies, the task is counted off and recorded as a failure.
//
// On a group with a Limit, whatever would begin a task first waits for room, in order of arrival.
type WaitGroup struct {
	handle

	jobs         common.Jobs
	makeExecTurn sync.Once
	execTurn     chan struct{}
}

var groupKind = kindOfHandle{KindWaitGroup, func(p unsafe.Pointer) { C.convene_group_close((*C.convene_group)(p)) }}

// CreateWaitGroup makes a group.
func CreateWaitGroup(name string, options ...Option) (*WaitGroup, error) {
	return open[WaitGroup](groupKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		if r.members != nil {
			return C.convene_group_create_with_members(r.name, r.members, C.int64_t(r.Count), r.options, (**C.convene_group)(place))
		}
		return C.convene_group_create(r.name, C.int64_t(r.Count), r.options, (**C.convene_group)(place))
	})
}

// OpenOrCreateWaitGroup makes a group unless it exists.
func OpenOrCreateWaitGroup(name string, options ...Option) (*WaitGroup, error) {
	return open[WaitGroup](groupKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		if r.members != nil {
			return C.convene_group_open_or_create_with_members(r.name, r.members, C.int64_t(r.Count), r.options, (**C.convene_group)(place))
		}
		return C.convene_group_open_or_create(r.name, C.int64_t(r.Count), r.options, (**C.convene_group)(place))
	})
}

// OpenWaitGroup opens a group that exists.
func OpenWaitGroup(ctx context.Context, name string, options ...Option) (*WaitGroup, error) {
	return awaitName[WaitGroup](ctx, groupKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_group_open(r.name, r.options, (**C.convene_group)(place))
	})
}

func (g *WaitGroup) c() *C.convene_group { return (*C.convene_group)(g.pointer) }

// Add adds or takes away units that belong to nobody. Taking away more than were added is ErrNegativeCount, and
// changes nothing.
func (g *WaitGroup) Add(delta int) error {
	if atomic.CompareAndSwapInt32(&g.inFastPath, 0, 1) &&
		C.add_and_clear(C.uintptr_t(uintptr(g.pointer)), C.int64_t(delta), (*C.int32_t)(&g.inFastPath)) == 0 {
		return nil
	}
	// The fast path does not stay on one thread, so it cannot fetch an error. But a call that fails changes nothing.
	return g.call(func() C.int { return C.convene_group_add(g.c(), C.int64_t(delta)) })
}

// Done is Add(-1).
func (g *WaitGroup) Done() error { return g.Add(-1) }

// Expect adds one unit that only a task with that label can take.
func (g *WaitGroup) Expect(member string) error {
	var memory arena
	defer memory.free()
	name := memory.string(member)
	if memory.err != nil {
		return memory.err
	}
	return g.call(func() C.int { return C.convene_group_expect(g.c(), name) })
}

// Resize changes the limit of a group that was made with one. After shrinking, no task begins until there is room.
func (g *WaitGroup) Resize(limit int) error {
	return g.call(func() C.int { return C.convene_group_resize(g.c(), C.int64_t(limit)) })
}

// Start adds one unit, as a task of this process. The label names it in reports.
func (g *WaitGroup) Start(ctx context.Context, label string) (*Task, error) {
	return taskOf(g.take(ctx, g.starting(label)))
}

// Claim takes over the member of that name, or else one added unit, as a task of this process. If there is neither,
// it returns ErrNothingToClaim. If that member has failed or died, this is a retry, and withdraws its failure.
func (g *WaitGroup) Claim(ctx context.Context, label string) (*Task, error) {
	return taskOf(g.take(ctx, g.claiming(label)))
}

// TryStart is Start, but returns false where that would wait for room.
func (g *WaitGroup) TryStart(label string) (task *Task, ok bool, err error) {
	return tried(taskOf(g.tryTake(g.starting(label))))
}

// TryClaim is Claim, but returns false where that would wait for room.
func (g *WaitGroup) TryClaim(label string) (task *Task, ok bool, err error) {
	return tried(taskOf(g.tryTake(g.claiming(label))))
}

func (g *WaitGroup) starting(label string) taking {
	return taking{
		try: func() (outcome, C.int) {
			var task *C.convene_task
			code := C.convene_group_start_with(g.c(), textToC(label), onlyTry, &task)
			return outcome{task: task}, code
		},
		begin: func(w *wait) C.int {
			return C.convene_poller_start(w.poller, g.c(), textToC(label), w.how, w.callback, nil, w.number)
		},
	}
}

func (g *WaitGroup) claiming(label string) taking {
	return taking{
		try: func() (outcome, C.int) {
			var task *C.convene_task
			code := C.convene_group_claim_with(g.c(), textToC(label), onlyTry, &task)
			return outcome{task: task}, code
		},
		begin: func(w *wait) C.int {
			return C.convene_poller_claim(w.poller, g.c(), textToC(label), w.how, w.callback, nil, w.number)
		},
	}
}

// Go starts a task, and runs work(ctx) for it in a new goroutine. An error or a panic fails the task, and a panic
// then goes on. Reports from this handle match that error with errors.Is and errors.As.
func (g *WaitGroup) Go(ctx context.Context, label string, work func(context.Context) error) error {
	if err := common.RequireFunction(work != nil, g.name); err != nil {
		return err
	}
	task, err := g.Start(ctx, label)
	if err == nil {
		g.launch(ctx, task, label, work)
	}
	return err
}

// TryGo is Go, but returns false where that would wait for room.
func (g *WaitGroup) TryGo(ctx context.Context, label string, work func(context.Context) error) (bool, error) {
	if err := common.RequireFunction(work != nil, g.name); err != nil {
		return false, err
	}
	if err := common.ContextError(ctx, g.name); err != nil {
		return false, err
	}
	task, ok, err := g.TryStart(label)
	if ok {
		g.launch(ctx, task, label, work)
	}
	return ok, err
}

func (g *WaitGroup) launch(ctx context.Context, task *Task, label string, work func(context.Context) error) {
	g.jobs.CancelIfFailed(asGroup{g}) // The room may be that of another process's task that failed.
	go g.jobs.Run(ctx, asGroup{g}, task, label, work)
}

// asGroup makes a WaitGroup a common.Group.
type asGroup struct{ *WaitGroup }

func (g asGroup) Failed(context.Context) (bool, error) { return g.WaitGroup.Failed() }

// Wait blocks until the count is zero, even if the group is reused at once. With a failure on record it returns a
// *TaskFailedError then; or sooner, if only unclaimed units are left and no task has run for 2 seconds.
func (g *WaitGroup) Wait(ctx context.Context, options ...WaitOption) error {
	return g.jobs.Wait(func() error { return g.wait(ctx, common.ApplyWait(options)) })
}

func (g *WaitGroup) wait(ctx context.Context, settings common.WaitSettings) error {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.leave()
	if err := common.RequireContext(ctx, g.name); err != nil {
		return err
	}
	how := *onlyTry
	how.fail_fast, how.keep_going = boolToC(settings.FailFast), boolToC(settings.KeepGoing)
	how.until_failure = C.int64_t(boolToC(settings.UntilFailure))
	if err := try(func() C.int { return C.convene_group_wait(g.c(), &how) }); err == nil {
		return common.Cancelled(ctx, g.name)
	} else if !errors.Is(err, ErrTimedOut) {
		return err
	}
	return await(ctx, g.name, func(w *wait) C.int {
		w.how.fail_fast, w.how.keep_going, w.how.until_failure = how.fail_fast, how.keep_going, how.until_failure
		return C.convene_poller_wait_group(w.poller, g.c(), w.how, w.callback, nil, w.number)
	}).err
}

// WithContext returns a context that is cancelled when a task of any process fails or dies, as in package errgroup,
// or when the group is removed. No job of Go begins in between, and context.Cause tells why. Call cancel when the
// work is over: until then the context keeps the group open.
func (g *WaitGroup) WithContext(parent context.Context) (ctx context.Context, cancel context.CancelFunc) {
	return g.jobs.WithContext(parent, asGroup{g})
}

// Failed reports whether a failure is on record. It is cheap enough to poll.
func (g *WaitGroup) Failed() (bool, error) {
	var failed C.int
	err := g.call(func() C.int { return C.convene_group_failed(g.c(), &failed) })
	return failed != 0, err
}

// ClearFailures forgets the failures so far, and returns the first 64 of them.
func (g *WaitGroup) ClearFailures() ([]Failure, error) {
	var cleared *C.convene_failures
	if err := g.call(func() C.int { return C.convene_group_clear_failures(g.c(), &cleared) }); err != nil {
		return nil, err
	}
	defer C.convene_failures_free(cleared)
	return g.jobs.Cleared(failuresFromC(cleared)), nil
}

// A Task is one unit of a group that this process owns. If the process dies, exits or execs first, the task is lost.
//
// Only the first call of Done or Fail counts, so a deferred Fail covers every early return.
type Task struct {
	pointer unsafe.Pointer // Atomic. Nil once the task has ended.
}

func taskOf(taken outcome) (*Task, error) {
	if taken.err != nil {
		return nil, taken.err
	}
	return &Task{unsafe.Pointer(taken.task)}, nil
}

// Done ends the task as a success.
func (t *Task) Done() error {
	return t.end(func(task *C.convene_task) C.int { return C.convene_task_done(task) })
}

// Fail ends the task, and records a failure with that reason.
func (t *Task) Fail(reason string) error {
	return t.end(func(task *C.convene_task) C.int { return C.convene_task_fail(task, textToC(reason)) })
}

func (t *Task) end(function func(*C.convene_task) C.int) error {
	task := (*C.convene_task)(atomic.SwapPointer(&t.pointer, nil))
	if task == nil {
		return nil
	}
	return call(func() C.int { return function(task) })
}
