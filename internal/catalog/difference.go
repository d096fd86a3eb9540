package catalog

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/rogpeppe/go-internal/diff"

	"github.com/toolgate/toolgate/internal/wire"
)

// A Change is how a tool differs from its pin.
type Change string

// The changes.
const (
	Added    Change = "new"      // it has no pin, and is held
	Altered  Change = "changed"  // its schemas or annotations differ, and it is held
	Reworded Change = "reworded" // only the rest differs, and callers get the pinned definition
	Dropped  Change = "dropped"  // the server no longer offers it, and its pin waits for its return
)

// Holds reports whether a tool with this change is hidden until it is accepted.
func (c Change) Holds() bool { return c == Added || c == Altered }

// Reason says what the change means, for operators.
func (c Change) Reason() string {
	switch c {
	case Added:
		return "it is new since the server's tools were pinned"
	case Altered:
		return "its schema or annotations changed since it was pinned"
	case Dropped:
		return "the server no longer offers it"
	default:
		return "its wording changed: callers get the pinned text"
	}
}

// A Difference is a tool whose definition, as the server now offers it, differs from its pin.
type Difference struct {
	Tool    string         `json:"tool,omitempty"`
	Change  Change         `json:"change"`
	Pinned  jsontext.Value `json:"pinned,omitzero"`
	Offered jsontext.Value `json:"offered,omitzero"`
	// Digest names exactly this difference, for [Catalog.Accept].
	Digest string `json:"digest"`
	// InSessions is set if only some callers' sessions offer this definition.
	InSessions bool `json:"in_sessions,omitzero"`
	// Diff holds [Difference.Lines], in the admin API's answers.
	Diff []string `json:"diff,omitempty"`
	// Summary is also set only there, and only for a tool.
	Summary *Summary `json:"summary,omitzero"`
}

// Reason says what the difference means, for operators.
func (d Difference) Reason() string {
	if d.InSessions {
		return "in some callers' sessions, " + d.Change.Reason()
	}
	return d.Change.Reason()
}

// Lines returns the difference as the hunks of a unified diff. They hold the upstream's text, unescaped.
func (d Difference) Lines() []string {
	indented := func(definition jsontext.Value) []byte {
		if instructions, ok := wire.Text(definition); ok {
			return []byte(instructions + "\n")
		}
		text, err := jsontext.AppendFormat(nil, definition, jsontext.ReorderRawObjects(true), jsontext.WithIndent("  "))
		if err != nil { // a new tool has no pin, and a dropped one no offer
			return nil
		}
		return append(text, '\n')
	}
	_, hunks, _ := strings.Cut(string(diff.Diff("pinned", indented(d.Pinned), "offered", indented(d.Offered))), "+++ offered\n")
	return strings.FieldsFunc(hunks, func(r rune) bool { return r == '\n' })
}

// compare returns how a definition differs from its pin, or "" if it means the same.
func compare(pinned, offered jsontext.Value) Change {
	if pinned == nil {
		return Added
	}
	if sameJSON(pinned, offered) {
		return ""
	}
	if checkListable(Tools, pinned) != nil { // an earlier release pinned it, and it cannot be served
		return Altered
	}
	before, after := mend(Tools, pinned), mend(Tools, offered)
	switch {
	case sameJSON(normalTool(before), normalTool(after)):
		return ""
	case sameJSON(normalTool(behaviour(before)), normalTool(behaviour(after))):
		return Reworded
	default:
		return Altered
	}
}

// behaviour returns the parts of a tool that say what it takes, gives and does, without their wording.
func behaviour(tool wire.Object) (parts wire.Object) {
	for _, part := range []string{"inputSchema", "outputSchema", "annotations"} {
		parts = parts.Set(part, withoutWording(tool.Get(part), maxWordingDepth))
	}
	return parts
}

// maxWordingDepth bounds the work of [withoutWording]. Deeper wording counts as part of the schema.
const maxWordingDepth = 32

// isWording is false for a property that is named "title", which has a schema for its value and not a string.
func isWording(m wire.Member) bool {
	return (m.Name == "title" || m.Name == "description" || m.Name == "$comment") && m.Value.Kind() == '"'
}

// withoutWording returns a schema, or annotations, without titles, descriptions and comments. An absent value counts as an empty object.
func withoutWording(value jsontext.Value, depth int) jsontext.Value {
	if value == nil {
		return jsontext.Value("{}")
	}
	if depth == 0 {
		return value
	}
	if value.Kind() == '[' {
		elements := asList(value)
		for i := range elements {
			elements[i] = withoutWording(elements[i], depth-1)
		}
		return wire.Array(elements)
	}
	members, err := wire.ParseObject(value)
	if err != nil {
		return value
	}
	members = slices.DeleteFunc(members, isWording)
	for i, m := range members {
		if m.Name != "const" && m.Name != "enum" && m.Name != "default" {
			members[i].Value = withoutWording(m.Value, depth-1)
		}
	}
	return members.Append(nil)
}
