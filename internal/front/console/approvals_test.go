package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/tuples"
)

// openRequest makes a call that must wait for a person, and returns its request's id.
func openRequest(t *testing.T, k *servertest.Kit, agent *testkit.Agent, tool, args string) string {
	t.Helper()
	if text, _ := agent.Call(tool, jsontext.Value(args)); !strings.Contains(text, "is pending") {
		t.Fatalf("the call was not held: %s", text)
	}
	decisions := k.Records(audit.Decision)
	return decisions[len(decisions)-1].Request
}

func requestCard(id string) string { return "#request-" + id }

// unlocked selects a request's buttons once they take an answer.
func unlocked(id string) string { return requestCard(id) + ` button[aria-disabled="false"]` }

func TestAnApproverCanReadTheCall(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	oncall := k.Connect(t, testkit.Dial{Key: k.Key("agent:oncall"), Intent: "clean up " + markup})
	args := `{"script":"` + strings.Repeat(`echo\n`, 29) + `the end","sql":"DELETE FROM \"\u6ce8\u6587\"\n-- WHERE id \u003e 5\n\tRETURNING *",` +
		`"table":"` + markup + `","id":9007199254740993,"also":["a\u202eb"],"path":"/srv/\u05d0\u05d1/\u05d2\u05d3/7","edits":[{"to":"a\nb","line":3}],"force":true}`
	id := openRequest(t, k, oncall, "db__drop_table", args)
	b := newBrowser(t)
	b.logIn(k.Admin+"/console/#approvals?id="+id, k.Key("user:alice"))
	b.sees(".lines li:nth-child(1)", `DELETE FROM "注文"`)
	b.sees(".lines li:nth-child(2)", "-- WHERE id > 5")
	b.sees(".arguments dd", markup, "9007199254740993", "Folded: 30 lines, 152 characters")
	b.sees(".arguments mark", "<U+202E>")
	b.until(`document.querySelector(".members dt").textContent === "force"`)
	b.until(`(([a, b]) => a.getBoundingClientRect().x < b.getBoundingClientRect().x)(document.querySelectorAll(".string bdi"))`)
	b.look("arguments")
	b.press("summary", "Folded")
	b.sees(".lines li:nth-child(30)", "the end")
	b.until("!" + find("summary", "Folded"))
	b.press("summary", "Raw JSON")
	b.sees(".arguments pre", `"id":9007199254740993`)

	b.doubleClick(unlocked(id), "Allow once")
	b.sees(".outcome", "Allowed once by user:alice. The call has not run yet.")
	if text, ok := oncall.Call("db__drop_table", jsontext.Value(args)); !ok {
		t.Fatal(text)
	}
	b.sees(".outcome", "The call ran.")
	b.until(`!document.querySelector(".request .problem, .outcome .warn")`)
}

func TestACardShowsTheStoredStateAndHoldsStill(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Grant("user:carol approver server:db")
	oncall := k.Connect(t, testkit.Dial{Key: k.Key("agent:oncall")})
	first := openRequest(t, k, oncall, "db__drop_table", `{"table":"a"}`)
	second := openRequest(t, k, oncall, "db__drop_table", `{"table":"b"}`)
	b := newBrowser(t)
	b.logIn(k.Admin+"/console/#approvals", k.Key("user:alice"))
	b.sees("article:first-child", second)
	b.until(`document.title.startsWith("(2) ")`)

	k.Revoke("user:alice approver server:db")
	b.sees(requestCard(first)+" .outcome", "You may no longer answer")
	k.Grant("user:alice approver server:db")
	b.point(unlocked(first), "Deny")
	place := fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().y", requestCard(first))
	stays := fmt.Sprintf("%s === %v", place, evaluate[float64](b, place))

	// Another person answers the card above, and a new request comes.
	if err := k.Client.As(k.Key("user:carol")).Call(t.Context(), http.MethodPost, "/admin/approvals/"+second, service.ApprovalAnswer{Allow: new(false), Reason: "not today"}, nil); err != nil {
		t.Fatal(err)
	}
	third := openRequest(t, k, oncall, "db__drop_table", `{"table":"c"}`)
	b.sees(requestCard(second)+" .outcome", "Denied by user:carol. The call did not run", "not today")
	b.sees("button", "Show new requests")
	b.until(stays)
	b.look("approvals")
	b.point(unlocked(first), "Deny") // at the other width the pointer was off the cards, which were then free to move

	// The link holds back each answer until both buttons have been pressed.
	b.until(`window.answers = [], window.direct = fetch, window.fetch = (path, options) =>
		options?.method === "POST" ? new Promise((send) => answers.push(send)).then(() => direct(path, options)) : direct(path, options)`)
	b.press(unlocked(first), "Deny")
	b.press(requestCard(first)+" button", "Allow once")
	b.sees(requestCard(first), "Sending your answer")
	b.until(`answers.length === 1 && (answers[0](), true)`)
	b.sees(requestCard(first)+" .outcome", "Denied by user:alice.")
	b.sees("article:first-child", third)
}

func TestAnOwnerGrantsWhatIsAskedFor(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Grant("agent:new requester server:repos", "user:bob requester server:repos", "user:olga owner server:repos")
	agent := k.Connect(t, testkit.Dial{Key: k.Key("agent:new")})
	b := newBrowser(t)
	b.logIn(k.Admin+"/console/#approvals", k.Key("user:bob"))
	b.sees("main", "user:bob may answer no request")
	b.press("#logout", "")
	b.sees("h1", "Log in")
	b.logIn(k.Admin+"/console/#approvals", k.Key("user:olga"))
	b.sees("main", "No request waits")

	var asked service.OwnRequest
	if err := k.Client.As(k.Key("user:bob")).Call(t.Context(), http.MethodPost, "/admin/requests", service.ToolRequest{Server: "repos", Tool: "get_file", Reason: "on call", Seconds: 86400}, &asked); err != nil {
		t.Fatal(err)
	}
	b.sees(requestCard(asked.ID), "asked by a person", "on call")
	b.press(unlocked(asked.ID), "Grant as asked")
	b.sees(".outcome", "Granted by user:olga until 20")
	b.until(`document.activeElement.matches("article footer")`)

	host := servertest.Tuples("agent:new grantee host:repos/example.com")[0].Key
	program := &identity.Caller{Principal: "agent:new"}
	run, err := k.Service.Setup().Gate.Approvals.Open(t.Context(), approval.NewForRun(program, "repos", []tuples.Key{host}), program)
	if err != nil {
		t.Fatal(err)
	}
	b.sees(requestCard(run.ID), "toolgate run", "connect to "+host.Object)
	b.press(unlocked(run.ID), "Deny")
	b.sees(requestCard(run.ID)+" .outcome", "Denied by user:olga. Nothing was granted.")

	for _, c := range []struct {
		tool, choice string
		lasts, ends  time.Duration
	}{
		{"create_issue", "for an hour", 50 * time.Minute, 61 * time.Minute},
		{"merge_pull_request", "until then", 24 * time.Hour, 96 * time.Hour},
		{"delete_branch", "always", 96 * time.Hour, 0},
	} {
		id := openRequest(t, k, agent, "repos__"+c.tool, "{}")
		b.sees(requestCard(id)+" .opens", "tool:repos/"+c.tool)
		b.until(fmt.Sprintf(`((e) => (e.value = %q, e.dispatchEvent(new Event("input"))))(document.querySelector("%s .until input"))`,
			time.Now().Add(60*time.Hour).Format("2006-01-02T15:04"), requestCard(id)))
		b.sees(unlocked(id), c.choice)
		if c.ends == 0 {
			b.look("request")
		}
		b.press(unlocked(id), c.choice)
		b.sees(requestCard(id)+" .outcome", "Granted by user:olga", "No held call is on record as having run")
		view, err := k.Store.View(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for after, want := range map[time.Duration]bool{c.lasts: true, c.ends: c.ends == 0} {
			later := engine.Query{User: "agent:new", Relation: "can_use", Object: "tool:repos/" + c.tool, Facts: engine.Facts{Now: time.Now().Add(after)}}
			if holds, err := view.Check(t.Context(), later); err != nil || holds != want {
				t.Errorf("granted %s, and after %s: %t, %v", c.choice, after, holds, err)
			}
		}
	}
}

func TestHundredsOfRequestsComeInPages(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	for i := range 10 {
		name := fmt.Sprintf("agent:bot-%d", i)
		k.Grant(name + " operator server:db")
		agent := k.Connect(t, testkit.Dial{Key: k.Key(name)})
		for n := range 20 {
			agent.Call("db__drop_table", map[string]any{"n": n})
		}
	}
	b := newBrowser(t)
	b.logIn(k.Admin+"/console/#approvals", k.AdminToken)
	b.sees("main", "200 waiting", "180 more wait", "This login cannot answer it", "Only a person decides")
	b.sees("article:first-child", "agent:bot-9")
	b.press("button", "Show more")
	b.until(`document.querySelectorAll("article").length === 40`)
	b.typeIn(`[type="search"]`, "DB__drop bot-3")
	b.sees(".tally", "20 of 200 waiting")
	b.sees("article:first-child", "agent:bot-3")
	b.until(`document.querySelectorAll("article").length === 20`)
}

func TestAKeyCannotAnswerItsOwnRequestThroughALogin(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Grant("user:alice operator server:db")
	asker, other := k.Key("user:alice"), k.Key("user:alice")
	id := openRequest(t, k, k.Connect(t, testkit.Dial{Key: asker}), "db__drop_table", "{}")
	allowAs := func(maker string) error {
		link, err := askForLink(t, k.Client.As(maker), service.ConsoleRequest{OwnRights: true})
		must(t, err)
		login, _ := redeem(t, k, link)
		return k.Client.As(login).Call(t.Context(), http.MethodPost, "/admin/approvals/"+id, service.ApprovalAnswer{Allow: new(true)}, nil)
	}
	if err := allowAs(asker); err == nil || !strings.Contains(err.Error(), "this key made it") {
		t.Errorf("a login from the key that asked got %v", err)
	}
	must(t, allowAs(other))
}
