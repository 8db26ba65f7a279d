package convene

// #include <convene/convene.h>
import "C"

import (
	"context"
	"errors"
	"sync"
	"unsafe"

	"convene/internal/common"
)

// A Barrier keeps a fixed number of parties in step, and tells the survivors who died.
type Barrier struct{ handle }

var barrierKind = kindOfHandle{KindBarrier, func(p unsafe.Pointer) { C.convene_barrier_close((*C.convene_barrier)(p)) }}

func makeBarrier(name string, parties int, options []Option, function opener) (*Barrier, error) {
	settings, err := common.Apply(name, KindBarrier, options)
	if err == nil {
		err = settings.CheckParties(name, parties)
	}
	if err != nil {
		return nil, err
	}
	return open[Barrier](barrierKind, name, options, function)
}

// CreateBarrier makes a barrier for 1 to 16,384 parties. With Members, parties may be 0 for their number.
func CreateBarrier(name string, parties int, options ...Option) (*Barrier, error) {
	return makeBarrier(name, parties, options, func(r *request, place unsafe.Pointer) C.int {
		if r.members != nil {
			return C.convene_barrier_create_with_members(r.name, r.members, r.options, (**C.convene_barrier)(place))
		}
		return C.convene_barrier_create(r.name, C.int64_t(parties), r.options, (**C.convene_barrier)(place))
	})
}

// OpenOrCreateBarrier makes a barrier unless it exists. One for another number of parties is ErrWrongKind.
func OpenOrCreateBarrier(name string, parties int, options ...Option) (*Barrier, error) {
	return makeBarrier(name, parties, options, func(r *request, place unsafe.Pointer) C.int {
		if r.members != nil {
			return C.convene_barrier_open_or_create_with_members(r.name, r.members, r.options, (**C.convene_barrier)(place))
		}
		return C.convene_barrier_open_or_create(r.name, C.int64_t(parties), r.options, (**C.convene_barrier)(place))
	})
}

// OpenBarrier opens a barrier that exists.
func OpenBarrier(ctx context.Context, name string, options ...Option) (*Barrier, error) {
	return awaitName[Barrier](ctx, barrierKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_barrier_open(r.name, r.options, (**C.convene_barrier)(place))
	})
}

// Join takes the place that label names, else one without a name, also if it awaits a replacement. If there is none,
// it returns ErrNothingToClaim.
func (b *Barrier) Join(label string) (*Member, error) {
	var member *C.convene_member
	err := b.call(func() C.int { return C.convene_barrier_join((*C.convene_barrier)(b.pointer), textToC(label), &member) })
	if err != nil {
		return nil, err
	}
	m := &Member{barrier: b.name, c: member}
	m.beginPhase()
	return m, nil
}

// A Member is one party of a Barrier. If its process dies, exits or execs, the barrier is broken, unless another
// joins in its place in the time that ReplaceWithin gives. One goroutine at a time may use it.
//
// Only the first call of ArriveAndDrop or Fail counts, so a deferred Fail covers every early return.
type Member struct {
	barrier string
	busy    sync.Mutex
	c       *C.convene_member // Nil once it has left.
	// A phase may complete just as its wait is cancelled. Then the next wait returns it.
	unreported   bool
	phase        C.uint64_t
	replacements C.int64_t
}

func (m *Member) beginPhase() {
	var phase C.uint64_t
	var replacements C.int64_t
	C.convene_member_phase(m.c, &phase)
	C.convene_member_replacements(m.c, &replacements)
	m.phase, m.replacements, m.unreported = phase, replacements, false
}

// Phase is the number of the phase that the next wait is for. A replacement begins with the first that has not
// completed.
func (m *Member) Phase() uint64 { return uint64(m.phase) }

// Replacements is how many places had been taken again when the phase before that one completed. All members see the
// same.
func (m *Member) Replacements() uint64 { return uint64(m.replacements) }

func (m *Member) alone(use func() error) error {
	if !m.busy.TryLock() {
		return common.Errorf(ErrInvalidArgument, m.barrier, "another goroutine is using this member; cancel its wait first")
	}
	defer m.busy.Unlock()
	return use()
}

// ArriveAndWait blocks until every party has joined and arrived, and returns the phase's number, from 0. If the
// barrier breaks first, it returns a *TaskFailedError. A phase that completed is a success for all, whoever has gone
// since.
//
// When the context ends, the arrival stands, and calling again waits for the same phase.
func (m *Member) ArriveAndWait(ctx context.Context) (phase uint64, err error) {
	err = m.alone(func() error {
		if m.c == nil {
			return common.Errorf(ErrNotOwner, m.barrier, "this member has left its barrier; join first")
		}
		if err := common.RequireContext(ctx, m.barrier); err != nil {
			return err
		}
		if !m.unreported {
			if err := m.pass(ctx); err != nil {
				return err
			}
			m.unreported = true
		}
		if err := common.Cancelled(ctx, m.barrier); err != nil {
			return err
		}
		phase = m.Phase()
		m.beginPhase()
		return nil
	})
	return phase, err
}

func (m *Member) pass(ctx context.Context) error {
	err := try(func() C.int {
		return waitBriefly(func(how *C.convene_wait_options) C.int {
			return C.convene_member_arrive_and_wait(m.c, how, nil)
		})
	})
	if !errors.Is(err, ErrTimedOut) {
		return err
	}
	return await(ctx, m.barrier, func(w *wait) C.int {
		return C.convene_poller_arrive_and_wait(w.poller, m.c, w.how, w.callback, nil, w.number)
	}).err
}

// ArriveAndDrop arrives, and leaves without breaking the barrier. Later phases have one party fewer. It does not
// block.
func (m *Member) ArriveAndDrop() error {
	return m.leave(func() C.int { return C.convene_member_arrive_and_drop(m.c) })
}

// Fail leaves, and breaks the barrier with a reason for the others.
func (m *Member) Fail(reason string) error {
	return m.leave(func() C.int { return C.convene_member_fail(m.c, textToC(reason)) })
}

func (m *Member) leave(function func() C.int) error {
	return m.alone(func() error {
		if m.c == nil {
			return nil
		}
		defer func() { m.c = nil }()
		return call(function)
	})
}
