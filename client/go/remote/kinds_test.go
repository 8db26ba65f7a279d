package remote_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "convene/internal/testkit"
	"convene/remote"
)

func TestAKilledWorkerLosesItsLeasesWhileTheLivingKeepTheirs(t *testing.T) {
	ctx, _, _ := setup(t)
	client := newClient(t, remote.Config{TTL: shortTTL})
	group := Must(client.CreateWaitGroup(ctx, "group", remote.Members("victim", "survivor")))
	task := Must(group.Claim(ctx, "survivor"))
	member := Must(Must(client.CreateBarrier(ctx, "step", 2)).Join(ctx, "survivor"))
	gpus := Must(client.CreateSemaphore(ctx, "gpus", 1))
	watched, cancel := group.WithContext(context.Background())
	defer cancel()
	// Its leases are the youngest, so when they run out, ours have lived by renewal.
	Kill(StartWorker(t, "hold everything"))

	permit := Must(gpus.Acquire(ctx, "survivor"))
	Equal(t, Report(t, ErrorOf(member.ArriveAndWait(ctx))).Failures[0].Label, "victim")
	Await(t, watched.Done())
	Check(task.Done())
	Check(permit.Release())
	failures := Report(t, group.Wait(ctx)).Failures
	Equal(t, failures, []remote.Failure{{Label: "victim", Lost: true, Reason: failures[0].Reason, Address: failures[0].Address, Time: failures[0].Time}})
	Check(task.Check())
}

func TestAGroupCountsAndReports(t *testing.T) {
	ctx, client, _ := setup(t)
	group := Must(client.OpenOrCreateWaitGroup(ctx, "group", remote.Count(2), remote.Limit(1), remote.Linger(time.Hour)))
	Is(t, ErrorOf(client.CreateWaitGroup(ctx, "group")), remote.ErrAlreadyExists)
	Is(t, ErrorOf(client.OpenWaitGroup(ctx, "group", remote.Limit(2))), remote.ErrWrongKind, "1", "2")
	Is(t, ErrorOf(client.OpenBarrier(ctx, "group")), remote.ErrWrongKind, "WaitGroup", "Barrier")
	Is(t, group.Add(ctx, -3), remote.ErrNegativeCount)
	Check(group.Done(ctx))
	Check(group.Expect(ctx, "web"))
	task := Must(group.Claim(ctx, "db\xff"))
	Equal(t, Took(group.TryStart(ctx, "")), false)
	Equal(t, Took(group.TryClaim(ctx, "web")), false)
	Is(t, group.Wait(Within(t, 10*time.Millisecond)), context.DeadlineExceeded, `"web"`, "db\uFFFD")

	status := Must(group.Status(ctx))
	holder := remote.Holder{Label: "db\uFFFD", Tasks: 1, Slot: -1, Address: status.Holders[0].Address, Since: status.Holders[0].Since}
	status.Waiters, status.Waiting = 0, nil // The daemon may still count the wait that timed out.
	Equal(t, status, remote.Status{
		Name: "group", Kind: remote.KindWaitGroup, Count: 2, Unclaimed: 1, Holders: []remote.Holder{holder},
		Linger: time.Hour, Missing: []string{"web"}, Size: 1,
	})

	Check(task.Fail(""))
	Check(task.Done())
	failed := Report(t, group.Wait(ctx, remote.FailFast()))
	Equal(t, []int{failed.FailureCount, failed.Unclaimed}, []int{1, 1})
	Equal(t, failed.Missing, []string{"web"})
	Is(t, group.Wait(ctx), remote.ErrTaskFailed, "1 never ran")
	Is(t, group.Wait(Within(t, 0), remote.KeepGoing()), remote.ErrTimedOut)
	Equal(t, Must(group.Failed(ctx)), true)
	Equal(t, Must(group.ClearFailures(ctx)), failed.Failures)
	Equal(t, len(Must(client.List(ctx))), 1)
}

func TestGoReportsEveryErrorInFull(t *testing.T) {
	ctx, client, _ := setup(t)
	group := Must(client.CreateWaitGroup(ctx, "", remote.Limit(4)))
	reason := strings.Repeat("x", 320)
	for i := 0; i < 70; i++ {
		Check(group.Go(ctx, fmt.Sprint("job ", i), func(context.Context) error { return errors.New(reason + "cut") }))
	}
	failed := Report(t, group.Wait(ctx))
	Equal(t, []int{len(failed.Failures), failed.FailureCount}, []int{64, 70})
	Equal(t, failed.Failures[63].Reason, reason)
}

func TestRemovingAGroupStopsItsWorkAndItsWaiters(t *testing.T) {
	ctx, _, _ := setup(t)
	client := newClient(t, remote.Config{TTL: shortTTL})
	group := Must(client.CreateWaitGroup(ctx, "group"))
	task := Must(group.Start(ctx, ""))
	stopped := make(chan struct{})
	Equal(t, Must(group.TryGo(ctx, "", func(ctx context.Context) error { <-ctx.Done(); close(stopped); return nil })), true)
	waited := Async(func() error { return group.Wait(ctx) })
	awaitWaiters(t, client, "group", 1)
	Check(client.Remove(ctx, "group"))
	Is(t, <-waited, remote.ErrRemoved)
	Await(t, stopped)
	Await(t, task.Lost())
	Is(t, task.Done(), remote.ErrLeaseExpired)
	Is(t, ErrorOf(client.OpenWaitGroup(ctx, "group")), remote.ErrNotFound)
}

func TestAnArrivalStandsWhenItsContextEnds(t *testing.T) {
	ctx, client, _ := setup(t)
	step := Must(client.OpenOrCreateBarrier(ctx, "step", 0, remote.Members("a", "b")))
	a, b := Must(step.Join(ctx, "a")), Must(step.Join(ctx, "b"))
	Is(t, ErrorOf(step.Join(ctx, "c")), remote.ErrNothingToClaim)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	for phase, ended := range []context.Context{Within(t, 0), cancelled} {
		Is(t, ErrorOf(a.ArriveAndWait(ended)), ended.Err())
		Equal(t, Must(b.ArriveAndWait(ctx)), uint64(phase))
		Equal(t, Must(a.ArriveAndWait(ctx)), uint64(phase))
	}
	Check(b.ArriveAndDrop())
	Is(t, ErrorOf(b.ArriveAndWait(ctx)), remote.ErrNotOwner)
	Equal(t, Must(a.ArriveAndWait(ctx)), 2)
	Check(a.Fail("diverged"))
	Equal(t, Must(step.Status(ctx)).Failures[0].Reason, "diverged")
}

func TestPermitsHaveSlotsAndTokens(t *testing.T) {
	ctx, client, _ := setup(t)
	gpus := Must(client.OpenOrCreateSemaphore(ctx, "gpus", 2))
	first, second := Must(gpus.Acquire(ctx, "first")), Must(gpus.Acquire(ctx, "second"))
	Equal(t, first.Slot()+second.Slot(), 1)
	Equal(t, second.Token() > first.Token(), true)
	Equal(t, Took(gpus.TryAcquire(ctx, "")), false)

	short, cancel := context.WithTimeout(ctx, time.Hour)
	acquired := Async(func() error { return ErrorOf(gpus.Acquire(short, "")) })
	awaitWaiters(t, client, "gpus", 1)
	cancel()
	Is(t, <-acquired, context.Canceled)
	awaitWaiters(t, client, "gpus", 0)
	Check(first.Release())
	holders := Must(gpus.Status(ctx)).Holders
	Equal(t, []int{len(holders), holders[0].Slot}, []int{1, second.Slot()})
	Equal(t, Took(gpus.TryAcquire(ctx, "")), true)
}

func TestBadArgumentsAreErrors(t *testing.T) {
	ctx, client, _ := setup(t)
	var noContext context.Context
	group := Must(client.CreateWaitGroup(ctx, "group"))
	errs := []error{
		ErrorOf(client.CreateWaitGroup(ctx, "a/b")),
		ErrorOf(client.CreateWaitGroup(ctx, "\xff")),
		ErrorOf(client.CreateWaitGroup(ctx, "g", remote.Members("\xff"))),
		ErrorOf(client.CreateWaitGroup(noContext, "g", remote.Limit(1))),
		ErrorOf(client.OpenOrCreateWaitGroup(ctx, "")),
		ErrorOf(client.CreateBarrier(ctx, "b", 3, remote.Members("a"))),
		ErrorOf(client.CreateSemaphore(ctx, "s", 0)),
		ErrorOf(client.OpenSemaphore(ctx, "s", remote.Count(1))),
		ErrorOf(group.Start(noContext, "")),
		group.Wait(noContext),
		group.Go(ctx, "", nil),
		ErrorOf(remote.LoadTLS("/absent.pem", "/absent.key", "")),
	}
	for _, address := range []string{"localhost", "localhost:0", ":7070", "::1:7070", "http://localhost:7070", "/a,,/b", "unix:", strings.Repeat("/x", 60)} {
		errs = append(errs, ErrorOf(remote.NewClient(remote.Config{Address: address, Insecure: true})))
	}
	for _, config := range []remote.Config{{Address: "127.0.0.1:7070"}, {TTL: 10}, {TTL: 25 * time.Hour}, {RetryFor: time.Minute}} {
		errs = append(errs, ErrorOf(remote.NewClient(config)))
	}
	for index, err := range errs {
		if !errors.Is(err, remote.ErrInvalidArgument) {
			t.Errorf("case %d: %v", index, err)
		}
	}
}

func TestAContextWatchesAnIdleGroupWithOneWait(t *testing.T) {
	ctx, client, _ := setup(t)
	group := Must(client.CreateWaitGroup(ctx, "group"))
	watched, cancel := group.WithContext(ctx)
	defer cancel()
	awaitWaiters(t, client, "group", 1)
	other := Must(client.OpenWaitGroup(ctx, "group"))
	Check(Must(other.Start(ctx, "good")).Done())
	Equal(t, Must(group.Status(ctx)).Waiters, 1)
	Check(Must(other.Start(ctx, "bad")).Fail("why"))
	Await(t, watched.Done())
}

func TestALargeReportArrivesWhole(t *testing.T) {
	ctx, client, _ := setup(t)
	group := Must(client.CreateWaitGroup(ctx, "group"))
	for i := 0; i < 64; i++ {
		Check(Must(group.Start(ctx, strings.Repeat("l", 128))).Fail(strings.Repeat("r", 320)))
	}
	Equal(t, len(Report(t, group.Wait(ctx)).Failures), 64)
}
