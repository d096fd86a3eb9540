// This file lets a person ask for a tool, and see what became of that.

package service

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/catalog"
)

// maxRequestSeconds is ten years. For longer, a person asks with no end.
const maxRequestSeconds = 3650 * 24 * 60 * 60

// A ToolRequest is a person's wish for a tool.
type ToolRequest struct {
	Server string `json:"server"`
	Tool   string `json:"tool"`
	Reason string `json:"reason"`
	// Seconds is how long they want it, from when it is granted; or zero for no end.
	Seconds int64 `json:"seconds,omitzero"`
}

// An OwnRequest is what a person may know of a request that they made. It names no grant, since that may show where a link leads.
type OwnRequest struct {
	ID      string         `json:"id"`
	Tool    string         `json:"tool"`
	Reason  string         `json:"reason,omitempty"`
	Seconds int64          `json:"seconds,omitzero"`
	State   approval.State `json:"state"`
	// Expires is when the request, or its denial, is forgotten.
	Expires time.Time `json:"expires"`
	// By is who answered, and Reply what they had to say.
	By    string `json:"by,omitempty"`
	Reply string `json:"reply,omitempty"`
	// Withdrawn is set while nobody can grant it, since the person may no longer ask for it.
	Withdrawn bool `json:"withdrawn,omitzero"`
	// Ended says how it left the queue, if it has. Until is when its grants end, if they do.
	Ended approval.End `json:"ended,omitempty"`
	Until time.Time    `json:"until,omitzero"`
}

// A RequestList has the tools that a person may ask for, as SERVER/TOOL, and their requests.
type RequestList struct {
	Tools    []string     `json:"tools"`
	Requests []OwnRequest `json:"requests"`
	// Ended has those that were granted, were used or expired in the last day.
	Ended []OwnRequest `json:"ended"`
}

func ownRequest(r *approval.Request) OwnRequest {
	own := OwnRequest{
		ID: r.ID, Tool: strings.TrimPrefix(r.Tool, "tool:"), Reason: r.Intent, Seconds: r.Seconds,
		State: r.State, Expires: r.Expires, By: r.By, Reply: r.Reason,
	}
	if r.Ended != nil {
		own.Ended, own.Until = r.Ended.How, r.Ended.Until
	}
	return own
}

// ownTools returns the caller's request to the gate, and the tools that a list would show them.
func (r *Request) ownTools(ctx context.Context) (_ *gate.Request, listing gate.Listing, _ error) {
	view, err := r.view(ctx)
	if err != nil {
		return nil, listing, err
	}
	request, err := r.setup.Gate.NewRequest(r.Caller, view)
	if err == nil {
		listing, err = request.Dry().List(ctx, catalog.Tools, "")
	}
	return request, listing, err
}

// findListed returns the tool of this name, or nil. With no server, the name is the tool's at /mcp.
// It looks in the listing alone, so a hidden tool is no different from one that does not exist.
func findListed(listing gate.Listing, server, name string) *catalog.Item {
	i := slices.IndexFunc(listing.Items, func(item *catalog.Item) bool {
		return item.Server == server && item.Name == name || server == "" && item.Alias == name
	})
	if i < 0 {
		return nil
	}
	return listing.Items[i]
}

func (r *Request) listRequests(ctx context.Context, _ *None) (list RequestList, _ error) {
	request, listing, err := r.ownTools(ctx)
	if err != nil {
		return list, err
	}
	for _, item := range listing.Items {
		if !listing.Granted(item) {
			list.Tools = append(list.Tools, item.Server+"/"+item.Name)
		}
	}
	made, err := r.setup.Gate.Approvals.MadeBy(request.View, r.Caller.Principal)
	if err != nil {
		return list, err
	}
	for _, each := range made {
		own := ownRequest(each)
		own.Withdrawn = each.Withdrawn(ctx, request.View)
		list.Requests = append(list.Requests, own)
	}
	ended, err := r.setup.Gate.Approvals.EndedOf(request.View, r.Caller.Principal)
	for _, each := range ended {
		list.Ended = append(list.Ended, ownRequest(each))
	}
	return list, err
}

// requestTool returns the request that it opened or, while an earlier one for that tool stands denied, that one.
func (r *Request) requestTool(ctx context.Context, in *ToolRequest) (none OwnRequest, _ error) {
	switch {
	case strings.TrimSpace(in.Reason) == "":
		return none, invalid("a reason is required: tell the server's owners what you need the tool for")
	case len(in.Reason) > approval.MaxReason:
		return none, invalid("the reason is longer than %d bytes: shorten it", approval.MaxReason)
	case in.Seconds < 0 || in.Seconds > maxRequestSeconds:
		return none, invalid("the time must be between a second and 3650 days: give such a time, or none to ask with no end")
	}
	request, listing, err := r.ownTools(ctx)
	if err != nil {
		return none, err
	}
	item := findListed(listing, in.Server, in.Tool)
	if item == nil {
		return none, gate.ErrCannotAsk
	}
	opened, err := request.RequestTool(ctx, item.Server, item.Name, in.Reason, time.Duration(in.Seconds)*time.Second)
	if err != nil {
		return none, err
	}
	return ownRequest(opened), nil
}
