package convene_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"convene"
	. "convene/internal/testkit"
)

func TestABarrierCountsPhases(t *testing.T) {
	ctx := Setup(t)
	step := Must(convene.CreateBarrier("step", 0, convene.Members("a", "b")))
	Is(t, ErrorOf(convene.OpenOrCreateBarrier("step", 3)), convene.ErrWrongKind)
	a := Must(step.Join("a"))
	Is(t, ErrorOf(a.ArriveAndWait(Within(t, time.Millisecond))), convene.ErrTimedOut, `missing: "b"`)
	b := Must(Must(convene.OpenOrCreateBarrier("step", 2, convene.Members("a", "b"))).Join("b"))
	Equal(t, Must(b.ArriveAndWait(ctx)), 0) // The arrival of a stands.
	Equal(t, Must(a.ArriveAndWait(ctx)), 0)

	other := Async(func() error {
		for phase := 1; phase < 200; phase++ {
			Must(b.ArriveAndWait(ctx))
		}
		return b.ArriveAndDrop()
	})
	for phase := uint64(1); phase < 203; phase++ {
		Equal(t, Must(a.ArriveAndWait(ctx)), phase)
	}
	Check(<-other)
	Check(b.Fail("too late to count"))
	Is(t, ErrorOf(b.ArriveAndWait(ctx)), convene.ErrNotOwner)
	Equal(t, Must(step.Status()).Phase, 203)
}

func TestALockIsNotKeptFromItsWaiterByGoroutinesThatTakeItAgain(t *testing.T) {
	ctx := Setup(t)
	mutex := Must(convene.CreateMutex("m"))
	Check(mutex.Lock(ctx))
	var served atomic.Bool
	waiter := Async(func() error {
		Check(mutex.Lock(ctx))
		served.Store(true)
		return mutex.Unlock()
	})
	for !served.Load() {
		time.Sleep(time.Millisecond) // Holds the lock nearly all the time, until the context ends the test.
		Check(ctx.Err())
		Check(mutex.Unlock())
		Check(mutex.Lock(ctx))
	}
	Check(mutex.Unlock())
	Check(<-waiter)
}

func TestADeathOrAFailureBreaksABarrier(t *testing.T) {
	ctx := Setup(t)
	me := Must(Must(convene.CreateBarrier("step", 2)).Join("me"))
	worker := StartWorker(t, "join")
	waited := Async(func() error { return ErrorOf(me.ArriveAndWait(ctx)) })
	awaitWaiters(t, "step", 1)
	Is(t, me.Fail(""), convene.ErrInvalidArgument, "another goroutine")
	Kill(worker)
	Equal(t, Report(t, <-waited).Failures[0].Label, "victim")

	second := Must(convene.CreateBarrier("", 2))
	me = Must(second.Join(""))
	Check(Must(second.Join("")).Fail("diverged"))
	Is(t, ErrorOf(me.ArriveAndWait(ctx)), convene.ErrTaskFailed, "diverged")
}

func TestAKilledHoldersSlotGoesToTheWaiter(t *testing.T) {
	ctx := Setup(t)
	gpus := Must(convene.OpenOrCreateSemaphore("gpus", 2))
	first := Must(gpus.Acquire(ctx, "first"))
	worker := StartWorker(t, "acquire")
	Equal(t, Took(gpus.TryAcquire("")), false)
	Is(t, ErrorOf(gpus.Acquire(Within(t, 100*time.Millisecond), "")), context.DeadlineExceeded)
	var second *convene.Permit
	acquired := Async(func() (err error) { second, err = gpus.Acquire(ctx, "second"); return err })
	awaitWaiters(t, "gpus", 1)
	Kill(worker)
	Check(<-acquired)
	Equal(t, first.Slot()+second.Slot(), 1)
	Equal(t, second.Token() > first.Token(), true)

	Check(first.Release())
	Check(first.Release())
	Is(t, first.Check(), convene.ErrNotOwner)
	Check(second.Check())
	Check(convene.Remove("gpus"))
	Is(t, second.Check(), convene.ErrRemoved)
}

func TestACancellationThatCrossesAGrantLosesNoSlot(t *testing.T) {
	ctx := Setup(t)
	gpus := Must(convene.CreateSemaphore("gpus", 1))
	for round := 0; round < 200; round++ {
		held := Must(gpus.Acquire(ctx, ""))
		short, cancel := context.WithCancel(ctx)
		result := Async(func() error {
			permit, err := gpus.Acquire(short, "")
			if err != nil {
				return err
			}
			return permit.Release()
		})
		awaitWaiters(t, "gpus", 1)
		go cancel()
		Check(held.Release())
		if err := <-result; err != nil {
			Is(t, err, context.Canceled)
		}
		Equal(t, Must(gpus.Status()).Holders, nil)
	}
}

func TestAMutexNeedsRepairAfterADeath(t *testing.T) {
	ctx := Setup(t)
	mutex := Must(convene.CreateMutex("mutex"))
	worker := StartWorker(t, "lock")
	Equal(t, Must(mutex.TryLock()), false)
	Is(t, mutex.Unlock(), convene.ErrNotOwner)
	locked := Async(func() error { return mutex.Lock(ctx) })
	awaitWaiters(t, "mutex", 1)
	Kill(worker)
	Is(t, <-locked, convene.ErrOwnerDied, fmt.Sprint(worker.Process.Pid))

	noBackup := errors.New("no backup")
	Equal(t, ErrorOf(mutex.Repair(ctx, func() error { return noBackup })), noBackup)
	func() {
		defer func() { Equal(t, recover(), "oops") }()
		Must(mutex.Repair(ctx, func() error { panic("oops") }))
	}()
	Is(t, mutex.Lock(ctx), convene.ErrOwnerDied)
	for _, needed := range []bool{true, false} {
		Equal(t, Must(mutex.Repair(ctx, func() error { return nil })), needed)
	}
	Equal(t, Must(mutex.TryLock()), true)
	Check(mutex.Unlock())
}

func TestLocksExcludeGoroutines(t *testing.T) {
	ctx := Setup(t)
	mutex := Must(convene.OpenOrCreateMutex("mutex"))
	shared := Must(convene.OpenOrCreateShared("count", int32(0)))
	plain := 0
	var results []<-chan error
	for goroutine := 0; goroutine < 8; goroutine++ {
		results = append(results, Async(func() error {
			for turn := 0; turn < 200; turn++ {
				Check(mutex.Lock(ctx))
				plain++
				Check(mutex.Unlock())
				Check(shared.Update(ctx, func(count *int32) error { *count++; return nil }))
			}
			return nil
		}))
	}
	for _, result := range results {
		Check(<-result)
	}
	Equal(t, plain, 1600)
	Equal(t, Must(shared.Load(ctx)), 1600)
}

func TestOnlyACommitChangesASharedValue(t *testing.T) {
	ctx := Setup(t)
	shared := Must(convene.CreateShared("totals", totals{Bytes: 7}))
	Is(t, ErrorOf(convene.OpenShared[[16]byte](ctx, "totals")), convene.ErrWrongKind)
	worker := StartWorker(t, "update")
	Equal(t, Took(shared.TryLock()), false)
	Kill(worker)

	refused := errors.New("refused")
	Equal(t, shared.Update(ctx, func(value *totals) error { value.Files = 3; return refused }), refused)
	func() {
		defer func() { Equal(t, recover(), "oops") }()
		Check(shared.Update(ctx, func(value *totals) error { value.Files = 4; panic("oops") }))
	}()
	guard := Must(shared.Lock(ctx))
	Equal(t, guard.Value, totals{Files: 1, Bytes: 7})
	guard.Value.Files = 5
	Check(guard.Commit())
	Check(guard.Rollback())
	Is(t, guard.Commit(), convene.ErrNotOwner)
	Equal(t, Must(shared.Load(ctx)).Files, 5)
}

func TestACondWaitsUntilReadyEvenWithoutASignal(t *testing.T) {
	ctx := Setup(t)
	count := Must(convene.CreateShared("count", 0))
	changed := Must(convene.CreateCond("changed"))
	for _, signal := range []func() error{changed.Broadcast, func() error { return nil }} {
		waited := Async(func() error {
			guard := Must(count.Lock(ctx))
			guard.Value = 1
			Check(changed.WaitUntil(ctx, guard, func() bool { return guard.Value == 2 }))
			return guard.Commit()
		})
		awaitWaiters(t, "changed", 1)
		Check(count.Update(ctx, func(value *int) error { *value *= 2; return nil }))
		Check(signal())
		Check(<-waited)
		Equal(t, Must(changed.Status()).Waiters, 0)
	}
}

func TestASignalWakesOneAndAnEndedWaitHoldsItsLock(t *testing.T) {
	ctx := Setup(t)
	cond := Must(convene.OpenOrCreateCond("cond"))
	var plain sync.Mutex
	wait := func(ctx context.Context) <-chan error {
		return Async(func() error {
			plain.Lock()
			defer plain.Unlock()
			return cond.Wait(ctx, convene.StdLock(&plain))
		})
	}
	first := wait(ctx)
	awaitWaiters(t, "cond", 1)
	short, cancel := context.WithCancel(ctx)
	second := wait(short)
	awaitWaiters(t, "cond", 2)
	Check(Must(convene.OpenCond(ctx, "cond")).Signal())
	Check(<-first)
	cancel()
	Is(t, <-second, context.Canceled)

	mutex := Must(convene.CreateMutex(""))
	Is(t, cond.Wait(ctx, mutex), convene.ErrNotOwner)
	Equal(t, Must(cond.Status()).Waiters, 0)
	Check(mutex.Lock(ctx))
	Is(t, cond.Wait(Within(t, time.Millisecond), mutex), context.DeadlineExceeded)
	Check(mutex.Unlock())
}

func TestAConsumerLearnsThatItsProducerHasDied(t *testing.T) {
	ctx := Setup(t)
	producers := Must(convene.CreateWaitGroup("group", convene.Count(1)))
	cond := Must(convene.CreateCond("cond"))
	mutex := Must(convene.CreateMutex(""))
	worker := StartWorker(t, "claim")
	Check(mutex.Lock(ctx))
	waited := Async(func() error { return cond.WaitWithPeers(ctx, mutex, producers, func() bool { return false }) })
	awaitWaiters(t, "cond", 1)
	Kill(worker)
	Equal(t, Report(t, <-waited).Failures[0].PID, worker.Process.Pid)
	Check(cond.WaitWithPeers(ctx, mutex, producers, func() bool { return true }))
	Check(mutex.Unlock())
}
