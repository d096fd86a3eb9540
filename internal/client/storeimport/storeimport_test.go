package storeimport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

const (
	storeID = "01JABCDEFGHJKMNPQRSTVWXYZ0"
	modelID = "01JABCDEFGHJKMNPQRSTVWXYZ1"
	newerID = "01JABCDEFGHJKMNPQRSTVWXYZ2"
)

type object = map[string]any

// A scriptedSource is an OpenFGA of one store whose test says where each change goes in the changelog. compat has the tests with the real one.
type scriptedSource struct {
	mu     sync.Mutex
	stored map[tuples.Key]bool
	log    map[int]object
	models []jsontext.Value
	// forgotten is a continuation token of the changelog that it refuses once.
	forgotten string
	// before, if set, is called at each request, and may fail it with a status.
	before func(*http.Request) int
}

func key(user string) tuples.Key {
	return tuples.Key{User: "user:" + user, Relation: "viewer", Object: "doc:1"}
}

// commit makes one transaction of "+user" and "-user", each at its position in the changelog, or unlisted if that is negative.
func (s *scriptedSource) commit(changes map[int]string) {
	at := time.Now()
	for position, text := range changes {
		k, operation := key(text[1:]), "TUPLE_OPERATION_WRITE"
		if s.stored[k] = true; text[0] == '-' {
			operation = "TUPLE_OPERATION_DELETE"
			delete(s.stored, k)
		}
		if position >= 0 {
			s.log[position] = object{"tuple_key": k, "operation": operation, "timestamp": at}
		}
	}
}

func (s *scriptedSource) addModel() {
	s.models = slices.Insert(s.models, 0, jsontext.Value(strings.Replace(string(s.models[0]), modelID, newerID, 1)))
}

func numbered(first, count int, prefix string) map[int]string {
	changes := map[int]string{}
	for i := range count {
		changes[first+i] = prefix + strconv.Itoa(i)
	}
	return changes
}

func (s *scriptedSource) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.before != nil {
		if status := s.before(r); status != 0 {
			w.WriteHeader(status)
			return
		}
	}
	var in struct {
		Key   tuples.Key `json:"tuple_key"`
		Token string     `json:"continuation_token"`
	}
	_ = json.UnmarshalRead(r.Body, &in) // a GET has no body
	out, status := object{}, http.StatusOK
	switch path := strings.TrimPrefix(r.URL.Path, "/stores/"+storeID); path {
	case "":
		out = object{"id": storeID, "name": "scripted", "created_at": "2024-01-01T00:00:00Z"}
	case "/authorization-models":
		out["authorization_models"] = s.models
	case "/check":
		out["allowed"] = s.stored[in.Key]
	case "/read":
		keys := slices.SortedFunc(maps.Keys(s.stored), tuples.Key.Compare)
		keys = slices.DeleteFunc(keys, func(k tuples.Key) bool { return k.User <= in.Token || !tuples.Filter(in.Key).Matches(k) })
		if len(keys) > 5000 {
			keys, out["continuation_token"] = keys[:5000], keys[4999].User
		}
		page := []object{}
		for _, k := range keys {
			page = append(page, object{"key": k})
		}
		out["tuples"] = page
	case "/changes":
		if s.forgotten != "" && r.FormValue("continuation_token") == s.forgotten {
			s.forgotten, out["code"], status = "", "invalid_continuation_token", http.StatusBadRequest
			break
		}
		after, _ := strconv.Atoi(r.FormValue("continuation_token"))
		var page []object
		for position := after + 1; position < after+2000 && len(page) < 100; position++ {
			if change := s.log[position]; change != nil {
				page, out["continuation_token"] = append(page, change), strconv.Itoa(position)
			}
		}
		out["changes"] = page
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, out) // the importer may have hung up
}

// A move is a scripted source, and a real server to import it into.
type move struct {
	*scriptedSource
	t    *testing.T
	kit  *servertest.Kit
	from string
}

func newMove(t *testing.T) *move {
	t.Parallel()
	m, err := model.Parse("model\n  schema 1.1\ntype user\ntype doc\n  relations\n    define viewer: [user]\n")
	check(t, err)
	document, err := m.WithID(modelID).JSON()
	check(t, err)
	source := &scriptedSource{stored: map[tuples.Key]bool{}, log: map[int]object{}, models: []jsontext.Value{document}}
	server := httptest.NewServer(source)
	t.Cleanup(server.Close)
	return &move{scriptedSource: source, t: t, kit: servertest.Start(t, ""), from: server.URL}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (m *move) importer() *Importer {
	im, err := New(Options{Source: fgaclient.Address{URL: m.from, Token: "source-token"}, Target: m.kit.Client, Stores: []string{storeID}, Note: m.t.Logf})
	check(m.t, err)
	return im
}

// synced returns an import that has caught up, for the test to take further step by step.
func (m *move) synced() *store {
	s := m.importer().newStore(storeID)
	check(m.t, s.sync(m.t.Context()))
	return s
}

func (m *move) once() Result {
	ended, cancel := context.WithCancel(m.t.Context())
	cancel()
	results, err := m.importer().Run(m.t.Context(), ended)
	check(m.t, err)
	return results[0]
}

func (m *move) here() map[tuples.Key]bool {
	page, _, err := m.kit.Local.ImportedTuples(m.t.Context(), storeID, authz.Page{Size: 1 << 20})
	check(m.t, err)
	keys := map[tuples.Key]bool{}
	for _, t := range page {
		keys[t.Key] = true
	}
	return keys
}

func (m *move) same() {
	m.t.Helper()
	if here := m.here(); !maps.Equal(here, m.stored) {
		m.t.Fatalf("%d tuples here, and %d at the source: %.500v", len(here), len(m.stored), fmt.Sprint(here))
	}
}

func TestADeleteThatCommitsBehindTheTokenIsApplied(t *testing.T) {
	m := newMove(t)
	m.commit(map[int]string{-1: "+anne"})
	s := m.synced()
	m.commit(numbered(10, 250, "+u"))
	check(t, s.catchUp(t.Context()))
	m.commit(map[int]string{5: "-anne"})
	check(t, s.catchUp(t.Context()))
	m.same()
}

func TestChangesInTheWrongOrderAreLookedUp(t *testing.T) {
	m := newMove(t)
	m.commit(map[int]string{-1: "+bob"})
	s := m.synced()
	s.progress.Compared = time.Time{}
	m.commit(map[int]string{20: "+anne", 21: "-bob"})
	check(t, s.catchUp(t.Context()))
	m.commit(map[int]string{10: "-anne", 11: "+bob"})
	check(t, s.catchUp(t.Context()))
	m.same()
}

// Each transaction grants and blocks. They are interleaved in the changelog, and commit out of order between any two requests.
func TestNoHalfOfATransactionIsSeen(t *testing.T) {
	m := newMove(t)
	s, random := m.synced(), rand.New(rand.NewPCG(1, 2))
	const count = 300
	order := make([]int, count)
	for i := range order {
		order[i] = i
	}
	for group := range slices.Chunk(order, 30) {
		random.Shuffle(len(group), func(i, j int) { group[i], group[j] = group[j], group[i] })
	}
	m.before = func(*http.Request) int {
		for n := random.IntN(4); n > 0 && len(order) > 0; n-- {
			i := order[0]
			position := 1 + i/10*20 + i%10
			m.commit(map[int]string{position: fmt.Sprint("+grant", i), position + 10: fmt.Sprint("+block", i)})
			order = order[1:]
		}
		return 0
	}
	for here := m.here(); len(here) < 2*count; {
		s.progress.Compared = time.Time{}
		check(t, s.applyChanges(t.Context()))
		earlier := len(here)
		if here = m.here(); len(here) < earlier {
			t.Fatal("the store was rolled back")
		}
		for i := range count {
			if here[key(fmt.Sprint("grant", i))] != here[key(fmt.Sprint("block", i))] {
				t.Fatalf("half of transaction %d is here", i)
			}
		}
	}
}

func TestABacklogLongerThanTheWindow(t *testing.T) {
	m := newMove(t)
	s := m.synced()
	s.progress.Compared = time.Time{}
	long, sizes := "+"+strings.Repeat("x", 480), []int{8000, 1, 3000, 3000, 3000}
	position := 1
	for i, size := range sizes {
		m.commit(numbered(position, size, fmt.Sprint(long, i, "-")))
		position += size
	}
	check(t, s.catchUp(t.Context()))
	m.same()
	for _, r := range m.kit.Records(audit.Change) {
		if n := r.Change.Writes; r.Change.Source == "import" && n > 0 && n%1000 > 1 {
			t.Fatalf("a batch of %d splits a transaction", n)
		}
	}
}

func TestARerunRepairsWhatTheChangelogLacks(t *testing.T) {
	m := newMove(t)
	m.commit(map[int]string{1: "+anne", -1: "+bob"})
	m.once()
	m.commit(map[int]string{-1: "-anne", -2: "+carl"})
	m.once()
	m.same()
	// The write of anne is still in the window, and must not bring her back for a moment.
	before := len(m.kit.Records(audit.Change))
	if r := m.once(); r.Status != Imported || r.Tuples != 2 || r.Checks == 0 {
		t.Fatalf("got %+v", r)
	}
	for _, r := range m.kit.Records(audit.Change)[before:] {
		if r.Change.Writes+r.Change.Deletes > 0 {
			t.Errorf("a rerun changed %+v", r.Change)
		}
	}
}

func TestANewModelArrivesThoughTheSourceForgetsThePlaceInItsChangelog(t *testing.T) {
	m := newMove(t)
	s := m.synced()
	s.progress.Token = "1"
	m.commit(map[int]string{2: "+anne"})
	check(t, s.applyChanges(t.Context()))
	m.forgotten = "1"
	m.addModel()
	check(t, s.catchUp(t.Context()))
	check(t, s.followModels(t.Context()))
	graph, err := m.kit.Local.Graph(t.Context(), storeID, "", authz.Consistent)
	if check(t, err); graph.Model().ID != newerID || s.result.Models != 2 || m.forgotten != "" {
		t.Fatalf("the newest of %d models is %s", s.result.Models, graph.Model().ID)
	}
}

// A migration deletes a tuple, and then writes the model under which it would have granted more.
func TestAModelComesAfterTheChangesBeforeIt(t *testing.T) {
	for name, step := range map[string]func(*store, context.Context) error{"follow": (*store).followModels, "copy": (*store).copyModels, "compare": (*store).compare} {
		t.Run(name, func(t *testing.T) {
			m := newMove(t)
			m.commit(map[int]string{-1: "+anne"})
			s := m.synced()
			s.modelsDue = time.Now().Add(time.Hour)
			m.before = func(r *http.Request) int {
				if strings.HasSuffix(r.URL.Path, "/authorization-models") && len(m.models) == 1 {
					m.commit(map[int]string{1: "-anne"})
					m.addModel()
				}
				return 0
			}
			if check(t, step(s, t.Context())); s.result.Models != 2 {
				t.Fatal("the model has not arrived")
			}
			m.same()
		})
	}
}

func TestABrokenCopyIsClosedAndResumes(t *testing.T) {
	m := newMove(t)
	m.commit(numbered(-20_000, 16_000, "+u"))
	reads := 0
	m.before = func(r *http.Request) int {
		if r.Header.Get("Authorization") != "Bearer source-token" {
			t.Errorf("the source was sent %q", r.Header.Get("Authorization"))
		}
		if strings.HasSuffix(r.URL.Path, "/read") {
			if reads++; reads > 2 {
				for len(m.here()) == 0 {
					time.Sleep(time.Millisecond)
				}
				return http.StatusBadGateway
			}
		}
		return 0
	}
	if r := m.once(); r.Status != Failed || !strings.Contains(r.Error, "run this again") {
		t.Fatalf("got %+v", r)
	}
	err := m.kit.Client.Call(t.Context(), http.MethodPost, "/stores/"+storeID+"/check", object{"tuple_key": key("u0")}, nil)
	if failure, ok := errors.AsType[*client.Error](err); !ok || failure.Status != http.StatusServiceUnavailable || !strings.Contains(failure.Message, "still being imported") {
		t.Fatalf("a check of a half-copied store: %v", err)
	}
	s := m.importer().newStore(storeID)
	m.before = nil
	if check(t, s.open(t.Context())); s.progress.Cursor == "" {
		t.Error("the copy starts again")
	}
	if r := m.once(); r.Status != Imported {
		t.Fatalf("got %+v", r)
	}
	m.same()
	if strings.Contains(m.kit.AuditText()+m.kit.Logged(), "source-token") {
		t.Error("the source's token reached the server")
	}
}

func TestAnImportStopsWhenTheStoreIsNoLongerItsOwn(t *testing.T) {
	for want, interfere := range map[string]func(*move){
		"taken it over": func(m *move) { m.synced() },
		"deleted here": func(m *move) {
			check(m.t, m.kit.Client.Call(m.t.Context(), http.MethodDelete, "/stores/"+storeID, nil, nil))
		},
		"wrote to store": func(m *move) {
			deletes := fgaclient.Deletes{Keys: []tuples.Key{key("anne")}, OnMissing: "ignore"}
			check(m.t, m.kit.Client.Call(m.t.Context(), http.MethodPost, "/stores/"+storeID+"/write", fgaclient.WriteRequest{Deletes: deletes}, nil))
		},
	} {
		t.Run(want, func(t *testing.T) {
			m := newMove(t)
			s := m.synced()
			interfere(m)
			m.commit(map[int]string{1: "+anne"})
			if err := s.catchUp(t.Context()); err == nil {
				t.Fatal("it wrote a batch")
			}
			if s.run(t.Context(), t.Context()); s.result.Status != Refused || !strings.Contains(s.result.Error, want) {
				t.Fatalf("got %+v", s.result)
			}
		})
	}
}

func TestOnlyALastingDifferenceIsReported(t *testing.T) {
	m := newMove(t)
	m.commit(map[int]string{-1: "+anne", -2: "+bob"})
	s := m.synced()
	m.commit(map[int]string{1: "-anne", -1: "-bob"})
	check(t, s.compareChecks(t.Context()))
	if d := s.result.Differences; len(d) != 1 || d[0].Key != key("bob") || d[0].Model != modelID || d[0].Source != "denied" || d[0].Here != allowed {
		t.Fatalf("got %+v", d)
	}
}

func TestAFollowerNoticesARestore(t *testing.T) {
	m := newMove(t)
	m.commit(map[int]string{1: "+anne"})
	s := m.synced()
	var backup bytes.Buffer
	check(t, m.kit.Local.Backup(t.Context(), &backup))
	m.commit(map[int]string{2: "-anne"})
	check(t, s.catchUp(t.Context()))
	check(t, s.checkUnchanged(t.Context()))
	_, err := m.kit.Local.Restore(t.Context(), &backup, authz.Author{}, true)
	check(t, err)
	if err := s.checkUnchanged(t.Context()); !errors.Is(err, errStale) {
		t.Fatalf("got %v", err)
	}
	check(t, s.sync(t.Context()))
	m.same()
}

func TestTheLastPassSaysWhatStillDiffers(t *testing.T) {
	m := newMove(t)
	m.commit(map[int]string{1: "+anne"})
	m.addModel()
	if r := m.once(); r.Status != Imported {
		t.Fatalf("got %+v", r)
	}
	m.before = func(r *http.Request) int {
		if strings.HasSuffix(r.URL.Path, "/check") && m.log[2] == nil {
			m.commit(map[int]string{2: "+bob"})
		}
		return 0
	}
	if r := m.once(); r.Status != StillChanging {
		t.Errorf("during writes, got %+v", r)
	}
	m.models = m.models[1:]
	if r := m.once(); r.Status != Failed || !strings.Contains(r.Error, "no longer has model "+newerID) {
		t.Errorf("without a model, got %+v", r)
	}
}

func TestWhatCannotBeHeld(t *testing.T) {
	m := newMove(t)
	broken := jsontext.Value(`{"id": "01JABCDEFGHJKMNPQRSTVWXYZ2", "schema_version": "1.1", "type_definitions": [{"type": "doc", "relations": {"a": {"computedUserset": {"relation": "b"}}}}]}`)
	m.models = append(m.models, broken)
	m.stored[tuples.Key{User: "anne", Relation: "viewer", Object: "doc:1"}] = true
	if r := m.once(); r.Status != Imported || len(r.LeftOut) != 2 || r.Models != 1 {
		t.Fatalf("got %+v", r)
	}
	m.stored[key("a\x1b[2J")] = true
	if r := m.once(); r.Status != Failed || !strings.Contains(r.Error, `user:a\x1b[2J`) {
		t.Fatalf("got %+v", r)
	}
	slices.Reverse(m.models)
	if r := m.once(); r.Status != Failed || !strings.Contains(r.Error, "newest model") {
		t.Fatalf("got %+v", r)
	}
}

func TestBadBatchesAreRefused(t *testing.T) {
	m := newMove(t)
	const valid = `"from": "x", "run": "y", "created_at": "2024-01-01T00:00:00Z"`
	for _, c := range []struct{ store, body, want string }{
		{m.kit.Store.ID(), valid, "the gate decides"},
		{"00000000000000000000000000", valid, "not a store id"},
		{"7ZZZZZZZZZZZZZZZZZZZZZZZZZ", valid, "not a store id"},
		{storeID, `"from": "x", "run": "y"`, "created_at"},
		{storeID, valid + `, "writes": [{"user": "user:a b", "relation": "r", "object": "doc:1"}]`, "is not a user"},
		{storeID, valid + `, "models": {"ZZZZZZZZZZZZZZZZZZZZZZZZZZ": {}}`, "not a model id"},
		{storeID, valid + `, "models": {"` + modelID + `": 1}`, "malformed model"},
		{storeID, valid + `, "assertions": {"` + modelID + `": {}}`, "no such model"},
	} {
		err := m.kit.Client.Call(t.Context(), http.MethodPost, "/admin/imports/"+c.store, jsontext.Value("{"+c.body+"}"), nil)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.body, err, c.want)
		}
	}
	if _, err := m.kit.Local.StoreInfo(t.Context(), storeID); !errors.Is(err, authz.ErrNoStore) {
		t.Errorf("a refused batch made the store: %v", err)
	}
}

func TestAHashLogSpills(t *testing.T) {
	var log hashLog
	defer log.close()
	const count = 2*hashLogBytes/8 + 5
	for i := range uint64(count) {
		check(t, log.add(i))
	}
	var next uint64
	check(t, log.each(func(hash uint64) {
		if hash == next {
			next++
		}
	}))
	if next != count || len(log.recent) >= hashLogBytes {
		t.Errorf("read %d of %d in order, with %d bytes in memory", next, count, len(log.recent))
	}
}
