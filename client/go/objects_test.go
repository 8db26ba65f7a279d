package convene_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"convene"
	. "convene/internal/testkit"
)

func TestStatusesAndListings(t *testing.T) {
	ctx := Setup(t)
	directory := filepath.Join(os.Getenv("CONVENE_DIR"), "elsewhere")
	there := convene.Directory(directory)
	group := Must(convene.OpenOrCreateWaitGroup("group", there, convene.Members("db", "web"), convene.Count(2), convene.Limit(4), convene.Linger(time.Hour)))
	Must(group.Claim(ctx, "db"))
	Check(os.WriteFile(filepath.Join(directory, "junk"), []byte("junk"), 0o600))

	status := Must(convene.StatusOf("group", there))
	holder := convene.Holder{PID: os.Getpid(), Label: "db", Tasks: 1, Since: status.Holders[0].Since, Slot: -1}
	Equal(t, status, convene.Status{
		Name: "group", Kind: convene.KindWaitGroup, Count: 4, Unclaimed: 3, Holders: []convene.Holder{holder},
		Linger: time.Hour, Missing: []string{"web"}, Size: 4,
	})
	Equal(t, time.Since(holder.Since) < time.Hour, true)
	objects, unusable, err := convene.List(there)
	Check(err)
	Equal(t, objects, []convene.Status{status})
	Equal(t, len(unusable), 1)
	Is(t, unusable[0], convene.ErrCorrupt, "junk")
	Equal(t, Must(convene.CollectGarbage(there)), 0)
	Is(t, ErrorOf(convene.StatusOf("group")), convene.ErrNotFound)
	Is(t, ErrorOf(convene.CreateCond("group", there)), convene.ErrAlreadyExists)
	Is(t, ErrorOf(convene.OpenCond(ctx, "group", there)), convene.ErrWrongKind)
}

func TestOpenWaitsForTheName(t *testing.T) {
	ctx := Setup(t)
	patient := convene.AppearTimeout(convene.Forever)
	opened := Async(func() error { return ErrorOf(convene.OpenMutex(ctx, "late", patient)) })
	Is(t, ErrorOf(convene.OpenMutex(ctx, "late", convene.AppearTimeout(20*time.Millisecond))), convene.ErrNotFound)
	Is(t, ErrorOf(convene.OpenMutex(Within(t, time.Millisecond), "late", patient)), context.DeadlineExceeded)
	Must(convene.CreateMutex("late"))
	Check(<-opened)
}

func TestCloseLetsGoOnlyAfterTheLastUse(t *testing.T) {
	ctx := Setup(t)
	shared := Must(convene.CreateShared("value", 1))
	guard := Must(shared.Lock(ctx))
	Check(shared.Close())
	Check(shared.Close())
	Is(t, ErrorOf(shared.Load(ctx)), convene.ErrInvalidArgument, "closed")
	Equal(t, len(Must(convene.StatusOf("value")).Holders), 1)
	Check(guard.Commit())
	Is(t, ErrorOf(convene.StatusOf("value")), convene.ErrNotFound)

	for round := 0; round < 50; round++ {
		group := Must(convene.CreateWaitGroup("group"))
		adding := Async(func() (err error) {
			for err == nil && ctx.Err() == nil {
				err = group.Add(1)
			}
			return err
		})
		Eventually(t, func() bool { return Must(group.Status()).Count > 0 })
		Check(group.Close())
		Is(t, <-adding, convene.ErrInvalidArgument, "closed")
	}
}

func TestBadArgumentsAreErrors(t *testing.T) {
	ctx := Setup(t)
	var noContext context.Context
	group := Must(convene.CreateWaitGroup("group"))
	cond := Must(convene.CreateCond(""))
	mutex := Must(convene.CreateMutex(""))
	member := Must(Must(convene.CreateBarrier("", 1)).Join(""))
	never := func() bool { return false }
	for index, err := range []error{
		ErrorOf(convene.CreateWaitGroup("a/b")),
		ErrorOf(convene.CreateWaitGroup("a\x00b")),
		ErrorOf(convene.CreateWaitGroup("\xff")),
		ErrorOf(convene.CreateWaitGroup(strings.Repeat("x", 1<<20))),
		ErrorOf(convene.CreateWaitGroup("g", convene.Members("a", "a"))),
		ErrorOf(convene.CreateWaitGroup("g", convene.Members("a\x00b"))),
		ErrorOf(convene.CreateWaitGroup("g", convene.Limit(0))),
		ErrorOf(convene.CreateWaitGroup("g", convene.Linger(-1))),
		ErrorOf(convene.CreateWaitGroup("g", convene.Directory("a\x00b"))),
		ErrorOf(convene.OpenOrCreateWaitGroup("")),
		ErrorOf(convene.OpenWaitGroup(noContext, "group")),
		ErrorOf(convene.CreateBarrier("b", 0)),
		ErrorOf(convene.CreateBarrier("b", 3, convene.Members("a"))),
		ErrorOf(convene.CreateSemaphore("s", -1)),
		ErrorOf(convene.CreateMutex("m", convene.Count(1))),
		ErrorOf(convene.CreateCond("c", convene.Members("a"))),
		ErrorOf(convene.CreateShared("v", "text")),
		ErrorOf(convene.CreateShared("v", [2]struct{ Next *int }{})),
		ErrorOf(convene.CreateShared[any]("v", nil)),
		ErrorOf(convene.CreateShared("v", struct{}{})),
		group.Expect("a\x00b"),
		group.Wait(noContext),
		group.Go(ctx, "", nil),
		ErrorOf(group.TryGo(ctx, "", nil)),
		ErrorOf(group.Start(noContext, "")),
		ErrorOf(group.Exec(ctx, convene.Command{})),
		ErrorOf(group.Exec(ctx, convene.Command{Args: []string{"true\x00"}})),
		ErrorOf(group.Exec(ctx, convene.Command{Args: []string{"true"}, Env: []string{"NAME"}})),
		ErrorOf(member.ArriveAndWait(noContext)),
		ErrorOf(mutex.Repair(ctx, nil)),
		cond.Wait(ctx, nil),
		cond.Wait(ctx, (*convene.Mutex)(nil)),
		cond.Wait(ctx, convene.StdLock(nil)),
		cond.Wait(noContext, mutex),
		cond.WaitUntil(ctx, mutex, nil),
		cond.WaitWithPeers(ctx, mutex, nil, never),
		cond.WaitWithPeers(ctx, mutex, new(convene.WaitGroup), never),
		new(convene.WaitGroup).Add(1),
		new(convene.Mutex).Lock(ctx),
		ErrorOf(new(convene.Shared[int]).Load(ctx)),
		convene.Remove(""),
	} {
		if !errors.Is(err, convene.ErrInvalidArgument) {
			t.Errorf("case %d: %v", index, err)
		}
	}
	Is(t, ErrorOf(convene.CreateShared("v", [1<<20 + 1]byte{})), convene.ErrLimitReached)
	Check(new(convene.Task).Done())
	Check(new(convene.Cond).Close())
	Check(group.Wait(ctx, nil))
}
