// This file lays out requests and answers for a terminal.

package main

import (
	"fmt"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	xterm "golang.org/x/term"

	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/text/timetext"
)

// columns returns the width of stdout, or the usual one if it has none.
func (a *app) columns() int {
	if file, ok := a.stdout.(*os.File); ok {
		if width, _, err := xterm.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
	}
	return 80
}

func questionHeading(q *approval.Question) string {
	return term.InOrder(term.Text(fmt.Sprintf("%s  %s (expires in %s)", q.ID, q.Summary, timeLeft(q.Expires)))) + "\n"
}

func timeLeft(end time.Time) string {
	left := max(time.Until(end), time.Second)
	if left > time.Hour {
		left = left.Round(time.Minute)
	}
	return timetext.Short(left)
}

// askersText returns all that the one who asks has written: the reason or intent, and every argument in full.
func askersText(q *approval.Question, columns int) string {
	var text strings.Builder
	line := func(content string) { text.WriteString(behindMargin(content, columns)) }
	// These labels are in brackets, which no argument's name is.
	if q.Intent != "" {
		label := "(intent) "
		if q.Kind == approval.ForPerson {
			label = "(reason) "
		}
		line(label + approval.Spell(q.Intent))
	}
	if q.Directory != "" {
		line("(directory) " + approval.Spell(q.Directory))
	}
	if q.Arguments == "" && q.Ended == nil {
		text.WriteString("  The arguments were too long to keep.\n")
	}
	argumentLines(q.ReadableArguments(), "", line)
	return text.String()
}

// argumentLines gives each argument a line. Each line of a longer text has its number, so it cannot pass for an argument.
func argumentLines(arguments []approval.Argument, indent string, line func(string)) {
	for _, a := range arguments {
		switch name := indent + a.Name + ":"; {
		case a.Members != nil:
			line(name)
			argumentLines(a.Members, indent+"  ", line)
		case len(a.Lines) == 1:
			line(name + ` "` + a.Lines[0] + `"`)
		case len(a.Lines) > 1:
			line(fmt.Sprintf("%s text of %d lines", name, len(a.Lines)))
			for i, content := range a.Lines {
				line(fmt.Sprintf("%s%3d| %s", indent, i+1, content))
			}
		default:
			line(name + " " + a.JSON)
		}
	}
}

// behindMargin returns untrusted text in lines that each start with a bar. It breaks them itself,
// since a line that the terminal wrapped would go on at the left edge, where it could pass for the gate's words.
func behindMargin(text string, columns int) string {
	const margin, continued = "  | ", "  | ... "
	var lines strings.Builder
	lines.WriteString(margin)
	used := len(margin)
	for _, r := range term.Text(strings.ReplaceAll(text, "\t", "→   ")) {
		width := min(utf8.RuneLen(r), 2) // no character takes more
		if used+width > columns {
			lines.WriteString("\n" + continued)
			used = len(continued)
		}
		lines.WriteRune(r)
		used += width
	}
	return term.InOrder(lines.String()) + "\n"
}

// statusText is a request in any state: with the commands that answer it, or with what became of it.
func statusText(s *approval.Status, columns int) string {
	if s.Outcome == "" {
		return questionText(s.Question, columns)
	}
	return term.InOrder(term.Text(s.ID+"  "+s.Summary)) + "\n" + askersText(s.Question, columns) + grantsText(s.Question) + fateText(s) + "\n"
}

// fateText says on one line what became of a request that no longer waits.
func fateText(s *approval.Status) string {
	text := s.Outcome
	if s.Reason != "" {
		text += fmt.Sprintf(" Their reason: %q.", s.Reason)
	}
	if s.Ended != nil && s.Ended.Decision != "" {
		text += " Its decision is " + s.Ended.Decision + "."
	}
	return term.Text(text)
}

func questionText(q *approval.Question, columns int) string {
	return questionHeading(q) + askersText(q, columns) + grantsText(q) + answerCommands(q)
}

// grantsText says what a lasting answer would grant.
func grantsText(q *approval.Question) (text string) {
	if len(q.Opens) > 0 {
		text = "  The grant would be:\n"
	}
	for _, opens := range q.Opens {
		text += "  - " + term.InOrder(term.Text(opens)) + "\n"
	}
	if q.NeedsAdmin {
		text += "  Only an owner whose key has the role admin may allow this.\n"
	}
	return text
}

// answerCommands lists the command for each of a question's choices, with its effect.
func answerCommands(q *approval.Question) (text string) {
	for _, choice := range q.Choices {
		command := "allow " + q.ID + map[string]string{approval.Hour: " --expires 1h", approval.Always: " --always"}[choice.Answer]
		if choice.Answer == approval.Deny {
			command = "deny " + q.ID
		}
		text += term.Text(fmt.Sprintf("  toolgate approval %-31s  # %s", command, choice.Effect)) + "\n"
	}
	return text
}

// outcomeText says what an answer did, with each tuple that it wrote.
func outcomeText(o *approval.Outcome) string {
	text := term.Text(fmt.Sprintf("%s %s: %s, asked by %s", o.State, o.ID, o.Tool, actingFor(o.Caller, o.User))) + "\n"
	for _, t := range o.Written {
		text += "wrote " + term.Text(t.Describe()) + "\n"
	}
	return text
}

func actingFor(caller, user string) string {
	if user == "" {
		return caller
	}
	return caller + " for " + user
}
