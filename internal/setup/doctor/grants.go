package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/internal/text/suggest"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// checkGrants finds the tuples that name what does not exist. A block among them protects nothing.
func (e *exam) checkGrants(ctx context.Context, g *grants) {
	if g == nil {
		return
	}
	e.checkModelHasHosts()
	before := len(e.findings)
	for _, object := range slices.Sorted(maps.Keys(g.byObject)) {
		keys := g.byObject[object]
		if why := e.whyVoid(object, g); why != "" {
			first, fix := keys[0], "correct it in the bootstrap files"
			if !g.inFiles {
				fix = g.howToDelete(first) + ", and write what was meant"
			}
			if len(keys) > 1 {
				fix += "; `" + term.Command("toolgate", "tuple", "read", "--object", object) + "` lists the others"
			}
			e.add(Fail, "grants", fmt.Sprintf("%s %s %s does nothing: %s", first.User, first.Relation, object, why), fix)
		} else if server, ok := strings.CutPrefix(object, "server:"); ok {
			e.checkReaders(server, keys)
		} else if server, ok := strings.CutPrefix(object, "resource:"); ok && e.rules[server] != nil {
			for _, grant := range keys {
				e.checkRootGrant(ctx, server, grant, g)
			}
		}
	}
	if len(e.findings) == before {
		e.add(OK, "grants", "none names a missing server, tool or toolset", "")
	}
}

// whyVoid says why the gate never asks about an object, or "".
func (e *exam) whyVoid(object string, g *grants) string {
	typ, id, _ := tuples.Split(object)
	server, _, _ := strings.Cut(id, "/")
	_, name := tuples.SplitName(object)
	offer := e.offers[server]
	switch {
	case e.model.Relation("tool", "can_use") == nil, typ != "tool" && e.model.Relation("tool", "server") == nil, typ == "host" && !e.model.HasHosts():
		// A model of the user's own may mean something else by the type.
	case misspeltHost(object) != "":
		return misspeltHost(object)
	case typ == "toolset":
		if !g.filled[object] && !e.rulesFill(id) {
			return "no rule or tuple puts a tool in that toolset"
		}
	case e.config.Servers[server] == nil:
		return fmt.Sprintf("there is no server %q%s", server, suggest.HintOrList(server, slices.Sorted(maps.Keys(e.config.Servers))))
	case offer == nil:
	case typ == "tool" && !slices.Contains(offer.toolNames(), name) && !e.namesRaisedCalls(server, name):
		return fmt.Sprintf("server %s has no tool %q%s", server, name, suggest.Hint(name, offer.toolNames()))
	case typ == "prompt" && offer.prompts != nil && !slices.Contains(offer.prompts, name):
		return fmt.Sprintf("server %s has no prompt %q%s", server, name, suggest.Hint(name, offer.prompts))
	}
	return ""
}

// namesRaisedCalls reports whether a name is that of the calls which a rule raises, of one of a server's tools.
func (e *exam) namesRaisedCalls(server, name string) bool {
	tool, access := rule.SplitRaised(name)
	return slices.Contains(e.offers[server].toolNames(), tool) && slices.Contains(e.rules[server].For(tool).RaisedFrom(config.Read), access)
}

func (e *exam) rulesFill(toolset string) bool {
	for _, server := range e.config.Servers {
		for _, r := range server.Rules {
			if r.Toolset == toolset {
				return true
			}
		}
	}
	return false
}

// checkReaders finds a reader who gets no tool. One who is also a requester can ask for each.
func (e *exam) checkReaders(server string, keys []tuples.Key) {
	offer := e.offers[server]
	i := slices.IndexFunc(keys, func(k tuples.Key) bool {
		return k.Relation == "reader" && !slices.Contains(keys, tuples.Key{User: k.User, Relation: "requester", Object: k.Object})
	})
	if i < 0 || offer == nil || len(offer.tools) == 0 || slices.ContainsFunc(offer.tools, func(t tool) bool { return t.readOnly }) {
		return
	}
	grant := term.Command("toolgate", "tuple", "write", keys[i].User, "grantee", tuples.Tool(server, offer.tools[0].name))
	e.add(Warn, "grants", fmt.Sprintf("reader on server:%s opens no tool, since none of these says that it is read-only: %s", server, few(offer.toolNames())),
		"give those that are a rule with `access: read`, or grant them one by one, as with `"+grant+"`")
}

// checkRootGrant finds the checks that let everything through, since a grant on resource:SERVER covers all that they could ask about.
func (e *exam) checkRootGrant(ctx context.Context, server string, grant tuples.Key, g *grants) {
	idle := e.checksPassedBy(ctx, server, grant)
	if len(idle) == 0 {
		return
	}
	narrower, blocks := false, false
	for object, keys := range g.byObject {
		if strings.HasPrefix(object, grant.Object+"/") {
			narrower = narrower || slices.Contains(keys, tuples.Key{User: grant.User, Relation: grant.Relation, Object: object})
			blocks = blocks || slices.ContainsFunc(keys, func(k tuples.Key) bool { return k.Relation == model.Blocked })
		}
	}
	text := fmt.Sprintf("%s %s %s leaves idle the %s: it covers all below", grant.User, grant.Relation, grant.Object, few(idle))
	switch {
	case narrower:
		e.add(Fail, "grants", text+", so the narrower grants there limit nothing", g.howToDelete(grant))
	case !blocks: // with blocks, "all but these" is what was meant
		e.add(Warn, "grants", text, g.howToDelete(grant)+", and grant the paths, hosts or objects that are needed")
	}
}

// checksPassedBy names a server's checks of resources for which one grant is enough.
func (e *exam) checksPassedBy(ctx context.Context, server string, grant tuples.Key) (names []string) {
	var graph engine.Builder
	graph.Add(tuples.Tuple{Key: grant})
	below := tuples.Resource(server, "any")
	for _, parent := range e.model.Ancestry(below) {
		graph.Add(parent)
	}
	view := graph.Graph().View(e.model)
	for _, r := range e.rules[server].Rules {
		for _, check := range r.Checks {
			if check.Kind == config.ObjectCheck && !strings.Contains(check.Values.String(), "resource:") {
				continue
			}
			// After an error, such as for a relation that the model lacks, the gate lets nothing through either.
			passes, _ := view.Check(ctx, engine.Query{User: grant.User, Relation: check.Needs, Object: below})
			if name := fmt.Sprintf("%s check of %s", check.Kind, r.Origin); passes && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (g *grants) howToDelete(k tuples.Key) string {
	if g.inFiles {
		return "remove it from the bootstrap files"
	}
	return term.Command("toolgate", "tuple", "delete", k.User, k.Relation, k.Object)
}
