package mcp

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/budget"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
)

// This file decodes a call, has the service decide on it, and encodes it for its upstream.

// A call is a [service.Call] that came in an exchange.
type call struct {
	*exchange
	service.Call
	// responses are the client's input, which goes upstream with the next request.
	responses jsontext.Value
	// room is what a large response takes, until the client has been sent it.
	room *budget.Reservation
	// progress is the last value that the gate itself has reported, while it held the call.
	progress float64
}

func (x *exchange) newCall() *call {
	c := &call{exchange: x, Call: service.Call{Request: x.request, Endpoint: x.server, Method: x.Method}}
	c.Client = c
	return c
}

// conversationKeys are the members of _meta in which Codex and VS Code name a call's conversation.
var conversationKeys = []string{"threadId", "vscode.conversationId"}

// forward decides on a call, sends it upstream, and answers it.
func (x *exchange) forward() {
	for _, name := range conversationKeys {
		if id, given := x.meta.Text(name); given {
			x.request.Credentials.Conversation = id
		}
	}
	c := x.newCall()
	c.room = x.h.results.Reservation(x.request.Caller.Principal)
	defer c.room.Release()
	if failure := c.readTarget(); failure != nil {
		x.refuse(http.StatusOK, failure)
		return
	}
	if !c.awaitTarget() || !c.readPageCall() {
		return
	}
	if x.session != nil {
		c.forwardLegacy()
	} else if c.checkParamHeaders() {
		c.forwardModern()
	}
}

func (c *call) readTarget() *wire.Error {
	params, member := c.Params, "name"
	switch c.Method {
	case wire.CallTool:
		c.Kind = catalog.Tools
	case wire.GetPrompt:
		c.Kind = catalog.Prompts
	case wire.Complete:
		params = params.Object("ref")
		switch refersTo, _ := params.Text("type"); refersTo {
		case "ref/prompt":
			c.Kind = catalog.Prompts
		case "ref/resource":
			c.Kind, member = catalog.Templates, "uri"
		default:
			return wire.Errorf(wire.CodeInvalidParams, "ref.type must be ref/prompt or ref/resource")
		}
	default:
		c.Kind, member = catalog.Resources, "uri"
	}
	if c.Name, _ = params.Text(member); c.Name == "" {
		return wire.Errorf(wire.CodeInvalidParams, "%s needs a %s, as a string", c.Method, member)
	}
	c.Arguments = c.Params.Get("arguments")
	if kind := c.Arguments.Kind(); kind != '{' && kind != 'n' && kind != jsontext.KindInvalid {
		return wire.Errorf(wire.CodeInvalidParams, "arguments must be an object")
	}
	return nil
}

// awaitTarget waits until the catalog can tell what the call is for, and answers a call that cannot go on after that.
func (c *call) awaitTarget() bool {
	err := c.AwaitTarget(c.ctx, c.client)
	if err != nil {
		c.Request.Refuse(c.Method, err.Error())
		c.deny(&wire.Message{Error: errUnconfirmed})
	}
	return err == nil
}

// checkParamHeaders comes before the decision, which may use up an approval. Its error would show that a tool exists,
// so only a caller who sees the tool gets it.
func (c *call) checkParamHeaders() bool {
	if c.Kind != catalog.Tools {
		return true
	}
	tool := c.Request.Catalog.Find(catalog.Tools, c.Endpoint, c.Name)
	if tool == nil {
		return true
	}
	for _, param := range wire.Params(tool.ListedSchema, c.ArgumentObject()) {
		if param.Matches(c.r.Header[param.Header]) {
			continue
		}
		listing, _ := c.Request.Dry().List(c.ctx, catalog.Tools, tool.Server) // after an error, nothing is seen
		if slices.ContainsFunc(listing.Items, func(seen *catalog.Item) bool { return seen.Name == tool.Name }) {
			c.refuse(http.StatusBadRequest, mismatch(param.Header))
		} else {
			c.Request.Refuse(c.Method, mismatch(param.Header).Message)
			c.fail(http.StatusOK, wire.ErrUnknownTool)
		}
		return false
	}
	return true
}

// decide runs the pipeline, and answers a denial.
func (c *call) decide() bool {
	denial := c.Decide(c.ctx)
	if denial != nil {
		c.deny(denial)
	}
	return denial == nil
}

// deny sends the gate's own refusal.
func (c *call) deny(refusal *wire.Message) {
	if errors.Is(context.Cause(c.ctx), errCancelled) {
		c.send(nil) // a cancelled request gets no response, but its POST needs a reply
	} else {
		c.answer(wire.Split(refusal.Result), refusal.Error)
	}
}

// outbound returns the call as the upstream is to get it: under its own names, and in neither era's form.
func (c *call) outbound(peer upstream.Peer, room *budget.Reservation) *upstream.Request {
	params := append(make(wire.Object, 0, len(c.Params)+2), c.Params...).Delete("inputResponses", "requestState")
	r := &upstream.Request{Owner: c.Request.Owner(), Client: c.client, Method: c.Method, Trace: trace(c.r.Header), Room: room, Peer: peer}
	switch item := c.Decision.Item; {
	case c.Kind == catalog.Tools:
		r.InputSchema = item.InputSchema
		if item.Rules.HasOwnObligations() {
			r.Filter = item.Object
		}
		params = params.Set("name", wire.Quote(item.Name)).Set("arguments", c.ArgumentObject())
	case c.Method == wire.GetPrompt:
		params = params.Set("name", wire.Quote(item.Name))
	case c.Kind == catalog.Prompts:
		params = params.Set("ref", params.Object("ref").Delete("uri").Set("name", wire.Quote(item.Name)).Value())
	case c.Kind == catalog.Templates:
		params = params.Set("ref", params.Object("ref").Delete("name").Value())
	}
	if c.responses != nil {
		params = params.Set("inputResponses", c.responses)
	}
	if c.State != nil {
		params = params.Set("requestState", c.State)
	}
	var meta wire.Object
	for _, member := range c.meta {
		if !wire.IsEraKey(member.Name) {
			meta = append(meta, member)
		}
	}
	r.Params = params.SetMeta(meta)
	return r
}

func trace(header http.Header) http.Header {
	if header["Traceparent"] == nil {
		return nil
	}
	return http.Header{"Traceparent": header["Traceparent"], "Tracestate": header["Tracestate"]}
}

// relay sends the call upstream and finishes it. The response takes the room of the last round's.
func (c *call) relay() *inputNeeded {
	c.room.Release()
	return c.finish(c.Send(c.ctx, c.outbound(c, c.room)))
}

// finish answers the caller with what it may see of a response, unless the upstream needs input first: then it returns what is needed.
func (c *call) finish(response *wire.Message, failure error) *inputNeeded {
	var needed *inputNeeded
	if failure == nil && response.Error == nil {
		needed, failure = readInputNeeded(response.SplitResult())
	}
	shown, refusal := c.Finish(c.ctx, response, failure)
	if refusal != nil {
		c.deny(refusal)
		return nil
	}
	result := shown.SplitResult()
	if needed == nil {
		c.answer(result, shown.Error)
		return nil
	}
	needed.requests = c.AttributeQuestions(result.Object("inputRequests"))
	if failure := c.checkQuestions(needed.requests); failure != nil {
		c.fail(c.status(failure), failure)
		return nil
	}
	return needed
}
