// Package headroom has the garbage collector run less often on a small heap. A program imports it for that effect alone.
//
// Go initializes it ahead of the large libraries, since it imports next to nothing. Those allocate about 10 MiB as they are
// initialized, and collecting during that would take a third of each command's start.
package headroom

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/toolgate/toolgate/internal/budget"
)

const minHeadroom = 32 << 20

// headroom is never touched, so it takes no memory itself. The collector counts it as live, and so lets that much more
// garbage gather before it runs: on a small heap, it would otherwise take a fifth of each call.
var headroom []byte //nolint:unused // it only has to stay reachable

// init leaves a collector alone that the operator has tuned.
func init() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		headroom = make([]byte, minHeadroom)
		tuneAfterCollection(100)
	}
}

// tuneAfterCollection sets the collector's percentage anew after each collection. It is given the one in force.
func tuneAfterCollection(percent int) {
	runtime.AddCleanup(new(*byte), func(old int) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		next := gcPercent(int64(live[0].Value.Uint64()), budget.Held())
		if next != old {
			debug.SetGCPercent(next)
		}
		tuneAfterCollection(next)
	}, percent)
}

// gcPercent is Go's default of 100, but large messages earn little headroom: they are cheap to mark, and would double in size.
// While it is worked on, a message keeps up to three times its bytes alive.
func gcPercent(live, messages int64) int {
	live = max(live, minHeadroom)
	return int(100 * max(live-3*messages, live/4, minHeadroom) / live)
}
