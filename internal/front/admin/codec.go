package admin

import (
	"bufio"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/jsonlist"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/timetext"
)

// The functions here read the inputs that are not one JSON body.

func readRestore(x *rest.Exchange, in *service.RestoreRequest) error {
	query, err := x.Parameters("force")
	*in = service.RestoreRequest{Backup: x.Body, Size: x.ContentLength, Force: query.Get("force") == "true"}
	return err
}

func readToolsQuery(x *rest.Exchange, in *service.ToolsRequest) error {
	query, err := x.OnlyParameters("caller", "for", "intent")
	if in.For, in.Intent = query.Get("for"), query.Get("intent"); query.Has("caller") {
		in.Caller = new(query.Get("caller"))
	}
	return err
}

func readGrantsQuery(x *rest.Exchange, q *service.GrantsQuery) error {
	query, err := x.OnlyParameters("search", "only", "offset")
	if err != nil {
		return err
	}
	if q.Search, q.Only = query.Get("search"), query.Get("only"); query.Has("offset") {
		if q.Offset, err = strconv.Atoi(query.Get("offset")); err != nil {
			return rest.Invalid("offset: write a whole number")
		}
	}
	return nil
}

func readKeyFilter(x *rest.Exchange, f *service.KeyFilter) error {
	query, err := x.OnlyParameters("principal", "for", "role", "store", "made_by")
	for name := range query {
		if query.Get(name) == "" { // a script that revokes what is listed must not get every key for an unset variable
			return rest.Invalid("the filter %s is empty: give it a value, or leave it out", name)
		}
	}
	*f = service.KeyFilter{Principal: query.Get("principal"), For: query.Get("for"), MadeBy: query.Get("made_by"), Store: query.Get("store"), Role: identity.Role(query.Get("role"))}
	return err
}

func readAuditQuery(x *rest.Exchange, q *audit.Query) error { return readAuditParameters(x, q) }

func readAuditTail(x *rest.Exchange, q *audit.Query) error {
	return readAuditParameters(x, q, "cursor")
}

func readAuditParameters(x *rest.Exchange, q *audit.Query, more ...string) error {
	query, err := x.OnlyParameters(append([]string{"id", "kind", "caller", "tool", "verdict", "since", "until", "newest", "limit"}, more...)...)
	if err != nil {
		return err
	}
	return readAuditValues(query, q)
}

func readAuditValues(query url.Values, q *audit.Query) (err error) {
	if q.Cursor = query.Get("cursor"); q.Cursor == "" && query.Has("cursor") { // an unset variable must not skip records
		return rest.Invalid("the cursor is empty: give one that the stream sent, or start, or now")
	}
	q.ID, q.Kind, q.Caller, q.Tool, q.Verdict = query.Get("id"), audit.Kind(query.Get("kind")), query.Get("caller"), query.Get("tool"), query.Get("verdict")
	for name, values := range query {
		switch value := values[0]; {
		case value == "":
		case name == "since":
			q.Since, err = timetext.Since(value, time.Now().UTC())
		case name == "until":
			q.Until, err = timetext.Until(value, time.Now().UTC())
		case name == "newest":
			if q.Newest, err = strconv.ParseBool(value); err != nil {
				return rest.Invalid("newest: write true or false")
			}
		case name == "limit":
			if q.Limit, err = strconv.Atoi(value); err != nil {
				return rest.Invalid("limit: write a whole number")
			}
		}
		if err != nil {
			return rest.Invalid("%s: %v", name, err)
		}
	}
	return nil
}

// untilShutdown also ends the request when the server shuts down, which would otherwise wait for an answer that has no end.
func untilShutdown[In any](decode func(*rest.Exchange, *In) error) func(*rest.Exchange, *In) error {
	serving, stop := context.WithCancel(context.Background())
	var registered sync.Once
	return func(x *rest.Exchange, in *In) error {
		if server, ok := x.Context().Value(http.ServerContextKey).(*http.Server); ok {
			registered.Do(func() { server.RegisterOnShutdown(stop) })
		}
		ctx, cancel := context.WithCancel(x.Context())
		forget := context.AfterFunc(serving, cancel)
		context.AfterFunc(ctx, func() { forget() })
		x.Request = x.WithContext(ctx)
		return decode(x, in)
	}
}

// The functions here send the outputs that are not one small JSON value. In a stream, a failure midway cuts the connection.

func sendConsoleLink(x *rest.Exchange, code service.ConsoleCode) error {
	return rest.Reply(x, struct {
		Path string `json:"path"`
		service.ConsoleCode
	}{console.Link(code.Code), code})
}

func sendBackup(x *rest.Exchange, file *datadir.SpoolFile) error {
	defer file.Close()
	contents := file.Contents()
	x.W.Header().Set("Content-Length", strconv.FormatInt(contents.Size(), 10))
	return x.Stream("application/gzip", func(out *bufio.Writer) error {
		_, err := out.ReadFrom(contents)
		return err
	})
}

// streamJSON sends an answer while its lists are still being worked out.
func streamJSON[Out any](x *rest.Exchange, answer Out) error {
	return x.Stream("application/json", func(out *bufio.Writer) error { return jsonlist.Write(out, answer) })
}

// streamMatrix answers in JSON Lines: the callers and tools, and then a row for each caller.
func streamMatrix(x *rest.Exchange, m *review.Matrix) error {
	return x.Stream("application/jsonl", func(out *bufio.Writer) error {
		lines := jsontext.NewEncoder(out)
		err := json.MarshalEncode(lines, m)
		for i := 0; err == nil && i < len(m.Callers); i++ {
			var row review.Row
			if row, err = m.Row(x.Context(), m.Callers[i]); err == nil {
				err = json.MarshalEncode(lines, row)
			}
		}
		return err
	})
}

func sendLines(x *rest.Exchange, lines service.Lines) error {
	return x.Stream("application/jsonl", func(out *bufio.Writer) error {
		for line, err := range lines {
			switch {
			case err != nil:
			case line != nil:
				_, err = out.Write(append(line.Append(out.AvailableBuffer()), '\n'))
			case out.Buffered() == 0 && !x.Streaming():
				err = x.SendPiece(nil)
			default:
				err = out.Flush()
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// sendTail ends cleanly when the caller's credential does. A tail has no end, so a part of it cannot be mistaken for the whole.
func sendTail(x *rest.Exchange, lines service.Lines) error {
	err := sendLines(x, lines)
	if x.Streaming() && identity.Refused(err) {
		return nil
	}
	return err
}
