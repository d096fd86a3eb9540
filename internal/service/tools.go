// This file lists the servers and their tools, and accepts tools that have changed.

package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/owner"
	"github.com/toolgate/toolgate/internal/text/suggest"
	"github.com/toolgate/toolgate/internal/upstream"
)

// A ToolState says whether a tool can be granted.
type ToolState string

// The states. A tool that is held or unchecked is hidden from every caller.
const (
	Offered   ToolState = "offered"
	Reworded  ToolState = "reworded"
	Held      ToolState = "held"
	Unchecked ToolState = "unchecked"
)

// A Tool is one tool in the gate's catalog.
type Tool struct {
	Server string    `json:"server"`
	Name   string    `json:"name"`
	State  ToolState `json:"state"`
	// Reason explains any state but offered.
	Reason string `json:"reason,omitempty"`
	// MayAsk is set in a caller's list if they lack a grant on the tool, and see it since they may ask for one.
	MayAsk bool `json:"may_ask,omitzero"`

	// A held tool has none of the rest.
	Alias       string        `json:"alias,omitempty"`
	Object      string        `json:"object,omitempty"`
	Access      config.Access `json:"access,omitempty"`
	Toolsets    []string      `json:"toolsets,omitempty"`
	Description string        `json:"description,omitempty"`
}

// A ToolList is the whole catalog, or what one caller sees of it.
type ToolList struct {
	Tools []Tool `json:"tools"`
	// Servers says how each upstream is doing: one that was never reached has no tools here.
	Servers []upstream.Status `json:"servers"`
	// ChangedInstructions names the servers whose instructions differ from their pins.
	ChangedInstructions []string `json:"changed_instructions,omitempty"`
	// Dropped names, by server, the pinned tools that it no longer offers.
	Dropped map[string][]string `json:"dropped,omitempty"`
	// Unmatched has, by server, the names in its rules that match none of its tools.
	Unmatched map[string][]string `json:"unmatched,omitempty"`
	// LeftOut are the tools, prompts and resources whose definitions cannot be served.
	LeftOut []catalog.Fault `json:"left_out,omitempty"`
}

// A ToolsRequest asks for the whole catalog or, with a Caller, for what that caller sees.
type ToolsRequest struct {
	Caller      *string
	For, Intent string
}

func (r *Request) listTools(ctx context.Context, in *ToolsRequest) (*ToolList, error) {
	list := &ToolList{Servers: r.serverStatuses(), Dropped: map[string][]string{}, Unmatched: map[string][]string{}}
	snapshot, err := r.catalog(ctx)
	if err != nil {
		return nil, err
	}
	for _, server := range slices.Sorted(maps.Keys(r.setup.Config.Servers)) {
		if snapshot.Review(server).Instructions != nil {
			list.ChangedInstructions = append(list.ChangedInstructions, server)
		}
	}
	switch {
	case in.Caller != nil:
		list.Tools, err = r.toolsOfCaller(ctx, in)
	case in.For+in.Intent != "":
		return nil, invalid("for and intent describe a caller: give caller too")
	default:
		list.Tools = r.allTools(snapshot)
		for _, server := range list.Servers {
			list.LeftOut = append(list.LeftOut, snapshot.Faults(server.Name)...)
			if globs := snapshot.UnmatchedGlobs(server.Name); globs != nil {
				list.Unmatched[server.Name] = globs
			}
			for _, d := range snapshot.Review(server.Name).Dropped {
				list.Dropped[server.Name] = append(list.Dropped[server.Name], d.Tool)
			}
		}
	}
	list.Tools = slices.DeleteFunc(list.Tools, func(t Tool) bool { return r.hides(t.Server) })
	list.ChangedInstructions = slices.DeleteFunc(list.ChangedInstructions, r.hides)
	slices.SortFunc(list.Tools, func(a, b Tool) int { return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Name, b.Name)) })
	return list, err
}

// serverStatuses also has those servers read again that announce no changes, so that a later answer follows them.
func (r *Request) serverStatuses() []upstream.Status {
	for _, server := range r.setup.Upstreams {
		server.RefreshIfStale()
	}
	return slices.DeleteFunc(r.setup.Upstreams.Statuses(), func(s upstream.Status) bool { return r.hides(s.Name) })
}

func (r *Request) toolsOfCaller(ctx context.Context, in *ToolsRequest) ([]Tool, error) {
	caller := &identity.Caller{Principal: *in.Caller, Intent: in.Intent}
	err := identity.ValidatePrincipal(caller.Principal)
	if err == nil && in.For != "" {
		caller.User, err = identity.ParseUser(in.For)
	}
	if err != nil {
		return nil, invalid("%v", err)
	}
	view, err := r.view(ctx)
	if err != nil {
		return nil, err
	}
	dryRun, err := r.setup.Gate.DryRunAs(caller, view)
	if err != nil {
		return nil, err
	}
	listing, err := dryRun.List(ctx, catalog.Tools, "")
	tools := describeTools(dryRun.Catalog, listing.Items)
	for i, item := range listing.Items {
		tools[i].MayAsk = !listing.Granted(item)
	}
	return tools, err
}

func (r *Request) allTools(snapshot *catalog.Snapshot) []Tool {
	tools := describeTools(snapshot, snapshot.Items(catalog.Tools, ""))
	for server := range r.setup.Config.Servers {
		for _, d := range snapshot.Review(server).Differences {
			if d.Change.Holds() {
				tools = append(tools, Tool{Server: server, Name: d.Tool, State: Held, Reason: d.Reason()})
			}
		}
	}
	return slices.CompactFunc(tools, func(a, b Tool) bool { return a.Server == b.Server && a.Name == b.Name && a.Reason == b.Reason }) // a tool may have many variants
}

func describeTools(snapshot *catalog.Snapshot, items []*catalog.Item) []Tool {
	tools := make([]Tool, len(items))
	for i, item := range items {
		tools[i] = Tool{
			Server: item.Server, Name: item.Name, State: Offered, Alias: item.Alias, Object: item.Object,
			Access: item.Access, Toolsets: item.Rules.Toolsets, Description: item.Description,
		}
		if item.Rules.Unchecked {
			tools[i].State, tools[i].Reason = Unchecked, "hidden: its server has checks, and no rule with checks covers it"
		} else if snapshot.Change(item.Server, item.Name) == catalog.Reworded {
			tools[i].State, tools[i].Reason = Reworded, catalog.Reworded.Reason()
		}
	}
	return tools
}

// A ServerList says how each upstream is doing.
type ServerList struct {
	Servers []ServerStatus `json:"servers"`
}

// A ServerStatus is an upstream's health, with the number of its tools and of its differences from its pins.
type ServerStatus struct {
	upstream.Status
	Tools       int `json:"tools"`
	Differences int `json:"differences"`
	// Dropped counts the pinned tools that it no longer offers.
	Dropped int `json:"dropped"`
	// LeftOut counts its definitions that cannot be served.
	LeftOut int `json:"left_out"`
	// Reached is false until this process has read its tools, and so could compare them with their pins.
	Reached bool `json:"reached"`
	// Digest is that of its review, and changes when that does.
	Digest string `json:"digest"`
}

func (r *Request) listServers(ctx context.Context, _ *None) (*ServerList, error) {
	snapshot, err := r.catalog(ctx)
	if err != nil {
		return nil, err
	}
	list := new(ServerList)
	for _, status := range r.serverStatuses() {
		review := snapshot.Review(status.Name)
		list.Servers = append(list.Servers, ServerStatus{
			Status: status, Tools: len(snapshot.Items(catalog.Tools, status.Name)),
			Differences: review.Count(), Dropped: len(review.Dropped), LeftOut: len(snapshot.Faults(status.Name)),
			Reached: snapshot.Capabilities(status.Name) != nil, Digest: review.Digest,
		})
	}
	return list, nil
}

// catalogWith returns the catalog, or an error if the config has no such server.
func (r *Request) catalogWith(ctx context.Context, server string) (*catalog.Snapshot, error) {
	if servers := r.setup.Config.Servers; servers[server] == nil {
		hint := suggest.HintOrList(server, slices.DeleteFunc(slices.Sorted(maps.Keys(servers)), r.hides))
		return nil, &Error{Kind: NotFound, Code: "server_not_found", Message: fmt.Sprintf("no server %q is configured%s", server, hint)}
	}
	return r.catalog(ctx)
}

func (r *Request) reviewTools(ctx context.Context, _ *None) (catalog.Review, error) {
	server := r.Target.Server
	snapshot, err := r.catalogWith(ctx, server)
	if err != nil {
		return catalog.Review{}, err
	}
	if snapshot.Capabilities(server) == nil {
		return catalog.Review{}, &Error{
			Kind: Conflict, Code: "server_not_reached",
			Message: fmt.Sprintf("server %s has not been reached, so its tools are not known: `toolgate tools` says why", server),
		}
	}
	review := snapshot.Review(server)
	review.Stale = slices.ContainsFunc(r.serverStatuses(), func(s upstream.Status) bool { return s.Name == server && s.State != upstream.Up })
	review.Differences = slices.Clone(review.Differences)
	for i, d := range review.Differences {
		review.Differences[i].Diff, review.Differences[i].Summary = d.Lines(), d.Summarize(snapshot.RulesFor(server, d.Tool))
	}
	if d := review.Instructions; d != nil {
		review.Instructions = new(*d)
		review.Instructions.Diff = d.Lines()
	}
	return review, nil
}

// An Acceptance names the differences that were reviewed: all of a server's by the review's Digest, or some by their own Digests.
type Acceptance struct {
	Digest  string   `json:"digest,omitempty"`
	Digests []string `json:"digests,omitempty"`
}

// acceptTools answers with the differences that it accepted.
func (r *Request) acceptTools(ctx context.Context, in *Acceptance) (catalog.Review, error) {
	review, err := r.reviewTools(ctx, nil)
	if err != nil {
		return review, err
	}
	digests := in.Digests
	if in.Digest != "" {
		digests = append(digests, in.Digest)
	}
	if len(digests) == 0 {
		return review, invalid("digest is missing: take it from GET /admin/servers/%s/held", review.Server)
	}
	if review, err = review.Select(digests); err == nil {
		err = r.service.Catalog.Accept(ctx, review.Server, r.serverAuthor(), digests...)
	}
	if errors.Is(err, catalog.ErrMoved) {
		err = &Error{Kind: Conflict, Code: "tools_changed", Message: err.Error()}
	}
	return review, err
}

// serverAuthor returns the caller as the author of a change to the target server. An owner must still own it once the change has the write lock.
func (r *Request) serverAuthor() authz.Author {
	by := r.author()
	if r.owner == nil {
		return by
	}
	confirmCaller := by.Guard
	by.Guard = func(ctx context.Context, view *authz.View) error {
		if err := confirmCaller(ctx, view); err != nil {
			return err
		}
		return owner.ConfirmServer(ctx, view, r.owner.Person, r.Target.Server)
	}
	return by
}

func (r *Request) catalog(ctx context.Context) (*catalog.Snapshot, error) {
	view, err := r.view(ctx)
	if err != nil {
		return nil, err
	}
	return r.setup.Gate.Catalog(view)
}
