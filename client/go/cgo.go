package convene

// #cgo pkg-config: convene
// #include <convene/convene.h>
// #include <stdlib.h>
import "C"

import (
	"runtime"
	"strings"
	"time"
	"unsafe"

	"convene/internal/common"
)

// call runs a function of the C API, and returns its error.
func call(function func() C.int) error {
	// The error is the thread's, so the goroutine must stay on it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if function() == 0 {
		return nil
	}
	return lastError()
}

// try is call for a function that waits briefly or not at all. Its timeout is no news, and is a bare ErrTimedOut.
func try(function func() C.int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	switch function() {
	case 0:
		return nil
	case C.CONVENE_E_TIMED_OUT:
		return ErrTimedOut
	}
	return lastError()
}

func lastError() error {
	last := C.convene_error_last()
	message := C.GoString(last.message)
	if Code(last.code) != ErrTaskFailed {
		return &Error{Code: Code(last.code), Message: message}
	}
	return &TaskFailedError{
		Message:      message,
		Failures:     failuresFromC(&last.failures),
		FailureCount: int(last.failures.count),
		Unclaimed:    int(last.unclaimed),
		Missing:      stringsFromC(last.missing, last.missing_length),
	}
}

// An arena owns the C strings of one call.
type arena struct {
	blocks []unsafe.Pointer
	err    error // Set if a string cannot be passed whole.
}

func (a *arena) string(text string) *C.char {
	if strings.Contains(text, "\x00") {
		a.err = common.Errorf(ErrInvalidArgument, text, "this text has a NUL byte; remove it")
	}
	block := C.CString(text)
	a.blocks = append(a.blocks, unsafe.Pointer(block))
	return block
}

// strings returns a list that ends with a null pointer.
func (a *arena) strings(texts []string) **C.char {
	list := append(common.Map(texts, a.string), nil)
	block := C.CBytes(unsafe.Slice((*byte)(unsafe.Pointer(&list[0])), len(list)*int(unsafe.Sizeof(list[0]))))
	a.blocks = append(a.blocks, block)
	return (**C.char)(block)
}

func (a *arena) free() {
	for _, block := range a.blocks {
		C.free(block)
	}
}

// textToC returns a label or reason, in Go's memory.
func textToC(text string) *C.char {
	if text == "" {
		return nil
	}
	return (*C.char)(unsafe.Pointer(&append([]byte(common.Text(text)), 0)[0]))
}

func boolToC(value bool) C.int {
	if value {
		return 1
	}
	return 0
}

func stringsFromC(list **C.char, length C.size_t) []string {
	return common.Map(unsafe.Slice(list, length), func(text *C.char) string { return C.GoString(text) })
}

func failuresFromC(failures *C.convene_failures) []Failure {
	return common.Map(unsafe.Slice(failures.items, failures.length), func(f C.convene_failure) Failure {
		var nanoseconds C.int64_t
		var id C.uint64_t
		var item *C.char
		C.convene_failure_time(&f, &nanoseconds)
		C.convene_failure_item(&f, &id, &item)
		return Failure{
			PID:     int(f.pid),
			Label:   C.GoString(f.label),
			Reason:  C.GoString(f.reason),
			Lost:    f.lost != 0,
			Address: C.GoString(f.address),
			Time:    timeFromC(nanoseconds),
			ItemID:  uint64(id),
			Item:    C.GoString(item),
		}
	})
}

func timeFromC(nanoseconds C.int64_t) time.Time {
	if nanoseconds == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(nanoseconds))
}

func slotsFromC(slots []C.int64_t) []int {
	return common.Map(slots, func(slot C.int64_t) int { return int(slot) })
}
