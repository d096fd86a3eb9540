package speed

import (
	"bufio"
	"cmp"
	"fmt"
	"net/http"
	"os/exec"
	"time"

	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/tuples"
)

// timeLog has a log of its own, so that its length is known: a decision and an outcome for each call.
func timeLog(b *bench) {
	g := startToolgate(b.B, "", fmt.Sprintf("servers: {plain: {url: %s/%s/20}}", standIn(b.B, "upstream"), wire.ModernVersion))
	g.run("tuple", "write", "agent:speed", "reader", "server:plain")
	calls := agent{g.GateURL + "/mcp", wire.ModernVersion, g.as("agent:speed").Token}.calling(b.B, "plain__tool_0", "")
	calls.run(b.B, 1, 0)
	var first service.FoundDecisions
	check(b.B, g.Call(b.Context(), http.MethodGet, "/admin/decisions", nil, &first))
	for calls.next.Load() < int64(50_000*b.size) {
		calls.run(b.B, 16, 50*time.Millisecond)
	}
	var last service.FoundDecisions
	check(b.B, g.Call(b.Context(), http.MethodGet, "/admin/decisions", nil, &last))

	b.get("a page of the console's Decisions", g.Client, "/admin/decisions?limit=26")
	b.get("its look for new ones, each second", g.Client, "/admin/decisions?limit=26&cursor="+last.Cursor)
	b.get("its search for a caller who made no call", g.Client, "/admin/decisions?limit=26&caller=nobody")
	b.get("its explanation of a new decision", g.Client, "/admin/decisions/"+last.Records[0].ID)
	b.command("`toolgate why DECISION_ID` of the oldest", g, 3, always("why", first.Records[0].ID))
	b.repeat("the console's Activity", 1, func(int) error {
		return g.Call(b.Context(), http.MethodGet, "/admin/activity?since=1d&summary=true", nil, nil)
	})
	b.command("`toolgate activity`, with a line for each call", g, 1, always("activity", "--since", "1d"))
	b.command("`toolgate audit verify`", g, 3, always("audit", "verify"))

	tail := exec.CommandContext(b.Context(), g.binary, "audit", "tail", "--json", "--cursor", "start")
	tail.Dir = g.dir
	out, err := tail.StdoutPipe()
	check(b.B, err)
	records := bufio.NewReaderSize(out, 64<<10)
	b.repeat("`toolgate audit tail` from the start, until it has caught up", 1, func(int) error {
		check(b.B, tail.Start())
		return readUntil(records, last.Records[0].ID)
	})
	b.Cleanup(func() { _ = tail.Wait() }) // the context has killed it
	s := g.gateStore()
	b.repeat("from a write until the tail shows it", 5, func(i int) error {
		user := fmt.Sprint("user:tailed-", i)
		return cmp.Or(s.write(b.B, "writes", tuples.New(user, "member", "team:eng")), readUntil(records, user))
	})
}
