package console_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

// To upgrade Preact, change its version in .ci/package.json, run .ci/setup, and copy these files.
func TestTheServedPreactIsThePinnedRelease(t *testing.T) {
	t.Parallel()
	release := filepath.Join(need.NodeModules(t), "preact")
	for name, source := range map[string]string{"preact.mjs": "dist/preact.mjs", "hooks.mjs": "hooks/dist/hooks.mjs", "LICENSE": "LICENSE"} {
		original, err := os.ReadFile(filepath.Join(release, source))
		must(t, err)
		// This is the one change: a browser finds a package by name only through an inline import map, which the content security policy forbids.
		want := strings.Replace(string(original), `from"preact"`, `from"./preact.mjs"`, 1)
		served := httptest.NewRecorder()
		console.Handler(nil, nil).ServeHTTP(served, httptest.NewRequest(http.MethodGet, console.Path+"preact/"+name, nil))
		if served.Body.String() != want {
			t.Errorf("page/preact/%s differs from %s in %s", name, source, release)
		}
	}
}
