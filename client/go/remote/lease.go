package remote

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"convene/internal/common"
	pb "convene/v1"
)

// A lease is what a task, a member and a permit have in common.
type lease struct {
	client *Client
	object string
	id     string
	ttl    time.Duration // As granted.
	lost   chan struct{}
	detach func() // Ends its call of Attach, if it has one.

	mutex  sync.Mutex
	state  leaseState
	until  time.Time // Counted from when a request was sent, so the daemon's own end is no sooner.
	expiry *time.Timer
}

type leaseState int

const (
	leaseHeld  leaseState = iota
	leaseLost             // Its holder has yet to hear of that from Done or the like.
	leaseEnded            // By its holder, who may still be telling the daemon.
)

// A grant is the answer to a request for a lease.
type grant interface {
	GetLease() string
	GetTtl() *durationpb.Duration
}

// A request asks for a lease with that label and ttl.
type request[G grant] func(label string, ttl *durationpb.Duration, how policy) (G, error)

// take gets a lease, and has it renewed. It takes none once ctx has ended.
func take[G grant](ctx context.Context, h handle, label string, blocks bool, ask request[G]) (l *lease, granted G, err error) {
	if err := common.ContextError(ctx, h.name); err != nil {
		return nil, granted, err
	}
	c, sent := h.client, bootTime()
	if granted, err = ask(common.Text(label), durationpb.New(c.ttl), policy{blocks: blocks, settles: true}); err != nil {
		return nil, granted, err
	}
	l = &lease{client: c, object: h.name, id: granted.GetLease(), ttl: granted.GetTtl().AsDuration(), lost: make(chan struct{})}
	// After a slow answer, nobody knows how much of the lease is left. A renewal tells, unless it is slow too.
	for tries := 0; bootTime().Sub(sent) > l.ttl/6 && tries < 3; tries++ {
		sent = bootTime()
		reply, err := c.groups.Renew(withoutCancel{ctx}, &pb.RenewRequest{Leases: []string{l.id}}, policy{subject: h.name})
		if err != nil {
			return nil, granted, err
		}
		if len(reply.Expired) > 0 {
			return nil, granted, l.lostError()
		}
	}
	l.detach = func() {}
	if _, isPermit := any(granted).(*pb.AcquireResponse); c.reconnectWithin > 0 && !isPermit {
		defer l.attach()
	}
	l.mutex.Lock()
	l.until = sent.Add(l.ttl)
	l.expiry = time.AfterFunc(l.until.Sub(bootTime()), func() { _ = l.Check() })
	l.mutex.Unlock()
	c.renewer.add(l)
	return l, granted, nil
}

// attach returns once the lease is attached. Otherwise a holder that dies as soon as it begins would be missed only at
// the end of its TTL.
func (l *lease) attach() {
	settled, settle := context.WithTimeout(context.Background(), timeoutGrace)
	var held context.Context
	held, l.detach = l.untilLost(l.client.transport.open)
	go l.stayAttached(held, settle)
	<-settled.Done()
}

// stayAttached keeps a call of Attach open until ctx ends. After a refusal, the lease lasts its TTL.
func (l *lease) stayAttached(ctx context.Context, settle func()) {
	defer settle()
	request := &pb.AttachRequest{Lease: l.id, ReconnectWithin: durationpb.New(l.client.reconnectWithin)}
	for ctx.Err() == nil {
		request.Attempt++
		began := time.Now()
		_, err := l.client.groups.Attach(ctx, request, policy{once: true, onHeaders: settle})
		if errors.Is(err, ErrLeaseExpired) {
			l.holdUntil(time.Time{})
		}
		if !errors.Is(err, ErrUnavailable) {
			return
		}
		common.Sleep(ctx, renewPause-time.Since(began))
	}
}

// Lost is closed when the lease is lost: the daemon said so, or has confirmed nothing for a whole TTL by this
// process's own clock. The holder should then stop working. It is never closed for a lease that was ended in time.
func (l *lease) Lost() <-chan struct{} { return l.lost }

// untilLost returns a context that also ends when the lease is lost.
func (l *lease) untilLost(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	go func() {
		select {
		case <-l.lost:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// Check returns ErrLeaseExpired once the lease is lost. It does not call the daemon.
func (l *lease) Check() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.loseIfOverdue()
	select {
	case <-l.lost:
		return l.lostError()
	default:
		return nil
	}
}

func (l *lease) lostError() error {
	return common.Errorf(ErrLeaseExpired, l.object,
		"the lease was lost, so the others count its holder as dead; start again, or use a longer TTL")
}

// loseIfOverdue needs the mutex. It reads the clock, since the timer is late after a stop or a suspension.
func (l *lease) loseIfOverdue() {
	if l.state == leaseHeld && !bootTime().Before(l.until) {
		l.state = leaseLost
		l.expiry.Stop()
		l.client.renewer.remove(l)
		close(l.lost)
	}
}

// holdUntil moves the lease's end. A lease that has already run out stays lost.
func (l *lease) holdUntil(until time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.loseIfOverdue(); l.state == leaseHeld {
		l.until = until
		l.expiry.Reset(until.Sub(bootTime()))
		l.loseIfOverdue()
	}
}

func (l *lease) hasEnded() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.state == leaseEnded
}

// end tells the daemon, once, that the lease is over. It takes no context, since one that has ended would turn
// finished work into a death.
func (l *lease) end(tell func(ctx context.Context, how policy) error) error {
	l.mutex.Lock()
	l.loseIfOverdue()
	before := l.state
	l.state = leaseEnded
	l.expiry.Stop()
	l.mutex.Unlock()
	switch before {
	case leaseEnded:
		return nil
	case leaseLost:
		// A holder that was told to stop may have cut its work short, even if the daemon still has its lease.
		return l.lostError()
	}

	defer l.detach()
	defer l.client.renewer.remove(l)
	began := bootTime()
	// An outage shorter than the lease is not a death, whatever RetryFor says.
	err := tell(context.Background(), policy{subject: l.object, patience: l.ttl})
	if errors.Is(err, ErrLeaseExpired) && bootTime().Sub(began) > receiptLife {
		return common.Errorf(ErrUnavailable, l.object, "no daemon answered for over 60 s, and the lease has ended "+
			"since, so ending it may have taken effect; see the status")
	}
	return err
}

// finish ends the lease, as a failure unless the reason is empty.
func (l *lease) finish(reason string) error {
	return l.end(func(ctx context.Context, how policy) error {
		_, err := l.client.groups.Finish(ctx, &pb.FinishRequest{Lease: l.id, Error: reason}, how)
		return err
	})
}

func (l *lease) fail(reason string) error {
	if reason == "" {
		reason = "no reason was given"
	}
	return l.finish(common.Text(reason))
}
