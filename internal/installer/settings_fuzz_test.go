package installer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/program"
	"github.com/toolgate/toolgate/tuples"
)

// Whatever a .netrc says of a registry, an installer does not get the login of the machine that follows.
func FuzzNetrc(f *testing.F) {
	f.Add("machine registry.example login a password b # c")
	f.Add(`machine registry.example login a password "b c"`)
	f.Add("machine registry.example login")
	path := filepath.Join(f.TempDir(), "netrc")
	needs := &program.Needs{Env: program.Env{"NETRC=" + path}}
	f.Fuzz(func(t *testing.T, first string) {
		const secret = "s3cret"
		if err := os.WriteFile(path, []byte(first+"\nmachine other.example login me password "+secret+"\ndefault login x\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if kept, err := loginsFor(needs, []tuples.Host{{Name: "registry.example"}}); err != nil || strings.Count(kept, secret) > strings.Count(first, secret) {
			t.Fatalf("got %q, %v", kept, err)
		}
	})
}
