package convene_test

// The package beside errgroup, x/sync/semaphore and os/exec, in the same situations.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"convene"
	. "convene/internal/testkit"
)

// A pool is a group with a limit of 1, and its context.
type pool struct {
	ctx  context.Context
	run  func(work func() error)
	wait func() error
}

func forEachPool(t *testing.T, test func(*testing.T, pool)) {
	t.Run("errgroup", func(t *testing.T) {
		group, ctx := errgroup.WithContext(Setup(t))
		group.SetLimit(1)
		test(t, pool{ctx, group.Go, group.Wait})
	})
	t.Run("convene", func(t *testing.T) {
		parent := Setup(t)
		group := Must(convene.CreateWaitGroup("group", convene.Limit(1)))
		defer group.Close()
		ctx, cancel := group.WithContext(parent)
		defer cancel()
		run := func(work func() error) {
			Check(group.Go(parent, "job", func(context.Context) error { return work() }))
		}
		test(t, pool{ctx, run, func() error { return group.Wait(parent) }})
	})
}

func TestAFailureCancelsTheContextBeforeAnotherJobBegins(t *testing.T) {
	for round := 0; round < 20; round++ {
		forEachPool(t, func(t *testing.T, p pool) {
			failure := &fs.PathError{Op: "open", Path: fmt.Sprintf("%0400d", 1), Err: fs.ErrNotExist}
			p.run(func() error { return failure })
			var late atomic.Int32
			for i := 0; i < 20; i++ {
				p.run(func() error {
					if p.ctx.Err() == nil {
						late.Add(1)
					}
					return p.ctx.Err()
				})
			}
			err := p.wait()
			Equal(t, late.Load(), 0)
			var found *fs.PathError
			Equal(t, errors.Is(err, fs.ErrNotExist) && errors.As(err, &found) && found == failure, true)
			ExpectCause(t, p.ctx, failure)
		})
	}
}

func TestAnotherProcesssDeathCancelsTheContextBeforeItsRoomIsUsed(t *testing.T) {
	parent := Setup(t)
	group := Must(convene.CreateWaitGroup("group", convene.Limit(1), convene.Members("db")))
	ctx, cancel := group.WithContext(parent)
	defer cancel()
	worker := StartWorker(t, "claim")
	seen := make(chan error, 1)
	started := Async(func() error {
		return group.Go(parent, "next", func(context.Context) error { seen <- ctx.Err(); return nil })
	})
	awaitWaiters(t, "group", 2)
	Kill(worker)
	Check(<-started)
	Equal(t, <-seen, context.Canceled)
	ExpectCause(t, ctx, convene.ErrTaskFailed)
}

func TestAContextWatchesAGroupAtZeroAndOnlyItsOwnRound(t *testing.T) {
	parent := Setup(t)
	group := Must(convene.CreateWaitGroup("group"))
	for round := 0; round < 50; round++ {
		ctx, cancel := group.WithContext(parent)
		awaitWaiters(t, "group", 1)
		Check(Must(group.Start(parent, "good")).Done())
		Check(group.Wait(parent))
		Check(ctx.Err())
		Check(Must(group.Start(parent, "bad")).Fail("no disk"))
		Await(t, ctx.Done())
		Must(group.ClearFailures())
		cancel()
	}
}

func TestAJobThatWasToldOfAFailureNamesItInOneLine(t *testing.T) {
	ctx := Setup(t)
	first, second := Must(convene.CreateWaitGroup("first")), Must(convene.CreateWaitGroup("second"))
	Check(first.Go(ctx, "db", func(context.Context) error { return fmt.Errorf("%w", convene.ErrNotFound) }))
	Check(second.Go(ctx, "web", func(context.Context) error { return fmt.Errorf("starting: %w", first.Wait(ctx)) }))
	told := Report(t, second.Wait(ctx))
	want := fmt.Sprintf(`stopped because "db" (pid %d) failed: not_found`, os.Getpid())
	Equal(t, told.Failures[0].Reason, want)
	Equal(t, convene.Reason(told), want)
	Equal(t, errors.Is(told, convene.ErrNotFound), false) // The wait itself found its group.
	Equal(t, errors.Is(Must(first.ClearFailures())[0].Err, convene.ErrNotFound), true)
}

// A blockedWait is one that `release` lets succeed. After a failure, `unharmed` says whether it took nothing.
type blockedWait struct {
	wait     func(context.Context) error
	release  func()
	unharmed func() bool
}

func TestNoWaitSucceedsAfterItsContextWasCancelled(t *testing.T) {
	background := context.Background()
	ready := func() bool { return true }
	fullGroup := func() (*convene.WaitGroup, func(), func() bool) {
		group := Must(convene.CreateWaitGroup("object", convene.Limit(1), convene.Count(1)))
		task := Must(group.Start(background, ""))
		return group, func() { Check(task.Done()) }, func() bool {
			status := Must(group.Status())
			return status.Count == 1 && status.Unclaimed == 1 && status.FailureCount == 0
		}
	}
	for name, block := range map[string]func() blockedWait{
		"x/sync/semaphore": func() blockedWait {
			s := semaphore.NewWeighted(1)
			Check(s.Acquire(background, 1))
			return blockedWait{func(ctx context.Context) error { return s.Acquire(ctx, 1) },
				func() { s.Release(1) }, func() bool { return s.TryAcquire(1) }}
		},
		"Acquire": func() blockedWait {
			s := Must(convene.CreateSemaphore("object", 1))
			permit := Must(s.Acquire(background, ""))
			return blockedWait{func(ctx context.Context) error { return ErrorOf(s.Acquire(ctx, "")) },
				func() { Check(permit.Release()) }, func() bool { return Took(s.TryAcquire("")) }}
		},
		"Lock": func() blockedWait {
			m := Must(convene.CreateMutex("object"))
			Check(m.Lock(background))
			return blockedWait{m.Lock, func() { Check(m.Unlock()) }, func() bool { return Must(m.TryLock()) }}
		},
		"Shared": func() blockedWait {
			s := Must(convene.CreateShared("object", 0))
			guard := Must(s.Lock(background))
			return blockedWait{func(ctx context.Context) error { return ErrorOf(s.Load(ctx)) },
				func() { Check(guard.Commit()) }, func() bool { return Took(s.TryLock()) }}
		},
		"Claim": func() blockedWait {
			group, release, unharmed := fullGroup()
			return blockedWait{func(ctx context.Context) error { return ErrorOf(group.Claim(ctx, "")) }, release, unharmed}
		},
		"Exec": func() blockedWait {
			group, release, unharmed := fullGroup()
			return blockedWait{func(ctx context.Context) error {
				return ErrorOf(group.Exec(ctx, convene.Command{Args: []string{"false"}}))
			}, release, unharmed}
		},
		"Wait": func() blockedWait {
			group := Must(convene.CreateWaitGroup("object", convene.Count(1)))
			return blockedWait{func(ctx context.Context) error { return group.Wait(ctx) }, func() { Check(group.Done()) }, ready}
		},
		"ArriveAndWait": func() blockedWait {
			barrier := Must(convene.CreateBarrier("object", 2))
			me, other := Must(barrier.Join("")), Must(barrier.Join(""))
			return blockedWait{func(ctx context.Context) error { return ErrorOf(me.ArriveAndWait(ctx)) },
				func() { Must(other.ArriveAndWait(background)) }, func() bool { return Must(me.ArriveAndWait(background)) == 0 }}
		},
		"WaitUntil": func() blockedWait {
			cond, value := Must(convene.CreateCond("object")), Must(convene.CreateShared("", false))
			return blockedWait{func(ctx context.Context) error {
				guard := Must(value.Lock(background))
				defer guard.Rollback()
				return cond.WaitUntil(ctx, guard, func() bool { return guard.Value })
			}, func() {
				Check(value.Update(background, func(v *bool) error { *v = true; return nil }))
				Check(cond.Broadcast())
			}, ready}
		},
	} {
		t.Run(name, func(t *testing.T) {
			parent := Setup(t)
			for round := 0; round < 20; round++ {
				blocked := block()
				ctx, cancel := context.WithCancel(parent)
				// With its Done channel held back, the waiting goroutine always learns too late.
				ours, given := name != "x/sync/semaphore", ctx
				if ours {
					given = lateContext{ctx, make(chan struct{})}
				}
				result := Async(func() error { return blocked.wait(given) })
				if ours {
					awaitWaiters(t, "object", 1)
				}
				cancel()
				blocked.release()
				Equal(t, errors.Is(<-result, context.Canceled), true)
				Equal(t, errors.Is(blocked.wait(ctx), context.Canceled), true)
				Equal(t, blocked.unharmed(), true)
				_ = convene.Remove("object")
			}
		})
	}
}

// A lateContext has been cancelled for some time before it says so on its channel.
type lateContext struct {
	context.Context
	done chan struct{}
}

func (c lateContext) Done() <-chan struct{} { return c.done }

func TestAProgramGetsTheLimitOnFilesThatItWouldFromOsExec(t *testing.T) {
	Setup(t)
	directory := t.TempDir()
	worker := exec.Command("sh", "-c", `ulimit -Sn 300 && exec "$0"`, os.Args[0])
	worker.Dir, worker.Env = directory, append(os.Environ(), "CONVENE_TEST_ROLE=limits")
	Check(worker.Run())
	limit := func(name string) string { return string(Must(os.ReadFile(filepath.Join(directory, name)))) }
	Equal(t, limit("convene-first"), "300\n")
	Equal(t, limit("convene-own"), "400\n")
	if runtime.Version() >= "go1.21" { // Earlier ones pass on the raised limit.
		Equal(t, limit("exec-first")+limit("exec-own"), "300\n400\n")
	}
}

func TestACrowdSharesOneReportOfABreak(t *testing.T) {
	const crowd = 1000
	ctx := Setup(t)
	barrier := Must(convene.CreateBarrier("step", crowd+1))
	var results []<-chan error
	for i := 0; i < crowd; i++ {
		member := Must(barrier.Join(fmt.Sprint("rank", i)))
		results = append(results, Async(func() error { return ErrorOf(member.ArriveAndWait(ctx)) }))
	}
	Eventually(t, func() bool { time.Sleep(20 * time.Millisecond); return Must(barrier.Status()).Waiters == crowd })
	Check(Must(barrier.Join("culprit")).Fail("no GPU"))
	reports := map[*convene.TaskFailedError]bool{}
	for _, result := range results {
		reports[Report(t, <-result)] = true
	}
	if len(reports) > 10 {
		t.Fatalf("%d reports were made", len(reports))
	}
}
