package speed

import (
	"cmp"
	"database/sql"
	"flag"
	"net/http"
	"os/exec"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/compat"
	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/workload"
	"github.com/toolgate/toolgate/tuples"
)

var seed = flag.Uint64("seed", 1, "the seed of the tuples and the queries")

// questions is how many different queries a contender is asked.
const questions = 1 << 15

// openFGASettings are the ways that OpenFGA is run. Its best, for each workload and query, is the one that counts.
var openFGASettings = func() [][]string {
	caches := []string{"--check-query-cache-enabled", "--check-iterator-cache-enabled", "--list-objects-iterator-cache-enabled", "--shared-iterator-enabled"}
	experiments := "--experimentals=enable-check-optimizations,enable-list-objects-optimizations,weighted_graph_check,pipeline_list_objects,pipeline_optimizations"
	return [][]string{nil, caches, append(slices.Clone(caches), experiments)}
}()

// complete keeps OpenFGA from cutting lists short, so that the answers can be compared.
var complete = []string{"--listObjects-max-results=0", "--listObjects-deadline=100s", "--request-timeout=100s", "--datastore-max-idle-conns=30"}

type queryBody struct {
	Key      tuples.Key     `json:"tuple_key,omitzero"`
	User     string         `json:"user,omitempty"`
	Relation string         `json:"relation,omitempty"`
	Type     string         `json:"type,omitempty"`
	Context  tuples.Context `json:"context,omitempty"`
	Model    string         `json:"authorization_model_id,omitempty"`
}

func checkBody(q engine.Query) queryBody {
	return queryBody{Key: tuples.Key{User: q.User, Relation: q.Relation, Object: q.Object}, Context: q.Context}
}

// asking returns a contender for "check" or "list-objects".
func asking(s store, call string, w workload.Workload, divisions int) *contender {
	c := new(contender)
	for _, q := range w.Checks(*seed, divisions, questions) {
		body := checkBody(q)
		if call != "check" {
			typ, _, _ := tuples.Split(q.Object)
			body = queryBody{User: q.User, Relation: q.Relation, Type: typ, Context: q.Context}
		}
		body.Model = s.model
		c.post(s.url(call), s.header(), encode(body))
	}
	return c
}

func BenchmarkQueries(b *testing.B) {
	loading := newTable(b, "Loading a tuple file", "Workload", "Tuples", "SQLite", "PostgreSQL", "OpenFGA", "PostgreSQL to OpenFGA")
	headings := []string{"Workload", "SQLite", "PostgreSQL", "OpenFGA's best", "PostgreSQL to OpenFGA"}
	withEmpty := []string{"Workload", "SQLite", "PostgreSQL", "OpenFGA's best", "Empty handler", "PostgreSQL to OpenFGA", "SQLite to empty", "PostgreSQL to empty"}
	listCalls, batchCalls := newTable(b, "ListObjects over gRPC", headings...), newTable(b, "BatchCheck of 50 over gRPC", headings...)
	checkCalls := newTable(b, "Check over gRPC", withEmpty...)
	lists, checks := newTable(b, "ListObjects over HTTP", headings...), newTable(b, "Check over HTTP", withEmpty...)
	for _, w := range workload.All() {
		b.Run(w.Name, func(b *testing.B) {
			const config = "grpc_listen: 127.0.0.1:0"
			file, small, large := writeTuples(b, w, 1), startToolgate(b, "", config), startToolgate(b, need.Postgres(b), config)
			database := need.Postgres(b)
			peers := startOpenFGAs(b, database)
			onSQLite, onPostgres, onPeer := newStore(b, small.Client, w), newStore(b, large.Client, w), newStore(b, peers[0].Client, w)
			onSQLite.grpc, onPostgres.grpc = small.grpc(), large.grpc()
			sqlite, postgres, peer := small.load(onSQLite, file), large.load(onPostgres, file), small.load(onPeer, file)
			loading.row(w.Name, figure(float64(file.count), 3), perSecond(sqlite), perSecond(postgres), perSecond(peer), ratio(postgres, peer))
			analyze(b, database)

			// measure adds a row to a table. The empty handler is optional.
			measure := func(name string, into *table, contenderFor func(store) *contender, empty ...*contender) {
				b.Run(name, func(b *testing.B) {
					all := []*contender{contenderFor(onSQLite), contenderFor(onPostgres)}
					for _, peer := range peers {
						peer.id, peer.model = onPeer.id, onPeer.model
						all = append(all, contenderFor(peer))
						all[len(all)-1].peer = true
					}
					race(b, 8, slices.Concat(all, empty)...)
					for _, other := range all[1:] {
						agree(b, all[0], other)
					}
					b.Logf("in OpenFGA's three settings: %.1f, %.1f and %.1f a second", all[2].rate(), all[3].rate(), all[4].rate())
					sqlite, postgres := all[0].rate(), all[1].rate()
					best := slices.MaxFunc(all[2:], func(a, b *contender) int { return cmp.Compare(a.rate(), b.rate()) }).rate()
					if empty == nil {
						into.row(w.Name, perSecond(sqlite), perSecond(postgres), perSecond(best), ratio(postgres, best))
						return
					}
					most := empty[0].rate()
					into.row(w.Name, perSecond(sqlite), perSecond(postgres), perSecond(best), perSecond(most), ratio(postgres, best), ratio(sqlite, most), ratio(postgres, most))
				})
			}
			overHTTP := func(call string) func(store) *contender {
				return func(s store) *contender { return asking(s, call, w, 1) }
			}
			overGRPC := func(m method) func(store) *contender { return func(s store) *contender { return calling(b, s, m, w) } }
			empty := store{Client: &client.Client{URL: standIn(b, "empty"), Token: small.Token}, id: onSQLite.id, model: onSQLite.model, grpc: standIn(b, "empty grpc")}
			measure("HTTP-Check", checks, overHTTP("check"), overHTTP("check")(empty))
			measure("HTTP-ListObjects", lists, overHTTP("list-objects"))
			measure("gRPC-Check", checkCalls, overGRPC(checkMethod), overGRPC(checkMethod)(empty))
			measure("gRPC-BatchCheck", batchCalls, overGRPC(batchMethod))
			measure("gRPC-ListObjects", listCalls, overGRPC(listMethod))
		})
	}
}

// startOpenFGAs runs one in each setting, all on one database.
func startOpenFGAs(b *testing.B, database string) (servers []store) {
	datastore := []string{"--datastore-engine=postgres", "--datastore-uri=" + database}
	if out, err := exec.Command(compat.Tool(b, "openfga"), append([]string{"migrate"}, datastore...)...).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, settings := range openFGASettings {
		url, grpc := compat.StartOpenFGAWithGRPC(b, slices.Concat(datastore, complete, settings)...)
		servers = append(servers, store{Client: &client.Client{URL: url, HTTP: http.DefaultClient}, grpc: grpc})
	}
	return servers
}

// analyze gives OpenFGA's queries the statistics that they would have in production.
func analyze(b *testing.B, database string) {
	db, err := sql.Open("pgx", database)
	check(b, err)
	defer db.Close()
	_, err = db.Exec("VACUUM ANALYZE")
	check(b, err)
}
