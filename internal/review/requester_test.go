package review_test

import (
	"fmt"
	"iter"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/matrixfile"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
)

// startWithRequester runs a gate on which agent:a reads notes and may ask for the rest, and user:olga owns it.
func startWithRequester(t *testing.T) *servertest.Kit {
	k := servertest.Start(t, fmt.Sprintf("approvals: {hold: 1ms}\nservers: {notes: {url: %s, rules: [{tools: [write], require: args.text != 'no'}]}, down: {command: no-such-program}}",
		testkit.Upstream(t, testkit.Notes(), testkit.Modern)))
	k.Grant("agent:a reader server:notes", "agent:a requester server:notes", "user:olga owner server:notes")
	return k
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAToolThatMayBeAskedForIsNotAllowed(t *testing.T) {
	t.Parallel()
	k := startWithRequester(t)
	var cells []string
	must(t, k.Client.Matrix(t.Context(), review.MatrixQuestion{Callers: review.Range{Search: "agent:a"}}, func(_ *review.Matrix, entries iter.Seq2[matrixfile.Entry, error]) error {
		for e, err := range entries {
			must(t, err)
			cells = append(cells, e.Tool+" "+e.Verdict+" "+e.Reason)
		}
		return nil
	}))
	if got, want := strings.Join(cells, "; "), "notes/erase deny may ask; notes/read allow agent:a is reader of server:notes; notes/write deny may ask"; got != want {
		t.Errorf("the matrix has %q, want %q", got, want)
	}

	var list service.ToolList
	must(t, k.Client.Call(t.Context(), http.MethodGet, "/admin/tools?caller=agent:a", nil, &list))
	if len(list.Tools) != 3 || !list.Tools[0].MayAsk || list.Tools[1].MayAsk || !list.Tools[2].MayAsk {
		t.Errorf("the caller's tools: %+v", list.Tools)
	}

	k.Grant("agent:a delegate user:bob")
	for _, c := range []struct {
		user, args string
		mayAsk     bool
	}{{"", "", true}, {"", `{"text":"yes"}`, true}, {"", `{"text":"no"}`, false}, {"bob", "", false}} {
		q := review.Question{Caller: "agent:a", Headers: review.Headers{For: c.user}, Server: "notes", Tool: "write"}
		if c.args != "" {
			q.Args = []byte(c.args)
		}
		var v review.Verdict
		must(t, k.Client.Call(t.Context(), http.MethodPost, "/admin/why", q, &v))
		text := v.Text(func(word string, _ bool) string { return word })
		if !strings.HasPrefix(text, "DENIED") || strings.Contains(text, "The caller may ask") != c.mayAsk {
			t.Errorf("%+v:\n%s", c, text)
		}
	}
}

func TestARecordSaysWhichGrantItsCallLacked(t *testing.T) {
	t.Parallel()
	k := startWithRequester(t)
	agent, owner := k.Connect(t, testkit.Dial{Server: "notes", Key: k.Key("agent:a")}), k.Client.As(k.Key("user:olga"))
	write := func(text string) (id string) {
		agent.Call("write", map[string]string{"text": text})
		records := k.Records(audit.Decision)
		return records[len(records)-1].ID
	}
	want := func(id, now string) {
		t.Helper()
		var v review.Verdict
		must(t, k.Client.Call(t.Context(), http.MethodGet, "/admin/decisions/"+id, nil, &v))
		text := v.Text(func(word string, _ bool) string { return word })
		if !strings.Contains(text, now) || !strings.Contains(text, "lacked    agent:a grantee tool:notes/write") {
			t.Errorf("no %q in:\n%s", now, text)
		}
	}
	held, refused := write("yes"), write("no")
	want(held, "denied now too")
	want(held, "can_use     not decided: it lacked agent:a grantee tool:notes/write")
	want(refused, "denied now too")
	var waiting service.ApprovalList
	must(t, owner.Call(t.Context(), http.MethodGet, "/admin/approvals", nil, &waiting))
	must(t, owner.Call(t.Context(), http.MethodPost, "/admin/approvals/"+waiting.Approvals[0].ID, service.ApprovalAnswer{Allow: new(true)}, nil))
	once := write("yes")
	want(once, "allowed it once. That does not cover another call")
	k.Grant("agent:a grantee tool:notes/write")
	want(held, "different now")
	want(once, "allowed it once. It is granted now")
}

func TestUnusedKeepsWhatMakesARequesterOrAnOwner(t *testing.T) {
	t.Parallel()
	k := startWithRequester(t)
	for i, grant := range []string{"requester server:down", "requester tool:notes/erase", "requester host:notes/docs.example", "owner server:down", "owner team:other"} {
		k.Grant(fmt.Sprintf("user:u member team:%d", i), fmt.Sprintf("team:%d#member reader server:notes", i), fmt.Sprintf("team:%d#member %s", i, grant))
	}
	var unused review.Unused
	must(t, k.Client.Call(t.Context(), http.MethodPost, "/admin/unused", review.Period{Since: time.Now()}, &unused))
	if len(unused.Tuples) != 6 || strings.Count(fmt.Sprint(unused.Tuples), "reader") != 6 {
		t.Errorf("unused: %v", unused.Tuples)
	}
}

func TestARequesterIsToldWhyAServerIsDown(t *testing.T) {
	t.Parallel()
	k := startWithRequester(t)
	k.Grant("agent:b requester server:down", "agent:c requester server:down", "agent:c blocked server:down")
	for agent, told := range map[string]bool{"agent:a": false, "agent:b": true, "agent:c": false} {
		if text, _ := k.Connect(t, testkit.Dial{Key: k.Key(agent)}).Call("down__any", nil); strings.Contains(text, "stage upstream") != told {
			t.Errorf("%s was told %q", agent, text)
		}
	}
}
