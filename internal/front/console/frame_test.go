package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/testissuer"
)

// isAt waits for a page to show, at exactly this address.
func (b browser) isAt(title, address string) {
	b.t.Helper()
	b.sees("nav [aria-current]", title)
	b.until(fmt.Sprintf("location.hash === %q", address))
}

func (b browser) focuses(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.activeElement.matches(%q)", selector))
}

func TestAnOutageIsShownUntilItEnds(t *testing.T) {
	t.Parallel()
	const live, upToDate = `document.querySelector(".live")`, `!document.querySelector("#outage").textContent`
	k, _ := startCompany(t, "")
	p, b := startProxy(t, k.Admin), newBrowser(t)
	b.open(p.URL + k.ConsoleLink())
	b.until(live)
	for cause, outage := range map[string]struct{ begin, end func() }{
		"The gate did not answer":  {func() { p.hang("") }, p.mend},
		"A proxy answered 502":     {k.Stop, k.Launch},
		"What is shown may be old": {func() { p.drop("GET /admin/decisions") }, p.mend},
	} {
		outage.begin()
		b.sees("#outage", "Not up to date since", cause)
		b.until(`document.querySelector("#outage time") && !` + live)
		b.look("outage")
		outage.end()
		b.until(upToDate + " && " + live)
	}
}

func TestALoginThatEndsSaysWhyAndComesBack(t *testing.T) {
	t.Parallel()
	const address = "#approvals?from=mail"
	k, _ := startCompany(t, "")
	key, b := k.Key("user:alice"), newBrowser(t)
	b.open(k.Admin + console.Path + address)
	b.focuses("#key")
	for wrong, want := range map[string]string{k.Key("agent:ci"): "may not do this", "tg_wrong": "no valid key", "“tg_wrong”": "This is not a key"} {
		b.typeIn("#key", wrong+"\r")
		b.sees(".problem", want)
	}
	b.typeIn("#key", key+"\r")
	b.isAt("Approvals", address)
	b.focuses("main")

	k.Grant("user:alice suspended org:main")
	b.sees(".problem", "Your login has ended: user:alice is suspended")
	b.look("ended")
	k.Revoke("user:alice suspended org:main")
	b.typeIn("#key", key+"\r")
	b.isAt("Approvals", address)

	must(t, k.Client.Call(t.Context(), http.MethodDelete, "/admin/keys/"+identity.KeyID(key), nil, nil))
	b.sees(".problem", "Your login has ended: it has been revoked")
	ctx, closeTab := chromedp.NewContext(b.ctx) // a link from a terminal opens beside the form
	defer closeTab()
	tab := browser{t, ctx}
	tab.open(k.Admin + k.ConsoleLink())
	tab.isAt("Approvals", address)
}

func TestALogOutThatFailsSaysSo(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	p, b := startProxy(t, k.Admin), newBrowser(t)
	wantLogins := func(want int) {
		t.Helper()
		if keys, err := k.Service.Identity().Keys(t.Context()); err != nil || len(keys) != want {
			t.Errorf("the logins are %v, %v; want %d", keys, err, want)
		}
	}
	link := p.URL + k.ConsoleLink()
	b.open(link)
	b.until(`!location.href.includes("code")`)
	p.drop("DELETE")
	b.click("#logout", "")
	b.sees("#problem", "You may still be logged in")
	b.photograph("not-logged-out")
	wantLogins(1)
	p.hang("DELETE")
	b.doubleClick("#logout", "")
	p.mend()
	b.focuses("#key")
	b.look("login")
	wantLogins(0)

	b.open(link)
	b.sees(".problem", "This link has been used")
	b.open(p.URL + k.ConsoleLink())
	p.drop("DELETE")
	b.click("#logout", "")
	b.click("#forget", "")
	b.until(`document.querySelector("#key") && !sessionStorage.getItem("key")`)
	wantLogins(1)

	b.open(p.URL + k.ConsoleLink())
	p.dropAnswer("DELETE")
	b.click("#logout", "")
	b.sees(".problem", "Your login has ended")
	wantLogins(1)
}

func TestAnAddressSurvivesEachLoginOnTwoReplicas(t *testing.T) {
	t.Parallel()
	const address = "#upstreams?from=a+mail%3F"
	issuer := testissuer.Start(t)
	issuer.SetGroups("olga", "platform")
	pair := servertest.StartBalanced(t, fmt.Sprintf("oidc: [{issuer: %s, audience: toolgate, client_id: toolgate, client_secret: hush, operators: ['team:platform']}]", issuer.URL))
	for want, logIn := range map[string]func(browser){
		"admin-token" + "admin":        func(b browser) { b.typeIn("#key", pair.Client.Token+"\r") },
		"operator:console" + "auditor": func(b browser) { b.open(pair.Admin + pair.Replicas[0].ConsoleLink()) },
		"user:olga" + "auditor":        func(b browser) { b.press("a", "Continue with") },
	} {
		b := newBrowser(t)
		b.open(issuer.Become("olga"))
		b.open(pair.Admin + "/" + address)
		b.focuses("#key")
		logIn(b)
		b.sees("#me", want)
		b.isAt("Upstreams", address)
		b.do(chromedp.Reload())
		b.isAt("Upstreams", address)
		b.press("nav a", "Approvals")
		b.isAt("Approvals", "#approvals")
		b.focuses("main")
		evaluate[bool](b, "(history.back(), true)")
		b.isAt("Upstreams", address)
	}
}

func TestTheFrameFollowsRightsAndRequests(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	b := newBrowser(t)
	b.phone()
	b.logIn(k.Admin+console.Path+"#grants", k.Key("user:alice"))
	b.sees("h1", "Grants is not open to you")
	b.look("not-open")
	k.Grant("user:alice owner server:repos")
	b.isAt("Grants", "#grants")

	k.Connect(t, testkit.Dial{Key: k.Key("agent:oncall")}).Call("db__drop_table", nil)
	b.until(`document.title === "(1) Grants · toolgate"`)
	b.sees("nav .count", "1")
	k.Revoke("user:alice owner server:repos")
	b.sees("h1", "Grants is not open to you")
	b.click("nav a", "Approvals")
	b.isAt("Approvals", "#approvals")

	b.click("#logout", "")
	b.focuses("#key")
	b.logIn(k.Admin+console.Path+"#nowhere", k.Mint(&identity.Key{Principal: "user:" + strings.Repeat("long-name.", 8) + "example", Role: identity.Admin}))
	b.sees("h1", "There is no such page")
	b.until(`[...document.querySelectorAll("header a, header button")].every((e) => e.getBoundingClientRect().right <= innerWidth)`)
	b.look("header")
}
