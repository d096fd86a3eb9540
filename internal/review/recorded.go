// This file explains a recorded decision. The verdict and its stage are always the record's: a replay only adds the proof or the fixes.

package review

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/tuples"
)

// ErrNoDecision means that the audit log has no decision with that id.
var ErrNoDecision = errors.New("the audit log has no such decision: `toolgate audit query` lists those that it has")

// Decision explains a recorded decision by the graph that it was made on, and says whether it would differ now.
func (r Reviewer) Decision(ctx context.Context, id string) (*Verdict, error) {
	q := audit.Query{ID: id, Kind: audit.Decision, Limit: 1}
	if err := q.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w (to ask about a call, give CALLER SERVER/TOOL)", ErrQuestion, err)
	}
	for record, err := range r.Audit.Trail().Records(ctx, q) {
		if err != nil {
			return nil, err
		}
		today, err := r.newReplay(ctx, record)
		if err != nil {
			return nil, err
		}
		v := new(Verdict)
		if today.decide != nil {
			if v, err = r.explainRecord(ctx, record); err != nil {
				return nil, err
			}
		}
		v.Recorded, v.Allowed, v.Stage, v.Reason = record, record.Verdict == "allow", decision.Stage(record.Stage), ""
		v.Stages = recordedStages(record)
		if v.NotRun = stagesAfter(record.Method, v.Stages); !v.Allowed {
			v.Reason = record.Reason
		}
		if next := nextStep(record); next != "" && len(v.Fixes) == 0 {
			v.Hints = append(v.Hints, next)
		}
		v.Now, v.Same = v.compare(today)
		return v, nil
	}
	return nil, ErrNoDecision
}

// explainRecord returns the graph's part in a decision. That is empty if something else decided, or the replay does not end as the record did.
func (r Reviewer) explainRecord(ctx context.Context, record *audit.Record) (*Verdict, error) {
	then, err := r.at(ctx, authz.Moment{Time: record.Time, Revision: record.Revision, Model: record.Model})
	var noHistory string
	if errors.Is(err, authz.ErrNoHistory) {
		then, noHistory = r, err.Error()
	} else if err != nil {
		return nil, err
	}
	p, err := then.newReplay(ctx, record)
	if err != nil {
		return nil, err
	}
	allowed, stage := record.Verdict == "allow", decision.Stage(record.Stage)
	// A requester's call went through the stages as if it had the grants that it lacked. If it got to the last, those are the cause.
	waited := len(record.Lacked) > 0 && stage == decision.Approval
	if len(record.Lacked) > 0 && !allowed && !waited {
		if p.request, err = p.request.WithOverlay(ctx, lackedGrants(record)); err != nil {
			return nil, err
		}
	}
	v, err := then.explain(ctx, p.request, false, p.decide)
	if err != nil {
		return nil, err
	}
	sameCause := v.Stage == stage && (sameReason(v.Reason, record.Reason) || refusedByGraph.MatchString(v.Reason) && refusedByGraph.MatchString(record.Reason))
	if v.Allowed != allowed || !allowed && !waited && !sameCause {
		v = new(Verdict)
	}
	for i := range v.Fixes {
		v.Fixes[i].Renew(time.Now()) // they were found at the decision's moment, and are applied today
	}
	v.Past, v.NoHistory = then.past(), noHistory
	return v, nil
}

func lackedGrants(record *audit.Record) (overlay engine.Overlay) {
	for _, grant := range record.Lacked {
		if words := strings.Fields(grant); len(words) == 3 {
			overlay.Add = append(overlay.Add, tuples.New(words[0], words[1], words[2]))
		}
	}
	return overlay
}

// nextStep says what would get past a denial that no tuple fixes.
func nextStep(record *audit.Record) string {
	says := func(words string) bool { return strings.Contains(record.Reason, words) }
	server, tool := tuples.SplitName(record.Tool)
	switch stage := decision.Stage(record.Stage); {
	case record.Pending:
		return "it waited for a person to answer request " + record.Request + "; `toolgate approval show " + record.Request + "` says what became of that"
	case stage == decision.Approval && record.Request != "":
		return "`toolgate audit query --kind change` shows who answered request " + record.Request + "; a new call asks again"
	case stage == decision.Rate:
		return "no grant lifts a rate limit: wait, or raise `rate` in the rule"
	case stage == decision.Policy:
		return "no grant overrides the outside policy that the rule's `policy` names: look in that service's own log"
	case stage == decision.Intent:
		return "no grant overrides the intent judge: ask with CALLER SERVER/TOOL --intent TEXT to see what passes"
	case stage == decision.Upstream:
		return "`toolgate tools` says why the server is down"
	case stage == decision.Authenticate:
		return "no grant helps: the caller needs a credential that is valid, as the reason says"
	case says("matches never") || says("never matches"):
		return "no grant opens what `never` closes: only a change to the config does"
	case says("the task token"):
		return "no grant widens a task token: make one that names what it needs"
	case says("the tool is held"):
		return "no grant releases a held tool: `toolgate tools accept " + server + " --dry-run` shows what changed, and how to accept exactly that"
	case stage == decision.Arguments && says("must satisfy"):
		return "no grant overrides a rule's `require`: change the arguments, or the rule"
	case stage == decision.Arguments && says("inputSchema"):
		return "no grant helps: `" + term.Command("toolgate", "tools", "show", server+"/"+tool) + "` has the schema that the arguments must fit"
	case stage == decision.Arguments && !refusedByGraph.MatchString(record.Reason):
		return "no grant helps: the arguments must change, as the reason says"
	}
	return ""
}

// compare says whether a decision would be the same now. same is nil if the record does not settle that.
func (v *Verdict) compare(today replay) (now string, same *bool) {
	record := v.Recorded
	if today.decide == nil {
		return "It lacks the caller or what was asked for, so it cannot be decided again.", nil
	}
	d := today.decide(today.request)
	allowed, stage, isCall := record.Verdict == "allow", decision.Stage(record.Stage), record.Method == wire.CallTool
	denial := fmt.Sprintf("at stage %s: %s", d.Stage, d.Reason)
	// replayed is set if what denied it then is among what was decided again.
	replayed := stage == decision.CanUse || refusedByGraph.MatchString(record.Reason) || stage == decision.Approval && len(record.Lacked) > 0 ||
		slices.Contains([]decision.Stage{decision.CanReach, decision.CanRead, decision.CanWrite}, stage)
	if stage == decision.Arguments && v.Past != nil && v.User == "" {
		replayed = false // its objects pass even on the graph of then
	}
	switch once := allowed && len(record.Lacked) > 0; {
	case once && !d.Allowed:
		return "It had no grant, and an owner allowed it once. That does not cover another call.", new(false)
	case allowed && !d.Allowed:
		return "It would be different now, and denied " + denial, new(false)
	case !d.Allowed && sameReason(d.Reason, record.Reason):
		return "It would be the same now.", new(true)
	case !d.Allowed:
		return "It would be denied now too, " + denial, new(true)
	case !allowed && (!replayed || strings.Contains(record.Reason, "the task token")):
		return "No grant is lacking now, but the record does not hold enough to run stage " + record.Stage + " again.", nil
	case allowed && today.partial:
		return "The tool is granted now, but the record does not say which relation each object needed: ask with CALLER SERVER/TOOL --args.", nil
	case once:
		return "It had no grant, and an owner allowed it once. It is granted now.", new(true)
	case allowed && isCall:
		return "It would be the same now, as far as grants decide.", new(true)
	case allowed:
		return "It would be the same now.", new(true)
	case isCall:
		return "It would be different now: what refused it is gone. The stages that read its arguments were not run again.", new(false)
	}
	return "It would be different now, and allowed.", new(false)
}
