package remote

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// bootTime reads a clock that runs on while this host is suspended, which that of package time does not. It times
// whatever a daemon times too. Compare its results only with each other.
func bootTime() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Fails only for a bad argument.
	return time.Unix(now.Unix())
}

// processAge tells how long ago this process started, by which a daemon tells a barrier's next run from its last.
func processAge() (time.Duration, error) {
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		return 0, err
	}
	const startField, tick = 19, 10 * time.Millisecond // Counted from the end of the name; USER_HZ is 100.
	started, err := strconv.ParseInt(string(bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])[startField]), 10, 64)
	return time.Duration(bootTime().UnixNano()) - time.Duration(started)*tick, err
}
