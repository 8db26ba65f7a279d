package convene_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"convene"
	. "convene/internal/testkit"
)

func TestAQueuePassesEachItemOnceBetweenGoroutines(t *testing.T) {
	ctx := Setup(t)
	jobs := Must(convene.CreateQueue("jobs", convene.Capacity(16)))
	var sum atomic.Int64
	consume := func() error {
		for {
			item, err := jobs.Take(ctx, "")
			if err != nil {
				return err
			}
			sum.Add(int64(Must(strconv.Atoi(string(item.Data)))))
			Check(item.Done())
		}
	}
	consumers := []<-chan error{Async(consume), Async(consume), Async(consume)}
	for number := 1; number <= 500; number++ {
		Check(jobs.Put(ctx, []byte(strconv.Itoa(number))))
	}
	Check(jobs.CloseWrite())
	Is(t, jobs.Put(ctx, nil), convene.ErrClosed)
	Check(jobs.Wait(ctx))
	for _, ended := range consumers {
		Is(t, <-ended, convene.ErrClosed)
	}
	Equal(t, sum.Load(), 500*501/2)
}

func TestAnItemOfAKilledWorkerComesBackAndThenFails(t *testing.T) {
	ctx := Setup(t)
	jobs := Must(convene.OpenOrCreateQueue("jobs", convene.Attempts(2)))
	Check(jobs.Put(ctx, []byte("a.png")))
	Kill(StartWorker(t, "take"))
	item := Must(jobs.Take(ctx, "me"))
	Equal(t, [2]int{int(item.ID), item.Attempt}, [2]int{1, 2})
	status := Must(jobs.Status())
	Equal(t, [3]int{status.Count, status.Bytes, status.Attempts}, [3]int{1, 5, 2})
	Equal(t, status.Holders[0].Item, "a.png")
	Check(item.Retry())
	Check(item.Fail("too late to count"))
	Equal(t, Must(jobs.Status()).Next, []string{"a.png"})
	Kill(StartWorker(t, "take"))
	failure := Report(t, jobs.Wait(ctx)).Failures[0]
	Equal(t, []any{failure.Label, failure.Lost, failure.ItemID, failure.Item}, []any{"victim", true, uint64(1), "a.png"})
}

func TestAQueuesWaitsEndWithTheirContextsAndPeers(t *testing.T) {
	ctx := Setup(t)
	Is(t, ErrorOf(convene.CreateQueue("jobs", convene.Capacity(0))), convene.ErrInvalidArgument)
	Is(t, ErrorOf(convene.CreateMutex("jobs", convene.Attempts(1))), convene.ErrInvalidArgument)
	jobs := Must(convene.CreateQueue("jobs", convene.Capacity(1)))
	Equal(t, Took(jobs.TryTake("")), false)
	Is(t, ErrorOf(jobs.Take(Within(t, time.Millisecond), "")), convene.ErrTimedOut)

	cancelled, cancel := context.WithCancel(ctx)
	taken := Async(func() error { return ErrorOf(jobs.Take(cancelled, "")) })
	awaitWaiters(t, "jobs", 1)
	cancel()
	Equal(t, Must(jobs.TryPut(nil)), true)
	Equal(t, errors.Is(<-taken, context.Canceled), true)
	Equal(t, Must(jobs.TryPut(nil)), false)
	Is(t, jobs.Put(Within(t, time.Millisecond), nil), convene.ErrTimedOut, "1 waiting")

	producers := Must(convene.CreateWaitGroup("producers"))
	Check(Must(producers.Start(ctx, "producer")).Fail("no input"))
	Check(Must(jobs.TakeWithPeers(ctx, "", producers)).Done())
	Equal(t, Report(t, ErrorOf(jobs.TakeWithPeers(ctx, "", producers))).Failures[0].Reason, "no input")
}
