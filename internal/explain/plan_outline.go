// Telling which subjects are alike as far as a few objects go, so that a plan asks about one of each kind.

package explain

import (
	"context"
	"math/big"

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
	// bits gives each junction its bit in a set, and reached has the set at or above each node that has been asked about.
	bits    map[*node]int
	reached map[*node]*big.Int
}

func (e *Explainer) newOutline(ctx context.Context, objects []string) (*outline, error) {
	o := &outline{subgraph: e.newSubgraph(), roots: map[*node]bool{}, bits: map[*node]int{}, reached: map[*node]*big.Int{}}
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
	return o, nil
}

// addJunctions adds to a set the junctions that a subject's tuple, whose condition holds, leads to.
func (o *outline) addJunctions(set *big.Int, t tuples.Tuple) {
	for _, place := range o.directsTaking(t) {
		set.Or(set, o.junctionsAbove(o.directs[place]))
	}
}

func (o *outline) junctionsAbove(start *node) *big.Int {
	junctions := o.reached[start]
	if junctions != nil {
		return junctions
	}
	junctions = new(big.Int)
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
			if _, known := o.bits[n]; !known {
				o.bits[n] = len(o.bits)
			}
			junctions.SetBit(junctions, o.bits[n], 1)
		}
	}
	o.reached[start] = junctions
	return junctions
}
