// This file has `toolgate tools --mine`, with which a person sees their own access.

package main

import (
	"context"
	"net/http"

	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
)

func (a *app) listOwnTools(ctx context.Context) error {
	var access service.OwnAccess
	if err := a.asPerson(ctx, http.MethodGet, "/admin/me/access", nil, &access); err != nil {
		return withOwnKeyHint(err)
	}
	return a.report(access, func() error {
		if len(access.Tools) == 0 {
			a.note("There is no tool that you may use or ask for. Ask an admin, or the owner of the server that you need, for a grant.")
			return nil
		}
		if access.UnlistedAgents > 0 {
			a.note("%d more of your agents are not listed.", access.UnlistedAgents)
		}
		table := term.NewTable(a.stdout, "WHO", "TOOL", "MAY")
		for _, tool := range access.Tools {
			may := "use"
			if tool.MayAsk {
				may = "ask"
			}
			table.Row("you", tool.Server+"/"+tool.Name, may)
		}
		for _, agent := range access.Agents {
			for _, tool := range agent.MayUse {
				table.Row(agent.Agent, tool, "use")
			}
			for _, tool := range agent.MayAsk {
				table.Row(agent.Agent, tool, "ask")
			}
			if len(agent.MayUse)+len(agent.MayAsk) == 0 {
				table.Row(agent.Agent, "-", "nothing")
			}
		}
		return table.Flush()
	})
}
