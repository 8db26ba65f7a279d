package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"convene/internal/common"
)

// A transport is what the generated clients send their calls through. It gives each a request id, repeats it until
// a daemon answers, and turns the answer into our errors.
type transport struct {
	daemons  []*connection
	current  atomic.Int32 // The index of the daemon to try next.
	retryFor time.Duration
	suspends *suspendDetector
	stores   stores

	open   context.Context // Ends when the client is closed.
	cancel context.CancelFunc
}

func newTransport(config Config) (*transport, error) {
	addresses, err := parseAddresses(config.Address)
	if err != nil {
		return nil, err
	}
	t := &transport{retryFor: config.RetryFor}
	t.open, t.cancel = context.WithCancel(context.Background())
	for _, to := range addresses {
		daemon, err := connect(to, config)
		if err != nil {
			t.close()
			return nil, err
		}
		t.daemons = append(t.daemons, daemon)
	}
	t.suspends = startSuspendDetector(t.open)
	return t, nil
}

func (t *transport) close() {
	t.cancel()
	for _, daemon := range t.daemons {
		daemon.Close()
	}
}

// A policy is a call option that says how the transport treats the call.
type policy struct {
	grpc.EmptyCallOption
	subject  string        // The object's name, for a request that has none.
	patience time.Duration // Used if longer than Config.RetryFor.
	once     bool          // Make one attempt, which the context alone bounds.
	blocks   bool          // The request has a timeout, which is set from the context. Otherwise that is zero.
	// The context may end while the call takes effect. A brief repeat, which does not wait, finds that out.
	settles bool
	// Runs when the headers of the answer have come, or the call has failed.
	onHeaders func()
}

// A call is one request on its way.
type call struct {
	policy
	method         string
	request, reply proto.Message
	hasID          bool
	everSent       bool
}

func (c *call) field(name protoreflect.Name) protoreflect.FieldDescriptor {
	return c.request.ProtoReflect().Descriptor().Fields().ByName(name)
}

func (c *call) asksForLease() bool { return c.field("ttl") != nil }

// setDuration does nothing to a request that has no such field.
func (c *call) setDuration(name protoreflect.Name, value time.Duration) {
	if field := c.field(name); field != nil {
		c.request.ProtoReflect().Set(field, protoreflect.ValueOfMessage(durationpb.New(value).ProtoReflect()))
	}
}

func (c *call) send(ctx context.Context, daemon *connection, option grpc.CallOption) error {
	if c.onHeaders == nil {
		return daemon.Invoke(ctx, c.method, c.request, c.reply, option)
	}
	stream, err := daemon.NewStream(ctx, &grpc.StreamDesc{}, c.method, option)
	if err != nil {
		return err
	}
	// RecvMsg reports what goes wrong in these two.
	_ = stream.SendMsg(c.request)
	_, _ = stream.Header()
	c.onHeaders()
	return stream.RecvMsg(c.reply)
}

// NewStream is never called, since the API has no streams.
func (t *transport) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.New("convene has no streaming calls")
}

// Invoke makes a call.
func (t *transport) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	c := &call{method: method, request: request.(proto.Message), reply: reply.(proto.Message)}
	if len(options) > 0 {
		c.policy, _ = options[len(options)-1].(policy)
	}
	if named, ok := request.(interface{ GetName() string }); ok {
		c.subject = named.GetName()
	}
	if err := common.RequireContext(ctx, c.subject); err != nil {
		return err
	}
	if field := c.field("request_id"); field != nil {
		c.request.ProtoReflect().Set(field, protoreflect.ValueOfString(uuid.NewString()))
		c.hasID = true
	}
	// gRPC would report this as it does a broken stream, and the call would be repeated.
	if _, err := proto.Marshal(c.request); err != nil {
		return common.Errorf(ErrInvalidArgument, c.subject, "a name is not UTF-8; give one that is")
	}
	err := t.repeat(ctx, c)
	cutShort := errors.Is(err, ErrCancelled) || errors.Is(err, ErrUnavailable) && ctx.Err() != nil && !c.blocks
	if c.settles && cutShort && (c.everSent || !c.asksForLease()) {
		last, cancel := context.WithTimeout(withoutCancel{ctx}, timeoutGrace)
		defer cancel()
		if c.blocks, c.once = false, !c.everSent; t.repeat(last, c) == nil {
			return nil
		}
	}
	return err
}

// A result is how one attempt ended.
type result struct {
	status *status.Status
	daemon *connection
	sent   bool // There was a connection to send it on.
}

func (t *transport) attempt(ctx context.Context, c *call) result {
	if c.field("process_age") != nil {
		if age, err := ageFor(c.subject); err == nil {
			c.setDuration("process_age", age)
		}
	}
	c.setDuration("timeout", 0)
	cancel := func() {}
	if c.blocks {
		c.setDuration("timeout", common.TimeLeft(ctx))
		ctx, cancel = withGrace(ctx)
	} else if !c.once {
		ctx, cancel = context.WithTimeout(ctx, attemptLimit)
	}
	defer cancel()

	wasCurrent := t.current.Load()
	index, failure := t.stores.choose(ctx, t.daemons, int(wasCurrent))
	r := result{daemon: t.daemons[index], status: failure}
	if failure == nil {
		var reached peer.Peer
		ctx = metadata.AppendToOutgoingContext(ctx, "convene-status-bytes", fmt.Sprint(statusBytes))
		r.status = status.Convert(c.send(ctx, r.daemon, grpc.Peer(&reached)))
		r.sent = reached.Addr != nil
	}
	if !isAnswer(r.status) && !errors.Is(ctx.Err(), context.Canceled) {
		index = (index + 1) % len(t.daemons)
	}
	t.current.CompareAndSwap(wasCurrent, int32(index))
	return r
}

// withGrace moves ctx's deadline a little later, so that the daemon's own timeout can say who is missing.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	left := common.TimeLeft(ctx)
	if left > Forever-timeoutGrace {
		return context.WithCancel(ctx)
	}
	later, cancel := context.WithTimeout(withoutCancel{ctx}, left+timeoutGrace)
	go func() {
		select {
		case <-later.Done():
		case <-ctx.Done():
			if !common.TimedOut(ctx) {
				cancel()
			}
		}
	}()
	return later, cancel
}

// withoutCancel has only the values of its context.
type withoutCancel struct{ context.Context }

func (withoutCancel) Deadline() (time.Time, bool) { return time.Time{}, false }
func (withoutCancel) Done() <-chan struct{}       { return nil }
func (withoutCancel) Err() error                  { return nil }

// An outage is a run of attempts that no daemon has answered.
type outage struct {
	since    time.Time
	failures int
	backoff  common.Backoff
}

func (t *transport) repeat(ctx context.Context, c *call) error {
	patience := t.retryFor
	if c.patience > patience {
		patience = c.patience
	}
	current := outage{since: bootTime()}
	remembered := current.since // A daemon knows the request id for maxRetry from this time.
	lateFailures := 0           // Since the context's deadline.
	for {
		began := bootTime()
		r := t.attempt(ctx, c)
		if isAnswer(r.status) {
			return errorFromWire(r.status, c.subject)
		}
		c.everSent = c.everSent || r.sent

		// A blocked call that was being served starts afresh. But a daemon that keeps saying that it cannot serve
		// is no better than none, even if it is slow to say so.
		lasted := bootTime().Sub(began)
		broke := codeOf(r.status) == 0 && lasted >= settledConnection
		if c.blocks && r.sent && (broke || lasted >= linkCheckTime && lasted >= patience) {
			current = outage{since: bootTime()}
			remembered = t.suspends.lastSureOfLink(began, current.since)
		}
		if err := r.daemon.address.checkPermission(); err != nil && len(t.daemons) == 1 {
			return err
		}
		if current.failures++; current.failures > len(t.daemons) && !c.once {
			common.Sleep(ctx, current.backoff.Next())
		}

		if ctx.Err() != nil {
			lateFailures++
		}

		// The clock is read after the pause, in which the process may have been stopped.
		switch {
		case t.open.Err() != nil:
			return common.Errorf(ErrUnavailable, c.subject, "the client is closed; use a new one")
		case errors.Is(ctx.Err(), context.Canceled):
			return common.ContextError(ctx, c.subject)
		case ctx.Err() != nil && (!c.blocks || lateFailures >= len(t.daemons)):
			code := ErrTimedOut
			if c.asksForLease() || c.field("value") != nil {
				code = ErrUnavailable // Only a daemon can say that no lease was taken, or that no value was stored.
			}
			return common.Errorf(code, c.subject, "the deadline passed, and %s", t.describe(r, c.everSent))
		case c.once || current.failures >= len(t.daemons) && bootTime().Sub(current.since) >= patience:
			return common.Errorf(ErrUnavailable, c.subject, "%s", t.describe(r, c.everSent))
		case c.hasID && bootTime().Sub(remembered) >= maxRetry:
			return common.Errorf(ErrUnavailable, c.subject, "this process was stopped or cut off for too long to "+
				"resume its call, and may have missed its end; check the status")
		}
	}
}

func (t *transport) describe(last result, everSent bool) string {
	addresses := common.Map(t.daemons, func(daemon *connection) string { return daemon.address.text })
	where := printable(strings.Join(addresses, ", ") + " (" + last.status.Message() + "); ")
	if !everSent {
		return "no daemon can be reached at " + where + last.daemon.cureFor(last.status.Message())
	}
	return "the request was sent, but no daemon settled it at " + where +
		"a change may have taken effect, so look at the status before you repeat one"
}
