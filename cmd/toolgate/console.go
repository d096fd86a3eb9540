package main

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/service"
)

type consoleLink struct {
	Path string `json:"path"`
	service.ConsoleCode
}

func (a *app) consoleCommand() *cobra.Command {
	var readOnly bool
	command := &cobra.Command{
		Use:   "console",
		Short: "Print a link that logs in to the console, once",
		Long: "Print a link that logs in to the console, once, with your own rights: those of the person whose key is in TOOLGATE_KEY, or else the admin's. " +
			"On a machine that `toolgate connect` set up, it logs in as that machine's person.",
		Example: "  toolgate console\n  toolgate console --read-only",
		RunE: func(cmd *cobra.Command, _ []string) error {
			server, err := a.client()
			if err != nil {
				return err
			}
			var link consoleLink
			if readOnly {
				link, err = askForLink(cmd.Context(), server, service.ConsoleRequest{})
			} else {
				link, err = askForOwnLink(cmd.Context(), server)
			}
			if err != nil {
				return err
			}
			rights := link.Principal
			if link.Role != "" {
				rights += ", with the role " + string(link.Role)
			}
			a.note("This link logs in once, as %s.", rights)
			url := server.URL + link.Path
			return a.print(map[string]string{"url": url, "principal": link.Principal, "role": string(link.Role)}, "%s", url)
		},
	}
	command.Flags().BoolVar(&readOnly, "read-only", false, "log in to read every page, and to change nothing")
	return command
}

// askForOwnLink tries TOOLGATE_KEY first. That is often an agent's key, which opens no console, so the admin's token is next.
func askForOwnLink(ctx context.Context, server *client.Client) (consoleLink, error) {
	if key, err := callerKey(); err == nil {
		link, err := askForLink(ctx, server.As(key), service.ConsoleRequest{OwnRights: true})
		if !refusedWith(err, http.StatusForbidden) || server.Token == "" {
			return link, err
		}
	}
	key, err := keptPersonKey(server)
	if err != nil {
		return consoleLink{}, err
	}
	return askForLink(ctx, server, service.ConsoleRequest{OwnRights: true, PersonKey: key})
}

func askForLink(ctx context.Context, server *client.Client, request service.ConsoleRequest) (link consoleLink, _ error) {
	err := server.Call(ctx, http.MethodPost, "/admin/console", request, &link)
	return link, err
}
