// The Go client of the outage scenarios. tests/outages/fixture.hpp says what it does.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"convene/remote"
)

func duration(argument int) time.Duration {
	parsed, _ := time.ParseDuration(os.Args[argument] + "s")
	return parsed
}

func hold(lost <-chan struct{}, end func() error) error {
	fmt.Println("holding")
	for _, closed := os.Stat(os.Args[6]); closed != nil; _, closed = os.Stat(os.Args[6]) {
		select {
		case <-lost:
			return end()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return end()
}

func lock(ctx context.Context, client *remote.Client, name string) error {
	semaphore, err := client.OpenOrCreateSemaphore(ctx, name, 1)
	if err != nil {
		return err
	}
	var permit *remote.Permit
	if duration(3) == 0 {
		var ok bool
		if permit, ok, err = semaphore.TryAcquire(ctx, ""); err == nil && !ok {
			err = remote.ErrTimedOut
		}
	} else {
		ctx, cancel := context.WithTimeout(ctx, duration(3))
		defer cancel()
		permit, err = semaphore.Acquire(ctx, "")
	}
	if err != nil {
		return err
	}
	return hold(permit.Lost(), permit.Release)
}

func act(ctx context.Context, verb, name string) error {
	config := remote.Config{TTL: duration(4), RetryFor: duration(5)}
	if config.RetryFor == 0 {
		config.RetryFor = remote.NoRetry
	}
	if len(os.Args) > 7 {
		config.ReconnectWithin = duration(7)
	}
	client, err := remote.NewClient(config)
	if err != nil {
		return err
	}
	if verb == "lock" {
		return lock(ctx, client, name)
	}
	group, err := client.OpenWaitGroup(ctx, name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, duration(3))
	defer cancel()
	if verb == "wait" {
		return group.Wait(ctx)
	}
	task, err := group.Claim(ctx, "")
	if err != nil {
		return err
	}
	return hold(task.Lost(), task.Done)
}

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	err := act(ctx, os.Args[1], os.Args[2])
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, err)
	for known, code := range map[error]int{
		remote.ErrInvalidArgument: 2, remote.ErrUnavailable: 4, remote.ErrLeaseExpired: 4,
		remote.ErrTimedOut: 124, remote.ErrCancelled: 130,
	} {
		if errors.Is(err, known) {
			os.Exit(code)
		}
	}
	os.Exit(1)
}
