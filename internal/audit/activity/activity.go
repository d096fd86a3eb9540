// Package activity turns audit records into the calls that agents made, each with how it ended, and sums those by agent.
// Start with [Calls] and [Summarize].
package activity

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/wire"
)

// A Filter selects calls.
type Filter struct {
	// Caller, if set, is the caller or the user that it acted for.
	Caller string
	// Match, if set, is part of the name of the call's tool, or of a file or host of its.
	Match string
	// Until, if set, is the last instant at which a call may have been decided.
	Until time.Time
	Now   time.Time
}

// Overrun is how long past a period's end records are of use, since they say how its last calls ended.
const Overrun = time.Hour

// maxHeld is about how many bytes of calls are grouped together. A longer period comes in parts, so that it is never held whole.
const maxHeld = 16 << 20

// Calls yields the calls in a log's records, group by group, and in each by time.
// The records must be oldest first, and of all kinds and callers, since a person's answer is a change.
func Calls(records iter.Seq2[*audit.Record, error], f Filter) iter.Seq2[*Call, error] {
	return func(yield func(*Call, error) bool) {
		a := &assembler{Filter: f, byID: map[string]*Call{}, asked: map[attempt]*Call{}, requests: map[string]*request{}, lanes: map[lane]*laneState{}}
		emit := func(calls []*Call) bool {
			if f.Match != "" {
				calls = slices.DeleteFunc(calls, func(c *Call) bool { return !c.mentions(f.Match) })
			}
			return !slices.ContainsFunc(grouped(calls), func(c *Call) bool { return !yield(c, nil) })
		}
		for r, err := range records {
			if err != nil {
				if emit(a.release(true)) {
					yield(nil, err)
				}
				return
			}
			if a.take(r); a.size > maxHeld && !emit(a.release(false)) {
				return
			}
		}
		for _, c := range a.held {
			if c.Result == Running && !f.Until.IsZero() && f.Until.Add(Overrun).Before(f.Now) {
				c.Result = Unknown
			}
		}
		emit(a.held)
	}
}

// grouped sorts calls by when their group first appears.
func grouped(calls []*Call) []*Call {
	order := map[Group]int{}
	for _, c := range calls {
		order[c.Key()] = cmp.Or(order[c.Key()], len(order)+1)
	}
	slices.SortStableFunc(calls, func(a, b *Call) int { return order[a.Key()] - order[b.Key()] })
	return calls
}

// An assembler joins each record to its call.
type assembler struct {
	Filter
	held []*Call
	size int

	byID     map[string]*Call
	asked    map[attempt]*Call
	requests map[string]*request
	lanes    map[lane]*laneState
}

// An attempt is what a call has in common with its repetition.
type attempt struct {
	group        Group
	tool, digest string
}

// A request has a person's answer, or else the calls that wait for that.
type request struct {
	answer, by string
	calls      []*Call
}

// A lane is one caller's use of one server, which is all that a connection's record says of the call that caused it.
type lane struct{ caller, user, server, replica string }

type laneState struct {
	running []*Call
	// ended is the call that ended last, and idle has what the sandbox has done since.
	ended, idle *Call
}

func (a *assembler) lane(r *audit.Record) *laneState {
	server, _ := splitTarget(r.Tool)
	key := lane{r.Caller, r.User, server, r.Replica}
	if a.lanes[key] == nil {
		a.lanes[key] = &laneState{}
	}
	return a.lanes[key]
}

func (a *assembler) request(id string) *request {
	if a.requests[id] == nil {
		const size = 256
		a.requests[id], a.size = &request{}, a.size+size
	}
	return a.requests[id]
}

func (a *assembler) take(r *audit.Record) {
	switch {
	case r.Kind == audit.Change && r.Change != nil:
		a.takeAnswers(r)
	case r.Kind == audit.Upkeep && (r.Method == "start" || r.Method == "stop"):
		a.abandon(r.Replica)
	case a.Caller != "" && r.Caller != a.Caller && r.User != a.Caller:
	case r.Kind == audit.Outcome:
		a.takeOutcome(r)
	case r.Kind != audit.Decision:
	case r.Method == wire.CallTool || r.Method == wire.GetPrompt || r.Method == wire.ReadResource || r.Method == audit.RunMethod:
		a.takeDecision(r)
	case r.Method == audit.ConnectMethod || r.Method == audit.OpenMethod:
		a.takeSandbox(r)
	}
}

func (a *assembler) late(r *audit.Record) bool { return !a.Until.IsZero() && r.Time.After(a.Until) }

// takeDecision starts a call, unless the decision goes on with one: after the server asked for input, or the gate asked a person.
func (a *assembler) takeDecision(r *audit.Record) {
	same := attempt{groupOf(r).Key(), r.Tool, r.Args}
	c := a.asked[same]
	if earlier, continues := strings.CutPrefix(r.Reason, audit.Continues); continues && r.Verdict == "allow" {
		c = a.byID[earlier]
	} else {
		delete(a.asked, same)
	}
	if c == nil && a.late(r) {
		return
	} else if c == nil {
		c = newCall(r)
		a.held = append(a.held, c)
	}
	delete(a.byID, c.ID)
	waited := c.Request
	c.decide(r)
	a.byID[c.ID] = c
	if r.Request != "" {
		if q := a.request(r.Request); q.answer != "" {
			c.Answer, c.By = q.answer, q.by
		} else if r.Request != waited {
			q.calls = append(q.calls, c)
		}
	}
	switch c.Result {
	case Asked:
		a.asked[same] = c
	case Running:
		l := a.lane(r)
		l.running, l.idle = append(l.running, c), nil
	}
	a.resize(c)
}

func (a *assembler) takeOutcome(r *audit.Record) {
	if c := a.byID[r.ID]; c != nil {
		c.finish(r)
		l := a.lane(r)
		l.running, l.ended = slices.DeleteFunc(l.running, func(other *Call) bool { return other == c }), c
		a.resize(c)
	}
}

// takeAnswers reads the notes that answers leave in a change, as in "approval/ID denied tool:...".
func (a *assembler) takeAnswers(r *audit.Record) {
	for _, note := range slices.Concat(r.Change.Put, r.Change.Deleted) {
		rest, isRequest := strings.CutPrefix(note, "approval/")
		if words := strings.Fields(rest); isRequest && len(words) > 1 && slices.Contains([]string{"allowed", "granted", "denied"}, words[1]) {
			q := a.request(words[0])
			q.answer, q.by = words[1], r.Caller
			for _, c := range q.calls {
				if c.Request == words[0] && c.Result == Asked {
					c.Answer, c.By = q.answer, q.by
				}
			}
		}
	}
}

// takeSandbox gives a connection to the newest call that is running there, and a file to the call whose error has just named it.
func (a *assembler) takeSandbox(r *audit.Record) {
	l := a.lane(r)
	var c *Call
	if r.Method == audit.OpenMethod {
		c = l.ended
	} else {
		for _, running := range l.running {
			if r.Instance == "" || r.Instance == running.Instance {
				c = running
			}
		}
	}
	if c == nil && a.late(r) {
		return
	}
	if c == nil && (l.idle == nil || r.Instance != "" && r.Instance != l.idle.Instance) {
		l.idle = newCall(r)
		if l.idle.Result = Sandbox; l.ended != nil && (r.Instance == "" || r.Instance == l.ended.Instance) {
			l.idle.Group = l.ended.Group
		}
		a.held = append(a.held, l.idle)
	}
	c = cmp.Or(c, l.idle)
	c.noteSandbox(r)
	a.resize(c)
}

// abandon ends the calls that were running in a replica which has since stopped.
func (a *assembler) abandon(replica string) {
	for key, l := range a.lanes {
		if key.replica == replica {
			for _, c := range l.running {
				c.Result, c.Reason = Unknown, "the gate stopped before it ended"
			}
			delete(a.lanes, key)
		}
	}
}

func (a *assembler) resize(c *Call) {
	size := c.measure()
	a.size, c.size = a.size+size-c.size, size
}

// release returns the calls that have ended, and forgets them. Those that are running go too if all is set, or if they leave too little room.
func (a *assembler) release(all bool) (released []*Call) {
	var running []*Call
	size := 0
	for _, c := range a.held {
		if c.Result == Running {
			running, size = append(running, c), size+c.size
		} else {
			released = append(released, c)
		}
	}
	if all || size > maxHeld/2 {
		for _, c := range running {
			c.Result = Unknown
		}
		released, running, size = a.held, nil, 0
	}
	a.held, a.size = running, size
	ended := func(c *Call) bool { return c.Result != Running }
	maps.DeleteFunc(a.byID, func(_ string, c *Call) bool { return ended(c) })
	maps.DeleteFunc(a.lanes, func(_ lane, l *laneState) bool {
		*l = laneState{running: slices.DeleteFunc(l.running, ended)}
		return len(l.running) == 0
	})
	clear(a.asked)
	clear(a.requests)
	return released
}
