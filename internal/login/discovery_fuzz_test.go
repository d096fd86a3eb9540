package login

import (
	"net/url"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/text/term"
)

// What a server's challenge or metadata names passes only for that server's own origin and issuer, and is safe to print.
func FuzzDiscoveredURL(f *testing.F) {
	f.Add(`Basic realm="a", Bearer resource_metadata="https://MCP.example:443/a/?key=1"`)
	f.Add("https://id.example/{tenantid}/v2/")
	f.Add("https://mcp.example/a")
	target := &url.URL{Scheme: "https", Host: "mcp.example", Path: "/a/b"}
	f.Fuzz(func(t *testing.T, text string) {
		for _, link := range []string{text, bearerChallenge([]string{text})["resource_metadata"]} {
			u, _ := url.Parse(link)
			if covers(link, target) && (u.Scheme != "https" || !strings.EqualFold(strings.TrimSuffix(strings.TrimSuffix(u.Host, ":443"), ":"), target.Host) ||
				!strings.HasPrefix(target.Path+"/", u.Path)) {
				t.Errorf("%q covers %s", link, target)
			}
			if sameIssuer(link, "https://id.example/t/v2") && !strings.HasPrefix(link, "https://id.example/") {
				t.Errorf("%q passes for the issuer", link)
			}
			if quoted := quoteURL(link); strings.Contains(quoted, "?") || strings.ContainsFunc(quoted, func(r rune) bool { return r < 0x100 && term.Hidden(r) }) {
				t.Errorf("%q is printed as %s", link, quoted)
			}
		}
	})
}
