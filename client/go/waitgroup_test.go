package convene_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"convene"
	. "convene/internal/testkit"
)

func TestAWaitSaysWhoWasKilledAndWhoNeverCame(t *testing.T) {
	ctx := Setup(t)
	group := Must(convene.CreateWaitGroup("group", convene.Members("db", "web")))
	Check(group.Expect("cache"))
	worker := StartWorker(t, "claim")
	web := Must(group.Claim(ctx, "web"))
	Is(t, ErrorOf(group.Claim(ctx, "web")), convene.ErrNothingToClaim, "cache")
	Is(t, group.Wait(Within(t, 10*time.Millisecond)), context.DeadlineExceeded, `missing: "cache"`, `"db"`)
	watched, cancel := group.WithContext(context.Background())
	defer cancel()
	waited := Async(func() error { return group.Wait(ctx, convene.FailFast()) })
	awaitWaiters(t, "group", 2)

	Kill(worker)
	failed := Report(t, <-waited)
	Await(t, watched.Done())
	lost := convene.Failure{PID: worker.Process.Pid, Label: "db", Lost: true, Reason: failed.Failures[0].Reason, Time: failed.Failures[0].Time}
	Equal(t, *failed, convene.TaskFailedError{
		Message: failed.Message, Failures: []convene.Failure{lost}, FailureCount: 1, Unclaimed: 1, Missing: []string{"cache"},
	})
	Is(t, failed, convene.ErrTaskFailed, lost.String())

	Check(web.Fail("no\x00port\xff"))
	Check(web.Done())
	Is(t, group.Wait(ctx), convene.ErrTaskFailed, "no\uFFFDport\uFFFD", "1 never ran")
	Is(t, group.Wait(Within(t, 0), convene.KeepGoing()), convene.ErrTimedOut)
	Equal(t, Must(group.Failed()), true)
	Equal(t, len(Must(group.ClearFailures())), 2)
	Equal(t, Must(group.Failed()), false)
}

func TestAWaitSeesAZeroThatIsReusedAtOnce(t *testing.T) {
	ctx := Setup(t)
	group := Must(convene.OpenOrCreateWaitGroup("group", convene.Count(1)))
	waited := Async(func() error { return group.Wait(ctx) })
	awaitWaiters(t, "group", 1)
	Check(group.Done())
	Check(group.Add(1))
	Check(<-waited)
	Is(t, group.Add(-2), convene.ErrNegativeCount, `"group"`)
}

func TestAWaitEndsWithItsContextOrItsGroup(t *testing.T) {
	ctx := Setup(t)
	group := Must(convene.CreateWaitGroup("group", convene.Count(1)))
	short, cancel := context.WithTimeout(ctx, time.Hour)
	cancelled := Async(func() error { return group.Wait(short) })
	removed := Async(func() error { return group.Wait(ctx) })
	awaitWaiters(t, "group", 2)
	cancel()
	Is(t, <-cancelled, context.Canceled)
	Equal(t, Must(group.Status()).Waiters, 1)
	Is(t, ErrorOf(group.Start(short, "")), convene.ErrCancelled)
	Check(convene.Remove("group"))
	Is(t, <-removed, convene.ErrRemoved)
}

func TestGoKeepsToTheLimitAndReportsErrors(t *testing.T) {
	ctx := Setup(t)
	group := Must(convene.CreateWaitGroup("group", convene.Limit(3)))
	var running, ran atomic.Int32
	for i := 0; i < 200; i++ {
		i := i
		Check(group.Go(ctx, fmt.Sprint("job ", i), func(context.Context) error {
			ran.Add(1)
			defer running.Add(-1)
			if running.Add(1) > 3 {
				t.Error("more than the limit run")
			}
			runtime.Gosched()
			if i == 100 {
				runtime.Goexit()
			} else if i == 150 {
				return errors.New("no disk")
			}
			return nil
		}))
	}
	Is(t, group.Wait(ctx), convene.ErrTaskFailed, "2 tasks", `"job 100"`, "Goexit", `"job 150"`, "no disk")
	Equal(t, ran.Load(), 200)

	proceed := make(chan error)
	defer close(proceed)
	for _, room := range []bool{true, true, true, false} {
		Equal(t, Must(group.TryGo(ctx, "", func(context.Context) error { return <-proceed })), room)
	}
	Check(group.Add(1))
	Equal(t, Took(group.TryClaim("")), false)
	claimed := Async(func() error { return ErrorOf(group.Claim(ctx, "")) })
	awaitWaiters(t, "group", 1)
	proceed <- nil
	Check(<-claimed)
	Equal(t, Must(group.Status()).Unclaimed, 0)
}

func TestAPanicFailsItsTaskAndEndsTheProcess(t *testing.T) {
	ctx := Setup(t)
	group := Must(convene.CreateWaitGroup("group"))
	worker := exec.Command(os.Args[0])
	worker.Env = append(os.Environ(), "CONVENE_TEST_ROLE=panic")
	Start(t, worker)
	Equal(t, fmt.Sprint(worker.Wait()), "exit status 2")
	failures := Report(t, group.Wait(ctx)).Failures
	Equal(t, failures, []convene.Failure{{PID: worker.Process.Pid, Label: "bug", Reason: "panic: oops", Time: failures[0].Time}})
}

func TestExecRunsProgramsAsTasks(t *testing.T) {
	ctx := Setup(t)
	group := Must(convene.CreateWaitGroup("group", convene.Limit(1)))
	server := Must(group.Exec(ctx, convene.Command{
		Args: []string{"sh", "-c", `exec "$0" >/dev/null`, os.Args[0]}, Env: []string{"CONVENE_TEST_ROLE=notify"}, UntilReady: true,
	}))
	defer syscall.Kill(server, syscall.SIGKILL)
	Check(group.Wait(ctx))

	pid := Must(group.Exec(ctx, convene.Command{Args: []string{"sh", "-c", "test $PWD = /dev && kill -9 $$"}, Label: "job", Dir: "/dev"}))
	Is(t, group.Wait(ctx), convene.ErrTaskFailed, fmt.Sprintf(`"job" (pid %d) was lost`, pid), "SIGKILL")
	Is(t, ErrorOf(group.Exec(ctx, convene.Command{Args: []string{"/absent"}})), convene.ErrNotFound, "/absent")

	Must(group.Start(ctx, "in the way"))
	Is(t, ErrorOf(group.Exec(Within(t, 20*time.Millisecond), convene.Command{Args: []string{"true"}})), context.DeadlineExceeded)
}

func TestBlockedGoroutinesHoldNoThreads(t *testing.T) {
	const each = 500
	ctx := Setup(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	threads := func() int { return len(Must(os.ReadDir("/proc/self/task"))) }
	before := threads()
	group := Must(convene.CreateWaitGroup("group", convene.Count(1)))
	gpus := Must(convene.CreateSemaphore("gpus", 1))
	first := Must(gpus.Acquire(ctx, ""))
	var results []<-chan error
	for i := 0; i < each; i++ {
		results = append(results, Async(func() error { return group.Wait(ctx) }), Async(func() error {
			permit, err := gpus.Acquire(ctx, "")
			if err != nil {
				return err
			}
			return permit.Release()
		}))
	}
	awaitWaiters(t, "group", each)
	awaitWaiters(t, "gpus", each)
	if more := threads() - before; more > each/10 {
		t.Errorf("%d more threads", more)
	}
	Check(group.Done())
	Check(first.Release())
	for _, result := range results {
		Check(<-result)
	}
}
