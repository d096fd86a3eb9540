// This file reads a question about activity, and sends the answer.

package admin

import (
	"bufio"
	"cmp"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/timetext"
)

func readActivityQuery(x *rest.Exchange, q *service.ActivityQuery) error {
	query, err := x.OnlyParameters("since", "until", "caller", "match", "summary")
	if err != nil {
		return err
	}
	q.Caller, q.Match = query.Get("caller"), query.Get("match")
	if q.Summary, err = strconv.ParseBool(cmp.Or(query.Get("summary"), "false")); err != nil {
		return rest.Invalid("summary: write true or false")
	}
	if since := query.Get("since"); since != "" {
		if q.Since, err = timetext.Since(since, time.Now().UTC()); err != nil {
			return rest.Invalid("since: %v", err)
		}
	}
	if until := query.Get("until"); until != "" {
		if q.Until, err = timetext.Until(until, time.Now().UTC()); err != nil {
			return rest.Invalid("until: %v", err)
		}
	}
	return nil
}

// sendActivity answers in JSON Lines, with a line for each call or each agent.
func sendActivity(x *rest.Exchange, report service.ActivityReport) error {
	return x.Stream("application/jsonl", func(out *bufio.Writer) error {
		lines := jsontext.NewEncoder(out)
		for _, agent := range report.Agents {
			if err := json.MarshalEncode(lines, agent); err != nil {
				return err
			}
		}
		if report.Calls == nil {
			return nil
		}
		for call, err := range report.Calls {
			if err != nil {
				return cmp.Or(out.Flush(), err) // the calls before a damaged record are still of use
			}
			if err := json.MarshalEncode(lines, call); err != nil {
				return err
			}
		}
		return nil
	})
}
