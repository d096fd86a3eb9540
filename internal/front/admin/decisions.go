// This file reads a search of the recorded decisions.

package admin

import (
	"cmp"
	"strconv"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
)

func readDecisionSearch(x *rest.Exchange, in *service.DecisionSearch) error {
	query, err := x.OnlyParameters("caller", "tool", "verdict", "since", "until", "before", "skip", "limit", "cursor")
	if err != nil {
		return err
	}
	var q audit.Query
	if err := readAuditValues(query, &q); err != nil {
		return err
	}
	if q.Cursor == audit.CursorNow {
		return rest.Invalid("cursor: give one from an earlier answer, or leave it out")
	}
	*in = service.DecisionSearch{Caller: q.Caller, Tool: q.Tool, Verdict: q.Verdict, Since: q.Since, Until: q.Until, Limit: q.Limit, Cursor: q.Cursor}
	in.Before = query.Get("before")
	if in.Skip, err = strconv.Atoi(cmp.Or(query.Get("skip"), "0")); err != nil {
		return rest.Invalid("skip: write a whole number")
	}
	return nil
}
