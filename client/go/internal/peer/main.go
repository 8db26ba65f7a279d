// Command peer-go is Go's part in the test where all languages meet on the same objects.
//
// Usage: peer-go LABEL
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"convene"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: peer-go LABEL")
	}
	ctx, label := context.Background(), os.Args[1]
	task := must(must(convene.OpenWaitGroup(ctx, "tasks")).Claim(ctx, label))
	member := must(must(convene.OpenBarrier(ctx, "step")).Join(label))
	permit := must(must(convene.OpenSemaphore(ctx, "slots")).Acquire(ctx, label))
	total := must(convene.OpenShared[int64](ctx, "total"))
	addOne := func(value *int64) error { *value++; return nil }
	check(total.Update(ctx, addOne))
	must(member.ArriveAndWait(ctx))
	fmt.Println("ready")

	if order, _ := bufio.NewReader(os.Stdin).ReadString('\n'); order == "hold\n" {
		must(total.Lock(ctx)).Value += 1000
		fmt.Println("holding")
		time.Sleep(time.Hour)
		log.Fatal("nobody killed this process")
	}
	var broken *convene.TaskFailedError
	if _, err := member.ArriveAndWait(ctx); !errors.As(err, &broken) {
		log.Fatal("expected a broken barrier, got: ", err)
	}
	fmt.Println(broken.Failures[0].Label)
	check(total.Update(ctx, addOne))
	check(member.ArriveAndDrop())
	check(permit.Release())
	check(task.Done())
}
