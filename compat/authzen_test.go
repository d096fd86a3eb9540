package compat

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/internal/randomgraph"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

func startAuthZEN(t *testing.T, flags ...string) server {
	return server{url: StartOpenFGA(t, unhurried(append(flags, "--experimentals=authzen")...)...)}
}

// withModelHeader puts a proxy before a server, which sends the query parameter "model" as the header that names one.
func withModelHeader(t *testing.T, s server) server {
	target, err := url.Parse(s.url)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if r.Out.URL.RawQuery = ""; r.In.URL.Query().Has("model") {
			r.Out.Header.Set(service.ModelHeader, r.In.URL.Query().Get("model"))
		}
	}})
	t.Cleanup(proxy.Close)
	s.url = proxy.URL
	return s
}

func parseModel(t *testing.T, dsl string) *model.Model {
	t.Helper()
	m, err := model.Parse(dsl)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func readTestdata(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestAuthZENRequestsAreAnsweredAsOpenFGADoes(t *testing.T) {
	t.Parallel()
	sameAuthZENAnswers(t, startToolgate(t), startAuthZEN(t), func(got, want, own string) bool { return got != want && got == own })
}

// Over gRPC, the codes are other ones and some members are missing, so a difference on purpose is held only to its success or failure.
func TestAuthZENRequestsAreAnsweredAsOpenFGADoesOverGRPC(t *testing.T) {
	t.Parallel()
	ours, theirs := overGRPC(t, startToolgateGRPC(t, "")), overGRPC(t, startOpenFGAGRPC(t, "--experimentals=authzen"))
	sameAuthZENAnswers(t, ours, theirs, func(got, want, own string) bool { return got == want || got[0] == own[0] })
}

// sameAuthZENAnswers sends both servers every request in testdata/authzen.txt. Where that gives toolgate's own answer, asMeant judges.
func sameAuthZENAnswers(t *testing.T, toolgate, openfga server, asMeant func(got, want, own string) bool) {
	ours, theirs := newSession(t, withModelHeader(t, toolgate)), newSession(t, withModelHeader(t, openfga))
	document, err := parseModel(t, readTestdata(t, "authzen.fga")).JSON()
	if err != nil {
		t.Fatal(err)
	}
	ours.known["MODEL_JSON"], theirs.known["MODEL_JSON"] = string(document), string(document)
	for i, line := range strings.Split(readTestdata(t, "authzen.txt"), "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		if name, value, sets := strings.Cut(line, " = "); sets {
			ours.known[name], theirs.known[name] = ours.expand(value), theirs.expand(value)
			continue
		}
		request, own, differs := strings.Cut(line, " => ")
		got, want := ours.run(request), theirs.run(request)
		if !differs && got != want || differs && !asMeant(got, want, ours.expand(own)) {
			t.Errorf("authzen.txt:%d: %.300s\ntoolgate: %.700s\n OpenFGA: %.700s", i+1, line, got, want)
		}
	}
}

func TestAuthZENDiscoveryAnswersAsOpenFGADoes(t *testing.T) {
	t.Parallel()
	const request, base = "GET /.well-known/authzen-configuration/$NOBODY", "https://authz.example.com/fga/"
	got := newSession(t, startToolgateOn(t, "admin_public_url: "+base)).run(request)
	want := newSession(t, startAuthZEN(t, "--authzen-base-url="+base)).run(request)
	// The specification leaves out a parameter that has no values.
	if want = strings.Replace(want, `"capabilities":[],`, "", 1); got != want {
		t.Errorf("toolgate: %s\n OpenFGA: %s", got, want)
	}
}

// An authzenCase is a random graph whose conditions read a property, or on some seeds the context.
type authzenCase struct {
	*randomgraph.Graph
	random *rand.Rand
	// owner is the part of a request whose property "level" the conditions read.
	owner string
}

func newAuthZENCase(t *testing.T, seed int) authzenCase {
	c := authzenCase{
		Graph:  randomgraph.New(uint64(seed), randomgraph.Options{Conditions: seed%4 > 0}),
		random: rand.New(rand.NewPCG(uint64(seed), 1)), owner: []string{"subject", "resource", "action"}[seed%3],
	}
	// The tool makes it a model that a gate can decide on.
	c.Model = parseModel(t, strings.NewReplacer("level", c.parameter(), "type agent\n", "type agent\n\ntype tool\n  relations\n    define can_use: [user]\n").Replace(c.DSL))
	for _, tuple := range c.Tuples {
		if tuple.Condition != nil && tuple.Condition.Context["level"] != nil {
			tuple.Condition.Context[c.parameter()] = tuple.Condition.Context["level"]
			delete(tuple.Condition.Context, "level")
		}
	}
	return c
}

func (c authzenCase) parameter() string { return c.owner + "_level" }

func (c authzenCase) pick(among []string) string { return among[c.random.IntN(len(among))] }

// evaluation gives every part a level of its own, and sometimes overrides the one that counts.
func (c authzenCase) evaluation() object {
	level := func() object { return object{"level": c.random.IntN(4)} }
	entity := func(name string) object {
		typ, id, _ := tuples.Split(name)
		return object{"type": typ, "id": id, "properties": level()}
	}
	e := object{
		"subject":  entity(c.pick(slices.Concat(c.Users, c.Users, []string{"user:*", c.pick(c.Objects)}))),
		"resource": entity(c.pick(c.Objects)),
		"action":   object{"name": c.pick([]string{"member", "owner", "editor", "viewer"}), "properties": level()},
	}
	if c.random.IntN(3) == 0 {
		e["context"] = object{c.parameter(): c.random.IntN(4)}
	}
	return e
}

// evaluations leaves some parts of each item to the defaults.
func (c authzenCase) evaluations(semantic string) object {
	items := make([]object, 50)
	for i := range items {
		items[i] = c.evaluation()
		delete(items[i], c.pick([]string{"subject", "resource", "action", "none"}))
	}
	request := c.evaluation()
	request["evaluations"], request["options"] = items, object{"evaluations_semantic": semantic}
	return request
}

// compare asks two servers that hold the case, each at the path of its store.
func (c authzenCase) compare(t *testing.T, ours, theirs server, ourStore, theirStore string) {
	ask := func(s server, store, endpoint string, request object) (answer object) {
		s.must(t, "/stores/"+store+"/access/v1/"+endpoint, request, &answer)
		blur("", answer)
		return answer
	}
	// OpenFGA's own evaluation vouches for each subject that toolgate names beside a wildcard, or as excluded from it.
	decides := func(request object, subject any) bool {
		named, asked := subject.(object), request["subject"].(object)
		return ask(theirs, theirStore, "evaluation", object{
			"subject": object{"type": named["type"], "id": named["id"], "properties": asked["properties"]},
			"action":  request["action"], "resource": request["resource"], "context": request["context"],
		})["decision"] == true
	}
	same := func(endpoint string, request object) {
		got, want := ask(ours, ourStore, endpoint, request), ask(theirs, theirStore, endpoint, request)
		if endpoint == "search/subject" && strings.Contains(text(want), `"*"`) {
			got["results"] = slices.DeleteFunc(got["results"].([]any), func(subject any) bool {
				return !strings.Contains(text(want), text(subject)) && decides(request, subject)
			})
			if more, ok := got["context"].(object); ok && !slices.ContainsFunc(more["excluded"].([]any), func(subject any) bool { return decides(request, subject) }) {
				delete(got, "context")
			}
		}
		if text(got) != text(want) {
			t.Errorf("%s %.2000s\ntoolgate: %s\n OpenFGA: %s", endpoint, text(request), text(got), text(want))
		}
	}
	for _, semantic := range []string{"execute_all", "execute_all", "deny_on_first_deny", "permit_on_first_permit"} {
		same("evaluations", c.evaluations(semantic))
	}
	for range 8 {
		request := c.evaluation()
		for _, endpoint := range []string{"evaluation", "search/subject", "search/resource"} {
			same(endpoint, request)
		}
		if c.owner == "action" { // a search for actions has no action to take a property from
			request["context"] = object{c.parameter(): c.random.IntN(4)}
		}
		same("search/action", request)
	}
}

func TestAuthZENOnRandomModelsAnswersAsOpenFGADoes(t *testing.T) {
	t.Parallel()
	ours, theirs, seeds := startToolgate(t), startAuthZEN(t), 24
	if os.Getenv("TOOLGATE_TEST_LONG") != "" {
		seeds = 300
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := newAuthZENCase(t, seed)
			c.compare(t, ours, theirs, ours.newStore(t, c.Model, c.Tuples...), theirs.newStore(t, c.Model, c.Tuples...))
		})
	}
}

// The cluster that the gate decides on has no AuthZEN, and cuts every list to one result.
func TestAuthZENOnAClusterAnswersAsOpenFGADoes(t *testing.T) {
	t.Parallel()
	cluster, theirs := server{url: StartOpenFGA(t, "--listObjects-max-results=1", "--listUsers-max-results=1")}, startAuthZEN(t)
	for seed := range 6 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := newAuthZENCase(t, seed)
			store := cluster.newStore(t, c.Model, c.Tuples...)
			ours := startToolgateOn(t, fmt.Sprintf("openfga: {url: %q, store_id: %q}", cluster.url, store))
			c.compare(t, ours, theirs, store, theirs.newStore(t, c.Model, c.Tuples...))
		})
	}
}

func TestAuthZENAllowsNothingWhileItsClusterIsDown(t *testing.T) {
	t.Parallel()
	cluster := server{url: StartOpenFGA(t)}
	store := cluster.newStore(t, parseModel(t, "model\n schema 1.1\ntype user\ntype tool\n relations\n  define can_use: [user]"), tuples.New("user:ann", "can_use", "tool:a/b"))
	target, err := url.Parse(cluster.url)
	if err != nil {
		t.Fatal(err)
	}
	var down atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	s := newSession(t, startToolgateOn(t, fmt.Sprintf("openfga: {url: %q, store_id: %q}", proxy.URL, store)))
	s.known["STORE"] = store
	const question = ` {"subject":{"type":"user","id":"ann"},"action":{"name":"can_use"},"resource":{"type":"tool","id":"a/b"},"evaluations":[{}]}`
	for _, endpoint := range []string{"evaluation", "evaluations", "search/subject", "search/resource", "search/action"} {
		down.Store(false)
		if got := s.run("POST access/v1/" + endpoint + question); !strings.HasPrefix(got, "200 ") || strings.Contains(got, "false") || strings.Contains(got, "[]") {
			t.Errorf("%s, while the cluster is up: %s", endpoint, got)
		}
		down.Store(true)
		got := s.run("POST access/v1/" + endpoint + question)
		if !strings.HasPrefix(got, "503 ") && got != `200 [{"evaluations":[{"context":{"error":{"message":"*","status":503}},"decision":false}]}]` {
			t.Errorf("%s, while the cluster is down: %s", endpoint, got)
		}
	}
}
