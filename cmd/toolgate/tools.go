package main

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/upstream"
)

func (a *app) toolsCommand() *cobra.Command {
	var user, intent string
	var mine bool
	command := &cobra.Command{
		Use:   "tools [CALLER]",
		Short: "List every tool behind the gate, or those that one caller sees",
		Example: `  toolgate tools
  toolgate tools --mine
  toolgate tools agent:ci
  toolgate tools agent:chat --for alice --intent "plan next week"`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := "/admin/tools"
			switch {
			case mine && (len(args) == 1 || user != "" || intent != ""):
				return errors.New("--mine is about you and your agents: leave out the caller, --for and --intent")
			case mine:
				return a.listOwnTools(cmd.Context())
			case len(args) == 1 && !strings.Contains(args[0], ":") && len(cmd.SuggestionsFor(args[0])) > 0:
				return usageError(cmd, unknownCommand(cmd, args))
			case len(args) == 1:
				path += "?" + url.Values{"caller": args, "for": {user}, "intent": {intent}}.Encode()
			case user != "" || intent != "":
				return errors.New("--for and --intent describe a caller: name one, as in `toolgate tools agent:chat --for alice`")
			}
			var list service.ToolList
			if err := a.admin(cmd, http.MethodGet, path, nil, &list); err != nil {
				return err
			}
			defer a.noteTools(list, args)
			return a.report(list, func() error { return a.printTools(list.Tools) })
		},
	}
	command.Flags().StringVar(&user, "for", "", "the `USER` that the caller acts for")
	command.Flags().StringVar(&intent, "intent", "", "the `TEXT` of what the person asked for")
	command.Flags().BoolVar(&mine, "mine", false, "list what you and your agents may use or ask for, with your own key")
	command.AddCommand(a.showToolCommand(), a.acceptCommand())
	return command
}

func (a *app) printTools(tools []service.Tool) error {
	if len(tools) == 0 {
		return nil
	}
	table := term.NewTable(a.stdout, "TOOL", "ACCESS", "STATE", "ABOUT")
	for _, tool := range tools {
		state := string(tool.State)
		if tool.MayAsk {
			state = "may ask"
		}
		table.Row(tool.Server+"/"+tool.Name, string(tool.Access), state, cmp.Or(tool.Reason, summary(tool.Description)))
	}
	return table.Flush()
}

// summary returns as much of a description as fits in a table.
func summary(description string) string {
	const width = 60
	text := []rune(strings.Join(strings.Fields(description), " "))
	if len(text) > width {
		return string(text[:width-1]) + "…"
	}
	return string(text)
}

// noteTools says why tools may be missing from a list, and what to do next.
func (a *app) noteTools(list service.ToolList, caller []string) {
	for _, server := range list.Servers {
		if server.State != upstream.Up {
			a.note("server %s is %s", server.Name, strings.TrimSuffix(string(server.State)+": "+server.Error, ": "))
		}
	}
	for _, fault := range list.LeftOut {
		a.note("server %s: %s", fault.Server, fault)
	}
	noted := map[string]bool{}
	for _, tool := range list.Tools {
		if (tool.State == service.Held || tool.State == service.Reworded) && !noted[tool.Server] {
			noted[tool.Server] = true
			a.note("server %s changed its tools: see how with `toolgate tools accept %[1]s --dry-run`", tool.Server)
		}
	}
	for _, server := range list.Servers {
		if dropped := list.Dropped[server.Name]; len(dropped) > 0 {
			a.note("server %s no longer offers %s: see `toolgate tools accept %[1]s --dry-run`", server.Name, term.Count(len(dropped), "pinned tool"))
		}
	}
	for _, server := range list.ChangedInstructions {
		a.note("server %s has instructions that are not accepted: see them with `toolgate tools accept %[1]s --dry-run`", server)
	}
	switch {
	case len(list.Tools) > 0:
	case len(list.Servers) == 0:
		a.note("no servers are configured, or none that you own: add one under `servers` in toolgate.yaml")
	case len(caller) == 1:
		a.note("%s sees no tools: grant some, as with `%s`", caller[0], term.Command("toolgate", "tuple", "write", caller[0], "reader", "server:"+list.Servers[0].Name))
	}
}
