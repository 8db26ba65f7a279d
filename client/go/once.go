package convene

import (
	"context"
	"errors"

	"convene/internal/common"
)

// Once returns when work has succeeded once under that name, in any process, and says whether this call ran it. Other
// callers wait meanwhile. If work fails, its error goes to its caller, and the next one runs it, as after a death.
// Success is kept until the name is removed.
func Once(ctx context.Context, name string, work func(context.Context) error, options ...Option) (ran bool, err error) {
	if err := common.RequireFunction(work != nil, name); err != nil {
		return false, err
	}
	group, err := OpenOrCreateWaitGroup(name, common.OnceOptions(options)...)
	if err != nil {
		return false, err
	}
	defer group.Close()
	task, err := group.Claim(ctx, common.OnceMember)
	if errors.Is(err, ErrNothingToClaim) {
		return false, common.Cancelled(ctx, name)
	} else if err != nil {
		return false, err
	}
	return true, common.Run(ctx, task, work)
}
