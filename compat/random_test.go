package compat

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/internal/randomgraph"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

type object = map[string]any

// must posts in, and decodes the answer into out unless that is nil.
func (s server) must(t *testing.T, path string, in, out any) {
	t.Helper()
	body, isRaw := in.([]byte)
	if !isRaw {
		body = []byte(text(in))
	}
	status, answer, err := s.send(t.Context(), http.MethodPost, path, body)
	if err == nil && out != nil {
		err = json.Unmarshal(answer, out, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil || status >= http.StatusMultipleChoices {
		t.Fatalf("%s%s %.300s: %d %s %v", s.url, path, body, status, answer, err)
	}
}

// newStore returns the id of a store with these tuples and, unless it is nil, this model.
func (s server) newStore(t *testing.T, m *model.Model, all ...tuples.Tuple) string {
	t.Helper()
	var store struct{ ID string }
	s.must(t, "/stores", object{"name": "test"}, &store)
	if m != nil {
		document, err := m.JSON()
		if err != nil {
			t.Fatal(err)
		}
		s.must(t, "/stores/"+store.ID+"/authorization-models", document, nil)
	}
	s.change(t, store.ID, "writes", all...)
	return store.ID
}

// change makes "writes" or "deletes".
func (s server) change(t *testing.T, store, kind string, all ...tuples.Tuple) {
	t.Helper()
	for some := range slices.Chunk(all, 100) {
		s.must(t, "/stores/"+store+"/write", object{kind: object{"tuple_keys": some}}, nil)
	}
}

// answers asks a server a spread of questions about a graph, and returns each with its answer.
func (s server) answers(t *testing.T, g *randomgraph.Graph, seed int) map[string]string {
	store := "/stores/" + s.newStore(t, g.Model, g.Tuples...)
	answers := map[string]string{}
	ask := func(endpoint string, question object) {
		question["context"] = g.Context
		var answer object
		s.must(t, store+"/"+endpoint, question, &answer)
		answers[endpoint+" "+text(question)] = text(blur("", answer))
	}
	user, sites := g.Users[seed%len(g.Users)], g.Sites()
	for _, subject := range append(slices.Clone(g.Users), "user:*") {
		for some := range slices.Chunk(sites, 50) {
			checks := make([]object, len(some))
			for i, key := range some {
				key.User = subject
				id := strings.ReplaceAll(key.Object, ":", "-") + "-" + key.Relation
				checks[i] = object{"tuple_key": key, "context": g.Context, "correlation_id": id}
			}
			var batch struct{ Result map[string]object }
			s.must(t, store+"/batch-check", object{"checks": checks}, &batch)
			for id, result := range batch.Result {
				answers["check "+subject+" "+id] = text(result)
			}
		}
	}
	for _, r := range g.Model.Relations {
		ask("list-objects", object{"user": user, "relation": r.Name, "type": r.Type.Name})
		id := fmt.Sprint(seed % 3)
		ask("list-users", object{"object": object{"type": r.Type.Name, "id": id}, "relation": r.Name, "user_filters": []object{{"type": "user"}}})
		ask("expand", object{"tuple_key": object{"relation": r.Name, "object": r.Type.Name + ":" + id}})
	}
	return answers
}

// sameUsers reports whether two answers to a list-users question differ only in users whom toolgate names beside a wildcard,
// and whom OpenFGA's own Check allows.
func sameUsers(ours, theirs map[string]string, question string) bool {
	var (
		q struct {
			Object   struct{ Type, ID string }
			Relation string
		}
		got, want struct{ Users []object }
	)
	body, isList := strings.CutPrefix(question, "list-users ")
	decode := func(text string, out any) error {
		return json.Unmarshal([]byte(text), out, json.MatchCaseInsensitiveNames(true))
	}
	if !isList || errors.Join(decode(body, &q), decode(ours[question], &got), decode(theirs[question], &want)) != nil {
		return false
	}
	got.Users = slices.DeleteFunc(got.Users, func(user object) bool {
		named, _ := user["object"].(object)
		check := fmt.Sprintf("check user:%v %s-%s-%s", named["id"], q.Object.Type, q.Object.ID, q.Relation)
		return !strings.Contains(theirs[question], text(user)) && theirs[check] == `{"allowed":true}`
	})
	return strings.Contains(theirs[question], "wildcard") && text(got) == text(want)
}

func TestRandomModelsAnswerAsOpenFGADoes(t *testing.T) {
	t.Parallel()
	ours, theirs := startToolgate(t), server{url: StartOpenFGA(t, unhurried()...)}
	for seed := range 60 {
		g := randomgraph.New(uint64(seed), randomgraph.Options{Conditions: seed%2 == 1})
		got, want := ours.answers(t, g, seed), theirs.answers(t, g, seed)
		for question := range want {
			if got[question] != want[question] && !sameUsers(got, want, question) {
				t.Errorf("seed %d: %s\ntoolgate: %s\n OpenFGA: %s", seed, question, got[question], want[question])
			}
		}
	}
}

// The copies that a remote graph makes must hold all that bears on a question, cycles included.
func TestRemoteGraphAnswersAsMemoryDoes(t *testing.T) {
	t.Parallel()
	openfga := server{url: StartOpenFGA(t, "--listObjects-max-results=1", "--listUsers-max-results=1")}
	for seed := range 24 {
		g := randomgraph.New(uint64(seed), randomgraph.Options{Cycles: seed%3 > 0, Conditions: seed%2 == 1})
		g.Tuples = slices.DeleteFunc(g.Tuples, func(t tuples.Tuple) bool { return g.Model.Writable(t) != nil })
		client, err := fgaclient.New(fgaclient.Address{URL: openfga.url, StoreID: openfga.newStore(t, g.Model, g.Tuples...)}, http.DefaultClient, false)
		if err != nil {
			t.Fatal(err)
		}
		newest, err := client.Model(t.Context(), "")
		if err != nil {
			t.Fatal(err)
		}
		remote, memory := client.Graph(newest), graph.InMemory(new(engine.Graph).Apply(g.Tuples, nil).View(g.Model))
		for layer := range 3 {
			compareGraphs(t, fmt.Sprintf("seed %d with %d overlays", seed, layer), g, remote, memory, layer > 0)
			overlay := engine.Overlay{Add: g.More(5)}
			for _, t := range append(g.More(2), g.Tuples[min(layer, len(g.Tuples)):min(layer+1, len(g.Tuples))]...) {
				overlay.Remove = append(overlay.Remove, t.Key)
			}
			remote, _ = remote.With(t.Context(), overlay)
			memory, _ = memory.With(t.Context(), overlay)
		}
	}
}

func compareGraphs(t *testing.T, name string, g *randomgraph.Graph, remote, memory authz.Graph, checks bool) {
	t.Helper()
	ctx, facts := t.Context(), engine.Facts{Context: g.Context, Tuples: g.More(2)}
	compare := func(q engine.Query, ask func(authz.Graph) (any, error)) {
		got, gotErr := ask(remote)
		want, wantErr := ask(memory)
		if gotErr != nil || wantErr != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s: %v\nremote: %v, %v\nmemory: %v, %v", name, q, got, gotErr, want, wantErr)
		}
	}
	sorted := func(names []string) []string { return slices.Sorted(slices.Values(names)) }
	subjects := g.Subjects()
	for i, site := range g.Sites() {
		user := subjects[i*7%len(subjects)]
		if i%2 == 0 {
			user = g.Users[i/2%len(g.Users)]
		}
		typ, _, _ := tuples.Split(site.Object)
		q := engine.Query{User: user, Relation: site.Relation, Object: site.Object, Facts: facts}
		if checks { // without an overlay, the answer is OpenFGA's own
			compare(q, func(g authz.Graph) (any, error) { return g.Check(ctx, q) })
		}
		compare(q, func(g authz.Graph) (any, error) {
			tree, err := g.Expand(ctx, q)
			return sortedTree(tree), err
		})
		compare(q, func(g authz.Graph) (any, error) {
			objects, err := g.ListObjects(ctx, engine.Query{User: user, Relation: site.Relation, Object: typ, Facts: facts})
			return sorted(objects.IDs), err
		})
		compare(q, func(g authz.Graph) (any, error) {
			kind := []string{"user", "agent", "team#member"}[i%3]
			users, err := g.ListUsers(ctx, engine.Query{User: kind, Relation: site.Relation, Object: site.Object, Facts: facts})
			return [][]string{sorted(users.IDs), sorted(users.Excluded)}, err
		})
		compare(q, func(g authz.Graph) (any, error) {
			found, err := g.Read(ctx, []tuples.Filter{{User: user}, {Object: site.Object}, {User: "user:", Object: typ + ":"}, {Relation: site.Relation}}[i%4])
			tuples.Sort(found)
			return text(append([]tuples.Tuple{}, found...)), err
		})
	}
}

func sortedTree(tree engine.Tree) string {
	parts := slices.Sorted(slices.Values(tree.Users))
	for _, child := range tree.Children {
		parts = append(parts, sortedTree(child))
	}
	return fmt.Sprint(tree.Op, tree.Tupleset, parts)
}
