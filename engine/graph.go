package engine

import (
	"slices"
	"sync/atomic"

	"github.com/toolgate/toolgate/tuples"
)

// A Graph is a set of tuples that never changes. Readers keep theirs while a writer makes the next.
// The zero value is empty.
type Graph struct {
	contents
	size int
	// dropped counts the tuples removed or replaced since the graph was built. Their names and conditions stay interned.
	dropped int
	// extended is set once a successor appends to the names that it shares with this graph.
	extended atomic.Bool
}

// contents are the tuples of a graph, or of a graph with overlays.
type contents struct {
	schema           *schema
	names            names
	conditions       conditions
	byObject, byUser index
}

// A Builder makes a Graph from many tuples faster than [Graph.Apply]. The zero value is ready.
type Builder struct{ draft }

// Add adds a tuple, or replaces the one with its key.
func (b *Builder) Add(t tuples.Tuple) {
	if b.schema == nil {
		b.schema = newSchema()
	}
	if len(b.edits) == cap(b.edits) {
		b.edits = slices.Grow(b.edits, len(b.edits)) // append alone would copy a large graph's edits five times over
	}
	b.put(t.Key, encodeCondition(t.Condition))
}

// Graph returns the graph of the added tuples, and empties the builder.
func (b *Builder) Graph() *Graph {
	if b.schema == nil {
		b.schema = newSchema()
	}
	g := new(Graph)
	g.size = b.commit()
	g.contents = b.contents
	*b = Builder{}
	return g
}

// Apply returns the graph without remove and then with add, which replaces tuples of the same key.
// It is meant for the newest graph: on any other, it first copies all the names. [View.With] makes cheap branches.
func (g *Graph) Apply(add []tuples.Tuple, remove []tuples.Key) *Graph {
	if len(add)+len(remove) == 0 {
		return g
	}
	if g.schema == nil {
		g = g.rebuilt()
	}
	d := draft{contents: g.contents}
	if g.extended.Swap(true) {
		d.ownNames()
	}
	d.change(add, remove)
	gained := d.commit()
	next := &Graph{contents: d.contents, size: g.size + gained, dropped: g.dropped + len(add) - gained}
	// A rebuild frees what dropped tuples left behind. It runs only when they outnumber the rest, so its cost is amortized.
	if next.dropped > next.size+4096 {
		return next.rebuilt()
	}
	return next
}

func (g *Graph) rebuilt() *Graph {
	var b Builder
	b.schema = g.schema
	for key, condition := range g.scan(tuples.Filter{}) {
		b.put(key, g.conditions.text(condition))
	}
	return b.Graph()
}

// Len returns the number of tuples.
func (g *Graph) Len() int { return g.size }

// A draft is contents with pending edits. Building, writing and overlaying differ only in how it ends.
type draft struct {
	contents
	edits []edit // as seen from the objects

	lastKind   kind // tuples of a kind tend to come together
	lastKindID kindID
}

// ownNames replaces the names and conditions, which another graph appends to, by copies with the same ids.
func (d *draft) ownNames() {
	shared := d.contents
	d.names, d.conditions = names{}, conditions{}
	for id := range shared.names.count() {
		d.names.intern(shared.names.text(id))
	}
	for id := range shared.conditions.texts.count() {
		d.conditions.intern(shared.conditions.texts.text(id))
	}
}

func (d *draft) change(add []tuples.Tuple, remove []tuples.Key) {
	d.edits = make([]edit, 0, len(add)+len(remove))
	for _, k := range remove {
		if e, found := d.locate(k); found {
			e.condition = removed
			d.edits = append(d.edits, e)
		}
	}
	for _, t := range add {
		d.put(t.Key, encodeCondition(t.Condition))
	}
}

func (d *draft) put(key tuples.Key, condition string) {
	k, user := classify(key)
	if k != d.lastKind || k.relation == "" {
		d.lastKind, d.lastKindID = k, d.schema.intern(k)
	}
	d.edits = append(d.edits, edit{d.names.intern(key.Object), edge{d.lastKindID, d.names.intern(user), d.conditions.intern(condition)}})
}

// commit moves the edits into the pages, and returns how many tuples that gained.
func (d *draft) commit() (gained int) {
	d.edits = sortEdits(d.edits, d.names.count())
	d.byObject, gained = d.byObject.edited(d.edits)
	d.byUser, _ = d.byUser.edited(d.reversed())
	return gained
}

// reversed turns the edits round, in place, to be as seen from the users.
func (d *draft) reversed() []edit {
	for i := range d.edits {
		e := &d.edits[i]
		e.at, e.peer = e.peer, e.at
	}
	return sortEdits(d.edits, d.names.count())
}
