package review

import (
	"fmt"
	"strings"
	"time"

	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/text/term"
)

// Text returns the verdict as lines for a terminal. paint may colour the word ALLOWED or DENIED.
func (v *Verdict) Text(paint func(word string, allowed bool) string) string {
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(term.Text(fmt.Sprintf(format, args...)) + "\n") }
	headline := func(what string) {
		word := map[bool]string{true: "ALLOWED", false: "DENIED"}[v.Allowed]
		text.WriteString(paint(word, v.Allowed) + "  ")
		line("%s", what)
	}
	if r := v.Recorded; r != nil {
		headline(strings.Join(strings.Fields(r.Caller+" "+r.Method+" "+r.Tool), " "))
		for _, field := range [][2]string{
			{"at", r.Time.UTC().Format(time.RFC3339)}, {"for", r.User}, {"with", r.Credential}, {"intent", r.Intent},
			{"objects", strings.Join(r.Objects, " ")}, {"lacked", strings.Join(r.Lacked, ", ")}, {"stage", r.Stage}, {"reason", r.Reason},
			{"approver", r.Approver}, {"model", r.Model}, {"revision", fmt.Sprint(r.Revision)},
		} {
			if field[1] != "" {
				line("  %-9s %s", field[0], field[1])
			}
		}
		switch {
		case v.User == "":
		case v.NoHistory != "":
			line("")
			line("By today's graph, since %s:", v.NoHistory)
		default:
			text.WriteString("\nBy the graph of that moment, and today's config:\n")
		}
	}
	if v.User != "" {
		headline(v.String())
		if v.Reason != "" && len(v.Blocks)+len(v.Misses)+len(v.Fixes) == 0 {
			line("└─ at stage %s: %s", v.Stage, v.Reason)
		}
		text.WriteString(v.Answer.Text())
	} else {
		for _, hint := range v.Hints {
			line("")
			line("Hint: %s", hint)
		}
	}
	if v.MayAsk {
		text.WriteString("\nThe caller may ask: what it lacks becomes a request to the server's owners.\n")
	}
	for _, other := range v.Also {
		line("and %s", other.Key)
		text.WriteString(other.Text())
	}
	if len(v.Stages) > 0 {
		text.WriteString("\nStages:\n")
	}
	for _, step := range v.Stages {
		line("  %-11s %s", step.Stage, strings.TrimSuffix(outcome(step)+": "+step.Detail, ": "))
	}
	for _, stage := range v.NotRun {
		line("  %-11s not run", stage)
	}
	if v.Recorded != nil {
		line("")
		line("%s", v.Now)
	} else if p := v.Past; p != nil {
		line("")
		line("As of %s, at revision %d. %s", p.At.Format(time.RFC3339), p.Revision, p.Note)
	}
	return text.String()
}

func outcome(step decision.Step) string {
	switch {
	case step.Undecided:
		return "not decided"
	case step.Passed:
		return "passed"
	}
	return "denied"
}
