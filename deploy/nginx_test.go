package deploy

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/testkit/testissuer"
)

// A site is three replicas on PostgreSQL, with their upstreams and identity providers.
type site struct {
	replicas []*replica
	steps    *steps
	keys     []string // one for each of sdkClients
	company  *testissuer.Mock
	provider *testissuer.Issuer // of the upstream wiki
}

func TestThreeReplicasBehindNginx(t *testing.T) {
	t.Parallel()
	need.Program(t, "nginx")
	shipped, err := os.ReadFile("nginx.conf")
	check(t, err)
	s := &site{steps: startSteps(t), provider: testissuer.Start(t)}
	s.company = testissuer.StartMock(t, testissuer.MockOptions{Grant: func(url.Values) (access, id testissuer.Claims) {
		return testissuer.Claims{"sub": "olga", "aud": "tools"}, testissuer.Claims{"sub": "olga"}
	}})
	database, wiki, free := need.Postgres(t), startWiki(t, s.provider), testkit.FreeAddresses(t, 6)

	// Each replica has a loopback address of its own, and the same two ports there.
	addresses := map[string]string{}
	for n := 11; n <= 13; n++ {
		own := strings.NewReplacer("127.0.0.1:", fmt.Sprintf("127.0.0.%d:", n))
		agents, admin := own.Replace(free[4]), own.Replace(free[5])
		addresses[fmt.Sprintf("10.0.0.%d:8900", n)], addresses[fmt.Sprintf("10.0.0.%d:8080", n)] = agents, admin
		r := newReplica(t, "", "")
		r.env = append(r.env, "TOOLGATE_SECRET_KEY=the-secret-key-of-these-replicas")
		r.env = append(r.env, "TOOLGATE_LISTEN="+agents, "TOOLGATE_ADMIN_LISTEN="+admin)
		testkit.WriteFile(t, r.dir, "toolgate.yaml", fmt.Sprintf(`
database: %q
public_url: https://%s
trusted_proxies: [127.0.0.1]
oidc: [{issuer: %q, audience: tools, groups_claim: none, client_id: toolgate, client_secret: hush, operators: ["user:olga"]}]
servers: {steps: {url: %q}, wiki: {url: %q, oauth: per_user}}`, database, free[0], s.company.Issuer, s.steps.url, wiki))
		s.replicas = append(s.replicas, r)
	}
	start(s.replicas...)
	for _, name := range sdkClients {
		s.keys = append(s.keys, s.replicas[0].run("key create agent:"+name))
		check(t, s.replicas[0].grant("agent:"+name+" operator server:steps"))
	}

	t.Run("round robin", func(t *testing.T) {
		p := startProxy(t, regexp.MustCompile(`(?m)^\s*hash .*`).ReplaceAllString(string(shipped), ""), free[0:2], addresses)
		// With no other traffic, each request of a login reaches another replica than the one before.
		t.Run("console", func(t *testing.T) { s.logInToConsole(t, p) })
		t.Run("upstream", func(t *testing.T) { s.logInToUpstream(t, p) })
		t.Run("calls", func(t *testing.T) { startLoad(t, p, s.steps, s.keys).advance() })
		if served := p.served("/mcp"); len(served) != 3 {
			t.Errorf("the requests went to %v", served)
		}
	})
	t.Run("as shipped", func(t *testing.T) {
		p := startProxy(t, string(shipped), free[2:4], addresses)
		t.Run("streams", func(t *testing.T) { s.streamFromOneReplica(t, p) })
		t.Run("rolling restart", func(t *testing.T) { s.restartUnderLoad(t, p) })
	})
}

func (s *site) streamFromOneReplica(t *testing.T, p *proxy) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, era := range testkit.Eras {
		agent := p.connect(t, testkit.Dial{Key: s.keys[0], Server: "steps", Era: era, Options: &mcp.ClientOptions{
			ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { s.steps.seen <- struct{}{} },
		}}, nil)
		result, err := agent.CallTool(ctx, &mcp.CallToolParams{Name: "report", Meta: mcp.Meta{"progressToken": "p"}})
		if err != nil || result.IsError {
			t.Fatalf("%s: progress does not arrive before the result: %v, %v", era, result, err)
		}
	}
	if served := p.served("/mcp/steps"); len(served) != 1 {
		t.Errorf("one credential went to %v", served)
	}
}

// restartUnderLoad follows the runbook. nginx is told nothing, and every client's replica stops at some point.
func (s *site) restartUnderLoad(t *testing.T, p *proxy) {
	load := startLoad(t, p, s.steps, s.keys)
	load.advance()
	for _, r := range s.replicas {
		check(t, r.process.Process.Signal(syscall.SIGTERM))
		if <-r.ended; !r.process.ProcessState.Success() {
			t.Errorf("a replica ended with %v", r.process.ProcessState)
		}
		if strings.Contains(r.log.String(), "may be reset") {
			t.Error("a replica could not keep new connections out as it stopped")
		}
		load.advance()
		start(r)
		load.advance()
	}
	testkit.Eventually(t, "the legacy client listens again", func() bool { return t.Failed() || len(load.streams) > 1 })
	load.advance()
}

// browser returns a person's browser, which trusts the proxy.
func (s *site) browser(p *proxy, person string) *http.Client {
	browser := s.provider.Browser(person)
	browser.Transport, browser.Timeout = p.transport, time.Minute
	browser.CheckRedirect = func(*http.Request, []*http.Request) error { return nil } // two logins in a row take more than ten
	return browser
}

func (p *proxy) client() *client.Client {
	return &client.Client{URL: p.admin, GateURL: p.agents, Token: adminToken, HTTP: &http.Client{Transport: p.transport}}
}

//nolint:bodyclose // testissuer.Read does
func (s *site) logInToConsole(t *testing.T, p *proxy) {
	browser, read := s.browser(p, "olga"), testissuer.Read(t)
	// redeem does with a link what the page does, and reports whether that opens the console.
	redeem := func(link string) error {
		_, code, _ := strings.Cut(link, "code=")
		var answer map[string]string
		check(t, json.Unmarshal([]byte(read(browser.PostForm(p.admin+"/console/login", url.Values{"code": {code}}))), &answer))
		if answer["key"] == "" {
			return fmt.Errorf("no key: %s", answer["message"])
		}
		return p.client().As(answer["key"]).Call(t.Context(), http.MethodGet, "/admin/keys", nil, nil)
	}

	var link struct {
		Path string `json:"path"`
	}
	check(t, p.client().Call(t.Context(), http.MethodPost, "/admin/console", nil, &link))
	if err := redeem(link.Path); err != nil {
		t.Errorf("a console link: %v", err)
	}
	for range s.replicas {
		if redeem(link.Path) == nil {
			t.Error("a console link works twice")
		}
	}

	response, err := browser.Get(p.admin + "/console/oidc?issuer=" + url.QueryEscape(s.company.Issuer))
	if page := read(response, err); response.StatusCode != http.StatusOK {
		t.Fatalf("company login: %s", page)
	}
	if err := redeem(response.Request.URL.Fragment); err != nil {
		t.Errorf("company login: %v", err)
	}
}

//nolint:bodyclose // testissuer.Read does
func (s *site) logInToUpstream(t *testing.T, p *proxy) {
	onPage := func(person string, form url.Values) {
		if page := testissuer.Read(t)(s.browser(p, person).PostForm(p.agents+"/oauth/login/wiki", form)); !strings.Contains(page, "Logged in to wiki") {
			t.Fatalf("%s: %s", person, page)
		}
	}
	keys := map[string]string{}
	for _, person := range []string{"alice", "bob", "olga"} {
		keys[person] = s.replicas[0].run("key create user:" + person)
		check(t, s.replicas[0].grant("user:"+person+" operator server:wiki"))
	}
	onPage("alice", url.Values{"key": {keys["alice"]}})
	onPage("olga", url.Values{"issuer": {s.company.Issuer}})
	browser := s.browser(p, "bob")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, p.client().Login("wiki", keys["bob"]).Run(ctx, func(link string) {
		if response, err := browser.Get(link); err == nil {
			response.Body.Close()
		}
	}))

	// Every replica serves a call at once, though only one was told of the first login.
	for person, key := range keys {
		agent := p.connect(t, testkit.Dial{Key: key}, nil)
		for range s.replicas {
			if got, _ := agent.Call("wiki__whoami", nil); got != person {
				t.Errorf("%s is %q to the upstream", person, got)
			}
		}
	}
}

// startWiki returns the URL of an upstream that takes a provider's tokens. Its tool whoami names the token's subject.
func startWiki(t *testing.T, issuer *testissuer.Issuer) string {
	provider, err := oidc.NewProvider(t.Context(), issuer.URL)
	check(t, err)
	server := mcp.NewServer(&mcp.Implementation{Name: "wiki"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "whoami"}, func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		return textResult(r.Extra.TokenInfo.UserID), nil, nil
	})
	mux := http.NewServeMux()
	listener := httptest.NewServer(mux)
	t.Cleanup(func() { listener.CloseClientConnections(); listener.Close() })
	endpoint := listener.URL + "/mcp"
	verify := func(ctx context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		verified, err := provider.Verifier(&oidc.Config{ClientID: endpoint}).Verify(ctx, token)
		if err != nil {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{UserID: verified.Subject, Expiration: verified.Expiry}, nil
	}
	mux.Handle("/metadata", auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{
		Resource: endpoint, AuthorizationServers: []string{issuer.URL}, ScopesSupported: []string{"tools"},
	}))
	mux.Handle("/mcp", auth.RequireBearerToken(verify, &auth.RequireBearerTokenOptions{ResourceMetadataURL: listener.URL + "/metadata"})(
		mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})))
	return endpoint
}
