package main

import (
	"iter"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/jsonlist"
	"github.com/toolgate/toolgate/internal/matrixfile"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/text/term"
)

func (a *app) matrixCommand() *cobra.Command {
	var (
		q              review.MatrixQuestion
		format, expect string
	)
	command := &cobra.Command{
		Use:   "matrix",
		Short: "Show every caller's verdict on every tool, with the reason",
		Example: `  toolgate matrix --tools github/
  toolgate matrix --format csv > access.csv
  toolgate matrix --expect access.csv`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			server, err := a.client()
			if err != nil {
				return err
			}
			if a.json {
				format = "json"
			}
			// The file may be long, so it is read before the server starts to answer.
			var expected *matrixfile.Expected
			if expect != "" {
				if expected, err = matrixfile.ReadExpected(expect); err != nil {
					return err
				}
			}
			return server.Matrix(cmd.Context(), q, func(m *review.Matrix, entries iter.Seq2[matrixfile.Entry, error]) error {
				if m.Past != nil {
					a.note("%s", m.Past.Note)
				}
				if q.Allowed {
					entries = onlyAllows(entries)
				}
				if expected == nil {
					return matrixfile.Write(a.stdout, format, m, entries)
				}
				return a.reportDifferences(expected.Differences(q, entries))
			})
		},
	}
	command.Flags().StringVar(&q.Callers.Search, "callers", "", "only callers whose name contains each word of `TEXT`")
	command.Flags().StringVar(&q.Tools.Search, "tools", "", "only tools whose SERVER/TOOL, or name for agents, contains each word of `TEXT`")
	command.Flags().BoolVar(&q.Allowed, "allowed", false, "only the verdicts that allow")
	headerFlags(command, &q.Headers)
	atFlag(command, &q.At)
	command.Flags().StringVar(&format, "format", "table", "`FORMAT`: table, csv or json")
	command.Flags().StringVar(&expect, "expect", "", "exit 1 if a verdict differs from those in a CSV or JSON `FILE`; what it omits must be denied")
	command.MarkFlagsMutuallyExclusive("allowed", "expect")
	return command
}

// onlyAllows leaves out the denials in the rows of callers who are allowed something else.
func onlyAllows(entries iter.Seq2[matrixfile.Entry, error]) iter.Seq2[matrixfile.Entry, error] {
	return func(yield func(matrixfile.Entry, error) bool) {
		for entry, err := range entries {
			if (err != nil || entry.Verdict == matrixfile.Allow) && !yield(entry, err) {
				return
			}
		}
	}
}

// reportDifferences prints the differences as they are found. With any, the exit status is 1.
func (a *app) reportDifferences(differences jsonlist.List[matrixfile.Difference]) error {
	differs := false
	var report struct {
		Differences jsonlist.List[matrixfile.Difference] `json:"differences"`
	}
	report.Differences = func(yield func(matrixfile.Difference, error) bool) {
		for d, err := range differences {
			if differs = true; !yield(d, err) {
				return
			}
		}
	}
	err := a.report(report, func() error {
		table := term.NewTable(a.stdout, "CALLER", "TOOL", "EXPECTED", "IS", "REASON")
		for d, err := range report.Differences {
			if err != nil {
				return err
			}
			table.Row(d.Caller, d.Tool, d.Expected, d.Verdict, d.Reason)
		}
		if !differs {
			a.note("The matrix is as expected.")
			return nil
		}
		return table.Flush()
	})
	if err == nil && differs {
		return errDenied
	}
	return err
}
