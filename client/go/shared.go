package convene

// #include <convene/convene.h>
import "C"

import (
	"context"
	"reflect"
	"sync/atomic"
	"unsafe"

	"convene/internal/common"
)

// A Shared is a value with its lock. If the holder dies before it commits, the value goes back to the last commit,
// so nobody sees half an update.
//
// T is made of numbers, booleans, arrays and structs, up to 1 MiB. It is the same object as a Shared of C++, C or
// Python whose type has that size and alignment. Opening it with others is ErrWrongKind.
type Shared[T any] struct{ handle }

var sharedKind = kindOfHandle{KindShared, func(p unsafe.Pointer) { C.convene_shared_close((*C.convene_shared)(p)) }}

// layoutOf returns the size and alignment of a type that can be shared.
func layoutOf[T any](name string) (size, alignment C.size_t, err error) {
	layout := reflect.TypeOf((*T)(nil)).Elem()
	return C.size_t(layout.Size()), C.size_t(layout.Align()), common.CheckValue[T](name)
}

// CreateShared makes a shared value. The initial value is there before the name appears.
func CreateShared[T any](name string, initial T, options ...Option) (*Shared[T], error) {
	return makeShared(name, &initial, false, options)
}

// OpenOrCreateShared makes a shared value unless it exists.
func OpenOrCreateShared[T any](name string, initial T, options ...Option) (*Shared[T], error) {
	return makeShared(name, &initial, true, options)
}

func makeShared[T any](name string, initial *T, mayExist bool, options []Option) (*Shared[T], error) {
	size, alignment, err := layoutOf[T](name)
	if err != nil {
		return nil, err
	}
	value := unsafe.Pointer(initial)
	return open[Shared[T]](sharedKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		if mayExist {
			return C.convene_shared_open_or_create(r.name, size, alignment, value, r.options, (**C.convene_shared)(place))
		}
		return C.convene_shared_create(r.name, size, alignment, value, r.options, (**C.convene_shared)(place))
	})
}

// OpenShared opens a shared value that exists.
func OpenShared[T any](ctx context.Context, name string, options ...Option) (*Shared[T], error) {
	size, alignment, err := layoutOf[T](name)
	if err != nil {
		return nil, err
	}
	return awaitName[Shared[T]](ctx, sharedKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_shared_open(r.name, size, alignment, r.options, (**C.convene_shared)(place))
	})
}

// Lock takes the lock, which is not recursive. End it with the guard's Commit or Rollback.
func (s *Shared[T]) Lock(ctx context.Context) (*Guard[T], error) {
	return s.guard(func(t taking) outcome { return s.take(ctx, t) })
}

// TryLock is Lock, but returns false where that would wait.
func (s *Shared[T]) TryLock() (guard *Guard[T], ok bool, err error) {
	return tried(s.guard(s.tryTake))
}

func (s *Shared[T]) guard(take func(taking) outcome) (*Guard[T], error) {
	address, err := lockValue(&s.handle, take)
	if err != nil {
		return nil, err
	}
	return &Guard[T]{Value: *(*T)(address), shared: &s.handle, address: address}, nil
}

// Update runs change under the lock. It commits if that returns nil, and rolls back at an error or a panic.
func (s *Shared[T]) Update(ctx context.Context, change func(value *T) error) error {
	if err := common.RequireFunction(change != nil, s.name); err != nil {
		return err
	}
	guard, err := s.Lock(ctx)
	if err != nil {
		return err
	}
	defer guard.Rollback()
	if err := change(&guard.Value); err != nil {
		return err
	}
	return guard.Commit()
}

// Load returns the last commit.
func (s *Shared[T]) Load(ctx context.Context) (value T, err error) {
	guard, err := s.Lock(ctx)
	if err != nil {
		return value, err
	}
	return guard.Value, guard.Rollback()
}

// A Guard holds the lock of a Shared. As with a transaction of database/sql, defer Rollback and end with Commit.
type Guard[T any] struct {
	// Value is a copy of the shared value, which Commit writes back.
	Value T

	shared  *handle
	address unsafe.Pointer // Atomic. Nil unless the guard holds the lock.
}

// Commit stores Value and unlocks, or returns ErrNotOwner if the guard has already unlocked. If the process dies
// inside, the commit happened whole or not at all.
func (g *Guard[T]) Commit() error {
	address := atomic.SwapPointer(&g.address, nil)
	if address == nil {
		return common.Errorf(ErrNotOwner, "", "this guard does not hold the lock; lock again")
	}
	*(*T)(address) = g.Value
	return unlockValue(g.shared, true)
}

// Rollback unlocks, and leaves the last commit in place. It does nothing if the guard has already unlocked.
func (g *Guard[T]) Rollback() error {
	if atomic.SwapPointer(&g.address, nil) == nil {
		return nil
	}
	return unlockValue(g.shared, false)
}

func (g *Guard[T]) release() error { return g.Commit() }

func (g *Guard[T]) retake() error {
	address, err := lockValue(g.shared, func(t taking) outcome { return g.shared.take(context.Background(), t) })
	if err == nil {
		g.Value = *(*T)(address)
		atomic.StorePointer(&g.address, address)
	}
	return err
}

// lockValue returns the value's address. A held lock is a use of the handle, and so keeps that mapped.
func lockValue(h *handle, take func(taking) outcome) (unsafe.Pointer, error) {
	if err := h.enter(); err != nil {
		return nil, err
	}
	shared := (*C.convene_shared)(h.pointer)
	taken := take(taking{
		unordered: true,
		try: func() (outcome, C.int) {
			var value unsafe.Pointer
			code := C.convene_shared_lock(shared, onlyTry, &value)
			return outcome{value: value}, code
		},
		giveBack: func(outcome) { C.convene_shared_rollback(shared) },
		begin: func(w *wait) C.int {
			return C.convene_poller_lock_shared(w.poller, shared, w.how, w.callback, nil, w.number)
		},
	})
	if taken.err != nil {
		h.leave()
	}
	return taken.value, taken.err
}

func unlockValue(h *handle, commit bool) error {
	defer h.leave()
	return call(func() C.int {
		if commit {
			return C.convene_shared_commit((*C.convene_shared)(h.pointer))
		}
		return C.convene_shared_rollback((*C.convene_shared)(h.pointer))
	})
}
