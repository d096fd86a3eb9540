// The storage of tuples' conditions, and a cache of their parsed form.

package engine

import (
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A conditionID is 0 for a tuple without a condition.
type conditionID uint32

const clausesPerBlock = 64

// conditions interns tuples' conditions as text: the quoted name, then the context in JSON. Where a contextual
// tuple has the key of another, the text has a line for each; the line of one without a condition is empty.
// Like names, a copy is a snapshot.
type conditions struct {
	texts names
	below *conditions
	// clauses caches each text as parsed and cast for the model that last evaluated it.
	clauses []*[clausesPerBlock]atomic.Pointer[clause]
}

// A clause is one line of a condition's text. It serves every model that declares that condition alike, and keeps none in memory.
type clause struct {
	plain    bool        // the line has no condition
	bound    model.Bound // zero if plain, or if the model refuses the name or the context
	next     *clause
	name     string
	declared *model.Condition // nil if the model lacks the name
}

// serves reports whether a model would parse the clause, and those after it, as they are.
func (c *clause) serves(m *model.Model) bool {
	return (c.plain || m.Condition(c.name) == c.declared) && (c.next == nil || c.next.serves(m))
}

func (c *conditions) layer() conditions { return conditions{texts: c.texts.layer(), below: c} }

func (c *conditions) intern(text string) conditionID {
	if text == "" {
		return 0
	}
	id := c.texts.intern(text)
	if len(c.clauses)*clausesPerBlock < len(c.texts.ends) {
		c.clauses = append(c.clauses, new([clausesPerBlock]atomic.Pointer[clause]))
	}
	return conditionID(id + 1)
}

func (c *conditions) join(ids []conditionID) conditionID {
	lines := make([]string, len(ids))
	for i, id := range ids {
		lines[i] = c.text(id)
	}
	return c.intern(strings.Join(lines, "\n"))
}

func (c *conditions) text(id conditionID) string {
	if id == 0 {
		return ""
	}
	return c.texts.text(uint32(id - 1))
}

// clause returns a condition as the model parses it. The term is one of that model's.
func (c *conditions) clause(id conditionID, t *term, m *model.Model) *clause {
	for uint32(id-1) < c.texts.first {
		c = c.below
	}
	i := uint32(id-1) - c.texts.first
	cached := &c.clauses[i/clausesPerBlock][i%clausesPerBlock]
	first := cached.Load()
	if first != nil && first.next == nil && t.admits(first) {
		return first // it serves, as is told here without looking up its name
	}
	if first == nil || !first.serves(m) {
		first = parseClause(c.text(id), m)
		cached.Store(first)
	}
	return first
}

func parseClause(text string, m *model.Model) *clause {
	line, rest, more := strings.Cut(text, "\n")
	c := &clause{plain: line == ""}
	if !c.plain {
		condition := decodeCondition(line)
		c.name, c.declared = condition.Name, m.Condition(condition.Name)
		if bound, err := m.Bind(condition); err == nil { // a tuple that the model refuses is ignored
			c.bound = *bound
		}
	}
	if more {
		c.next = parseClause(rest, m)
	}
	return c
}

func encodeCondition(c *tuples.Condition) string {
	if c == nil {
		return ""
	}
	if len(c.Context) == 0 {
		return strconv.Quote(c.Name)
	}
	context, err := json.Marshal(c.Context, json.Deterministic(true))
	if err != nil {
		return `""` // no model admits such a context, nor a condition without a name
	}
	return strconv.Quote(c.Name) + string(context)
}

// decodeCondition undoes encodeCondition, whose output always parses.
func decodeCondition(line string) *tuples.Condition {
	if line == "" {
		return nil
	}
	c := new(tuples.Condition)
	quoted, _ := strconv.QuotedPrefix(line)
	c.Name, _ = strconv.Unquote(quoted)
	if context := line[len(quoted):]; context != "" && json.Unmarshal([]byte(context), &c.Context) != nil {
		return new(tuples.Condition)
	}
	return c
}
