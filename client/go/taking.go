package convene

// #include <convene/convene.h>
import "C"

import (
	"context"
	"errors"

	"convene/internal/common"
)

// A taking is one way to get a task, a permit, a lock, an item or room for one, as C's two functions for it.
type taking struct {
	try   func() (outcome, C.int) // Does not wait.
	begin func(w *wait) C.int
	// Nil for what cannot be given back. The poller asks the context before it takes one.
	giveBack  func(outcome)
	unordered bool // Its takers are not served in order of arrival.
}

// tryTake takes without waiting. If it cannot, the error is ErrTimedOut.
func (h *handle) tryTake(t taking) (taken outcome) {
	if err := h.enter(); err != nil {
		return outcome{err: err}
	}
	defer h.leave()
	err := try(func() (code C.int) {
		taken, code = t.try()
		return code
	})
	taken.err = err
	return taken
}

// tried turns what came of tryTake into the results of a Try method.
func tried[T any](taken *T, err error) (*T, bool, error) {
	ok, err := common.Tried(err)
	return taken, ok, err
}

// take takes nothing once ctx has ended.
func (h *handle) take(ctx context.Context, t taking) outcome {
	if err := common.ContextError(ctx, h.name); err != nil {
		return outcome{err: err}
	}
	taken := h.tryOrAwait(ctx, t)
	if taken.err == nil && t.giveBack != nil && ctx.Err() != nil {
		t.giveBack(taken)
		return outcome{err: common.ContextError(ctx, h.name)}
	}
	return taken
}

func (h *handle) tryOrAwait(ctx context.Context, t taking) outcome {
	// Trying is far cheaper than the poller. But behind other goroutines in a queue it would be in vain.
	if t.unordered || h.queued.Load() == 0 {
		if taken := h.tryTake(t); !errors.Is(taken.err, ErrTimedOut) {
			return taken
		}
	}
	if err := h.enter(); err != nil {
		return outcome{err: err}
	}
	defer h.leave()
	h.queued.Add(1)
	defer h.queued.Add(-1)
	return await(ctx, h.name, t.begin)
}
