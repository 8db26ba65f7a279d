package remote

import (
	"context"
	"sync"
	"time"

	"convene/internal/common"
	pb "convene/v1"
)

// A renewer renews all leases of a client together, three times per TTL. Each lease has its own timer for running
// out, so a renewal that hangs delays no bad news.
type renewer struct {
	client *Client
	mutex  sync.Mutex // Taken after a lease's own.
	leases map[string]*lease
}

func startRenewer(c *Client) *renewer {
	r := &renewer{client: c, leases: map[string]*lease{}}
	go r.run(c.transport.open)
	return r
}

func (r *renewer) add(l *lease) {
	r.mutex.Lock()
	r.leases[l.id] = l
	r.mutex.Unlock()
	if r.client.transport.open.Err() != nil {
		r.loseAll()
	} else if l.Check() != nil {
		r.remove(l)
	}
}

func (r *renewer) remove(l *lease) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.leases, l.id)
}

func (r *renewer) all() []*lease {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	all := make([]*lease, 0, len(r.leases))
	for _, l := range r.leases {
		all = append(all, l)
	}
	return all
}

func (r *renewer) loseAll() {
	for _, l := range r.all() {
		l.holdUntil(time.Time{})
	}
}

func (r *renewer) run(ctx context.Context) {
	for ctx.Err() == nil {
		next := bootTime().Add(r.client.ttl / 3)
		if !r.renewAll(ctx) {
			next = bootTime().Add(renewPause)
		}
		// Timers stand still while the host is suspended, so this is how late a holder may hear of a loss then.
		const longestSleep = 500 * time.Millisecond
		for ctx.Err() == nil && next.Sub(bootTime()) > longestSleep {
			common.Sleep(ctx, longestSleep)
		}
		common.Sleep(ctx, next.Sub(bootTime()))
	}
}

// renewAll stops at the first batch that no daemon answers.
func (r *renewer) renewAll(ctx context.Context) bool {
	rest := r.all()
	for _, l := range rest {
		_ = l.Check()
	}
	for ; len(rest) > maxLeasesPerRenew; rest = rest[maxLeasesPerRenew:] {
		if !r.renew(ctx, rest[:maxLeasesPerRenew]) {
			return false
		}
	}
	return len(rest) == 0 || r.renew(ctx, rest)
}

// renew reports whether a daemon answered.
func (r *renewer) renew(ctx context.Context, batch []*lease) bool {
	// A silent daemon may not use up the time for another.
	limit := attemptLimit
	if quarter := r.client.ttl / 4; len(r.client.transport.daemons) > 1 && quarter < limit {
		limit = quarter
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	request := &pb.RenewRequest{Leases: common.Map(batch, func(l *lease) string { return l.id })}
	sent := bootTime()
	reply, err := r.client.groups.Renew(ctx, request, policy{once: true})
	if err != nil {
		return false
	}
	expired := map[string]bool{}
	for _, id := range reply.Expired {
		expired[id] = true
	}
	for _, l := range batch {
		if expired[l.id] {
			l.holdUntil(time.Time{})
		} else {
			l.holdUntil(sent.Add(l.ttl))
		}
	}
	return true
}
