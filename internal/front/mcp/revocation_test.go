package mcp_test

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

func awaitRecord(t *testing.T, k *servertest.Kit, text string) {
	t.Helper()
	testkit.Eventually(t, "the audit log has "+text, func() bool { return strings.Contains(k.AuditText(), text) })
}

func TestARevocationDeniesTheNextCallAndTellsOnlyThoseAffected(t *testing.T) {
	inEachPairing(t, func(t *testing.T, clientEra, serverEra testkit.Era) {
		k, _ := startWorkshop(t, serverEra, "")
		a, b := dial(t, k.Gate+"/mcp/s", granted(k, "agent:a", "s/echo"), clientEra), dial(t, k.Gate+"/mcp/s", granted(k, "agent:b", "s/echo"), clientEra)
		toA, toB := a.listen(), b.listen()
		has(t, a.call("echo", `{"text":"first"}`), "echo first")
		k.Revoke("agent:a grantee tool:s/echo")
		has(t, a.call("echo", "{}"), wire.ErrUnknownTool.Message)
		has(t, toA.next(), wire.ToolsChanged)
		// The first that b hears of is a later change of its own.
		k.Grant("agent:b grantee prompt:s/open")
		has(t, toB.next(), wire.PromptsChanged)
		k.Grant("agent:a reader resource:s")
		has(t, toA.next(), wire.ResourcesChanged)
	})
}

// After its first change, the watcher looks only at the streams that a change can affect.
func TestEachChangeToATeamReachesItsMembers(t *testing.T) {
	t.Parallel()
	k, _ := startWorkshop(t, testkit.Modern, "")
	k.Grant("agent:a member team:web", "team:web#member member team:eng")
	c := dial(t, k.Gate+"/mcp/s", k.Key("agent:a"), testkit.Modern)
	stream := c.listen()
	k.Grant("team:eng#member grantee tool:s/echo")
	has(t, stream.next(), wire.ToolsChanged)
	for _, link := range []string{"team:eng#member grantee tool:s/echo", "team:web#member member team:eng", "agent:a member team:web"} {
		k.Revoke(link)
		has(t, stream.next(), wire.ToolsChanged)
		equal(t, c.names(), "")
		k.Grant(link)
		has(t, stream.next(), wire.ToolsChanged)
		equal(t, c.names(), "echo")
	}
}

func TestTheClockChangesAList(t *testing.T) {
	inEachEra(t, func(t *testing.T, era testkit.Era) {
		k, _ := startWorkshop(t, era, "")
		c := dial(t, k.Gate+"/mcp/s", k.Key("agent:a"), era)
		stream, grant := c.listen(), tuples.New("agent:a", "grantee", "tool:s/echo")
		k.Write(grant)
		has(t, stream.next(), wire.ToolsChanged)
		grant.Condition = tuples.Until(time.Now().Add(2 * time.Second))
		k.Write(grant)
		has(t, stream.next(), wire.ToolsChanged)
		equal(t, c.names(), "")
	})
}

func TestANewModelChangesAList(t *testing.T) {
	t.Parallel()
	k, _ := startWorkshop(t, testkit.Modern, "")
	c := dial(t, k.Gate+"/mcp/s", granted(k, "agent:a", "s/echo"), testkit.Modern)
	stream := c.listen()
	dsl, err := os.ReadFile("../../../model/versions/v1.fga")
	equal(t, err, nil)
	next, err := model.Parse(strings.Replace(string(dsl), "(grantee or grantee from toolset", "(grantee from toolset", 1))
	equal(t, err, nil)
	_, err = k.Store.WriteModel(t.Context(), next, authz.Author{Name: "test"}, false)
	equal(t, err, nil)
	has(t, stream.next(), wire.ToolsChanged)
	equal(t, c.names(), "")
}

func TestARevokedKeysStreamsAndCallsEnd(t *testing.T) {
	inEachEra(t, func(t *testing.T, era testkit.Era) {
		k, w := startWorkshop(t, era, "")
		key := operator(k, "agent:a")
		c, other := dial(t, k.Gate+"/mcp/s", key, era), dial(t, k.Gate+"/mcp/s", k.Key("agent:a"), era)
		stream, kept := c.listen(), other.listen()
		call, _ := c.begin(waitCall)
		w.await(t, "waiting", 1)
		equal(t, k.Service.Identity().Revoke(t.Context(), identity.KeyID(key), false, authz.Author{Name: "test"}), nil)
		lacks(t, stream.text(), "notifications")
		has(t, <-call, "no longer valid")
		w.await(t, "stopped", 1)
		equal(t, c.start(wire.ListTools, "{}").status, http.StatusUnauthorized)
		k.Revoke("agent:a operator server:s")
		has(t, kept.next(), wire.ToolsChanged)
	})
}

func TestAnExpiredKeysStreamEndsAndItsCallFinishes(t *testing.T) {
	t.Parallel()
	k, w := startWorkshop(t, testkit.Modern, "")
	k.Grant("agent:a operator server:s")
	c := dial(t, k.Gate+"/mcp/s", k.Mint(&identity.Key{Principal: "agent:a", Expires: time.Now().Add(6 * time.Second)}), testkit.Modern)
	call, _ := c.begin(waitCall)
	has(t, c.listen().last(), "no longer valid")
	close(w.release)
	has(t, <-call, "done a")
}

func TestUpdatesArriveOnlyWhileTheResourceMayBeRead(t *testing.T) {
	inEachPairing(t, func(t *testing.T, clientEra, serverEra testkit.Era) {
		k, w := startWorkshop(t, serverEra, "")
		k.Grant("agent:a reader resource:s/note/open/x", "agent:a reader resource:s/note/open/y", "agent:a reader resource:s/note/open/probe")
		stream := dial(t, k.Gate+"/mcp", k.Key("agent:a"), clientEra).listen("note://open/x", "note://open/y", "note://shut/a", "note://open/probe")
		w.touchUntilHeard(t, "note://open/probe", stream) // a legacy server drops updates until the gate's stream is open
		next := func() string {
			for {
				if m := stream.next(); !strings.Contains(m, "note://open/probe") {
					return m
				}
			}
		}
		w.touch("note://shut/a")
		w.touch("note://open/x")
		has(t, next(), wire.ResourceUpdated, "note://open/x")
		k.Revoke("agent:a reader resource:s/note/open/x")
		w.touch("note://open/x")
		w.touch("note://open/y")
		has(t, next(), "note://open/y")
	})
}

func TestASessionHearsOfWhatChangedBetweenItsStreams(t *testing.T) {
	t.Parallel()
	k, _ := startWorkshop(t, testkit.Legacy, "")
	c := dial(t, k.Gate+"/mcp/s", k.Key("agent:a"), testkit.Legacy)
	equal(t, c.names(), "")
	k.Grant("agent:a grantee tool:s/echo")
	first := c.listen()
	has(t, first.next(), wire.ToolsChanged)
	second := c.listen()
	equal(t, first.next(), "")
	equal(t, c.do(http.MethodDelete, "").status, http.StatusNoContent)
	equal(t, second.next(), "")
	equal(t, c.start(wire.Ping, "{}").status, http.StatusNotFound)
}
