// Package common holds the logic that the local and the remote package share. It needs neither cgo nor gRPC.
package common

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"convene/report"
)

// Errorf returns an error that reads `"subject": cause; cure`.
func Errorf(code report.Code, subject, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	if subject != "" {
		message = fmt.Sprintf("%.200q: %s", subject, message)
	}
	return &report.Error{Code: code, Message: message}
}

// RequireContext refuses a nil context.
func RequireContext(ctx context.Context, subject string) error {
	if ctx == nil {
		return Errorf(report.ErrInvalidArgument, subject, "the context is nil; pass context.Background()")
	}
	return nil
}

// ContextError is nil while ctx lets a call go on.
func ContextError(ctx context.Context, subject string) error {
	switch {
	case ctx == nil:
		return RequireContext(ctx, subject)
	case ctx.Err() == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return Errorf(report.ErrTimedOut, subject, "the context's deadline has passed; give a later one")
	default:
		return Errorf(report.ErrCancelled, subject, "the context was cancelled; call again if need be")
	}
}

// Cancelled is ContextError, but lets a wait whose deadline has passed take its last look.
func Cancelled(ctx context.Context, subject string) error {
	if ctx != nil && !errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	return ContextError(ctx, subject)
}

// TimedOut reports whether ctx has ended by its deadline, which a wait has then been told as its timeout.
func TimedOut(ctx context.Context) bool {
	deadline, timed := ctx.Deadline()
	return timed && errors.Is(ctx.Err(), context.DeadlineExceeded) && !time.Now().Before(deadline)
}

// TimeLeft returns the time until ctx's deadline: at least zero, and Forever if it has none.
func TimeLeft(ctx context.Context) time.Duration {
	deadline, timed := ctx.Deadline()
	if !timed {
		return report.Forever
	}
	if left := time.Until(deadline); left > 0 {
		return left
	}
	return 0
}

// Sleep returns after the pause, or when ctx ends.
func Sleep(ctx context.Context, pause time.Duration) {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// A Backoff is a pause that doubles from 1 ms to 100 ms.
type Backoff struct{ last time.Duration }

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	const longest = 100 * time.Millisecond
	if b.last = 2*b.last + time.Millisecond; b.last > longest {
		b.last = longest
	}
	return b.last
}

// AwaitName repeats open while it finds no such name, or no daemon, for at most timeout.
func AwaitName(ctx context.Context, name string, timeout time.Duration, open func() error) error {
	var backoff Backoff
	for began := time.Now(); ; Sleep(ctx, backoff.Next()) {
		if err := ContextError(ctx, name); err != nil {
			return err
		}
		err := open()
		mayAppear := errors.Is(err, report.ErrNotFound) || errors.Is(err, report.ErrRemoved) ||
			errors.Is(err, report.ErrUnavailable)
		if !mayAppear || time.Since(began) >= timeout {
			return err
		}
	}
}

// Tried turns the error of a wait with no time into the results of a Try method.
func Tried(err error) (ok bool, _ error) {
	if errors.Is(err, report.ErrTimedOut) {
		return false, nil
	}
	return err == nil, err
}

// Text makes a label or reason fit for C and Protobuf. The library then cuts it to size.
func Text(text string) string {
	const ample = 1024
	if len(text) > ample {
		text = text[:ample]
	}
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// Time converts seconds since 1970, of which 0 means unknown.
func Time(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// Map converts each item. It returns nil for none.
func Map[From, To any](items []From, convert func(From) To) []To {
	var converted []To
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}
