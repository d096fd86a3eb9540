// This file is the can_use stage for the pages of MCP Apps: a tool's pages come with the tool, unless a block closes them.

package gate

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/wire"
)

// AppTools returns the granted tools in the caller's list that have a page, on one server or on all. It leaves no record.
func (r *Request) AppTools(ctx context.Context, server string) (Listing, error) {
	hasPage := func(tool *catalog.Item) bool { return len(tool.App.Pages) > 0 }
	if !slices.ContainsFunc(r.Catalog.Items(catalog.Tools, server), hasPage) {
		return Listing{}, nil
	}
	listing, err := r.listUsable(ctx, catalog.Tools, r.Catalog.Items(catalog.Tools, server))
	if err != nil && !errors.Is(err, errNoDelegate) {
		return Listing{}, err
	}
	listing.Items = slices.DeleteFunc(listing.Items, func(tool *catalog.Item) bool { return !hasPage(tool) || !listing.Granted(tool) })
	listing, _, err = r.listServingIntent(ctx, listing)
	return listing, err
}

// PageOwners returns, for each server on which a tool in the caller's list has this page, the first such tool.
func (r *Request) PageOwners(ctx context.Context, server, uri string) ([]*catalog.Item, error) {
	if !strings.HasPrefix(uri, wire.AppScheme) {
		return nil, nil
	}
	tools, err := r.AppTools(ctx, server)
	return pageOwners(tools.Items, uri), err
}

func pageOwners(tools []*catalog.Item, uri string) (owners []*catalog.Item) {
	for _, tool := range tools {
		if slices.Contains(tool.App.Pages, uri) && !slices.ContainsFunc(owners, func(owner *catalog.Item) bool { return owner.Server == tool.Server }) {
			owners = append(owners, tool)
		}
	}
	return owners
}

// canReadPage is canRead for a tool's page. The tool is among the objects, since it is the tool's grant that is used.
func (r *Request) canReadPage(ctx context.Context, tool *catalog.Item, uri string) (target string, objects []string, step decision.Step, err error) {
	checker, err := r.newChecker(tool.Server)
	if err != nil {
		return "", nil, step, err
	}
	if _, _, step, err = r.canUse(ctx, catalog.Tools, tool.Server, tool.Name); err == nil {
		err = checker.Unblocked(ctx, uri)
	}
	step.Detail = "it is a page of " + tool.Object
	return resourceTarget(tool.Server, checker.Objects), append(checker.Objects, tool.Object), step, err
}

// withPages adds the pages of the caller's tools to a list of resources. Like a read, it leaves out
// what other servers have under a page's URI, and a page that is on several servers.
func (r *Request) withPages(ctx context.Context, listing Listing, server string) (Listing, error) {
	tools, err := r.AppTools(ctx, server)
	listing.Timed = listing.Timed || tools.Timed
	if err != nil || len(tools.Items) == 0 {
		return listing, err
	}
	granted := make(map[*catalog.Item]bool, len(listing.Items))
	for _, item := range listing.Items {
		granted[item] = true
	}
	listing.Items = nil
	for _, item := range r.Catalog.Items(catalog.Resources, server) {
		owners := pageOwners(tools.Items, item.Name)
		shown := len(owners) == 0 && granted[item]
		if len(owners) == 1 && owners[0].Server == item.Server {
			_, _, _, err := r.canReadPage(ctx, owners[0], item.Name)
			if _, refused := errors.AsType[decision.Refusal](err); err != nil && !refused {
				return Listing{}, err
			}
			shown = err == nil
		}
		if shown {
			listing.Items = append(listing.Items, item)
		}
	}
	return listing, nil
}
