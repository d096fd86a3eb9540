package front_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/tuples"
)

// Module compat compares AuthZEN's answers with OpenFGA's. Here is what toolgate itself promises.

const aliceIsInEng = `"subject":{"type":"user","id":"alice@example.com"},"action":{"name":"member"},"resource":{"type":"team","id":"eng"}`

func TestAuthZENFollowsTheGatesStore(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s storeAPI) {
		const grant, question = "user:alice@example.com member team:eng", `{` + aliceIsInEng + `}`
		s.Grant(grant)
		s.expect("POST access/v1/evaluation", question, 200, `{"decision":true}`)
		s.expect("POST access/v1/search/subject", question, 200, `{"results":[{"type":"user","id":"alice@example.com"}]}`)
		s.expect("POST access/v1/search/resource", question, 200, `{"results":[{"type":"team","id":"eng"}]}`)
		s.expect("POST access/v1/search/action", question, 200, `{"name":"member"}`)
		s.Revoke(grant)
		s.expect("POST access/v1/evaluation", question, 200, `{"decision":false}`)
		for _, search := range []string{"subject", "resource", "action"} {
			s.expect("POST access/v1/search/"+search, question, 200, `{"results":[]}`)
		}
	})
}

func TestAuthZENSearchesAreComplete(t *testing.T) {
	t.Parallel()
	s := storeAPI{Kit: servertest.Start(t, ""), t: t}
	s.id = firstULID.FindString(s.expect("POST /stores", `{"name":"wide"}`, 201))
	dsl, actions := "type doc\n relations\n  define can_00: [user]\n", `{"name":"can_00"}`
	for i := 1; i < 70; i++ {
		dsl, actions = dsl+fmt.Sprintf("  define can_%02d: can_00\n", i), actions+fmt.Sprintf(`,{"name":"can_%02d"}`, i)
	}
	s.expect("POST authorization-models", s.modelJSON(dsl), 201)
	s.expect("POST write", writesJSON(repeatJSON(2500, `{"user":"user:0","relation":"can_00","object":"doc:%[1]d"}`)), 200)
	s.expect("POST write", writesJSON(repeatJSON(2499, `{"user":"user:%[2]d","relation":"can_00","object":"doc:0"}`)), 200)
	const question = `{"subject":{"type":"user","id":"0"},"action":{"name":"can_69"},"resource":{"type":"doc","id":"0"},"page":{"limit":10}}`
	for _, search := range []string{"subject", "resource"} {
		if found := strings.Count(s.expect("POST access/v1/search/"+search, question, 200), `"id"`); found != 2500 {
			t.Errorf("search/%s found %d", search, found)
		}
	}
	s.expect("POST access/v1/search/action", question, 200, `{"results":[`+actions+`]}`)
}

func TestAuthZENEvaluationsSeeOneRevision(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	s, done := storeAPI{k, t, k.Store.ID()}, make(chan struct{})
	go func() {
		defer close(done)
		for range 40 {
			k.Grant("user:alice@example.com member team:eng")
			k.Revoke("user:alice@example.com member team:eng")
		}
	}()
	defer func() { <-done }()
	request := `{` + aliceIsInEng + `,"options":{"evaluations_semantic":"deny_on_first_deny"},"evaluations":[{}` + strings.Repeat(",{}", 999) + `]}`
	for {
		if answer := s.expect("POST access/v1/evaluations", request, 200); strings.Contains(answer, "true") && strings.Contains(answer, "false") {
			t.Fatal("a revocation fell between two evaluations of one request")
		}
		select {
		case <-done:
			return
		default:
		}
	}
}

func TestAuthZENDefaultsCountForEachEvaluation(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	s, large := storeAPI{k, t, k.Store.ID()}, `{`+strings.Trim(repeatJSON(20_000, `"name%[1]d":1`), "[]")+`}`
	const rest = `"action":{"name":"member"},"resource":{"type":"team","id":"eng"},"options":{"evaluations_semantic":"permit_on_first_permit"}`
	for _, defaults := range []string{
		`"subject":{"type":"user","id":"a","properties":` + large + `}`,
		`"subject":{"type":"user","id":"a","properties":{"a":1}},"context":` + large,
	} {
		request := func(count int) string {
			return `{` + defaults + `,` + rest + `,"evaluations":[{}` + strings.Repeat(",{}", count-1) + `]}`
		}
		s.expect("POST access/v1/evaluations", request(2), 200)
		s.expect("POST access/v1/evaluations", request(1000), 400, "send them in parts")
	}
}

func TestARequestsIDComesBackWithAnyAnswer(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	for status, c := range map[int]struct{ token, body string }{
		200: {k.AdminToken, `{` + aliceIsInEng + `}`}, 400: {k.AdminToken, `{`}, 401: {"", `{}`}, 403: {k.Key("user:alice"), `{}`},
	} {
		request, response := httptest.NewRequest(http.MethodPost, "/stores/"+k.Store.ID()+service.EvaluationPath, strings.NewReader(c.body)), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+c.token)
		request.Header.Set("X-Request-ID", "trace 7")
		if k.API.ServeHTTP(response, request); response.Code != status || response.Header().Get("X-Request-ID") != "trace 7" {
			t.Errorf("got %d with %v, want %d", response.Code, response.Header(), status)
		}
	}
}

func TestAuthZENDiscoveryBehindATLSProxy(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewUnstartedServer(nil)
	public := "https://" + proxy.Listener.Addr().String()
	k := servertest.Start(t, "admin_public_url: "+public+"/")
	admin, err := url.Parse(k.Admin)
	if err != nil {
		t.Fatal(err)
	}
	proxy.Config.Handler = httputil.NewSingleHostReverseProxy(admin)
	proxy.StartTLS()
	defer proxy.Close()
	key := k.Mint(&identity.Key{Principal: "agent:gateway", Role: identity.Checker, Store: k.Store.ID()})
	send := func(method, url, body string) []byte {
		request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		request.Host = "other.example"
		request.Header = http.Header{
			"Authorization": {"Bearer " + key}, "X-Forwarded-Host": {"other.example"}, "X-Forwarded-Proto": {"http"}, "Forwarded": {"host=other.example"},
		}
		response, err := proxy.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "application/json" {
			t.Fatalf("%s: %s %s %v", url, response.Status, answer, err)
		}
		return answer
	}
	var metadata map[string]string
	if err := json.Unmarshal(send(http.MethodGet, public+"/.well-known/authzen-configuration/"+k.Store.ID(), ""), &metadata); err != nil || len(metadata) != 6 {
		t.Fatal(metadata, err)
	}
	for name, url := range metadata {
		if !strings.HasPrefix(url, public+"/stores/"+k.Store.ID()) {
			t.Fatalf("%s is %s", name, url)
		}
		if strings.HasSuffix(name, "_endpoint") {
			send(http.MethodPost, url, `{`+aliceIsInEng+`}`)
		}
	}
}

// Only one spelling of a question is allowed, and no body is an internal error.
func FuzzAuthZEN(f *testing.F) {
	k := servertest.Start(f, "")
	k.Write(tuples.New("team:eng#member", "member", "team:all"), tuples.New("user:alice", "member", "team:all"))
	f.Add("user", "alice", "member", "team", "all", `"page":{"limit":"1e2"}`)
	f.Add("team", "eng#member", "member", "team", "all", `"options":{"evaluations_semantic":2}`)
	f.Add("team:eng#member", "", "member", "team", "all", `"evaluations":[{},null]`)
	f.Add("team", "all#member", "member", "team", "all", `"context":{"now":[]}`)
	f.Add("user", "*", "member", "team:all", "*", `"options":{"evaluations_semantic":"x"}`)
	f.Fuzz(func(t *testing.T, subjectType, subjectID, action, resourceType, resourceID, more string) {
		post := func(path, body string) string {
			request, response := httptest.NewRequest(http.MethodPost, "/stores/"+k.Store.ID()+path, strings.NewReader(body)), httptest.NewRecorder()
			request.Header.Set("Authorization", "Bearer "+k.AdminToken)
			if k.API.ServeHTTP(response, request); response.Code != http.StatusOK && response.Code != http.StatusBadRequest {
				t.Fatalf("%s %s: %d %s", path, body, response.Code, response.Body)
			}
			return response.Body.String()
		}
		question, err := json.Marshal(service.Evaluation{
			Subject: &service.Entity{Type: subjectType, ID: subjectID}, Action: &service.Action{Name: action}, Resource: &service.Entity{Type: resourceType, ID: resourceID},
		}, json.OmitZeroStructFields(true))
		if err != nil {
			return // a name is not UTF-8
		}
		granted := [...]string{subjectType, subjectID, action, resourceType, resourceID} == [...]string{"user", "alice", "member", "team", "all"}
		if answer := post(service.EvaluationPath, string(question)); (answer == `{"decision":true}`) != granted {
			t.Fatalf("%s: %s", question, answer)
		}
		for _, path := range []string{service.EvaluationsPath, service.SearchSubjectPath, service.SearchResourcePath, service.SearchActionPath} {
			post(path, "{"+more+","+string(question[1:]))
		}
	})
}
