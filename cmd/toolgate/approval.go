package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/text/timetext"
)

func (a *app) approvalCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "approval",
		Short: "See the requests that wait for a person, and allow or deny them",
		Long: "See the requests that wait for a person, and allow or deny them.\n\n" +
			"A person answers with their own key, in TOOLGATE_KEY or else in TOOLGATE_ADMIN_TOKEN. The admin token lists every request, and answers none.",
		Example: `  toolgate tuple write user:alice owner server:db
  export TOOLGATE_KEY=$(toolgate key create user:alice)
  toolgate approval watch`,
	}
	list := &cobra.Command{
		Use:     "list",
		Short:   "Show the requests that wait, with their exact arguments and what each answer would grant",
		Example: "  toolgate approval list",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.listApprovals(cmd) },
	}
	show := &cobra.Command{
		Use:     "show ID",
		Short:   "Show one request, with who answered it and whether its call ran",
		Example: "  toolgate approval show k3v7q2m5xw4a",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.showApproval(cmd, args[0]) },
	}
	denial := service.ApprovalAnswer{Allow: new(false)}
	deny := &cobra.Command{
		Use:     "deny ID",
		Short:   "Refuse a request",
		Example: `  toolgate approval deny k3v7q2m5xw4a --reason "use the staging database"`,
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.answerApproval(cmd, args[0], denial) },
	}
	deny.Flags().StringVar(&denial.Reason, "reason", "", "`TEXT` to tell the one who asked")
	command.AddCommand(list, show, a.approvalWatchCommand(), a.approvalAllowCommand(), deny)
	return command
}

func (a *app) approvalAllowCommand() *cobra.Command {
	var expires string
	answer := service.ApprovalAnswer{Allow: new(true)}
	command := &cobra.Command{
		Use:   "allow ID",
		Short: "Let a call run once, or write the grants that a request asks for",
		Long: "Let a call run once, or write the grants that a request asks for.\n\n" +
			"With no flag, a call runs once and nothing is granted, and a person gets a tool for as long as they asked.",
		Example: `  toolgate approval allow k3v7q2m5xw4a
  toolgate approval allow k3v7q2m5xw4a --expires 1h
  toolgate approval allow k3v7q2m5xw4a --always`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("expires") {
				if answer.Expires, err = timetext.Future(expires, time.Now()); err != nil {
					return err
				}
			}
			return a.answerApproval(cmd, args[0], answer)
		},
	}
	command.Flags().StringVar(&expires, "expires", "", "write the grants, and end them `WHEN`: in 1h, in 30d, or at the start of a date (UTC)")
	command.Flags().BoolVar(&answer.Always, "always", false, "write the grants, with no end")
	command.MarkFlagsMutuallyExclusive("expires", "always")
	return command
}

// personClient returns a client of the admin port with the [personKey], or else with the admin's token.
func (a *app) personClient() (*client.Client, error) {
	c, err := a.client()
	if err != nil {
		return nil, err
	}
	key, err := personKey(c)
	if err != nil {
		return nil, err
	}
	return c.As(cmp.Or(key, c.Token)), nil
}

// asPerson makes one JSON call with [app.personClient].
func (a *app) asPerson(ctx context.Context, method, path string, in, out any) error {
	c, err := a.personClient()
	if err != nil {
		return err
	}
	if err = c.Call(ctx, method, path, in, out); refusedWith(err, http.StatusUnauthorized) {
		return errors.New("this takes a valid key of your own in TOOLGATE_KEY: an admin makes one with `toolgate key create user:NAME`")
	}
	return err
}

// refusedWith reports whether err is a server's answer with this status.
func refusedWith(err error, status int) bool {
	failure, ok := errors.AsType[*client.Error](err)
	return ok && failure.Status == status
}

func (a *app) listApprovals(cmd *cobra.Command) error {
	me, err := a.identify(cmd)
	if err != nil {
		return err
	}
	if me.Principal == "" {
		return a.cannotAnswer(cmd, me, "", "toolgate approval list")
	}
	var list service.ApprovalList
	if err := a.asPerson(cmd.Context(), http.MethodGet, "/admin/approvals", nil, &list); err != nil {
		return err
	}
	return a.report(list, func() error {
		for _, q := range list.Approvals {
			if err := a.write(questionText(q, a.columns()) + "\n"); err != nil {
				return err
			}
		}
		switch seesAll := me.Role == identity.Admin || me.Role == identity.Auditor; {
		case len(list.Approvals) > 0:
		case seesAll:
			a.note("No request waits.")
		case list.MayAnswer:
			a.note("No request waits that %s may answer.", me.Principal)
		}
		if !list.MayAnswer {
			fmt.Fprintln(a.stderr, term.Lines(a.cannotAnswer(cmd, me, "", "toolgate approval watch").Error()))
		}
		return nil
	})
}

func (a *app) showApproval(cmd *cobra.Command, id string) error {
	var status approval.Status
	if err := a.asPerson(cmd.Context(), http.MethodGet, approvalPath(id), nil, &status); err != nil {
		return err
	}
	return a.report(status, func() error { return a.write(statusText(&status, a.columns())) })
}

func (a *app) answerApproval(cmd *cobra.Command, id string, answer service.ApprovalAnswer) error {
	me, err := a.identify(cmd)
	if err != nil {
		return err
	}
	if !me.Person {
		return a.cannotAnswer(cmd, me, id, commandAsTyped())
	}
	var outcome approval.Outcome
	if err := a.asPerson(cmd.Context(), http.MethodPost, approvalPath(id), answer, &outcome); err != nil {
		return err
	}
	return a.report(outcome, func() error { return a.write(outcomeText(&outcome)) })
}

func approvalPath(id string) string { return "/admin/approvals/" + url.PathEscape(id) }
