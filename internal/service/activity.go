// This file says what agents did over a period, from the audit log.

package service

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/audit/activity"
)

// An ActivityQuery selects calls. Caller and Match are those of [activity.Filter].
type ActivityQuery struct {
	Since, Until  time.Time
	Caller, Match string
	// Summary asks for their sums by agent.
	Summary bool
}

// An ActivityReport has the calls or, if a summary was asked for, the agents.
type ActivityReport struct {
	Calls  iter.Seq2[*activity.Call, error]
	Agents []*activity.Agent
}

func (r *Request) readActivity(ctx context.Context, in *ActivityQuery) (report ActivityReport, err error) {
	if in.Since.IsZero() {
		return report, invalid("since is missing: give the period's start, such as 1d")
	}
	q := audit.Query{Since: in.Since, Until: in.Until, Sees: r.sees()}
	if err := q.Validate(); err != nil {
		return report, invalid("%v", err)
	}
	if !q.Until.IsZero() {
		q.Until = q.Until.Add(activity.Overrun)
	}
	calls := activity.Calls(r.service.Audit.Trail().Records(ctx, q), activity.Filter{Caller: in.Caller, Match: in.Match, Until: in.Until, Now: time.Now()})
	if !in.Summary {
		return ActivityReport{Calls: calls}, nil
	}
	if report.Agents, err = activity.Summarize(calls); errors.Is(err, activity.ErrTooManyAgents) {
		err = invalid("%v", err)
	}
	return report, err
}
