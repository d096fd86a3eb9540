package main

import (
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
)

func (a *app) offboardCommand() *cobra.Command {
	var request service.OffboardRequest
	command := &cobra.Command{
		Use:   "offboard PERSON",
		Short: "Suspend a person who has left, end their keys and logins, and list what they owned",
		Long: "Suspend a person, and in the same step end their keys, the keys and task tokens that act or answer for them,\n" +
			"their console and upstream logins, and their requests. It is safe to run again.\n" +
			"It changes no store but the gate's.",
		Example: "  toolgate offboard alice --dry-run\n  toolgate offboard alice",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Person = args[0]
			var done service.Offboarded
			if err := a.admin(cmd, http.MethodPost, "/admin/offboard", request, &done); err != nil {
				return err
			}
			if !done.Known {
				a.note("warning: no grant, key or login names %s: check the name", done.Person)
			}
			if os.Getenv("FGA_STORE_ID") != "" {
				a.note("note: this acts on the gate's store only. Delete the tuples of %s in any other store yourself", done.Person)
			}
			return a.report(done, func() error { return a.write(describeOffboarding(&done)) })
		},
	}
	command.Flags().BoolVar(&request.DryRun, "dry-run", false, "show what would end, and change nothing")
	return command
}

func describeOffboarding(o *service.Offboarded) string {
	var text strings.Builder
	lines := func(start string, ends ...string) {
		for _, end := range ends {
			text.WriteString(term.Text(start+end) + "\n")
		}
	}
	suspended, ended := "suspended ", "ended "
	if o.DryRun {
		suspended, ended = "would suspend ", "would end "
	}
	lines(suspended, o.Person)
	for _, k := range o.Keys {
		lines(ended, k.String())
	}
	lines(ended+"the login at server:", o.Logins...)
	lines(ended+"request ", o.Requests...)
	lines("they owned ", o.Owned.Servers...)
	lines("they owned ", o.Owned.Teams...)
	lines("they owned the source ", o.Owned.Sources...)
	for _, k := range o.KeysMade {
		lines("they made, and this leaves, ", k.String())
	}
	return text.String()
}
