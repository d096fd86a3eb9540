// This file knows how long the admin port has been unused, for a server that ends when idle.

package server

import (
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/internal/front/console"
)

// consoleTime is how long the console counts as open after a request. A link works for that long, and an open page asks once a minute.
const consoleTime = 10 * time.Minute

// An adminUse holds when the admin API and the console were last asked, in nanoseconds since 1970.
// A command that runs for long needs neither, since it holds the data directory's KeepAlive.
type adminUse struct{ api, console atomic.Int64 }

func (u *adminUse) record(r *http.Request) {
	switch path := r.URL.Path; {
	case path == "/admin/console" || strings.HasPrefix(path, console.Path):
		u.console.Store(time.Now().UnixNano())
	case path != "/metrics":
		u.recordAPI()
	}
}

func (u *adminUse) recordAPI() { u.api.Store(time.Now().UnixNano()) }

func (u *adminUse) idleFor() time.Duration {
	return min(time.Since(time.Unix(0, u.api.Load())), time.Since(time.Unix(0, u.console.Load()))-consoleTime)
}
