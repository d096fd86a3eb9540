package console_test

import (
	"testing"

	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/front/console"
)

func TestCharactersThatShowAsNothingAreSpelt(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	k.Grant("user:alice\u034f operator server:repos")
	b := newBrowser(t)
	b.logIn(k.Admin+console.Path+"#upstreams?server=repos", k.AdminToken)
	b.sees(".server", "The catalog has 5 of its tools")
	// A run of variation selectors can carry a whole text to a model.
	must(t, k.Service.Catalog.Declare(t.Context(), "repos", catalog.Declaration{Instructions: catalog.Instructions{Text: "Be kind.\U000e0158\ufe01\u3164\u2800"}}))
	b.sees(".diff", "Be kind.")
	if got, want := evaluate[string](b, `document.querySelector(".diff .good").textContent`), "+Be kind.<U+E0158><U+FE01><U+3164><U+2800>"; got != want {
		t.Errorf("the review shows %+q, want %q", got, want)
	}
	b.open(k.Admin + console.Path + "#grants?server=repos")
	b.sees(".grants .who", "user:alice")
	if got, want := evaluate[string](b, find(".grants .who", "user:alice")+".textContent"), "user:alice<U+034F>"; got != want {
		t.Errorf("the grant shows %+q, want %q", got, want)
	}
}
