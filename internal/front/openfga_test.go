package front_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/model"
)

// Module compat compares these endpoints with OpenFGA's own, request by request. Here is what toolgate itself promises.

// A storeAPI sends requests about one store.
type storeAPI struct {
	*servertest.Kit
	t  *testing.T
	id string
}

// onBothDatabases runs a test on the gate's store, in a new database of each kind.
func onBothDatabases(t *testing.T, test func(*testing.T, storeAPI)) {
	t.Parallel()
	for name, config := range map[string]func(*testing.T) string{
		"sqlite":   func(*testing.T) string { return "" },
		"postgres": func(t *testing.T) string { return "database: " + need.Postgres(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kit := servertest.Start(t, config(t))
			test(t, storeAPI{kit, t, kit.Store.ID()})
		})
	}
}

// expect sends "METHOD PATH", where a relative path is below the store. It returns the answer, which must hold each text.
func (s storeAPI) expect(route, body string, status int, texts ...string) string {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/stores/" + s.id + "/" + path
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.Admin+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+s.AdminToken)
	response, err := s.Client.HTTP.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		s.t.Fatalf("%s %.200s: got %d %.300s %v, want %d", route, body, response.StatusCode, answer, err, status)
	}
	for _, text := range texts {
		if !strings.Contains(string(answer), text) {
			s.t.Fatalf("%s %.200s: %.500s lacks %s", route, body, answer, text)
		}
	}
	return string(answer)
}

func (s storeAPI) checks(want bool, line, fields string) {
	s.t.Helper()
	s.expect("POST check", `{"tuple_key":`+tupleJSON(line)+fields+`}`, 200, fmt.Sprint(`"allowed":`, want))
}

func (s storeAPI) modelJSON(dsl string) string {
	s.t.Helper()
	m, err := model.Parse("model\n schema 1.1\ntype user\n" + dsl)
	if err != nil {
		s.t.Fatal(err)
	}
	document, err := m.Document()
	if err != nil {
		s.t.Fatal(err)
	}
	return string(document)
}

func tupleJSON(line string) string {
	words := strings.Fields(line)
	return fmt.Sprintf(`{"user":%q,"relation":%q,"object":%q}`, words[0], words[1], words[2])
}

// repeatJSON returns a list of count items, with the index as %[1]d and the next as %[2]d.
func repeatJSON(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i, i+1)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func writesJSON(list string) string { return `{"writes":{"tuple_keys":` + list + `}}` }

var firstULID = regexp.MustCompile(`[0-9A-Z]{26}`)

func TestEachModelOfAStoreStaysQueryable(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, gate storeAPI) {
		const alice = "user:alice viewer doc:a"
		s := storeAPI{gate.Kit, t, firstULID.FindString(gate.expect("POST /stores", `{"name":"docs"}`, 201))}
		s.expect("POST check", `{"tuple_key":`+tupleJSON(alice)+`}`, 400, "latest_authorization_model_not_found")
		old := firstULID.FindString(s.expect("POST authorization-models", s.modelJSON("type doc\n relations\n  define viewer: [user]"), 201))
		s.expect("POST write", writesJSON("["+tupleJSON(alice)+"]"), 200)
		s.expect("PUT assertions/"+old, `{"assertions":[{"tuple_key":`+tupleJSON(alice)+`,"expectation":true}]}`, 204)
		s.expect("POST authorization-models", s.modelJSON("type doc\n relations\n  define viewer: [user:*]"), 201)

		s.Restart()
		s.checks(false, alice, "")
		s.checks(true, alice, `,"authorizationModelId":"`+old+`"`)
		s.checks(false, "user:Alice viewer doc:a", `,"authorization_model_id":"`+old+`"`)
		s.expect("GET assertions/"+old, "", 200, "user:alice")
		s.expect("GET authorization-models", "", 200, old)
		s.expect("GET changes", "", 200, "user:alice", "TUPLE_OPERATION_WRITE")
		gate.expect("POST read", "", 200, `"tuples":[]`)
		s.expect("DELETE /stores/"+s.id, "", 204)
		s.expect("GET /stores/"+s.id, "", 404, "store_id_not_found")
	})
}

func TestAWriteIsWholeOrNothing(t *testing.T) {
	onBothDatabases(t, func(_ *testing.T, s storeAPI) {
		a, b := tupleJSON("user:a member team:t"), tupleJSON("user:b member team:t")
		s.expect("POST write", writesJSON("["+a+"]"), 200)
		s.expect("POST write", writesJSON("["+b+","+a+"]"), 400, "write_failed_due_to_invalid_input")
		s.expect("POST write", writesJSON("["+b+","+tupleJSON("user:a founder team:t")+"]"), 400, "validation_error")
		s.expect("POST write", `{"deletes":{"tuple_keys":[`+a+","+b+`]}}`, 400, "write_failed_due_to_invalid_input")
		s.checks(true, "user:a member team:t", "")
		s.checks(false, "user:b member team:t", "")
		s.expect("POST write", `{"deletes":{"on_missing":"ignore","tuple_keys":[`+a+","+b+`]}}`, 200)
		s.checks(false, "user:a member team:t", "")
	})
}

func TestATimedGrantIsReplacedInOneWrite(t *testing.T) {
	onBothDatabases(t, func(_ *testing.T, s storeAPI) {
		until := func(year, onDuplicate string) string {
			return `{"writes":{"on_duplicate":"` + onDuplicate + `","tuple_keys":[{"user":"user:a","relation":"member","object":"team:t",
				"condition":{"name":"until","context":{"expires":"` + year + `-01-01T00:00:00Z"}}}]}}`
		}
		const in2031 = `,"context":{"now":"2031-01-01T00:00:00Z"}`
		s.expect("POST write", until("2030", "error"), 200)
		s.expect("POST write", until("2032", "ignore"), 409)
		s.checks(false, "user:a member team:t", in2031)
		s.expect("POST write", until("2032", "replace"), 200)
		s.checks(true, "user:a member team:t", in2031)
		s.expect("POST check", `{"tuple_key":`+tupleJSON("user:a member team:t")+`}`, 400, "now")
	})
}

func TestAChainOf10000TeamsIsWrittenAtOnceAndListedWhole(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s storeAPI) {
		link := tupleJSON("team:%[1]d#member member team:%[2]d")
		s.expect("POST write", writesJSON(repeatJSON(10_001, link)), 400, "exceeded_entity_limit", "10000")
		s.expect("POST write", writesJSON(repeatJSON(10_000, link)), 200)
		s.Grant("user:a member team:0")
		s.checks(true, "user:a member team:10000", "")
		for _, route := range []string{"POST list-objects", "POST streamed-list-objects"} {
			if count := strings.Count(s.expect(route, `{"user":"user:a","relation":"member","type":"team"}`, 200), `"team:`); count != 10_001 {
				t.Errorf("%s gave %d teams", route, count)
			}
		}
		s.expect("POST list-users", `{"object":{"type":"team","id":"10000"},"relation":"member","user_filters":[{"type":"user"}]}`, 200, `"id":"a"`)
		s.expect("POST expand", `{"tuple_key":{"object":"team:1","relation":"member"}}`, 200, `["team:0#member"]`)
		s.expect("POST read", `{"tuple_key":{"user":"team:9999#member"}}`, 200, "team:10000")
	})
}

func TestFieldsMayBeInCamelCaseButNotInBoth(t *testing.T) {
	t.Parallel()
	kit := servertest.Start(t, "")
	s, key := storeAPI{kit, t, kit.Store.ID()}, tupleJSON("user:a member team:t")
	s.expect("POST check", `{"tupleKey":`+key+`,"contextualTuples":{"tupleKeys":[`+key+`]}}`, 200, `"allowed":true`)
	s.expect("POST check", `{"tupleKey":`+key+`,"tuple_key":`+key+`}`, 400, "duplicate")
	s.expect("GET authorization-models?pageSize=101", "", 400, "page_size_invalid")
}

func TestTheGatesStoreIsGuarded(t *testing.T) {
	onBothDatabases(t, func(_ *testing.T, s storeAPI) {
		s.Grant("user:a blocked server:fs")
		voiding := s.modelJSON("type tool\n relations\n  define can_use: [user]")
		s.expect("DELETE /stores/"+s.id, "", 400, "gate")
		s.expect("POST write", writesJSON("["+tupleJSON("user:a blocked resource:fs//hr/")+"]"), 400, "resource:fs/hr")
		s.expect("POST authorization-models", s.modelJSON(""), 400, "can_use")
		s.expect("POST authorization-models", voiding, 400, "invalid_authorization_model")
		s.expect("POST /admin/models", `{"model":`+voiding+`}`, 400, service.CodeVoids, "user:a blocked server:fs")
		s.expect("POST /admin/models", `{"force":true,"model":`+voiding+`}`, 201)
	})
}

func TestApplyRefusesWhatCouldBeASlip(t *testing.T) {
	onBothDatabases(t, func(_ *testing.T, s storeAPI) {
		const apply, block = "POST /admin/tuples/apply", "user:a blocked server:fs"
		s.expect(apply, `{"source":"git","tuples":[`+tupleJSON(block)+`]}`, 200, `"added":[{"user":"user:a"`)
		s.expect(apply, `{"source":"git"}`, 400, "allow_empty")
		s.expect(apply, `{"source":"git","allow_empty":true,"dry_rum":true}`, 400, "dry_rum")
		s.expect(apply, `{"source":"git","allow_empty":true,"dry_run":true}`, 200, `"removed":[{"user":"user:a"`)
		s.expect("POST /admin/restore?force=true", "no backup", 400, "not a toolgate backup")
		s.checks(true, block, "")
	})
}

func TestRequestsAtAndPastEachLimit(t *testing.T) {
	t.Parallel()
	kit := servertest.Start(t, "")
	s, question := storeAPI{kit, t, kit.Store.ID()}, `"tuple_key":`+tupleJSON("user:a member team:t")
	assertions := "PUT assertions/" + firstULID.FindString(s.expect("GET authorization-models", "", 200))
	padded := func(before string, size int, after string) string {
		return before + strings.Repeat("x", size-len(before)-len(after)) + after
	}
	for _, c := range []struct {
		route string
		most  int
		body  func(int) string
	}{
		{"POST check", 16 << 20, func(n int) string { return padded("{"+question+`,"padding":"`, n, `"}`) }},
		{"POST check", 100, func(n int) string {
			return "{" + question + `,"contextual_tuples":{"tuple_keys":` + repeatJSON(n, tupleJSON("user:%[1]d member team:t")) + "}}"
		}},
		{"POST batch-check", 50, func(n int) string {
			return `{"checks":` + repeatJSON(n, `{"correlation_id":"%[1]d",`+question+"}") + "}"
		}},
		{"POST read", 100, func(n int) string { return fmt.Sprintf(`{"page_size":%d}`, n) }},
		{"POST write", 512, func(n int) string { return writesJSON("[" + tupleJSON(padded("user:", n, "")+" member team:t") + "]") }},
		{"POST write", 256, func(n int) string { return writesJSON("[" + tupleJSON("user:a member "+padded("team:", n, "")) + "]") }},
		{"POST read", 50, func(n int) string { return `{"tuple_key":{"relation":"` + padded("", n, "") + `"}}` }},
		{"POST /admin/tuples/apply", 200, func(n int) string { return `{"allow_empty":true,"source":"` + padded("", n, "") + `"}` }},
	} {
		s.expect(c.route, c.body(c.most), 200)
		s.expect(c.route, c.body(c.most+1), 400)
	}
	s.expect(assertions, `{"assertions":`+repeatJSON(100, `{"context":{"n":%[1]d},`+question+"}")+"}", 204)
	s.expect(assertions, `{"assertions":`+repeatJSON(101, `{"context":{"n":%[1]d},`+question+"}")+"}", 400, "100")
	s.expect(assertions, `{"assertions":[{`+question+padded(`,"context":{"n":"`, 64_000, `"}}]}`), 400, "64000")
	s.expect("POST check", "{"+question+`,"context":{"n":`+strings.Repeat("[", 20_000)+strings.Repeat("]", 20_000)+"}}", 400, "depth")

	// An apply is refused by its declared length, unread.
	request := httptest.NewRequest(http.MethodPost, "/admin/tuples/apply", nil)
	request.ContentLength = 512<<20 + 1
	if response := serveDirectly(kit)(request); response.Code != 400 || !strings.Contains(response.Body.String(), "512 MiB") {
		t.Errorf("a huge apply: %d %s", response.Code, response.Body)
	}
}

// serveDirectly answers an admin's requests with no network between.
func serveDirectly(kit *servertest.Kit) func(*http.Request) *httptest.ResponseRecorder {
	return func(r *http.Request) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+kit.AdminToken)
		kit.API.ServeHTTP(response, r)
		return response
	}
}

// Whatever the body, the answer is a success or a refusal that has a code: never a server's error.
func FuzzOpenFGARequests(f *testing.F) {
	key := tupleJSON("user:a member team:t")
	timed := strings.Replace(key, "}", `,"condition":{"name":"until","context":{"expires":"2030-01-01T00:00:00Z"}}}`, 1)
	facts := `"context":{"now":"2029-01-01T00:00:00Z"},"consistency":"MINIMIZE_LATENCY"`
	requests := [][2]string{
		{"check", `{"tuple_key":` + key + `,"contextual_tuples":{"tuple_keys":[` + timed + `]},` + facts + `}`},
		{"batch-check", `{"checks":[{"correlation_id":"1","tuple_key":` + key + `}]}`},
		{"expand", `{"tuple_key":{"object":"tool:a/b","relation":"can_use"}}`},
		{"list-objects", `{"user":"team:t#member","relation":"can_use","type":"tool",` + facts + `}`},
		{"list-users", `{"object":{"type":"team","id":"t"},"relation":"member","user_filters":[{"type":"team","relation":"member"}],` + facts + `}`},
		{"read", `{"tuple_key":` + key + `,"page_size":"1","continuation_token":"YQ=="}`},
		{"write", `{"writes":{"on_duplicate":"replace","tuple_keys":[` + timed + `]}}`},
	}
	for i, request := range requests {
		f.Add(uint8(i), request[1])
	}
	kit := servertest.Start(f, "")
	serve := serveDirectly(kit)
	f.Fuzz(func(t *testing.T, which uint8, body string) {
		endpoint := requests[int(which)%len(requests)][0]
		response := serve(httptest.NewRequest(http.MethodPost, "/stores/"+kit.Store.ID()+"/"+endpoint, strings.NewReader(body)))
		var failure client.Error
		if err := json.Unmarshal(response.Body.Bytes(), &failure); err != nil || response.Code >= 500 || (response.Code == 200) != (failure.Code == "") {
			t.Errorf("%s %q: %d %s %v", endpoint, body, response.Code, response.Body, err)
		}
	})
}

func TestANewStoreTakesNoID(t *testing.T) {
	t.Parallel()
	s := storeAPI{Kit: servertest.Start(t, ""), t: t}
	s.expect("POST /stores", `{"name":"refused","id":"01JB8Z4T6W9Q2M5X7C3V0N1K8D"}`, http.StatusBadRequest, "validation_error", "toolgate store import")
	s.expect("POST /stores", `{"name":"refused","id":7}`, http.StatusBadRequest, "id")
	s.expect("GET /stores?name=refused", "", http.StatusOK, `"stores":[]`)
	for _, id := range []string{`""`, "null"} {
		s.expect("POST /stores", `{"name":"billing","id":`+id+"}", http.StatusCreated)
	}
}
