package review

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/explain"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A Period runs from Since until now.
type Period struct {
	Since time.Time `json:"since"`
}

// Unused holds the grants that none of a period's allowed requests needed.
type Unused struct {
	Tuples    []tuples.Tuple `json:"tuples"`
	Decisions int            `json:"decisions"`
}

// checkedRelations are the relations that the gate asks about, in a model that has them.
var checkedRelations = map[string][]string{
	"tool": {"can_use"}, "prompt": {"can_use"}, "resource": {"can_read", "can_write"}, "host": {model.CanReach},
	"user": {"delegate"}, "org": {"delegate"},
}

// Unused compares the grants with the audit log.
func (r Reviewer) Unused(ctx context.Context, p Period) (*Unused, error) {
	trail := r.Audit.Trail()
	start, err := trail.Start(ctx)
	if err != nil {
		return nil, err
	}
	if start.IsZero() || p.Since.Before(start) {
		return nil, fmt.Errorf("%w: the audit log begins at %s, so a grant that was used before then would look unused: give a later --since",
			ErrQuestion, start.UTC().Add(time.Second).Format(time.RFC3339))
	}
	request, err := r.dryRunAs("agent:any", Headers{})
	if err != nil {
		return nil, err
	}
	opened, err := r.sandboxedResources(ctx, request)
	if err != nil {
		return nil, err
	}
	usage, unused := r.candidates(request.View.Model()), new(Unused)
	usage.Used = unused.uses(trail.Records(ctx, audit.Query{Kind: audit.Decision, Verdict: "allow", Since: p.Since}), opened)
	unused.Tuples, err = r.explainer(request).Unused(ctx, usage)
	return unused, err
}

// sandboxedResources returns, by server, the resources whose grants open files in its callers' sandboxes.
func (r Reviewer) sandboxedResources(ctx context.Context, request *gate.Request) (map[string][]string, error) {
	if request.View.Model().Type("resource") == nil {
		return nil, nil
	}
	names, err := request.View.Names(ctx, "resource")
	opened := map[string][]string{}
	for _, object := range names {
		name := tuples.ServerOf(object)
		if server := r.Gate.Config.Servers[name]; server != nil && server.Sandboxed() && !server.Shared {
			opened[name] = append(opened[name], object)
		}
	}
	return opened, err
}

// uses yields what each allowed request used, and counts the requests.
// A sandbox leaves no record of the files that it opens, so a request to a server counts as a use of all that opened has for it.
func (u *Unused) uses(records iter.Seq2[*audit.Record, error], opened map[string][]string) iter.Seq2[explain.Use, error] {
	return func(yield func(explain.Use, error) bool) {
		use := func(subject string, objects ...string) (more bool) {
			for _, object := range objects {
				if !yield(explain.Use{Subject: subject, Object: object}, nil) {
					return false
				}
			}
			return true
		}
		type sandbox struct{ server, caller, user string }
		counted := map[sandbox]bool{}
		for record, err := range records {
			if err != nil {
				yield(explain.Use{}, err)
				return
			}
			if record.Tool == "" || record.Caller == gate.OwnPrincipal {
				continue // a list uses no grant, and neither does the gate itself
			}
			u.Decisions++
			objects := append([]string{record.Tool}, record.Objects...)
			if box := (sandbox{tuples.ServerOf(record.Tool), record.Caller, record.User}); opened[box.server] != nil && !counted[box] {
				objects, counted[box] = append(objects, opened[box.server]...), true
			}
			more := use(record.Caller, objects...)
			if more && record.User != "" {
				more = use(record.User, objects...) && use(record.Caller, record.User, tuples.Org)
			}
			if !more {
				return
			}
		}
	}
}

// candidates says which tuples are grants, and which serve approvers, owners, requesters or a rule's "unless".
func (r Reviewer) candidates(m *model.Model) *explain.Usage {
	usage := &explain.Usage{Guarded: map[string][]string{}}
	for typ, relations := range checkedRelations {
		if known := slices.DeleteFunc(slices.Clone(relations), func(name string) bool { return m.Relation(typ, name) == nil }); len(known) > 0 {
			usage.Guarded[typ] = known
		}
	}
	for _, relation := range m.Relations {
		// A server that is down has no tools yet, through which can_request would reach its requesters.
		if slices.Contains([]string{model.CanApprove, model.CanManage, model.CanRequest, "requester"}, relation.Name) {
			usage.Kept = append(usage.Kept, relation.Type.Name+"#"+relation.Name)
		}
	}
	for _, server := range r.Gate.Config.Servers {
		for _, rule := range server.Rules {
			if rule.Unless == nil {
				continue
			}
			if typ, _, _ := tuples.Split(rule.Unless.Object); m.Relation(typ, rule.Unless.Relation) != nil {
				usage.Kept = append(usage.Kept, rule.Unless.Object+"#"+rule.Unless.Relation)
			}
		}
	}
	return usage
}
