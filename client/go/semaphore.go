package convene

// #include <convene/convene.h>
import "C"

import (
	"context"
	"sync"
	"unsafe"

	"convene/internal/common"
)

// A Semaphore lets at most a number of holders in at a time, and loses no slot when one is killed.
type Semaphore struct{ handle }

var semaphoreKind = kindOfHandle{KindSemaphore, func(p unsafe.Pointer) {
	C.convene_semaphore_close((*C.convene_semaphore)(p))
}}

// CreateSemaphore makes a semaphore with 1 to 16,384 slots.
func CreateSemaphore(name string, slots int, options ...Option) (*Semaphore, error) {
	return open[Semaphore](semaphoreKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_semaphore_create(r.name, C.int64_t(slots), r.options, (**C.convene_semaphore)(place))
	})
}

// OpenOrCreateSemaphore makes a semaphore unless it exists. One that neither has that number of slots nor was made with
// it is ErrWrongKind.
func OpenOrCreateSemaphore(name string, slots int, options ...Option) (*Semaphore, error) {
	return open[Semaphore](semaphoreKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_semaphore_open_or_create(r.name, C.int64_t(slots), r.options, (**C.convene_semaphore)(place))
	})
}

// OpenSemaphore opens a semaphore that exists.
func OpenSemaphore(ctx context.Context, name string, options ...Option) (*Semaphore, error) {
	return awaitName[Semaphore](ctx, semaphoreKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_semaphore_open(r.name, r.options, (**C.convene_semaphore)(place))
	})
}

// Resize changes the number of slots. No holder is disturbed: after shrinking, nobody enters until there is room.
func (s *Semaphore) Resize(slots int) error {
	return s.call(func() C.int { return C.convene_semaphore_resize((*C.convene_semaphore)(s.pointer), C.int64_t(slots)) })
}

// Acquire waits for a slot, in order of arrival. The label names the holder in statuses.
func (s *Semaphore) Acquire(ctx context.Context, label string) (*Permit, error) {
	return s.AcquireN(ctx, 1, label)
}

// AcquireN takes that many slots, together or not at all. More than the semaphore has is ErrInvalidArgument.
func (s *Semaphore) AcquireN(ctx context.Context, slots int, label string) (*Permit, error) {
	return permitOf(s.take(ctx, s.acquiring(slots, label)), slots)
}

// TryAcquire takes a slot only if one is free that no earlier waiter is owed.
func (s *Semaphore) TryAcquire(label string) (permit *Permit, ok bool, err error) {
	return s.TryAcquireN(1, label)
}

// TryAcquireN is the same for that many slots.
func (s *Semaphore) TryAcquireN(slots int, label string) (permit *Permit, ok bool, err error) {
	return tried(permitOf(s.tryTake(s.acquiring(slots, label)), slots))
}

func (s *Semaphore) acquiring(slots int, label string) taking {
	semaphore := (*C.convene_semaphore)(s.pointer)
	return taking{
		try: func() (outcome, C.int) {
			var permit *C.convene_permit
			code := C.convene_semaphore_acquire_slots(semaphore, C.int64_t(slots), textToC(label), onlyTry, &permit)
			return outcome{permit: permit}, code
		},
		giveBack: func(taken outcome) { C.convene_permit_release(taken.permit) },
		begin: func(w *wait) C.int {
			return C.convene_poller_acquire_slots(w.poller, semaphore, C.int64_t(slots), textToC(label),
				w.how, w.callback, nil, w.number)
		},
	}
}

// A Permit is one or more slots of a Semaphore. They are given back by Release, or when its process dies, exits or
// execs.
type Permit struct {
	slots []C.int64_t
	token C.uint64_t
	mutex sync.Mutex
	c     *C.convene_permit // Nil once it has been released.
}

func permitOf(taken outcome, slots int) (*Permit, error) {
	if taken.err != nil {
		return nil, taken.err
	}
	p := &Permit{c: taken.permit, slots: make([]C.int64_t, slots)}
	C.convene_permit_slots(p.c, &p.slots[0], C.size_t(slots))
	C.convene_permit_token(p.c, &p.token)
	return p, nil
}

// Slots are in rising order, from 0 to one less than the semaphore's slots. No two holders have the same.
func (p *Permit) Slots() []int { return slotsFromC(p.slots) }

// Slot is the first of those.
func (p *Permit) Slot() int { return int(p.slots[0]) }

// Token is greater than that of every earlier permit under this name, for fencing.
func (p *Permit) Token() uint64 { return uint64(p.token) }

// Check returns ErrRemoved if the semaphore has been, since the permit then keeps nobody out.
func (p *Permit) Check() error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.c == nil {
		return common.Errorf(ErrNotOwner, "", "this permit has been released; acquire another")
	}
	return call(func() C.int { return C.convene_permit_check(p.c) })
}

// Release gives the slots back. Later calls do nothing.
func (p *Permit) Release() error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	permit := p.c
	if p.c = nil; permit == nil {
		return nil
	}
	return call(func() C.int { return C.convene_permit_release(permit) })
}
