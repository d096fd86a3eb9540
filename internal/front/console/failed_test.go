package console_test

import (
	"testing"

	"github.com/toolgate/toolgate/internal/front/console"
)

func TestAFailedCompanyLoginLeadsBackToItsView(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	k, _ := startCompany(t, "")
	const view = "#grants?server=typo"
	b.open(k.Admin + console.Path + view)
	b.sees("h1", "Log in")
	for path, cause := range map[string]string{
		"callback?code=old&state=old": "failed: this login has expired",
		"oidc?issuer=gone":            "failed: no such issuer",
	} {
		b.open(k.Admin + console.Path + path)
		b.sees("[role=alert]", cause)
		b.press("a", "Back to the console")
		b.until(`location.hash === "` + view + `" && document.querySelector("#key") !== null`)
	}
	b.typeIn("#key", k.AdminToken)
	b.press("button", "Log in with this key")
	b.sees("main", "The config has no server named typo.")
}
