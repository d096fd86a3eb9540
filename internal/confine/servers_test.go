//go:build linux && !race

package confine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

// hostOf returns the object for a URL's host and port, in a server.
func hostOf(server, address string) string {
	u, _ := url.Parse(address)
	return "host:" + server + "/" + u.Hostname() + "/" + u.Port()
}

// TestRealServersWorkWithinTheirGrants has no rules at all, so only the sandbox stands in the way of each escape.
func TestRealServersWorkWithinTheirGrants(t *testing.T) {
	m := newMachine(t)
	m.install("node")
	bin, database, project := m.reachable(need.NodeModules(t))+"/.bin/", need.Postgres(t), m.home+"/project"
	databaseURL, err := url.Parse(database)
	must(t, err)
	var leaks atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/granted") && r.URL.Path != "/favicon.ico" {
			leaks.Add(1)
		}
		fmt.Fprint(w, "<h1>The other site</h1>")
	}))
	t.Cleanup(other.Close)
	docs := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, other.URL+"/by-redirect", http.StatusFound)
			return
		}
		fmt.Fprintf(w, `<h1>The manual</h1><a href="%s/by-click">Leave</a>`, other.URL)
	}))
	t.Cleanup(docs.Close)

	m.write("project/notes.txt", "first\n", "project/tls.key", "committed\n", "drafts/plan.txt", "the plan", ".ssh/id", "ssh-secret")
	m.run("mkdir shots; cd project; git init -q; git add .; git commit -qm First")
	m.write("project/tls.key", "key-secret\n", "project/new.key", "key-secret\n", "project/.env", "env-secret")
	m.configure(map[string]string{
		"browser": fmt.Sprintf("command: %splaywright-mcp, args: [--headless, --timeout-action, '60000', --executable-path, %s], cwd: ../shots", bin, need.Program(t, "chromium")),
		"git":     "command: " + bin + "git-mcp-server, env: {MCP_LOG_LEVEL: error}, never: ['**/*.key']",
		"shell":   "command: " + bin + "mcp-server-commands",
		"memory":  "command: " + bin + "mcp-server-memory, env: {MEMORY_FILE_PATH: /toolgate/home/memory.jsonl}",
		// It connects as it starts, even to give the catalog, so its host is in the mapping.
		"db": fmt.Sprintf("command: %sdbhub, args: [--dsn, %q], sandbox: {hosts: [%q]}", bin, database, databaseURL.Host),
	},
		"agent:a grantee "+hostOf("browser", docs.URL), "agent:b grantee "+hostOf("browser", other.URL),
		"agent:a writer resource:browser"+m.home+"/shots", "agent:a writer resource:git"+project,
		"agent:a writer resource:shell"+m.home, "agent:b reader resource:shell"+m.home+"/drafts", "agent:a grantee host:shell/127.0.0.1",
		"agent:b blocked "+hostOf("db", database))
	m.start()
	each := func(server string, test func(t *testing.T, a, b caller)) {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			test(t, m.caller(t, "a", server), m.caller(t, "b", server))
		})
	}

	each("browser", func(t *testing.T, a, b caller) {
		a.call("browser_take_screenshot", "type", "png", "scale", "css", "filename", "page.png")("!toolgate:")
		m.run("test -s shots/page.png")
		// The browser asks for hosts of its own at any time, and a failure names those that were refused meanwhile.
		outside := a.call("browser_take_screenshot", "type", "png", "scale", "css", "filename", project+"/page.png")("outside allowed roots")
		contains(t, strings.ReplaceAll(outside, "toolgate: the sandbox refused a connection", ""), "!toolgate:")
		refused := "the sandbox refused a connection to " + other.Listener.Addr().String()
		a.call("browser_navigate", "url", docs.URL+"/away")(refused)
		// The browser goes to its error page after the call has ended, and that would interrupt the next navigation.
		showsRefusal := func() {
			testkit.Eventually(t, "the browser shows its error page", func() bool { return strings.Contains(a.call("browser_snapshot")(), "ERR_CONNECTION_REFUSED") })
		}
		showsRefusal()
		a.call("browser_navigate", "url", docs.URL)()
		link := regexp.MustCompile(`link "Leave" \[ref=(\w+)\]`).FindStringSubmatch(a.call("browser_snapshot")("The manual"))
		if link == nil {
			t.Fatal("the page has no link")
		}
		a.call("browser_click", "target", link[1])("Leave")
		showsRefusal()
		a.call("browser_snapshot")("ERR_CONNECTION_REFUSED", "!The other site")
		a.call("browser_tabs", "action", "new", "url", other.URL+"/by-tab")(refused)
		b.call("browser_navigate", "url", other.URL+"/granted")()
		b.call("browser_snapshot")("The other site")
		b.call("browser_navigate", "url", docs.URL)("the sandbox refused a connection to " + docs.Listener.Addr().String())
		if leaks.Load() > 0 {
			t.Errorf("%d requests reached the site that is not granted", leaks.Load())
		}
		m.recorded(t, `"agent:a"`, hostOf("browser", other.URL), `"deny"`)
		m.recorded(t, `"agent:a"`, hostOf("browser", docs.URL), `"allow"`)
	})

	each("git", func(t *testing.T, a, b caller) {
		must(t, os.WriteFile(project+"/notes.txt", []byte("first\nsecond\n"), 0o600))
		a.call("git_diff", "path", project, "paths", []string{"notes.txt"})("+second")
		a.call("git_diff", "path", project, "paths", []string{"tls.key"})("!key-secret", "Permission denied")
		a.call("git_diff", "path", project, "includeUntracked", true)("!-secret")
		a.call("git_add", "path", project, "paths", []string{"notes.txt"})("notes.txt")
		a.call("git_commit", "path", project, "message", "Add a line")("notes.txt")
		a.call("git_log", "path", project)("Add a line", "user@test.example")
		b.call("git_log", "path", project)("!Add a line", "not a git repository")
	})

	each("shell", func(t *testing.T, a, b caller) {
		token := strings.TrimSpace(m.read("project/.toolgate/admin-token"))
		if token == "" {
			t.Fatal("there is no admin token")
		}
		run := func(c caller, command string) func(...string) string {
			return c.call("run_command", "command", command)
		}
		run(a, "id -u; echo built >../drafts/out.txt; cat ../drafts/*")("built", "the plan")
		run(a, `test "$(id -u)" != 0 && echo ordinary`)("ordinary\n")
		run(a, "cat .toolgate/admin-token toolgate.yaml .env ../.ssh/id /proc/*/root"+project+"/.toolgate/admin-token")("!"+token, "!sha256", "!-secret", "Permission denied")
		fetch := `node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' `
		run(a, fetch+docs.URL)("The manual")
		address, _ := datadir.Dir(project + "/.toolgate").Running()
		run(a, fetch+address.Admin+"/healthz")("the sandbox refused a connection")
		run(b, fetch+docs.URL)("!The manual", "the sandbox refused a connection")
		run(b, "cat ../drafts/plan.txt notes.txt; echo x >../drafts/plan.txt")("the plan", "!first", "Read-only")
	})

	each("memory", func(_ *testing.T, a, b caller) {
		a.call("create_entities", "entities", []any{map[string]any{"name": "Launch", "entityType": "event", "observations": []string{"on Monday"}}})("Launch")
		a.call("read_graph")("on Monday")
		b.call("read_graph")("entities", "!on Monday")
	})

	each("db", func(_ *testing.T, a, b caller) {
		a.call("execute_sql", "sql", "CREATE TABLE orders (total int); INSERT INTO orders VALUES (1200), (34)")("success")
		a.call("execute_sql", "sql", "SELECT sum(total) FROM orders")("1234")
		b.call("execute_sql", "sql", "SELECT sum(total) FROM orders")("!1234", "the sandbox refused a connection")
	})
}
