// Package compat tests toolgate against OpenFGA's own server, suites, CLI and SDKs.
// It is a module of its own, so that they stay out of the product. Start with [StartOpenFGA] and suites_test.go.
package compat

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/internal/testkit"
)

// building keeps parallel tests from each compiling the same tool.
var building sync.Mutex

// Tool returns the binary of one of this module's tools: openfga or fga. The first time, that builds it.
func Tool(t testing.TB, name string) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	command := exec.CommandContext(t.Context(), "go", "tool", "-n", name)
	command.Stderr = os.Stderr
	path, err := command.Output()
	if err != nil {
		t.Fatalf("building %s: %v", name, err)
	}
	return strings.TrimSpace(string(path))
}

// StartOpenFGA runs the real server until the test ends, and returns its URL.
// It listens on loopback only, and has its default settings but for flags.
func StartOpenFGA(t testing.TB, flags ...string) string {
	t.Helper()
	url, _ := StartOpenFGAWithGRPC(t, flags...)
	return url
}

// StartOpenFGAWithGRPC is [StartOpenFGA], and also returns the address of its gRPC port.
func StartOpenFGAWithGRPC(t testing.TB, flags ...string) (url, grpc string) {
	t.Helper()
	binary := Tool(t, "openfga")
	addresses := testkit.FreeAddresses(t, 2)
	server := exec.Command(binary, append([]string{
		"run", "--http-addr", addresses[0], "--grpc-addr", addresses[1],
		"--metrics-enabled=false", "--playground-enabled=false", "--log-level=fatal",
	}, flags...)...)
	server.Env = append(os.Environ(), "TMPDIR="+shortTempDir(t)) // for its socket file
	server.Stderr = os.Stderr
	testkit.Serve(t, server, addresses[0])
	url = "http://" + addresses[0]
	testkit.Eventually(t, "OpenFGA is healthy", func() bool {
		response, err := http.Get(url + "/healthz")
		if err != nil {
			return false
		}
		response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
	return url, addresses[1]
}

// shortTempDir is t.TempDir without the test's name, which can make a socket's path too long.
func shortTempDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "fga")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
