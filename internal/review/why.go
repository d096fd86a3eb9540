// Package review answers operators' questions from dry runs of the gate's real decision, and from the audit log.
// Start with [Reviewer.Why]. Questions about the graph alone are answered by package explain.
package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/explain"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/text/suggest"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// ErrQuestion wraps the error of a question that cannot be answered as it is put.
var ErrQuestion = errors.New("cannot answer")

// A Reviewer answers for one config and one view.
type Reviewer struct {
	Gate     *gate.Gate
	View     *authz.View
	Identity *identity.Authenticator
	Audit    *audit.Log
	// ViewAt returns the gate's store as it was at a moment.
	ViewAt func(context.Context, authz.Moment) (*authz.View, error)
	// Sees, if set, says which objects a hint may name.
	Sees func(object string) bool

	// then and catalogThen are set in a reviewer that answers for the past.
	then        *authz.View
	catalogThen *catalog.Snapshot
}

// Headers stand in for the X-User-Id and X-User-Intent of a caller who is only asked about.
type Headers struct {
	For    string `json:"for,omitempty"`
	Intent string `json:"intent,omitempty"`
}

// A Question asks about one call.
type Question struct {
	Caller string `json:"caller"`
	Headers
	Server string `json:"server"`
	Tool   string `json:"tool"`
	// Args, if nil, leaves the arguments open: the answer is then about the tool.
	Args jsontext.Value `json:"args,omitzero"`
	All  bool           `json:"all,omitzero"`
	// At, unless zero, is the moment to answer for.
	At time.Time `json:"at,omitzero"`
}

// A Verdict is what the gate would decide. Its Answer explains the one question to the graph that settled the decision,
// except that Allowed is the gate's verdict, and Tuples covers all the questions that the gate asked.
type Verdict struct {
	explain.Answer
	// Stage and Reason say where it would be denied.
	Stage  decision.Stage  `json:"stage,omitempty"`
	Reason string          `json:"reason,omitempty"`
	Stages []decision.Step `json:"stages,omitempty"`
	// NotRun are the stages of a call that come after those, and were not reached.
	NotRun []decision.Stage `json:"not_run,omitempty"`
	// MayAsk is set if it is denied only for want of grants that the caller may ask for.
	MayAsk bool `json:"may_ask,omitzero"`
	// Also explains the other questions of an allowed call: the delegation, the user's own grant, and the objects.
	Also []*explain.Answer `json:"also,omitempty"`

	// Past is set if the answer is for an earlier moment.
	Past *Past `json:"past,omitzero"`

	// Recorded is the decision that was asked about by its id. Allowed, Stage, Reason and Stages are then the record's,
	// and the Answer has a question only if the graph's part in it could be shown.
	Recorded *audit.Record `json:"recorded,omitzero"`
	// NoHistory, if set, says why that is shown by today's graph, and not by the one that it was decided on.
	NoHistory string `json:"no_history,omitempty"`
	// Now says what would be decided now, and Same is whether that agrees with the record, if that can be told.
	Now  string `json:"now,omitempty"`
	Same *bool  `json:"same,omitzero"`
}

func (r Reviewer) dryRunAs(principal string, s Headers) (*gate.Request, error) {
	user, err := identity.ParseUser(s.For)
	if err := cmp.Or(tuples.ValidateUser(principal), err); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrQuestion, err)
	}
	return r.dryRun(&identity.Caller{Principal: principal, User: user, Intent: s.Intent})
}

// dryRun starts a caller's request at the moment that the reviewer answers for.
func (r Reviewer) dryRun(caller *identity.Caller) (*gate.Request, error) {
	request, err := r.Gate.DryRunAs(caller, r.View)
	if err == nil && r.then != nil {
		request.View, request.Catalog, request.Now = r.then, r.catalogThen, r.then.At
	}
	return request, err
}

func (r Reviewer) explainer(request *gate.Request) *explain.Explainer {
	return &explain.Explainer{Graph: request.View.Graph, Facts: engine.Facts{Now: request.Now}, Remote: r.Gate.Config.OpenFGA != nil, LoginTeams: r.Gate.Config.LoginsFillTeams()}
}

// explainerFor returns an explainer that gives an object the same ancestry as the step's question did.
func (r Reviewer) explainerFor(request *gate.Request, step decision.Step, object string) *explain.Explainer {
	e := r.explainer(request)
	if ancestry, own := step.Ancestries[object]; own {
		e.Facts.Tuples = ancestry
		return e
	}
	return e.About(object)
}

// Why runs a call through the pipeline without making it.
func (r Reviewer) Why(ctx context.Context, q Question) (*Verdict, error) {
	r, err := r.at(ctx, authz.Moment{Time: q.At})
	if err != nil {
		return nil, err
	}
	request, err := r.dryRunAs(q.Caller, q.Headers)
	if err != nil {
		return nil, err
	}
	if err := request.View.Model().Knows(tuples.Key{User: q.Caller, Relation: "can_use", Object: "tool:any"}); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrQuestion, err)
	}
	if item := request.Catalog.Find(catalog.Tools, q.Server, q.Tool); item != nil {
		q.Server, q.Tool = item.Server, item.Name // it may have been given by its alias
		if q.Args != nil && r.Gate.Paths(q.Server) == nil {
			return nil, fmt.Errorf("%w: the config no longer has the rules of server %s: ask without arguments", ErrQuestion, q.Server)
		}
	}
	return r.explain(ctx, request, q.All, func(request *gate.Request) *decision.Decision {
		d := request.Call(ctx, q.Server, q.Tool, q.Args)
		if last := &d.Steps[len(d.Steps)-1]; q.Args == nil && d.Stage == decision.Arguments {
			d.Allowed, d.Stage, d.Reason, d.Missing = true, "", "", nil
			*last = decision.Step{Stage: decision.Arguments, Undecided: true, Detail: "this stage and those after it depend on the arguments"}
		}
		return d
	})
}

// explain runs a dry run, and has the graph explain what it was asked.
func (r Reviewer) explain(ctx context.Context, request *gate.Request, all bool, decide func(*gate.Request) *decision.Decision) (*Verdict, error) {
	d := decide(request)
	v := &Verdict{Stage: d.Stage, Reason: d.Reason, Stages: d.Steps, NotRun: stagesAfter(d.Method, d.Steps), Past: r.past()}
	v.Key = tuples.Key{User: request.Caller.Principal, Relation: "can_use", Object: d.Target}
	if d.Method == audit.ConnectMethod || d.Method == audit.OpenMethod || d.Method == audit.RunMethod {
		v.Relation = string(d.Steps[0].Stage) // their one stage is named for its relation
	}
	if d.Missing != nil {
		var err error
		if v.MayAsk, err = request.PassesIfGranted(ctx, decide); err != nil {
			return nil, err
		}
	}
	if !d.Allowed {
		cause, err := r.explainDenial(ctx, request, d)
		if err != nil {
			return nil, err
		}
		if cause != nil {
			v.Answer = *cause
			return v, r.completeFixes(ctx, request, v, decide)
		}
		if d.Stage != decision.CanUse {
			v.Relation = d.Method // the request is denied, and no relation is
		}
		if d.Item == nil && d.Method == wire.CallTool {
			v.Hints = r.suggestTools(request, d.Target)
		}
		return v, nil
	}
	var proven []tuples.Tuple
	for _, step := range d.Steps {
		for _, asked := range step.Asked {
			answer, err := r.explainerFor(request, step, asked.Object).Why(ctx, asked, all)
			switch {
			case err != nil:
				return nil, err
			case !answer.Allowed:
				continue // such as a rule's "unless"
			case asked == v.Key:
				v.Answer = *answer
			default:
				v.Also = append(v.Also, answer)
			}
			proven = append(proven, answer.Tuples...)
		}
	}
	v.Allowed, v.Tuples = true, explain.Distinct(proven)
	return v, nil
}

// explainDenial explains the question to the graph that a denial ended on. It is nil if the graph did not deny.
func (r Reviewer) explainDenial(ctx context.Context, request *gate.Request, d *decision.Decision) (*explain.Answer, error) {
	step := d.Steps[len(d.Steps)-1]
	if b := step.Block; b != nil {
		return r.explainer(request).About(b.Question.Object).WhyBlocked(ctx, b.Question, b.Object)
	}
	if len(step.Asked) == 0 {
		return nil, nil
	}
	last := step.Asked[len(step.Asked)-1]
	if request.View.Model().Knows(last) != nil {
		return nil, nil //nolint:nilerr // the stage's own reason says that the model lacks it
	}
	answer, err := r.explainerFor(request, step, last.Object).Why(ctx, last, false)
	if err != nil || answer.Allowed {
		return nil, err
	}
	if ancestry, own := step.Ancestries[last.Object]; d.Method == audit.OpenMethod || d.Method == audit.RunMethod {
		answer.Hints = append([]string{d.Reason}, answer.Hints...)
	} else if own && last.Relation == model.CanReach {
		if !slices.ContainsFunc(ancestry, func(t tuples.Tuple) bool { return strings.HasSuffix(t.User, "/"+tuples.AnyHost) }) {
			answer.Hints = append([]string{"no wildcard and no name reaches an address that is private or this machine's; a fix below opens the address itself"}, answer.Hints...)
		}
	} else if own {
		answer.Hints = append([]string{"a grant on a directory above a well-known secret does not reach it; a fix below opens the secret itself"}, answer.Hints...)
	}
	return answer, nil
}

// maxAdditions is how many times a fix is extended to get past a further denial. That is enough for a delegation, a user and a few objects.
const maxAdditions = 8

// completeFixes repeats the dry run with each fix applied, and extends the fix until the graph denies nothing more.
func (r Reviewer) completeFixes(ctx context.Context, request *gate.Request, v *Verdict, decide func(*gate.Request) *decision.Decision) error {
	var complete []explain.Fix
	for _, fix := range v.Fixes {
		if slices.ContainsFunc(fix.Below, r.tooWide) {
			continue
		}
		for range maxAdditions {
			after, err := request.WithOverlay(ctx, engine.Overlay{Add: fix.Write, Remove: fix.Delete})
			if err != nil {
				return err
			}
			d := decide(after)
			var next *explain.Answer
			if !d.Allowed {
				if next, err = r.explainDenial(ctx, after, d); err != nil {
					return err
				}
			}
			if next == nil {
				if still := fmt.Sprintf("with the grant, stage %s would still deny: %s", d.Stage, d.Reason); !d.Allowed && !slices.Contains(v.Hints, still) {
					v.Hints = append(v.Hints, still)
				}
				if d.Allowed || d.Method != audit.OpenMethod { // a file has no later stage to get past
					complete = append(complete, fix)
				}
			}
			if next == nil || len(next.Fixes) == 0 {
				break
			}
			fix = fix.And(next.Fixes[0])
		}
	}
	v.Fixes = complete
	return nil
}

func (r Reviewer) tooWide(object string) bool {
	paths := r.Gate.Paths(tuples.ServerOf(object))
	return paths != nil && paths.TooWide(object)
}

// suggestTools says which tool a name that the catalog lacks may have meant.
func (r Reviewer) suggestTools(request *gate.Request, object string) []string {
	asked := strings.TrimPrefix(object, "tool:")
	server, _, named := strings.Cut(asked, "/")
	if !named {
		server = "" // it is an alias
	}
	if request.Unreached(server, asked) != "" {
		return []string{"`toolgate tools` says why the server is down"}
	}
	var names []string
	for _, tool := range request.Catalog.ForAll().Items(catalog.Tools, "") {
		if r.Sees == nil || r.Sees(tool.Object) {
			names = append(names, tool.Server+"/"+tool.Name)
		}
	}
	if nearest, ok := suggest.Nearest(asked, names); ok {
		return []string{"did you mean " + nearest + "?"}
	}
	return []string{"`toolgate tools` lists the tools, and the servers that are down"}
}
