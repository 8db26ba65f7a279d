package remote

import (
	"context"
	"errors"

	"google.golang.org/protobuf/types/known/durationpb"

	"convene/internal/common"
	pb "convene/v1"
)

// A WaitGroup waits for the work of processes on any host, and tells who failed or died.
//
// Units from Add belong to nobody. A task, from Start, Claim or Go, is counted off and recorded as a failure when its
// lease is lost. On a group with a Limit, these three first wait for room. A task cannot be given back, so they
// return one whose grant has crossed the context's cancellation.
type WaitGroup struct {
	handle
	jobs common.Jobs
}

// CreateWaitGroup makes a group, or returns ErrAlreadyExists. An empty name picks a new one.
func (c *Client) CreateWaitGroup(ctx context.Context, name string, options ...Option) (*WaitGroup, error) {
	return c.makeGroup(ctx, name, false, options)
}

// OpenOrCreateWaitGroup makes a group unless it exists.
func (c *Client) OpenOrCreateWaitGroup(ctx context.Context, name string, options ...Option) (*WaitGroup, error) {
	return c.makeGroup(ctx, name, true, options)
}

// OpenWaitGroup opens a group, or returns ErrNotFound once the AppearTimeout has passed.
func (c *Client) OpenWaitGroup(ctx context.Context, name string, options ...Option) (*WaitGroup, error) {
	h, err := c.open(ctx, name, KindWaitGroup, options)
	if err != nil {
		return nil, err
	}
	return &WaitGroup{handle: h}, nil
}

func (c *Client) makeGroup(ctx context.Context, name string, mayExist bool, options []Option) (*WaitGroup, error) {
	settings, err := applyToNew(name, KindWaitGroup, mayExist, options)
	if err == nil {
		err = c.requireReplacements(ctx, name, settings)
	}
	if err != nil {
		return nil, err
	}
	// A daemon of version 0.1 would ignore these fields. It does refuse a call that it does not know, while later
	// ones refuse this one only for its empty label.
	if settings.Limit != nil || len(settings.Members) > 0 {
		if _, err := c.groups.Expect(ctx, &pb.ExpectRequest{Name: name}); !errors.Is(err, ErrInvalidArgument) && err != nil {
			return nil, err
		}
	}
	reply, err := c.groups.Create(ctx, &pb.CreateRequest{
		Name:          name,
		ExistOk:       mayExist,
		Count:         int64(settings.Count),
		Members:       settings.Members,
		Limit:         settings.LimitOrZero(),
		Linger:        durationToWire(settings.Linger),
		ReplaceWithin: durationToWire(settings.ReplaceWithin),
	})
	if err == nil {
		err = checkEcho(name, settings, reply.ReplaceWithin)
	}
	if err != nil {
		return nil, err
	}
	return &WaitGroup{handle: handle{c, reply.Name}}, nil
}

// Add adds or takes away units that belong to nobody, so no death settles them.
func (g *WaitGroup) Add(ctx context.Context, delta int) error {
	_, err := g.client.groups.Add(ctx, &pb.AddRequest{Name: g.name, Delta: int64(delta)})
	return err
}

// Done takes away one such unit.
func (g *WaitGroup) Done(ctx context.Context) error { return g.Add(ctx, -1) }

// Expect adds one unit that only a task with that label can take.
func (g *WaitGroup) Expect(ctx context.Context, member string) error {
	_, err := g.client.groups.Expect(ctx, &pb.ExpectRequest{Name: g.name, Label: member})
	return err
}

// Resize changes the group's Limit. No task is disturbed: after shrinking, none begins until there is room.
func (g *WaitGroup) Resize(ctx context.Context, limit int) error {
	return g.resize(ctx, KindWaitGroup, limit)
}

// Start adds one unit, as a task under a lease. The label names it in reports.
func (g *WaitGroup) Start(ctx context.Context, label string) (*Task, error) {
	return g.start(ctx, label, true)
}

// Claim takes over the member of that name, or else one added unit, or returns ErrNothingToClaim. A member that
// has failed or died is taken again, and its failure is withdrawn.
func (g *WaitGroup) Claim(ctx context.Context, label string) (*Task, error) {
	return g.claim(ctx, label, true)
}

// TryStart is Start, but returns false where that would wait for room.
func (g *WaitGroup) TryStart(ctx context.Context, label string) (task *Task, ok bool, err error) {
	task, err = g.start(ctx, label, false)
	ok, err = tried(ctx, err)
	return task, ok, err
}

// TryClaim is Claim, but returns false where that would wait for room.
func (g *WaitGroup) TryClaim(ctx context.Context, label string) (task *Task, ok bool, err error) {
	task, err = g.claim(ctx, label, false)
	ok, err = tried(ctx, err)
	return task, ok, err
}

// tried keeps the end of the context apart from a lack of room.
func tried(ctx context.Context, err error) (bool, error) {
	if err != nil && common.ContextError(ctx, "") != nil {
		return false, err
	}
	return common.Tried(err)
}

func (g *WaitGroup) start(ctx context.Context, label string, blocks bool) (*Task, error) {
	return taskOf(take(ctx, g.handle, label, blocks, func(label string, ttl *durationpb.Duration, how policy) (grant, error) {
		return g.client.groups.Start(ctx, &pb.StartRequest{Name: g.name, Label: label, Ttl: ttl}, how)
	}))
}

func (g *WaitGroup) claim(ctx context.Context, label string, blocks bool) (*Task, error) {
	return taskOf(take(ctx, g.handle, label, blocks, func(label string, ttl *durationpb.Duration, how policy) (grant, error) {
		return g.client.groups.Claim(ctx, &pb.ClaimRequest{Name: g.name, Label: label, Ttl: ttl}, how)
	}))
}

// Go starts a task, and runs work for it in a new goroutine, with a context that also ends if the lease is lost. An
// error or a panic fails the task with its text, and a panic then goes on.
func (g *WaitGroup) Go(ctx context.Context, label string, work func(context.Context) error) error {
	return g.launch(ctx, label, true, work)
}

// TryGo is Go, but returns false where that would wait for room.
func (g *WaitGroup) TryGo(ctx context.Context, label string, work func(context.Context) error) (bool, error) {
	return tried(ctx, g.launch(ctx, label, false, work))
}

func (g *WaitGroup) launch(ctx context.Context, label string, blocks bool, work func(context.Context) error) error {
	if err := common.RequireFunction(work != nil, g.name); err != nil {
		return err
	}
	task, err := g.start(ctx, label, blocks)
	if err != nil {
		return err
	}
	ctx, cancel := task.untilLost(ctx)
	go func() {
		defer cancel()
		g.jobs.Run(ctx, g, task, label, work)
	}()
	return nil
}

// Wait blocks until the count is zero, even if the group is reused at once or the daemon restarts. With a failure on
// record it returns a *TaskFailedError then; or sooner, if only unclaimed units are left and no task has run for 2
// seconds.
func (g *WaitGroup) Wait(ctx context.Context, options ...WaitOption) error {
	settings := common.ApplyWait(options)
	request := &pb.WaitRequest{Name: g.name, FailFast: settings.FailFast, KeepGoing: settings.KeepGoing, UntilFailure: settings.UntilFailure}
	return g.jobs.Wait(func() error {
		_, err := g.client.groups.Wait(ctx, request, policy{blocks: true})
		return err
	})
}

// WithContext returns a context that is cancelled when a task of any process fails or dies, as in package errgroup,
// or when the group cannot be reached. context.Cause tells why. Call cancel when the work is over.
func (g *WaitGroup) WithContext(parent context.Context) (ctx context.Context, cancel context.CancelFunc) {
	return g.jobs.WithContext(parent, g)
}

// Failed reports whether a failure is on record.
func (g *WaitGroup) Failed(ctx context.Context) (bool, error) {
	status, err := g.Status(ctx)
	return status.FailureCount > 0, err
}

// ClearFailures forgets the failures so far, and returns the first 64 of them.
func (g *WaitGroup) ClearFailures(ctx context.Context) ([]Failure, error) {
	reply, err := g.client.groups.ClearFailures(ctx, &pb.ClearFailuresRequest{Name: g.name})
	return g.jobs.Cleared(common.Map(reply.GetFailures(), failureFromWire)), err
}

// A Task is one unit of a group, held under a lease.
//
// Only the first call of Done or Fail counts, so a deferred Fail covers every early return. Both return
// ErrLeaseExpired if the task was lost first. While no daemon answers, they keep trying for the TTL.
type Task struct{ *lease }

func taskOf(l *lease, _ grant, err error) (*Task, error) {
	if err != nil {
		return nil, err
	}
	return &Task{l}, nil
}

// Done ends the task as a success.
func (t *Task) Done() error { return t.finish("") }

// Fail ends the task, and records a failure with that reason.
func (t *Task) Fail(reason string) error { return t.fail(reason) }
