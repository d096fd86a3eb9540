// Finding and verifying the changes that would turn a denial into an allow.

package explain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

const (
	// maxRoutes is how many ways to an allow are tried, and maxFixes how many are shown.
	maxRoutes = 16
	maxFixes  = 4
	// If a fix must write a grant with an expiry, the grant lasts one day.
	renewal     = 24 * time.Hour
	renewalFlag = "1d"
)

// A Fix is a change that has been seen, on an overlay, to turn a denial into an allow.
type Fix struct {
	Write  []tuples.Tuple `json:"write"`
	Delete []tuples.Key   `json:"delete"`
	// Commands make the change.
	Commands []string `json:"commands"`
	// Others is how many other users would gain the same access. With Everyone, a wildcard would too.
	Others   int  `json:"others"`
	Everyone bool `json:"everyone,omitzero"`
	// Covers holds the wildcards that would gain it, and the usersets that it is granted to. Each stands for any number of callers.
	Covers []string `json:"covers,omitempty"`
	// Also is how many other objects of the type the user would gain. It is not counted on a remote graph.
	Also int `json:"also"`
	// Below holds the ancestors of the object below which the written tuples open everything.
	Below []string `json:"below,omitempty"`
	// Reach puts those into words.
	Reach string `json:"reach"`

	// hops is how many tuples lie between the object and the user: a grant further away also covers what is added there later.
	hops int
	// implied is how many relations on their objects the written tuples give: an operator is a writer and a reader too.
	implied int
}

// And returns the fix that makes both changes.
func (f Fix) And(next Fix) Fix {
	both := Fix{
		Write: slices.Concat(f.Write, next.Write), Delete: slices.Concat(f.Delete, next.Delete), Commands: slices.Concat(f.Commands, next.Commands),
		Others: max(f.Others, next.Others), Everyone: f.Everyone || next.Everyone, Also: f.Also + next.Also, Below: slices.Compact(slices.Concat(f.Below, next.Below)),
	}
	both.Covers = sortedSet(slices.Concat(f.Covers, next.Covers))
	both.Reach = both.reach()
	return both
}

// Renew makes the fix's timed grants last as its commands would make them, if run at this time.
func (f *Fix) Renew(now time.Time) {
	for i, t := range f.Write {
		if _, timed := t.Expires(); timed {
			f.Write[i].Condition = renewedAt(now)
		}
	}
}

// writable returns the tuples naming the subject that could be written, and have not been.
func (s *subgraph) writable(subject string) []*edge {
	written := map[*node]bool{}
	for _, e := range s.leaves[subject] {
		written[e.from] = true
	}
	var missing []*edge
	for _, n := range s.directs {
		t := tuples.New(subject, n.relation.Name, n.object)
		if !slices.Contains(n.relation.Allowed, model.Shape(t)) {
			t.Condition = renewedAt(s.Facts.Now)
		}
		if !written[n] && slices.Contains(n.relation.Allowed, model.Shape(t)) {
			missing = append(missing, &edge{from: n, tuple: &t, missing: true})
		}
	}
	return missing
}

func renewedAt(now time.Time) *tuples.Condition { return tuples.Until(now.Add(renewal)) }

// A route leads from the question down to the subject, last edge first.
type route []*edge

// routes returns the cheapest routes that end in different tuples.
func (r *search) routes(root *node) []route {
	f := &frontier{best: map[*node]way{}}
	f.offer(root, nil, cost{})
	var ends []way
	for w := range f.settle {
		for _, e := range r.own[w.node] {
			ends = append(ends, way{edge: e, cost: w.cost.plus(e.cost())})
		}
		for _, e := range w.node.edges {
			if rest, ok := r.extraCost(e); ok {
				f.offer(e.to, e, w.cost.plus(rest))
			}
		}
	}
	// What is written and has lapsed is nearer than what was never written, however long its chain.
	slices.SortStableFunc(ends, func(a, b way) int {
		return cmp.Or(cmp.Compare(a.cost.edits, b.cost.edits), compareBools(a.edge.missing, b.edge.missing), a.cost.compare(b.cost))
	})
	routes := make([]route, min(len(ends), maxRoutes))
	for i := range routes {
		for e := ends[i].edge; e != nil; e = f.best[e.from].edge {
			routes[i] = append(routes[i], e)
		}
	}
	return routes
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// needs visits every edge that a route depends on: its own, and the cheapest ways to the other sides of each "and".
func (r *search) needs(path route, visit func(*edge)) {
	seen := map[*node]bool{}
	for _, e := range path {
		visit(e)
		for _, other := range e.from.edges {
			if e.from.op == model.Intersection && other != e {
				descend(other.to, seen, r.cheapest, visit)
			}
		}
	}
}

// repair returns the change that would clear a route, if a fix may make it.
func (r *search) repair(path route) (fix Fix, possible bool) {
	var blocks []tuples.Tuple
	possible = true
	r.needs(path, func(e *edge) {
		blocks = append(blocks, r.blocks(e.from)...)
		fix.hops += e.cost().tuples
		if !e.missing && !e.fails {
			return
		}
		t := *e.tuple
		if _, timed := t.Expires(); timed {
			t.Condition = renewedAt(r.Facts.Now)
		} else if e.fails {
			t.Condition = nil
		}
		possible = possible && !fromCatalog(t.Key) && r.model.Admits(t) == nil
		fix.Write = append(fix.Write, t)
		fix.implied += implied(e.from)
	})
	fix.Write = Distinct(fix.Write)
	for _, parent := range r.Facts.Tuples {
		if slices.ContainsFunc(path, func(e *edge) bool { return e.tuple != nil && e.tuple.Key == parent.Key }) && parent.Relation == "parent" && len(fix.Write) > 0 {
			fix.Below = []string{parent.User}
		}
	}
	for _, t := range Distinct(blocks) {
		clashes := slices.ContainsFunc(slices.Concat(fix.Write, r.Facts.Tuples), func(other tuples.Tuple) bool { return other.Key == t.Key })
		possible = possible && !fromCatalog(t.Key) && !clashes
		fix.Delete = append(fix.Delete, t.Key)
	}
	return fix, possible
}

func implied(n *node) (count int) {
	seen := map[*node]bool{n: true}
	for stack := []*node{n}; len(stack) > 0; {
		n, stack = stack[0], stack[1:]
		if n.whole {
			count++
		}
		for _, e := range n.parents {
			if e.tuple == nil && !seen[e.from] {
				seen[e.from] = true
				stack = append(stack, e.from)
			}
		}
	}
	return count
}

// fixes verifies the repair of each route, and returns the narrowest.
func (r *search) fixes(ctx context.Context, root *node, routes []route) ([]Fix, error) {
	var fixes []Fix
	for _, path := range routes {
		fix, possible := r.repair(path)
		if !possible || slices.ContainsFunc(fixes, fix.includes) {
			continue
		}
		after, err := r.local().With(ctx, engine.Overlay{Add: fix.Write, Remove: fix.Delete})
		if err != nil {
			return nil, err
		}
		// A fix that fails, or whose reach cannot be counted, is not offered.
		if allowed, err := after.Check(ctx, r.query(r.subject, root.relation.Name, root.object)); err != nil || !allowed {
			continue
		}
		gains := func(subject string) bool {
			// As at the gate, an error is a denial.
			q := r.query(subject, root.relation.Name, root.object)
			has, _ := after.Check(ctx, q)
			had, _ := r.local().Check(ctx, q)
			return has && !had
		}
		if r.countOthers(ctx, &fix, gains) == nil && r.countAlso(ctx, root, after, &fix) == nil {
			fix.Commands, fix.Reach = fix.commands(), fix.reach()
			fixes = append(fixes, fix)
		}
	}
	slices.SortStableFunc(fixes, func(a, b Fix) int {
		return cmp.Or(
			compareBools(a.Everyone, b.Everyone), cmp.Compare(a.Others, b.Others), cmp.Compare(a.Also, b.Also),
			cmp.Compare(len(a.Commands), len(b.Commands)), cmp.Compare(a.hops, b.hops), cmp.Compare(a.implied, b.implied),
		)
	})
	// Of two fixes that differ only in their relations, such as reader and operator, the wider adds nothing.
	var shown []Fix
	for _, fix := range fixes {
		if len(shown) < maxFixes && !slices.ContainsFunc(shown, fix.parallels) {
			shown = append(shown, fix)
		}
	}
	return shown, nil
}

// includes reports whether f makes all the changes that other does.
func (f Fix) includes(other Fix) bool {
	own := f.commands()
	return !slices.ContainsFunc(other.Commands, func(command string) bool { return !slices.Contains(own, command) })
}

func (f Fix) parallels(other Fix) bool {
	return slices.Equal(f.Delete, other.Delete) &&
		slices.EqualFunc(f.Write, other.Write, func(a, b tuples.Tuple) bool { return a.User == b.User && a.Object == b.Object })
}

func (f Fix) commands() []string {
	var commands []string
	for _, k := range f.Delete {
		commands = append(commands, term.Command("toolgate", "tuple", "delete", k.User, k.Relation, k.Object))
	}
	for _, t := range f.Write {
		words := []string{"toolgate", "tuple", "write", t.User, t.Relation, t.Object}
		if t.Condition != nil {
			words = append(words, "--expires", renewalFlag)
		}
		commands = append(commands, term.Command(words...))
	}
	return commands
}

// countOthers asks about each subject below the fix's tuples, since no other can gain by it.
func (r *search) countOthers(ctx context.Context, fix *Fix, gains func(subject string) bool) error {
	changed := slices.Concat(fix.Delete, tuples.Keys(fix.Write))
	below, err := r.below(ctx, changed)
	if err != nil {
		return err
	}
	for _, subject := range below {
		if subject == r.subject || !gains(subject) {
			continue
		}
		if isWildcard(subject) {
			fix.Covers = append(fix.Covers, subject)
		} else {
			fix.Others++
		}
	}
	if StandsFor(r.subject) != "" {
		fix.Covers = append(fix.Covers, r.subject)
	}
	for _, t := range fix.Write {
		if isGroup(t.User) && gains(t.User) {
			fix.Covers = append(fix.Covers, t.User)
		}
	}
	fix.Covers = sortedSet(fix.Covers)
	fix.Everyone = slices.ContainsFunc(fix.Covers, isWildcard)
	return ctx.Err()
}

func (r *search) countAlso(ctx context.Context, root *node, after graph.Graph, fix *Fix) error {
	if r.Remote {
		return nil
	}
	q := r.query(r.subject, root.relation.Name, root.relation.Type.Name)
	gained, _, err := listChange(ctx, r.local(), after, q)
	fix.Also = len(slices.DeleteFunc(gained, func(object string) bool { return object == root.object }))
	if errors.Is(err, engine.ErrCondition) {
		return nil // the question's context need not suit other objects' conditions
	}
	return err
}
