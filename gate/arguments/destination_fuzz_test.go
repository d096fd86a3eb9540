package arguments

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/toolgate/toolgate/tuples"
)

// The host and port that a host check decides on are those that net/url finds.
func FuzzDestination(f *testing.F) {
	for _, seed := range []string{"postgres://u:p%40@DB.example./x?host=y", "https://[2001:db8::1]:8443#@b", "db.example:5432"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		to, err := readDestination(text)
		if !strings.Contains(text, "://") {
			text = "//" + text
		}
		u, unparsed := url.Parse(text)
		if err != nil || unparsed != nil || strings.HasPrefix(to.Host, "*") { // routeTo refuses a wildcard
			return
		}
		port, _ := strconv.ParseUint(u.Port(), 10, 16)
		want, err := tuples.NewHost(u.Hostname(), cmp.Or(uint16(port), schemePorts[u.Scheme]))
		if err != nil || to.Host != want.Name || to.Port != want.Port {
			t.Fatalf("%q is read as %+v, and by net/url as %v, %v", text, to, want, err)
		}
	})
}

// The lines for git's ignore file cover a name exactly if the glob that they come from does.
func FuzzIgnoredNames(f *testing.F) {
	f.Add("*.{pem,k{ey,s}}", "a.key")
	f.Add(`\{a,b\}`, "a")
	f.Add(`{a\,b,c\}}`, "a,b")
	f.Add(`a\\{b,c}`, `a\b`)
	f.Fuzz(func(t *testing.T, glob, name string) {
		// Expanding can join stars into **, so that is left to the names of one segment, where it means the same.
		if !doublestar.ValidatePattern(glob) || strings.Count(glob, ",") > 8 || strings.Count(glob, "*") > 4 || name == "" || strings.Contains(glob+name, "/") {
			t.Skip()
		}
		lines := expandBraces(glob)
		if ignored := slices.ContainsFunc(lines, func(line string) bool { return doublestar.MatchUnvalidated(line, name) }); ignored != doublestar.MatchUnvalidated(glob, name) {
			t.Fatalf("%q becomes %q, for which %q is ignored: %t", glob, lines, name, ignored)
		}
	})
}
