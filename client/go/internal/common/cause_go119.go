//go:build !go1.20

package common

import "context"

// Before Go 1.20, a context has no cause.

func withCancelCause(parent context.Context) (context.Context, func(cause error)) {
	ctx, cancel := context.WithCancel(parent)
	return ctx, func(error) { cancel() }
}

func causeOf(ctx context.Context) error { return ctx.Err() }
