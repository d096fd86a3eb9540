package review_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
)

func plain(v review.Verdict) string { return v.Text(func(word string, _ bool) string { return word }) }

// call makes a call, and returns its decision's id.
func call(t *testing.T, k *servertest.Kit, agent *testkit.Agent, tool string, text any) string {
	t.Helper()
	args := map[string]any{}
	if text != nil {
		args["text"] = text
	}
	agent.Call(tool, args)
	records := k.Records(audit.Decision)
	return records[len(records)-1].ID
}

func decisionOf(t *testing.T, k *servertest.Kit, id string) (v review.Verdict) {
	t.Helper()
	must(t, k.Client.Call(t.Context(), http.MethodGet, "/admin/decisions/"+id, nil, &v))
	return v
}

func TestARefusalIsExplainedByItsRealCause(t *testing.T) {
	t.Parallel()
	upstream := testkit.Upstream(t, testkit.Notes(), testkit.Modern)
	veto := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"result": false}`)) }))
	t.Cleanup(veto.Close)
	const path = "checks: [{path: args.text, needs: can_write}]"
	cases := []struct {
		server, rule string
		text         any
		grants       []string
		stage        decision.Stage
		// says is in the answer. If it is a command, the first fix must let the call through.
		says string
	}{
		{"path", path, "/srv/a b,c", nil, decision.Arguments, "toolgate tuple write agent:a writer "},
		{"blocked", path, "/srv/hr/pay", []string{"writer resource:blocked", "blocked resource:blocked/srv/hr"}, decision.Arguments, "toolgate tuple delete agent:a blocked resource:blocked/srv/hr"},
		{"case", path, "/srv/HR/pay", []string{"writer resource:case", "blocked resource:case/srv/hr"}, decision.Arguments, "toolgate tuple delete agent:a blocked resource:case/srv/hr"},
		{"secret", path, "/srv/.env", []string{"writer resource:secret/srv"}, decision.Arguments, "toolgate tuple write agent:a writer resource:secret/srv/.env"},
		{"two", "checks: [{path: '\"/in\"', needs: can_read}, {path: args.text, needs: can_write}]", "/out", []string{"reader resource:two"}, decision.Arguments, "toolgate tuple write agent:a writer resource:two/out"},
		{"url", "checks: [{url: args.text, needs: can_read}]", "https://docs.example:8443/a?q", nil, decision.Arguments, "toolgate tuple write agent:a reader resource:url/docs.example"},
		{"host", "checks: [{host: args.text}]", "https://docs.example/a", nil, decision.Arguments, "toolgate tuple write agent:a grantee host:host/docs.example"},
		{"object", "checks: [{object: args.text, needs: member}]", "team:eng", nil, decision.Arguments, "toolgate tuple write agent:a member team:eng"},
		{"below", "checks: [{object: args.text, needs: can_read, recursive: true}]", "resource:below/a", []string{"reader resource:below", "blocked resource:below/a/b"}, decision.Arguments, "toolgate tuple delete agent:a blocked resource:below/a/b"},
		{"never", path, "/srv/tls.key", []string{"writer resource:never"}, decision.Arguments, "no grant opens what `never` closes"},
		{"relative", path, "a", nil, decision.Arguments, "not absolute"},
		{"schema", path, 7, nil, decision.Arguments, "`toolgate tools show schema/write`"},
		{"require", "require: args.text == 'yes'", "no", nil, decision.Arguments, "a rule's `require`"},
		{"rate", "rate: 1/h", "a", nil, decision.Rate, "no grant lifts a rate limit"},
		{"policy", "policy: " + veto.URL, "a", nil, decision.Policy, "outside policy"},
		{"approval", "approval: true", "a", nil, decision.Approval, "toolgate approval show "},
	}
	config := "approvals: {hold: 1ms}\nnever: ['**/*.key']\nservers:\n"
	for _, c := range cases {
		config += fmt.Sprintf("  %s: {url: %s, rules: [{tools: [write], %s}]}\n", c.server, upstream, c.rule)
	}
	k := servertest.Start(t, config)
	agent := k.Connect(t, testkit.Dial{Key: k.Key("agent:a")})
	for _, c := range cases {
		for _, grant := range append(c.grants, "writer server:"+c.server) {
			k.Grant("agent:a " + grant)
		}
		if c.stage == decision.Rate {
			call(t, k, agent, c.server+"__write", c.text)
		}
		id := call(t, k, agent, c.server+"__write", c.text)
		v := decisionOf(t, k, id)
		denied := slices.IndexFunc(v.Stages, func(s decision.Step) bool { return !s.Passed })
		fixable := strings.HasPrefix(c.says, "toolgate tuple")
		if text := plain(v); v.Allowed || v.Stage != c.stage || denied != len(v.Stages)-1 || v.Stages[denied].Stage != c.stage ||
			strings.Contains(text, "ALLOWED") || !strings.Contains(text, c.says) || fixable != (len(v.Fixes) > 0) || v.Same != nil && !*v.Same {
			t.Errorf("%s: want %q at stage %s:\n%s", c.server, c.says, c.stage, text)
			continue
		}
		if len(v.Stages)+len(v.NotRun) != 6 || strings.Count(plain(v), " not run\n") != len(v.NotRun) {
			t.Errorf("%s: want each stage after %s as not run:\n%s", c.server, c.stage, plain(v))
		}
		if !fixable {
			continue
		}
		must(t, k.Store.Write(t.Context(), authz.Change{Writes: v.Fixes[0].Write, Deletes: v.Fixes[0].Delete}))
		if again := decisionOf(t, k, call(t, k, agent, c.server+"__write", c.text)); !again.Allowed || again.Same != nil && !*again.Same {
			t.Errorf("%s: with the fix:\n%s", c.server, plain(again))
		}
		if v = decisionOf(t, k, id); v.Allowed || v.Same == nil || *v.Same || v.Past != nil && !strings.Contains(plain(v), c.says) {
			t.Errorf("%s: after the fix:\n%s", c.server, plain(v))
		}
	}
}
