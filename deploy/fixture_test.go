package deploy

import (
	"compress/gzip"
	"database/sql"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/testkit"
)

func gunzip(t *testing.T, path string) string {
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	reader, err := gzip.NewReader(file)
	check(t, err)
	data, err := io.ReadAll(reader)
	check(t, err)
	return string(data)
}

func (r *replica) takeFirstRelease(database string) { r.takeFixture(database, "v1") }

// takeFixture fills the replica's database from a toolgate.db or a pg_dump of one version of the schema. Never write them again: a new schema gets new ones beside them.
// Each has a key, pins, a source named default, and a timed membership and a block that were written by hand. Version 2 adds a grant that has an author.
// Version 3 adds a source named large, whose last apply is still in the backlog.
func (r *replica) takeFixture(database, version string) {
	t := r.t
	if database == "" {
		testkit.WriteFile(t, r.dir, ".toolgate/toolgate.db", gunzip(t, "testdata/sqlite-"+version+".db.gz"))
		return
	}
	db, err := sql.Open("pgx", database)
	check(t, err)
	defer db.Close()
	_, err = db.Exec(gunzip(t, "testdata/postgres-"+version+".sql.gz"))
	check(t, err)
}

func TestTheFirstReleasesDatabaseOpensWhole(t *testing.T) {
	const store, key = "/stores/01MBACQJPV5EZJG57ARWQWP229", "tg_W7B53ASWH4K5IFGNT6NUBTRNMXNXH5XIK3ZF4WPN4MSXNM3K3K6O"
	onBoth(t, func(t *testing.T, database string) {
		// Since the pins were taken, the server has gained a tool.
		notes := testkit.Notes()
		notes.AddTool(&mcp.Tool{Name: "new", InputSchema: object{"type": "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, nil)
		config := "servers: {notes: {url: " + testkit.Upstream(t, notes, testkit.Modern) + "}}"
		r := newReplica(t, database, config)
		r.takeFirstRelease(database)
		if database == "" {
			start(r)
		} else { // replicas that start at once migrate once
			start(r, newReplica(t, database, config), newReplica(t, database, config))
		}

		if tools := r.connect(testkit.Dial{Key: key}).ToolNames(); tools != "notes__read" || r.at.Load().store != store {
			t.Errorf("the agent sees %q, in %s", tools, r.at.Load().store)
		}
		if got := r.run("tuple read --user agent:ci"); !strings.Contains(got, "2999-01-01") || !strings.Contains(got, "blocked") {
			t.Errorf("the agent's tuples are\n%s", got)
		}
		if got := r.run("why agent:ci member team:eng"); !strings.Contains(got, "no recorded author, 2027-01-02") {
			t.Errorf("why gives\n%s", got)
		}
		if got := r.run("tuple apply --allow-empty " + t.TempDir()); !strings.Contains(got, "0 added, 2 removed") {
			t.Errorf("emptying the source gives\n%s", got)
		}
	})
}

func TestADatabaseWithAuthorsOpensWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r := newReplica(t, database, withNotes(t))
		r.takeFixture(database, "v2")
		start(r)
		r.answers(true, "agent:ci blocked tool:notes/write")
		if got := r.run("why agent:new grantee tool:notes/read"); !strings.Contains(got, "written by admin-token, 2027-01-02") {
			t.Errorf("why gives\n%s", got)
		}
	})
}

func TestADatabaseWithABacklogOpensWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r := newReplica(t, database, withNotes(t))
		r.takeFixture(database, "v3")
		start(r)
		r.answers(true, "agent:ci blocked tool:notes/write")
		r.answers(false, "user:u149 member team:large")
		r.answers(true, "user:u150 member team:large")
		if got := r.run("tuple read --user user:timed"); !strings.Contains(got, "2999-01-01") {
			t.Errorf("the timed membership is\n%s", got)
		}
		if got := r.run("tuple apply --source large --allow-empty " + t.TempDir()); !strings.Contains(got, "0 added, 151 removed") {
			t.Errorf("emptying the source gives\n%s", got)
		}
	})
}
