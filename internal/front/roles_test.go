package front_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit/testissuer"
)

func TestEveryEndpointWithEveryCredential(t *testing.T) {
	t.Parallel()
	const (
		discovery  = `GET /.well-known/authzen-configuration/.*`
		queries    = `POST /stores/.*/(check|batch-check|expand|list-objects|streamed-list-objects|list-users|access/v1/.*)|` + discovery
		own        = `(GET|DELETE) /admin/me|GET /admin/approvals.*|POST /admin/console`
		people     = `POST /admin/approvals/.*|(GET|POST) /admin/requests|POST /admin/me/why|GET /admin/me/access`
		keys       = `(GET|POST) /admin/keys|DELETE /admin/keys/.*`
		models     = `GET /stores/[^/]+(/authorization-models.*)?`
		writes     = `GET /admin/info|POST /stores/.*/(write|read)|POST /admin/(plan|tuples/.*)|` + models
		everyStore = `POST /stores|GET /metrics|GET /admin/(backup|activity|decisions|audit.*)|POST /admin/(restore|console)|\w+ /admin/imports/.*`
		lasting    = `POST /admin/(keys|tasks|console|restore|servers/.*/login)|GET /admin/backup`
		// The stores and servers in these paths are not the owner's. owners_test.go has those that are.
		owned = `GET /admin/(info|tools|servers|decisions.*|activity|audit|audit/tail)|POST /admin/(why|plan|tuples/(apply|plan|read))`
	)
	issuer := testissuer.StartMock(t, testissuer.MockOptions{})
	k := servertest.Start(t, "oidc: [{issuer: '"+issuer.Issuer+"', audience: gate, admin_audience: api, admin_clients: [{client_id: sync, role: writer}]}]")
	token := func(audience string) string {
		return issuer.Sign(testissuer.Claims{"aud": audience, "sub": "sync", "client_id": "sync"})
	}
	heldTo := func(store string) string {
		return k.Mint(&identity.Key{Principal: "user:root", Role: identity.Admin, Store: store})
	}
	k.Grant("user:olga owner server:own", "agent:x member team:all", "team:all#member owner server:none")
	withRole := func(role identity.Role) string { return k.Mint(&identity.Key{Principal: "agent:x", Role: role}) }
	root := &identity.Key{Principal: "user:root", Role: identity.Admin}
	k.Mint(root)
	for name, c := range map[string]struct{ token, opens, but string }{
		"the admin token":          {k.AdminToken, `.*`, people},
		"admin":                    {withRole(identity.Admin), `.*`, people},
		"a named admin":            {k.Mint(&identity.Key{Principal: "user:root", Role: identity.Admin}), `.*`, ``},
		"an admin's console login": {k.Mint(&identity.Key{Principal: root.Principal, Role: root.Role, Console: true, Origin: "key:" + root.ID}), `.*`, lasting},
		"auditor":                  {withRole(identity.Auditor), `GET .*|POST .*/(read|why|who|matrix|plan|unused)|` + queries + `|` + own, `GET /admin/(backup|imports/.*)|` + people},
		"checker":                  {withRole(identity.Checker), `GET /admin/info|` + queries + `|` + models, ``},
		"writer":                   {withRole(identity.Writer), writes, ``},
		"offboarder":               {withRole(identity.Offboarder), `GET /admin/info|POST /admin/offboard`, ``},
		"an OAuth client":          {token("api"), writes, ``},
		"an MCP client":            {token("gate"), ``, ``},
		"held to the gate's store": {heldTo(k.Store.ID()), `.*`, `\w+ /stores/.*|` + discovery + `|` + everyStore},
		"held to the path's store": {heldTo("none"), `GET /admin/(info|imports)|GET /stores|\w+ /stores/.*|` + discovery, ``},
		"held to another store":    {heldTo("other"), `GET /admin/(info|imports)|GET /stores`, ``},
		"a person's own agent":     {k.Mint(&identity.Key{Principal: "agent:alice/x", For: "alice", Own: true}), ``, ``},
		"issuer":                   {withRole(identity.Issuer), `GET /admin/info|.* /admin/tasks.*`, ``},
		"a person":                 {k.Key("user:alice"), keys + `|` + own + `|` + people, ``},
		"an owner":                 {k.Key("user:olga"), keys + `|` + own + `|` + people + `|` + owned, ``},
		"an agent":                 {k.Mint(&identity.Key{Principal: "agent:x", For: "alice"}), ``, ``},
		"a task":                   {k.Mint(&identity.Key{Principal: "agent:x", For: "alice", Task: true, Intent: "x"}), ``, ``},
		"a wrong key":              {"tg_wrong", ``, ``},
		"nobody":                   {"", ``, ``},
	} {
		matches := func(pattern, endpoint string) bool {
			return regexp.MustCompile(`^(` + pattern + `)$`).MatchString(endpoint)
		}
		for endpoint := range k.API.Endpoints() {
			if endpoint == "DELETE /admin/me" && strings.Contains(name, "console") {
				continue // it would end the login
			}
			method, path, _ := strings.Cut(regexp.MustCompile(`\{\w+\}`).ReplaceAllString(endpoint, "none"), " ")
			ctx, cancel := context.WithCancel(t.Context())
			body, err := k.Client.As(c.token).Stream(ctx, method, path, strings.NewReader("?"))
			if err == nil {
				body.Close()
			}
			cancel()
			failure, failed := errors.AsType[*client.Error](err)
			if err != nil && (!failed || failure.Code == "undefined_endpoint") {
				t.Fatalf("%s: %v", endpoint, err)
			}
			refused := failed && slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests}, failure.Status)
			if want := matches(c.opens, endpoint) && !matches(c.but, endpoint); want == refused {
				t.Errorf("%s, %s: %v; want it open: %v", name, endpoint, err, want)
			}
		}
	}
	if err := k.Client.As("").Call(t.Context(), http.MethodGet, "/healthz", nil, nil); err != nil {
		t.Error(err)
	}
}

func TestAnEndpointWithoutARoleIsClosed(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	request, response := httptest.NewRequest(http.MethodGet, "/admin/new", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+k.AdminToken)
	m := rest.NewMux(k.Service, time.Minute)
	rest.Route(m, "GET /admin/new", service.Operation[service.None, service.None]{}, rest.Strict, rest.Reply)
	m.ServeHTTP(response, request)
	if response.Code != http.StatusForbidden {
		t.Errorf("status %d", response.Code)
	}
}

func TestTheAuditLogNamesAdmins(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	key := &identity.Key{Principal: "user:root", Role: identity.Admin}
	if err := k.Client.As(k.Mint(key)).Call(t.Context(), http.MethodPost, "/admin/keys", service.KeyRequest{Principal: "agent:new"}, nil); err != nil {
		t.Fatal(err)
	}
	if changes := k.Records(audit.Change); !strings.Contains(changes[len(changes)-1].Caller, "user:root") {
		t.Errorf("recorded %+v", changes[len(changes)-1])
	}
}
