package mcp_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

// fixture is the server that the conformance suite is written for.
const fixture = "github.com/modelcontextprotocol/go-sdk/conformance/everything-server"

// startFixture returns the fixture's URL. It cannot report a port of its own choosing, so it gets one that was just free.
func startFixture(t *testing.T, era testkit.Era) string {
	binary := testkit.Build(t, fixture)
	address := testkit.FreeAddresses(t, 1)[0]
	testkit.Serve(t, exec.Command(binary, "-http="+address, fmt.Sprint("-stateless=", era == testkit.Modern)), address)
	return "http://" + address
}

// withKey stands before the gate and adds a key, since the suite sends none.
func withKey(t *testing.T, gate, key string) string {
	target, err := url.Parse(gate)
	if err != nil {
		t.Fatal(err)
	}
	shim := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
		r.Out.Header.Set("Authorization", "Bearer "+key)
		if r.Out.Body != nil {
			body, _ := io.ReadAll(r.Out.Body) // or an early answer races with the rest of it
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
	}, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }})
	t.Cleanup(func() {
		shim.CloseClientConnections()
		shim.Close()
	})
	return shim.URL
}

func npm(t *testing.T, program string) string {
	return filepath.Join(need.NodeModules(t), ".bin", program)
}

func TestConformance(t *testing.T) {
	required := map[testkit.Era]int{testkit.Legacy: 30, testkit.Modern: 37}
	inEachEra(t, func(t *testing.T, era testkit.Era) {
		suite := npm(t, "conformance")
		k := startGate(t, startFixture(t, era), "roots: true, follow_changes: true")
		patience, err := filepath.Abs("testdata/patience.cjs")
		if err != nil {
			t.Fatal(err)
		}
		out := run(t, []string{fmt.Sprintf("NODE_OPTIONS=--require %q", patience)}, suite, "server", "--url", withKey(t, k.Gate, operator(k, "agent:suite"))+"/mcp/s", "--requirements", string(era))
		_, summary, _ := strings.Cut(out, "=== SUMMARY ===")
		all, unscored, _ := strings.Cut(summary, "Not scored")
		count := func(mark string) int { return strings.Count(all, mark) - strings.Count(unscored, mark) }
		if count("✓") != required[era] || count("✗") != 0 {
			t.Fatalf("want %d required scenarios to pass:%s", required[era], summary)
		}
	})
}

// run returns the output of a program that succeeds, in a home of its own.
func run(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.WaitDelay = t.TempDir(), time.Second
	command.Env = append([]string{"HOME=" + command.Dir, "PATH=" + os.Getenv("PATH")}, env...)
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", filepath.Base(program), err, out)
	}
	return string(out)
}
