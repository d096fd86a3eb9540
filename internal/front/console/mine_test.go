package console_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolgate/toolgate/internal/service"
)

func TestAPersonSeesTheirAccessAndAsksForMore(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Grant("user:olga owner server:repos")
	olga := k.Client.As(k.Key("user:olga"))
	b := newBrowser(t)
	link, err := askForLink(t, k.Client.As(k.Key("user:bob")), service.ConsoleRequest{OwnRights: true})
	must(t, err)
	b.open(k.Admin + link)
	b.sees("main", "You have no tools yet", "toolgate tuple write user:bob requester server:SERVER")
	b.look("access-empty")

	// His agent has more than he has, which he must not learn of.
	k.Grant("user:bob reader server:repos", "user:bob requester server:repos", "user:bob blocked tool:repos/delete_branch",
		"agent:helper delegate user:bob", "agent:helper operator server:repos", "agent:helper operator server:db")
	b.sees(`[aria-label="You may use"]`, "repos/get_file", "repos/list_issues")
	b.sees("details", "agent:helper may use 2, and ask for 2")
	b.press("summary", "agent:helper")
	b.sees("details", "repos/get_file", "repos/merge_pull_request")
	b.until(`!/db\/|delete_branch|agent:claude/.test(document.querySelector("main").textContent)`)

	b.press(`[aria-label="Ask: repos/create_issue"]`, "")
	b.do(chromedp.Reload())
	b.sees("details", "repos/get_file")
	b.focuses("form input")
	b.look("access-form")
	b.do(chromedp.KeyEvent(" \r"))
	b.sees("form .problem", "a reason is required")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.focuses(`[aria-label="Ask: repos/create_issue"]`)

	for tool, allow := range map[string]bool{"repos/create_issue": true, "repos/merge_pull_request": false} {
		b.press(`[aria-label="Ask: `+tool+`"]`, "")
		b.typeIn("form input", "on call "+markup+"\r")
		b.sees(`[aria-label="Your requests"]`, tool+" for 7 days", markup)
		b.focuses(`[aria-label="Asked: ` + tool + `"]`)
		var waiting service.ApprovalList
		if err := olga.Call(t.Context(), http.MethodGet, "/admin/approvals", nil, &waiting); err != nil || len(waiting.Approvals) != 1 {
			t.Fatalf("%+v, %v", waiting, err)
		}
		answer := service.ApprovalAnswer{Allow: &allow}
		if !allow {
			answer.Reason = "ask carol"
		}
		if err := olga.Call(t.Context(), http.MethodPost, "/admin/approvals/"+waiting.Approvals[0].ID, answer, nil); err != nil {
			t.Fatal(err)
		}
	}
	b.sees(`[aria-label="You may use"]`, "repos/create_issue")
	b.sees(`[aria-label="Your requests"]`, "Granted by user:olga until", "Denied by user:olga", "ask carol")
	b.look("access")

	k.Revoke("user:bob reader server:repos")
	b.sees(`[aria-label="You may ask for"]`, "repos/get_file")
	b.press(`[aria-label="Ask: repos/list_issues"]`, "")
	b.typeIn("form input", "triage\r")
	b.sees(`[aria-label="Your requests"]`, "waits for an answer")
	k.Grant("user:bob blocked tool:repos/list_issues")
	b.sees(`[aria-label="Your requests"]`, "You may no longer ask for this")
	b.typeIn(`[aria-label="Search tools"]`, "S__GET")
	b.sees(`[aria-label="You may use"]`, "No tool matches")
	b.sees(`[aria-label="You may ask for"] h2`, "1")
}

func TestAnOwnerWithNoToolsIsSentToGrants(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Grant("user:olga owner server:repos")
	b := newBrowser(t)
	b.logIn(k.Admin+"/console/#access", k.Key("user:olga"))
	b.sees("main", "Managing a server gives you none of its tools", "No agent acts for you yet")
	b.look("access-owner")
	b.press("main a", "Go to Grants")
	b.sees("#server", "repos")
}
