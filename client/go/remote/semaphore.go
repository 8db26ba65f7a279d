package remote

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	"convene/internal/common"
	pb "convene/v1"
)

// A Semaphore lets at most a number of holders on any hosts in at a time, and loses no slot when one is killed.
type Semaphore struct{ handle }

// CreateSemaphore makes a semaphore with 1 to 16,384 slots.
func (c *Client) CreateSemaphore(ctx context.Context, name string, slots int, options ...Option) (*Semaphore, error) {
	return c.makeSemaphore(ctx, name, slots, false, options)
}

// OpenOrCreateSemaphore makes a semaphore unless it exists. One with another number of slots is ErrWrongKind.
func (c *Client) OpenOrCreateSemaphore(ctx context.Context, name string, slots int, options ...Option) (*Semaphore, error) {
	return c.makeSemaphore(ctx, name, slots, true, options)
}

// OpenSemaphore opens a semaphore, or returns ErrNotFound once the AppearTimeout has passed.
func (c *Client) OpenSemaphore(ctx context.Context, name string, options ...Option) (*Semaphore, error) {
	h, err := c.open(ctx, name, KindSemaphore, options)
	if err != nil {
		return nil, err
	}
	return &Semaphore{h}, nil
}

func (c *Client) makeSemaphore(ctx context.Context, name string, slots int, mayExist bool, options []Option) (*Semaphore, error) {
	settings, err := applyToNew(name, KindSemaphore, mayExist, options)
	if err != nil {
		return nil, err
	}
	request := &pb.CreateSemaphoreRequest{Name: name, ExistOk: mayExist, Slots: int64(slots), Linger: durationToWire(settings.Linger)}
	reply, err := c.semaphores.CreateSemaphore(ctx, request)
	if err != nil {
		return nil, err
	}
	return &Semaphore{handle{c, reply.Name}}, nil
}

// Acquire waits for a slot, in order of arrival. The label names the holder in statuses. Once the context is
// cancelled, it takes nothing.
func (s *Semaphore) Acquire(ctx context.Context, label string) (*Permit, error) {
	return s.AcquireN(ctx, 1, label)
}

// AcquireN takes n slots together, or none. More than the semaphore has is ErrInvalidArgument.
func (s *Semaphore) AcquireN(ctx context.Context, n int, label string) (*Permit, error) {
	return s.acquire(ctx, n, label, true)
}

// TryAcquire takes a slot only if one is free that no earlier waiter is owed.
func (s *Semaphore) TryAcquire(ctx context.Context, label string) (permit *Permit, ok bool, err error) {
	return s.TryAcquireN(ctx, 1, label)
}

// TryAcquireN is TryAcquire for n slots together.
func (s *Semaphore) TryAcquireN(ctx context.Context, n int, label string) (permit *Permit, ok bool, err error) {
	permit, err = s.acquire(ctx, n, label, false)
	ok, err = tried(ctx, err)
	return permit, ok, err
}

// Resize changes the number of slots. No holder is disturbed: after shrinking, nobody enters until there is room.
func (s *Semaphore) Resize(ctx context.Context, slots int) error {
	return s.resize(ctx, KindSemaphore, slots)
}

func (s *Semaphore) acquire(ctx context.Context, n int, label string, blocks bool) (*Permit, error) {
	if n < 1 {
		return nil, common.Errorf(ErrInvalidArgument, s.name, "a permit cannot have %d slots; ask for 1 or more", n)
	}
	ask := func(label string, ttl *durationpb.Duration, how policy) (*pb.AcquireResponse, error) {
		return s.client.semaphores.Acquire(ctx, &pb.AcquireRequest{Name: s.name, Label: label, Ttl: ttl, Slots: int64(n)}, how)
	}
	l, granted, err := take(ctx, s.handle, label, blocks, ask)
	if err != nil {
		return nil, err
	}
	permit := &Permit{l, slotsFromWire(granted.Slot, granted.Slots), granted.Token}
	switch {
	case common.Cancelled(ctx, s.name) != nil: // The grant crossed the cancellation, which wins, as in package x/sync/semaphore.
		err = common.ContextError(ctx, s.name)
	case len(permit.slots) != n:
		err = common.Errorf(ErrIncompatible, s.name, "the daemon is too old for several slots; upgrade convened")
	default:
		return permit, nil
	}
	_ = permit.Release() // If this fails, the lease runs out.
	return nil, err
}

// A Permit is one or more slots of a Semaphore, held under a lease. If that is lost, another may get them.
type Permit struct {
	*lease
	slots []int
	token uint64
}

// Slots are in rising order, from 0 to one less than the semaphore's size. No two holders have the same.
func (p *Permit) Slots() []int { return append([]int(nil), p.slots...) }

// Slot is the first of the Slots.
func (p *Permit) Slot() int { return p.slots[0] }

// Token is greater than that of every earlier permit under this name. A holder that was stopped learns only later
// that its lease is lost, so a resource that must never have two users should refuse a smaller token than it has seen.
func (p *Permit) Token() uint64 { return p.token }

// Release gives the slot back, or returns ErrLeaseExpired if it was lost first. Later calls do nothing.
func (p *Permit) Release() error { return p.finish("") }
