// This file matches stored lines against a query.

package audit

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/oklog/ulid/v2"
)

// A Query selects records. Its zero value selects all, oldest first.
type Query struct {
	// ID selects a decision and its outcome.
	ID   string
	Kind Kind
	// Caller matches the caller, or the user that it acted for.
	Caller string
	// Tool is SERVER/NAME, a SERVER for all of its tools, or a typed name such as prompt:SERVER/NAME.
	Tool    string
	Verdict string
	// CallerLike and ToolLike, if set, choose by any test of a name. CallerLike is given the caller and the user.
	// ToolLike is given the tool as tuples name it, or the method if the record has no tool.
	CallerLike, ToolLike func(name string) bool
	// Since and Until are inclusive.
	Since, Until time.Time
	Newest       bool
	Limit        int
	// Cursor is where [Trail.Follow] starts: one that a [Mark] gave, [CursorNow] or [CursorStart].
	Cursor string
	// Sees, if set, leaves out all that does not concern an object that it is true of.
	Sees func(object string) bool
}

var (
	kinds    = []string{string(Decision), string(Outcome), string(Change), string(Upkeep)}
	verdicts = []string{"allow", "deny", "ok", "error", "withheld", "cancelled"}
)

// Validate refuses a query that could match nothing because it is mistyped.
func (q Query) Validate() error {
	switch _, err := ulid.ParseStrict(q.ID); {
	case q.ID != "" && err != nil:
		return fmt.Errorf("%q is not a decision's id, which is 26 letters and digits", q.ID)
	case q.Kind != "" && !slices.Contains(kinds, string(q.Kind)):
		return fmt.Errorf("%q is not a kind of record: choose from %s", q.Kind, strings.Join(kinds, ", "))
	case q.Verdict != "" && !slices.Contains(verdicts, q.Verdict):
		return fmt.Errorf("%q is not a verdict: choose from %s", q.Verdict, strings.Join(verdicts, ", "))
	case q.Limit < 0:
		return fmt.Errorf("the limit %d is negative: give 0 for none", q.Limit)
	case !q.Until.IsZero() && q.Until.Before(q.Since):
		return fmt.Errorf("the period ends, at %s, before it starts: swap since and until", q.Until.Format(time.RFC3339))
	}
	_, err := parseCursor(q.Cursor)
	return err
}

// idSpan is how long after its id was made a decision or its outcome is looked for.
const idSpan = 24 * time.Hour

// A selection is a query that is ready to match stored lines, without decoding them.
type selection struct {
	since, until time.Time
	newest       bool
	// after leaves out the records of one chain up to this one.
	after uint64
	// first and last are since and until as stamps.
	first, last []byte
	// A line must have one member of each list. needle is in each line that does.
	members [][][]byte
	needle  []byte
	sees    func(object string) bool

	callerLike, toolLike func(name string) bool
}

func (q Query) selection() selection {
	s := selection{since: q.Since, until: q.Until, newest: q.Newest, sees: q.Sees, callerLike: q.CallerLike, toolLike: q.ToolLike}
	require := func(value []byte, names ...string) {
		var members [][]byte
		for _, name := range names {
			members = append(members, fmt.Appendf(nil, `,"%s":%s`, name, value))
		}
		s.members = append(s.members, members)
		if s.needle == nil {
			s.needle = value[1:] // a quote would be the worst byte to search for
		}
	}
	if id, err := ulid.ParseStrict(q.ID); err == nil {
		require(quote(id.String()), "id")
		if made := id.Timestamp(); s.since.IsZero() && s.until.IsZero() {
			s.since, s.until = made.Add(-clockSlack), made.Add(idSpan)
		}
	}
	if q.Caller != "" {
		require(quote(q.Caller), "caller", "user")
	}
	if q.Tool != "" {
		require(toolPattern(q.Tool), "tool")
	}
	if q.Verdict != "" {
		require(quote(q.Verdict), "verdict")
	}
	if q.Kind != "" {
		require(quote(string(q.Kind)), "kind")
	}
	s.first, s.last = timestamp(s.since), []byte("z")
	if !s.until.IsZero() {
		s.last = timestamp(s.until)
	}
	return s
}

// toolPattern returns a tool's quoted name, or for a whole server the start of one.
func toolPattern(tool string) []byte {
	server, name, _ := strings.Cut(tool, "/")
	if !strings.Contains(server, ":") {
		server = "tool:" + server
	}
	if name == "" || name == "*" {
		return bytes.TrimSuffix(quote(server+"/"), []byte{'"'})
	}
	return quote(server + "/" + name)
}

func (s *selection) started(l *line) bool {
	return l.seq > s.after && bytes.Compare(l.stamp, s.first) >= 0
}

func (s *selection) ended(l *line) bool { return bytes.Compare(l.stamp, s.last) > 0 }

func (s *selection) matches(l *line) bool {
	if !s.started(l) || s.ended(l) {
		return false
	}
	if s.members == nil && s.sees == nil && s.callerLike == nil && s.toolLike == nil {
		return true
	}
	top := l.topLevel()
	for _, members := range s.members {
		if !slices.ContainsFunc(members, func(member []byte) bool { return bytes.Contains(top, member) }) {
			return false
		}
	}
	if s.callerLike != nil && !s.callerLike(textOf(top, `,"caller":`)) && !s.callerLike(textOf(top, `,"user":`)) {
		return false
	}
	if s.toolLike != nil && !s.toolLike(cmp.Or(textOf(top, `,"tool":`), textOf(top, `,"method":`))) {
		return false
	}
	return s.sees == nil || l.narrow(s.sees)
}

// textOf returns the string that follows a member's name, or "" if there is no such member.
func textOf(top []byte, member string) string {
	_, rest, found := bytes.Cut(top, []byte(member))
	if !found {
		return ""
	}
	end := 1
	for ; end < len(rest) && rest[end] != '"'; end++ {
		if rest[end] == '\\' {
			end++
		}
	}
	text, _ := jsontext.AppendUnquote(nil, rest[:min(end+1, len(rest))]) // naming a damaged line is the job of Verify
	return string(text)
}

// topLevel returns a line up to its first nested object. A quote inside a string is escaped, so a name there can only be the record's own.
func (l *line) topLevel() []byte {
	top, _, _ := bytes.Cut(l.text, []byte(`logged_args":{`))
	top, _, _ = bytes.Cut(top, []byte(`arguments":{`))
	top, _, _ = bytes.Cut(top, []byte(`change":{`))
	return top
}

// appendMatches appends the records in a block that match, in the selection's order.
// Lines that are not records are passed over: naming them is the job of Verify.
func (s *selection) appendMatches(found []line, block []byte) []line {
	for {
		at := bytes.Index(block, s.needle)
		if at < 0 {
			break
		}
		text, rest, ended := bytes.Cut(block[bytes.LastIndexByte(block[:at], '\n')+1:], []byte{'\n'})
		if !ended {
			break
		}
		if l, err := parseLine(text); err == nil && s.matches(&l) {
			found = append(found, l)
		}
		block = rest
	}
	if s.newest {
		slices.Reverse(found)
	}
	return found
}
