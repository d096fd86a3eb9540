// This file says in a few lines what `connect`, `disconnect` and `server` did.

package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/setup/clientfile"
	"github.com/toolgate/toolgate/internal/setup/connect"
	"github.com/toolgate/toolgate/internal/text/term"
)

// showQuestions are the clients that have elicitation.
var showQuestions = []clientfile.Client{clientfile.ClaudeCode, clientfile.Codex, clientfile.Cursor, clientfile.VSCode}

func (a *app) printLines(report *connect.Report, lines []string) error {
	return a.report(report, func() error {
		var text strings.Builder
		for _, line := range lines {
			text.WriteString(term.Text(line) + "\n")
		}
		return a.write(text.String())
	})
}

func connectLines(r *connect.Report) []string {
	client, files := r.Clients[0], strings.Join(r.Files, " and ")
	switch {
	case len(r.Servers) == 0:
		return append([]string{fmt.Sprintf("%s lists no servers yet. Add one with `toolgate server add`, or in the client and then run this again.", client)}, append(runLines(r), r.Notes...)...)
	case len(r.Files) == 0 && r.DryRun:
		return append([]string{fmt.Sprintf("%s is connected already: %s.", client, entryNames(r.Servers))}, leftLines(r, "Not gated")...)
	case r.DryRun:
		return slices.Concat([]string{fmt.Sprintf("Would connect %s: %s.", client, entryNames(r.Servers))}, leftLines(r, "Not gated"),
			[]string{fmt.Sprintf("That would change %s and %s. This was a dry run, so nothing was written or started.", files, r.Config)})
	}
	last := fmt.Sprintf("Changed %s, so restart %s. `toolgate disconnect %[2]s` undoes that.", files, client)
	if len(r.Files) == 0 {
		last = "The client's list needed no change."
	}
	first := fmt.Sprintf("Connected %s to the gate of %s: %s.", client, r.Config, entryNames(r.Servers))
	return slices.Concat([]string{first}, accessLines(r), runLines(r), leftLines(r, "Not gated"), []string{last})
}

func runLines(r *connect.Report) []string {
	if r.Run == "" || r.DryRun {
		return nil
	}
	return []string{fmt.Sprintf("Its own shell and file tools go around the gate, unless you start it with `%s`.", r.Run)}
}

func disconnectLines(r *connect.Report) []string {
	var restored, removed []*connect.Server
	for _, s := range r.Servers {
		if s.Removed {
			removed = append(removed, s)
		} else {
			restored = append(restored, s)
		}
	}
	files, first := strings.Join(r.Files, " and "), ""
	if restored != nil {
		first = fmt.Sprintf("Restored %s in %s. ", entryNames(restored), files)
	}
	if removed != nil {
		first += fmt.Sprintf("Removed %s, which toolgate had added, from %s. ", entryNames(removed), files)
	}
	first += fmt.Sprintf("Restart %s.", r.Clients[0])
	if len(r.Files) == 0 {
		first = fmt.Sprintf("No entry of %s was restored, since none that was connected points at the gate of %s.", r.Clients[0], r.Config)
	}
	return append([]string{first}, leftLines(r, "Not restored")...)
}

func addLines(r *connect.Report) []string {
	lines := slices.Concat([]string{fmt.Sprintf("Added %s to %s.", entryNames(r.Servers), r.Config)}, accessLines(r), r.Notes)
	if len(r.Files) > 0 {
		lines = append(lines, fmt.Sprintf("It has an entry in %s, which a client reads when it restarts.", strings.Join(r.Files, " and ")))
	}
	return lines
}

func removeLines(name string, r *connect.Report) []string {
	from := strings.Join(append([]string{r.Config}, r.Files...), " and ")
	return append([]string{fmt.Sprintf("Removed %s from %s, and deleted %s.", name, from, term.Count(r.DeletedGrants, "grant"))}, leftLines(r, "Still listed")...)
}

// entryNames gives the client's name for each server, and the gate's where that differs.
func entryNames(servers []*connect.Server) string {
	var names []string
	for _, s := range servers {
		if s.Name == s.Server {
			names = appendOnce(names, s.Name)
		} else {
			names = appendOnce(names, fmt.Sprintf("%s (%s in the gate)", s.Name, s.Server))
		}
	}
	return strings.Join(names, ", ")
}

func appendOnce(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func accessLines(r *connect.Report) (lines []string) {
	var seen, readable, logins, reasons, down []string
	open, asks, unconfined := 0, 0, map[string][]string{}
	for _, s := range r.Servers {
		if slices.Contains(seen, s.Server) {
			continue
		}
		seen, open, asks, readable = append(seen, s.Server), open+s.Open, asks+s.Asks, appendOnce(readable, s.Readable...)
		if s.Unconfined != "" {
			reasons, unconfined[s.Unconfined] = appendOnce(reasons, s.Unconfined), append(unconfined[s.Unconfined], s.Server)
		}
		if s.NeedsLogin {
			logins = append(logins, "`toolgate login "+s.Server+"`")
		} else if s.Down != "" {
			down = append(down, fmt.Sprintf("Not reached: %s: %s. `toolgate doctor` says more.", s.Server, s.Down))
		}
	}
	if len(r.Clients) > 0 {
		reading := ""
		if readable != nil {
			reading = ", and reading " + strings.Join(readable, " and ")
		}
		lines = append(lines, fmt.Sprintf("Open: %s%s. Only read-only tools are open at first.", term.Count(open, "tool"), reading),
			fmt.Sprintf("Will ask: %s, and other files and hosts. %s", term.Count(asks, "tool"), whereToAnswer(r.Clients)))
	}
	for _, reason := range reasons {
		lines = append(lines, fmt.Sprintf("Not confined, and so able to reach all that you can: %s (%s).", strings.Join(unconfined[reason], ", "), strings.TrimSuffix(reason, ".")))
	}
	if logins != nil {
		lines = append(lines, "Log in again, since the gate does not have the client's logins: "+strings.Join(logins, ", ")+".")
	}
	return slices.Concat(lines, readOnlyLines(r), down)
}

func readOnlyLines(r *connect.Report) (lines []string) {
	for _, s := range r.Servers {
		if len(s.ReadOnly) > 0 {
			lines = appendOnce(lines, fmt.Sprintf("Read-only in the sandbox of %s: %s. To let it write, add the file's directory to `write` under servers.%[1]s.sandbox in %[3]s.",
				s.Server, strings.Join(s.ReadOnly, " and "), r.Config))
		}
	}
	return lines
}

func whereToAnswer(clients []clientfile.Client) string {
	var silent []string
	for _, c := range clients {
		if !slices.Contains(showQuestions, c) {
			silent = append(silent, string(c))
		}
	}
	if silent == nil {
		return "You answer in the client."
	}
	return fmt.Sprintf("You answer in `toolgate approval watch`, since %s cannot show the question.", strings.Join(silent, " and "))
}

func leftLines(r *connect.Report, label string) (lines []string) {
	for _, left := range r.Left {
		lines = append(lines, fmt.Sprintf("%s: %s in %s: %s.", label, left.Name, left.File, left.Reason))
	}
	return append(lines, r.Notes...)
}
