// This file sums calls by agent: what each called, and the files and hosts that it touched or was refused.

package activity

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/wire"
)

// A summary has room for this many agents, this many entries in each list of an agent's, and this many bytes of entries in all.
const (
	maxAgents      = 10_000
	maxEntries     = 200
	maxEntryMemory = 32 << 20
)

// ErrTooManyAgents refuses a summary that would leave out an agent.
var ErrTooManyAgents = fmt.Errorf("more than %d agents made calls in this period: choose a shorter one, or one caller", maxAgents)

// An Agent is the sum of what one caller did, alone or for one user.
type Agent struct {
	Caller string    `json:"caller"`
	User   string    `json:"user,omitzero"`
	Last   time.Time `json:"last"`
	Calls  int       `json:"calls"`
	// Failed counts the calls that ran and failed. Refused counts those that the gate did not run, and what their sandboxes were refused.
	Failed  int `json:"failed"`
	Refused int `json:"refused"`

	// Tools, Files and Hosts have only what was allowed. Files also has other resources. Each list has its newest entry first.
	Tools    List `json:"tools"`
	Files    List `json:"files"`
	Hosts    List `json:"hosts"`
	Refusals List `json:"refusals"`
}

// A List has one entry for each thing of one sort.
type List struct {
	Entries []*Entry `json:"entries"`
	// Unlisted counts the uses that had no room for an entry.
	Unlisted int `json:"unlisted,omitzero"`

	index map[entryKey]*Entry
}

// An Entry counts the uses, or the refusals, of one thing.
type Entry struct {
	Server string `json:"server,omitzero"`
	// Name is a tool's, a file's or a host's. Method is set if it is not a tool that was called, or if a sandbox was refused.
	Name   string `json:"name"`
	Method string `json:"method,omitzero"`
	// On has what a refused call named, as far as the gate checked it.
	On    []string `json:"on,omitempty"`
	Count int      `json:"count"`
	// Last, Decision and Reason are those of the newest.
	Last     time.Time `json:"last"`
	Decision string    `json:"decision"`
	Reason   string    `json:"reason,omitzero"`
}

type entryKey struct{ server, name, method, on string }

// Summarize sums calls by caller and user. The agent that was active last comes first.
func Summarize(calls iter.Seq2[*Call, error]) ([]*Agent, error) {
	var s summary
	byName := map[Group]*Agent{}
	for c, err := range calls {
		if err != nil {
			return nil, err
		}
		name := Group{Caller: c.Caller, User: c.User}
		if byName[name] == nil {
			if len(byName) == maxAgents {
				return nil, ErrTooManyAgents
			}
			byName[name] = &Agent{Caller: c.Caller, User: c.User}
		}
		s.addCall(byName[name], c)
		s.addSandbox(byName[name], c)
	}
	agents := slices.SortedFunc(maps.Values(byName), func(a, b *Agent) int {
		return cmp.Or(b.Last.Compare(a.Last), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.User, b.User))
	})
	for _, a := range agents {
		for _, list := range []*List{&a.Tools, &a.Files, &a.Hosts, &a.Refusals} {
			slices.SortStableFunc(list.Entries, func(a, b *Entry) int { return b.Last.Compare(a.Last) })
		}
	}
	return agents, nil
}

// A summary knows about how many bytes its entries hold.
type summary struct{ size int }

func (s *summary) addCall(a *Agent, c *Call) {
	if c.Time.After(a.Last) {
		a.Last = c.Time
	}
	if c.Result == Sandbox {
		return
	}
	a.Calls++
	called := Entry{Server: c.Server, Name: c.Name, Last: c.Time, Decision: c.ID}
	if c.Method != wire.CallTool {
		called.Method = c.Method
	}
	if c.Result == Refused || c.Result == Asked {
		a.Refused++
		called.On, called.Reason = c.Checked, cmp.Or(c.Reason, "it needed a person's answer, and was not run")
		s.add(&a.Refusals, called)
		return
	}
	if c.Result == Failed {
		a.Failed++
	}
	s.add(&a.Tools, called)
	for _, name := range c.Checked {
		list := &a.Files
		if slices.Contains(c.checkedHosts, name) {
			list = &a.Hosts
		}
		s.add(list, Entry{Server: c.Server, Name: name, Last: c.Time, Decision: c.ID})
	}
}

func (s *summary) addSandbox(a *Agent, c *Call) {
	for _, use := range c.sandboxUses {
		e := Entry{Server: c.Server, Name: use.name, Last: use.time, Decision: use.decision}
		switch {
		case !use.allowed:
			a.Refused++
			e.Method, e.Reason = use.method, use.reason
			s.add(&a.Refusals, e)
		case use.isHost() && slices.Contains(c.checkedHosts, use.name): // the call has counted it
		case use.isHost():
			s.add(&a.Hosts, e)
		default: // the system had refused a file that the grants open, so it was not touched
		}
	}
	a.Hosts.Unlisted += c.Unlisted - c.unlistedRefusals
	a.Refusals.Unlisted += c.unlistedRefusals
	a.Refused += c.unlistedRefusals
}

// add counts one use.
func (s *summary) add(list *List, use Entry) {
	const fixed = 256 // the struct and its place in the index
	key := entryKey{use.Server, use.Name, use.Method, strings.Join(use.On, "\n")}
	e := list.index[key]
	if e == nil {
		if len(list.Entries) == maxEntries || s.size > maxEntryMemory {
			list.Unlisted++
			return
		}
		if list.index == nil {
			list.index = map[entryKey]*Entry{}
		}
		e = new(Entry)
		list.index[key], list.Entries = e, append(list.Entries, e)
		s.size += fixed + len(key.name) + 2*len(key.on) + len(use.Reason)
	}
	count := e.Count + 1
	if !use.Last.Before(e.Last) {
		*e = use
	}
	e.Count = count
}
