package front_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestTheOwnerOfARemovedServerIsNotToldOfOthers(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	c.Grant("user:alice owner server:removed")
	for _, path := range []string{"/admin/servers/removed/held", "/admin/servers/removed/tools/read"} {
		for who, want := range map[string]string{"alice": "is configured: use a", "admin": "is configured: use a, b or box"} {
			if _, err := c.call(who, http.MethodGet, path, nil); !strings.HasSuffix(fmt.Sprint(err), want) {
				t.Errorf("%s, for %s: %v", path, who, err)
			}
		}
	}
}
