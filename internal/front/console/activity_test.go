package console_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/wire"
)

// recordAllowedCall puts a call on record, as the gate would.
func recordAllowedCall(t *testing.T, k *servertest.Kit, caller, tool string, objects ...string) {
	t.Helper()
	r := &audit.Record{Kind: audit.Decision, ID: audit.NewID(), Caller: caller, Method: wire.CallTool, Verdict: "allow", Tool: tool, Objects: objects}
	must(t, k.Service.Audit.Append(r))
}

func TestAnOperatorFindsAndFixesARefusalInActivity(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	for i := range 5000 {
		recordAllowedCall(t, k, fmt.Sprintf("agent:worker-%03d", i%300), "tool:db/get_rows")
	}
	recordAllowedCall(t, k, "agent:ci", "tool:repos/get_file", "resource:repos/srv/app/main.go", "resource:repos/srv/"+markup, "host:repos/docs.example/443")
	ci := k.Connect(t, testkit.Dial{Key: k.Key("agent:ci")})
	ci.Call("repos__list_issues", nil)
	ci.Call("repos__create_issue", nil)

	b := newBrowser(t)
	b.logIn(k.Admin+"/console/#activity", k.AdminToken)
	b.sees(".agents", "1–20 of 301", "1 refused")
	b.sees("main", "As of")
	b.look("activity")
	b.press(".agents a", "agent:ci")
	b.focuses(".agent > h2")
	b.sees(`[aria-label="Files and resources"]`, "/srv/app/main.go", markup)
	b.sees(`[aria-label="Hosts"]`, "docs.example:443")
	b.sees(`[aria-label="Refused"]`, "repos/create_issue")
	b.press(".entry button", "Why")
	b.sees(".explained", "grantee tool:repos/create_issue")
	b.look("activity-agent")

	b.click(".filters label", "Only with refusals")
	b.sees(".agents", "1–1 of 1")
	b.click(".filters label", "Only with refusals")
	b.sees(".agents", "1–20 of 301")

	// A search for an agent reads no log, and the whole view survives a reload.
	b.typeIn(`[aria-label="Agent or person"]`, "KER-29")
	b.sees(".agents", "1–10 of 10")
	b.until(`performance.getEntriesByType("resource").filter((r) => r.name.includes("/admin/activity")).length === 1`)
	b.do(chromedp.Reload())
	b.sees(".agents", "1–10 of 10")
	b.sees(".explained", "grantee tool:repos/create_issue")

	// Refresh brings a newer refusal, and the one that is open stays.
	ci.Call("repos__create_issue", nil)
	b.press("button", "Refresh")
	b.sees(`[aria-label="Refused"]`, "2×")
	b.press(".explained button", "Apply this fix")
	b.press("dialog button", "Confirm")
	b.sees(".explained", "What would have allowed it")
	b.focuses(".agent *")
	if text, ok := ci.Call("repos__create_issue", nil); !ok {
		t.Errorf("after the fix: %s", text)
	}
	recordAllowedCall(t, k, "agent:ci-worker", "tool:db/get_rows") // its name holds the other's
	b.press(".agent a", "Its decisions")
	b.sees(".feed", "repos/create_issue")
	b.until(`!document.querySelector(".feed").textContent.includes("worker")`)
}

func TestActivityKeepsTheFocusWhereItsUserIs(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	for i := range 30 {
		recordAllowedCall(t, k, fmt.Sprintf("agent:worker-%02d", i), "tool:db/get_rows")
		recordAllowedCall(t, k, "agent:ci", "tool:repos/get_file", fmt.Sprintf("resource:repos/srv/%d.go", i))
	}
	b := newBrowser(t)
	b.phone()
	b.logIn(k.Admin+"/console/#activity?since=2h", k.AdminToken)
	b.sees("option:checked", "Since 2h")
	b.press("#agents-next", "")
	b.sees(".agents", "21–31 of 31")
	b.focuses("#agents-next")
	b.press(".agents a", "agent:worker-03")
	b.press(".back", "All agents")
	b.focuses(`.agents a[href*="worker-03"]`)

	b.open(k.Admin + "/console/#activity?caller=agent:ci")
	b.press(".fold", "Show all 30")
	b.sees(".agent", "/srv/0.go")
	const search = `[aria-label="Tool, file or host"]`
	b.typeIn(search, "REPOS__get")
	b.sees(".agents", "1–1 of 1", "30 calls")
	b.do(chromedp.KeyEvent("zzz"))
	b.sees(".agent", "None of its calls in this period matches the filters")
	b.focuses(search)

	b.open(k.Admin + "/console/#activity?since=2020-01-01T00:00:00Z&until=2020-01-02T00:00:00Z")
	b.sees("main", "No call was made in this period")
	b.look("activity-period")
	b.open(k.Admin + "/console/#activity?since=soon")
	b.sees("main .problem", "since:")
}

func TestOneOrTwoRowsAreNeverFolded(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	b := newBrowser(t)
	b.logIn(k.Admin+"/console/", k.AdminToken)
	for files, shown := range map[int]int{9: 9, 10: 10, 11: 8} {
		agent := fmt.Sprintf("agent:reads-%d", files)
		for i := range files {
			recordAllowedCall(t, k, agent, "tool:repos/get_file", fmt.Sprintf("resource:repos/srv/%d.go", i))
		}
		b.open(k.Admin + "/console/#activity?caller=" + agent)
		b.until(fmt.Sprintf(`document.querySelectorAll('[aria-label="Files and resources"] li').length === %d && Boolean(document.querySelector(".fold")) === %t`, shown, shown < files))
	}

	// A plan names six callers at first.
	for i := range 8 {
		k.Grant(fmt.Sprintf("user:person-%d member team:docs", i))
	}
	b.open(k.Admin + "/console/#grants?server=repos&who=team:docs&on=tool&what=create_issue")
	b.press(".grant-form button", "Review")
	b.sees("dialog .effect", "user:person-0", "user:person-7")
	b.until(`!document.querySelector("dialog .more")`)
}
