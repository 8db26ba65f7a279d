package report

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// Forever is a linger that never ends.
const Forever time.Duration = math.MaxInt64

// A Kind says what an object is.
type Kind int

// The kinds, numbered as in the C and gRPC APIs.
const (
	KindWaitGroup Kind = iota + 1
	KindCond
	KindMutex
	KindShared
	KindBarrier
	KindSemaphore
	KindQueue
)

// String returns the name of the type, such as "WaitGroup".
func (k Kind) String() string {
	names := [...]string{"WaitGroup", "Cond", "Mutex", "Shared", "Barrier", "Semaphore", "Queue"}
	if k < 1 || int(k) > len(names) {
		return fmt.Sprintf("kind %d", int(k))
	}
	return names[k-1]
}

// A Failure is a task that did not succeed, or the holder of a mutex that died.
type Failure struct {
	PID     int // As the process saw itself. 0 for a remote worker.
	Label   string
	Reason  string
	Lost    bool      // The worker died or its lease ran out; it did not call Fail.
	Address string    // Where a remote worker called from.
	Time    time.Time // When it was recorded. Zero where unknown.
	Err     error     // What the function returned, if Go ran it on the handle that reports this. Else nil.
	ItemID  uint64    // For a queue: which item, from 1,
	Item    string    // and its bytes as text. A long one is cut to 64 bytes, in the middle.
}

// String returns one line that is safe for a terminal, such as `"gzip" (pid 41) was lost: killed by SIGKILL`.
func (f Failure) String() string {
	outcome := " failed"
	if f.Lost {
		outcome = " was lost"
	}
	if f.Reason != "" {
		outcome += ": " + printable(f.Reason)
	}
	return describeWorker(f.Label, f.PID, f.Address) + describeItem(f.ItemID, f.Item) + outcome
}

// A Holder is a labelled task, a lease, all unlabelled tasks of one process, a member of a barrier, a permit, or
// the holder of a lock.
type Holder struct {
	PID     int
	Label   string
	Tasks   int
	Address string
	Since   time.Time // Zero where unknown.
	Slot    int       // A permit's first slot. -1 for every other holder.
	Slots   []int     // All of a permit's slots, in rising order.
	ItemID  uint64    // For a queue, as in a Failure.
	Item    string
}

// String returns one line that is safe for a terminal, such as `"gzip" (pid 41)`.
func (h Holder) String() string {
	return describeWorker(h.Label, h.PID, h.Address) + describeItem(h.ItemID, h.Item)
}

// A Waiter is a process that is blocked on an object.
type Waiter struct {
	PID    int
	Since  time.Time // Zero where unknown.
	Daemon bool      // The process is a daemon, which waits for one or more remote callers.
	Label  string    // Of the task or permit that it waits to get.
}

// A Status is one look at an object of any kind. The lists may lag the counts while others are at work.
type Status struct {
	Name         string
	Kind         Kind
	Count        int // Unclaimed units plus running tasks.
	Unclaimed    int
	Waiters      int
	Holders      []Holder
	Failures     []Failure // As in TaskFailedError.
	FailureCount int       // Also counts those beyond the 64.
	Waiting      []Waiter
	Linger       time.Duration
	Missing      []string // Expected members that have not come, and those that a barrier's phase waits for.
	Size         int      // A group's limit, a semaphore's slots or a barrier's first parties. Else 0.
	Phase        uint64   // How many phases of a barrier have completed.

	ReplaceWithin time.Duration // How long the place of a member that failed or died stays open.
	Vacancies     []Failure     // The failures whose places are open. They are not yet on record.

	// For a queue, Count is the items that have not ended, Unclaimed those that wait, and Size its capacity.
	Ended    int // How many items are done or failed.
	Bytes    int // How much of the capacity is used.
	Attempts int
	Closed   bool
	Next     []string // The first 8 items that wait, as in a Failure.
}

func describeWorker(label string, pid int, address string) string {
	place := printable(address)
	if address == "" {
		place = fmt.Sprint("pid ", pid)
	}
	if label == "" {
		return place
	}
	return fmt.Sprintf("%q (%s)", label, place)
}

func describeItem(id uint64, item string) string {
	if id == 0 {
		return ""
	}
	return fmt.Sprintf(" with item %d %q", id, item)
}

func printable(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
