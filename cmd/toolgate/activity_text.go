// This file words the lines of `toolgate activity`. What an agent chose is in quotes unless it is one plain word,
// so that it cannot pass for the gate's own remarks.

package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/audit/activity"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/wire"
)

// A line shows this many arguments or names of each sort, and this many characters of each. --json has the rest.
const (
	shownItems                            = 5
	shownSubject, shownDetail, shownCause = 160, 40, 120
)

var (
	// subjectName matches the name of an argument that says what a call acts on.
	subjectName = regexp.MustCompile(`(?i)(^|_)(source|destination|dir|cwd|cmd|args|argv|sql|q|repo|code|script)$|(path|file|filename|directory|url|uri|host|command|query|pattern|statement)s?$`)
	plainWord   = regexp.MustCompile(`^[\pL\pN_@%+:~./*?&#-]+$`)
)

func groupText(g activity.Group) string {
	text := actingFor(g.Caller, g.User)
	if g.Directory != "" {
		text += " in " + agentText(g.Directory, shownSubject)
	}
	if g.Conversation != "" {
		return text + ", conversation " + agentText(g.Conversation, shownSubject)
	} else if g.Instance != "" {
		return text + ", client " + g.Instance
	}
	return text
}

// callText says what was called, on what, and in brackets all else that is known of how it went.
func callText(c *activity.Call) string {
	parts := []string{agentText(cmp.Or(strings.Trim(c.Server+"/"+c.Name, "/"), c.Method), shownSubject)}
	if c.Method == wire.GetPrompt || c.Method == wire.ReadResource || c.Method == audit.RunMethod {
		parts[0] = c.Method + " " + parts[0]
	}
	if subject := subjectText(c); subject != "" {
		parts = append(parts, subject)
	}
	if remarks := remarksOn(c); len(remarks) > 0 {
		parts = append(parts, "["+strings.Join(remarks, "; ")+"]")
	}
	return strings.Join(parts, "  ")
}

// subjectText has the arguments that name files, hosts, a command or a query, or else what the gate checked.
// The other arguments follow, shortest first, so that a long text cannot push a flag such as force out of sight.
func subjectText(c *activity.Call) string {
	var subjects, details []string
	for _, argument := range wire.Split(c.Arguments) {
		list, width := &details, shownDetail
		if subjectName.MatchString(argument.Name) {
			list, width = &subjects, shownSubject
		}
		value := shorten(string(argument.Value), width)
		if text, isText := wire.Text(argument.Value); isText {
			value = agentText(text, width)
		} else if value != string(argument.Value) {
			value = strconv.QuoteToGraphic(value) // the cut may have left a quote open
		}
		*list = append(*list, agentText(argument.Name, shownDetail)+"="+value)
	}
	if len(subjects) == 0 {
		subjects = agentTexts(c.Checked)
	}
	slices.SortStableFunc(details, func(a, b string) int { return len(a) - len(b) })
	return strings.TrimSpace(firstOf(subjects, " ") + " " + firstOf(details, " "))
}

func remarksOn(c *activity.Call) (remarks []string) {
	switch {
	case c.By != "" && c.Result == activity.Asked:
		remarks = append(remarks, fmt.Sprintf("not run; then %s by %s", c.Answer, c.By))
	case c.By != "":
		remarks = append(remarks, fmt.Sprintf("waited, %s by %s", c.Answer, c.By))
	case c.Result == activity.Asked:
		remarks = append(remarks, "not run; no answer to request "+c.Request)
	case c.Request != "" && c.Result != activity.Refused:
		remarks = append(remarks, "waited for a person")
	}
	if len(c.Reached) > 0 {
		remarks = append(remarks, "reached "+firstOf(agentTexts(c.Reached), ", "))
	}
	if len(c.Blocked) > 0 {
		remarks = append(remarks, "sandbox refused "+firstOf(agentTexts(c.Blocked), ", "))
	}
	if c.Unlisted > 0 {
		remarks = append(remarks, "more in `toolgate audit query`")
	}
	if c.Reason != "" && c.Answer != "denied" {
		remarks = append(remarks, shorten(c.Reason, shownCause))
	}
	return remarks
}

func firstOf(items []string, separator string) string {
	if len(items) > shownItems {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shownItems], separator), len(items)-shownItems)
	}
	return strings.Join(items, separator)
}

func agentTexts(texts []string) (shown []string) {
	for _, text := range texts {
		shown = append(shown, agentText(text, shownSubject))
	}
	return shown
}

func agentText(text string, width int) string {
	if text = shorten(text, width); plainWord.MatchString(text) {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

func shorten(text string, width int) string {
	if start := fmt.Sprintf("%.*s", width, text); len(start) < len(text) {
		return start + "…"
	}
	return text
}

// agentSummaryText has an agent's counts, and then a line for each entry of its lists.
func agentSummaryText(agent, previous *activity.Agent) string {
	var text strings.Builder
	if previous != nil {
		text.WriteString("\n")
	}
	fmt.Fprintf(&text, "%s  [calls %d, failed %d, refusals %d]\n", term.Text(actingFor(agent.Caller, agent.User)), agent.Calls, agent.Failed, agent.Refused)
	write := func(label string, list activity.List, name func(*activity.Entry) string) {
		for _, e := range list.Entries {
			fmt.Fprintf(&text, "  %-7s %5d  %s\n", label, e.Count, term.Text(name(e)))
		}
		if list.Unlisted > 0 {
			fmt.Fprintf(&text, "  %-7s %5d  [others: narrow with --match]\n", label, list.Unlisted)
		}
	}
	write("called", agent.Tools, calledText)
	write("file", agent.Files, touchedText)
	write("host", agent.Hosts, touchedText)
	write("refused", agent.Refusals, refusalText)
	return text.String()
}

func calledText(e *activity.Entry) string {
	return strings.TrimSpace(e.Method + " " + agentText(strings.Trim(e.Server+"/"+e.Name, "/"), shownSubject))
}

func touchedText(e *activity.Entry) string {
	return agentText(e.Name, shownSubject) + "  [on " + e.Server + "]"
}

func refusalText(e *activity.Entry) string {
	what := strings.TrimSpace(calledText(e) + " " + firstOf(agentTexts(e.On), " "))
	if e.Method == audit.ConnectMethod || e.Method == audit.OpenMethod {
		what = e.Method + " " + touchedText(e)
	}
	return fmt.Sprintf("%s  [%s; toolgate why %s]", what, shorten(e.Reason, shownCause), e.Decision)
}
