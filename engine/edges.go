// The sorted, immutable list of edges that each vertex has.

package engine

import (
	"math"
	"slices"
)

// A vertex is the id of a "type:id" or "type:*".
type vertex = uint32

// An edge is a tuple as seen from one of its ends.
type edge struct {
	kind      kindID
	peer      vertex // the other end
	condition conditionID
}

// key orders the edges of a list.
func (e edge) key() uint64 { return uint64(e.kind)<<32 | uint64(e.peer) }

// An edit puts an edge in a vertex's list, or removes it.
type edit struct {
	at vertex
	edge
}

// removed is the condition of an edit that removes.
const removed conditionID = math.MaxUint32

const (
	leafSize   = 64
	branchSize = 32
)

// A list is the sorted edges of one vertex, and never changes. It is a slice if short, or else a tree.
type list struct {
	edges []edge
	tree  *branch
}

type branch struct {
	lists []list   // none is empty
	lasts []uint64 // the last key of each
	ends  []int    // the number of edges up to the end of each
}

func (l list) len() int {
	if l.tree != nil {
		return l.tree.ends[len(l.tree.ends)-1]
	}
	return len(l.edges)
}

// seek returns the edges from key to the end of a leaf, and how many edges precede them.
func (l list) seek(key uint64) (rest []edge, rank int) {
	for l.tree != nil {
		i, _ := slices.BinarySearch(l.tree.lasts, key)
		if i > 0 {
			rank += l.tree.ends[i-1]
		}
		if i == len(l.tree.lists) {
			return nil, rank
		}
		l = l.tree.lists[i]
	}
	i := before(l.edges, key)
	return l.edges[i:], rank + i
}

// before counts the edges that sort before key.
func before(edges []edge, key uint64) int {
	low, high := 0, len(edges)
	for low < high {
		if middle := int(uint(low+high) / 2); edges[middle].key() < key {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

func (l list) find(kind kindID, peer vertex) (edge, bool) {
	key := edge{kind: kind, peer: peer}.key()
	if rest, _ := l.seek(key); len(rest) > 0 && rest[0].key() == key {
		return rest[0], true
	}
	return edge{}, false
}

// A run is the edges of one kind in a list.
type run struct {
	list  list
	first []edge // from the start of the run to the end of its leaf
	len   int
}

func (l list) run(kind kindID) run {
	if n := len(l.edges); n > 0 && l.edges[0].kind == kind && l.edges[n-1].kind == kind {
		return run{list: l, first: l.edges, len: n}
	}
	first, start := l.seek(edge{kind: kind}.key())
	if len(first) == 0 || first[0].kind != kind {
		return run{}
	}
	_, end := l.seek(edge{kind: kind + 1}.key())
	return run{list: l, first: first, len: end - start}
}

func (r run) edges(yield func(edge) bool) {
	for leaf := r.first; ; leaf, _ = r.list.seek(leaf[len(leaf)-1].key() + 1) {
		for _, e := range leaf[:min(len(leaf), r.len)] {
			if !yield(e) {
				return
			}
		}
		if r.len -= len(leaf); r.len <= 0 {
			return
		}
	}
}

// kinds yields each kind of which the list has an edge.
func (l list) kinds(yield func(kindID) bool) {
	for rest, _ := l.seek(0); len(rest) > 0 && yield(rest[0].kind); {
		rest, _ = l.seek(edge{kind: rest[0].kind + 1}.key())
	}
}

// with returns the list after edits, which are sorted and distinct. A short result is appended to *spare.
func (l list) with(edits []edit, spare *[]edge) list {
	if l.tree == nil && len(l.edges)+len(edits) <= leafSize {
		start := len(*spare)
		*spare = merge(*spare, l.edges, edits)
		return list{edges: (*spare)[start:]}
	}
	parts := l.appendEdited(nil, edits)
	for len(parts) > 1 {
		parts = appendBranches(nil, parts)
	}
	if len(parts) == 0 {
		return list{}
	}
	return parts[0]
}

// appendEdited appends what takes the list's place after edits: nothing if it empties, several if it overflows.
func (l list) appendEdited(parts []list, edits []edit) []list {
	if len(edits) == 0 {
		return append(parts, l)
	}
	if l.tree == nil {
		edges := merge(make([]edge, 0, len(l.edges)+len(edits)), l.edges, edits)
		for leaf := range slices.Chunk(edges, evenSize(len(edges), leafSize)) {
			parts = append(parts, list{edges: slices.Clone(leaf)})
		}
		return parts
	}
	children := make([]list, 0, len(l.tree.lists)+1)
	for i, child := range l.tree.lists {
		n := 0
		for n < len(edits) && (edits[n].key() <= l.tree.lasts[i] || i == len(l.tree.lists)-1) {
			n++
		}
		children, edits = child.appendEdited(children, edits[:n]), edits[n:]
	}
	return appendBranches(parts, children)
}

func appendBranches(parts, children []list) []list {
	if len(children) == 1 {
		return append(parts, children[0])
	}
	for group := range slices.Chunk(children, evenSize(len(children), branchSize)) {
		b := &branch{lists: slices.Clone(group), lasts: make([]uint64, len(group)), ends: make([]int, len(group))}
		total := 0
		for i, child := range group {
			total += child.len()
			b.lasts[i], b.ends[i] = child.last(), total
		}
		parts = append(parts, list{tree: b})
	}
	return parts
}

func (l list) last() uint64 {
	if l.tree != nil {
		return l.tree.lasts[len(l.tree.lasts)-1]
	}
	return l.edges[len(l.edges)-1].key()
}

// evenSize returns the size that cuts n items into the fewest even parts of at most limit.
func evenSize(n, limit int) int {
	if n <= limit {
		return limit
	}
	parts := (n + limit - 1) / limit
	return (n + parts - 1) / parts
}

func merge(into, edges []edge, edits []edit) []edge {
	for _, e := range edits {
		n := before(edges, e.key())
		into, edges = append(into, edges[:n]...), edges[n:]
		if len(edges) > 0 && edges[0].key() == e.key() {
			edges = edges[1:]
		}
		if e.condition != removed {
			into = append(into, e.edge)
		}
	}
	return append(into, edges...)
}
