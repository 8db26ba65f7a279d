package convene

// #include <convene/convene.h>
import "C"

import (
	"context"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"convene/internal/common"
)

// A Cond is a condition variable between processes. There are no spurious wake-ups, and a wait whose context ends
// consumes no signal.
//
// Call a wait under the lock. It unlocks, which commits a Guard, and returns with the lock held again, even after its
// context has ended. Only if unlocking or retaking the lock fails does it return without it.
type Cond struct{ handle }

// A Lock is what a Cond can wait under: a *Mutex, a *Guard, or the result of StdLock.
type Lock interface {
	release() error
	retake() error
}

// StdLock lets a Cond wait under any sync.Locker.
func StdLock(locker sync.Locker) Lock { return stdLock{locker} }

type stdLock struct{ locker sync.Locker }

func (l stdLock) release() error { l.locker.Unlock(); return nil }
func (l stdLock) retake() error  { l.locker.Lock(); return nil }

var condKind = kindOfHandle{KindCond, func(p unsafe.Pointer) { C.convene_cond_close((*C.convene_cond)(p)) }}

// CreateCond makes a Cond.
func CreateCond(name string, options ...Option) (*Cond, error) {
	return open[Cond](condKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_cond_create(r.name, r.options, (**C.convene_cond)(place))
	})
}

// OpenOrCreateCond makes a Cond unless it exists.
func OpenOrCreateCond(name string, options ...Option) (*Cond, error) {
	return open[Cond](condKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_cond_open_or_create(r.name, r.options, (**C.convene_cond)(place))
	})
}

// OpenCond opens a Cond that exists.
func OpenCond(ctx context.Context, name string, options ...Option) (*Cond, error) {
	return awaitName[Cond](ctx, condKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_cond_open(r.name, r.options, (**C.convene_cond)(place))
	})
}

func (c *Cond) c() *C.convene_cond { return (*C.convene_cond)(c.pointer) }

// Signal wakes the longest waiter, if there is one.
func (c *Cond) Signal() error { return c.call(func() C.int { return C.convene_cond_signal(c.c()) }) }

// Broadcast wakes all who wait now.
func (c *Cond) Broadcast() error {
	return c.call(func() C.int { return C.convene_cond_broadcast(c.c()) })
}

// Wait waits for one signal or broadcast. Prefer WaitUntil, which also ends if a process dies before it signals, or
// just after it was woken.
func (c *Cond) Wait(ctx context.Context, lock Lock) error { return c.wait(ctx, lock, nil, nil) }

// WaitUntil waits until ready returns true. It calls ready under the lock: at first, after each signal, and once a
// second.
func (c *Cond) WaitUntil(ctx context.Context, lock Lock, ready func() bool) error {
	if err := common.RequireFunction(ready != nil, c.name); err != nil {
		return err
	}
	return c.wait(ctx, lock, nil, ready)
}

// WaitWithPeers is WaitUntil, but returns a *TaskFailedError if ready is false and peers has a failure on record. So
// a consumer learns within 100 ms that its producer has died.
func (c *Cond) WaitWithPeers(ctx context.Context, lock Lock, peers *WaitGroup, ready func() bool) error {
	if peers == nil || ready == nil {
		return common.Errorf(ErrInvalidArgument, c.name, "the peers or the function are nil; pass both")
	}
	if err := peers.enter(); err != nil {
		return err
	}
	defer peers.leave()
	return c.wait(ctx, lock, peers.c(), ready)
}

func (c *Cond) wait(ctx context.Context, lock Lock, peers *C.convene_group, ready func() bool) error {
	if err := common.Cancelled(ctx, c.name); err != nil {
		return err
	}
	if lock == nil || reflect.ValueOf(lock).IsZero() {
		return common.Errorf(ErrInvalidArgument, c.name, "the lock is nil; pass the one that you hold")
	}
	if err := c.enter(); err != nil {
		return err
	}
	defer c.leave()
	for finished := ready != nil && ready(); !finished; {
		w, err := beginWait(ctx, func(w *wait) C.int {
			w.how.peers = peers
			return C.convene_poller_wait_cond(w.poller, c.c(), w.how, w.callback, nil, w.number)
		})
		if err == nil {
			finished, err = c.waitInLine(ctx, w, lock, ready)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// waitInLine reports whether the caller's wait is finished. It keeps its place in line while it calls ready.
func (c *Cond) waitInLine(ctx context.Context, w *wait, lock Lock, ready func() bool) (finished bool, err error) {
	var tick <-chan time.Time
	if ready != nil {
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		tick = ticker.C
	}
	var ended outcome
	over, usedSignal := false, false
	defer func() {
		if !over {
			ended = w.cancel(ErrCancelled)
		}
		if ended.err == nil && !usedSignal {
			C.convene_cond_signal(c.c()) // It goes to the next in line.
		}
	}()
	for {
		if err := lock.release(); err != nil {
			return false, err
		}
		ended, over = w.next(ctx, c.name, tick)
		if err := lock.retake(); err != nil {
			return false, err
		}
		if err := common.Cancelled(ctx, c.name); err != nil && ready != nil {
			return false, err
		}
		usedSignal = over
		if ready != nil && ready() {
			return true, nil
		}
		if over {
			return ready == nil, ended.err
		}
	}
}
