package compat

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/authz/fgaclient"
)

func TestCLICreatesAndListsStores(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		server server
		gates  int
	}{"OpenFGA": {server{url: StartOpenFGA(t)}, 0}, "toolgate": {startToolgate(t), 1}} {
		t.Run(name, func(t *testing.T) {
			for range fgaclient.MaxPage {
				c.server.must(t, "/stores", object{"name": "filler"}, new(object))
			}
			run := c.server.cli(t, "")
			out, ok := run("store create billing --model ../model/versions/v1.fga")
			if !ok {
				t.Fatal(out)
			}
			words := strings.Fields(out)
			id := words[len(words)-1] // after the report of the model's tests
			if out, ok := c.server.cli(t, id)("model show"); !ok || !strings.Contains(out, "type tool") {
				t.Errorf("the new store's model is %s", out)
			}
			out, ok = run("store list")
			if !ok || !strings.Contains(out, id+"  billing") || strings.Count(out, "filler") != fgaclient.MaxPage || strings.Count(out, "the gate's") != c.gates {
				t.Errorf("the list is %s", out)
			}
		})
	}
}
