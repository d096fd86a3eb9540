package service

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/identity"
)

// Agents holds what the agents at one door have open: calls under way, listening streams, and calls that wait for input.
type Agents struct {
	service *Service
	limits  AgentLimits
	waiting waitingSet
	feeds   quota
	// process tells this set from those of other replicas, and of earlier runs.
	process string

	wake      chan struct{} // tells the watcher of a new stream
	stopWatch context.CancelFunc

	mu           sync.Mutex
	open         map[string]map[*Activity]*Stream // by principal; the stream is nil for a call
	actingFor    map[string]map[*Stream]bool      // by the user that a stream's agent acts for
	count        int
	streamsEnded bool
	idle         chan struct{} // made by Drain, and closed once nothing is open
}

// AgentLimits bound what agents can make the gate hold. Those named "Each" are for one principal.
type AgentLimits struct {
	OpenEach             int           // calls under way, and listening streams
	FeedsEach            int           // subscriptions held at upstreams
	Waiting, WaitingEach int           // calls between two rounds of input
	Wait                 time.Duration // for one round of input
	Rounds               int           // of input, in one call
	KeepAlive            time.Duration // well inside the minute after which proxies drop a quiet connection
}

// DefaultAgentLimits are those in the manual.
var DefaultAgentLimits = AgentLimits{
	OpenEach: 4096, FeedsEach: 4096, Waiting: 4096, WaitingEach: 256, Wait: 10 * time.Minute, Rounds: 32, KeepAlive: 25 * time.Second,
}

// The causes with which the service ends an activity. The caller is told these words.
var (
	ErrRevoked  = errors.New("the key or token is no longer valid")
	ErrExpired  = fmt.Errorf("%w: it has expired", ErrRevoked)
	ErrShutdown = errors.New("the gate is shutting down: try again")
)

// NewAgents returns an empty set, which follows the service's changes until [Agents.Drain].
func (s *Service) NewAgents(limits AgentLimits) *Agents {
	ctx, stop := context.WithCancel(context.Background())
	a := &Agents{service: s, limits: limits, process: rand.Text(), wake: make(chan struct{}, 1), stopWatch: stop, open: map[string]map[*Activity]*Stream{}}
	a.actingFor = map[string]map[*Stream]bool{}
	a.feeds.held, a.waiting.each.held, a.waiting.waiters = map[string]int{}, map[string]int{}, map[string]*waiter{}
	go a.watch(ctx)
	return a
}

// An Activity is a call under way or a listening stream. A door sets the exported fields, if it has a use for them.
type Activity struct {
	// Session and ID name it for [Agents.Cancel].
	Session string
	ID      jsontext.Value
	// Connection is told to send something now and then, and must not block.
	Connection interface{ KeepAlive() }

	agents      *Agents
	cancel      context.CancelCauseFunc
	caller      *identity.Caller
	credentials identity.Credentials

	// Only the watcher uses these.
	checked       bool
	lastKeepAlive time.Time
}

// Begin opens an activity until [Activity.End]. The context ends early if the request's credential is revoked, or the door drains.
func (a *Agents) Begin(ctx context.Context, r AgentRequest, activity *Activity) (context.Context, error) {
	principal := r.Caller.Principal
	activity.agents, activity.caller, activity.credentials, activity.lastKeepAlive = a, r.Caller, r.Credentials, r.Now
	ctx, activity.cancel = context.WithCancelCause(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	switch own := a.open[principal]; {
	case a.idle != nil:
		activity.cancel(nil)
		return nil, ErrShutdown
	case len(own) >= a.limits.OpenEach:
		activity.cancel(nil)
		return nil, fmt.Errorf("%s already has %d calls and streams open: wait for one to end", principal, a.limits.OpenEach)
	case own == nil:
		a.open[principal] = map[*Activity]*Stream{}
	}
	a.open[principal][activity] = nil
	a.count++
	return ctx, nil
}

// Cancel ends the activity's context.
func (activity *Activity) Cancel(cause error) { activity.cancel(cause) }

// End closes the activity. Call it once.
func (activity *Activity) End() {
	activity.cancel(nil)
	a, principal, user := activity.agents, activity.caller.Principal, activity.caller.User
	a.mu.Lock()
	defer a.mu.Unlock()
	if delete(a.actingFor[user], a.open[principal][activity]); len(a.actingFor[user]) == 0 {
		delete(a.actingFor, user)
	}
	if delete(a.open[principal], activity); len(a.open[principal]) == 0 {
		delete(a.open, principal)
	}
	if a.count--; a.idle != nil && a.count == 0 {
		close(a.idle)
	}
}

// Count returns the number of open activities.
func (a *Agents) Count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.count
}

func (a *Agents) snapshot() map[*Activity]*Stream {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := make(map[*Activity]*Stream, a.count)
	for _, own := range a.open {
		maps.Copy(all, own)
	}
	return all
}

// streamsOf returns the streams of these principals, and of the agents that act for them.
func (a *Agents) streamsOf(principals []string) map[*Stream]bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	streams := map[*Stream]bool{}
	for _, principal := range principals {
		maps.Copy(streams, a.actingFor[principal])
		for _, stream := range a.open[principal] {
			if stream != nil {
				streams[stream] = true
			}
		}
	}
	return streams
}

// Cancel ends the activity with this id in a principal's session or, if id is nil, all that the session has open.
func (a *Agents) Cancel(principal, session string, id jsontext.Value, cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for activity := range a.open[principal] {
		if activity.Session == session && (id == nil || bytes.Equal(activity.ID, id)) {
			activity.cancel(cause)
		}
	}
}

// EndStreams closes the listening streams, now and as they open. A held call is told at once that its request is pending.
func (a *Agents) EndStreams() {
	a.service.stopHolding()
	a.mu.Lock()
	a.streamsEnded = true
	a.mu.Unlock()
	for activity, stream := range a.snapshot() {
		if stream != nil {
			activity.cancel(ErrShutdown)
		}
	}
}

// Drain admits nothing new, ends the streams, lets calls under way finish until ctx ends, and then ends the rest.
func (a *Agents) Drain(ctx context.Context) {
	a.mu.Lock()
	if a.idle == nil {
		if a.idle = make(chan struct{}); a.count == 0 {
			close(a.idle)
		}
	}
	a.mu.Unlock()
	a.EndStreams()
	select {
	case <-a.idle:
	case <-ctx.Done():
	}
	for activity := range a.snapshot() {
		activity.cancel(ErrShutdown)
	}
	a.waiting.abandonAll()
	a.stopWatch()
	// The calls just ended still have their outcomes to record.
	select {
	case <-a.idle:
	case <-time.After(time.Second):
	}
}

// A quota counts what each principal holds of one thing, so that none can use up the gate for the others.
type quota struct {
	mu   sync.Mutex
	held map[string]int
}

// take reports whether the principal has room for one more, and if so counts it.
func (q *quota) take(principal string, limit int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held[principal] >= limit {
		return false
	}
	q.held[principal]++
	return true
}

func (q *quota) release(principal string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held[principal]--; q.held[principal] == 0 {
		delete(q.held, principal)
	}
}
