// This file has what a person does about their own access: ask for a tool, and ask why.

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/text/timetext"
)

func (a *app) requestCommand() *cobra.Command {
	var wish service.ToolRequest
	var expires string
	command := &cobra.Command{
		Use:   "request [SERVER/TOOL --reason TEXT]",
		Short: "Ask a server's owners for a tool, or list what you may ask for",
		Long: "Ask a server's owners for a tool. With no argument, list the tools that you may ask for, and your open requests.\n\n" +
			"It takes your own key, in TOOLGATE_KEY or else in TOOLGATE_ADMIN_TOKEN. Exit status 1 means that an earlier request for the tool stands denied.",
		Example: `  toolgate request
  toolgate request billing/refund --reason "on call this week" --expires 7d`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			timed := cmd.Flags().Changed("expires")
			switch {
			case len(args) == 0 && (timed || cmd.Flags().Changed("reason")):
				return usageError(cmd, errors.New("name the tool to ask for"))
			case len(args) == 0:
				return withOwnKeyHint(a.listRequests(cmd.Context()))
			case strings.TrimSpace(wish.Reason) == "":
				return errors.New("--reason is required: tell the server's owners what you need the tool for")
			case timed:
				lasts, err := timetext.Duration(expires)
				if err != nil {
					return err
				}
				wish.Seconds = int64(max(lasts/time.Second, 1)) // zero would ask for no end
			}
			wish.Server, wish.Tool = splitTool(args[0])
			return withOwnKeyHint(a.requestTool(cmd.Context(), wish))
		},
	}
	command.Flags().StringVar(&wish.Reason, "reason", "", "`TEXT` that tells the owners what you need it for")
	command.Flags().StringVar(&expires, "expires", "", "ask for it for this `TIME` from when it is granted, such as 7d (default: with no end)")
	return command
}

func withOwnKeyHint(err error) error {
	if refusedWith(err, http.StatusForbidden) {
		return fmt.Errorf("%w. Set TOOLGATE_KEY to your own key, which an admin makes with `toolgate key create user:NAME`", err)
	}
	return err
}

func (a *app) requestTool(ctx context.Context, wish service.ToolRequest) error {
	var r service.OwnRequest
	if err := a.asPerson(ctx, http.MethodPost, "/admin/requests", wish, &r); err != nil {
		return err
	}
	return a.verdict(r.State != approval.Denied, r, func() error {
		if r.State == approval.Denied {
			a.note("No new request was made, since an earlier one stands denied.")
		} else {
			a.note("The server's owners can answer with `toolgate approval watch`. `toolgate request` shows whether it still waits.")
		}
		return a.write(ownRequestText(r) + "\n")
	})
}

func (a *app) listRequests(ctx context.Context) error {
	var list service.RequestList
	if err := a.asPerson(ctx, http.MethodGet, "/admin/requests", nil, &list); err != nil {
		return err
	}
	return a.report(list, func() error {
		lines := []string{"You may ask for these, with `toolgate request SERVER/TOOL --reason TEXT`:"}
		if len(list.Tools) == 0 {
			lines[0] = "There is no tool that you may ask for."
		}
		for _, tool := range list.Tools {
			lines = append(lines, "  "+term.Text(tool))
		}
		if len(list.Requests) > 0 {
			lines = append(lines, "Your requests:")
		}
		for _, r := range list.Requests {
			lines = append(lines, "  "+ownRequestText(r))
		}
		return a.write(strings.Join(lines, "\n") + "\n")
	})
}

func ownRequestText(r service.OwnRequest) string {
	text := r.ID + "  " + r.Tool
	if r.Seconds > 0 {
		text += " for " + timetext.Short(time.Duration(r.Seconds)*time.Second)
	}
	if r.Withdrawn {
		return term.Text(text + ": withdrawn, since you may no longer ask for it")
	}
	if text += ": " + string(r.State); r.By != "" {
		text += " by " + r.By
	}
	if r.Reply != "" {
		text += fmt.Sprintf(", who wrote %q", r.Reply)
	}
	if r.State == approval.Denied {
		return term.Text(text + " (you can ask again in " + timeLeft(r.Expires) + ")")
	}
	return term.Text(text + " (expires in " + timeLeft(r.Expires) + ")")
}

// whyOwn is `why CALLER SERVER/TOOL` for a person whose key has no role.
func (a *app) whyOwn(ctx context.Context, q review.Question, format string) error {
	if q.Headers != (review.Headers{}) || q.All || format == "mermaid" {
		return errors.New("--for, --intent, --all and --format mermaid take the role admin or auditor: with your own key, leave them out")
	}
	var v service.OwnVerdict
	if err := a.asPerson(ctx, http.MethodPost, "/admin/me/why", service.OwnQuestion{Caller: q.Caller, Server: q.Server, Tool: q.Tool, Args: q.Args}, &v); err != nil {
		return err
	}
	return a.verdict(v.Allowed, v, func() error {
		word, reason := "ALLOWED", v.Reason
		if !v.Allowed {
			word, reason = "DENIED", fmt.Sprintf("at stage %s: %s", v.Stage, v.Reason)
		}
		text := fmt.Sprintf("%s  %s\n└─ %s\n", a.paint(word, v.Allowed), term.Text(q.Caller+" "+strings.TrimPrefix(q.Server+"/"+q.Tool, "/")), term.Text(reason))
		if v.Request != "" {
			text += "\nTo ask:\n  " + term.Text(v.Request) + "\n"
		}
		return a.write(text)
	})
}
