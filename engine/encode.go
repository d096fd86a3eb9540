// The binary form of a graph, which loads without looking up a name for each tuple.
//
// After a version and the number of tuples, each tuple is its object, its user, its kind and its condition. Each of those is a number
// from one, in the order of first use. At its first use it is a zero instead, and then its text: for a kind, the relation and the user's suffix.

package engine

import (
	"encoding/binary"
	"errors"

	"github.com/toolgate/toolgate/tuples"
)

// encodingVersion must change with this format, and with that of [encodeCondition].
const encodingVersion = 1

var errEncoding = errors.New("the bytes are not a graph that this release encoded")

// Encode returns the graph in a form that [Decode] loads several times faster than a [Builder] takes its tuples.
// It is for a cache: it has no checksum, and another release may refuse it.
func (g *Graph) Encode() []byte {
	out := binary.AppendUvarint(append(make([]byte, 0, 16*g.size), encodingVersion), uint64(g.size))
	if g.size == 0 {
		return out
	}
	vertices, conditions := newNumbering(int(g.names.count())), newNumbering(int(g.conditions.texts.count())+1)
	kinds := newNumbering(len(*g.schema.kinds.Load()))
	for object := range g.names.count() {
		l := g.byObject.list(object)
		for id := range l.kinds {
			k := g.schema.kind(id)
			for e := range l.run(id).edges {
				out = vertices.append(out, object, g.names.text)
				out = vertices.append(out, e.peer, g.names.text)
				out = kinds.append(out, uint32(id), func(uint32) string { return k.relation + k.userSuffix })
				out = conditions.append(out, uint32(e.condition), func(uint32) string { return g.conditions.text(e.condition) })
			}
		}
	}
	return out
}

// A numbering gives ids new numbers, so that those which no tuple uses any more are left out.
type numbering struct {
	byID  []uint32
	count uint32
}

func newNumbering(ids int) *numbering { return &numbering{byID: make([]uint32, ids)} }

func (n *numbering) append(out []byte, id uint32, text func(uint32) string) []byte {
	if out = binary.AppendUvarint(out, uint64(n.byID[id])); n.byID[id] > 0 {
		return out
	}
	n.count++
	n.byID[id] = n.count
	first := text(id)
	return append(binary.AppendUvarint(out, uint64(len(first))), first...)
}

// Decode undoes [Graph.Encode].
func Decode(data []byte) (*Graph, error) {
	in := decoder{rest: data}
	version, size := in.number(), in.number()
	if version != encodingVersion || size > uint64(len(data)/4) {
		return nil, errEncoding
	}
	var b Builder
	b.schema, b.edits = newSchema(), make([]edit, size)
	var (
		vertices   []vertex
		kinds      []kindID
		conditions []conditionID
	)
	for i := 0; i < len(b.edits) && !in.failed; i++ {
		e := &b.edits[i]
		e.at, e.peer = readID(&in, &vertices, b.names.intern), readID(&in, &vertices, b.names.intern)
		e.kind = readID(&in, &kinds, func(text string) kindID {
			relation, suffix := cutSuffix(text)
			k, _ := classify(tuples.Key{User: b.names.text(e.peer) + suffix, Relation: relation, Object: b.names.text(e.at)})
			return b.schema.intern(k)
		})
		e.condition = readID(&in, &conditions, b.conditions.intern)
	}
	if in.failed || len(in.rest) > 0 {
		return nil, errEncoding
	}
	return b.Graph(), nil
}

// A decoder reads on after a failure, and returns zeros.
type decoder struct {
	rest   []byte
	failed bool
}

func (in *decoder) number() uint64 {
	n, length := binary.Uvarint(in.rest)
	if length <= 0 {
		in.failed = true
		return 0
	}
	in.rest = in.rest[length:]
	return n
}

// readID reads what [numbering.append] wrote. known has the ids by their numbers.
func readID[ID any](in *decoder, known *[]ID, intern func(string) ID) (none ID) {
	n := in.number()
	if n == 0 {
		length := in.number()
		if in.failed = in.failed || length > uint64(len(in.rest)); in.failed {
			return none
		}
		*known, in.rest = append(*known, intern(string(in.rest[:length]))), in.rest[length:]
		n = uint64(len(*known))
	}
	if n > uint64(len(*known)) {
		in.failed = true
		return none
	}
	return (*known)[n-1]
}
