package service

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/wire"
)

// This file finds the server that a resource's URI belongs to, and keeps what the caller may not read out of a result.

// decideResource returns the server that the call's URI belongs to, and the decision there.
// Among all servers, only those where the caller may read the URI count, so that the others change no answer.
func (c *Call) decideResource(ctx context.Context) (string, *decision.Decision) {
	r := c.Request
	if c.Endpoint != "" {
		return c.Endpoint, r.Resource(ctx, c.Method, c.Endpoint, c.Name)
	}
	// A page is given its tool's results, so no other server may answer for it.
	switch owners, err := r.PageOwners(ctx, "", c.Name); {
	case err != nil:
		r.service.Log.Error("cannot find a page's server", "error", err)
		return "", c.refuseResource(ErrUndecided.Error())
	case len(owners) == 1:
		return owners[0].Server, r.Resource(ctx, c.Method, owners[0].Server, c.Name)
	case len(owners) > 1:
		return "", c.refuseResource(fmt.Sprintf("tools of several servers have a page at this URI: ask at /mcp/%s or /mcp/%s", owners[0].Server, owners[1].Server))
	}
	candidates := r.candidatesFor(c.Kind, c.Name)
	if len(candidates) == 0 {
		r.Refuse(c.Method, "no server has resources")
		return "", &decision.Decision{Hidden: true}
	}
	dry := r.Dry()
	readable := slices.DeleteFunc(slices.Clone(candidates), func(other candidate) bool {
		return !dry.Resource(ctx, c.Method, other.server, c.Name).Allowed
	})
	if len(readable) > 1 && readable[0].matched == 0 {
		// A guess would show the URI to a server that it was not meant for.
		message := fmt.Sprintf("no server lists this URI, and it may belong to several: ask at /mcp/%s or /mcp/%s", readable[0].server, readable[1].server)
		return "", c.refuseResource(message)
	}
	server := append(readable, candidates...)[0].server
	return server, r.Resource(ctx, c.Method, server, c.Name)
}

// refuseResource records and returns the denial of a URI for which no server was chosen.
func (c *Call) refuseResource(message string) *decision.Decision {
	c.Request.Refuse(c.Method, message)
	return &decision.Decision{Stage: decision.CanUse, Message: message}
}

// A candidate is a server that a URI may belong to.
type candidate struct {
	server string
	// matched is the length of the URI's longest prefix that one of its templates has. A listed resource beats any template.
	matched int
}

// candidatesFor returns the servers that have resources, the best match first.
func (r AgentRequest) candidatesFor(kind catalog.Kind, uri string) []candidate {
	var candidates []candidate
	for _, server := range slices.Sorted(maps.Keys(r.Setup.Config.Servers)) {
		c := candidate{server: server}
		if r.Catalog.Find(kind, server, uri) != nil {
			c.matched = len(uri) + 1
		}
		for _, template := range r.Catalog.Items(catalog.Templates, server) {
			if prefix, _, _ := strings.Cut(template.Name, "{"); strings.HasPrefix(uri, prefix) {
				c.matched = max(c.matched, len(prefix))
			}
		}
		if c.matched > 0 || wire.Split(r.Catalog.Capabilities(server)).Get("resources") != nil {
			candidates = append(candidates, c)
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return b.matched - a.matched })
	return candidates
}

// mayRead asks, without a record, about a resource that a server names.
func (r AgentRequest) mayRead(ctx context.Context, server, uri string) bool {
	return r.Dry().Resource(ctx, wire.ReadResource, server, uri).Allowed
}

// dropUnreadable removes from a read's contents the other resources, such as a directory's files, that the caller may not read.
// It reports false if that leaves nothing.
func (c *Call) dropUnreadable(ctx context.Context, response *wire.Message) bool {
	result := response.SplitResult()
	contents := result.Get("contents")
	if contents.Kind() != '[' {
		return true
	}
	var kept []byte // nil while none is dropped, since the contents may be large
	for _, content := range wire.Children(contents) {
		uri, named := wire.Split(content.Value).Text("uri")
		switch readable := !named || uri == c.Name || c.Request.mayRead(ctx, c.Server, uri); {
		case !readable && kept == nil:
			kept = append(make([]byte, 0, len(contents)), bytes.TrimRight(contents[:content.Offset], " \t\r\n")...)
		case readable && kept != nil:
			kept = append(append(kept, content.Value...), ',')
		}
	}
	if len(kept) <= len("[") {
		return kept == nil
	}
	kept[len(kept)-1] = ']'
	response.Result = result.Set("contents", kept).Value()
	return true
}
