package review

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/text/suggest"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// maxSuggestions is how many of a plan's warnings look for the name that was meant, since each compares it with a whole list.
const maxSuggestions = 20

// unknownObjects warns, once each, of the servers, tools and prompts that tuples name and that the gate does not have.
// A suggestion for a tool or a prompt is from the same server, so an owner learns no name of another's.
func (r Reviewer) unknownObjects(ctx context.Context, request *gate.Request, m *model.Model, written []tuples.Tuple) (warnings []string, _ error) {
	seen, known := map[string]bool{}, request.Catalog.ForAll()
	warn := func(warning string) {
		if !seen[warning] {
			seen[warning], warnings = true, append(warnings, warning)
		}
	}
	for _, t := range written {
		typ, _, _ := tuples.Split(t.Object)
		server := tuples.ServerOf(t.Object)
		if server == "" || seen[t.Object] || typ == "host" && !m.HasHosts() {
			continue
		}
		seen[t.Object] = true
		kind := catalog.Tools
		if typ == "prompt" {
			kind = catalog.Prompts
		}
		switch settings := r.Gate.Config.Servers[server]; {
		case settings == nil:
			warn(tuples.Server(server) + " does not exist: the config has no such server")
		case typ == "resource" || typ == "host" || typ == "server" && settings.Run:
		case !known.Knows(server, catalog.Tools):
			warn(tuples.Server(server) + " has not listed its tools yet, so the plan cannot show them: `toolgate tools` says why")
		case typ != "server":
			warning, err := unknownItem(ctx, request, kind, t.Object, len(warnings) < maxSuggestions)
			if err != nil {
				return nil, err
			} else if warning != "" {
				warn(warning)
			}
		}
	}
	return warnings, nil
}

// alreadyExpired warns of tuples that would never count, as after a slip in the year.
func alreadyExpired(written []tuples.Tuple, now time.Time) []string {
	count, first := 0, ""
	for _, t := range written {
		if end, timed := t.Expires(); timed && !now.Before(end) {
			if count++; count == 1 {
				first = t.Describe()
			}
		}
	}
	switch count {
	case 0:
		return nil
	case 1:
		return []string{first + " has already expired"}
	}
	return []string{fmt.Sprintf("%s and %d more have already expired", first, count-1)}
}

// unknownItem returns the warning for a tool or a prompt that its server does not offer, or "".
func unknownItem(ctx context.Context, request *gate.Request, kind catalog.Kind, object string, suggests bool) (string, error) {
	known, server := request.Catalog.ForAll(), tuples.ServerOf(object)
	_, name := tuples.SplitName(object)
	if known.Find(kind, server, name) != nil {
		return "", nil
	}
	if kind == catalog.Tools && known.Held(server, name) != "" {
		return object + " is held until it is accepted: `toolgate tools accept SERVER --dry-run` shows what changed", nil
	}
	// The graph also has a tool's raised calls, and the prompts of a server that is down.
	if links, err := request.View.Read(ctx, tuples.Filter{User: tuples.Server(server), Relation: "server", Object: object}); err != nil || len(links) > 0 {
		return "", err
	}
	var offered []string
	if suggests {
		for _, item := range known.Items(kind, server) {
			offered = append(offered, item.Name)
		}
	}
	return object + " does not exist" + suggest.Hint(name, offered), nil
}
