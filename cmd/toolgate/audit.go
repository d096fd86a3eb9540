package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/storage"
)

func (a *app) auditCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "audit",
		Short:   "Read the audit log, and prove that nobody has changed it",
		Example: "  toolgate audit tail\n  toolgate audit query --verdict deny --since 1h\n  toolgate audit verify",
	}
	query := &cobra.Command{
		Use:     "query",
		Short:   "Show the records that match, oldest first",
		Long:    "Show the records that match, of all replicas, oldest first. With --json, each is a line as it is stored.",
		Example: "  toolgate audit query --caller agent:ci --verdict deny --since 1h\n  toolgate audit query --kind change --json",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.showRecords(cmd) },
	}
	query.Flags().String("id", "", "one decision and its outcome, by `ID`")
	query.Flags().String("since", "", "the period's start: `WHEN` is a length of time ago, or a date in UTC")
	query.Flags().String("until", "", "the period's end, likewise: a date as `WHEN` includes that day")
	query.Flags().Bool("newest", false, "newest first")
	query.Flags().Int("limit", 0, "at most `N` records")
	tail := a.auditTailCommand()
	for _, flags := range []*pflag.FlagSet{query.Flags(), tail.Flags()} {
		flags.String("caller", "", "what this `PRINCIPAL` did, or an agent did for them")
		flags.String("tool", "", "one `SERVER/TOOL`, or all of a SERVER's")
		flags.String("verdict", "", "allow or deny; for outcomes ok, error, withheld or cancelled")
		flags.String("kind", "", "decision, outcome, change or log")
	}
	command.AddCommand(a.auditVerifyCommand(), tail, query)
	return command
}

// flagParameters returns the command's own flags as the parameters of the same names.
func flagParameters(cmd *cobra.Command) url.Values {
	parameters := url.Values{}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Name != "help" {
			parameters.Set(f.Name, f.Value.String())
		}
	})
	return parameters
}

func (a *app) showRecords(cmd *cobra.Command) error {
	body, err := a.stream(cmd, http.MethodGet, "/admin/audit?"+flagParameters(cmd).Encode(), nil)
	if err != nil {
		return err
	}
	defer body.Close()
	in, out := bufio.NewReaderSize(body, 64<<10), bufio.NewWriter(a.stdout)
	defer out.Flush()
	for shown := false; ; shown = true {
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		line, err := in.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 {
			if !shown {
				a.note("No record matches.")
			}
			return nil
		} else if err != nil {
			return fmt.Errorf("the records were cut short (%w): see the server's log", err)
		}
		if line, err = a.recordLine(line); err != nil {
			return err
		}
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
}

// recordLine returns a stored line as it is printed.
func (a *app) recordLine(stored []byte) ([]byte, error) {
	if a.json {
		return stored, nil
	}
	var r audit.Record
	if err := json.Unmarshal(stored, &r); err != nil {
		return nil, fmt.Errorf("a record is damaged (%w): run `toolgate audit verify`", err)
	}
	return []byte(term.Text(recordText(&r)) + "\n"), nil
}

// recordText says on one line when, what, who and why.
func recordText(r *audit.Record) string {
	why := r.Reason
	if r.Stage != "" {
		why = "at " + r.Stage + ": " + why
	}
	if r.Stage == string(decision.Authenticate) && r.Remote != "" {
		why += " (from " + r.Remote + ")"
	}
	if r.Approver != "" {
		why = strings.TrimSpace("approved by " + r.Approver + " " + why)
	}
	if r.Change != nil {
		if why = changeText(r.Change); r.Model != "" {
			why = strings.TrimSpace("+ model " + r.Model + " " + why)
		}
	}
	parts := []string{
		r.Time.Format(time.RFC3339), r.Replica, fmt.Sprintf("%-6s", cmp.Or(r.Verdict, string(r.Kind))),
		actingFor(r.Caller, r.User), r.Method, r.Tool, why, r.ID,
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "  ")
}

// changeText lists a small change's tuples, and counts a large one's.
func changeText(c *audit.Changed) string {
	const mostListed = 5
	var parts []string
	if c.OtherStore {
		parts = append(parts, "in store "+c.Store)
	}
	if n := c.Writes + c.Deletes; n > mostListed || n > len(c.Added)+len(c.Removed) {
		parts = append(parts, fmt.Sprintf("%s written, %d deleted", term.Count(c.Writes, "tuple"), c.Deletes))
	} else {
		for _, t := range c.Added {
			parts = append(parts, "+ "+t.Describe())
		}
		for _, t := range c.Removed {
			parts = append(parts, "- "+t.String())
		}
	}
	for _, name := range c.Put {
		parts = append(parts, "+ "+name)
	}
	for _, name := range c.Deleted {
		parts = append(parts, "- "+name)
	}
	return strings.Join(parts, "; ")
}

func (a *app) auditVerifyCommand() *cobra.Command {
	var proof audit.Proof
	command := &cobra.Command{
		Use:   "verify [FILE...]",
		Short: "Check the log's chain and its signed checkpoints",
		Long: "Check the audit log, and name the first record that cannot be trusted. It needs no server.\n\n" +
			"With no FILE, it checks data_dir's chain against its checkpoints, and each replica's chain in PostgreSQL.\n" +
			"With files, it checks that they are one chain, in the order given.\n" +
			"Whoever can rewrite data_dir can replace its key and anchors too: give copies that you keep elsewhere.\n\n" +
			"Exit status: 0 sound, 1 tampered with or damaged, 2 error.",
		Example: "  toolgate audit verify\n  toolgate audit verify --anchors kept/anchors.jsonl --public-key kept/audit.pub",
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, files []string) error {
			report, err := a.verifyAudit(cmd.Context(), files, proof)
			if err != nil {
				return err
			}
			return a.verdict(report.OK, report, func() error {
				for _, finding := range report.Chains {
					a.showFinding(finding)
				}
				return nil
			})
		},
	}
	command.Flags().StringVar(&proof.Anchors, "anchors", "", "a `FILE` of checkpoints, in place of data_dir's")
	command.Flags().StringArrayVar(&proof.PublicKeys, "public-key", nil, "a copy of audit.pub, as a `FILE`; repeat it for each replica")
	command.Flags().Uint64Var(&proof.From, "from", 0, "the record `N` at which the log may start, if older files were moved away")
	return command
}

func (a *app) verifyAudit(ctx context.Context, files []string, proof audit.Proof) (*audit.Report, error) {
	if len(files) > 0 {
		return audit.VerifyFiles(files, proof)
	}
	c, err := a.config()
	if err != nil {
		return nil, err
	}
	for _, key := range []string{"data_dir", "database", "audit"} {
		if slices.Contains(c.unreadable, key) {
			return nil, fmt.Errorf("%s in the config cannot be read, and it decides what is verified: correct it, or name the log's files", key)
		}
	}
	trail := audit.Trail{Dir: c.DataDir, Retention: c.Audit.Retention, FileRetention: c.Audit.FileRetention}
	if c.OnPostgres() {
		if trail.DB, err = storage.Inspect(ctx, c.Database); err != nil {
			return nil, fmt.Errorf("%w; to verify this replica's log alone, name its files and --anchors, which are in %s", err, c.DataDir)
		}
		defer trail.DB.Close()
	}
	return trail.Verify(ctx, proof)
}

func (a *app) showFinding(f audit.Finding) {
	if fault := f.Fault; fault != nil {
		where := f.Source
		if fault.File != "" && fault.Line > 0 {
			where = fmt.Sprintf("%s:%d", fault.File, fault.Line)
		}
		fmt.Fprintln(a.stdout, term.Red.On(a.stdout, "FAILED"), term.Text(fmt.Sprintf("%s: record %d: %s", where, fault.Seq, fault.Reason)))
		return
	}
	signed := "the chain alone, with no checkpoints"
	if f.Checkpoints > 0 {
		signed = fmt.Sprintf("signed up to %d by %s", f.Signed, term.Count(f.Checkpoints, "checkpoint"))
	}
	fmt.Fprintln(a.stdout, term.Green.On(a.stdout, "OK"), term.Text(fmt.Sprintf("%s: records %d to %d, %s", f.Source, f.First, f.Last, signed)))
	if f.SelfSigned {
		a.note("Your anchors have no checkpoint of that replica, so only those stored with its records were checked. Add its checkpoints to rule out a rewrite.")
	}
	if f.Pruned {
		a.note("Retention deleted the records before %d, as a signed record in the log says. That is not tampering.", f.First)
	}
	if f.Torn {
		a.note("The last line is unfinished, as a crash or a write in progress leaves it. That is not tampering.")
	}
}
