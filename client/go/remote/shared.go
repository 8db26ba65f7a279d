package remote

import (
	"context"
	"unsafe"

	"convene/internal/common"
	pb "convene/v1"
)

// A Shared is a value that local programs use under its lock. A remote caller never holds that lock, and waits while
// a local one does.
//
// T is made of numbers, booleans, arrays and structs, up to 1 MiB. Opening a value that has another size or alignment
// is ErrWrongKind.
type Shared[T any] struct{ handle }

// CreateShared makes a shared value. The initial value is there before the name appears.
func CreateShared[T any](ctx context.Context, c *Client, name string, initial T, options ...Option) (*Shared[T], error) {
	return makeShared(ctx, c, name, &initial, false, options)
}

// OpenOrCreateShared makes a shared value unless it exists. Without a Linger, it stays until it is removed.
func OpenOrCreateShared[T any](ctx context.Context, c *Client, name string, initial T, options ...Option) (*Shared[T], error) {
	return makeShared(ctx, c, name, &initial, true, options)
}

// OpenShared opens a shared value, or returns ErrNotFound once the AppearTimeout has passed.
func OpenShared[T any](ctx context.Context, c *Client, name string, options ...Option) (*Shared[T], error) {
	settings, err := apply(name, KindShared, options)
	if err == nil {
		err = common.CheckValue[T](name)
	}
	if err != nil {
		return nil, err
	}
	s := &Shared[T]{handle{c, name}}
	err = common.AwaitName(ctx, name, settings.AppearTimeout, func() error {
		_, _, err := s.fetch(ctx, 0, policy{})
		_, err = tried(ctx, err) // A read checks the layout, also if it finds the lock held.
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func makeShared[T any](ctx context.Context, c *Client, name string, initial *T, mayExist bool, options []Option) (*Shared[T], error) {
	settings, err := applyToNew(name, KindShared, mayExist, options)
	if err == nil {
		err = common.CheckValue[T](name)
	}
	if err != nil {
		return nil, err
	}
	reply, err := c.values.CreateShared(ctx, &pb.CreateSharedRequest{Name: name, Initial: bytesOf(initial),
		Alignment: uint32(unsafe.Alignof(*initial)), ExistOk: mayExist, Linger: durationToWire(settings.Linger)})
	if err != nil {
		return nil, err
	}
	return &Shared[T]{handle{c, reply.Name}}, nil
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func (s *Shared[T]) fetch(ctx context.Context, otherThan uint64, how policy) (value T, digest uint64, err error) {
	reply, err := s.client.values.GetValue(ctx, &pb.GetValueRequest{Name: s.name, OtherThan: otherThan,
		Size: uint32(unsafe.Sizeof(value)), Alignment: uint32(unsafe.Alignof(value))}, how)
	copy(bytesOf(&value), reply.GetValue())
	return value, reply.GetDigest(), err
}

// Load returns the last commit.
func (s *Shared[T]) Load(ctx context.Context) (T, error) {
	return s.Wait(ctx, func(T) bool { return true })
}

// Update commits what change makes of the value, and returns that. It calls change again after a conflict, and stores
// nothing if that returns an error. After ErrUnavailable or ErrCancelled, the update may have taken effect.
func (s *Shared[T]) Update(ctx context.Context, change func(value *T) error) (none T, err error) {
	if err := common.RequireFunction(change != nil, s.name); err != nil {
		return none, err
	}
	for {
		value, digest, err := s.fetch(ctx, 0, policy{blocks: true})
		if err == nil {
			err = change(&value)
		}
		if err != nil {
			return none, err
		}
		request := &pb.SetValueRequest{Name: s.name, Value: bytesOf(&value), Expected: digest}
		switch reply, err := s.client.values.SetValue(ctx, request, policy{settles: true}); {
		case err != nil:
			return none, err
		case reply.Stored:
			return value, nil
		case ctx.Err() != nil:
			return none, common.ContextError(ctx, s.name)
		}
	}
}

// Wait returns the first value that ready accepts. It needs no signal. It may miss values that are soon replaced, but
// never the last.
func (s *Shared[T]) Wait(ctx context.Context, ready func(value T) bool) (none T, err error) {
	if err := common.RequireFunction(ready != nil, s.name); err != nil {
		return none, err
	}
	for seen := uint64(0); ; {
		value, digest, err := s.fetch(ctx, seen, policy{blocks: true})
		if err != nil || ready(value) {
			return value, err
		}
		if seen = digest; ctx.Err() != nil {
			return none, common.ContextError(ctx, s.name)
		}
	}
}
