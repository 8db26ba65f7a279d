package remote

import (
	"time"

	"golang.org/x/sys/unix"
)

// bootTime reads a clock that runs on while this host is suspended, which that of package time does not. It times
// whatever a daemon times too. Compare its results only with each other.
var bootTime = func() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Fails only for a bad argument.
	return time.Unix(now.Unix())
}
