package convene

// #include <convene/convene.h>
import "C"

import (
	"sync/atomic"
	"time"
)

// A wait that ends within microseconds is far cheaper inside C, which spins, than in the poller. But it holds a
// thread, so only one goroutine of the process does that at a time, and only for this long.
var briefly = quietWaitOptions(50 * time.Microsecond)

const longestRest = 256

var briefWaits struct {
	taken atomic.Bool
	// After a brief wait in vain, this many are left out, of which restLeft remain. Guarded by taken.
	rest, restLeft int
}

// waitBriefly calls function with options that wait briefly if it is this goroutine's turn, and else only try.
func waitBriefly(function func(how *C.convene_wait_options) C.int) C.int {
	if briefWaits.taken.Swap(true) {
		return function(onlyTry)
	}
	defer briefWaits.taken.Store(false)
	if briefWaits.restLeft > 0 {
		briefWaits.restLeft--
		return function(onlyTry)
	}
	code := function(briefly)
	if code != C.CONVENE_E_TIMED_OUT {
		briefWaits.rest = 0
		return code
	}
	briefWaits.restLeft = briefWaits.rest
	if briefWaits.rest < longestRest {
		briefWaits.rest = 2*briefWaits.rest + 1
	}
	return code
}
