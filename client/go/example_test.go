package convene_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"convene"
)

// A killed worker ends the wait with a report, instead of hanging it.
func Example() {
	ctx := context.Background()
	group, err := convene.CreateWaitGroup("build")
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()
	for label, script := range map[string]string{"compile": "true", "link": "kill -9 $$"} {
		if _, err := group.Exec(ctx, convene.Command{Label: label, Args: []string{"sh", "-c", script}}); err != nil {
			log.Fatal(err)
		}
	}

	var failed *convene.TaskFailedError
	if errors.As(group.Wait(ctx), &failed) {
		fmt.Println(failed.Failures[0].Label, "was", failed.Failures[0].Reason)
	}
	// Output: link was killed by SIGKILL
}

// As with errgroup, the first failure cancels the rest. Here that holds for the tasks of every process.
func ExampleWaitGroup_WithContext() {
	group, err := convene.CreateWaitGroup("fetch", convene.Limit(4))
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()
	ctx, cancel := group.WithContext(context.Background())
	defer cancel()

	group.Go(ctx, "slow", func(ctx context.Context) error { <-ctx.Done(); return nil })
	group.Go(ctx, "broken", func(context.Context) error { return errors.New("no such host") })
	fmt.Println(errors.Is(group.Wait(context.Background()), convene.ErrTaskFailed))
	// Output: true
}

func ExampleMembers() {
	boot, err := convene.CreateWaitGroup("boot", convene.Members("db", "web"))
	if err != nil {
		log.Fatal(err)
	}
	defer boot.Close()
	if task, err := boot.Claim(context.Background(), "db"); err == nil {
		task.Done()
	}

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	fmt.Println(boot.Wait(ctx))
	// Output: "boot": the wait timed out; missing: "web"; 1 never came; wait again, or give a longer timeout
}

func ExampleBarrier() {
	step, err := convene.OpenOrCreateBarrier("step", 1)
	if err != nil {
		log.Fatal(err)
	}
	defer step.Close()
	me, err := step.Join("rank0")
	if err != nil {
		log.Fatal(err)
	}
	defer me.Fail("it returned early")
	for i := 0; i < 2; i++ {
		fmt.Println(me.ArriveAndWait(context.Background()))
	}
	me.ArriveAndDrop()
	// Output:
	// 0 <nil>
	// 1 <nil>
}

func ExampleSemaphore() {
	gpus, err := convene.OpenOrCreateSemaphore("gpus", 2)
	if err != nil {
		log.Fatal(err)
	}
	defer gpus.Close()
	permit, err := gpus.Acquire(context.Background(), "train")
	if err != nil {
		log.Fatal(err)
	}
	defer permit.Release()
	fmt.Println("using GPU", permit.Slot())
	// Output: using GPU 0
}

func ExampleCond_WaitUntil() {
	ctx := context.Background()
	counter, err := convene.OpenOrCreateShared("counter", int64(0))
	if err != nil {
		log.Fatal(err)
	}
	changed, err := convene.OpenOrCreateCond("changed")
	if err != nil {
		log.Fatal(err)
	}

	go func() { // This could be any process.
		counter.Update(ctx, func(n *int64) error { *n += 101; return nil })
		changed.Broadcast()
	}()

	guard, err := counter.Lock(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Rollback()
	if err := changed.WaitUntil(ctx, guard, func() bool { return guard.Value > 100 }); err != nil {
		log.Fatal(err)
	}
	fmt.Println(guard.Value)
	// Output: 101
}
