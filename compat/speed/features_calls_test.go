package speed

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit/testissuer"
	"github.com/toolgate/toolgate/internal/wire"
)

func timeCalls(b *bench) {
	issuer, up := testissuer.Start(b), fmt.Sprintf("url: %s/%s/20", standIn(b.B, "upstream"), wire.ModernVersion)
	g, key := startGate(b.B, "", fmt.Sprintf(`oidc: [{issuer: %s, audience: toolgate}]
servers:
  plain: {%[2]s}
  paths: {%[2]s, rules: [{tools: ["*"], checks: [{path: args.paths, needs: can_read}]}]}
  masked: {%[2]s, rules: [{tools: ["*"], obligations: [{mask_pii: [email, phone, card]}, {redact: ["$.rows[*].salary"]}]}]}
  hosts: {%[2]s, rules: [{tools: ["*"], checks: [{host: args.paths}]}]}
  child: {%s}`, issuer.URL, up, stdioServer()), "plain", "paths", "masked", "hosts", "child")
	g.run("tuple", "write", "team:team-0#member", "grantee", "host:hosts/example.com")
	g.run("tuple", "write", "team:team-0#member", "reader", "resource:paths/srv")
	a := agent{g.GateURL + "/mcp", wire.ModernVersion, key}
	var paths, urls, groups []string
	for i := range 10 * b.size {
		paths, groups = append(paths, fmt.Sprintf("/srv/data/projects/2027/reports/%d.txt", i)), append(groups, fmt.Sprint("team-", 999-i))
		urls = append(urls, fmt.Sprintf("https://example.com/reports/%d", i))
	}
	rows := func(bytes int) string { return fmt.Sprintf(`,"rows":%d`, bytes*b.size/rowBytes) }
	b.request("a call with a result of 1 KiB", a.calling(b.B, "plain__tool_0", rows(1<<10)))
	b.request("the same, of a stdio server", a.calling(b.B, "child__tool_0", rows(1<<10)))
	b.request("a destructive call, the same", a.calling(b.B, "plain__tool_3", rows(1<<10)))
	b.request("a call with a result of 0.5 MiB", a.calling(b.B, "plain__tool_0", rows(512<<10)))
	b.request("the same, masked and redacted", a.calling(b.B, "masked__tool_0", rows(512<<10)))
	b.request("a call that checks 10 paths", a.calling(b.B, "paths__tool_0", `,"paths":`+string(encode(paths))))
	b.request("a call that checks the hosts of 10 URLs", a.calling(b.B, "hosts__tool_0", `,"paths":`+string(encode(urls))))
	a.key = issuer.Sign(testissuer.Claims{"sub": "alice", "groups": groups})
	b.request("a call with an OIDC token of 10 groups", a.calling(b.B, "plain__tool_0", ""))
}

// timeApprovals has many agents, each with a call that waits for one person.
func timeApprovals(b *bench) {
	g, _ := startGate(b.B, "", fmt.Sprintf(`servers: {up: {url: %s/%s/20, rules: [{tools: ["*"], approval: true}]}}`, standIn(b.B, "upstream"), wire.ModernVersion), "up")
	g.run("tuple", "write", "user:approver", "approver", "server:up")
	s, approver, keys := g.gateStore(), g.as("user:approver"), make([]string, 100*b.size)
	for i := range keys {
		keys[i] = g.member(s, fmt.Sprint("agent:held-", i))
	}
	// Each call has a connection of its own, from which its result is read once it is approved.
	results := map[string]*bufio.Reader{}
	for i, key := range keys {
		c, a := new(contender), agent{g.GateURL + "/mcp/up", wire.ModernVersion, key}
		header, body := a.request(1, wire.CallTool, "tool_0", `"name":"tool_0","arguments":{"query":"open invoices"},`)
		c.post(a.url, header, body)
		conn, err := net.Dial("tcp", c.address)
		check(b.B, err)
		defer conn.Close()
		_, err = conn.Write(c.requests[0])
		check(b.B, cmp.Or(err, conn.SetDeadline(time.Now().Add(time.Minute))))
		results[fmt.Sprint("agent:held-", i)] = bufio.NewReader(conn)
	}
	var list service.ApprovalList
	for began := time.Now(); len(list.Approvals) < len(keys); time.Sleep(100 * time.Millisecond) {
		if check(b.B, approver.Call(b.Context(), http.MethodGet, "/admin/approvals", nil, &list)); time.Since(began) > time.Minute {
			b.Fatalf("only %d of %d calls are held", len(list.Approvals), len(keys))
		}
	}
	b.get("the console's count of what waits", approver, "/admin/approvals?brief=true")
	b.command("`toolgate approval list`", g, 3, always("approval", "list"), "TOOLGATE_KEY="+approver.Token)
	b.repeat("from an approval until its call has the result", 9, func(i int) error {
		request := list.Approvals[i]
		err := approver.Call(b.Context(), http.MethodPost, "/admin/approvals/"+request.ID, service.ApprovalAnswer{Allow: new(true)}, nil)
		return cmp.Or(err, readUntil(results[request.Caller], "done"))
	})
	b.repeat("the same by `toolgate approval allow`", 5, func(i int) error {
		request := list.Approvals[9+i]
		g.cli([]string{"TOOLGATE_KEY=" + approver.Token}, "approval", "allow", request.ID)
		return readUntil(results[request.Caller], "done")
	})
}

// readUntil reads a stream of JSON as far as a text.
func readUntil(stream *bufio.Reader, text string) (err error) {
	for piece := ""; err == nil && !strings.Contains(piece, text); {
		piece, err = stream.ReadString('}')
	}
	return err
}
