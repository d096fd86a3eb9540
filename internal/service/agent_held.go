// This file holds a call until a person has answered its request, and puts the question to the person at the caller's own client.

package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/clock"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/wire"
)

// A Client is the program that made a call, as a door can reach it while the call is held.
type Client interface {
	// Progress tells it why the call waits, and must not block.
	Progress(message string)
	// Forms says how it can be asked.
	Forms() Forms
	// Elicit asks one that takes forms in mid-call, and returns its result.
	Elicit(ctx context.Context, params wire.Object) (jsontext.Value, error)
}

// Forms says how a client takes an elicitation with a form.
type Forms uint8

// The ways.
const (
	NoForms      Forms = iota
	FormsMidCall       // as a request on the call's stream, in the legacy era
	FormsByRetry       // as a result that asks for input: see [Agents.AskByRetry]
)

// FormsOf returns how a client of an era takes forms, by the capabilities that it declared.
func FormsOf(capabilities jsontext.Value, modern bool) Forms {
	switch modes := wire.Split(capabilities).Object("elicitation"); {
	case modes == nil || modes.Get("form") == nil && modes.Get("url") != nil:
		return NoForms
	case modern:
		return FormsByRetry
	}
	return FormsMidCall
}

// progressEvery is well inside the minute after which some clients give up on a silent call.
const progressEvery = 10 * time.Second

// decideTool decides on a tool call, again each time that the request for which it is held has been answered.
func (c *Call) decideTool(ctx context.Context) *decision.Decision {
	for end, timedOut := c.Request.Now.Add(c.Request.Setup.Config.Approvals.Hold), false; ; {
		c.Request.Denied = c.denied
		d, held := c.Request.CallOrHold(ctx, c.Endpoint, c.Name, c.ArgumentObject())
		if held == nil {
			return d
		}
		// A retry that carries a server's input cannot also carry the gate's.
		if timedOut || c.Round == 0 && c.askOnRetry(ctx, held.Pending) {
			return held.DenyAsPending()
		}
		err := c.await(ctx, held.Pending, end)
		switch timedOut = ctx.Err() == nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)); {
		case timedOut && held.Pending.Kind == approval.ForApproval:
			return held.DenyAsPending() // a call that lacked a grant gets one more decision, since an admin may have written that by hand
		case err != nil && !timedOut:
			return held.Deny(decision.Approval, err)
		}
		if c.Request, err = c.Request.reauthenticated(ctx); err != nil {
			return held.Deny(decision.Authenticate, err)
		}
		c.Request.Awaited, c.Request.RateCharged = held.Pending, true
	}
}

// holdUntil returns a context that also ends at a time, or when the gate drains.
func (c *Call) holdUntil(ctx context.Context, end time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithDeadline(ctx, end)
	forget := context.AfterFunc(c.Request.service.holding, cancel)
	return ctx, func() {
		forget()
		cancel()
	}
}

// await waits until a request is no longer pending. Meanwhile it sends progress, and asks the client if it can.
func (c *Call) await(ctx context.Context, r *approval.Request, end time.Time) error {
	queue := c.Request.Gate.Approvals
	waiting, stop := c.holdUntil(ctx, end)
	var told sync.WaitGroup
	defer told.Wait()
	defer stop()
	if c.Client != nil {
		told.Go(func() {
			// The command comes early, since Gemini CLI shows only one line.
			message := fmt.Sprintf("toolgate: waiting for an answer in `toolgate approval watch` or the console, to request %s.", r.ID)
			for c.Client.Progress(message); clock.Sleep(waiting, progressEvery); {
				c.Client.Progress(message)
			}
		})
	}
	if question := c.wouldAsk(ctx, r, FormsMidCall); question != nil {
		c.asked = question.Asked()
		told.Go(func() { c.askMidCall(waiting, question) })
	}
	return queue.Wait(waiting, r.ID)
}

// wouldAsk returns the question to put to the client, if it takes forms in this way. No call asks about a request twice.
func (c *Call) wouldAsk(ctx context.Context, r *approval.Request, way Forms) *approval.Question {
	if c.Client == nil || c.Request.Caller.AnswersFor == "" || c.asked.ID == r.ID || c.Client.Forms() != way {
		return nil
	}
	question, _ := c.Request.Gate.Approvals.QuestionFor(ctx, c.Request.View, c.Request.Caller, r) // after an error, the request just waits in the queue
	return question
}

// askMidCall puts a question to the client, and returns the request as its reply leaves it, or nil if that is gone.
func (c *Call) askMidCall(ctx context.Context, question *approval.Question) *approval.Request {
	result, err := c.Client.Elicit(ctx, elicitation(question))
	if err != nil {
		return question.Request
	}
	return c.takeReply(context.WithoutCancel(ctx), question.Asked(), result)
}

// askOnRetry reports whether the client is to be asked about a request in place of the call's result.
func (c *Call) askOnRetry(ctx context.Context, r *approval.Request) bool {
	c.question = c.wouldAsk(ctx, r, FormsByRetry)
	return c.question != nil
}

// takeReply passes on a client's result for an elicitation. Only a form that was accepted with a choice answers anything.
// It returns the request as that leaves it, or nil if it is gone.
func (c *Call) takeReply(ctx context.Context, asked approval.Asked, result jsontext.Value) *approval.Request {
	r, choice := c.Request, choiceIn(result)
	// A question can stay on a screen after its request has been answered elsewhere, or with another call's.
	if choice == approval.Deny {
		c.denied = &approval.Request{ID: asked.ID, Kind: approval.ForCall, By: r.Caller.AnswersFor}
	}
	outcome, err := r.Gate.Approvals.Reply(ctx, r.Caller, r.service.Author(r.Caller), asked, choice)
	if errors.Is(err, approval.ErrUnknown) {
		return nil
	} else if err != nil {
		r.service.Log.Warn("a client's answer was not taken", "id", asked.ID, "error", err)
		return &approval.Request{ID: asked.ID, State: approval.Pending}
	}
	return outcome.Request
}

// choiceIn returns what the person chose in a client's reply, or "" if they did not accept the form.
func choiceIn(result jsontext.Value) (choice string) {
	reply := wire.Split(result)
	if action, _ := reply.Text("action"); action == "accept" {
		choice, _ = reply.Object("content").Text("answer")
	}
	return choice
}

// elicitation returns the params that ask a question. A client that accepts forms by itself cannot fill in a required field,
// and one that preselects a value picks the first, which denies.
func elicitation(q *approval.Question) wire.Object {
	type field struct {
		Type        string   `json:"type"`
		Title       string   `json:"title"`
		Description string   `json:"description"`
		Values      []string `json:"enum"`
		Names       []string `json:"enumNames"`
	}
	answer := field{Type: "string", Title: "Answer", Description: approval.Footnote}
	for _, choice := range q.Choices {
		answer.Values, answer.Names = append(answer.Values, choice.Answer), append(answer.Names, choice.Answer+": "+choice.Effect)
	}
	encoded, _ := json.Marshal(answer) // it holds only the gate's own words
	schema := fmt.Appendf(nil, `{"type":"object","properties":{"answer":%s},"required":["answer"]}`, encoded)
	return wire.Object{}.Set("message", wire.Quote(q.Message())).Set("requestedSchema", schema)
}

// AttributeQuestion marks the params of a server's request to a client that also shows the gate's questions, so that it cannot pass for one.
func (c *Call) AttributeQuestion(method string, params wire.Object) wire.Object {
	if method != wire.Elicit || c.Request.Caller.AnswersFor == "" {
		return params
	}
	message, _ := params.Text("message")
	marked := fmt.Sprintf("Server %s asks this. It is not toolgate's question, and no answer to it grants anything.\n| %s",
		c.Server, strings.ReplaceAll(term.Lines(message), "\n", "\n| "))
	others := slices.DeleteFunc(slices.Clone(params), func(m wire.Member) bool { return strings.EqualFold(m.Name, "message") })
	return others.Set("message", wire.Quote(marked))
}

// AttributeQuestions is [Call.AttributeQuestion] for a result's inputRequests.
func (c *Call) AttributeQuestions(requests wire.Object) wire.Object {
	for i, request := range requests {
		members := wire.Split(request.Value)
		if method, _ := members.Text("method"); method == wire.Elicit && c.Request.Caller.AnswersFor != "" {
			requests[i].Value = members.Set("params", c.AttributeQuestion(method, members.Object("params")).Value()).Value()
		}
	}
	return requests
}
