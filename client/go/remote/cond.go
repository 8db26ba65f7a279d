package remote

import (
	"context"

	pb "convene/v1"
)

// A Cond wakes local and remote waiters, who stand in one line.
type Cond struct{ handle }

// CreateCond makes a Cond.
func (c *Client) CreateCond(ctx context.Context, name string, options ...Option) (*Cond, error) {
	return c.makeCond(ctx, name, false, options)
}

// OpenOrCreateCond makes a Cond unless it exists. Without a Linger, it stays until it is removed.
func (c *Client) OpenOrCreateCond(ctx context.Context, name string, options ...Option) (*Cond, error) {
	return c.makeCond(ctx, name, true, options)
}

// OpenCond opens a Cond, or returns ErrNotFound once the AppearTimeout has passed.
func (c *Client) OpenCond(ctx context.Context, name string, options ...Option) (*Cond, error) {
	h, err := c.open(ctx, name, KindCond, options)
	if err != nil {
		return nil, err
	}
	return &Cond{h}, nil
}

func (c *Client) makeCond(ctx context.Context, name string, mayExist bool, options []Option) (*Cond, error) {
	settings, err := applyToNew(name, KindCond, mayExist, options)
	if err != nil {
		return nil, err
	}
	reply, err := c.values.CreateCond(ctx, &pb.CreateCondRequest{Name: name, ExistOk: mayExist, Linger: durationToWire(settings.Linger)})
	if err != nil {
		return nil, err
	}
	return &Cond{handle{c, reply.Name}}, nil
}

// Signal wakes the longest waiter, if there is one.
func (c *Cond) Signal(ctx context.Context) error {
	_, err := c.client.values.Signal(ctx, &pb.SignalRequest{Name: c.name})
	return err
}

// Broadcast wakes all who wait now.
func (c *Cond) Broadcast(ctx context.Context) error {
	_, err := c.client.values.Signal(ctx, &pb.SignalRequest{Name: c.name, All: true})
	return err
}

// Wait returns at a signal, and also if its connection breaks, since it may have missed one. It has no lock, so it
// misses a signal that comes before it reaches the daemon. To wait for a state, use Shared.Wait.
func (c *Cond) Wait(ctx context.Context) error {
	_, err := c.client.values.AwaitSignal(ctx, &pb.AwaitSignalRequest{Name: c.name}, policy{blocks: true})
	return err
}
