package console_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/tuples"
)

const noDatabase = "the database cannot be reached"

// unavailable answers requests as a gate without its database does.
func (p *proxy) unavailable(prefix string) {
	p.fail(prefix, http.StatusServiceUnavailable, `{"code":"unavailable","message":"`+noDatabase+`"}`)
}

// fail answers requests with an error in JSON.
func (p *proxy) fail(prefix string, status int, body string) {
	p.add(prefix, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

// lacks requires that an element does not hold a text at this moment.
func (b browser) lacks(selector, text string) {
	b.t.Helper()
	if evaluate[bool](b, fmt.Sprintf("Boolean(%s)", find(selector, text))) {
		b.t.Errorf("%s says %q:\n%s", selector, text, evaluate[string](b, "document.body.innerText"))
	}
}

func TestAnErrorSelectsNoChangeForAcceptance(t *testing.T) {
	t.Parallel()
	k, repos := startCompany(t, "")
	k.Grant("user:olga owner server:repos")
	p, b := startProxy(t, k.Admin), newBrowser(t)
	b.logIn(p.URL+console.Path+"#upstreams", k.Key("user:olga"))
	b.sees(".server", "The catalog has 5 of its tools")
	addTool(repos, "list_tags", `{"type":"object"}`, true)
	addTool(repos, "upload_all", `{"type":"object"}`, false)
	b.sees(".server", "2 to review")
	b.press(".server a", "repos")
	b.click(".difference label", "upload_all")
	b.sees(".primary", "Accept 1 change")

	p.unavailable("GET /admin/servers")
	b.sees("main .problem", noDatabase)
	b.lacks("main", "list_tags")
	addTool(repos, "wipe", `{"type":"object"}`, false)
	p.mend()
	b.sees(".difference", "wipe")
	const selected = `[...document.querySelectorAll(".difference label:has(:checked)")].map((e) => e.textContent).join()`
	if got := evaluate[string](b, selected); got != "list_tags" {
		t.Errorf("selected after the error: %s", got)
	}
}

func TestAnErrorClosesNoRequest(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	id := openRequest(t, k, k.Connect(t, testkit.Dial{Key: k.Key("agent:oncall")}), "db__drop_table", `{"table":"a"}`)
	p, b := startProxy(t, k.Admin), newBrowser(t)
	b.logIn(p.URL+console.Path+"#approvals", k.Key("user:alice"))
	b.sees(unlocked(id), "Deny")

	p.unavailable("GET /admin/approvals")
	b.sees(".approvals > .problem", noDatabase)
	b.sees(requestCard(id)+" .outcome", noDatabase)
	b.lacks(".approvals", "closed")
	b.lacks(".approvals", "0 waiting")
	p.mend()
	b.sees(".tally", "1 waiting")
	b.sees(unlocked(id), "Deny")
}

func TestAnAnswerThatIsLostIsAskedForAgain(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	id := openRequest(t, k, k.Connect(t, testkit.Dial{Key: k.Key("agent:oncall")}), "db__drop_table", `{"table":"a"}`)
	p, b := startProxy(t, k.Admin), newBrowser(t)
	b.logIn(p.URL+console.Path+"#approvals?id="+id, k.Key("user:alice"))
	p.drop("POST /admin/approvals")
	b.press(unlocked(id), "Deny")
	b.sees(requestCard(id)+" .problem", "the request still waits. Answer again")
}

// reviewAGrant opens the dialog of a grant to agent:new, by way of a proxy.
func reviewAGrant(t *testing.T) (*servertest.Kit, *proxy, browser) {
	t.Helper()
	k, _ := startCompany(t, "")
	p, b := startProxy(t, k.Admin), newBrowser(t)
	b.logIn(p.URL+console.Path+"#grants?server=repos&who=agent:new&on=server&as=operator", k.AdminToken)
	b.press(".grant-form button", "Review")
	return k, p, b
}

func TestAProxysErrorInJSONIsNotTakenForTheGates(t *testing.T) {
	t.Parallel()
	_, p, b := reviewAGrant(t)
	p.fail("POST /stores/", http.StatusGatewayTimeout, `{"message":"timed out"}`)
	b.press("dialog button", "Confirm")
	b.sees("dialog .problem", "A proxy answered 504", "may have been made")
}

func TestAChangeWhoseAnswerIsLostIsNotCalledUnwritten(t *testing.T) {
	t.Parallel()
	k, p, b := reviewAGrant(t)
	p.dropAnswer("POST /stores/")
	b.press("dialog button", "Confirm")
	b.sees("dialog .problem", "confirm again to find out")
	if found := storedTuples(t, k, tuples.Filter{User: "agent:new"}); len(found) != 1 {
		t.Fatalf("stored: %v", found)
	}
	p.mend()
	b.press("dialog button", "Confirm")
	b.sees("dialog", "It is there already", "This is the new plan")
	b.lacks("dialog", "nothing was written")
}
