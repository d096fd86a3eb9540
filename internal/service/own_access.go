// This file tells a person what they and their agents may use. It names no tool that their own list of tools lacks.

package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/tuples"
)

// maxOwnAgents is how many of a person's agents are listed, since each takes a list of tools.
const maxOwnAgents = 100

// OwnAccess is what a person may use or ask for, alone and through their agents.
type OwnAccess struct {
	Tools  []OwnTool  `json:"tools"`
	Agents []OwnAgent `json:"agents"`
	// UnlistedAgents counts those that Agents has no room for.
	UnlistedAgents int `json:"unlisted_agents,omitzero"`
}

// An OwnTool is a tool in a person's list.
type OwnTool struct {
	Server      string `json:"server"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// MayAsk is set if they lack a grant on it, and see it since they may ask for one.
	MayAsk bool `json:"may_ask,omitzero"`
	// Approval is set if a call may have to wait for an approver.
	Approval bool `json:"approval,omitzero"`
}

// An OwnAgent may act for a person. While it does, it may use some of their tools and ask for others, each named as SERVER/TOOL.
type OwnAgent struct {
	Agent  string   `json:"agent"`
	MayUse []string `json:"may_use"`
	MayAsk []string `json:"may_ask"`
}

func (r *Request) getOwnAccess(ctx context.Context, _ *None) (access OwnAccess, _ error) {
	request, listing, err := r.ownTools(ctx)
	if err != nil {
		return access, err
	}
	known := map[string]bool{}
	for _, item := range listing.Items {
		known[item.Object] = true
		access.Tools = append(access.Tools, OwnTool{item.Server, item.Name, item.Description, !listing.Granted(item), mayWaitForApprover(item)})
	}
	slices.SortFunc(access.Tools, func(a, b OwnTool) int { return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Name, b.Name)) })
	agents, err := r.ownAgents(ctx, request)
	if err != nil {
		return access, err
	}
	access.UnlistedAgents = max(len(agents)-maxOwnAgents, 0)
	for _, name := range agents[:len(agents)-access.UnlistedAgents] {
		agent, err := r.accessOfAgent(ctx, request, name, known)
		if err != nil {
			return OwnAccess{}, err
		}
		access.Agents = append(access.Agents, agent)
	}
	return access, nil
}

func mayWaitForApprover(item *catalog.Item) bool {
	return slices.ContainsFunc(item.Rules.Rules, func(each *rule.Rule) bool { return each.Approval.Required() })
}

// ownAgents returns, in order, the agents that are the caller's delegates or have a key that acts for the caller.
// One that may act for anyone is not theirs for that reason alone.
func (r *Request) ownAgents(ctx context.Context, own *gate.Request) (agents []string, _ error) {
	person := r.Caller.Principal
	keys, err := r.setup.Identity.Keys(ctx)
	if err != nil {
		return nil, err
	}
	for _, k := range keys {
		if k.For == person && !k.Task && (k.Expires.IsZero() || k.Expires.After(own.Now)) {
			agents = append(agents, k.Principal)
		}
	}
	delegations, err := own.View.Read(ctx, tuples.Filter{Relation: "delegate", Object: person})
	if err != nil {
		return nil, err
	}
	for _, t := range delegations {
		holds, err := own.View.Check(ctx, engine.Query{User: t.User, Relation: t.Relation, Object: person, Facts: engine.Facts{Now: own.Now}})
		if err != nil {
			return nil, err
		} else if holds {
			agents = append(agents, t.User)
		}
	}
	slices.Sort(agents)
	return slices.Compact(agents), nil
}

// accessOfAgent lists an agent's tools as the gate would while it acts for the caller. It keeps to the known ones,
// since a server may offer the agent's session a tool that the person's lacks.
func (r *Request) accessOfAgent(ctx context.Context, own *gate.Request, name string, known map[string]bool) (OwnAgent, error) {
	agent := OwnAgent{Agent: name}
	request, err := r.setup.Gate.DryRunAs(&identity.Caller{Principal: name, User: r.Caller.Principal}, own.View)
	if err != nil {
		return agent, err
	}
	listing, err := request.List(ctx, catalog.Tools, "")
	for _, item := range listing.Items {
		switch {
		case !known[item.Object]:
		case listing.Granted(item):
			agent.MayUse = append(agent.MayUse, item.Server+"/"+item.Name)
		default:
			agent.MayAsk = append(agent.MayAsk, item.Server+"/"+item.Name)
		}
	}
	slices.Sort(agent.MayUse)
	slices.Sort(agent.MayAsk)
	return agent, err
}
