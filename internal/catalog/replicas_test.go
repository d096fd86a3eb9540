package catalog_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/tuples"
)

// A replica is a gate on a database that others share.
type replica struct {
	rig
	database string
}

func startReplica(t *testing.T, database, servers string) replica {
	return replica{rig{servertest.Start(t, fmt.Sprintf("database: %s\nservers: {%s}", database, servers)), t}, database}
}

func (r replica) reload(servers string) {
	r.must(os.WriteFile(r.File, fmt.Appendf(nil, "database: %s\nservers: {%s}", r.database, servers), 0o600))
	r.must(r.Reload())
}

func (r replica) stores(line string) bool {
	stored, err := r.view().Read(r.t.Context(), tuples.Filter(servertest.Tuples(line)[0].Key))
	r.must(err)
	return len(stored) > 0
}

// calls fails unless the agent is shown exactly these tools, and can call them and no other.
func (r replica) calls(agent string, want ...string) {
	r.t.Helper()
	client := r.Connect(r.t, testkit.Dial{Key: r.Key(agent)})
	if got := client.ToolNames(); got != strings.Join(want, " ") {
		r.t.Errorf("%s sees %q, want %s", agent, got, want)
	}
	for _, tool := range []string{"s__erase", "s__read", "s__write", "old__read", "new__read"} {
		if text, ok := client.Call(tool, struct{}{}); ok != slices.Contains(want, tool) {
			r.t.Errorf("%s calls %s: %s", agent, tool, text)
		}
	}
}

// settled waits until a whole span passes with no write. Replicas that undo each other's writes leave none, until their repairs are slowed.
func (r replica) settled() {
	r.t.Helper()
	first := r.view().Revision
	for last := uint64(0); last != r.view().Revision; time.Sleep(100 * time.Millisecond) {
		if last = r.view().Revision; last > first+8 {
			r.t.Fatalf("the writes go on: there have been %d", last-first)
		}
	}
}

func TestTheNewestConfigWritesTheCatalogAndEachReplicaDecidesByItsOwn(t *testing.T) {
	t.Parallel()
	database, url := need.Postgres(t), testkit.Upstream(t, testkit.Notes(), testkit.Modern)
	const layout = "%s: {url: %q}, s: {url: %[2]q, rules: [{tools: [%s], access: read}, {tools: [read], toolset: %[1]s}]}"
	oldConfig, newConfig := fmt.Sprintf(layout, "old", url, "write"), fmt.Sprintf(layout, "new", url, "erase")
	a := startReplica(t, database, oldConfig)
	b := startReplica(t, database, newConfig)
	a.Grant("agent:reader reader server:s", "agent:reader reader server:old", "agent:reader reader server:new",
		"agent:member grantee toolset:new", "agent:barred grantee tool:s/read", "agent:barred blocked toolset:old")
	writtenBy := func(name string) {
		t.Helper()
		testkit.Eventually(t, "the "+name+" config has written", func() bool { return a.stores("toolset:" + name + " toolset tool:s/read") })
		a.settled()
		if a.stores("toolset:old toolset tool:s/read") != (name == "old") || a.stores("server:s reads tool:s/erase") != (name == "new") {
			t.Fatalf("the catalog is not the %s config's", name)
		}
	}
	writtenBy("new")
	a.calls("agent:reader", "old__read", "s__read", "s__write")
	b.calls("agent:reader", "new__read", "s__erase", "s__read")
	a.calls("agent:member")
	b.calls("agent:member", "s__read")
	a.calls("agent:barred")
	b.calls("agent:barred", "s__read")

	testkit.Eventually(t, "the old replica logs the mismatch", func() bool { return strings.Contains(a.Logged(), "configs differ") })
	info, err := a.Client.Info(t.Context())
	if a.must(err); !strings.HasSuffix(info.ConfigMismatch, "in new, old, s; a newer config than this replica's writes the catalog of s") {
		t.Errorf("the old replica says %q", info.ConfigMismatch)
	}

	// A tuple that a person has written too is not the other config's alone.
	a.Grant("toolset:new toolset tool:s/read")
	a.calls("agent:member", "s__read")
	a.Revoke("toolset:new toolset tool:s/read")

	a.Restart()
	writtenBy("new")
	third := startReplica(t, database, oldConfig)
	writtenBy("new")
	third.Stop()

	b.Stop()
	writtenBy("old")
	testkit.Eventually(t, "the server that nobody has is gone", func() bool { return !a.stores("server:new server tool:new/read") })
	testkit.Eventually(t, "the replica that is alone names no other", func() bool { return a.Service.Catalog.Mismatch().String() == "" })
	b.Launch()
	<-b.Service.Ready()
	writtenBy("new")

	// A roll-back holds from its first replica on.
	a.reload(newConfig)
	a.reload(oldConfig)
	writtenBy("old")
	b.calls("agent:barred", "s__read")
}

func TestChangesAreFollowedOnlyIfEveryReplicaFollowsThem(t *testing.T) {
	t.Parallel()
	database := need.Postgres(t)
	strict := startReplica(t, database, "s: {in_process: true}")
	strict.declare(read)
	strict.Grant("agent:all operator server:s")
	loose := startReplica(t, database, "s: {in_process: true, follow_changes: true}")
	changed := strings.Replace(read, "string", "object", 1)
	loose.declare(changed, extra)
	strict.declare(changed, extra)
	strict.settled()
	strict.sees("agent:all")
	loose.sees("agent:all", changed)
	strict.Stop()
	testkit.Eventually(t, "the new tool is pinned", func() bool { return len(loose.shown("agent:all")) == 2 })
}

func TestAnOlderReplicasUpstreamDoesNotRewriteTheCatalog(t *testing.T) {
	t.Parallel()
	database := need.Postgres(t)
	a := startReplica(t, database, "s: {in_process: true}")
	a.declare(read, erase)
	b := startReplica(t, database, "s: {in_process: true, rules: [{tools: [read], toolset: new, rate: 5/min}]}")
	b.declare(read)
	a.settled()
	before := a.view().Revision
	a.declare(read, erase)
	b.declare(read)
	if after := a.view().Revision; after != before {
		t.Errorf("there were %d more writes", after-before)
	}
}

func TestASilentReplicaLosesItsTurn(t *testing.T) {
	t.Parallel()
	database := need.Postgres(t)
	a := startReplica(t, database, "s: {in_process: true, rules: [{tools: [read], toolset: old}]}")
	a.declare(read)
	// This catalog registers and writes, and then does nothing more, as if its process were killed.
	killed := catalog.New(a.Store, a.Log, func() {})
	killed.Replica.ID = "killed"
	b := rig{servertest.Start(t, "servers: {s: {in_process: true}}"), t}
	a.must(killed.Configure(t.Context(), b.Service.Setup().Gate.Servers))
	passes := func(d time.Duration) { a.must(a.Service.Catalog.FollowReplicasAt(t.Context(), time.Now().Add(d))) }
	passes(0)
	records := authz.Table[struct{}]{Kind: catalog.ReplicaKind}
	before := records.Revision(a.view())
	passes(2 * time.Minute)
	if records.Revision(a.view()) == before || a.stores("toolset:old toolset tool:s/read") {
		t.Fatal("after two minutes, the replica has not renewed its record, or has taken over")
	}
	passes(4 * time.Minute)
	testkit.Eventually(t, "the old config writes again", func() bool { return a.stores("toolset:old toolset tool:s/read") })
}

func TestAReplicaWithAnotherSecretKeyIsNamed(t *testing.T) {
	t.Parallel()
	same := servertest.StartBalanced(t, "")
	a, odd := same.Replicas[0], servertest.StartFile(t, same.Replicas[0].File)
	testkit.Eventually(t, "both sides log it", func() bool {
		return strings.Contains(a.Logged(), "secret keys differ") && strings.Contains(odd.Logged(), "secret keys differ")
	})
	info, err := a.Client.Info(t.Context())
	if err != nil || info.ConfigMismatch != "" || strings.Count(info.KeyMismatch, " on ") != 1 || !strings.Contains(info.KeyMismatch, odd.Audit.Chain()[:8]) {
		t.Errorf("%+v, %v", info, err)
	}
	odd.Stop()
	testkit.Eventually(t, "the warning ends", func() bool { return a.Service.Catalog.Mismatch().OfKeys() == "" })
}
