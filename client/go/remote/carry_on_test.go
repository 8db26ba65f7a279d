package remote_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	. "convene/internal/testkit"
	"convene/remote"
)

func TestAClaimRetriesAFailedMember(t *testing.T) {
	ctx, client, _ := setup(t)
	group := Must(client.CreateWaitGroup(ctx, "group", remote.Members("shard")))
	before := time.Now().Add(-time.Second)
	Check(Must(group.Claim(ctx, "shard")).Fail("why"))
	Equal(t, Report(t, group.Wait(ctx)).Failures[0].Time.After(before), true)
	Check(Must(group.Claim(ctx, "shard")).Done())
	Check(group.Wait(ctx))
}

func TestAVacancyIsShownAndBecomesAFailureIfNobodyTakesIt(t *testing.T) {
	ctx, client, _ := setup(t)
	group := Must(client.CreateWaitGroup(ctx, "patient", remote.Members("a"), remote.ReplaceWithin(time.Hour)))
	Check(Must(group.Claim(ctx, "a")).Fail("why"))
	status := Must(group.Status(ctx))
	Equal(t, []any{status.ReplaceWithin, status.Missing, status.Vacancies[0].Reason}, []any{time.Hour, []string{"a"}, "why"})
	Is(t, group.Wait(Within(t, 0)), remote.ErrTimedOut)
	Must(client.OpenWaitGroup(ctx, "patient", remote.ReplaceWithin(time.Hour)))
	Is(t, ErrorOf(client.OpenWaitGroup(ctx, "patient", remote.ReplaceWithin(time.Minute))), remote.ErrWrongKind)
	Is(t, ErrorOf(client.CreateSemaphore(ctx, "gpus", 1, remote.ReplaceWithin(time.Hour))), remote.ErrInvalidArgument)

	group = Must(client.CreateWaitGroup(ctx, "hasty", remote.Members("a"), remote.ReplaceWithin(time.Millisecond)))
	Check(Must(group.Claim(ctx, "a")).Fail("why"))
	Is(t, group.Wait(ctx), remote.ErrTaskFailed, "why")
}

func TestAReplacementResumesWhereItsKilledPredecessorStopped(t *testing.T) {
	ctx, client, _ := setup(t)
	step := Must(client.CreateBarrier(ctx, "step", 0, remote.Members("survivor", "victim"), remote.ReplaceWithin(time.Hour)))
	survivor := Must(step.Join(ctx, "survivor"))
	first := Async(func() error { return ErrorOf(survivor.ArriveAndWait(ctx)) })
	Kill(StartWorker(t, "complete a phase"))
	Check(<-first)

	second := Async(func() error { return ErrorOf(survivor.ArriveAndWait(ctx)) })
	replacement := Must(step.Join(ctx, "victim")) // Waits for the victim's lease to run out.
	Equal(t, []uint64{replacement.Phase(), replacement.Replacements()}, []uint64{1, 0})
	Equal(t, Must(replacement.ArriveAndWait(ctx)), 1)
	Check(<-second)
	for _, member := range []*remote.Member{survivor, replacement} {
		Equal(t, []uint64{member.Phase(), member.Replacements()}, []uint64{2, 1})
	}
}

func TestABarrierThatIsOverIsMadeAfresh(t *testing.T) {
	ctx, client, _ := setup(t)
	for run := 0; run < 2; run++ {
		member := Must(Must(client.OpenOrCreateBarrier(ctx, "step", 1)).Join(ctx, "only"))
		Equal(t, Must(member.ArriveAndWait(ctx)), 0)
		Check(member.ArriveAndDrop())
	}
}

func TestAProcessThatGaveUpOnABarrierBeginsItsNextRunClean(t *testing.T) {
	ctx, client, _ := setup(t)
	Check(Must(Must(client.OpenOrCreateBarrier(ctx, "abandoned", 2)).Join(ctx, "")).Fail("the other never came"))
	Equal(t, Must(Must(client.OpenOrCreateBarrier(ctx, "abandoned", 2)).Status(ctx)).FailureCount, 0)
}

func TestOnceRunsUntilItHasSucceededAndNeverAgain(t *testing.T) {
	ctx, client, _ := setup(t)
	broken := errors.New("broken")
	ran, err := client.Once(ctx, "migrate", func(context.Context) error { return broken })
	Equal(t, []any{ran, err}, []any{true, broken})

	Kill(StartWorker(t, "run once"))
	var runs, runners atomic.Int32
	var callers []<-chan error
	for i := 0; i < 8; i++ {
		callers = append(callers, Async(func() error {
			ran, err := client.Once(ctx, "migrate", func(context.Context) error { runs.Add(1); return nil })
			if ran {
				runners.Add(1)
			}
			if err == nil && runs.Load() == 0 {
				return errors.New("it returned before any run")
			}
			return err
		}))
	}
	for _, caller := range callers {
		Check(<-caller)
	}
	Equal(t, []int32{runs.Load(), runners.Load()}, []int32{1, 1})
}

func TestSeveralSlotsAreTakenTogetherAndTheirNumberChanges(t *testing.T) {
	ctx, client, _ := setup(t)
	gpus := Must(client.CreateSemaphore(ctx, "gpus", 3))
	for _, n := range []int{-1, 0, 4} {
		Is(t, ErrorOf(gpus.AcquireN(ctx, n, "")), remote.ErrInvalidArgument)
	}
	pair := Must(gpus.AcquireN(ctx, 2, "pair"))
	Equal(t, pair.Slots(), []int{0, 1})
	Equal(t, Must(gpus.Status(ctx)).Holders[0].Slots, pair.Slots())
	Equal(t, Took(gpus.TryAcquireN(ctx, 2, "")), false)
	acquired := Async(func() error { return ErrorOf(gpus.AcquireN(ctx, 2, "")) })
	awaitWaiters(t, client, "gpus", 1)
	Is(t, gpus.Resize(ctx, 0), remote.ErrInvalidArgument)
	Check(gpus.Resize(ctx, 4))
	Check(<-acquired)
}

func TestAGroupsLimitChanges(t *testing.T) {
	ctx, client, _ := setup(t)
	Is(t, Must(client.CreateWaitGroup(ctx, "unlimited")).Resize(ctx, 2), remote.ErrWrongKind)
	group := Must(client.CreateWaitGroup(ctx, "group", remote.Limit(1)))
	Must(group.Start(ctx, ""))
	Equal(t, Took(group.TryStart(ctx, "")), false)
	Check(group.Resize(ctx, 2))
	Equal(t, Took(group.TryStart(ctx, "")), true)
}
