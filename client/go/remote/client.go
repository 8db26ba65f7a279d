// Package remote uses groups, barriers, semaphores, values and Conds on another host, through the daemon convened. It is pure Go.
//
// Its types have the verbs and errors of the package convene, and share their objects with local programs in any
// language. A task, a member or a permit is held under a lease, which the Client renews. If the process dies, or is
// cut off for the length of the lease, the lease is lost, and waiters are told its label and address.
//
// A call whose connection breaks is repeated, and takes effect once. If no daemon answers for Config.RetryFor it
// returns ErrUnavailable, and then it may or may not have taken effect. The same holds if its context ends first.
//
// A handle is only a name. It needs no closing, and does not keep its object alive, though calls, blocked waits and
// leases do. Everything here but a Member is safe for concurrent use.
package remote

import (
	"context"
	"crypto/tls"
	"time"

	"convene/internal/common"
	pb "convene/v1"
)

// A Config says how to reach the daemon. The zero value reaches the one of this user, or $CONVENE_SERVER.
type Config struct {
	// Address is HOST:PORT, the path of a daemon's socket or directory, or a comma-separated list of daemons that
	// serve the same objects, to fail over between. Empty means $CONVENE_SERVER, else the socket in $CONVENE_DIR
	// or /dev/shm/convene-UID.
	Address string
	// HOST:PORT needs one of these three. With none, the files are $CONVENE_TLS_CERT, $CONVENE_TLS_KEY and
	// $CONVENE_TLS_CA. A unix socket uses none of this.
	TLSFiles TLSFiles
	TLS      *tls.Config
	Insecure bool
	// TTL says how long after this process falls silent its leases are lost: at most 24 hours. Zero means 10 seconds.
	TTL time.Duration
	// RetryFor says how long a call keeps trying while no daemon answers: at most 45 seconds, or NoRetry. Zero means
	// 10 seconds.
	RetryFor time.Duration
	// If the connection is closed, as when this process is killed, and it has not come back within ReconnectWithin,
	// its tasks and members are lost at once. Zero leaves them their whole TTL.
	ReconnectWithin time.Duration
}

// NoRetry as Config.RetryFor tries each daemon once.
const NoRetry time.Duration = -1

// A Client holds the connections to the daemons, and renews its leases. One is enough for a process.
type Client struct {
	ttl             time.Duration
	reconnectWithin time.Duration
	transport       *transport
	renewer         *renewer

	groups     pb.WaitGroupServiceClient
	barriers   pb.BarrierServiceClient
	semaphores pb.SemaphoreServiceClient
	values     pb.ValueServiceClient
	objects    pb.ObjectServiceClient
}

// NewClient checks the configuration. The first call connects.
func NewClient(config Config) (*Client, error) {
	if config.TTL == 0 {
		config.TTL = defaultTTL
	}
	if config.RetryFor == 0 {
		config.RetryFor = defaultRetry
	}
	if config.TTL < time.Millisecond || config.TTL > maxTTL {
		return nil, common.Errorf(ErrInvalidArgument, "", "the TTL cannot be %v; give 1ms to 24h", config.TTL)
	}
	if config.RetryFor < NoRetry || config.RetryFor > maxRetry {
		return nil, common.Errorf(ErrInvalidArgument, "", "RetryFor cannot be %v; give at most 45s", config.RetryFor)
	}
	if config.ReconnectWithin < 0 {
		return nil, common.Errorf(ErrInvalidArgument, "", "ReconnectWithin cannot be %v; give zero or more", config.ReconnectWithin)
	}
	t, err := newTransport(config)
	if err != nil {
		return nil, err
	}
	c := &Client{
		ttl:             config.TTL,
		reconnectWithin: config.ReconnectWithin,
		transport:       t,
		groups:          pb.NewWaitGroupServiceClient(t),
		barriers:        pb.NewBarrierServiceClient(t),
		semaphores:      pb.NewSemaphoreServiceClient(t),
		values:          pb.NewValueServiceClient(t),
		objects:         pb.NewObjectServiceClient(t),
	}
	c.renewer = startRenewer(c)
	return c, nil
}

// Close ends the calls under way. Leases that are still held count as lost here at once, and run out at the daemon.
// The error is always nil.
func (c *Client) Close() error {
	c.transport.close()
	c.renewer.loseAll()
	return nil
}

// StatusOf looks at an object of any kind. Looking does not prolong its life.
func (c *Client) StatusOf(ctx context.Context, name string) (Status, error) {
	object, err := c.objects.GetObject(ctx, &pb.GetObjectRequest{Name: name})
	if err != nil {
		return Status{}, err
	}
	return statusFromWire(object), nil
}

// List returns the status of every living object, sorted by name.
func (c *Client) List(ctx context.Context) ([]Status, error) {
	var all []Status
	for request := (&pb.ListObjectsRequest{PageSize: 1000}); ; {
		page, err := c.objects.ListObjects(ctx, request)
		if err != nil {
			return nil, err
		}
		all = append(all, common.Map(page.Objects, statusFromWire)...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return all, nil
		}
	}
}

// Remove ends an object of any kind at once. Its waiters get ErrRemoved, and its leases are lost.
func (c *Client) Remove(ctx context.Context, name string) error {
	_, err := c.objects.RemoveObject(ctx, &pb.RemoveObjectRequest{Name: name})
	return err
}

// A handle is what all kinds have in common.
type handle struct {
	client *Client
	name   string
}

// Name returns the object's name.
func (h handle) Name() string { return h.name }

// Status tells who holds and who waits.
func (h handle) Status(ctx context.Context) (Status, error) { return h.client.StatusOf(ctx, h.name) }

func (h handle) resize(ctx context.Context, kind Kind, size int) error {
	_, err := h.client.objects.Resize(ctx, &pb.ResizeRequest{Name: h.name, Kind: pb.Kind(kind), Size: int64(size)})
	return err
}

// open waits for the name, and checks the object's kind and the options that were given.
func (c *Client) open(ctx context.Context, name string, kind Kind, options []Option) (handle, error) {
	settings, err := apply(name, kind, options)
	if err != nil {
		return handle{}, err
	}
	return handle{c, name}, common.AwaitName(ctx, name, settings.AppearTimeout, func() error {
		if kind == KindWaitGroup && settings.Limit == nil && settings.ReplaceWithin == nil {
			// Adding nothing checks the kind, counts as a use, and is cheaper than a status.
			_, err := c.groups.Add(ctx, &pb.AddRequest{Name: name})
			return err
		}
		found, err := c.StatusOf(ctx, name)
		const cure = "open it as what it is, or use another name"
		switch {
		case err != nil:
			return err
		case found.Kind != kind:
			return common.Errorf(ErrWrongKind, name, "it is a %v, not a %v; %s", found.Kind, kind, cure)
		case settings.Limit != nil && found.Size != *settings.Limit:
			return common.Errorf(ErrWrongKind, name, "its limit is %d, not %d; %s", found.Size, *settings.Limit, cure)
		case settings.ReplaceWithin != nil && found.ReplaceWithin != *settings.ReplaceWithin:
			return common.Errorf(ErrWrongKind, name, "it replaces within %v, not %v; %s",
				found.ReplaceWithin, *settings.ReplaceWithin, cure)
		}
		return nil
	})
}
