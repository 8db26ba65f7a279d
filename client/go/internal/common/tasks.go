package common

import (
	"context"
	"errors"
	"fmt"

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

// Run ends the task as work ends, and returns work's error, or else that of ending the task. A panic fails the task,
// and goes on.
func Run(ctx context.Context, task Task, work func(context.Context) error) error {
	returned := false
	defer func() {
		if value := recover(); value != nil {
			_ = task.Fail(fmt.Sprint("panic: ", value))
			panic(value)
		} else if !returned {
			_ = task.Fail("its goroutine called runtime.Goexit")
		}
	}()
	err := work(ctx)
	if returned = true; err == nil {
		return task.Done()
	}
	_ = task.Fail(report.Reason(withCause(ctx, err)))
	return err
}

// withCause returns the report that cancelled ctx, if err says no more than that ctx was cancelled.
func withCause(ctx context.Context, err error) error {
	if cause := causeOf(ctx); errors.Is(err, context.Canceled) && errors.Is(cause, report.ErrTaskFailed) {
		return cause
	}
	return err
}
