//go:build !go1.20

package testkit

import (
	"context"
	"testing"
)

// ExpectCause fails the test unless ctx was cancelled. Before Go 1.20, a context has no cause.
func ExpectCause(t *testing.T, ctx context.Context, _ error) {
	t.Helper()
	Equal(t, ctx.Err(), context.Canceled)
}
