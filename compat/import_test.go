package compat

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	sdk "github.com/openfga/go-sdk/client"
	"github.com/openfga/go-sdk/credentials"

	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/client/storeimport"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// movedModels are three versions of a model. Only the first admits the relation legacy.
var movedModels = []string{
	"define legacy: [user]\n    define can_read: viewer or legacy",
	"define can_read: viewer",
	"define can_read: viewer but not blocked",
}

func movedModel(t *testing.T, lines string) *model.Model {
	return must(model.Parse(`model
  schema 1.1
type user
type team
  relations
    define member: [user]
type doc
  relations
    define viewer: [user, user with under, team#member]
    define blocked: [user]
    ` + lines + `
condition under(size: int, limit: int) { size < limit }
`))(t)
}

// must returns a function that gives a value, or ends the test with its error.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (s server) api(t *testing.T, store string) *fgaclient.Client {
	return must(fgaclient.New(fgaclient.Address{URL: s.url, Token: s.token, StoreID: store}, httpClient, false))(t)
}

func (s server) mustWrite(t *testing.T, store string, in fgaclient.WriteRequest) {
	t.Helper()
	if err := s.api(t, store).Write(t.Context(), in); err != nil {
		t.Fatal(err)
	}
}

func writing(list ...tuples.Tuple) fgaclient.WriteRequest {
	return fgaclient.WriteRequest{Writes: fgaclient.Writes{Tuples: list}}
}

func deleting(list ...tuples.Tuple) fgaclient.WriteRequest {
	return fgaclient.WriteRequest{Deletes: fgaclient.Deletes{Keys: tuples.Keys(list)}}
}

func (s server) get(t *testing.T, path string) (answer any) {
	_, body, err := s.send(t.Context(), http.MethodGet, path, nil)
	if err := errors.Join(err, json.Unmarshal(body, &answer)); err != nil {
		t.Fatal(err)
	}
	return answer
}

// sameStore requires two servers to hold the same store, models, assertions and tuples.
func sameStore(t *testing.T, source, target server, store string, models ...string) {
	t.Helper()
	paths := []string{"/authorization-models"}
	for _, id := range models {
		paths = append(paths, "/assertions/"+id)
	}
	for _, path := range paths {
		if there, here := source.get(t, "/stores/"+store+path), target.get(t, "/stores/"+store+path); !reflect.DeepEqual(there, here) {
			t.Errorf("%s differs:\n%v\n%v", path, there, here)
		}
	}
	if there, here := must(source.api(t, store).Describe(t.Context()))(t), must(target.api(t, store).Describe(t.Context()))(t); there != here {
		t.Errorf("the store is %v here, and %v at the source", here, there)
	}
	if difference := tupleDifference(t, source, target, store); len(difference) > 0 {
		t.Errorf("%d tuples differ: %.1000v", len(difference), fmt.Sprint(difference))
	}
}

// tupleDifference gives 1 for each tuple that only the source has, and -1 for each that only the target has.
func tupleDifference(t *testing.T, source, target server, store string) map[string]int {
	count := map[string]int{}
	for side, step := range map[server]int{source: 1, target: -1} {
		for tuple, err := range side.api(t, store).Read(t.Context(), tuples.Filter{}) {
			count[must(tuple, err)(t).Describe()] += step
		}
	}
	maps.DeleteFunc(count, func(_ string, n int) bool { return n == 0 })
	return count
}

// A command is a run of the built binary.
type command struct {
	*exec.Cmd
	t   *testing.T
	dir string
}

func startCommand(t *testing.T, env []string, args ...string) *command {
	c := &command{Cmd: exec.Command(testkit.Build(t, testkit.Toolgate), args...), t: t, dir: t.TempDir()}
	c.Dir, c.Env = c.dir, append([]string{"HOME=" + c.dir}, env...)
	c.Stdout, c.Stderr = must(os.Create(filepath.Join(c.dir, "stdout")))(t), must(os.Create(filepath.Join(c.dir, "stderr")))(t)
	if err := c.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if c.kill(); t.Failed() || testing.Verbose() {
			t.Logf("toolgate %s:\n%s", args[0], c.printed("stderr"))
		}
	})
	return c
}

func (c *command) kill() { _, _ = c.Process.Kill(), c.Wait() }

func (c *command) printed(stream string) string {
	return string(must(os.ReadFile(filepath.Join(c.dir, stream)))(c.t))
}

func (c *command) says(text string, times int) {
	c.t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); strings.Count(c.printed("stderr"), text) < times; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("the command never said %q", text)
		}
	}
}

// ends waits for an import's exit status, and returns its results by store.
func (c *command) ends(status int) map[string]storeimport.Result {
	c.t.Helper()
	if _ = c.Wait(); c.ProcessState.ExitCode() != status {
		c.t.Fatalf("%v, want status %d\n%s", c.ProcessState, status, c.printed("stdout"))
	}
	var out struct{ Stores []storeimport.Result }
	if err := json.Unmarshal([]byte(c.printed("stdout")), &out); err != nil {
		c.t.Fatal(err)
	}
	results := map[string]storeimport.Result{}
	for _, r := range out.Stores {
		results[r.ID] = r
	}
	return results
}

func (c *command) signal(s syscall.Signal) *command {
	if err := c.Process.Signal(s); err != nil {
		c.t.Fatal(err)
	}
	return c
}

func (s server) startImport(t *testing.T, source server, args ...string) *command {
	env := []string{"FGA_API_URL=" + s.url, "FGA_API_TOKEN=" + s.token, "FGA_SOURCE_TOKEN=" + source.token}
	return startCommand(t, env, append([]string{"store", "import", "--json", "--from", source.url}, args...)...)
}

// serveBinary runs the built server. crash kills it, calls meanwhile, and starts it again.
func serveBinary(t *testing.T, config string) (_ server, crash func(meanwhile func())) {
	addresses := testkit.FreeAddresses(t, 2)
	s := server{url: "http://" + addresses[1], token: strings.Repeat("admin-token-", 4)}
	file := testkit.WriteFile(t, t.TempDir(), "toolgate.yaml", fmt.Sprintf("listen: %s\nadmin_listen: %s\n%s", addresses[0], addresses[1], config))
	start := func() *command {
		c := startCommand(t, []string{"TOOLGATE_ADMIN_TOKEN=" + s.token}, "serve", "--config", file)
		testkit.Eventually(t, "toolgate is healthy", func() bool {
			status, _, _ := s.send(t.Context(), http.MethodGet, "/healthz", nil)
			return status == http.StatusOK
		})
		return c
	}
	running := start()
	return s, func(meanwhile func()) { running.kill(); meanwhile(); running = start() }
}

func startOpenFGAOnPostgres(t *testing.T) (server, *sql.DB) {
	database := need.Postgres(t)
	flags := []string{"--datastore-engine=postgres", "--datastore-uri=" + database}
	if out, err := exec.Command(Tool(t, "openfga"), append([]string{"migrate"}, flags...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	db := must(sql.Open("pgx", database))(t)
	t.Cleanup(func() { db.Close() })
	flags = append(flags, "--datastore-max-open-conns=12", "--authn-method=preshared", "--authn-preshared-keys=sesame")
	return server{url: StartOpenFGA(t, unhurried(flags...)...), token: "sesame"}, db
}

// churn has several writers add and delete tuples until stop, which returns how many writes were taken. Some fight over the same few tuples.
func churn(t *testing.T, source server, store string, size int) (stop func() int64) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	var writers sync.WaitGroup
	var taken atomic.Int64
	api := source.api(t, store)
	for writer := range uint64(6) {
		writers.Go(func() {
			for random := rand.New(rand.NewPCG(writer, 0)); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				i := random.IntN(size)
				loaded := tuples.New(fmt.Sprint("user:u", i%1000), "viewer", fmt.Sprint("doc:", i))
				list := []tuples.Tuple{loaded, tuples.New(loaded.User, "blocked", loaded.Object)}
				if random.IntN(3) == 0 {
					list = []tuples.Tuple{tuples.New(fmt.Sprint("user:u", random.IntN(3)), "member", "team:hot")}
				}
				in := writing(list...)
				if in.Writes.OnDuplicate = "ignore"; random.IntN(2) == 0 {
					in = deleting(list...)
					in.Deletes.OnMissing = "ignore"
				}
				if api.Write(t.Context(), in) == nil { // two writers may conflict
					taken.Add(1)
				}
			}
		})
	}
	stop = func() int64 { cancel(); writers.Wait(); return taken.Load() }
	t.Cleanup(func() { stop() })
	return stop
}

func TestAStoreMovesWhileItIsWrittenTo(t *testing.T) {
	t.Parallel()
	size, asked := 8000, 50
	if os.Getenv("TOOLGATE_TEST_LONG") != "" {
		size, asked = 200_000, 1000
	}
	source, db := startOpenFGAOnPostgres(t)
	store := source.newStore(t, nil)
	var models []string
	for i, lines := range movedModels {
		models = append(models, must(source.api(t, store).WriteModel(t.Context(), movedModel(t, lines)))(t))
		limited := tuples.New("user:gail", "viewer", fmt.Sprint("doc:", i))
		if limited.Condition = (&tuples.Condition{Name: "under", Context: tuples.Context{"limit": 2 * i}}); i == 0 {
			source.mustWrite(t, store, writing(tuples.New("user:old", "legacy", "doc:1"), tuples.New("team:hot#member", "viewer", "doc:1")))
		}
		source.mustWrite(t, store, writing(limited))
	}
	assertions := `{"assertions": [{"tuple_key": {"user": "user:gail", "relation": "viewer", "object": "doc:1"}, "expectation": true, "context": {"size": 1}}]}`
	if err := source.api(t, store).WriteAssertions(t.Context(), models[0], []byte(assertions)); err != nil {
		t.Fatal(err)
	}
	// These are not in the changelog, and no model admits the last of each thousand.
	must(db.Exec(`INSERT INTO tuple (store, object_type, object_id, relation, _user, user_type, ulid, inserted_at)
		SELECT $1, 'doc', i, CASE WHEN i % 1000 = 999 THEN 'haunts' ELSE 'viewer' END, 'user:u' || i % 1000, 'user', '01H' || lpad(i::text, 23, '0'), now()
		FROM generate_series(0, $2 - 1) i`, store, size))(t)
	must(db.Exec("ANALYZE tuple"))(t)
	target, crash := serveBinary(t, "")
	proxy := newFaultProxy(t, source.url)
	proxy.token = source.token
	stop := churn(t, source, store, size)

	// The first run is killed part of the way through.
	var reads atomic.Int64
	proxy.on(func(r *http.Request) error {
		if strings.HasSuffix(r.URL.Path, "/read") && reads.Add(1) > 75 {
			return errDown
		}
		return nil
	})
	first := target.startImport(t, proxy.server, "--follow")
	first.says("trying again", 1)
	first.kill()
	if status, body, _ := target.send(t.Context(), http.MethodPost, "/stores/"+store+"/read", nil); status != http.StatusServiceUnavailable {
		t.Fatalf("a half-copied store answered %d %s", status, body)
	}

	began := time.Now()
	second := target.startImport(t, source, "--follow")
	second.says("resuming", 1)
	second.says("caught up", 1)
	t.Logf("caught up after %v", time.Since(began))
	crash(func() { second.says("trying again", 1) }) // a quick restart could fall between two of its requests
	second.says("caught up", 2)
	second.says("s behind", 1)
	t.Logf("%d writes meanwhile", stop())
	// The changelog alone brings the two together, whatever order the writers committed in.
	testkit.Eventually(t, "the follower has every change", func() bool { return len(tupleDifference(t, source, target, store)) == 0 })
	must(db.Exec("DELETE FROM tuple WHERE _user = 'user:u7'"))(t)
	began = time.Now()
	result := second.signal(syscall.SIGINT).ends(0)[store]
	t.Logf("ended after %v with %+v, in at most %d KiB", time.Since(began), result, second.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	if result.Status != storeimport.Imported || result.Models != 3 || result.Changes == 0 || result.Checks < 100 {
		t.Errorf("got %+v", result)
	}
	sameStore(t, source, target, store, models...)
	for _, id := range append(models, "") {
		there, here := askAsClient(t, source, store, id, size, asked), askAsClient(t, target, store, id, size, asked)
		if !slices.Equal(there, here) || !slices.Contains(here, "true") || !slices.Contains(here, "false") {
			t.Errorf("under model %q, the source answers\n%v\nand toolgate\n%v", id, there, here)
		}
	}
}

// askAsClient returns what OpenFGA's own SDK is told, which knows nothing of the server but its address.
func askAsClient(t *testing.T, s server, store, modelID string, size, count int) (answers []string) {
	client := must(sdk.NewSdkClient(&sdk.ClientConfiguration{
		ApiUrl: s.url, StoreId: store, AuthorizationModelId: modelID,
		Credentials: &credentials.Credentials{Method: credentials.CredentialsMethodApiToken, Config: &credentials.Config{ApiToken: s.token}},
	}))(t)
	facts := &map[string]any{"size": 1}
	ask := func(user string, doc int) {
		question := sdk.ClientCheckRequest{User: user, Relation: "can_read", Object: fmt.Sprint("doc:", doc), Context: facts}
		answers = append(answers, fmt.Sprint(must(client.Check(t.Context()).Body(question).Execute())(t).GetAllowed()))
	}
	for _, user := range []string{"user:old", "user:gail", "user:u0", "user:u1", "user:u7"} {
		ask(user, 0)
		ask(user, 1)
		list := sdk.ClientListObjectsRequest{User: user, Relation: "can_read", Type: "doc", Context: facts}
		answers = append(answers, fmt.Sprint(slices.Sorted(slices.Values(must(client.ListObjects(t.Context()).Body(list).Execute())(t).Objects))))
	}
	for random := rand.New(rand.NewPCG(1, 1)); count > 0; count-- {
		doc := random.IntN(size)
		ask(fmt.Sprint("user:u", (doc+random.IntN(4)/3)%1000), doc)
	}
	return answers
}

func TestAFollowerSeesModelsAndStoresComeAndGo(t *testing.T) {
	t.Parallel()
	source, target := server{url: StartOpenFGA(t)}, startToolgateOn(t, "database: "+need.Postgres(t))
	anne := tuples.New("user:anne", "viewer", "doc:1")
	newStore := func() string {
		store := source.newStore(t, movedModel(t, movedModels[0]))
		source.mustWrite(t, store, writing(anne))
		return store
	}
	kept, gone, written := newStore(), newStore(), newStore()
	follower := target.startImport(t, source, "--follow")
	follower.says("caught up", 3)

	late, empty := newStore(), source.newStore(t, nil)
	newest := must(source.api(t, kept).WriteModel(t.Context(), movedModel(t, movedModels[2])))(t)
	assertions := `{"assertions": [{"tuple_key": {"user": "user:anne", "relation": "viewer", "object": "doc:1"}, "expectation": true}]}`
	_, _, err := source.send(t.Context(), http.MethodDelete, "/stores/"+gone, nil)
	if err := errors.Join(err, source.api(t, kept).WriteAssertions(t.Context(), newest, []byte(assertions))); err != nil {
		t.Fatal(err)
	}
	target.mustWrite(t, written, deleting(anne))
	follower.says("caught up", 5)
	follower.says("deleted at the source", 1)
	follower.says("wrote to store "+written, 1)
	testkit.Eventually(t, "the assertions arrive", func() bool {
		return strings.Contains(fmt.Sprint(target.get(t, "/stores/"+kept+"/assertions/"+newest)), "user:anne")
	})

	results := follower.signal(syscall.SIGTERM).ends(2)
	for store, want := range map[string]storeimport.Status{kept: "imported", late: "imported", empty: "imported", gone: "deleted_at_source", written: "refused"} {
		if results[store].Status != want {
			t.Errorf("got %+v, want %s", results[store], want)
		}
	}
	sameStore(t, source, target, kept, newest)
	sameStore(t, source, target, late)
	if r := target.startImport(t, source, written).ends(2)[written]; len(tupleDifference(t, source, target, written)) != 1 {
		t.Errorf("a rerun undid a revocation: %+v", r)
	}
	if !strings.Contains(fmt.Sprint(target.get(t, "/stores")), gone) {
		t.Error("the store that the source deleted is gone here too")
	}
	if r := target.startImport(t, source).ends(2)[gone]; r.Status != storeimport.DeletedAtSource {
		t.Errorf("a rerun says %+v of the store that the source deleted", r)
	}
	target.startImport(t, source, gone).ends(1)
	list := startCommand(t, []string{"FGA_API_URL=" + target.url, "FGA_API_TOKEN=" + target.token}, "store", "list")
	if err := list.Wait(); err != nil || strings.Count(list.printed("stdout"), "a copy from "+source.url) != 4 || !strings.Contains(list.printed("stdout"), "since written to here") {
		t.Errorf("store list: %v\n%s", err, list.printed("stdout"))
	}
}

func TestAnImportSeesPastTheChangelogsHorizon(t *testing.T) {
	t.Parallel()
	source, target := server{url: StartOpenFGA(t, "--changelog-horizon-offset=10")}, startToolgate(t)
	store := source.newStore(t, movedModel(t, movedModels[2]))
	anne := tuples.New("user:anne", "viewer", "doc:1")
	source.mustWrite(t, store, writing(anne))
	follower := target.startImport(t, source, "--follow", store)
	follower.says("caught up", 1)
	source.mustWrite(t, store, deleting(anne))
	source.mustWrite(t, store, writing(tuples.New("user:bob", "blocked", "doc:1")))
	follower.signal(syscall.SIGINT).ends(0)
	sameStore(t, source, target, store)
}

func TestAnImportLeavesAClustersGateAlone(t *testing.T) {
	t.Parallel()
	source := server{url: StartOpenFGA(t, "--authn-method=preshared", "--authn-preshared-keys=sesame"), token: "sesame"}
	gates, other := source.newStore(t, nil), source.newStore(t, movedModel(t, movedModels[0]))
	target := startToolgateOn(t, fmt.Sprintf("openfga: {url: %q, store_id: %q, token: sesame}", source.url, gates))
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, secret, _ := r.BasicAuth(); secret+r.FormValue("client_secret") == "hush" {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token": "sesame", "token_type": "Bearer", "expires_in": 3600}`)
		}
	}))
	defer issuer.Close()
	results := startCommand(t, []string{
		"FGA_API_URL=" + target.url, "FGA_API_TOKEN=" + target.token,
		"FGA_SOURCE_CLIENT_ID=mover", "FGA_SOURCE_CLIENT_SECRET=hush", "FGA_SOURCE_TOKEN_ISSUER=" + issuer.URL,
	}, "store", "import", "--json", "--from", source.url).ends(2)
	if results[other].Status != storeimport.Imported || !strings.Contains(results[gates].Error, "the gate decides") {
		t.Errorf("got %+v", results)
	}
}
