package speed

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/tuples"
)

// timeListening changes the tools of a few among many listening callers, and waits until those hear of it.
func timeListening(b *bench) {
	g, _ := startGate(b.B, "", fmt.Sprintf("servers: {up: {url: %s/%s/100}}", standIn(b.B, "upstream"), wire.ModernVersion), "up")
	s, streams := g.gateStore(), make([]*bufio.Reader, 1000*b.size)
	name := func(caller int) string { return fmt.Sprint("user:employee-", caller) }
	keys := make([]string, len(streams))
	for i := range keys {
		keys[i] = g.as(name(i)).Token
	}
	for i, key := range keys {
		response := agent{g.GateURL + "/mcp", wire.ModernVersion, key}.send(b.B, wire.Listen, `"notifications":{"toolsListChanged":true},`)
		defer response.Body.Close()
		streams[i] = bufio.NewReader(response.Body)
	}
	// Only callers who have a tool to lose are picked, from all over the range, and each only once.
	var callers []int
	for i := 0; i < len(streams); i += len(streams) / 40 {
		var verdict struct {
			Allowed bool `json:"allowed"`
		}
		check(b.B, g.Call(b.Context(), http.MethodPost, "/admin/why", review.Question{Caller: name(i), Server: "up", Tool: "tool_0"}, &verdict))
		if verdict.Allowed {
			callers = append(callers, i)
		}
	}
	team := callers[10:30]
	for _, caller := range team {
		check(b.B, s.write(b.B, "writes", tuples.New(name(caller), "member", "team:few")))
	}
	// The pauses between changes are no whole seconds, so that the changes meet the gate's own timer at different points.
	atRest := func(change func(i int)) time.Duration {
		return timed(5, func(i int) time.Duration {
			time.Sleep(430 * time.Millisecond)
			began := time.Now()
			change(i)
			return time.Since(began)
		})
	}
	block := func(who string, tool int) {
		check(b.B, s.write(b.B, "writes", tuples.New(who, "blocked", fmt.Sprint("tool:up/tool_", tool))))
	}
	time.Sleep(2 * time.Second) // for the gate's first look at each stream
	b.note("a write", atRest(func(i int) { block("user:absent", i) }))
	b.note("from a block until its one caller has `list_changed`", atRest(func(i int) {
		block(name(callers[i]), 0)
		check(b.B, readUntil(streams[callers[i]], wire.ToolsChanged))
	}))
	b.note("the same for a team of 20", atRest(func(i int) {
		block("team:few#member", i)
		for _, caller := range team {
			check(b.B, readUntil(streams[caller], wire.ToolsChanged))
		}
	}))
	b.note("`toolgate offboard`, until the person's stream has ended", atRest(func(i int) {
		g.run("offboard", name(callers[5+i]))
		_, err := io.Copy(io.Discard, streams[callers[5+i]])
		check(b.B, err)
	}))
}
