package convene_test

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"convene"
	. "convene/internal/testkit"
)

func TestARetryWithdrawsItsFailure(t *testing.T) {
	ctx := Setup(t)
	group := Must(convene.CreateWaitGroup("group", convene.Members("db")))
	before := time.Now().Add(-time.Second)
	Kill(StartWorker(t, "claim"))
	when := Report(t, group.Wait(ctx)).Failures[0].Time
	Equal(t, when.After(before) && !when.After(time.Now()), true)
	Check(Must(group.Claim(ctx, "db")).Done())
	Check(group.Wait(ctx))
}

func TestAVacancyCancelsNoContextUntilItsTimeIsUp(t *testing.T) {
	parent := Setup(t)
	fail := func(context.Context) error { return errors.New("no disk") }
	for _, within := range []time.Duration{convene.Forever, 50 * time.Millisecond} {
		group := Must(convene.CreateWaitGroup("", convene.Members("db"), convene.ReplaceWithin(within)))
		ctx, cancel := group.WithContext(parent)
		defer cancel()
		Check(group.Go(ctx, "db", fail))
		if within != convene.Forever {
			Await(t, ctx.Done())
			Is(t, group.Wait(parent), convene.ErrTaskFailed, "no disk")
			continue
		}
		Eventually(t, func() bool { return len(Must(group.Status()).Vacancies) == 1 })
		Check(group.Go(ctx, "db", func(ctx context.Context) error { return ctx.Err() }))
		Check(group.Wait(ctx))
	}
}

func TestASurvivorGoesOnWithAReplacement(t *testing.T) {
	ctx := Setup(t)
	step := Must(convene.CreateBarrier("step", 0, convene.Members("me", "victim"), convene.ReplaceWithin(time.Hour)))
	me, first := Must(step.Join("me")), Must(step.Join("victim"))
	both := func(other *convene.Member) {
		passed := Async(func() error { return ErrorOf(me.ArriveAndWait(ctx)) })
		Must(other.ArriveAndWait(ctx))
		Check(<-passed)
	}
	both(first)
	Check(first.Fail("diverged"))
	worker := StartWorker(t, "join")
	Kill(worker)
	status := Must(step.Status())
	Equal(t, []any{status.ReplaceWithin, status.Vacancies[0].PID, status.FailureCount}, []any{time.Hour, worker.Process.Pid, 0})
	Is(t, ErrorOf(me.ArriveAndWait(Within(t, 10*time.Millisecond))), context.DeadlineExceeded, "victim")

	third := Must(step.Join("victim"))
	Equal(t, []uint64{third.Phase(), third.Replacements(), me.Replacements()}, []uint64{1, 0, 0})
	both(third)
	Equal(t, []uint64{me.Phase(), third.Replacements(), me.Replacements()}, []uint64{2, 2, 2})
}

func TestOnceRunsOneAtATimeUntilOneSucceeds(t *testing.T) {
	ctx := Setup(t)
	runner := StartWorker(t, "once")
	notYet := errors.New("not yet")
	var running, attempts, successes atomic.Int32
	migrate := func(context.Context) error {
		defer running.Add(-1)
		if running.Add(1) > 1 {
			t.Error("two run at once")
		}
		if attempts.Add(1) < 4 {
			return notYet
		}
		successes.Add(1)
		return nil
	}
	Is(t, ErrorOf(convene.Once(Within(t, 10*time.Millisecond), "migrate", migrate)), context.DeadlineExceeded)
	var results []<-chan error
	for i := 0; i < 10; i++ {
		results = append(results, Async(func() error {
			ran, err := convene.Once(ctx, "migrate", migrate)
			if ran && err == notYet || err == nil && successes.Load() == 1 {
				return nil
			}
			return errors.New("it returned before a success")
		}))
	}
	awaitWaiters(t, "migrate", 10)
	Kill(runner)
	for _, result := range results {
		Check(<-result)
	}
	Equal(t, attempts.Load(), 4)
	Equal(t, Must(convene.Once(ctx, "migrate", migrate)), false)
}

func TestAProgramIsRestartedHandedOnAndTerminated(t *testing.T) {
	ctx := Setup(t)
	starting, running := Must(convene.CreateWaitGroup("starting")), Must(convene.CreateWaitGroup("running"))
	Must(starting.Exec(ctx, convene.Command{
		Args: []string{"sh", "-c", `test $CONVENE_ATTEMPT = 2 && exec "$0" >/dev/null`, os.Args[0]},
		Env:  []string{"CONVENE_TEST_ROLE=notify"}, Label: "server", UntilReady: true, Restarts: 1, Then: "running",
	}))
	Check(starting.Wait(ctx))
	Equal(t, Must(running.Status()).Count, 1)
	Is(t, starting.Terminate(ctx, -1), convene.ErrInvalidArgument)
	Check(starting.Terminate(ctx, Patience))
	Is(t, running.Wait(ctx), convene.ErrTaskFailed, `"server"`, "SIGTERM")
}

func TestSeveralSlotsComeTogetherAndResizingMakesRoom(t *testing.T) {
	ctx := Setup(t)
	gpus := Must(convene.CreateSemaphore("gpus", 3))
	for _, slots := range []int{-1, 0, 4, 1 << 60} {
		Is(t, ErrorOf(gpus.AcquireN(ctx, slots, "")), convene.ErrInvalidArgument)
	}
	Equal(t, Must(gpus.AcquireN(ctx, 2, "train")).Slots(), []int{0, 1})
	Equal(t, Took(gpus.TryAcquireN(2, "")), false)
	var second *convene.Permit
	acquired := Async(func() (err error) { second, err = gpus.AcquireN(ctx, 2, "evaluate"); return err })
	awaitWaiters(t, "gpus", 1)
	status := Must(gpus.Status())
	Equal(t, []any{status.Holders[0].Slots, status.Waiting[0].Label}, []any{[]int{0, 1}, "evaluate"})
	Is(t, gpus.Resize(0), convene.ErrInvalidArgument)
	Check(gpus.Resize(4))
	Check(<-acquired)
	Equal(t, second.Slots(), []int{2, 3})

	pool := Must(convene.CreateWaitGroup("pool", convene.Limit(1)))
	Must(pool.Start(ctx, ""))
	Check(pool.Resize(2))
	Equal(t, Took(pool.TryStart("")), true)
	Is(t, Must(convene.CreateWaitGroup("")).Resize(2), convene.ErrWrongKind)
}
