package console_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/tuples"
)

// focusIsOn waits for the focus to be on the element whose label starts with a text.
func (b browser) focusIsOn(label string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.activeElement.ariaLabel.startsWith(%q)", label))
}

func TestALargeMatrixKeepsItsPlace(t *testing.T) {
	t.Parallel()
	wide := mcp.NewServer(&mcp.Implementation{Name: "wide"}, nil)
	var members []string
	for i := range 300 {
		addTool(wide, fmt.Sprintf("get_report_%03d", i), `{"type":"object"}`, i%3 > 0)
		members = append(members, fmt.Sprintf("user:member-%03d member team:eng", i))
	}
	k, _ := startCompany(t, fmt.Sprintf("  wide: {url: %s}", testkit.Upstream(t, wide, testkit.Legacy)))
	k.Grant(append(members, "team:eng#member reader server:wide")...)
	p, b := startProxy(t, k.Admin), newBrowser(t)
	b.logIn(p.URL+console.Path+"#matrix", k.AdminToken)
	b.sees("main", "1–25 of 305 callers", "1–20 of 309 tools", markup)

	p.hang("POST /admin/matrix")
	b.doubleClick("#callers-next", "")
	p.mend()
	b.sees("main", "26–50 of 305 callers")
	b.focusIsOn("next callers")

	b.phone()
	b.press("#cell-0-0", "")
	b.do(chromedp.KeyEvent(kb.PageDown), chromedp.KeyEvent(kb.End), chromedp.KeyEvent(kb.ArrowDown), chromedp.KeyEvent(kb.ArrowLeft), chromedp.KeyEvent("\r"))
	b.focusIsOn("user:member-044, wide/get_report_009: denied")
	b.sees(".matrix-why", "user:member-044")
	b.until(`((box) => box.scrollTop > 0 && box.scrollLeft > 0)(document.querySelector(".matrix-box"))`)
	b.look("matrix")
	b.click(".matrix-why button", "Close")
	b.focusIsOn("user:member-044, wide/get_report_009")
	b.point("#cell-24-18", "")
	for _, heading := range []string{"user:member-044", "wide/get_report_009"} {
		b.until(fmt.Sprintf(`((e, box = e.getBoundingClientRect()) => e.contains(document.elementFromPoint(box.x + box.width / 2, box.bottom - 9)))(%s)`, find(".matrix th", heading)))
	}
	b.photograph("matrix-scrolled-phone")

	evaluate[bool](b, "history.back(), true")
	b.sees(".matrix-why", "user:member-044")
	b.open(evaluate[string](b, "location.href"))
	b.sees("main", "26–50 of 305 callers")
	b.until(`document.querySelector('.cell[aria-pressed="true"]').title.startsWith("user:member-044, wide/get_report_009")`)

	b.open(p.URL + console.Path + "#matrix?callers_from=9000&tools_from=-1")
	b.sees("main", "past the end")
	b.press("#callers-previous", "")
	b.sees("main", "301–305 of 305 callers")
	b.click(".only-allowed", "")
	b.sees("main", "1–25 of more than 25 callers")
	b.sees(".only-allowed", "Only who is allowed a tool on this page")
}

func TestTheMatrixFindsAndFollows(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Grant("user:* grantee tool:db/list_tables")
	b := newBrowser(t)
	b.logIn(k.Admin+console.Path+"#matrix", k.AdminToken)
	b.typeIn(`[aria-label="Search tools"]`, "REPOS__get")
	b.sees("main", "1–1 of 1 tools")
	b.until(`document.querySelector(".cell.bad").title.includes("team:interns#member is blocked")`)
	b.click(`.cell[title^="user:*,"]`, "")
	b.sees(".matrix-why", "every person gains")
	b.look("matrix-everyone")

	b.click(`.cell.good[title^="agent:claude,"]`, "")
	k.Revoke("agent:claude operator server:repos")
	b.focusIsOn("agent:claude, repos/get_file: denied")
	b.sees(".matrix-why", "toolgate tuple write agent:claude grantee tool:repos/get_file")
	brief := tuples.New("agent:claude", "grantee", "tool:repos/get_file")
	brief.Condition = tuples.Until(time.Now().Add(3 * time.Second))
	k.Write(brief)
	b.until(`/denied.*expired/.test(document.activeElement.title)`) // no write marks the end of this grant
	b.do(chromedp.KeyEvent(kb.Escape))
	b.sees("main", "Choose a cell")

	b.click(".only-allowed", "")
	b.sees("main", "1–2 of 2 callers")
	b.press("#cell-0-0", "")
	b.focusIsOn("agent:ci,")
	k.Revoke("team:build#member member team:eng")
	b.focusIsOn("user:alice,")
	b.typeIn(`[aria-label="Search callers"]`, "intern")
	b.sees("main", "No caller that matches “intern” may use")
	b.focusIsOn("Search callers")
}
