//go:build go1.20

package common

import "context"

var (
	withCancelCause = context.WithCancelCause
	causeOf         = context.Cause
)
