// This file gives the sandboxes their view of the gate, and tells a caller what one has refused.

package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
)

// requestOf starts a request for what an owner's child does by itself. It presents no credential: the call that started it did.
func (s *Service) requestOf(ctx context.Context, owner upstream.Owner) (*gate.Request, error) {
	view, err := s.Store.View(ctx)
	if err != nil {
		return nil, err
	}
	caller := &identity.Caller{Principal: cmp.Or(owner.Principal, "gate"), User: owner.User, Instance: owner.Instance, Directory: owner.Directory}
	return s.Setup().Gate.NewRequest(caller, view)
}

// refreshSandbox makes sure that the call goes to a child whose sandbox is up to date.
func (c *Call) refreshSandbox(ctx context.Context) error {
	return c.Request.service.sandboxes.Refresh(ctx, c.Request.Request, c.Request.Setup.Config.Servers[c.Server])
}

// withSandboxNotices adds to a tool's result what the sandbox has done unseen. Any other response leaves that for the next result.
func (c *Call) withSandboxNotices(response *wire.Message) *wire.Message {
	if c.sent.IsZero() || c.Kind != catalog.Tools {
		return response
	}
	hasRoom := func() bool { return response.Error != nil || response.SplitResult().Get("content").Kind() == '[' }
	lines := c.Request.service.sandboxes.Notices(c.Request.Request, c.Request.Setup.Config.Servers[c.Server], c.sent, hasRoom)
	if lines == nil {
		return response
	}
	return withText(response, strings.Join(lines, "\n"))
}

// maxExplained is how much of a failure's text is searched for paths and hosts.
const maxExplained = 64 << 10

// withSandboxRefusals adds to a failed call's response what the server's sandbox has refused meanwhile, and asks for that if the caller may.
// It reads only the text that the caller gets, so it reveals nothing that an obligation has taken out.
func (c *Call) withSandboxRefusals(ctx context.Context, response *wire.Message) *wire.Message {
	server := c.Request.Setup.Config.Servers[c.Server]
	if server == nil || !server.Sandboxed() {
		return response
	}
	failure, failed := failureText(response)
	if !failed {
		return response
	}
	text, refused := c.Request.service.sandboxes.Explain(ctx, c.Request.Request, server, failure[:min(len(failure), maxExplained)])
	if text == "" {
		return response
	}
	if c.Kind == catalog.Tools {
		text += c.requestRefused(ctx, refused, response.Error == nil)
	}
	return withText(response, text)
}

// requestRefused opens a request for what a sandbox refused, and has the client asked if it can be. It returns the lines that tell the caller.
func (c *Call) requestRefused(ctx context.Context, refused gate.Refused, hasResult bool) string {
	r, err := c.Request.RequestRefused(ctx, c.Decision, c.ArgumentObject(), refused)
	if err != nil {
		c.Request.service.Log.Warn("cannot ask for what a sandbox refused", "server", c.Server, "error", err)
	} else if r != nil {
		if question := c.wouldAsk(ctx, r, FormsMidCall); question != nil {
			asking, stop := c.holdUntil(ctx, time.Now().Add(c.Request.Setup.Config.Approvals.Hold))
			defer stop()
			return "\n" + describeAnswer(c.askMidCall(asking, question))
		} else if hasResult {
			c.askOnRetry(ctx, r)
		}
	}
	switch {
	case c.Request.MayAskForFiles(ctx, c.Server, refused.Files):
		// Only a file that exists is asked for, so the caller must not learn whether there is a request, or anything of it.
		return fmt.Sprintf("\ntoolgate: the gate asks for what was refused, if a grant would open it. An owner of server %s can answer with "+
			"`toolgate approval watch`, or in the console. The gate does not repeat the call.", c.Server)
	case errors.Is(err, approval.ErrTooMany):
		return "\ntoolgate: " + err.Error()
	case err != nil || r == nil:
		return ""
	case r.State != approval.Pending:
		return "\n" + describeAnswer(r)
	}
	return fmt.Sprintf("\ntoolgate: request %s asks for what was refused. %s. The gate does not repeat the call.", r.ID, c.Request.Gate.Approvals.HowToAnswer(r))
}

// describeAnswer tells a caller how a request for what a sandbox refused has been answered. It is nil if it is gone.
func describeAnswer(r *approval.Request) string {
	switch {
	case r == nil:
		return "toolgate: the request for what was refused has been granted, or has expired. Repeat the call if that is safe."
	case r.State == approval.Allowed:
		return fmt.Sprintf("toolgate: %s has now granted what was refused. Repeat the call if that is safe.", r.By)
	case r.State == approval.Denied:
		return "toolgate: " + string(r.Denial())
	}
	return fmt.Sprintf("toolgate: request %s still waits for an answer, which `toolgate approval watch` takes. The gate does not repeat the call.", r.ID)
}

// failureText returns what a response says, if it reports a failure.
func failureText(response *wire.Message) (_ string, failed bool) {
	if response.Error != nil {
		return response.Error.Message, true
	}
	result := response.SplitResult()
	if result.Get("isError").Kind() != 't' {
		return "", false
	}
	var failure strings.Builder
	for part := range wire.Elements(result.Get("content")) {
		text, _ := wire.Split(part).Text("text")
		failure.WriteString(text + "\n")
	}
	return failure.String(), true
}

// withText adds the gate's own words to the end of an error, or of a tool's result.
func withText(response *wire.Message, text string) *wire.Message {
	if response.Error != nil {
		failure := *response.Error
		failure.Message += "\n" + text
		return &wire.Message{Error: &failure}
	}
	result, content := response.SplitResult(), jsontext.Value("[")
	for part := range wire.Elements(result.Get("content")) {
		content = append(append(content, part...), ',')
	}
	return &wire.Message{Result: result.Set("content", append(textContent(text).Append(content), ']')).Value()}
}

func textContent(text string) wire.Object {
	return wire.Object{}.Set("type", wire.Quote("text")).Set("text", wire.Quote(text))
}
