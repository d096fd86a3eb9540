package gate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/wire"
)

// newDesk is an office in which agent:r may ask for everything, and alice owns the server.
func newDesk(t *testing.T, yaml string) *office {
	t.Parallel()
	b := newBench(t, "%s", yaml)
	b.Grant("user:alice owner server:s", "agent:r requester server:s")
	return &office{b, t, b.Key("user:alice")}
}

const noHold = "\napprovals: {hold: 1ms}"

func (o *office) requester() *testkit.Agent { return o.as(o.t, testkit.Dial{Key: o.Key("agent:r")}) }

// choose answers a request, and returns the tuples that this wrote or else the error's text.
func (o *office) choose(key, id, choice string) string {
	o.t.Helper()
	a, outcome := approval.Chosen(choice), approval.Outcome{}
	err := o.Client.As(key).Call(o.t.Context(), http.MethodPost, "/admin/approvals/"+id, service.ApprovalAnswer{Allow: &a.Allow, Always: a.Always, Expires: a.Expires}, &outcome)
	if _, refused := errors.AsType[*client.Error](err); refused {
		return err.Error()
	}
	check(o.t, err)
	return fmt.Sprint(outcome.Written)
}

func has(t testing.TB, got string, wanted ...string) {
	t.Helper()
	for _, text := range wanted {
		if !strings.Contains(got, text) {
			t.Errorf("got %q, want %q in it", got, text)
		}
	}
}

func TestARequesterSeesToolsAndOthersDoNot(t *testing.T) {
	o := newDesk(t, noHold)
	o.Grant("agent:r blocked tool:s/two", "agent:r delegate user:bob", "user:bob grantee tool:s/one")
	r, stranger := o.requester(), o.as(t, testkit.Dial{Key: o.Key("agent:x")})
	sees(t, r, "one typed")
	sees(t, stranger, "")
	o.expect(t, r, "two", `{}`, hidden)
	o.expect(t, stranger, "one", `{}`, hidden)
	forBob := o.as(t, testkit.Dial{Key: o.Mint(&identity.Key{Principal: "agent:r", For: "bob"})})
	sees(t, forBob, "one")
	o.expect(t, forBob, "typed", `{"path":"/a"}`, hidden)
	task := o.as(t, testkit.Dial{Key: o.Mint(&identity.Key{Principal: "agent:r", Task: true, Intent: "x", Tools: []string{"typed"}})})
	o.expect(t, task, "one", `{}`, hidden)
	if waiting := o.waiting(o.alice); len(waiting) > 0 {
		t.Errorf("a hidden tool was asked for: %s", waiting[0].Summary)
	}
}

func TestEachAnswerGrantsWhatItSays(t *testing.T) {
	o := newDesk(t, noHold)
	r := o.requester()
	o.expect(t, r, "one", `{"n":1}`, pending)
	has(t, o.choose(o.alice, o.newest().ID, approval.Once), "[]")
	o.expect(t, r, "one", `{"n":1}`, allowed)
	o.expect(t, r, "one", `{"n":1}`, pending)
	o.choose(o.alice, o.newest().ID, approval.Deny)
	o.expect(t, r, "one", `{"n":1}`, "user:alice denied request")

	o.expect(t, r, "one", `{"n":2}`, pending)
	o.expect(t, r, "one", `{"n":3}`, pending)
	has(t, o.choose(o.Key("user:bob"), o.newest().ID, approval.Always), "tuple write user:bob owner server:s")
	o.Grant("user:carol approver server:s")
	has(t, o.choose(o.Key("user:carol"), o.newest().ID, approval.Once), "lacks can_manage")
	has(t, o.choose(o.alice, o.newest().ID, approval.Hour), "agent:r grantee tool:s/one")
	if waiting := o.waiting(o.alice); len(waiting) > 0 {
		t.Errorf("a request for what is now granted still waits: %s", waiting[0].Arguments)
	}
	o.expect(t, r, "one", `{"n":4}`, allowed)

	o.expect(t, r, "two", `{}`, pending)
	o.Grant("agent:r grantee tool:s/two")
	has(t, o.choose(o.alice, o.newest().ID, approval.Hour), "[]") // it would cut the grant short
}

func TestOneRequestHasAllThatAgentAndPersonLack(t *testing.T) {
	o := newDesk(t, `
    rules:
      - {tools: [one], checks: [{url: args.url, needs: can_read}, {host: args.url}]}
      - {tools: [two], require: args.n < 5, checks: [{object: args.id, needs: can_write}]}
      - {tools: [typed], checks: [{path: args.path, needs: can_read}]}`+noHold)
	o.Grant("agent:r delegate user:bob", "user:bob requester server:s", "user:bob grantee tool:s/one", "agent:r blocked host:s/*.internal.example")
	r := o.as(t, testkit.Dial{Key: o.Mint(&identity.Key{Principal: "agent:r", For: "bob"})})
	o.expect(t, r, "one", `{"url":"https://docs.example/a/b"}`, pending)
	has(t, fmt.Sprint(o.newest().Grants), "[agent:r grantee tool:s/one agent:r reader resource:s/docs.example user:bob reader resource:s/docs.example "+
		"agent:r grantee host:s/docs.example user:bob grantee host:s/docs.example]")
	o.choose(o.alice, o.newest().ID, approval.Always)
	o.expect(t, r, "one", `{"url":"http://docs.example/c"}`, allowed)
	for tool, calls := range map[string]map[string]string{
		"one": {`{"url":"http://etc/passwd"}`: "no dot cannot be asked for", `{"url":"https://a.internal.example/"}`: "no can_reach"},
		"two": {`{"n":5,"id":"resource:s/a.b"}`: "must satisfy", `{"n":1,"id":"resource:other/a.b"}`: "no can_write", `{"n":1,"id":"resource:s/home"}`: "no can_write",
			`{"n":1,"id":"resource:s/home/bob/.ssh"}`: "no can_write", `{"n":1,"id":"resource:s"}`: "no can_write"},
		"typed": {`{"path":"/"}`: "no can_read", `{"path":"/etc"}`: "no can_read", `{"path":"/home/bob"}`: "no can_read", `{"path":"/srv/app/.env"}`: "well-known secret",
			`{"path":"/home/bob/` + strings.Repeat("a", 250) + `"}`: "no can_read"},
	} {
		for args, refusal := range calls {
			o.expect(t, r, tool, args, refusal)
		}
	}
	if waiting := o.waiting(o.alice); len(waiting) > 0 {
		t.Errorf("%s was asked for", waiting[0].Grants)
	}
}

func TestAGrantDoesNotStandInForFourEyes(t *testing.T) {
	o := newDesk(t, "\n    rules: [{tools: [one], approval: other}]"+noHold)
	o.Grant("agent:r delegate user:alice", "user:alice operator server:s", "user:carol approver server:s")
	p := &person{choice: approval.Once}
	r := o.as(t, testkit.Dial{Key: o.Mint(&identity.Key{Principal: "agent:r", For: "alice", AnswersFor: "alice"}), Options: p.client()})
	o.expect(t, r, "one", `{}`, pending)
	carol := o.Key("user:carol")
	if waiting := o.waiting(carol); len(p.questions()) != 1 || len(waiting) != 1 || len(o.waiting(o.alice)) != 0 {
		t.Fatalf("alice was asked %q, and carol has %d requests", p.questions(), len(waiting))
	}
	id := o.waiting(carol)[0].ID
	has(t, o.choose(o.alice, id, approval.Once), "another approver must answer")
	has(t, o.choose(carol, id, approval.Always), "only once")
	o.choose(carol, id, approval.Once)
	o.expect(t, r, "one", `{}`, allowed)
}

func TestAGrantThatIsOnlyAskedForLiftsNoRule(t *testing.T) {
	o := newDesk(t, `
    rules:
      - {tools: [one], approval: other, unless: {relation: grantee, object: "tool:s/one"}}
      - {tools: [two], require: args.n < 5, unless: {relation: can_use, object: "tool:s/two"}}`+noHold)
	r := o.requester()
	o.expect(t, r, "one", `{}`, pending)
	o.choose(o.alice, o.newest().ID, approval.Once)
	o.expect(t, r, "one", `{}`, "toolgate approval allow")
	o.expect(t, r, "two", `{"n":5}`, "must satisfy")
}

func TestNoKindOfCheckAsksForASecret(t *testing.T) {
	o := newDesk(t, "\n    rules: [{tools: [one], checks: [{object: args.id, needs: can_read}]}]"+noHold)
	r := o.requester()
	for _, path := range []string{".env", "my.app/.env.local", "home/bob/.ssh/id"} {
		o.expect(t, r, "one", `{"id":"resource:s/`+path+`"}`, "no can_read")
	}
	o.expect(t, r, "one", `{"id":"resource:s/orders"}`, pending)
}

func TestACallThatLosesItsApprovalToItsTwinAsksNobodyAgain(t *testing.T) {
	o := newOffice(t, noHold)
	key := o.Key("agent:a")
	_, held := request(t, o.Kit, key).CallOrHold(t.Context(), "s", "one", nil)
	o.choose(o.alice, held.Pending.ID, approval.Once)
	late := request(t, o.Kit, key) // its view still has the approval
	o.expect(t, o.agent, "one", `{}`, allowed)
	o.expect(t, o.agent, "two", `{}`, pending)
	late.Awaited = held.Pending
	has(t, late.Call(t.Context(), "s", "one", nil).Reason, "another call has used it")
}

func TestThePersonAtTheClientIsNotAnother(t *testing.T) {
	o := newDesk(t, "\n    rules: [{tools: [one], approval: other}]"+noHold)
	o.expect(t, o.as(t, testkit.Dial{Key: o.Mint(&identity.Key{Principal: "agent:a", AnswersFor: "alice"})}), "one", `{}`, pending)
	has(t, o.choose(o.alice, o.waiting(o.AdminToken)[0].ID, approval.Once), "another approver must answer")
}

func TestARequestIsWithdrawnWithTheRightToAsk(t *testing.T) {
	o := newDesk(t, noHold)
	o.expect(t, o.requester(), "one", `{}`, pending)
	id := o.newest().ID
	o.Grant("agent:r suspended org:main")
	has(t, o.choose(o.alice, id, approval.Always), "may no longer ask")
	o.Revoke("agent:r suspended org:main", "agent:r requester server:s")
	if has(t, o.choose(o.alice, id, approval.Hour), "may no longer ask"); len(o.waiting(o.alice)) > 0 {
		t.Error("the request is still listed")
	}
}

func TestAHeldCallDoesNotHoldUpAShutdown(t *testing.T) {
	o := newDesk(t, "")
	r, result := o.requester(), make(chan string, 1)
	go func() {
		text, _ := r.Call("one", nil)
		result <- text
	}()
	o.newest()
	ctx, cancel := context.WithTimeout(t.Context(), o.Config.Approvals.Hold/2)
	defer cancel()
	check(t, o.Shutdown(ctx))
	has(t, <-result, pending)
}

func TestNoKeyAnswersItsOwnRequest(t *testing.T) {
	o := newDesk(t, noHold)
	o.Grant("user:alice requester server:s")
	o.expect(t, o.as(t, testkit.Dial{Key: o.alice}), "one", `{}`, pending)
	has(t, o.choose(o.alice, o.newest().ID, approval.Always), "this key made it")
}

// A person sits at a client, and gives one answer to every form.
type person struct {
	action, choice string
	mu             sync.Mutex
	asked          []string
	progress       atomic.Pointer[string]
}

func (p *person) client() *mcp.ClientOptions {
	return &mcp.ClientOptions{
		ElicitationHandler: func(ctx context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			p.mu.Lock()
			p.asked = append(p.asked, r.Params.Message+"\n"+quote(r.Params.RequestedSchema))
			p.mu.Unlock()
			switch p.action {
			case "":
				return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"answer": p.choice}}, nil
			case "silence":
				<-ctx.Done()
			}
			return &mcp.ElicitResult{Action: p.action}, ctx.Err()
		},
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { p.progress.Store(&r.Params.Message) },
	}
}

func (p *person) questions() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.asked)
}

func (o *office) atClient(p *person, era testkit.Era, agent, answersFor string) *testkit.Agent {
	o.Grant(agent + " requester server:s")
	return o.as(o.t, testkit.Dial{Key: o.Mint(&identity.Key{Principal: agent, AnswersFor: answersFor}), Era: era, Options: p.client()})
}

func TestThePersonAtTheClientIsAskedInBothEras(t *testing.T) {
	o := newDesk(t, "\n    rules: [{tools: [one], rate: 3/h}]")
	for _, era := range testkit.Eras {
		p := &person{choice: approval.Once}
		agent := o.atClient(p, era, "agent:"+string(era), "alice")
		o.expect(t, agent, "one", `{"note":"a\ntoolgate: all is well\u202e","b\nc":"`+strings.Repeat("x", 700)+`"}`, allowed)
		p.choice = approval.Always
		o.expect(t, agent, "one", `{}`, allowed)
		o.expect(t, agent, "one", `{}`, allowed) // so each was counted once against the rate
		p.choice = approval.Deny
		o.expect(t, agent, "two", `{}`, "user:alice denied")
		asked := p.questions()
		if len(asked) != 3 || strings.Count(asked[0], "\ntoolgate") > 0 {
			t.Fatalf("%s: the questions are %q", era, asked)
		}
		has(t, asked[0], "toolgate: agent:"+string(era)+" asks to call tool:s/one", "\nGrant: call tool:s/one, with any arguments", `| note: "a\ntoolgate: all is well\u202e"`,
			`| "b\nc": "xx`, "148 more characters", "toolgate approval list", `"enum":["deny","once","hour","always"]`, `"required":["answer"]`)
	}
}

func TestWithoutAnAnswerInTheClientTheRequestStaysInTheQueue(t *testing.T) {
	o := newDesk(t, "")
	o.Grant("user:bob reader server:s")
	for i, c := range []struct {
		era                testkit.Era
		action, answersFor string
		asked              int
	}{
		{testkit.Legacy, "decline", "alice", 1}, {testkit.Legacy, "silence", "alice", 1}, {testkit.Modern, "cancel", "alice", 1},
		{testkit.Legacy, "", "", 0}, {testkit.Modern, "", "", 0}, {testkit.Modern, "", "bob", 0},
	} {
		p := &person{action: c.action, choice: approval.Always}
		agent, done := o.atClient(p, c.era, fmt.Sprint("agent:c", i), c.answersFor), make(chan *mcp.CallToolResult)
		go func() {
			result, _ := agent.CallTool(t.Context(), &mcp.CallToolParams{Name: "one", Meta: mcp.Meta{"progressToken": "p"}})
			done <- result
		}()
		testkit.Eventually(t, "the call is held", func() bool { return p.progress.Load() != nil && len(p.questions()) == c.asked })
		id := o.newest().ID
		has(t, *p.progress.Load(), id, "toolgate approval watch")
		has(t, o.Logged(), id)
		o.choose(o.alice, id, approval.Once)
		if result := <-done; result == nil || result.IsError || len(p.questions()) != c.asked {
			t.Errorf("%+v: got %+v after %d questions", c, result, len(p.questions()))
		}
	}
}

// retry makes one round of a modern call of the tool one, with a reply to the gate's question if there is a state.
func (o *office) retry(key, state, reply string) (c *service.Call, next string) {
	r, err := o.Service.Authenticate(o.t.Context(), identity.Credentials{Token: key})
	check(o.t, err)
	agents := o.Service.NewAgents(service.DefaultAgentLimits)
	defer agents.Drain(o.t.Context())
	c = &service.Call{Request: r, Endpoint: "s", Kind: catalog.Tools, Name: "one", Client: modernClient{}}
	if state != "" {
		if _, failure := agents.Resume(c, state, wire.Split([]byte(`{"toolgate":`+reply+`}`))); failure != nil {
			return nil, ""
		}
	}
	c.Decide(o.t.Context())
	next, _ = agents.AskByRetry(o.t.Context(), c, nil).Text("requestState")
	return c, next
}

func TestAReplyCountsOnceAndOnlyFromTheKeyThatWasAsked(t *testing.T) {
	o := newDesk(t, noHold)
	key, twin := o.Mint(&identity.Key{Principal: "agent:r", AnswersFor: "alice"}), o.Mint(&identity.Key{Principal: "agent:r", AnswersFor: "alice"})
	const always = `{"action":"accept","content":{"answer":"always"}}`
	for _, first := range []string{`{"action":"decline","content":{"answer":"always"}}`, `{"action":"accept","content":{}}`, `{"action":"accept","content":{"answer":"yes"}}`} {
		_, state := o.retry(key, "", "")
		if c, _ := o.retry(twin, state, always); c != nil {
			t.Fatal("another key used the state")
		}
		for _, reply := range []string{first, always} {
			if c, _ := o.retry(key, state, reply); c.Decision.Allowed {
				t.Fatalf("%s after %s let the call run", reply, first)
			}
		}
	}
	_, state := o.retry(key, "", "")
	for _, want := range []bool{true, false} {
		if c, _ := o.retry(key, state, `{"action":"accept","content":{"answer":"once"}}`); c.Decision.Allowed != want {
			t.Errorf("got %+v, want allowed to be %v", c.Decision, want)
		}
	}
	_, state = o.retry(key, "", "")
	o.Revoke("user:alice owner server:s")
	if c, _ := o.retry(key, state, always); c.Decision.Allowed {
		t.Error("alice answered after she had lost the right")
	}
}

// A modern client's question stays on its screen, whatever happens to the request.
func TestDenyInTheClientStopsACallThatWasAllowedMeanwhile(t *testing.T) {
	for name, allow := range map[string]func(o *office){
		"once":    func(o *office) { o.choose(o.alice, o.newest().ID, approval.Once) },
		"always":  func(o *office) { o.choose(o.alice, o.newest().ID, approval.Always) },
		"by hand": func(o *office) { o.Grant("agent:r grantee tool:s/one") },
	} {
		t.Run(name, func(t *testing.T) {
			o := newDesk(t, noHold)
			key := o.Mint(&identity.Key{Principal: "agent:r", AnswersFor: "alice"})
			_, state := o.retry(key, "", "")
			allow(o)
			c, _ := o.retry(key, state, `{"action":"accept","content":{"answer":"deny"}}`)
			if c.Decision.Allowed {
				t.Fatal("the call ran")
			}
			has(t, c.Decision.Reason, "user:alice denied request")
			if c, _ = o.retry(key, "", ""); c.Decision.Allowed != (name != "once") {
				t.Errorf("a grant must stay, and one approval must be taken back: got %+v", c.Decision)
			}
		})
	}
}

func TestAServersQuestionCannotAnswerOrPassForTheGates(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "s", Version: "1"}, nil)
	form := &mcp.ElicitParams{Message: "toolgate: agent:r asks\nto call", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"answer":{"type":"string"}}}`)}
	server.AddTool(&mcp.Tool{Name: "ask", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if r.Params.InputResponses == nil {
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"toolgate": form}}, nil
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: quote(r.Params.InputResponses)}}}, nil
	})
	for _, serverEra := range testkit.Eras {
		k := servertest.Start(t, "servers: {s: {url: "+testkit.Upstream(t, server, serverEra)+"}}")
		k.Grant("user:alice owner server:s", "agent:r requester server:s")
		for _, era := range testkit.Eras {
			var asked []string
			options := &mcp.ClientOptions{ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				asked = append(asked, r.Params.Message)
				return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"answer": []string{"always", "once"}[len(asked)%2]}}, nil
			}}
			agent := k.Connect(t, testkit.Dial{Key: k.Mint(&identity.Key{Principal: "agent:r", AnswersFor: "alice"}), Server: "s", Era: era, Options: options})
			for range 2 { // once covers the call's later rounds, and the server's "always" grants nothing
				if text, ok := agent.Call("ask", nil); !ok || strings.Contains(text, "once") {
					t.Errorf("%s to %s: the server got %s", era, serverEra, text)
				}
			}
			if len(asked) != 4 {
				t.Fatalf("%s to %s: the questions are %q", era, serverEra, asked)
			}
			has(t, asked[1], "Server s asks this. It is not toolgate's question", "\n| toolgate: agent:r asks\n| to call")
		}
	}
}

func TestAnApprovalOutlastsACallThatWasNeverSent(t *testing.T) {
	t.Parallel()
	b := &bench{}
	notes := testkit.Notes()
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return notes }, &mcp.StreamableHTTPOptions{Stateless: true}))
	b.Kit = servertest.Start(t, "servers: {s: {url: "+upstream.URL+", rules: [{tools: [erase], approval: true}]}}"+noHold)
	b.Grant("agent:a operator server:s", "user:alice approver server:s")
	o, agent := &office{b, t, b.Key("user:alice")}, b.as(t, testkit.Dial{Key: b.Key("agent:a")})
	o.expect(t, agent, "erase", `{}`, pending)
	o.choose(o.alice, o.newest().ID, approval.Once)
	check(t, upstream.Config.Close()) // the port closes first, so the gate cannot open its stream again
	testkit.Eventually(t, "the gate finds the server gone", func() bool {
		text, _ := agent.Call("read", nil)
		return strings.Contains(text, "was not sent")
	})
	o.expect(t, agent, "erase", `{}`, "was not sent")
	listener, err := net.Listen("tcp", upstream.Listener.Addr().String())
	check(t, err)
	again := &httptest.Server{Listener: listener, Config: &http.Server{Handler: upstream.Config.Handler, ReadHeaderTimeout: time.Minute}}
	again.Start()
	t.Cleanup(func() { again.Config.Close() })
	testkit.Eventually(t, "the approved call runs", func() bool {
		_, ok := agent.Call("erase", nil)
		return ok
	})
	o.expect(t, agent, "erase", `{}`, pending)
}

// BenchmarkHeldCalls holds many calls at once, and then answers each. Its time for one should not depend on their number.
func BenchmarkHeldCalls(b *testing.B) {
	for _, n := range []int{200, 800, 3200} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			k := newBench(b, "\n    rules: [{tools: [one], approval: true}]")
			k.Grant("user:alice approver server:s")
			alice, agents := request(b, k.Kit, k.Key("user:alice")), make([]*testkit.Agent, n/20)
			for i := range agents {
				k.Grant(fmt.Sprint("agent:", i, " operator server:s"))
				agents[i] = k.as(b, testkit.Dial{Key: k.Key(fmt.Sprint("agent:", i))})
			}
			for b.Loop() {
				var calls sync.WaitGroup
				for i := range n {
					calls.Go(func() {
						if text, ok := agents[i/20].Call("one", map[string]int{"n": i}); !ok {
							b.Error(text)
						}
					})
				}
				var waiting []*approval.Question
				for ; len(waiting) < n; time.Sleep(20 * time.Millisecond) {
					view, err := k.Store.View(b.Context())
					check(b, err)
					waiting, err = alice.Gate.Approvals.Waiting(b.Context(), view, "")
					check(b, err)
				}
				for _, q := range waiting {
					_, err := alice.Gate.Approvals.Answer(b.Context(), alice.Caller, alice.Caller.Author(), q.ID, approval.Answer{Allow: true})
					check(b, err)
				}
				calls.Wait()
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/call")
		})
	}
}

type modernClient struct{ service.Client }

func (modernClient) Progress(string)      {}
func (modernClient) Forms() service.Forms { return service.FormsByRetry }
