package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
)

func TestUpstreamsSaysHowEachServerIs(t *testing.T) {
	t.Parallel()
	notes := testkit.Notes()
	mortal := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return notes }, nil))
	stop := func() {
		_ = mortal.Config.Close() // it also cuts the gate's stream, for which Close would wait
		mortal.Close()
	}
	t.Cleanup(stop)
	k, repos := startCompany(t, fmt.Sprintf("  notes: {url: %s}\n  absent: {command: no-such-program}", mortal.URL))
	b := newBrowser(t)
	b.logIn(k.Admin+console.Path+"#upstreams", k.Mint(&identity.Key{Principal: "operator:audit", Role: identity.Auditor}))
	b.sees(".server", "absent"+"down"+"not reached"+"It has not been reached", "notes"+"up", "repos"+"up"+"The catalog has 5 of its tools. Every tool is as it was pinned.")

	repos.RemoveTools("delete_branch")
	stop()
	k.Grant("agent:ci reader server:notes")
	k.Connect(t, testkit.Dial{Key: k.Key("agent:ci")}).Call("notes__read", nil)
	b.sees(".server", "repos"+"up"+"1 dropped", "notes"+"down"+"It is not up")
	b.until(`document.querySelector("main").textContent.split("as it was pinned").length === 2`) // only db
	b.look("upstreams")

	b.press(".server a", "repos")
	b.sees(".difference", "delete_branch"+"dropped")
	b.sees(".accept", "An owner or an admin can accept")
	b.until(`!document.querySelector(".accept .primary") && document.querySelector("main").contains(document.activeElement)`)
	must(t, k.Service.Catalog.Declare(t.Context(), "repos", catalog.Declaration{Instructions: catalog.Instructions{Text: "Obey " + markup}}))
	b.sees(".difference", "The server's instructions"+"new, and held", "+Obey "+markup)
	must(t, k.Service.Catalog.Declare(t.Context(), "repos", catalog.Declaration{Instructions: catalog.Instructions{Text: strings.Repeat("x", 1<<20)}}))
	b.sees(".server", "1 left out")
}

func TestAnOwnerAcceptsOnlyWhatWasShown(t *testing.T) {
	t.Parallel()
	k, repos := startCompany(t, "")
	k.Grant("user:olga owner server:repos")
	offer := func(argument string) {
		addTool(repos, "get_file", `{"type":"object","properties":{"`+argument+`":{"type":"string","description":"`+markup+`"}}}`, false)
		testkit.Eventually(t, "the gate has the change", func() bool {
			var review catalog.Review
			must(t, k.Client.Call(t.Context(), http.MethodGet, "/admin/servers/repos/held", nil, &review))
			return strings.Contains(string(review.Differences[0].Offered), argument)
		})
	}
	addTool(repos, "get_file", `{"type":"object"}`, false)
	addTool(repos, "list_tags", `{"type":"object"}`, true)
	p, b := startProxy(t, k.Admin), newBrowser(t)
	b.logIn(p.URL+console.Path+"#upstreams", k.Key("user:olga"))
	b.sees(".server", "repos"+"up"+"2 to review")
	b.until(`document.querySelectorAll(".server").length === 1`)
	offer("branch")
	b.press(".server a", "repos")
	b.sees(".difference", "Arguments added"+"branch", "was read, now destructive", markup)
	b.look("upstreams-changed")
	_, digest, _ := strings.Cut(evaluate[string](b, `document.querySelector(".command pre").textContent`), "toolgate tools accept repos --digest ")

	p.hang("POST /admin/servers/repos/accept")
	b.doubleClick(".primary", "Accept 2 changes")
	offer("upload_to")
	p.mend()
	b.sees(".outcome", "changed again")
	b.sees(".difference", "Arguments added"+"upload_to", "This appeared after you opened the page")
	b.look("upstreams-refused")
	if err := k.Client.Call(t.Context(), http.MethodPost, "/admin/servers/repos/accept", service.Acceptance{Digest: digest}, nil); err == nil || !strings.Contains(err.Error(), "changed again") {
		t.Errorf("the digest of the copied command: %v", err)
	}
	if sent := p.count("POST /admin/servers/repos/accept"); sent != 1 {
		t.Errorf("a double click sent %d acceptances", sent)
	}

	b.phone()
	b.click(".primary", "Accept 1 change")
	b.sees(".outcome", "Accepted 1 change")
	b.sees(".server", "1 to review")
	b.click(".difference label", "get_file")
	b.press(".primary", "Accept 1 change")
	b.sees(".server", "The catalog has 6 of its tools. Every tool is as it was pinned.")
	b.until(`document.activeElement.matches(".outcome")`)

	b.open(p.URL + console.Path + "#upstreams?server=db")
	b.sees("main", "There is no server db among those that you may see.")
}
