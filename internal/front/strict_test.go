package front_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/server/servertest"
)

func TestOnlyOpenFGAsEndpointsIgnoreWhatTheyDoNotKnow(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	key := adminKey(k, "user:alice")
	for pattern := range k.API.Endpoints() {
		strict := strings.Contains(pattern, " /admin/") || strings.HasSuffix(pattern, "/why") || strings.HasSuffix(pattern, "/who")
		for _, request := range [][2]string{{pattern + "?novel=1", ""}, {pattern, `{"novel":1}`}} {
			if request[0] == "POST /admin/restore" {
				continue // its body is no JSON
			}
			status, message := send(t, k, key, request[0], request[1])
			if named := status == http.StatusBadRequest && strings.Contains(message, `"novel"`); named != strict {
				t.Errorf("%s: %d %s", request, status, message)
			}
		}
	}
}

func TestARefusalSaysWhatWasMeant(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	const misspeltModel = `{"model":{"schema_version":"1.1","type_definitions":[{"type":"tool","relations":{"can_use":{"this":{},"diference":{}}}}]}}`
	for _, c := range [][3]string{
		{"POST /admin/tasks", `{"agent":"agent:a","intent":"x","tool":["a/b"]}`, `unknown member "tool": did you mean "tools"?`},
		{"POST /admin/keys", `{"principal":"agent:a","expires_at":"2099-01-01T00:00:00Z"}`, `unknown member "expires_at": did you mean "expires"?`},
		{"POST /admin/keys", `{"principal":"agent:a","ttl":"1h"}`, `unknown member "ttl": use principal, for, answers_for, role, store or expires`},
		{"POST /admin/plan", `{"writes":[]}`, `unknown member "writes": did you mean "write"?`},
		{"POST /admin/plan", `{"write":[{"usr":"user:a"}]}`, `unknown member "usr" in /write/0: did you mean "user"?`},
		{"POST /admin/plan", misspeltModel, `unknown member "diference" in /model/type_definitions/0/relations/can_use: did you mean "difference"?`},
		{"POST /admin/models", misspeltModel, `did you mean "difference"?`},
		{"POST /admin/matrix", `{"callers":{"limt":1}}`, `unknown member "limt" in /callers: did you mean "limit"?`},
		{"POST /admin/tuples/apply", `{"source":"s","tuples":[{"condition":{"contex":{}}}]}`, `in /tuples/0/condition: did you mean "context"?`},
		{"POST /admin/tuples/apply", `{"source":"s","tuples":[{"user":"user:a","relation":"member","object":"team:t"},null]}`, "the tuple at index 1 is incomplete"},
		{"POST /admin/tuples/apply", `{"source":"s","tuples":[{},{"user":5}]}`, `"/tuples/1/user" has the wrong type: send a string`},
		{"POST /admin/tuples/apply", `{"source":"s","tuples":[{"condition":[]}]}`, "send an object"},
		{"POST /admin/tuples/apply", `{"source":"s","tuples":{}}`, "send an array"},
		{"POST /admin/tuples/apply", `{"source":"s","dry_run":"yes"}`, "send true or false"},
		{"POST /admin/matrix", `{"callers":{"limit":"1"}}`, "send a number"},
		{"POST /admin/tuples/apply", `[]`, "the body has the wrong type: send a JSON object"},
		{"POST /admin/tuples/apply", `{"source":"s","tuples":[{}`, "malformed JSON: unexpected EOF"},
		{"POST /stores/{store}/why", `{"relaton":"member"}`, `did you mean "relation"?`},
		{"GET /admin/tools?calller=agent:a", "", `unknown query parameter "calller": did you mean "caller"?`},
		{"GET /admin/tools?caller=agent:a&caller=agent:b", "", "give it once"},
		{"GET /admin/tools?caller=agent:a;for=alice", "", "semicolon"},
		{"GET /admin/tools?for=alice", "", "give caller too"},
	} {
		if status, message := send(t, k, k.AdminToken, c[0], c[1]); status != http.StatusBadRequest || !strings.Contains(message, c[2]) {
			t.Errorf("%s %s: %d %s; want %s", c[0], c[1], status, message, c[2])
		}
	}
}
