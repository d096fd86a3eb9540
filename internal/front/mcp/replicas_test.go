package mcp_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/datadir"
	proxy "github.com/toolgate/toolgate/internal/front/mcp"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/wire"
)

// via returns the client with its requests going to another replica.
func (c *client) via(url string) *client {
	other := *c
	other.url = url
	return &other
}

// announced reads the notifications with which a stream starts that may have missed changes.
func (s *stream) announced() {
	s.t.Helper()
	for _, method := range []string{wire.ToolsChanged, wire.PromptsChanged, wire.ResourcesChanged} {
		has(s.t, s.next(), method)
	}
}

// startReplicas runs two gates on one PostgreSQL database, over the workshop as a legacy server.
func startReplicas(t *testing.T) (one, two *servertest.Kit) {
	yaml := fmt.Sprintf("database: %q\nservers: {s: {url: %q}}", need.Postgres(t), testkit.Upstream(t, newWorkshop().Server, testkit.Legacy))
	one, two = servertest.Start(t, yaml), servertest.Start(t, yaml)
	equal(t, os.WriteFile(filepath.Join(two.Config.DataDir, datadir.SecretKeyFile), []byte(one.SecretKey), 0o600), nil)
	two.Restart()
	return one, two
}

func TestAnyReplicaServesACallerAndSaysWhatItCannot(t *testing.T) {
	t.Parallel()
	one, two := startReplicas(t)
	key := operator(one, "agent:a")
	legacy, modern := dialWith(t, one.Gate+"/mcp/s", key, testkit.Legacy, elicits), dialWith(t, one.Gate+"/mcp/s", key, testkit.Modern, elicits)
	elsewhere := two.Gate + "/mcp/s"
	has(t, legacy.via(elsewhere).names(), "echo")
	legacy.listen().announced()
	modern.via(elsewhere).listen().announced()

	call := legacy.start(wire.CallTool, askCall)
	answer := `{"jsonrpc":"2.0","id":` + at(call.next(), "id") + `,"result":` + accepted + `}`
	refused := legacy.via(elsewhere).post(answer)
	equal(t, refused.status, http.StatusMisdirectedRequest)
	has(t, refused.text(), "route requests by credential")
	legacy.post(answer)
	has(t, call.last(), "after own-state")

	again := retry(askCall, modern.ask(wire.CallTool, askCall))
	has(t, modern.via(elsewhere).ask(wire.CallTool, again), "route requests by credential")
	has(t, modern.ask(wire.CallTool, again), "after own-state")

	impatient, _ := limited(t, two, func(l *proxy.Limits) { l.Stream = time.Millisecond })
	has(t, legacy.via(impatient).ask(wire.Subscribe, `{"uri":"note://open/a"}`), "no GET stream open at this replica")
	equal(t, at(legacy.ask(wire.Subscribe, `{"uri":"note://open/a"}`), "result"), "{}")
	equal(t, fmt.Sprint(two.Service.Routing().Counts), "map[answer:2 subscription:1]")
	has(t, two.Logged(), "route by credential")

	spread, steady := dial(t, one.Gate+"/mcp/s", operator(one, "agent:spread"), testkit.Legacy), dial(t, elsewhere, operator(one, "agent:steady"), testkit.Modern)
	for range 5 {
		for _, c := range []*client{spread, spread.via(elsewhere), steady} {
			has(t, c.call("echo", `{"text":"a"}`), "echo a")
		}
	}
	two.Stop() // which copies the rest of its audit log to the database
	equal(t, one.Service.CheckRouting(t.Context()), nil)
	seen := one.Service.Routing()
	equal(t, fmt.Sprint(seen.Counts, seen.Caller), "map[calls:1]agent:spread")
}

func TestARequestThatHasArrivedIsServedThroughAShutdown(t *testing.T) {
	t.Parallel()
	k, _ := startWorkshop(t, testkit.Modern, "")
	c := dial(t, k.Gate+"/mcp/s", operator(k, "agent:a"), testkit.Legacy)
	stream, body := c.listen(), c.message("1", wire.CallTool, `{"name":"echo","arguments":{"text":"a"}}`)
	conn := sendPart(t, c.with("Expect", "100-continue"), body, 0)
	has(t, readReply(t, conn), "100 Continue")
	stopped := make(chan error)
	go func() { stopped <- k.Shutdown(t.Context()) }()
	stream.last()
	fmt.Fprint(conn, body)
	has(t, readReply(t, conn), "echo a")
	equal(t, <-stopped, nil)
}

func TestASessionOutlivesARestartBoundToItsHolder(t *testing.T) {
	t.Parallel()
	k, _ := startWorkshop(t, testkit.Modern, "")
	c, other := dialWith(t, k.Gate+"/mcp/s", operator(k, "agent:a"), testkit.Legacy, elicits), operator(k, "agent:b")
	k.Restart()
	for name, stranger := range map[string]*client{
		"another caller":   c.with("Authorization", "Bearer "+other),
		"another key":      c.with("Authorization", "Bearer "+k.Key("agent:a")),
		"another endpoint": c.via(k.Gate + "/mcp"),
		"a changed id":     c.with(wire.HeaderSession, "f"+c.session[1:]),
	} {
		if status := stranger.start(wire.Ping, "{}").status; status != http.StatusNotFound {
			t.Errorf("%s gets %d", name, status)
		}
	}
	c.listen().announced()
	call := c.start(wire.CallTool, askCall)
	c.post(`{"jsonrpc":"2.0","id":` + at(call.next(), "id") + `,"result":` + accepted + `}`)
	has(t, call.last(), "after own-state")
	large := `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"capabilities":{"sampling":{"a":"` + strings.Repeat("a", 2048) + `"}}}}`
	has(t, c.post(large).last(), "2048 bytes")
}

func TestAStreamTakesItsSubscriptionsToAnotherProcess(t *testing.T) {
	t.Parallel()
	k, w := startWorkshop(t, testkit.Modern, "")
	second, _ := limited(t, k, func(*proxy.Limits) {})
	lastEvent := func(c *client, uris ...string) string {
		stream := c.listen(uris...)
		c.listen() // it takes the first one's place, and so ends it
		stream.last()
		return stream.events.LastID
	}
	c := dial(t, k.Gate+"/mcp/s", operator(k, "agent:a"), testkit.Legacy)
	moved := c.via(second).with("Last-Event-ID", lastEvent(c, "note://open/a")).listen()
	moved.announced()
	w.touchUntilHeard(t, "note://open/a", moved)

	c = dial(t, k.Gate+"/mcp/s", c.key, testkit.Legacy)
	c = c.via(second).with("Last-Event-ID", lastEvent(c, "note://open/"+strings.Repeat("a", 3000)))
	equal(t, c.with("Accept", "application/json").listen().status, http.StatusNotAcceptable)
	refused := c.listen()
	equal(t, refused.status, http.StatusNotFound)
	has(t, refused.text(), "too many subscriptions")
}
