package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A Snapshot is the catalog as one view allows it. It never changes. It leaves out what is held,
// and whatever lacks one of its catalog tuples, since a block would then not reach it.
type Snapshot struct {
	*common
	// own takes the place of the common index for the servers that it has.
	own index
}

// A common is the part of a snapshot that is the same for all callers.
type common struct {
	index
	version           version
	byServer          map[string]*serverCatalog
	lacking           map[tuples.Key]bool
	lacksServerTuples map[string]bool
	// stale names the servers that lack pins, or tuples of their pins. otherRules names the rest whose pins are from another config.
	stale, otherRules []string
	// correction is nil unless some pins are from another config.
	correction *correction

	sessions *sessions
	// forAll is the snapshot for operators, and byOwner caches an ownSnapshot for each caller that has one.
	forAll  *Snapshot
	byOwner sync.Map
}

// An index finds the items of some servers.
type index struct {
	servers []string // sorted
	lists   map[itemKey][]*Item
	named   map[itemKey]*Item
	changes map[itemKey]Change
	// instructions are by server.
	instructions map[string]string
}

// An ownSnapshot is one caller's snapshot, with the offers from which it was made.
type ownSnapshot struct {
	*Snapshot
	offers *offers
}

// A version identifies a snapshot's inputs, so that it is rebuilt only when one changes. Writing an ordinary grant does not change it.
type version struct {
	servers      *Servers
	offers       *offers
	model        *model.Model
	pins, tuples uint64
}

// An itemKey names a list, or with a name, one item. An empty server means all servers, and the name is then an alias.
type itemKey struct {
	kind         Kind
	server, name string
}

// readTimeout bounds the reading of catalog tuples from a store that is not in memory.
const readTimeout = 30 * time.Second

// Snapshot returns the catalog under one config's rules, as a view allows it. It is the same pointer until that may have changed.
// It has what the servers offer the gate itself: see [Snapshot.For] and [Snapshot.ForAll].
func (c *Catalog) Snapshot(v *authz.View, servers *Servers) (*Snapshot, error) {
	now := version{servers, c.offers.Load(), v.Model(), pinTable.Revision(v), v.TupleRevision(LinkTypes...)}
	if last := c.last.Load(); last.version == now {
		return last, nil
	}
	c.building.Lock()
	defer c.building.Unlock()
	last := c.last.Load()
	if last.version == now {
		return last, nil
	}
	s := &Snapshot{common: &common{version: now, byServer: map[string]*serverCatalog{}, sessions: &c.sessions}}
	var list []tuples.Tuple
	for server, settings := range *servers {
		p, err := readPins(v, server)
		if err != nil {
			return nil, err
		}
		part := last.byServer[server]
		if b := (serverInputs{settings, (*now.offers)[server], p, now.model}); part == nil || part.serverInputs != b {
			part = newServerCatalog(server, b)
		}
		s.byServer[server], list = part, append(list, part.tuples...)
		if part.otherRules {
			list = append(list, part.storedTuples...)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	var err error
	if s.lacking, err = missingTuples(ctx, v, list); err != nil {
		return nil, err
	}
	s.build()
	c.last.Store(s)
	return s, nil
}

func (s *Snapshot) build() {
	s.lacksServerTuples = map[string]bool{}
	all, extended := map[string]shown{}, map[string]shown{}
	for server, part := range s.byServer {
		if part.pins == nil && part.offer != nil || s.lacksAny(part.storedTuples) {
			s.stale = append(s.stale, server)
		} else if part.otherRules {
			s.otherRules = append(s.otherRules, server)
		}
		if part.otherRules {
			s.correct(part)
		}
		s.lacksServerTuples[server] = part.pins == nil || part.Rules == nil || s.lacksAny(part.serverTuples)
		if all[server] = part.common; part.PerUser || part.offer != nil && part.offer.extras != nil {
			extended[server] = part.forAll
		}
	}
	s.index, s.forAll = s.newIndex(all), &Snapshot{s.common, s.newIndex(extended)}
}

func (s *common) lacksAny(list []tuples.Tuple) bool {
	return slices.ContainsFunc(list, func(t tuples.Tuple) bool { return s.lacking[t.Key] })
}

func (s *common) newIndex(byServer map[string]shown) index {
	x := index{slices.Sorted(maps.Keys(byServer)), map[itemKey][]*Item{}, map[itemKey]*Item{}, map[itemKey]Change{}, map[string]string{}}
	for _, server := range x.servers {
		x.instructions[server] = byServer[server].instructions
		for tool, change := range byServer[server].changes {
			x.changes[itemKey{Tools, server, tool}], x.changes[itemKey{Tools, "", Alias(server, tool)}] = change, change
		}
		for _, item := range byServer[server].items {
			if !s.lacksAny(item.Tuples) {
				x.add(item)
			}
		}
	}
	return x
}

func (x *index) add(item *Item) {
	own, all, alias := itemKey{kind: item.Kind, server: item.Server}, itemKey{kind: item.Kind}, itemKey{kind: item.Kind, name: item.Alias}
	x.lists[own], x.lists[all] = append(x.lists[own], item), append(x.lists[all], item)
	x.named[itemKey{item.Kind, item.Server, item.Name}] = item
	if x.named[alias] == nil { // two servers may have one URI
		x.named[alias] = item
	}
}

// For returns the catalog as one caller has it, with what that caller's own sessions offer.
func (s *Snapshot) For(owner Owner) *Snapshot {
	offers := s.sessions.offersTo(owner)
	if offers == nil {
		return s
	}
	if cached, ok := s.byOwner.Load(owner); ok && cached.(ownSnapshot).offers == offers {
		return cached.(ownSnapshot).Snapshot
	}
	byServer := map[string]shown{}
	for server, o := range *offers {
		if part := s.byServer[server]; part != nil && part.offer != nil {
			byServer[server] = part.show(o)
		}
	}
	own := &Snapshot{s.common, s.newIndex(byServer)}
	s.byOwner.Store(owner, ownSnapshot{own, offers})
	return own
}

// ForAll returns the catalog with every tool and prompt that any caller is known to be offered. It is for operators.
func (s *Snapshot) ForAll() *Snapshot { return s.forAll }

func (s *Snapshot) indexOf(server string) *index {
	if slices.Contains(s.own.servers, server) {
		return &s.own
	}
	return &s.index
}

// Items returns one server's items of a kind, or all servers' if server is empty, sorted by server and name. Do not modify it.
func (s *Snapshot) Items(kind Kind, server string) (items []*Item) {
	if server != "" || len(s.own.servers) == 0 {
		return s.indexOf(server).lists[itemKey{kind: kind, server: server}]
	}
	for _, server := range s.servers {
		items = append(items, s.Items(kind, server)...)
	}
	return items
}

// Find returns an item by its name on a server, or by its alias if server is empty; or nil.
func (s *Snapshot) Find(kind Kind, server, name string) *Item {
	key := itemKey{kind, server, name}
	if item := s.named[key]; item != nil && s.indexOf(item.Server) == &s.index {
		return item
	}
	return s.own.named[key]
}

// Held returns why a tool that Find does not return is held back, or "" if there is no such tool.
func (s *Snapshot) Held(server, name string) string {
	if change := s.Change(server, name); change.Holds() {
		return change.Reason()
	}
	return ""
}

// Change returns how a tool, named as for Find, differs from its pin; or "".
func (s *Snapshot) Change(server, name string) Change {
	key := itemKey{Tools, server, name}
	return cmp.Or(s.own.changes[key], s.indexOf(server).changes[key])
}

// Review returns how a server's tools differ from their pins.
func (s *Snapshot) Review(server string) Review {
	if part := s.byServer[server]; part != nil {
		return part.review
	}
	return Review{Server: server}
}

// Capabilities returns what a server declared that it can do; nil if it has not been reached.
func (s *Snapshot) Capabilities(server string) jsontext.Value {
	if part := s.byServer[server]; part != nil && part.offer != nil {
		return part.offer.capabilities
	}
	return nil
}

// LacksHostTuples is [Snapshot.LacksServerTuples] for a server's hosts.
func (s *Snapshot) LacksHostTuples(server string) bool {
	return s.lacksServerTuples[server] || s.lacksAny(HostTuples(s.version.model, server))
}

// LacksServerTuples reports whether a configured server's own catalog tuples are missing from the view,
// so that a block or a suspension would not reach its resources. They must then be refused.
func (s *Snapshot) LacksServerTuples(server string) bool { return s.lacksServerTuples[server] }
