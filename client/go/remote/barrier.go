package remote

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/types/known/durationpb"

	"convene/internal/common"
	pb "convene/v1"
)

// A Barrier keeps a fixed number of parties on any hosts in step, and tells the survivors who died. A broken one
// stays broken.
type Barrier struct{ handle }

// CreateBarrier makes a barrier for 1 to 16,384 parties. With Members, parties may be 0 for their number.
func (c *Client) CreateBarrier(ctx context.Context, name string, parties int, options ...Option) (*Barrier, error) {
	return c.makeBarrier(ctx, name, parties, false, options)
}

// OpenOrCreateBarrier makes a barrier unless it exists. One for another number of parties is ErrWrongKind.
func (c *Client) OpenOrCreateBarrier(ctx context.Context, name string, parties int, options ...Option) (*Barrier, error) {
	return c.makeBarrier(ctx, name, parties, true, options)
}

// OpenBarrier opens a barrier, or returns ErrNotFound once the AppearTimeout has passed.
func (c *Client) OpenBarrier(ctx context.Context, name string, options ...Option) (*Barrier, error) {
	h, err := c.open(ctx, name, KindBarrier, options)
	if err != nil {
		return nil, err
	}
	return &Barrier{h}, nil
}

func (c *Client) makeBarrier(ctx context.Context, name string, parties int, mayExist bool, options []Option) (*Barrier, error) {
	settings, err := applyToNew(name, KindBarrier, mayExist, options)
	if err == nil {
		err = settings.CheckParties(name, parties)
	}
	if err == nil {
		err = c.requireReplacements(ctx, name, settings)
	}
	if err != nil {
		return nil, err
	}
	reply, err := c.barriers.CreateBarrier(ctx, &pb.CreateBarrierRequest{
		Name:          name,
		ExistOk:       mayExist,
		Parties:       int64(parties),
		Members:       settings.Members,
		Linger:        durationToWire(settings.Linger),
		ReplaceWithin: durationToWire(settings.ReplaceWithin),
	})
	if err == nil {
		err = checkEcho(name, settings, reply.ReplaceWithin)
	}
	if err != nil {
		return nil, err
	}
	return &Barrier{handle{c, reply.Name}}, nil
}

// Join takes the place that label names, else one without a name. If there is none, it returns ErrNothingToClaim.
// With ReplaceWithin it also takes an open place, and may first wait for its predecessor's lease to run out.
func (b *Barrier) Join(ctx context.Context, label string) (*Member, error) {
	ask := func(label string, ttl *durationpb.Duration, how policy) (*pb.JoinResponse, error) {
		return b.client.barriers.Join(ctx, &pb.JoinRequest{Name: b.name, Label: label, Ttl: ttl}, how)
	}
	l, joined, err := take(ctx, b.handle, label, true, ask)
	if err != nil {
		return nil, err
	}
	m := &Member{lease: l}
	m.phase.Store(joined.Phase)
	m.replacements.Store(joined.Replacements)
	return m, nil
}

// A Member is one party of a Barrier, held under a lease. If that is lost, the barrier is broken. One goroutine at a
// time may wait with it.
//
// Only the first call of ArriveAndDrop or Fail counts, so a deferred Fail covers every early return.
type Member struct {
	*lease
	waiting        sync.Mutex
	phase          atomic.Int64
	replacements   atomic.Int64
	mayHaveArrived bool
	leaving        sync.Once
}

// Phase is the first phase that this member has not seen complete. A replacement resumes its work there.
func (m *Member) Phase() uint64 { return uint64(m.phase.Load()) }

// Replacements tells how many places had been retaken when this member's last phase completed. It is the same for all
// members, so they can reconnect together.
func (m *Member) Replacements() uint64 { return uint64(m.replacements.Load()) }

// ArriveAndWait blocks until every party has joined and arrived, and returns the phase's number, from 0. If the
// barrier breaks first, it returns a *TaskFailedError. A phase that completed is a success for all.
//
// When the context ends, the arrival stands, and calling again waits for the same phase.
func (m *Member) ArriveAndWait(ctx context.Context) (phase uint64, err error) {
	if !m.waiting.TryLock() {
		return 0, common.Errorf(ErrInvalidArgument, m.object, "another goroutine waits with this member; use one at a time")
	}
	defer m.waiting.Unlock()
	if m.hasEnded() {
		return 0, common.Errorf(ErrNotOwner, m.object, "this member has left its barrier; join first")
	}
	// A member that was told to stop may have cut its work short. But if it arrived before that, the phase may have
	// completed, and only the daemon knows.
	if err := m.Check(); err != nil && !m.mayHaveArrived {
		return 0, err
	}
	m.mayHaveArrived = true
	how := policy{subject: m.object, blocks: true, settles: true}
	reply, err := m.client.barriers.Arrive(ctx, &pb.ArriveRequest{Lease: m.id, Phase: m.phase.Load()}, how)
	if err != nil {
		return 0, err
	}
	m.mayHaveArrived = false
	m.replacements.Store(reply.Replacements)
	return uint64(m.phase.Add(1) - 1), nil
}

// ArriveAndDrop arrives, and leaves without breaking the barrier. Later phases have one party fewer. It does not wait
// for the others.
func (m *Member) ArriveAndDrop() error {
	defer m.noteLeaving()
	return m.end(func(ctx context.Context, how policy) error {
		_, err := m.client.barriers.ArriveAndDrop(ctx, &pb.ArriveAndDropRequest{Lease: m.id}, how)
		return err
	})
}

// Fail leaves, and breaks the barrier with a reason for the others.
func (m *Member) Fail(reason string) error {
	defer m.noteLeaving()
	return m.fail(reason)
}

func (m *Member) noteLeaving() { m.leaving.Do(func() { noteLeaving(m.object) }) }
