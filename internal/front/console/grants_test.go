package console_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/tuples"
)

const noDialog = `!document.querySelector("dialog")`

// storedTuples returns the tuples of the gate's store that match a filter.
func storedTuples(t *testing.T, k *servertest.Kit, f tuples.Filter) []tuples.Tuple {
	t.Helper()
	view, err := k.Store.View(t.Context())
	must(t, err)
	found, err := view.Read(t.Context(), f)
	must(t, err)
	return found
}

func applySource(t *testing.T, k *servertest.Kit, source string, lines ...string) {
	t.Helper()
	must(t, k.Client.Call(t.Context(), http.MethodPost, "/admin/tuples/apply", service.Apply{Source: source, Tuples: servertest.Tuples(lines...)}, nil))
}

func TestAnOwnerGrantsAndRevokes(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Grant("user:olga owner server:repos", "user:dana member team:docs")
	applySource(t, k, "platform", "agent:deploy writer server:repos")
	k.Connect(t, testkit.Dial{Key: k.Key("agent:ci")}).ToolNames()
	b, page := newBrowser(t), k.Admin+console.Path+"#grants"
	b.logIn(page, k.Key("user:olga"))
	b.sees(".grants tr", "source platform", "team:interns#member"+"blocked")
	b.until(`document.querySelector("#server").textContent === "repos" && !document.querySelector("main").textContent.includes("oncall")`)

	b.press("#new-grant", "")
	b.until(`document.activeElement.name === "who"`)
	b.do(chromedp.KeyEvent("team:docs\t\t"), chromedp.KeyEvent("create_issue\r"))
	b.sees("dialog .effect", "user:dana"+"gains"+"tool:repos/create_issue")
	// The second half of a double click that opened the dialog may land on any of its buttons.
	b.until(`(document.querySelectorAll("dialog button").forEach((e) => e.dispatchEvent(new MouseEvent("click", { detail: 2, bubbles: true }))), true)`)
	b.sees("dialog[open] button", "Confirm")
	b.look("grants-plan")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.until(noDialog + ` && document.activeElement.name === "what"`)
	b.look("grants-form")

	b.do(chromedp.Reload())
	b.press(".grant-form button", "Review")
	b.sees("dialog .effect", "user:dana")
	k.Grant("user:late member team:docs")
	b.press("dialog button", "Confirm")
	b.sees("dialog", "nothing was written", "user:late")
	docs := tuples.Filter{User: "team:docs#member"}
	if found := storedTuples(t, k, docs); len(found) > 0 {
		t.Fatalf("wrote %v, whose effect was not shown", found)
	}
	b.doubleClick("dialog button", "Confirm")
	b.sees(".grants tr:has(time)", "by user:olga")
	b.until(noDialog + ` && document.activeElement.textContent.includes("Added team:docs#member grantee tool:repos/create_issue")`)
	if end, timed := storedTuples(t, k, docs)[0].Expires(); !timed || time.Until(end).Round(time.Hour) != 24*time.Hour {
		t.Errorf("a grant for a day ends at %v", end)
	}
	b.look("grants")

	for user, why := range map[string]string{"agent:deploy": "Change it in its source", "agent:claude": "Ask an admin to remove it", "team:interns": "Ask an admin to remove it"} {
		b.until(fmt.Sprintf(`%s.querySelector(".remove").textContent === %q`, find(".grants tr", user), why))
	}
	b.press(`[aria-label^="Revoke team:docs"]`, "")
	b.sees("dialog", "2 callers lose access")
	b.press("dialog button", "Confirm")
	b.until("!" + find(".grants tr", "team:docs"))
	if found := storedTuples(t, k, docs); len(found) > 0 {
		t.Errorf("after the revocation: %v", found)
	}

	for fields, shown := range map[string]string{
		"who=user:*&on=tool&what=delete_branch&for=always":         "every person gains access",
		"who=user:*&on=tool&what=get_file":                         "leave out the expiry",
		"who=agent:ci&on=tool&what=create_isue":                    "did you mean",
		"who=bob&on=server":                                        "is not a user: write TYPE:ID",
		"who=agent:ci&on=resource&what=/My+Files/&as=blocked":      "resource:repos/My%20Files",
		"who=agent:ci&on=resource&what=/data/*&as=blocked":         "holds a glob",
		"who=agent:ci&on=host&what=API.example.com:443&as=blocked": "host:repos/api.example.com/443",
	} {
		b.open(page + "?" + fields)
		b.press(".grant-form button", "Review")
		b.sees("dialog", shown)
	}
	b.open(page + "?who=agent:claude&on=server&as=operator")
	b.press(".grant-form button", "Review")
	b.press("dialog button", "Confirm")
	b.sees("dialog .problem", "this takes an admin")
	b.sees("dialog", "an owner can only make it last longer")
	b.open(page + "?server=db")
	b.sees("main .problem", "user:olga")
	b.until(`!document.querySelector(".grants, #new-grant")`)
}

func TestAnAuditorReadsThousandsOfGrants(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	var lines []string
	for i := range 3000 {
		lines = append(lines, fmt.Sprintf("user:person-%04d grantee tool:db/get_rows", i))
	}
	applySource(t, k, "people", lines...)
	k.Write(tuples.Tuple{Key: tuples.Key{User: "agent:" + markup, Relation: "reader", Object: "server:db"}, Condition: tuples.Until(time.Now().Add(-time.Hour))})
	b, page := newBrowser(t), k.Admin+console.Path+"#grants?server=db"
	b.logIn(page, k.Mint(&identity.Key{Principal: "user:audrey", Role: identity.Auditor}))
	b.sees(".pager", "1–50 of 3,003")
	b.sees(".grants tr:has(.warn)", markup, "expired")
	b.until(`!document.querySelector(".grants button, #new-grant")`)
	b.look("grants-auditor")
	b.press("#grants-next", "")
	b.sees(".pager", "51–100 of 3,003")
	b.until(`document.activeElement.id === "grants-next"`)
	b.typeIn(`[type="search"]`, "ROWS son-299")
	b.sees(".pager", "1–10 of 10")
	b.do(chromedp.Reload())
	b.sees(".pager", "1–10 of 10")
	k.Revoke(lines[2999])
	b.sees(".pager", "1–9 of 9")
}

func TestAnAdminIsToldThatASourceWritesItAgain(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	lines := []string{"team:all#member operator server:db"}
	for i := range 300 {
		lines = append(lines, fmt.Sprintf("user:person-%03d member team:all", i))
	}
	applySource(t, k, "people", lines...)
	k.Connect(t, testkit.Dial{Key: k.Key("agent:oncall")}).ToolNames()
	b := newBrowser(t)
	b.logIn(k.Admin+console.Path+"#grants?server=db", k.Mint(&identity.Key{Principal: "user:root", Role: identity.Admin}))
	b.press(`[aria-label^="Revoke team:all"]`, "")
	b.sees("dialog", "The source people holds it, and its next apply puts it back", "300 callers lose access", "294 more")
	b.look("grants-revoke")
	b.press("dialog button", "Confirm")
	b.sees("main", "Removed team:all#member operator server:db")
}
