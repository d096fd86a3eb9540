package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
)

func newestDecision(k *servertest.Kit) string {
	records := k.Records(audit.Decision)
	return records[len(records)-1].ID
}

func (b browser) hasRows(n int) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelectorAll(".feed tbody tr").length === %d`, n))
}

func (b browser) hasStageMarks(marks string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`[...document.querySelectorAll(".steps li > :first-child")].map((e) => e.textContent).join("") === %q`, marks))
}

func TestARefusalShowsItsStageCauseAndFix(t *testing.T) {
	t.Parallel()
	upstream := testkit.Upstream(t, testkit.Notes(), testkit.Modern)
	k := servertest.Start(t, fmt.Sprintf(`approvals: {hold: 1ms}
servers:
  fs: {url: %[1]s, rules: [{tools: [write], checks: [{path: args.text, needs: can_write}]}]}
  rule: {url: %[1]s, rules: [{tools: [write], require: args.text == 'yes'}]}
  ask: {url: %[1]s, rules: [{tools: [write], approval: true}]}
  owned: {url: %[1]s}
`, upstream))
	k.Grant("agent:ci member team:eng", "team:eng#member writer server:fs", "team:eng#member writer server:rule", "agent:ci writer server:ask",
		"agent:ci requester server:owned", "user:olga owner server:owned", "team:eng#member blocked tool:rule/read")
	agent := k.Connect(t, testkit.Dial{Key: k.Key("agent:ci"), Intent: markup})
	b := newBrowser(t)
	b.logIn(k.Admin+console.Path+"#decisions", k.Mint(&identity.Key{Principal: "user:root", Role: identity.Admin}))
	b.sees("main", "No decision is recorded yet")
	for _, c := range []struct {
		name, tool        string
		text              any
		marks, cause, fix string
	}{
		{"blocked", "rule__read", "a", "✕–––––", "refused", "toolgate tuple delete 'team:eng#member' blocked tool:rule/read"},
		{"schema", "fs__write", 7, "✓✓✕–––", "inputSchema", "toolgate tools show fs/write"},
		{"rule", "rule__write", "no", "✓✓✕–––", "must satisfy", "change the arguments, or the rule"},
		{"pending", "ask__write", "a", "✓✓✓✓✓✕", "no answer", "toolgate approval show "},
		{"requester", "owned__write", "a", "?✓✓✓✓✕", "it lacked agent:ci grantee tool:owned/write", "toolgate tuple write agent:ci grantee tool:owned/write"},
		{"path", "fs__write", "/srv/plan", "✓✓✕–––", "no can_write on resource:fs/srv/plan: agent:ci lacks it", "toolgate tuple write agent:ci writer resource:fs/srv"},
	} {
		agent.Call(c.tool, map[string]any{"text": c.text})
		id := newestDecision(k)
		b.typeIn(`[aria-label="Decision id"]`, strings.ToLower(id))
		b.sees(".why dd", id, markup)
		b.hasStageMarks(c.marks)
		b.sees(".steps", c.cause)
		b.sees(".why", c.fix)
		b.look("why-" + c.name)
	}
	refused := evaluate[string](b, "location.href")
	const namesThePathOnce = `.textContent.split("/srv/plan").length === 2`
	b.until(find(".steps .cause", "/srv/plan") + namesThePathOnce)
	b.until(find(".feed tr", "/srv/plan") + namesThePathOnce)
	b.open(k.Admin + console.Path + "#activity?caller=agent:ci")
	b.until(find(`[aria-label="Refused"] .entry`, "/srv/plan") + namesThePathOnce)
	b.open(refused)
	b.press(".remedy > button", "Apply this fix")
	b.press("dialog button", "Confirm")
	b.sees(".explanation:focus .now", "It would be different now")
	b.until(`!document.querySelector(".remedy > button")`)
	if text, ok := agent.Call("fs__write", map[string]any{"text": "/srv/plan"}); !ok {
		t.Fatal(text)
	}
	b.typeIn(`[aria-label="Decision id"]`, newestDecision(k))
	b.hasStageMarks("✓✓✓✓✓✓")
	b.sees(".graph .box", "agent:ci", "team:eng", "server:fs")
	b.sees(".origin", "agent:ci is member of team:eng"+"written by test, ")
	b.look("why-allowed")

	// A colleague who may only read gets the commands alone.
	agent.Call("rule__read", nil)
	address, _, _ := strings.Cut(refused, "id=")
	colleague := newBrowser(t)
	colleague.logIn(address+"id="+newestDecision(k), k.Mint(&identity.Key{Principal: "user:ann", Role: identity.Auditor}))
	colleague.sees(".remedy .command", "toolgate tuple delete")
	colleague.until(`!document.querySelector(".remedy > button")`)
}

// The manual's picture is this test's decisions-block-light.png.
func TestADenialShowsTheBlockBehindIt(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	claude := k.Connect(t, testkit.Dial{Key: k.Mint(&identity.Key{Principal: "agent:claude", For: "alice"})})
	oncall, ci := k.Connect(t, testkit.Dial{Key: k.Key("agent:oncall")}), k.Connect(t, testkit.Dial{Key: k.Key("agent:ci")})
	claude.Call("repos__list_issues", nil)
	claude.Call("repos__merge_pull_request", nil)
	oncall.Call("db__list_tables", nil)
	oncall.Call("db__get_rows", nil)
	k.Connect(t, testkit.Dial{Key: k.Key("agent:intern-bot")}).Call("repos__get_file", nil)
	id := newestDecision(k)
	ci.Call("repos__delete_branch", nil)
	ci.Call("repos__list_issues", nil)
	b := newBrowser(t)
	b.logIn(k.Admin+console.Path+"#decisions?id="+id, k.Mint(&identity.Key{Principal: "user:root", Role: identity.Admin}))
	b.sees(".feed [aria-current]", "repos/get_file")
	b.sees(".graph", "team:interns", "blocked")
	b.do(chromedp.EmulateViewport(desktopWidth, 960))
	b.photograph("decisions-block")
}

func TestTheFeedIsSearchedAndPaged(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Connect(t, testkit.Dial{Key: k.Mint(&identity.Key{Principal: "agent:claude", For: "alice"})}).Call("repos__merge_pull_request", nil)
	oldest := k.Records(audit.Decision)[0]
	ci := k.Connect(t, testkit.Dial{Key: k.Key("agent:ci")})
	for range 55 {
		ci.Call("repos__get_file", nil)
	}
	k.Connect(t, testkit.Dial{Key: k.Key("agent:oncall"), Server: "db"}).Call(markup, nil)
	total := len(k.Records(audit.Decision))
	b, p := newBrowser(t), startProxy(t, k.Admin)
	page := p.URL + console.Path + "#decisions"
	b.logIn(page, k.Mint(&identity.Key{Principal: "user:ann", Role: identity.Auditor}))
	b.hasRows(25)
	b.look("decisions")

	b.press("#page-next", "")
	b.sees(".pager", "Page 2")
	b.hasRows(25)
	b.press("#page-next", "")
	b.hasRows(total - 50)
	ci.Call("repos__get_file", nil)
	b.do(chromedp.Reload())
	b.sees(".pager", "Page 3")
	b.hasRows(total - 50)

	b.typeIn(`[aria-label="Caller"]`, "ALI")
	b.hasRows(1)
	b.sees(".feed", "for user:alice")
	evaluate[bool](b, "(history.back(), true)")
	b.sees(".pager", "Page 3")
	b.until(`document.querySelector('[aria-label="Caller"]').value === ""`)
	b.typeIn(`[aria-label="Tool"]`, "Repos__Merge")
	b.hasRows(1)

	b.open(page + "?until=" + url.QueryEscape(oldest.Time.Format("2006-01-02T15:04:05.000000Z")))
	b.hasRows(1)
	b.until(`document.querySelectorAll(".period input")[1].value`)
	b.look("decisions-period")

	b.open(page + "?caller=nobody&since=1d")
	b.sees("main", "No decision matches")
	const search = "GET /admin/decisions?caller=nobody&since=1d&limit=26"
	testkit.Eventually(t, "the page has asked twice more", func() bool { return p.count(search+"&cursor=") >= 2 })
	b.sees(".live", "Live")
	p.drop("")
	b.sees(".pager", "Not live")
	k.Connect(t, testkit.Dial{Key: k.Key("agent:nobody")}).Call("repos__get_file", nil)
	p.mend()
	b.sees(".feed", "agent:nobody")
	b.sees(".live", "Live")
	if whole := evaluate[int](b, `performance.getEntriesByType("resource").filter((r) => /decisions\?(?!.*cursor=)/.test(r.name)).length`); whole != 1 {
		t.Errorf("the page searched the whole log %d times", whole)
	}
}

func TestABusyFeedHoldsStill(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	ci := k.Connect(t, testkit.Dial{Key: k.Key("agent:ci")})
	ci.Call("repos__delete_branch", nil)
	ci.Call("repos__list_issues", nil)
	b := newBrowser(t)
	b.logIn(k.Admin+console.Path+"#decisions?tool=repos", k.Mint(&identity.Key{Principal: "user:ann", Role: identity.Auditor}))
	b.point(".feed a", "list_issues")
	ci.Call("repos__get_file", nil)
	ci.Call("repos__get_file", nil)
	b.sees(".waiting", "Show 2 new")
	b.hasRows(2)
	b.point("h1", "Decisions")
	b.hasRows(4)

	b.until(fmt.Sprintf("(%s.focus(), true)", find(".feed a", "list_issues")))
	ci.Call("repos__get_file", nil)
	b.sees(".waiting", "Show 1 new")
	b.phone()
	b.do(chromedp.KeyEvent(kb.ArrowDown), chromedp.KeyEvent("\r"))
	b.sees(".why:focus h2", "repos/delete_branch")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.sees(".feed a:focus", "repos/delete_branch")
	b.hasRows(4)
	b.look("decisions-waiting")
	b.press(".waiting", "")
	b.hasRows(5)
	b.sees(".scroll:focus", "")
}

func TestDecisionsAreFoundByPartsOfNames(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Grant("user:olga owner server:repos")
	k.Connect(t, testkit.Dial{Key: k.Key("agent:ci")}).Call("repos__get_file", nil)
	k.Connect(t, testkit.Dial{Key: k.Key("agent:oncall"), Server: "db"}).Call(markup, nil)
	recordAllowedCall(t, k, "user:dana", "host:db/docs.example/8443")
	for query, want := range map[string]int{
		"tool=example:8443": 1, "tool=example:80": 0,
		"caller=AGENT": 2, "caller=nca": 1, "tool=GET_F": 1, "tool=repos/": 1, "tool=tool:db": 1, "tool=ool": 0, "tool=os__ge": 1,
		"tool=mcp__toolgate__repos__get_file": 1, "tool=" + catalog.Alias("db", markup): 1, "caller=ci&tool=db": 0, "verdict=deny": 0, "until=1h": 0, "skip=1": 2,
	} {
		var found service.FoundDecisions
		must(t, k.Client.Call(t.Context(), http.MethodGet, "/admin/decisions?"+query, nil, &found))
		if len(found.Records) != want || !found.Any {
			t.Errorf("%s finds %d, want %d; any: %t", query, len(found.Records), want, found.Any)
		}
	}
	var owned service.FoundDecisions
	must(t, k.Client.As(k.Key("user:olga")).Call(t.Context(), http.MethodGet, "/admin/decisions", nil, &owned))
	if len(owned.Records) != 1 || owned.Records[0].Tool != "tool:repos/get_file" {
		t.Errorf("an owner sees %+v", owned.Records)
	}
	for query, want := range map[string]string{
		"limit=1001": "from 1 to 1000", "skip=-1": "negative", "before=x": "not a decision's id", "before=" + audit.NewID(): "first page", "cursor=x": "not a cursor", "since=soon": "since",
	} {
		if err := k.Client.Call(t.Context(), http.MethodGet, "/admin/decisions?"+query, nil, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", query, err, want)
		}
	}
}
