package speed

import (
	"cmp"
	"database/sql"
	"flag"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/toolgate/toolgate/compat"
	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/workload"
	"github.com/toolgate/toolgate/tuples"
)

var seed = flag.Uint64("seed", 1, "the seed of the tuples and the queries")

const (
	// questions is how many different queries a contender is asked.
	questions = 1 << 15
	// batchedQuestions is the same for BatchCheck, which gets through more of them.
	batchedQuestions = 2000 * batchSize
)

// openFGASettings are the ways that OpenFGA is run. Its best, for each workload and query, is the one that counts.
var openFGASettings = func() [][]string {
	caches := []string{"--check-query-cache-enabled", "--check-iterator-cache-enabled", "--list-objects-iterator-cache-enabled", "--shared-iterator-enabled"}
	experiments := "--experimentals=enable-check-optimizations,enable-list-objects-optimizations,weighted_graph_check,pipeline_list_objects,pipeline_optimizations"
	return [][]string{nil, append(slices.Clone(caches), fewAtOnce), append(slices.Clone(caches), fewAtOnce, experiments)}
}()

// complete keeps OpenFGA from cutting lists short, so that the answers can be compared.
var complete = []string{"--listObjects-max-results=0", "--listObjects-deadline=100s", "--request-timeout=100s", "--datastore-max-idle-conns=30"}

// fewAtOnce keeps the checks of all batches under way within OpenFGA's connections to the database. At its default of 50 each, it can stall.
const fewAtOnce = "--max-concurrent-checks-per-batch-check=2"

type queryBody struct {
	Key      tuples.Key     `json:"tuple_key,omitzero"`
	User     string         `json:"user,omitempty"`
	Relation string         `json:"relation,omitempty"`
	Type     string         `json:"type,omitempty"`
	Context  tuples.Context `json:"context,omitempty"`
	Model    string         `json:"authorization_model_id,omitempty"`
	Checks   []queryBody    `json:"checks,omitempty"`
	ID       string         `json:"correlation_id,omitempty"`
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

// askingInBatches returns a contender for "batch-check".
func askingInBatches(s store, queries []engine.Query) *contender {
	c := new(contender)
	for batch := range slices.Chunk(queries, batchSize) {
		body := queryBody{Model: s.model, Checks: make([]queryBody, len(batch))}
		for i, q := range batch {
			body.Checks[i] = checkBody(q)
			body.Checks[i].ID = strconv.Itoa(i)
		}
		c.post(s.url("batch-check"), s.header(), encode(body))
	}
	return c
}

func BenchmarkQueries(b *testing.B) {
	loading := newTable(b, "Loading a tuple file", "Workload", "Tuples", "SQLite", "PostgreSQL", "OpenFGA", "PostgreSQL to OpenFGA")
	headings := []string{"Workload", "SQLite", "PostgreSQL", "OpenFGA's best", "PostgreSQL to OpenFGA"}
	withEmpty := []string{"Workload", "SQLite", "PostgreSQL", "OpenFGA's best", "Empty handler", "PostgreSQL to OpenFGA", "SQLite to empty", "PostgreSQL to empty"}
	listCalls, batchCalls := newTable(b, "ListObjects over gRPC", headings...), newTable(b, "Checks by BatchCheck of 50 over gRPC", headings...)
	checkCalls := newTable(b, "Check over gRPC", withEmpty...)
	lists, batches := newTable(b, "ListObjects over HTTP", headings...), newTable(b, "Checks by BatchCheck of 50 over HTTP", headings...)
	checks := newTable(b, "Check over HTTP", withEmpty...)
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

			// measure adds a row to a table, in queries a second, of which a request holds so many. The empty handler is optional.
			measure := func(name string, into *table, each float64, contenderFor func(store) *contender, empty ...store) {
				b.Run(name, func(b *testing.B) {
					ours := []*contender{contenderFor(onSQLite), contenderFor(onPostgres)}
					for _, s := range empty {
						ours = append(ours, contenderFor(s))
					}
					var settings []*contender
					for _, peer := range peers {
						peer.id, peer.model = onPeer.id, onPeer.model
						settings = append(settings, contenderFor(peer))
					}
					raceOpenFGA(b, ours, settings)
					for _, other := range slices.Concat(ours[1:2], settings) {
						agree(b, ours[0], other)
					}
					b.Logf("the turns of OpenFGA's three settings: %.0f, %.0f and %.0f requests a second", settings[0].rates, settings[1].rates, settings[2].rates)
					sqlite, postgres := each*ours[0].rate(), each*ours[1].rate()
					best := each * fastest(settings).rate()
					if empty == nil {
						into.row(w.Name, perSecond(sqlite), perSecond(postgres), perSecond(best), ratio(postgres, best))
						return
					}
					most := ours[2].rate()
					into.row(w.Name, perSecond(sqlite), perSecond(postgres), perSecond(best), perSecond(most), ratio(postgres, best), ratio(sqlite, most), ratio(postgres, most))
				})
			}
			overHTTP := func(call string) func(store) *contender {
				return func(s store) *contender { return asking(s, call, w, 1) }
			}
			overGRPC := func(m method, queries []engine.Query) func(store) *contender {
				return func(s store) *contender { return calling(b, s, m, queries) }
			}
			empty := store{Client: &client.Client{URL: standIn(b, "empty"), Token: small.Token}, id: onSQLite.id, model: onSQLite.model, grpc: standIn(b, "empty grpc")}
			single, batched := w.Checks(*seed, 1, questions), w.Checks(*seed+1, 1, batchedQuestions)
			measure("HTTP-Check", checks, 1, overHTTP("check"), empty)
			measure("HTTP-BatchCheck", batches, batchSize, func(s store) *contender { return askingInBatches(s, batched) })
			measure("HTTP-ListObjects", lists, 1, overHTTP("list-objects"))
			measure("gRPC-Check", checkCalls, 1, overGRPC(checkMethod, single), empty)
			measure("gRPC-BatchCheck", batchCalls, batchSize, overGRPC(batchMethod, batched))
			measure("gRPC-ListObjects", listCalls, 1, overGRPC(listMethod, single))
		})
	}
}

// raceOpenFGA is [race], with no time spent where it cannot change the result.
// OpenFGA gets whole turns, since its caches need them. Ours get halves, in which they still answer far more requests.
// A setting leaves the race once the best of its turns, of which it has had two, is below 0.7 of another's median.
// A turn is cut off, as stalled, when it has lasted twice as long as an earlier setting's. A setting that stalls below a quarter of another's rate leaves at once.
func raceOpenFGA(b *testing.B, ours, settings []*contender) {
	const connections = 8
	running := slices.Clone(settings)
	for round := range *rounds + 1 {
		time.Sleep(*turn / 4) // the first of ours would otherwise pay for OpenFGA's last garbage collection
		for _, c := range ours {
			c.run(b, connections, *turn/2)
		}
		limit := patience
		for _, c := range running {
			began := time.Now()
			c.peer, c.patience = true, limit
			c.run(b, connections, *turn)
			limit = min(limit, 2*time.Since(began)-*turn)
		}
		best := fastest(settings)
		running = slices.DeleteFunc(running, func(c *contender) bool {
			behind := slices.Max(c.rates) / best.rate()
			return c != best && (c.stalled.Load() && behind < 0.25 || round > 0 && behind < 0.7)
		})
		if round == 1 {
			for _, c := range slices.Concat(ours, running) {
				c.rates = c.rates[1:] // the first turn was to warm up
			}
		}
	}
}

func fastest(all []*contender) *contender {
	return slices.MaxFunc(all, func(a, b *contender) int { return cmp.Compare(a.rate(), b.rate()) })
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
