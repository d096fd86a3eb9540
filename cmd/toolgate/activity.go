package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/audit/activity"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
)

func (a *app) activityCommand() *cobra.Command {
	var when period
	var q service.ActivityQuery
	command := &cobra.Command{
		Use:   "activity",
		Short: "Show what agents did today, call by call",
		Long: "Show a line for each call, in local time, with what it named and how it ended. Calls are grouped by conversation,\n" +
			"or else by running client or by caller. Commands and queries show if the config has `audit: {arguments: true}`.\n" +
			"With --json, each call, or with --summary each agent, is a line of JSON.",
		Example: "  toolgate activity\n  toolgate activity --since 7d --caller agent:codex\n  toolgate activity --since 2027-03-01 --until 2027-03-01",
		RunE: func(cmd *cobra.Command, _ []string) error {
			now := time.Now()
			var err error
			if q.Since, q.Until, err = when.read(now); err != nil {
				return err
			}
			if q.Caller != "" {
				if err := identity.ValidatePrincipal(q.Caller); err != nil {
					return err
				}
			}
			if q.Since.IsZero() {
				q.Since = midnight(cmp.Or(q.Until, now))
			}
			return a.showActivity(cmd, q, now)
		},
	}
	when.addFlags(command.Flags())
	command.Flags().StringVar(&q.Caller, "caller", "", "what this `PRINCIPAL` did, or an agent did for them")
	command.Flags().StringVar(&q.Match, "match", "", "only calls with this `TEXT` in the name of their tool, or of a file or host")
	command.Flags().BoolVar(&q.Summary, "summary", false, "sum the calls by agent, with its tools, files, hosts and refusals")
	return command
}

// midnight returns the start of a moment's day, in local time.
func midnight(t time.Time) time.Time {
	year, month, day := t.Local().Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.Local)
}

func (a *app) showActivity(cmd *cobra.Command, q service.ActivityQuery, now time.Time) error {
	parameters := url.Values{"since": {q.Since.Format(time.RFC3339Nano)}, "caller": {q.Caller}, "match": {q.Match}, "summary": {strconv.FormatBool(q.Summary)}}
	if !q.Until.IsZero() {
		parameters.Set("until", q.Until.Format(time.RFC3339Nano))
	}
	body, err := a.stream(cmd, http.MethodGet, "/admin/activity?"+parameters.Encode(), nil)
	if err != nil {
		return err
	}
	defer body.Close()
	out := bufio.NewWriter(a.stdout) // it keeps its first error for Flush
	defer out.Flush()
	var count int
	switch {
	case q.Summary:
		count, err = printLines(out, body, a.json, agentSummaryText)
	case q.Since.Before(midnight(now)):
		count, err = printLines(out, body, a.json, a.callLine(time.DateTime))
	default:
		count, err = printLines(out, body, a.json, a.callLine(time.TimeOnly))
	}
	if err != nil {
		return err
	}
	if count == 0 {
		what := "No call"
		if q.Match != "" {
			what = "No call that matches"
		}
		a.note("%s was made from %s to %s.", what, q.Since.Local().Format(time.DateTime), cmp.Or(q.Until, now).Local().Format(time.DateTime))
	}
	return out.Flush()
}

// printLines prints each value in a stream of JSON Lines, and counts them. The first has no previous one.
func printLines[T any](out io.Writer, body io.Reader, asJSON bool, text func(value, previous *T) string) (count int, _ error) {
	decoder, encoder := jsontext.NewDecoder(body), jsontext.NewEncoder(out)
	for previous := (*T)(nil); ; count++ {
		value := new(T)
		err := json.UnmarshalDecode(decoder, value)
		switch {
		case errors.Is(err, io.EOF):
			return count, nil
		case err != nil:
			return count, fmt.Errorf("the records were cut short, or one is damaged (%w): see the server's log, and run `toolgate audit verify`", err)
		case asJSON:
			err = json.MarshalEncode(encoder, value)
		default:
			_, err = io.WriteString(out, text(value, previous))
		}
		if previous = value; err != nil {
			return count, err
		}
	}
}

// callLine returns what words a call, under a heading if it starts a group.
func (a *app) callLine(timeLayout string) func(call, previous *activity.Call) string {
	return func(call, previous *activity.Call) string {
		line := fmt.Sprintf("  %s  %s  %s\n", call.Time.Local().Format(timeLayout), a.paintResult(call.Result), term.Text(callText(call)))
		switch {
		case previous == nil:
			return term.Text(groupText(call.Group)) + "\n" + line
		case previous.Key() != call.Key():
			return "\n" + term.Text(groupText(call.Group)) + "\n" + line
		}
		return line
	}
}

func (a *app) paintResult(result activity.Result) string {
	word := fmt.Sprintf("%-*s", len(activity.Cancelled), result)
	switch result {
	case activity.OK:
		return term.Green.On(a.stdout, word)
	case activity.Refused, activity.Failed:
		return term.Red.On(a.stdout, word)
	default:
		return term.Yellow.On(a.stdout, word)
	}
}
