package gate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/testkit"
)

const raising = `
    rules:
      - {tools: [one], access: read}
      - {tools: [one], when: "has(args.force)", access: destructive}
      - {tools: [one], when: "has(args.save)", access: write}`

func TestARaisedCallNeedsWhatItsAccessNeeds(t *testing.T) {
	o := newDesk(t, raising)
	for i, c := range []struct{ grant, save, force string }{
		{"reader server:s", "a write call", "a destructive call"},
		{"grantee tool:s/one", "a write call", "a destructive call"},
		{"writer server:s", allowed, "no can_use on tool:s/one.destructive"},
		{"operator server:s", allowed, allowed},
	} {
		who := fmt.Sprint("agent:n", i)
		o.Grant(who + " " + c.grant)
		agent := o.as(t, testkit.Dial{Key: o.Key(who)})
		o.expect(t, agent, "one", `{}`, allowed)
		o.expect(t, agent, "one", `{"save":1}`, c.save)
		o.expect(t, agent, "one", `{"save":1,"force":1}`, c.force)
	}
	o.Grant("agent:a delegate user:bob", "user:bob writer server:s")
	o.expect(t, o.as(t, testkit.Dial{Key: o.Mint(&identity.Key{Principal: "agent:a", For: "bob"})}), "one", `{"force":1}`, "a destructive call")
	o.Grant("agent:a blocked tool:s/one.destructive")
	o.expect(t, o.agent, "one", `{"force":1}`, "a destructive call")
	has(t, fmt.Sprint(lastDecision(o.Kit).Objects), "tool:s/one.destructive")
}

func TestAlwaysOnAPlainCallDoesNotCoverARaisedOne(t *testing.T) {
	o := newDesk(t, raising+noHold)
	r := o.requester()
	o.expect(t, r, "one", `{}`, pending)
	has(t, o.newest().Message(), "but only to read")
	o.choose(o.alice, o.newest().ID, approval.Always)
	o.expect(t, r, "one", `{"force":1}`, pending)
	has(t, o.newest().Message(), "asks for a destructive call of tool:s/one", "make any destructive call")
	o.choose(o.alice, o.newest().ID, approval.Once)
	o.expect(t, r, "one", `{"force":1}`, allowed)
	o.expect(t, r, "one", `{"force":1}`, pending)
	has(t, o.choose(o.alice, o.newest().ID, approval.Always), "agent:r grantee tool:s/one.destructive")
	o.expect(t, r, "one", `{"force":2}`, allowed)
}

func TestAMessageStandsInForAnExpression(t *testing.T) {
	o := newDesk(t, `
    rules:
      - {tools: [one], require: "args.limit < 10", message: ask for fewer than ten}
      - {tools: [one, two], checks: []}
      - {tools: [two], checks: [{path: args.paths, needs: can_read}], message: name some files}`)
	for _, c := range []struct{ tool, args, told, recorded string }{
		{"one", `{"limit":10}`, "ask for fewer than ten", "args.limit < 10"},
		{"one", `{}`, "ask for fewer than ten", "args.limit < 10"},
		{"two", `{}`, "name some files", "args.paths"},
		{"two", `{"paths":[]}`, "name some files", "args.paths"},
	} {
		o.expect(t, o.agent, c.tool, c.args, "arguments: "+c.told+" (decision")
		has(t, lastDecision(o.Kit).Reason, c.recorded)
	}
	o.expect(t, o.agent, "two", `{"paths":["/a"]}`, "no can_read on resource:s/a")
}

func TestNeverIsFinalOnlyForThePathAsWritten(t *testing.T) {
	t.Parallel()
	f := newFiles(t)
	f.link(t, "public/link", "app/.env")
	for path, final := range map[string]bool{"/public/app/.env": true, "/absent/.env": true, "/public/link": false, "/Keys/k.txt": false} {
		if text, ok := f.agent.Call("read_text_file", map[string]string{"path": f.root + path}); ok || strings.Contains(text, "this is final") != final {
			t.Errorf("%s gave %q", path, text)
		}
	}
}

func TestABlockOnWritingCoversADestructiveCall(t *testing.T) {
	o := newDesk(t, raising)
	o.Grant("agent:a blocked tool:s/one.write")
	o.expect(t, o.agent, "one", `{}`, allowed)
	o.expect(t, o.agent, "one", `{"save":1}`, "a write call")
	o.expect(t, o.agent, "one", `{"save":1,"force":1}`, "a destructive call")
}

func TestAToolThatIsNamedLikeRaisedCallsOpensNone(t *testing.T) {
	o := newDesk(t, raising)
	o.Grant("agent:n reader server:s")
	reader := o.as(t, testkit.Dial{Key: o.Key("agent:n")})
	offer := func(schema string) {
		o.server.AddTool(&mcp.Tool{Name: "one.destructive", InputSchema: json.RawMessage(schema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{}, nil
			})
		o.Restart()
	}
	offer(`{"type":"object"}`)
	snapshot := request(t, o.Kit, o.Key("agent:a")).Catalog
	check(t, o.Service.Catalog.Accept(t.Context(), "s", authz.Author{Name: "test"}, snapshot.Review("s").Digest))
	o.expect(t, reader, "one", `{"force":1}`, "a destructive call")
	offer(`{"type":"object","required":["more"]}`) // it is held now, and keeps its tuples
	o.expect(t, reader, "one", `{"force":1}`, "a destructive call")
}

func TestTheGraphKnowsWhoMayMakeARaisedCall(t *testing.T) {
	o := newDesk(t, raising)
	o.Grant("agent:w writer server:s")
	view := request(t, o.Kit, o.Key("agent:a")).View
	for question, want := range map[string]bool{"agent:a destructive": true, "agent:w write": true, "agent:w destructive": false} {
		who, level, _ := strings.Cut(question, " ")
		if got, err := view.Check(t.Context(), engine.Query{User: who, Relation: "can_use", Object: "tool:s/one." + level}); got != want || err != nil {
			t.Errorf("%s: got %t, %v", question, got, err)
		}
	}
}

func TestRestrictionsOnAToolHoldForItsRaisedCalls(t *testing.T) {
	o := newDesk(t, raising+"\n      - {tools: [one], toolset: risky}")
	o.Grant("agent:n grantee toolset:risky")
	inToolset := o.as(t, testkit.Dial{Key: o.Key("agent:n")})
	o.expect(t, inToolset, "one", `{}`, allowed)
	o.expect(t, inToolset, "one", `{"force":1}`, "a destructive call")
	o.Grant("agent:n grantee tool:s/one.destructive")
	o.expect(t, inToolset, "one", `{"force":1}`, allowed)
	o.Grant("agent:n blocked toolset:risky")
	o.expect(t, inToolset, "one", `{"force":1}`, hidden)
	o.expect(t, o.as(t, testkit.Dial{Key: o.Mint(&identity.Key{Principal: "agent:a", Tools: []string{"s/two", "s/one.destructive"}})}), "one", `{"force":1}`, hidden)
}
