package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
)

func (a *app) acceptCommand() *cobra.Command {
	var dryRun, full bool
	var digests []string
	command := &cobra.Command{
		Use:   "accept SERVER [TOOL...]",
		Short: "Print how a server's tools and instructions differ from their pins, and accept exactly that",
		Long: "Print how a server's tools and instructions differ from their pins, and accept exactly that.\n\n" +
			"Each tool gets a line, with changes of access first, and all new wording follows in full. --diff prints the whole difference instead.",
		Example: `  toolgate tools accept github --dry-run
  toolgate tools accept github --dry-run --diff
  toolgate tools accept github create_issue --dry-run
  toolgate tools accept github --digest 5f1c0e7a9b3d4c628e07a1b2c3d4e5f6`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var review catalog.Review
			path := "/admin/servers/" + url.PathEscape(args[0])
			if err := a.admin(cmd, http.MethodGet, path+"/held", nil, &review); err != nil {
				return err
			}
			review, acceptance, err := chooseDifferences(review, args[1:], digests, cmd.Flags().Changed("digest"))
			if err != nil {
				return err
			}
			if err := a.report(review, func() error { return a.printReview(review, full) }); err != nil {
				return err
			}
			switch {
			case len(review.All()) == 0 && review.Stale:
				a.note("server %s is not up, so its tools cannot be compared now: when last read, they were as pinned", review.Server)
			case len(review.All()) == 0:
				a.note("the tools of server %s are as they were pinned: there is nothing to accept", review.Server)
			case dryRun:
				a.note("nothing was accepted: to accept exactly this, run `toolgate tools accept %s --digest %s`",
					review.Server, cmp.Or(acceptance.Digest, strings.Join(acceptance.Digests, ",")))
			default:
				if err := a.admin(cmd, http.MethodPost, path+"/accept", acceptance, nil); err != nil {
					return err
				}
				if len(review.Differences) > 0 {
					a.note("accepted %s of server %s", term.Count(len(review.Differences), "tool"), review.Server)
				}
				if len(review.Dropped) > 0 {
					a.note("forgot the pins of %s that server %s dropped: one that returns is held as new", term.Count(len(review.Dropped), "tool"), review.Server)
				}
				if review.Instructions != nil {
					a.note("accepted the instructions of server %s: clients get them when they next connect", review.Server)
				}
			}
			return nil
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "print the difference and accept nothing")
	command.Flags().BoolVar(&full, "diff", false, "print the whole difference of each definition, in place of the summary")
	command.Flags().StringSliceVar(&digests, "digest", nil, "accept only the differences for which --dry-run or the console gave these `DIGESTS`")
	return command
}

// chooseDifferences narrows a review to what the command line names, and returns the acceptance of exactly that.
func chooseDifferences(review catalog.Review, tools, digests []string, byDigest bool) (_ catalog.Review, acceptance service.Acceptance, err error) {
	if byDigest && len(digests) == 0 {
		return review, acceptance, errors.New("--digest is empty: take it from --dry-run")
	}
	differences := len(review.All())
	if byDigest && differences > 0 {
		if review, err = review.Select(digests); err != nil {
			return review, acceptance, fmt.Errorf("%w, with `toolgate tools accept %s --dry-run`", err, review.Server)
		}
	}
	for _, tool := range tools {
		if tool == "" || !slices.ContainsFunc(review.All(), func(d catalog.Difference) bool { return d.Tool == tool }) {
			return review, acceptance, fmt.Errorf("%q is not among the tools that differ: `toolgate tools accept %s --dry-run` lists them", tool, review.Server)
		}
	}
	if len(tools) > 0 {
		review = review.Filter(func(d catalog.Difference) bool { return slices.Contains(tools, d.Tool) })
	}
	if len(review.All()) == differences {
		return review, service.Acceptance{Digest: review.Digest}, nil
	}
	for _, d := range review.All() {
		acceptance.Digests = append(acceptance.Digests, d.Digest)
	}
	return review, acceptance, nil
}

func (a *app) printReview(review catalog.Review, full bool) error {
	var text strings.Builder
	// A gate of an earlier release gives no summary.
	if full || slices.ContainsFunc(review.Differences, func(d catalog.Difference) bool { return d.Summary == nil }) {
		for _, d := range review.Differences {
			text.WriteString(a.diffText(review.Server+"/"+d.Tool, d))
		}
	} else {
		text.WriteString(summaryText(review))
	}
	for _, d := range review.Dropped {
		text.WriteString(term.Text(fmt.Sprintf("%s/%s (%s): %s", review.Server, nameText(d.Tool), d.Change, d.Reason())) + "\n")
	}
	if d := review.Instructions; d != nil {
		text.WriteString(a.diffText("the instructions of "+review.Server, *d))
	}
	return a.write(text.String())
}

func (a *app) diffText(name string, d catalog.Difference) string {
	colors := map[byte]term.Color{'+': term.Green, '-': term.Red, '@': term.Dim}
	var text strings.Builder
	fmt.Fprintf(&text, "%s (%s)\n", term.Text(name), d.Change)
	for _, line := range d.Lines() {
		shown := term.Text(line)
		if color, ok := colors[line[0]]; ok {
			shown = color.On(a.stdout, shown)
		}
		text.WriteString(shown + "\n")
	}
	return text.String()
}

// summaryText gives a line for each tool, and then each text that changed. A tool's own title is short, and stays on its line.
func summaryText(review catalog.Review) string {
	var lines, wording strings.Builder
	differences := slices.SortedStableFunc(slices.Values(review.Differences), func(a, b catalog.Difference) int { return urgency(b) - urgency(a) })
	for _, d := range differences {
		name := review.Server + "/" + nameText(d.Tool)
		facts, reworded := summaryFacts(d), false
		for _, w := range d.Summary.Wording {
			if w.Path == "title" {
				facts = append(facts, fmt.Sprintf("title %q", w.Offered))
				continue
			}
			reworded = true
			wording.WriteString(term.Text(name+", "+w.Path) + "\n" + quoted("  was ", w.Pinned) + cmp.Or(quoted("  now ", w.Offered), "  now none\n"))
		}
		if reworded {
			facts = append(facts, "wording below")
		}
		if facts == nil {
			facts = []string{"see --diff"}
		}
		lines.WriteString(term.Text(fmt.Sprintf("%s (%s): %s", name, d.Change, strings.Join(facts, "; "))) + "\n")
	}
	if wording.Len() > 0 {
		lines.WriteString("\n")
	}
	return lines.String() + wording.String()
}

// urgency puts first the tools whose access changes, then new ones, then those whose arguments change.
func urgency(d catalog.Difference) int {
	switch s := d.Summary; {
	case d.Change != catalog.Added && s.PinnedAccess != s.Access:
		return 4
	case d.Change == catalog.Added:
		return 3
	case len(s.Added)+len(s.Removed)+len(s.Changed) > 0:
		return 2
	case d.Change.Holds():
		return 1
	}
	return 0
}

func summaryFacts(d catalog.Difference) (facts []string) {
	s := d.Summary
	if d.Change == catalog.Added {
		facts = append(facts, "access "+string(s.Access))
	} else if s.PinnedAccess != s.Access {
		facts = append(facts, fmt.Sprintf("access %s -> %s", s.PinnedAccess, s.Access))
	}
	list := func(label string, names []string) {
		shown := make([]string, len(names))
		for i, name := range names {
			shown[i] = nameText(name)
		}
		if len(names) > 0 {
			facts = append(facts, label+" "+strings.Join(shown, ", "))
		}
	}
	list("arguments added:", s.Added)
	list("arguments removed:", s.Removed)
	list("arguments changed:", s.Changed)
	list("differs in", s.Parts)
	if d.InSessions {
		facts = append(facts, "only in some callers' sessions")
	}
	return facts
}
