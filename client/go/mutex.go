package convene

// #include <convene/convene.h>
// extern char* conveneGoMend(void*);
import "C"

import (
	"context"
	"errors"
	"runtime/cgo"
	"sync/atomic"
	"unsafe"

	"convene/internal/common"
)

// A Mutex is a lock for data that you manage, such as a file. It is not recursive, and any goroutine may unlock it.
//
// If its holder dies, every attempt to lock returns ErrOwnerDied, naming it, until Repair has succeeded.
type Mutex struct {
	handle
	held atomic.Bool // A held lock is a use of the handle.
}

var mutexKind = kindOfHandle{KindMutex, func(p unsafe.Pointer) { C.convene_mutex_close((*C.convene_mutex)(p)) }}

// CreateMutex makes a mutex.
func CreateMutex(name string, options ...Option) (*Mutex, error) {
	return open[Mutex](mutexKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_mutex_create(r.name, r.options, (**C.convene_mutex)(place))
	})
}

// OpenOrCreateMutex makes a mutex unless it exists.
func OpenOrCreateMutex(name string, options ...Option) (*Mutex, error) {
	return open[Mutex](mutexKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_mutex_open_or_create(r.name, r.options, (**C.convene_mutex)(place))
	})
}

// OpenMutex opens a mutex that exists.
func OpenMutex(ctx context.Context, name string, options ...Option) (*Mutex, error) {
	return awaitName[Mutex](ctx, mutexKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_mutex_open(r.name, r.options, (**C.convene_mutex)(place))
	})
}

func (m *Mutex) c() *C.convene_mutex { return (*C.convene_mutex)(m.pointer) }

// Lock takes the lock, unless it returns an error.
func (m *Mutex) Lock(ctx context.Context) error {
	return m.hold(func(t taking) outcome { return m.take(ctx, t) })
}

// TryLock is Lock, but returns false where that would wait.
func (m *Mutex) TryLock() (bool, error) { return common.Tried(m.hold(m.tryTake)) }

func (m *Mutex) hold(take func(taking) outcome) error {
	if err := m.enter(); err != nil {
		return err
	}
	taken := take(taking{
		unordered: true,
		try:       func() (outcome, C.int) { return outcome{}, C.convene_mutex_lock(m.c(), onlyTry) },
		giveBack:  func(outcome) { C.convene_mutex_unlock(m.c()) },
		begin: func(w *wait) C.int {
			return C.convene_poller_lock_mutex(w.poller, m.c(), w.how, w.callback, nil, w.number)
		},
	})
	if taken.err != nil {
		m.leave()
		return taken.err
	}
	m.held.Store(true)
	return nil
}

// Unlock lets go, or returns ErrNotOwner if this handle does not hold the lock.
func (m *Mutex) Unlock() error {
	if !m.held.Swap(false) {
		return common.Errorf(ErrNotOwner, m.name, "this handle does not hold the lock; unlock only after locking")
	}
	defer m.leave()
	return call(func() C.int { return C.convene_mutex_unlock(m.c()) })
}

func (m *Mutex) release() error { return m.Unlock() }
func (m *Mutex) retake() error  { return m.Lock(context.Background()) }

// Repair runs mend under the lock if a holder has died, and reports whether it did so with success. Of several who
// try, one runs. If mend returns an error or panics, the mutex still needs repair.
func (m *Mutex) Repair(ctx context.Context, mend func() error) (repaired bool, err error) {
	if err := common.RequireFunction(mend != nil, m.name); err != nil {
		return false, err
	}
	// This wait holds no thread. The one inside C lasts only if another repair begins in between.
	if err := m.Lock(ctx); err == nil {
		return false, m.Unlock()
	} else if !errors.Is(err, ErrOwnerDied) {
		return false, err
	}

	// C calls back on another goroutine, since a panic in mend must not pass through C.
	r := repair{locked: make(chan struct{}), verdict: make(chan bool, 1)}
	ended := make(chan error, 1)
	go func() {
		reference := cgo.NewHandle(&r)
		defer reference.Delete()
		ended <- m.call(func() C.int {
			return C.convene_mutex_repair(m.c(), (*C.convene_work)(C.conveneGoMend), unsafe.Pointer(&reference), nil)
		})
	}()
	select {
	case err := <-ended:
		return false, err
	case <-r.locked:
	}
	defer func() {
		r.verdict <- repaired
		<-ended
	}()
	err = mend()
	return err == nil, err
}

type repair struct {
	locked  chan struct{}
	verdict chan bool
}

var notMended = C.CString("the function did not succeed")

//export conveneGoMend
func conveneGoMend(reference unsafe.Pointer) *C.char {
	r := (*cgo.Handle)(reference).Value().(*repair)
	close(r.locked)
	if <-r.verdict {
		return nil
	}
	return notMended
}
