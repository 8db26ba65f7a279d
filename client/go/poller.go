package convene

// #include <convene/convene.h>
// extern void conveneGoComplete(void*, convene_result*);
import "C"

import (
	"context"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"convene/internal/common"
)

// All waits of the process share one C poller, whose descriptor is in the runtime's own poller. So a goroutine
// blocks on a channel. See brief.go for the one exception.
var poller struct {
	sync.Mutex // One thread at a time may use a C poller. Callbacks run under this lock.
	c          *C.convene_poller
	waits      map[C.convene_pending]*wait

	// One report may end thousands of waits in a dispatch. It keeps its address, and is converted once.
	lastInC   *C.convene_error
	lastError error
}

// An outcome is how a wait ended, with what it won.
type outcome struct {
	err    error
	task   *C.convene_task
	permit *C.convene_permit
	value  unsafe.Pointer
	item   *C.convene_item
}

// A wait holds the arguments that all of C's functions to begin one take.
type wait struct {
	poller   *C.convene_poller
	how      *C.convene_wait_options
	callback *C.convene_callback
	number   *C.convene_pending

	done   chan outcome
	forget func() // Makes C's reference to the context invalid.
}

// end hands the wait its outcome. C must be done with it.
func (w *wait) end(ended outcome) {
	delete(poller.waits, *w.number)
	w.forget()
	w.done <- ended
}

func waitOptions(timeout time.Duration) *C.convene_wait_options {
	return &C.convene_wait_options{
		size:       C.size_t(unsafe.Sizeof(C.convene_wait_options{})),
		timeout_ns: C.int64_t(timeout),
	}
}

// quietWaitOptions are for a wait whose timeout only leads to a longer one, and so needs no report.
func quietWaitOptions(timeout time.Duration) *C.convene_wait_options {
	how := waitOptions(timeout)
	how.quiet = 1
	return how
}

var onlyTry = quietWaitOptions(0)

//export conveneGoComplete
func conveneGoComplete(_ unsafe.Pointer, result *C.convene_result) {
	ended := outcome{task: result.task, permit: result.permit, value: result.value, item: result.item}
	if result.code != 0 {
		if last := C.convene_error_last(); last != poller.lastInC {
			poller.lastInC, poller.lastError = last, lastError()
		}
		ended.err = poller.lastError
	}
	poller.waits[result.pending].end(ended)
}

// startPoller makes the poller. If that fails, the next wait tries again.
func startPoller() error {
	var made *C.convene_poller
	if err := call(func() C.int { return C.convene_poller_create(&made) }); err != nil {
		return err
	}
	var descriptor C.int
	C.convene_poller_fd(made, &descriptor)
	readable, err := register(uintptr(descriptor))
	if err != nil {
		C.convene_poller_close(made)
		return common.Errorf(ErrLimitReached, "", "cannot watch the poller: %v; close some files or raise `ulimit -n`", err)
	}
	poller.c, poller.waits = made, map[C.convene_pending]*wait{}
	go func() {
		// Read calls the function whenever the descriptor is readable, until that returns true.
		err := readable.Read(func(uintptr) bool {
			poller.Lock()
			defer poller.Unlock()
			dispatch()
			return false
		})
		panic("convene: somebody has closed the poller's descriptor: " + err.Error())
	}()
	return nil
}

// register adds a copy of the descriptor to the runtime's poller.
func register(descriptor uintptr) (syscall.RawConn, error) {
	duplicate, _, errno := syscall.Syscall(syscall.SYS_FCNTL, descriptor, syscall.F_DUPFD_CLOEXEC, 0)
	if errno != 0 {
		return nil, errno
	}
	// The runtime polls only a file that does not block, and only such a file takes a deadline.
	_ = syscall.SetNonblock(int(duplicate), true)
	file := os.NewFile(duplicate, "convene poller")
	if err := file.SetDeadline(time.Time{}); err != nil {
		file.Close()
		return nil, err
	}
	return file.SyscallConn()
}

// dispatch ends the waits that are over. If the poller itself fails, it ends them all, so that nobody hangs.
func dispatch() {
	err := call(func() C.int { return C.convene_poller_dispatch(poller.c, nil) })
	poller.lastInC, poller.lastError = nil, nil
	if err == nil {
		return
	}
	for number, w := range poller.waits {
		C.convene_poller_cancel(poller.c, number)
		w.end(outcome{err: err})
	}
}

// beginWait begins a wait that times out at ctx's deadline, and does not succeed once ctx is cancelled.
func beginWait(ctx context.Context, begin func(w *wait) C.int) (*wait, error) {
	poller.Lock()
	defer poller.Unlock()
	if poller.c == nil {
		if err := startPoller(); err != nil {
			return nil, err
		}
	}
	w := &wait{
		poller:   poller.c,
		how:      waitOptions(common.TimeLeft(ctx)),
		callback: (*C.convene_callback)(C.conveneGoComplete),
		number:   new(C.convene_pending),
		done:     make(chan outcome, 1),
	}
	w.how.cancelled, w.how.cancelled_argument, w.forget = askContext(ctx)
	if err := call(func() C.int { return begin(w) }); err != nil {
		w.forget()
		return nil, err
	}
	poller.waits[*w.number] = w
	dispatch() // A wait that is already over needs no other goroutine.
	return w, nil
}

// cancel ends the wait with err, unless it was over first. It returns the outcome.
func (w *wait) cancel(err error) outcome {
	poller.Lock()
	defer poller.Unlock()
	if _, pending := poller.waits[*w.number]; pending {
		C.convene_poller_cancel(poller.c, *w.number)
		w.end(outcome{err: err})
	}
	return <-w.done
}

// next returns the wait's outcome and true, or false if tick comes first.
func (w *wait) next(ctx context.Context, subject string, tick <-chan time.Time) (outcome, bool) {
	select {
	case ended := <-w.done:
		return ended, true
	case <-tick:
		return outcome{}, false
	case <-ctx.Done():
	}
	if common.TimedOut(ctx) {
		return <-w.done, true // The poller's own timeout is due too, and says who is missing.
	}
	return w.cancel(common.ContextError(ctx, subject)), true
}

// await runs one wait to its end.
func await(ctx context.Context, subject string, begin func(w *wait) C.int) outcome {
	if err := common.RequireContext(ctx, subject); err != nil {
		return outcome{err: err}
	}
	w, err := beginWait(ctx, begin)
	if err != nil {
		return outcome{err: err}
	}
	ended, _ := w.next(ctx, subject, nil)
	return ended
}
