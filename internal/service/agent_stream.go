package service

import (
	"context"
	"errors"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/gate/obligation"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/wire"
)

// A Stream carries what belongs to no request: changes of a client's lists, and the topics that it follows (agent_feeds.go).
type Stream struct {
	StreamOptions
	activity *Activity
	ctx      context.Context
	kinds    []catalog.Kind

	// Only the watcher uses these. The catalog and the setup are those that its lists were last made from.
	catalog *catalog.Snapshot
	setup   *Setup
	stale   bool // a write may have changed its lists
	timed   bool // the next tick must make them again

	mu    sync.Mutex
	feeds map[Topic]*feed
}

// StreamOptions say what a client listens for.
type StreamOptions struct {
	Endpoint string
	// These are the lists whose changes it wants, and what it knows of them so far.
	Tools, Prompts, Resources bool
	Known                     *KnownLists
	// Notify sends a notification without blocking, and reports whether the client could take it.
	Notify func(method string, params wire.Object) bool
	// A stream that follows topics also needs its client's capabilities, and Wants, which picks among the upstreams' notifications.
	Capabilities jsontext.Value
	Wants        func(*wire.Message) bool
}

// NewStream notes the caller's lists as they are now, unless the client knows older ones. The context is the activity's.
func (activity *Activity) NewStream(ctx context.Context, r AgentRequest, o StreamOptions) *Stream {
	s := &Stream{StreamOptions: o, stale: true, activity: activity, ctx: ctx, feeds: map[Topic]*feed{}}
	if o.Tools {
		s.kinds = append(s.kinds, catalog.Tools)
	}
	if o.Prompts {
		s.kinds = append(s.kinds, catalog.Prompts)
	}
	if o.Resources {
		s.kinds = append(s.kinds, catalog.Resources, catalog.Templates)
	}
	for _, kind := range s.kinds {
		if _, known := o.Known.get(kind); !known {
			listing, _ := r.Dry().List(ctx, kind, o.Endpoint) // after an error, the next list counts as a change
			o.Known.set(kind, listing.Items)
		}
	}
	return s
}

// Watch has the stream told of changes from now on. It also ends as soon as its credential expires, or the door drains.
// Call it before [Activity.End].
func (s *Stream) Watch() {
	a := s.activity.agents
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open[s.activity.caller.Principal][s.activity] = s
	if user := s.activity.caller.User; user != "" {
		if a.actingFor[user] == nil {
			a.actingFor[user] = map[*Stream]bool{}
		}
		a.actingFor[user][s] = true
	}
	if a.streamsEnded {
		s.activity.cancel(ErrShutdown)
	}
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

var errUnreadable = errors.New("the caller may not read the resource")

// Govern returns what the caller may see of a server's own notification or request, under that server's obligations and any more.
func (r AgentRequest) Govern(ctx context.Context, server string, m *wire.Message, more *obligation.Set) (*wire.Message, error) {
	// An update may name a part of the resource that was subscribed to, which has grants of its own.
	if uri, _ := m.Params.Text("uri"); m.Method == wire.ResourceUpdated && !r.mayRead(ctx, server, uri) {
		return nil, errUnreadable
	}
	obligations, err := r.ServerObligations(ctx, server)
	if err != nil {
		return nil, err
	}
	return more.Join(obligations).Apply(m)
}
