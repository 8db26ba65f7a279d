package remote

import (
	"context"
	"sync"
	"time"

	"convene/internal/common"
)

// A suspendDetector notices that this process was stopped, or its host suspended. A connection may have broken at any
// time meanwhile, and a daemon forgets a request id a minute after that. A later repeat would be taken for a new call,
// and a wait could miss the end of its round.
type suspendDetector struct {
	mutex                sync.Mutex
	awakeAt              time.Time
	stoppedAt, resumedAt time.Time // Of the latest stop, or of several in close succession.
}

func startSuspendDetector(ctx context.Context) *suspendDetector {
	d := &suspendDetector{awakeAt: bootTime()}
	go func() {
		for ; ctx.Err() == nil; common.Sleep(ctx, time.Second) {
			d.noteAwake(bootTime())
		}
	}()
	return d
}

func (d *suspendDetector) noteAwake(now time.Time) (stoppedAt, resumedAt time.Time) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if now.Sub(d.awakeAt) > stopGap {
		if d.awakeAt.Sub(d.resumedAt) > linkCheckTime {
			d.stoppedAt = d.awakeAt
		}
		d.resumedAt = now
	}
	if now.After(d.awakeAt) {
		d.awakeAt = now
	}
	return d.stoppedAt, d.resumedAt
}

// lastSureOfLink is for a call that was blocked from began until it broke, now. It returns the last time at which a
// broken link would have been noticed within linkCheckTime.
func (d *suspendDetector) lastSureOfLink(began, now time.Time) time.Time {
	stoppedAt, resumedAt := d.noteAwake(now)
	if resumedAt.After(began) && now.Sub(resumedAt) <= linkCheckTime {
		return stoppedAt
	}
	return now
}
