package convene

// #include <convene/convene.h>
// extern int conveneGoCancelled(uintptr_t);
import "C"

import (
	"context"
	"runtime/cgo"

	"convene/internal/common"
)

// askContext returns C's way to ask whether ctx was cancelled, which is valid until forget. The goroutine that
// watches ctx.Done may run too late to keep a wait from succeeding.
func askContext(ctx context.Context) (ask *C.convene_cancelled, argument C.uintptr_t, forget func()) {
	if ctx.Done() == nil {
		return nil, 0, func() {}
	}
	reference := cgo.NewHandle(ctx)
	return (*C.convene_cancelled)(C.conveneGoCancelled), C.uintptr_t(reference), reference.Delete
}

//export conveneGoCancelled
func conveneGoCancelled(reference C.uintptr_t) C.int {
	return boolToC(common.Cancelled(cgo.Handle(reference).Value().(context.Context), "") != nil)
}

// withStop runs use with a stop that is requested when ctx ends.
func withStop(ctx context.Context, use func(*C.convene_stop) error) error {
	var stop *C.convene_stop
	if err := call(func() C.int { return C.convene_stop_create(&stop) }); err != nil {
		return err
	}
	returned := make(chan struct{})
	defer close(returned)
	go func() {
		select {
		case <-ctx.Done():
			C.convene_stop_request(stop)
			<-returned
		case <-returned:
		}
		C.convene_stop_close(stop)
	}()
	return use(stop)
}
