package remote

import (
	"context"
	"errors"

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
	request := &pb.CreateSemaphoreRequest{Name: name, ExistOk: mayExist, Slots: int64(slots), Linger: lingerToWire(settings)}
	reply, err := c.semaphores.CreateSemaphore(ctx, request)
	if err != nil {
		return nil, err
	}
	return &Semaphore{handle{c, reply.Name}}, nil
}

// Acquire waits for a slot, in order of arrival. The label names the holder in statuses. Once the context is
// cancelled, it takes nothing.
func (s *Semaphore) Acquire(ctx context.Context, label string) (*Permit, error) {
	return s.acquire(ctx, label, true)
}

// TryAcquire takes a slot only if one is free that no earlier waiter is owed.
func (s *Semaphore) TryAcquire(ctx context.Context, label string) (permit *Permit, ok bool, err error) {
	permit, err = s.acquire(ctx, label, false)
	ok, err = tried(ctx, err)
	return permit, ok, err
}

func (s *Semaphore) acquire(ctx context.Context, label string, blocks bool) (*Permit, error) {
	ask := func(label string, ttl *durationpb.Duration, how policy) (*pb.AcquireResponse, error) {
		return s.client.semaphores.Acquire(ctx, &pb.AcquireRequest{Name: s.name, Label: label, Ttl: ttl}, how)
	}
	l, granted, err := take(ctx, s.handle, label, blocks, ask)
	if err != nil {
		return nil, err
	}
	// The grant crossed the cancellation, which wins, as in package x/sync/semaphore.
	if errors.Is(ctx.Err(), context.Canceled) {
		_ = l.finish("") // If this fails, the lease runs out.
		return nil, common.ContextError(ctx, s.name)
	}
	return &Permit{l, int(granted.Slot), granted.Token}, nil
}

// A Permit is one slot of a Semaphore, held under a lease. If that is lost, another may get the slot.
type Permit struct {
	*lease
	slot  int
	token uint64
}

// Slot is from 0 to one less than the semaphore's slots. No two holders have the same.
func (p *Permit) Slot() int { return p.slot }

// Token is greater than that of every earlier permit of this semaphore. A holder that was stopped learns only later
// that its lease is lost, so a resource that must never have two users should refuse a smaller token than it has seen.
func (p *Permit) Token() uint64 { return p.token }

// Release gives the slot back, or returns ErrLeaseExpired if it was lost first. Later calls do nothing.
func (p *Permit) Release() error { return p.finish("") }
