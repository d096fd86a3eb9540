package gate

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/gate/arguments"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/model"
)

// A Listing is what one caller may see of one kind of item. This file finds it.
type Listing struct {
	Items []*catalog.Item
	// Ungranted holds those of the items that the caller sees only since they may ask for them.
	Ungranted map[*catalog.Item]bool
	// Timed is set if the passing of time may change it, with no write to the store.
	Timed bool
}

var listMethods = map[catalog.Kind]string{
	catalog.Tools: wire.ListTools, catalog.Prompts: wire.ListPrompts,
	catalog.Resources: wire.ListResources, catalog.Templates: wire.ListTemplates,
}

// answerList returns a list's answer. An agent that may not act for its user gets an empty list, and no error.
func answerList(d *decision.Decision, listing Listing, err error) (Listing, error) {
	if !d.Allowed && !errors.Is(err, errNoDelegate) {
		return Listing{}, decision.Refusal(denialMessage(d.ID, d.Stage, "the gate could not make the list; try again later"))
	}
	return listing, nil
}

// listUsable is the can_use stage for a list: it is canUse or canRead, for many items at once.
func (r *Request) listUsable(ctx context.Context, kind catalog.Kind, items []*catalog.Item) (listing Listing, _ error) {
	// A delegation may expire, and Check does not say whether it will.
	listing.Timed = r.Caller.User != ""
	if _, err := r.checkDelegation(ctx); err != nil {
		return listing, err
	}
	typ, relation := "resource", arguments.ReadRelation
	switch kind {
	case catalog.Tools:
		typ, relation = "tool", canUse
	case catalog.Prompts:
		typ, relation = "prompt", canUse
	}
	if len(items) == 0 || r.View.Model().Relation(typ, relation) == nil {
		return listing, nil
	}
	items = slices.DeleteFunc(slices.Clone(items), func(item *catalog.Item) bool { return r.checkRestrictions(item) != nil })
	graph, err := r.graphFor(ctx, items)
	if err != nil {
		return listing, err
	}
	for _, who := range r.Subjects() {
		objects, err := graph.ListObjects(ctx, engine.Query{User: who, Relation: relation, Object: typ, Facts: engine.Facts{Now: r.Now}})
		if err != nil {
			return listing, err
		}
		listing.Timed = listing.Timed || objects.Conditional
		if relation != canUse {
			continue
		}
		granted, requestable := setOf(objects.IDs), engine.Objects{}
		if r.View.Model().Relation(typ, model.CanRequest) != nil && slices.ContainsFunc(items, func(item *catalog.Item) bool { return !granted[item.Object] }) {
			if requestable, err = graph.ListObjects(ctx, engine.Query{User: who, Relation: model.CanRequest, Object: typ, Facts: engine.Facts{Now: r.Now}}); err != nil {
				return listing, err
			}
			listing.Timed = listing.Timed || requestable.Conditional
		}
		items = listing.keep(items, granted, setOf(requestable.IDs))
	}
	if relation != canUse {
		items, err = r.onlyReadable(ctx, items)
	}
	listing.Items = items
	return listing, err
}

// graphFor returns the request's graph. On a cluster it adds the items' catalog tuples, as canUse does for a call.
func (r *Request) graphFor(ctx context.Context, items []*catalog.Item) (authz.Graph, error) {
	if r.Gate.Config.OpenFGA == nil {
		return r.View.Graph, nil
	}
	var overlay engine.Overlay
	for _, item := range items {
		overlay.Add = append(overlay.Add, item.Tuples...)
	}
	return r.View.With(ctx, overlay)
}

func setOf(objects []string) map[string]bool {
	set := make(map[string]bool, len(objects))
	for _, object := range objects {
		set[object] = true
	}
	return set
}

// keep returns the items that one subject is granted or may ask for, and notes the latter.
func (l *Listing) keep(items []*catalog.Item, granted, requestable map[string]bool) []*catalog.Item {
	return slices.DeleteFunc(items, func(item *catalog.Item) bool {
		if granted[item.Object] || !requestable[item.Object] {
			return !granted[item.Object]
		}
		if l.Ungranted == nil {
			l.Ungranted = map[*catalog.Item]bool{}
		}
		l.Ungranted[item] = true
		return false
	})
}

// Granted reports whether the caller may use one of the items without asking.
func (l Listing) Granted(item *catalog.Item) bool { return !l.Ungranted[item] }

// onlyReadable asks about each resource or template, since ListObjects knows only those that a tuple names.
func (r *Request) onlyReadable(ctx context.Context, items []*catalog.Item) (readable []*catalog.Item, err error) {
	var checker *arguments.Checker
	for i, item := range items {
		if i == 0 || item.Server != items[i-1].Server {
			if checker, err = r.newChecker(item.Server); err != nil {
				return nil, err
			}
		}
		checker.Objects, checker.Step = nil, decision.Step{}
		if item.Kind == catalog.Templates {
			err = checker.Template(ctx, item.Name, false)
		} else {
			err = checker.Resource(ctx, item.Name)
		}
		if err == nil {
			readable = append(readable, item)
		} else if _, refused := errors.AsType[decision.Refusal](err); !refused {
			return nil, err
		}
	}
	return readable, nil
}
