package common

import (
	"context"
	"errors"
	"fmt"
	"time"

	"convene/report"
)

// A Task is a local or a remote one.
type Task interface {
	Done() error
	Fail(reason string) error
}

// RequireFunction refuses a nil function.
func RequireFunction(given bool, subject string) error {
	if !given {
		return Errorf(report.ErrInvalidArgument, subject, "the function is nil; pass one")
	}
	return nil
}

// Run ends the task as work ends. A panic fails it, and goes on.
//
// An error in ending the task has no caller to go to. The group or the lease is gone then, and its waiters have
// been told.
func Run(ctx context.Context, task Task, work func(context.Context) error) {
	reason := "its goroutine called runtime.Goexit"
	defer func() {
		if value := recover(); value != nil {
			_ = task.Fail(fmt.Sprint("panic: ", value))
			panic(value)
		}
		_ = task.Fail(reason) // Does nothing after Done.
	}()
	if err := work(ctx); err != nil {
		reason = err.Error()
		return
	}
	_ = task.Done()
}

// WithContext returns a context that is cancelled when waitFailFast returns an error.
func WithContext(parent context.Context, waitFailFast func(context.Context) error) (context.Context, context.CancelFunc) {
	// A wait on a group at zero ends at once, so an idle group is looked at this often.
	const idlePause = 100 * time.Millisecond
	ctx, cancel := context.WithCancel(parent)
	go func() {
		defer cancel()
		for ; ctx.Err() == nil; Sleep(ctx, idlePause) {
			// At its deadline, ctx must end by itself, with that as its error.
			if err := waitFailFast(ctx); err != nil && !errors.Is(err, report.ErrTimedOut) {
				return
			}
		}
	}()
	return ctx, cancel
}
