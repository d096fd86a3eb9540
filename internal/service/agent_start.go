// This file makes a request wait for what the catalog does not have yet: a server that is still starting, and the caller's own lists.
// Each wait ends with a new authentication, and that is the only cause of an error here.

package service

import (
	"context"

	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/upstream"
)

// AwaitLists returns the request with a catalog that has the caller's lists of a kind at an endpoint.
func (r AgentRequest) AwaitLists(ctx context.Context, kind catalog.Kind, endpoint string, client upstream.Client) (AgentRequest, error) {
	r, err := r.awaitStart(ctx, endpoint, func(name string) bool {
		// A server that knows who calls may not offer this caller what is stored.
		return !r.Catalog.Knows(name, kind) || r.Setup.Upstreams[name].NeedsSession(r.Owner(), client)
	})
	if err != nil {
		return r, err
	}
	return r.awaitOwnLists(ctx, endpoint, client)
}

// AwaitTarget moves a call to a catalog that has its tool, prompt or resource as the server offers it now.
func (c *Call) AwaitTarget(ctx context.Context, client upstream.Client) (err error) {
	if c.Kind != catalog.Tools && c.Kind != catalog.Prompts {
		// Any server may answer for a URI that it has not listed.
		c.Request, err = c.Request.awaitStart(ctx, c.Endpoint, func(name string) bool { return c.Request.Unreached(name, "") != "" })
		return err
	}
	item := c.Request.Catalog.Find(c.Kind, c.Endpoint, c.Name)
	if item == nil || item.Stored {
		if c.Request, err = c.Request.awaitServer(ctx, c.unreachedServer()); err != nil {
			return err
		}
		item = c.Request.Catalog.Find(c.Kind, c.Endpoint, c.Name)
	}
	// The caller's own session may have added the tool a moment ago, or may not have been asked yet.
	if item == nil || item.StandIn {
		c.Request, err = c.Request.awaitOwnLists(ctx, c.Endpoint, client)
	}
	return err
}

// awaitServer waits for a call's server, if that has not been reached. Since a list may have shown its stored tools, a caller with access
// waits for as long as a call may take. The tool that is named makes no difference, or the time would tell a hidden one from none.
func (r AgentRequest) awaitServer(ctx context.Context, name string) (AgentRequest, error) {
	switch server := r.Setup.Upstreams[name]; {
	case server == nil:
		return r, nil
	case server.LacksLogin() && r.hasAccess(ctx, name):
		server.RetryWithLogin(ctx, r.Owner())
		return r.reauthenticated(ctx)
	case !r.Catalog.Knows(name, catalog.Tools):
		return r.awaitStart(ctx, name, func(string) bool { return true })
	case r.hasAccess(ctx, name):
		server.AwaitTried(ctx)
		return r.reauthenticated(ctx)
	}
	return r, nil
}

// awaitStart waits for the needed servers at an endpoint to be tried, until the service is ready.
// Only a client on this machine waits: it may have started the gate, and may ask for its lists only once. Others have /healthz.
func (r AgentRequest) awaitStart(ctx context.Context, endpoint string, needed func(server string) bool) (AgentRequest, error) {
	if r.Caller.Instance == "" {
		return r, nil
	}
	waited := false
	for name, server := range r.Setup.Upstreams {
		if endpoint != "" && name != endpoint || !needed(name) {
			continue
		}
		waited = true
		select {
		case <-server.Tried():
		case <-r.service.ready:
		case <-ctx.Done():
		}
	}
	if !waited {
		return r, nil
	}
	return r.reauthenticated(ctx)
}

// awaitOwnLists returns the request with the lists of the caller's own sessions at an endpoint, once those that are being read have come.
// A server that knows who calls may offer each caller other tools, so it gets a session if the caller has access to it.
func (r AgentRequest) awaitOwnLists(ctx context.Context, endpoint string, client upstream.Client) (AgentRequest, error) {
	servers := r.Setup.Upstreams
	if endpoint != "" {
		if servers[endpoint] == nil {
			return r, nil
		}
		servers = upstream.Servers{endpoint: servers[endpoint]}
	}
	waited := false
	for name, server := range servers {
		if server.RefreshIfStale(); server.NeedsSession(r.Owner(), client) && r.hasAccess(ctx, name) {
			server.StartSession(r.Owner(), client)
			waited = true // its lists may come before the wait below begins
		}
	}
	for _, server := range servers {
		waited = server.AwaitLists(ctx, r.Owner(), client) || waited
	}
	if !waited {
		return r, nil
	}
	return r.reauthenticated(ctx)
}
