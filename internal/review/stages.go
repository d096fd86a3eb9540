// This file says which stages of a decision ran, and which did not.

package review

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/wire"
)

// callStages are the stages of a tool call, in the order of gate/decide.go.
var callStages = []decision.Stage{decision.CanUse, decision.Intent, decision.Arguments, decision.Policy, decision.Rate, decision.Approval}

// recordedStages returns the stages that a record shows to have run: the one that denied, and in a call all before it.
func recordedStages(record *audit.Record) (steps []decision.Step) {
	stage := decision.Stage(record.Stage)
	var before []decision.Stage
	switch i := slices.Index(callStages, stage); {
	case record.Method != wire.CallTool:
	case i >= 0:
		before = callStages[:i]
	case stage == "" || stage == decision.Audit:
		before = callStages
	}
	for _, each := range before {
		step := decision.Step{Stage: each, Passed: true}
		switch lacked := strings.Join(lackedAt(record, each), ", "); {
		case lacked == "":
		case record.Verdict == "allow":
			step.Detail = "an owner let this call do without " + lacked
		default:
			step = decision.Step{Stage: each, Undecided: true, Detail: "it lacked " + lacked + ", and went on as if an owner had granted that"}
		}
		steps = append(steps, step)
	}
	if stage != "" {
		steps = append(steps, decision.Step{Stage: stage, Detail: record.Reason})
	}
	return steps
}

// lackedAt returns the grants that a requester's call lacked at a stage: can_use needs those on the tool, and arguments all others.
func lackedAt(record *audit.Record, stage decision.Stage) (lacked []string) {
	for _, grant := range record.Lacked {
		if onTool := strings.HasSuffix(grant, " "+record.Tool); onTool && stage == decision.CanUse || !onTool && stage == decision.Arguments {
			lacked = append(lacked, grant)
		}
	}
	return lacked
}

// stagesAfter returns the stages of a call that follow the last one that ran.
// It is empty if the call ended outside of them, since that can happen at several points.
func stagesAfter(method string, ran []decision.Step) []decision.Stage {
	if method != wire.CallTool || len(ran) == 0 {
		return nil
	}
	if i := slices.Index(callStages, ran[len(ran)-1].Stage); i >= 0 {
		return callStages[i+1:]
	}
	return nil
}
