// Answers and tuples as text for a terminal.

package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/tuples"
)

// Verdict returns ALLOWED or DENIED.
func (a *Answer) Verdict() string {
	if a.Allowed {
		return "ALLOWED"
	}
	return "DENIED"
}

// Text returns the reasons and the fixes, as lines that are safe to print below the verdict.
func (a *Answer) Text() string {
	var text lines
	text.WriteString(a.Reasons())
	text.section("To allow it, narrowest first:", len(a.Fixes))
	for _, fix := range a.Fixes {
		text.add("  # " + fix.Reach)
		for _, command := range fix.Commands {
			text.add("  " + command)
		}
	}
	return text.String()
}

// Reasons is [Answer.Text] without the fixes.
func (a *Answer) Reasons() string {
	var text lines
	switch {
	case a.Allowed:
		text.tree(a.Proof)
	case len(a.Blocks) > 0:
		text.tree(a.Blocks)
		text.section("The block overrides this grant:", len(a.Proof))
		text.tree(a.Proof)
	case len(a.Misses)+len(a.Fixes) > 0:
		text.add("└─ no grant gives " + a.String())
	}
	text.section("A block is lifted by:", len(a.Lifts))
	for _, t := range a.Lifts {
		text.add("  " + Say(t))
	}
	text.section("Nearest:", len(a.Misses)+len(a.Hints))
	for _, line := range slices.Concat(a.Hints, a.Misses) {
		text.add("  " + line)
	}
	return text.String()
}

// WhoGains says whom a fix lets in, beside the one caller who was asked about.
func (f Fix) WhoGains() string {
	var parts []string
	for _, subject := range f.Covers {
		if isWildcard(subject) {
			parts = append(parts, StandsFor(subject)+" gains")
		} else {
			parts = append(parts, "anyone in "+subject+" gains")
		}
	}
	switch {
	case f.Others > 0 && len(parts) > 0:
		return strings.Join(parts, " and ") + " (" + term.Count(f.Others, "other") + " known by name)"
	case len(parts) > 0:
		return strings.Join(parts, " and ")
	case f.Others > 0:
		return term.Count(f.Others, "other") + " would gain it too"
	case slices.ContainsFunc(f.Delete, func(k tuples.Key) bool { return StandsFor(k.User) != "" }):
		return "nobody else gains this access" // others who are unblocked may gain something else
	}
	return "nobody else gains"
}

// reach says who and what else a fix would open.
func (f Fix) reach() string {
	reach := f.WhoGains()
	if len(f.Below) > 0 {
		reach += "; it opens all below " + strings.Join(f.Below, " and ")
	} else if f.Also > 0 && len(f.Delete) == 0 {
		reach += fmt.Sprintf("; it also opens %d more", f.Also)
	}
	// A block holds back every relation and type, so no count for one question gives its scope.
	for _, k := range f.Delete {
		whom := k.User
		if isWildcard(whom) {
			whom = StandsFor(whom) + " (" + whom + ")"
		}
		reach += "; it unblocks " + whom + " on " + k.Object + " and below, for every grant there"
	}
	return reach
}

type lines struct{ strings.Builder }

func (l *lines) add(line string) { l.WriteString(term.Text(line) + "\n") }

func (l *lines) section(title string, entries int) {
	if entries > 0 {
		l.WriteString("\n" + title + "\n")
	}
}

// maxIndent keeps the text of a chain of thousands as long as the chain, not its square.
const maxIndent = 24

func (l *lines) tree(steps []Step) {
	// last[i] is whether no sibling follows step i. It is found from the end.
	last, open := make([]bool, len(steps)), []bool{}
	for i, step := range slices.Backward(steps) {
		for len(open) <= step.Depth {
			open = append(open, false)
		}
		open = open[:step.Depth+1]
		last[i], open[step.Depth] = !open[step.Depth], true
	}
	var indent []string
	for i, step := range steps {
		branch, below := "├─ ", "│  "
		if last[i] {
			branch, below = "└─ ", "   "
		}
		line := strings.Join(indent[:min(step.Depth, maxIndent)], "") + branch + step.Says
		if step.Repeat {
			line += " (as above)"
		}
		l.add(line)
		indent = append(indent[:step.Depth], below)
		if step.Written != nil {
			stem := "   "
			if i+1 < len(steps) && steps[i+1].Depth > step.Depth {
				stem = "│  "
			}
			for _, origin := range append([]Origin{*step.Written}, step.AlsoWritten...) {
				l.add(strings.Join(indent[:min(step.Depth, maxIndent)], "") + below + stem + origin.Says)
			}
		}
	}
}

// phrases holds the wording for those relations of the default model that read badly as "USER is RELATION of OBJECT".
var phrases = map[string]string{
	"tool#reads":      "%[2]s is a read-only tool of %[1]s",
	"tool#writes":     "%[2]s is a non-destructive tool of %[1]s",
	"tool#server":     "%[2]s is a tool of %[1]s",
	"tool#toolset":    "%[2]s is in %[1]s",
	"prompt#server":   "%[2]s is a prompt of %[1]s",
	"resource#server": "%[2]s is the root of %[1]s",
	"resource#parent": "%[2]s is below %[1]s",
	"toolset#parent":  "%[2]s is in %[1]s",
	"server#org":      "%[2]s belongs to %[1]s",
	"org#suspended":   "%[1]s is suspended from %[2]s",
	"org#delegate":    "%[1]s may act for anyone in %[2]s",
	"user#delegate":   "%[1]s may act for %[2]s",
}

// Say puts a tuple into words.
func Say(t tuples.Tuple) string {
	if end, timed := t.Expires(); timed {
		return say(t.Key) + " (until " + when(end) + ")"
	}
	if t.Condition != nil {
		return say(t.Key) + " (if " + t.Condition.Name + ")"
	}
	return say(t.Key)
}

func say(k tuples.Key) string {
	typ, _, _ := tuples.Split(k.Object)
	if phrase, ok := phrases[typ+"#"+k.Relation]; ok {
		return fmt.Sprintf(phrase, k.User, k.Object)
	}
	if k.Relation == "blocked" {
		return k.User + " is blocked on " + k.Object
	}
	return k.User + " is " + k.Relation + " of " + k.Object
}

// lapsed says why a tuple whose condition fails does not count.
func lapsed(t tuples.Tuple) string {
	if end, timed := t.Expires(); timed {
		return "expired at " + when(end) + ": " + say(t.Key)
	}
	return "the condition " + t.Condition.Name + " does not hold: " + say(t.Key)
}

func when(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// Mermaid draws the answer as a flowchart: grants as arrows, blocks crossed, and the narrowest fix dotted.
func (a *Answer) Mermaid() string {
	var chart strings.Builder
	chart.WriteString("flowchart LR\n")
	ids := map[string]string{}
	box := func(name string) string {
		name, _, _ = strings.Cut(name, "#")
		if ids[name] == "" {
			ids[name] = fmt.Sprint("n", len(ids))
			fmt.Fprintf(&chart, "  %s[%s]\n", ids[name], label(name))
		}
		return ids[name]
	}
	draw := func(arrow, text string, k tuples.Key) {
		if _, _, relation := tuples.Split(k.User); relation != "" {
			text = relation + ": " + text
		}
		from, to := box(k.User), box(k.Object)
		fmt.Fprintf(&chart, "  %s %s|%s| %s\n", from, arrow, label(text), to)
	}
	draw("===", a.Relation+": "+a.Verdict(), a.Key)
	for _, t := range tuplesOf(a.Proof) {
		draw("-->", t.Relation, t.Key)
	}
	for _, t := range tuplesOf(a.Blocks) {
		draw("--x", t.Relation, t.Key)
	}
	for _, t := range a.Lapsed {
		draw("--x", t.Relation+" (lapsed)", t.Key)
	}
	for _, fix := range a.Fixes[:min(len(a.Fixes), 1)] {
		for _, t := range fix.Write {
			draw("-.->", t.Relation+" (to write)", t.Key)
		}
	}
	return chart.String()
}

// label quotes text, with all that Mermaid or a browser could take for syntax as entity codes.
func label(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" :/_-.()", r) {
			quoted.WriteRune(r)
		} else {
			fmt.Fprintf(&quoted, "#%d;", r)
		}
	}
	return `"` + quoted.String() + `"`
}
