package remote

import (
	"bytes"
	"os"
	"strconv"
	"sync"
	"time"
)

// The last barriers that this process has left. It has had its part in those runs, so it is no late party of them.
var left struct {
	sync.Mutex
	barriers [64]struct {
		name string
		at   time.Time
	}
}

func noteLeaving(barrier string) {
	left.Lock()
	defer left.Unlock()
	copy(left.barriers[1:], left.barriers[:])
	left.barriers[0].name, left.barriers[0].at = barrier, bootTime()
}

// ageFor tells how long ago this process started, or else last left that barrier. By that, a daemon tells the
// barrier's next run from its last.
func ageFor(barrier string) (time.Duration, error) {
	left.Lock()
	defer left.Unlock()
	for _, each := range left.barriers {
		if each.name == barrier && barrier != "" {
			if age := bootTime().Sub(each.at) - ageResolution; age > 0 {
				return age, nil
			}
			return 0, nil
		}
	}
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		return 0, err
	}
	const startField, tick = 19, 10 * time.Millisecond // Counted from the end of the name; USER_HZ is 100.
	started, err := strconv.ParseInt(string(bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])[startField]), 10, 64)
	return time.Duration(bootTime().UnixNano()) - time.Duration(started)*tick, err
}
