// This file searches the recorded decisions by parts of names, a page at a time.

package service

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/tuples"
)

const defaultDecisions, maxDecisions = 25, 1000

// A DecisionSearch selects decisions.
type DecisionSearch struct {
	// Caller and Tool are parts of names, in any letter case. A Caller in double quotes is a whole name.
	Caller, Tool string
	Verdict      string
	Since, Until time.Time
	audit.Position
	Limit int
	// Cursor, from an earlier answer, asks only for what is new since then.
	Cursor string
}

// FoundDecisions are the newest matches of a search.
type FoundDecisions struct {
	*audit.Page
	// Any is set if there is a decision, after the cursor if one was given, whether or not it matches.
	Any bool `json:"any"`
}

func (r *Request) searchDecisions(ctx context.Context, in *DecisionSearch) (found FoundDecisions, err error) {
	q := audit.Query{
		Kind: audit.Decision, Verdict: in.Verdict, Since: in.Since, Until: in.Until, Limit: cmp.Or(in.Limit, defaultDecisions), Cursor: in.Cursor, Sees: r.sees(),
	}
	if in.Limit < 0 || in.Limit > maxDecisions {
		return found, invalid("the limit must be from 1 to %d: `toolgate audit query` gives any number", maxDecisions)
	}
	if in.Skip < 0 {
		return found, invalid("skip is negative: give 0 for none")
	}
	if err := cmp.Or(q.Validate(), audit.Query{ID: in.Before}.Validate()); err != nil {
		return found, invalid("%v", err)
	}
	if name, err := strconv.Unquote(in.Caller); err == nil {
		q.Caller = name
	} else if part := strings.ToLower(in.Caller); part != "" {
		q.CallerLike = func(name string) bool { return strings.Contains(strings.ToLower(name), part) }
	}
	if part := strings.ToLower(in.Tool); part != "" {
		q.ToolLike = func(object string) bool { return namesTool(part, object) }
	}
	trail := r.service.Audit.Trail()
	if found.Page, err = trail.Recent(ctx, q, in.Position); errors.Is(err, audit.ErrNoRecord) {
		return found, invalid("%v", err)
	} else if err != nil {
		return found, err
	}
	if found.Any = len(found.Records) > 0; found.Any {
		return found, nil
	}
	all, err := trail.Recent(ctx, audit.Query{Kind: audit.Decision, Limit: 1, Cursor: in.Cursor, Sees: q.Sees}, audit.Position{})
	found.Any = err == nil && len(all.Records) > 0
	return found, err
}

// namesTool reports whether a text in lower case is part of a tool's name, as tuples have it or as agents see it.
// Some clients put a prefix of their own before the latter, as in mcp__toolgate__fs__read_file.
func namesTool(part, object string) bool {
	name := object
	if !strings.Contains(part, ":") {
		name = strings.TrimPrefix(object, "tool:") // or else "to" would find every tool
	}
	if strings.Contains(strings.ToLower(name), part) {
		return true
	}
	if strings.HasPrefix(object, "host:") { // a refusal spells a port as HOST:PORT
		return strings.Contains(object, strings.ReplaceAll(part, ":", "/"))
	}
	if !strings.Contains(part, "_") {
		return false
	}
	alias := strings.ToLower(catalog.Alias(tuples.SplitName(object)))
	return strings.Contains(alias, part) || strings.HasSuffix(part, "__"+alias)
}
