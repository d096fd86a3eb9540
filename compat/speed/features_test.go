package speed

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/testissuer"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/workload"
	"github.com/toolgate/toolgate/tuples"
)

// A timing is how long one use of a feature took.
type timing struct {
	feature string
	took    time.Duration
}

// A bench times features, one request at a time, at the usual size or at ten times it.
type bench struct {
	*testing.B
	size    int
	timings []timing
}

func (b *bench) note(feature string, took time.Duration) {
	b.timings = append(b.timings, timing{feature, took})
}

func (b *bench) request(feature string, c *contender) {
	c.run(b.B, 1, *turn/4)
	c.run(b.B, 1, *turn)
	b.note(feature, time.Duration(float64(time.Second)/c.rates[1]))
}

func (b *bench) command(feature string, g *toolgate, runs int, args func(i int) []string) {
	b.note(feature, timed(runs, func(i int) time.Duration {
		_, took := g.cli(nil, args(i)...)
		return took
	}))
}

func always(args ...string) func(int) []string { return func(int) []string { return args } }

func BenchmarkFeatures(b *testing.B) {
	t := newTable(b, "Other features, one request at a time", "Feature, at its usual size", "Usual", "Ten times the size", "Growth")
	for i, name := range []string{"graph", "calls", "revocation"} {
		measure := []func(*bench){timeGraph, timeCalls, timeRevocation}[i]
		b.Run(name, func(b *testing.B) {
			usual, large := &bench{B: b, size: 1}, &bench{B: b, size: 10}
			measure(usual)
			measure(large)
			for i, u := range usual.timings {
				t.row(u.feature, span(u.took), span(large.timings[i].took), ratio(large.timings[i].took, u.took))
			}
		})
	}
}

// timeGraph has the company, with its servers behind the gate.
func timeGraph(b *bench) {
	w, upstream, yaml := workload.Company(), standIn(b.B, "upstream"), "servers:"
	for i := range 100 * b.size {
		yaml += fmt.Sprintf("\n  server-%d: {url: %s/%s/20}", i, upstream, wire.ModernVersion)
	}
	g := startToolgate(b.B, "", yaml)
	s, queries := g.gateStore(), w.Checks(*seed, b.size, 1000)
	g.load(s, writeTuples(b.B, w, b.size))

	batches, users, reads, changes := new(contender), new(contender), new(contender), new(contender)
	for batch := range slices.Chunk(queries, 50) {
		var checks []string
		for i, q := range batch {
			checks = append(checks, fmt.Sprintf(`{"correlation_id":"%d",%s`, i, encode(checkBody(q))[1:]))
		}
		batches.post(s.url("batch-check"), s.header(), []byte(`{"checks":[`+strings.Join(checks, ",")+`]}`))
	}
	for _, q := range queries {
		users.post(s.url("list-users"), s.header(), fmt.Appendf(nil, `{"object":{"type":"tool","id":%q},"relation":"can_use","user_filters":[{"type":"user"}],"context":%s}`,
			strings.TrimPrefix(q.Object, "tool:"), encode(q.Context)))
		reads.post(s.url("read"), s.header(), fmt.Appendf(nil, `{"tuple_key":{"user":%q}}`, q.User))
	}
	changes.add(http.MethodGet, s.url("changes?type=tool&page_size=100"), s.header(), nil)
	b.request("batch-check of 50, in the company of 100,000 tuples, 27,000 callers and 2,000 tools", batches)
	b.request("list-users of a tool, likewise", users)
	b.request("read of a user's tuples, likewise", reads)
	b.request("changes, a page of 100, likewise", changes)
	timeAuthZEN(b, s, queries)
	matrix := new(contender)
	matrix.post(g.URL+"/admin/matrix", s.header(), []byte(`{"callers":{"limit":20},"tools":{"limit":16}}`))
	b.request("a page of the console's matrix, likewise", matrix)

	tool := func(i int) string { return strings.TrimPrefix(queries[i].Object, "tool:") }
	b.command("`toolgate version`", g, 15, always("version"))
	b.command("`toolgate check`, in the company", g, 15, func(i int) []string { return []string{"check", queries[i].User, "can_use", queries[i].Object} })
	b.command("`toolgate why CALLER SERVER/TOOL`, likewise", g, 15, func(i int) []string { return []string{"why", queries[i].User, tool(i)} })
	b.command("`toolgate who`, likewise", g, 15, func(i int) []string { return []string{"who", tool(i)} })
	for _, team := range []struct{ name, reach string }{{"team-999", "80"}, {"team-0", "27,000"}} {
		file := testkit.WriteFile(b, g.dir, "plan.csv", "team:"+team.name+"#member,grantee,tool:server-0/tool_3")
		b.command("`toolgate plan` of a grant to "+team.reach+" callers, likewise", g, 3, always("plan", "--write", file))
	}
	b.command("`toolgate matrix` of 100 callers by all tools, likewise", g, 1, always("matrix", "--format", "csv", "--callers", fmt.Sprint("user:employee-", 249*b.size)))
}

// timeAuthZEN asks the company's checks as evaluations, and as each of the searches.
func timeAuthZEN(b *bench, s store, queries []engine.Query) {
	entity := func(name string) *service.Entity {
		typ, id, _ := tuples.Split(name)
		return &service.Entity{Type: typ, ID: id}
	}
	var evaluations []service.Evaluation
	for _, q := range queries {
		evaluations = append(evaluations, service.Evaluation{Subject: entity(q.User), Action: &service.Action{Name: q.Relation}, Resource: entity(q.Object), Context: q.Context})
	}
	batches := new(contender)
	for batch := range slices.Chunk(evaluations, 50) {
		batches.post(s.url("access/v1/evaluations"), s.header(), encode(service.EvaluationsRequest{Evaluations: batch}))
	}
	b.request("AuthZEN evaluations of 50, likewise", batches)
	for _, endpoint := range []string{"evaluation", "search/subject", "search/resource", "search/action"} {
		c := new(contender)
		for _, e := range evaluations {
			c.post(s.url("access/v1/"+endpoint), s.header(), encode(e))
		}
		b.request("AuthZEN "+endpoint+", likewise", c)
	}
}

func timeCalls(b *bench) {
	issuer, up := testissuer.Start(b), fmt.Sprintf("url: %s/%s/20", standIn(b.B, "upstream"), wire.ModernVersion)
	g, key := startGate(b.B, "", fmt.Sprintf(`oidc: [{issuer: %s, audience: toolgate}]
servers:
  plain: {%[2]s}
  paths: {%[2]s, rules: [{tools: ["*"], checks: [{path: args.paths, needs: can_read}]}]}
  masked: {%[2]s, rules: [{tools: ["*"], obligations: [{mask_pii: [email, phone, card]}, {redact: ["$.rows[*].salary"]}]}]}
  child: {command: %s, env: {%s: stdio}}`, issuer.URL, up, os.Args[0], roleVariable), "plain", "paths", "masked", "child")
	g.run("tuple", "write", "team:team-0#member", "reader", "resource:paths/srv")
	a := agent{g.GateURL + "/mcp", wire.ModernVersion, key}
	var paths, groups []string
	for i := range 10 * b.size {
		paths, groups = append(paths, fmt.Sprintf("/srv/data/projects/2027/reports/%d.txt", i)), append(groups, fmt.Sprint("team-", 999-i))
	}
	rows := func(bytes int) string { return fmt.Sprintf(`,"rows":%d`, bytes*b.size/rowBytes) }
	b.request("a call with a result of 1 KiB", a.calling(b.B, "plain__tool_0", rows(1<<10)))
	b.request("the same, of a stdio server", a.calling(b.B, "child__tool_0", rows(1<<10)))
	b.request("a destructive call, the same", a.calling(b.B, "plain__tool_3", rows(1<<10)))
	b.request("a call with a result of 0.5 MiB", a.calling(b.B, "plain__tool_0", rows(512<<10)))
	b.request("the same, masked and redacted", a.calling(b.B, "masked__tool_0", rows(512<<10)))
	b.request("a call that checks 10 paths", a.calling(b.B, "paths__tool_0", `,"paths":`+string(encode(paths))))
	a.key = issuer.Sign(testissuer.Claims{"sub": "alice", "groups": groups})
	b.request("a call with an OIDC token of 10 groups", a.calling(b.B, "plain__tool_0", ""))

	// A log of its own, so that its length is known.
	g = startToolgate(b.B, "", "servers: {plain: {"+up+"}}")
	g.run("tuple", "write", "agent:speed", "reader", "server:plain")
	calls := agent{g.GateURL + "/mcp", wire.ModernVersion, g.run("key", "create", "agent:speed")}.calling(b.B, "plain__tool_0", "")
	for calls.next.Load() < int64(50_000*b.size) {
		calls.run(b.B, 16, 50*time.Millisecond)
	}
	b.command("`toolgate audit verify` of 100,000 records", g, 3, always("audit", "verify"))
	feed := new(contender)
	feed.add(http.MethodGet, g.URL+"/admin/audit?kind=decision&newest=true&limit=26", g.gateStore().header(), nil)
	b.request("a page of the console's feed, likewise", feed)
}

// timeRevocation changes the tools of one of many listening callers, and waits until that one hears of it.
func timeRevocation(b *bench) {
	g, _ := startGate(b.B, "", fmt.Sprintf("servers: {up: {url: %s/%s/100}}", standIn(b.B, "upstream"), wire.ModernVersion), "up")
	streams := make([]*bufio.Reader, 1000*b.size)
	for i := range streams {
		var key service.NewKey
		check(b.B, g.Call(b.Context(), http.MethodPost, "/admin/keys", service.KeyRequest{Principal: fmt.Sprint("user:employee-", i)}, &key))
		response := agent{g.GateURL + "/mcp", wire.ModernVersion, key.Secret}.send(b.B, wire.Listen, `"notifications":{"toolsListChanged":true},`)
		defer response.Body.Close()
		streams[i] = bufio.NewReader(response.Body)
	}
	s, acknowledged := g.gateStore(), make([]time.Duration, 5)
	heard := timed(len(acknowledged), func(i int) time.Duration {
		time.Sleep(time.Second) // for the last write's work to end
		caller, began := (2*i+1)*len(streams)/10, time.Now()
		check(b.B, s.write(b.B, "writes", tuples.New(fmt.Sprint("user:employee-", caller), "blocked", "tool:up/tool_0")))
		acknowledged[i] = time.Since(began)
		for line := ""; !strings.Contains(line, wire.ToolsChanged); {
			var err error
			line, err = streams[caller].ReadString('\n')
			check(b.B, err)
		}
		return time.Since(began)
	})
	b.note("a write, with 1,000 callers listening", timed(len(acknowledged), func(i int) time.Duration { return acknowledged[i] }))
	b.note("until the caller that it affects has `list_changed`", heard)
}
