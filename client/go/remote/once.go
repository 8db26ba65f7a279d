package remote

import (
	"context"
	"errors"

	"convene/internal/common"
)

// Once returns when work has succeeded once under that name, in any process, and tells whether this call ran it. Other
// callers wait meanwhile. If work fails, its error goes to its caller, and the next one runs it, as after a death.
// Success is kept until the name is removed. The context of work also ends if its lease is lost.
func (c *Client) Once(ctx context.Context, name string, work func(context.Context) error, options ...Option) (ran bool, err error) {
	if err := common.RequireFunction(work != nil, name); err != nil {
		return false, err
	}
	group, err := c.OpenOrCreateWaitGroup(ctx, name, common.OnceOptions(options)...)
	if err != nil {
		return false, err
	}
	task, err := group.Claim(ctx, common.OnceMember)
	if errors.Is(err, ErrNothingToClaim) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	ctx, cancel := task.untilLost(ctx)
	defer cancel()
	return true, common.Run(ctx, task, work)
}
