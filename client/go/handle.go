package convene

// #include <convene/convene.h>
import "C"

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"convene/internal/common"
)

// A handle is what all kinds have in common. It frees its C handle once it is closed and no longer in use, so no
// call can reach freed memory.
type handle struct {
	pointer unsafe.Pointer
	name    string
	free    func(unsafe.Pointer)

	state            atomic.Int64 // oneUse for each call, wait or held lock, plus closed.
	closing, freeing sync.Once
	queued           atomic.Int32 // Goroutines that wait in the poller to take something of the object.
	// Atomic. One goroutine at a time may set this instead of counting a use, which is cheaper. Close sets it for good.
	inFastPath int32
}

const (
	closed = 1
	oneUse = 2
)

// A kindOfHandle ties a Kind to the C function that closes it.
type kindOfHandle struct {
	kind Kind
	free func(unsafe.Pointer)
}

// An opener calls one of C's functions that hand out a handle, which goes to place.
type opener func(r *request, place unsafe.Pointer) C.int

// An object is a pointer to a T that embeds a handle.
type object[T any] interface {
	*T
	base() *handle
}

func (h *handle) base() *handle { return h }

// open makes a T with the handle that function gives.
func open[T any, P object[T]](k kindOfHandle, name string, options []Option, function opener) (*T, error) {
	var pointer unsafe.Pointer
	err := withRequest(name, k.kind, options, func(r *request) error {
		return call(func() C.int { return function(r, unsafe.Pointer(&pointer)) })
	})
	if err != nil {
		return nil, err
	}
	var actual *C.char
	C.convene_object_name(pointer, &actual)
	opened := new(T)
	h := P(opened).base()
	h.pointer, h.name, h.free = pointer, C.GoString(actual), k.free
	return opened, nil
}

// awaitName is open, but waits for the name to appear. It waits in Go, since C would hold a thread meanwhile.
func awaitName[T any, P object[T]](ctx context.Context, k kindOfHandle, name string, options []Option, function opener) (*T, error) {
	settings, err := common.Apply(name, k.kind, options)
	if err != nil {
		return nil, err
	}
	var opened *T
	err = common.AwaitName(ctx, name, settings.AppearTimeout, func() (err error) {
		opened, err = open[T, P](k, name, options, function)
		return err
	})
	return opened, err
}

// enter keeps the pointer valid until leave.
func (h *handle) enter() error {
	if h.state.Add(oneUse)&closed == 0 && h.pointer != nil {
		return nil
	}
	h.leave()
	return common.Errorf(ErrInvalidArgument, h.name, "this handle is closed, or was never opened; open it")
}

func (h *handle) leave() {
	if h.state.Add(-oneUse) == closed && h.pointer != nil {
		h.freeing.Do(func() { h.free(h.pointer) })
	}
}

// call runs a function of the C API that uses the pointer.
func (h *handle) call(function func() C.int) error {
	if err := h.enter(); err != nil {
		return err
	}
	defer h.leave()
	return call(function)
}

// Name returns the object's name.
func (h *handle) Name() string { return h.name }

// Status tells who holds and who waits, after recovering from the dead.
func (h *handle) Status() (Status, error) {
	var status *C.convene_status
	if err := h.call(func() C.int { return C.convene_object_status(h.pointer, &status) }); err != nil {
		return Status{}, err
	}
	defer C.convene_status_free(status)
	return statusFromC(*status), nil
}

// Close lets go of the object. Waits under way go on, and so do tasks, members, permits and locks that came from
// this handle. Later calls do nothing. The error is always nil.
func (h *handle) Close() error {
	h.closing.Do(func() {
		for !atomic.CompareAndSwapInt32(&h.inFastPath, 0, 1) {
			runtime.Gosched()
		}
		h.state.Add(closed + oneUse)
		h.leave()
	})
	return nil
}
