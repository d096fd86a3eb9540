package speed

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/internal/workload"
	"github.com/toolgate/toolgate/tuples"
)

// timeGraph has the company, with its servers behind the gate. Its tuples are applied from files, as those kept in git are.
func timeGraph(b *bench) {
	testkit.Build(b, testkit.Toolgate) // so that the start's time is not the compiler's
	w, upstream, yaml := workload.Company(), standIn(b.B, "upstream"), "grpc_listen: 127.0.0.1:0\nservers:"
	for i := range 100 * b.size {
		yaml += fmt.Sprintf("\n  server-%d: {url: %s/%s/20}", i, upstream, wire.ModernVersion)
	}
	began, g := time.Now(), startToolgate(b.B, "", yaml)
	for tools := new(service.ToolList); len(tools.Tools) < 2000*b.size; {
		time.Sleep(time.Duration(b.size) * 50 * time.Millisecond)
		if check(b.B, g.Call(b.Context(), http.MethodGet, "/admin/tools", nil, tools)); time.Since(began) > 5*time.Minute {
			b.Fatalf("only %d tools are listed", len(tools.Tools))
		}
	}
	b.note("a first start, until the tools of all 100 servers are pinned", time.Since(began))
	for i, part := range slices.Collect(slices.Chunk(slices.Collect(w.Tuples(*seed, b.size)), 100_000)) {
		g.run("tuple", "apply", "--source", fmt.Sprint("part-", i), testkit.WriteFile(b, g.dir, "part.json", string(encode(part))))
	}
	s, queries := g.gateStore(), w.Checks(*seed, b.size, 1000)
	s.grpc = g.grpc()
	timeOpenFGA(b, s, queries)
	timeAuthZEN(b, s, queries)
	timeGRPC(b, s, queries)
	timeQuestions(b, g, queries)
	timeMatrix(b, g)
	timePlans(b, g)
	timeOwner(b, g)
	timeImport(b, s)
}

func timeQuestions(b *bench, g *toolgate, queries []engine.Query) {
	tool := func(i int) string { return strings.TrimPrefix(queries[i].Object, "tool:") }
	b.command("`toolgate version`", g, 15, always("version"))
	b.command("`toolgate check`", g, 15, func(i int) []string { return []string{"check", queries[i].User, "can_use", queries[i].Object} })
	b.command("`toolgate why CALLER SERVER/TOOL`", g, 15, func(i int) []string { return []string{"why", queries[i].User, tool(i)} })
	b.command("`toolgate who`", g, 9, func(i int) []string { return []string{"who", tool(i)} })

	// Each question is about a moment of its own, with a new tuple after it.
	s, moments := g.gateStore(), make([]time.Time, 6)
	for i := range moments {
		moments[i] = time.Now()
		check(b.B, s.write(b.B, "writes", tuples.New(fmt.Sprint("user:new-", i), "member", "team:team-999")))
	}
	b.command("`toolgate why --at`", g, 3, func(i int) []string {
		return []string{"why", queries[i].User, tool(i), "--at", moments[i].Format(time.RFC3339Nano)}
	})
	b.repeat("the same over HTTP", 3, func(i int) error {
		server, name, _ := strings.Cut(tool(i), "/")
		return g.Call(b.Context(), http.MethodPost, "/admin/why", review.Question{Caller: queries[i].User, Server: server, Tool: name, At: moments[3+i]}, nil)
	})

	for i := range 3 {
		check(b.B, s.write(b.B, "writes", tuples.New(fmt.Sprint("agent:bot-", i), "delegate", "user:employee-0")))
	}
	b.get("the console's Access, for a person with three agents", g.as("user:employee-0"), "/admin/me/access")
	b.get("the console's Grants, of one server", g.Client, "/admin/servers/server-0/grants")
	b.get("the console's list of all servers", g.Client, "/admin/servers")
}

// timeMatrix has a row in which the same is shown at both sizes, and one that shows ten times as much.
func timeMatrix(b *bench, g *toolgate) {
	b.post("a page of the console's Matrix", g.Client, "/admin/matrix", `{"callers":{"limit":25},"tools":{"limit":20}}`)
	callers := fmt.Sprint("user:employee-", 2490*b.size/10) // this one, and the 110 whose numbers start with its number
	b.command("`toolgate matrix` of 111 callers by one server's tools", g, 3, always("matrix", "--format", "csv", "--callers", callers, "--tools", "server-0/"))
	b.command("the same by all tools, which shows ten times the lines at ten times the size", g, 1, always("matrix", "--format", "csv", "--callers", callers))
}

func timePlans(b *bench, g *toolgate) {
	for _, plan := range []struct{ of, tuple string }{
		{"a grant to 80 callers", "team:team-999#member,grantee,tool:server-0/tool_3"},
		{"a grant to 27,000 callers", "team:team-0#member,grantee,tool:server-0/tool_3"},
		{"a block of 27,000 callers on a server", "team:team-0#member,blocked,server:server-0"},
	} {
		b.command("`toolgate plan` of "+plan.of, g, 3, always("plan", "--write", testkit.WriteFile(b, g.dir, "plan.csv", plan.tuple)))
	}
	file := testkit.WriteFile(b, g.dir, "grants.csv", "team:team-999#member,grantee,tool:server-0/tool_3")
	g.run("tuple", "apply", file)
	b.command("`toolgate tuple apply --check` of one server's file", g, 1, always("tuple", "apply", "--check", file))
	b.command("the same with `--drift-on` that server", g, 1, always("tuple", "apply", "--check", "--drift-on", "server:server-0", file))
}

// timeOwner has a person who owns one server, and has no role.
func timeOwner(b *bench, g *toolgate) {
	g.run("tuple", "write", "user:owner", "owner", "server:server-0")
	s := g.gateStore()
	s.Client = g.as("user:owner")
	grant := func(i int) tuples.Tuple {
		return tuples.New(fmt.Sprint("user:employee-", i), "reader", "server:server-0")
	}
	b.repeat("an owner's write", 15, func(i int) error { return s.write(b.B, "writes", grant(i)) })
	b.repeat("an owner's revocation", 15, func(i int) error { return s.write(b.B, "deletes", grant(i)) })
	b.command("an owner's `toolgate tuple write`", g, 5, func(i int) []string {
		t := grant(100 + i)
		return []string{"tuple", "write", t.User, t.Relation, t.Object}
	}, "TOOLGATE_KEY="+s.Token)
	b.post("an owner's plan of a grant to 80 callers, as the console asks", s.Client, "/admin/plan",
		string(encode(review.Proposal{Write: []tuples.Tuple{tuples.New("team:team-999#member", "operator", "server:server-0")}})))
}

// timeImport copies the company to a new server. The source is toolgate's own OpenFGA API, so that the time is not OpenFGA's.
func timeImport(b *bench, from store) {
	b.command("`toolgate store import`, from another toolgate", startToolgate(b.B, "", ""), 1,
		always("store", "import", "--from", from.URL, from.id), "FGA_SOURCE_TOKEN="+from.Token)
}
