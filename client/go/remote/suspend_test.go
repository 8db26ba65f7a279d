package remote

import (
	"testing"
	"time"

	"convene/internal/testkit"
)

func TestAfterAStopALinkIsInDoubtUntilItHasBeenChecked(t *testing.T) {
	start := time.Now()
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	d := suspendDetector{awakeAt: start}
	run := func(from, to int) {
		for second := from; second <= to; second++ {
			d.noteAwake(at(second))
		}
	}
	run(0, 10)
	testkit.Equal(t, d.lastSureOfLink(at(0), at(10)), at(10))
	testkit.Equal(t, d.lastSureOfLink(at(0), at(100)), at(10)) // The call hears of the break before the detector runs.
	run(100, 105)
	testkit.Equal(t, d.lastSureOfLink(at(0), at(200)), at(10))    // A second stop, before any check of the link.
	testkit.Equal(t, d.lastSureOfLink(at(201), at(202)), at(202)) // This call began afterwards.
	run(202, 220)
	testkit.Equal(t, d.lastSureOfLink(at(0), at(220)), at(220))
}
