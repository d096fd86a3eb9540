package console_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/testissuer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// redeem does with a link what the page does. It returns a key, or why there is none.
func redeem(t *testing.T, k *servertest.Kit, link string) (key, message string) {
	t.Helper()
	_, code, _ := strings.Cut(link, "code=")
	var answer map[string]string
	text := testissuer.Read(t)(http.PostForm(k.Admin+console.Path+"login", url.Values{"code": {code}})) //nolint:bodyclose // Read does
	must(t, json.Unmarshal([]byte(text), &answer))
	return answer["key"], answer["message"]
}

// wantStatus asks with a key for the list of keys, which takes an auditor.
func wantStatus(t *testing.T, k *servertest.Kit, key string, want int, text string) {
	t.Helper()
	got := &client.Error{Status: http.StatusOK}
	if err := k.Client.As(key).Call(t.Context(), http.MethodGet, "/admin/keys", nil, nil); err != nil && !errors.As(err, &got) {
		t.Fatal(err)
	}
	if got.Status != want || !strings.Contains(got.Message, text) {
		t.Errorf("got %d %s; want %d %s", got.Status, got.Message, want, text)
	}
}

func TestALinkAndItsLoginEndWithTheKeyThatMadeThem(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]int{"revoked": http.StatusUnauthorized, "suspended": http.StatusForbidden} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := servertest.Start(t, "")
			maker := &identity.Key{Principal: "user:alice", Role: identity.Admin}
			var used, unused struct {
				Path string `json:"path"`
			}
			alice := k.Client.As(k.Mint(maker))
			must(t, alice.Call(t.Context(), http.MethodPost, "/admin/console", nil, &used))
			must(t, alice.Call(t.Context(), http.MethodPost, "/admin/console", nil, &unused))
			key, _ := redeem(t, k, used.Path)
			wantStatus(t, k, key, http.StatusOK, "")

			if name == "revoked" {
				must(t, k.Client.Call(t.Context(), http.MethodDelete, "/admin/keys/"+maker.ID, nil, nil))
			} else {
				k.Grant("user:alice suspended org:main")
			}
			wantStatus(t, k, key, status, name)
			if key, message := redeem(t, k, unused.Path); key != "" || !strings.Contains(message, name) {
				t.Errorf("the link gives %q, %q", key, message)
			}
		})
	}
}

func TestACompanyLoginEndsWithItsPersonsStanding(t *testing.T) {
	t.Parallel()
	issuer := testissuer.Start(t)
	const yaml = "oidc: [{issuer: %s, audience: tools, client_id: toolgate, client_secret: hush, operators: [%s]}]"
	k := servertest.Start(t, fmt.Sprintf(yaml, issuer.URL, "'team:platform', 'user:nina'"))
	reload := func(text string) {
		must(t, os.WriteFile(k.File, []byte(text), 0o600))
		must(t, k.Reload())
	}
	logIn := func(person string) (key, message string) {
		response, err := issuer.Browser(person).Get(k.Admin + console.Path + "oidc?issuer=" + url.QueryEscape(issuer.URL))
		must(t, err)
		response.Body.Close()
		return redeem(t, k, response.Request.URL.Fragment)
	}
	keys := map[string]string{}
	for person, group := range map[string]string{"olga": "platform", "otto": "platform", "oona": "platform", "omar": "platform", "nina": "eng"} {
		issuer.SetGroups(person, group)
		keys[person], _ = logIn(person)
		wantStatus(t, k, keys[person], http.StatusOK, "")
	}

	k.Grant("user:olga suspended org:main")
	wantStatus(t, k, keys["olga"], http.StatusForbidden, "user:olga is suspended")
	if key, message := logIn("olga"); key != "" || !strings.Contains(message, "suspended") {
		t.Errorf("logging in anew gives %q, %q", key, message)
	}

	newer := issuer.Sign(testissuer.Claims{"sub": "otto", "aud": "tools", "groups": []string{"eng"}, "iat": time.Now().Add(2 * time.Second).Unix()})
	k.Connect(t, testkit.Dial{Key: newer})
	wantStatus(t, k, keys["otto"], http.StatusUnauthorized, "no longer an operator")

	k.Revoke("user:oona member team:platform")
	wantStatus(t, k, keys["oona"], http.StatusUnauthorized, "no longer an operator")

	reload(fmt.Sprintf(yaml, issuer.URL, "'team:platform'"))
	wantStatus(t, k, keys["nina"], http.StatusUnauthorized, "no longer an operator")
	wantStatus(t, k, keys["omar"], http.StatusOK, "")

	reload("{}")
	wantStatus(t, k, keys["omar"], http.StatusUnauthorized, "no longer in the config")
}

func TestAPersonsLoginThatNamesNoIssuerHasEnded(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	wantStatus(t, k, k.Mint(&identity.Key{Principal: "user:olga", Role: identity.Auditor, Console: true}), http.StatusUnauthorized, "log in again")
}

func TestMeNamesTheServersThatAPersonOwns(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Grant("user:olga member team:data", "team:data#member owner server:db", "user:olga owner team:eng")
	for key, want := range map[string]string{k.Key("user:olga"): `"owns":["db"]`, k.Key("user:alice"): `"owns":[]`, k.AdminToken: `"owns":[]`} {
		var me jsontext.Value
		must(t, k.Client.As(key).Call(t.Context(), http.MethodGet, "/admin/me", nil, &me))
		if !strings.Contains(string(me), want) {
			t.Errorf("got %s; want %s", me, want)
		}
	}
}

// askForLink returns the path of a link that a credential asks for, or why there is none.
func askForLink(t *testing.T, c *client.Client, request service.ConsoleRequest) (string, error) {
	t.Helper()
	var link struct {
		Path string `json:"path"`
	}
	err := c.Call(t.Context(), http.MethodPost, "/admin/console", request, &link)
	return link.Path, err
}

func TestALinkHasNoMoreRightsThanItsMaker(t *testing.T) {
	t.Parallel()
	issuer := testissuer.Start(t)
	k := servertest.Start(t, fmt.Sprintf("oidc: [{issuer: %s, audience: tools, admin_audience: api, admin_clients: [{client_id: sync, role: admin}]}]", issuer.URL))
	alice, root := k.Key("user:alice"), k.Mint(&identity.Key{Principal: "user:root", Role: identity.Admin})
	auditor := k.Mint(&identity.Key{Principal: "agent:siem", Role: identity.Auditor})
	token := issuer.Sign(testissuer.Claims{"sub": "sync", "aud": "api", "client_id": "sync"})
	readOnly, own := service.ConsoleRequest{}, service.ConsoleRequest{OwnRights: true}
	as := func(key string) service.ConsoleRequest {
		return service.ConsoleRequest{OwnRights: true, PersonKey: key}
	}
	for _, c := range []struct {
		maker   string
		request service.ConsoleRequest
		want    string
	}{
		{k.AdminToken, readOnly, "operator:console/auditor/false"},
		{k.AdminToken, own, "operator:console/admin/false"},
		{k.AdminToken, as(alice), "user:alice/admin/true"},
		{k.AdminToken, as(auditor), "not a person's own key"},
		{k.AdminToken, as(token), "not a person's own key"},
		{k.AdminToken, as("tg_wrong"), "the person's key is refused"},
		{root, readOnly, "operator:console/auditor/false"},
		{root, own, "user:root/admin/true"},
		{root, as(alice), "goes only with"},
		{auditor, readOnly, "operator:console/auditor/false"},
		{auditor, own, "agent:siem/auditor/false"},
		{alice, own, "user:alice//true"},
		{alice, as(alice), "goes only with"},
		{alice, readOnly, "takes the role admin or auditor"},
		{token, own, "use company login"},
	} {
		link, err := askForLink(t, k.Client.As(c.maker), c.request)
		got := fmt.Sprint(err)
		if err == nil {
			var me service.Me
			key, _ := redeem(t, k, link)
			must(t, k.Client.As(key).Call(t.Context(), http.MethodGet, "/admin/me", nil, &me))
			got = fmt.Sprintf("%s/%s/%t", me.Principal, me.Role, me.Person)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("got %s; want %s", got, c.want)
		}
	}
}

func TestALoginWithOwnRightsEndsWithWhatGaveThem(t *testing.T) {
	t.Parallel()
	const yaml = "keys: [{principal: 'user:root', role: %s, sha256: %s}]"
	root := identity.NewSecret()
	k := servertest.Start(t, fmt.Sprintf(yaml, "admin", identity.Hash(root)))
	logIn := func(maker, personKey string) string {
		link, err := askForLink(t, k.Client.As(maker), service.ConsoleRequest{OwnRights: true, PersonKey: personKey})
		must(t, err)
		key, _ := redeem(t, k, link)
		wantStatus(t, k, key, http.StatusOK, "")
		return key
	}
	alice := k.Key("user:alice")
	asRoot, asAlice, asBob, asNobody := logIn(root, ""), logIn(k.AdminToken, alice), logIn(k.AdminToken, k.Key("user:bob")), logIn(k.AdminToken, "")

	must(t, k.Client.Call(t.Context(), http.MethodDelete, "/admin/keys/"+identity.KeyID(alice), nil, nil))
	wantStatus(t, k, asAlice, http.StatusUnauthorized, "revoked")

	must(t, os.WriteFile(k.File, fmt.Appendf(nil, yaml, "auditor", identity.Hash(root)), 0o600))
	k.Restart()
	wantStatus(t, k, asRoot, http.StatusUnauthorized, "no longer has the same rights")
	wantStatus(t, k, asBob, http.StatusOK, "")

	must(t, os.WriteFile(k.Client.Dir.File(datadir.AdminTokenFile), []byte(identity.NewSecret()), 0o600))
	k.Restart()
	wantStatus(t, k, asBob, http.StatusUnauthorized, "has been replaced")
	wantStatus(t, k, asNobody, http.StatusUnauthorized, "has been replaced")
}
