// Telling which subjects are alike as far as a few objects go, so that a plan asks about one of each kind.

package explain

import (
	"context"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// An outline is how usersets lead to the relations of some objects.
//
// A plain "or" passes on a membership whatever else holds. So a subject's tuples matter only by the junctions that they reach
// through those: the nodes that are asked about, and those that something other than a plain "or" reads.
// Two people in different teams of one department often reach the same junctions, and then get the same answers.
type outline struct {
	*subgraph
	roots map[*node]bool
	// written has the nodes that take the tuples of each relation of an object.
	written map[[2]string][]*node
	// names names the junctions, and reached has those at or above each node that has been asked about.
	names   map[*node]string
	reached map[*node][]string
}

func (e *Explainer) newOutline(ctx context.Context, objects []string) (*outline, error) {
	o := &outline{subgraph: e.newSubgraph(), roots: map[*node]bool{}, written: map[[2]string][]*node{}, names: map[*node]string{}, reached: map[*node][]string{}}
	o.usersetsOnly = true
	for _, object := range objects {
		for _, relation := range o.model.Type(typeOf(object)).Relations {
			root, err := o.cover(ctx, object, relation.Name)
			if err != nil {
				return nil, err
			}
			o.roots[root] = true
		}
	}
	for _, n := range o.directs {
		at := [2]string{n.object, n.relation.Name}
		o.written[at] = append(o.written[at], n)
	}
	return o, nil
}

// junctionsOf returns the names of the junctions that a subject's tuple, whose condition holds, leads to.
func (o *outline) junctionsOf(t tuples.Tuple) (junctions []string) {
	for _, n := range o.written[[2]string{t.Object, t.Relation}] {
		if slices.Contains(n.relation.Allowed, model.Shape(t)) {
			junctions = append(junctions, o.junctionsAbove(n)...)
		}
	}
	return junctions
}

func (o *outline) junctionsAbove(start *node) []string {
	junctions, known := o.reached[start]
	if known {
		return junctions
	}
	seen := map[*node]bool{start: true}
	for pending := []*node{start}; len(pending) > 0; pending = pending[1:] {
		n := pending[0]
		isJunction := o.roots[n]
		for _, e := range n.parents {
			// A question about a guarded path leaves out some of the links between resources.
			if e.broken || e.from.op == model.Intersection || e.from.op == model.Exclusion || typeOf(e.from.object) == "resource" {
				isJunction = true
			} else if !e.fails && !seen[e.from] {
				seen[e.from], pending = true, append(pending, e.from)
			}
		}
		if isJunction {
			if o.names[n] == "" {
				o.names[n] = strconv.Itoa(len(o.names))
			}
			junctions = append(junctions, o.names[n])
		}
	}
	o.reached[start] = junctions
	return junctions
}
