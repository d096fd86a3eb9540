package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/wire"
)

// Finish takes the upstream's response to an allowed request, or the failure to get one.
// It meets the obligations, records the outcome, and returns what the caller may see.
// If that is nothing, the error is a [decision.Refusal] that gives the stage, a reason and the decision's id.
func (r *Request) Finish(d *decision.Decision, response *wire.Message, failure error) (*wire.Message, error) {
	g := r.Gate
	record := newRecord(audit.Outcome, r, d)
	record.Micros = time.Since(r.Now).Microseconds()
	var shown *wire.Message
	var told string
	if failure != nil {
		record.Stage = string(decision.Upstream)
		record.Verdict, record.Reason, told = g.describeFailure(d, failure)
	} else {
		g.describeResponse(record, response)
		var err error
		if shown, err = d.Obligations.Apply(response); err != nil {
			told = "the server answered, but its answer cannot be made to meet the obligations, and is withheld"
			record.Verdict, record.Stage, record.Reason = "withheld", string(decision.Obligations), told
		}
	}
	unwritten := g.parts.Audit.Append(record)
	if unwritten != nil {
		record.Verdict = "withheld"
	}
	g.observe(record, unwritten)
	if unwritten != nil && told == "" {
		record.Stage, told = string(decision.Audit), "the server answered, but the audit log cannot be written, so the answer is withheld"
	}
	r.Span.Finished(record.Verdict, record.Stage)
	if told != "" {
		return nil, decision.Refusal(fmt.Sprintf("toolgate: failed at stage %s: %s (decision %s)", record.Stage, told, d.ID))
	}
	return shown, nil
}

// describeFailure returns what the audit log and the caller are told of a failure. Neither gets the error's own text, which may quote the upstream.
func (g *Gate) describeFailure(d *decision.Decision, failure error) (verdict, reason, told string) {
	if refusal, ok := errors.AsType[decision.Refusal](failure); ok {
		return "error", "the request was not sent on, or not seen through", string(refusal)
	}
	if errors.Is(failure, context.Canceled) {
		return "cancelled", "", "the request was cancelled"
	}
	if status, ok := errors.AsType[wire.RefusedStatus](failure); ok {
		g.parts.Log.Warn("an upstream refused a request", "target", d.Target, "decision", d.ID, "error", failure)
		return "error", status.Error(), status.Error() + ", so it did not run"
	}
	g.parts.Log.Warn("an upstream gave no answer", "target", d.Target, "decision", d.ID, "error", failure)
	reason = "the server gave no usable answer"
	if errors.Is(failure, context.DeadlineExceeded) {
		reason = "the server timed out, and was told to cancel"
	}
	return "error", reason, reason + "; the request may have run, so check before repeating it"
}

// describeResponse records an answer by its digest, and an error by its code too.
func (g *Gate) describeResponse(record *audit.Record, response *wire.Message) {
	if response.Error != nil {
		record.Verdict, record.Reason = "error", fmt.Sprintf("the server answered with error %d", response.Error.Code)
		record.Result = g.parts.Audit.Digest(append([]byte(response.Error.Message), response.Error.Data...))
		return
	}
	record.Verdict, record.Result = "ok", g.parts.Audit.Digest(response.Result)
	if response.SplitResult().Get("isError").Kind() == 't' {
		record.Verdict, record.Reason = "error", "the tool reported an error"
	}
}
