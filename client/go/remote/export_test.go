package remote

import (
	"sync/atomic"
	"time"
)

var suspendedFor atomic.Int64

func init() {
	real := bootTime
	bootTime = func() time.Time { return real().Add(time.Duration(suspendedFor.Load())) }
}

// Suspend moves the clocks as a suspension of the host does, until the test undoes it with a negative duration.
func Suspend(d time.Duration) { suspendedFor.Add(int64(d)) }

var (
	AgeFor    = ageFor
	WithGrace = withGrace
)
