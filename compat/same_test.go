package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/model"
)

// A session sends one server the requests of a script, and remembers the ids and tokens that it gives.
type session struct {
	server
	t     *testing.T
	known map[string]string
}

func newSession(t *testing.T, s server) *session {
	dsl, err := os.ReadFile("testdata/docs.fga")
	if err != nil {
		t.Fatal(err)
	}
	m, err := model.Parse(string(dsl))
	if err != nil {
		t.Fatal(err)
	}
	document, err := m.JSON()
	if err != nil {
		t.Fatal(err)
	}
	return &session{server: s, t: t, known: map[string]string{"MODEL_JSON": string(document), "NOBODY": "01ARZ3NDEKTSV4RRFFQ69G5FAV"}}
}

var (
	variable   = regexp.MustCompile(`\$[A-Z_]+`)
	repetition = regexp.MustCompile(`<(\d+)(,?) (.*?)>`)
	ulid       = regexp.MustCompile(`^[0-9A-Z]{26}$`)
)

// expand fills in a line's variables and repetitions.
func (s *session) expand(line string) string {
	line = repetition.ReplaceAllStringFunc(line, func(match string) string {
		parts := repetition.FindStringSubmatch(match)
		count, _ := strconv.Atoi(parts[1]) // the pattern admits only numbers
		copies := make([]string, count)
		for i := range copies {
			copies[i] = strings.ReplaceAll(parts[3], "%d", fmt.Sprint(i))
		}
		return strings.Join(copies, parts[2])
	})
	return variable.ReplaceAllStringFunc(line, func(name string) string { return s.known[name[1:]] })
}

// run sends "METHOD PATH BODY", and returns the status and the body, less all that may differ between servers.
func (s *session) run(line string) string {
	method, rest, _ := strings.Cut(s.expand(line), " ")
	path, body, _ := strings.Cut(rest, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/stores/" + s.known["STORE"] + "/" + path
	}
	status, answer, err := s.send(s.t.Context(), method, path, []byte(body))
	if err != nil {
		s.t.Fatal(err)
	}
	var values []any
	for decoder := json.NewDecoder(strings.NewReader(string(answer))); decoder.More(); {
		var value map[string]any
		if err := decoder.Decode(&value); err != nil {
			s.t.Fatalf("%s: %v in %s", line, err, answer)
		}
		s.remember(status, value)
		if _, streamed := value["error"]; streamed {
			value = map[string]any{"error": value["error"]} // toolgate repeats it where SDKs look
		}
		values = append(values, value)
	}
	return fmt.Sprint(status, " ", text(blur("objects", values)))
}

func (s *session) remember(status int, body map[string]any) {
	if token, ok := body["continuation_token"].(string); ok {
		s.known["TOKEN"] = token
	}
	if id, ok := body["id"].(string); ok && status == http.StatusCreated {
		s.known["STORE"] = id
	}
	if id, ok := body["authorization_model_id"].(string); ok && status == http.StatusCreated {
		s.known["OLD_MODEL"], s.known["MODEL"] = s.known["MODEL"], id
	}
}

// blur hides ids, times, tokens and wording, and sorts the lists that have no set order.
func blur(field string, value any) any {
	switch value := value.(type) {
	case string:
		if value != "" && (ulid.MatchString(value) || slices.Contains([]string{"message", "continuation_token", "timestamp", "created_at", "updated_at"}, field)) {
			return "*"
		}
	case map[string]any:
		for name, item := range value {
			value[name] = blur(name, item)
		}
	case []any:
		for i, item := range value {
			value[i] = blur("", item)
		}
		if slices.Contains([]string{"objects", "users", "computed", "tuples", "results"}, field) {
			slices.SortFunc(value, func(a, b any) int { return strings.Compare(text(a), text(b)) })
		}
	}
	return value
}

func text(value any) string {
	data, _ := json.Marshal(value) // it came from JSON
	return string(data)
}

func TestSameAnswersOnSQLite(t *testing.T) {
	t.Parallel()
	sameAnswers(t, startToolgate(t), server{url: StartOpenFGA(t, unhurried()...)})
}

func TestSameAnswersOnPostgreSQL(t *testing.T) {
	t.Parallel()
	sameAnswers(t, startToolgateOn(t, "database: "+need.Postgres(t)), server{url: StartOpenFGA(t, unhurried()...)})
}

// sameAnswers sends toolgate and OpenFGA every request in testdata/requests.txt.
func sameAnswers(t *testing.T, toolgate, openfga server) {
	script, err := os.ReadFile("testdata/requests.txt")
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs := newSession(t, toolgate), newSession(t, openfga)
	for i, line := range strings.Split(string(script), "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		if got, want := ours.run(line), theirs.run(line); got != want {
			t.Errorf("requests.txt:%d: %.200s\ntoolgate: %.700s\n OpenFGA: %.700s", i+1, line, got, want)
		}
	}
}
