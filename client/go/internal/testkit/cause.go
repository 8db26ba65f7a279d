//go:build go1.20

package testkit

import (
	"context"
	"errors"
	"testing"
)

// ExpectCause fails the test unless ctx was cancelled because of want.
func ExpectCause(t *testing.T, ctx context.Context, want error) {
	t.Helper()
	if cause := context.Cause(ctx); !errors.Is(cause, want) {
		t.Fatalf("the cause is %v, want %v", cause, want)
	}
}
