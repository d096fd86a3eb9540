package explain

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/tuples"
)

func TestAFixSaysWhenItReachesMoreThanNamedCallers(t *testing.T) {
	for name, c := range map[string]struct {
		tuples     []string
		user, want string
	}{
		"all people":                  {nil, "user:*", "every person gains"},
		"a team":                      {nil, "team:eng#member", "anyone in team:eng#member gains"},
		"a team's lapsed grant":       {[]string{"team:eng#member reader server:fs -1h", "user:al member team:eng"}, "user:al", "anyone in team:eng#member gains"},
		"a block over a grant to all": {[]string{"user:* reader server:fs", "user:* blocked tool:fs/read"}, "user:al", "every person gains"},
		"a block of all":              {[]string{"user:al reader server:fs", "user:* blocked server:fs"}, "user:al", "it unblocks every person (user:*)"},
	} {
		answer, err := onDefaultModel(c.tuples...).Why(t.Context(), tuples.Key{User: c.user, Relation: "can_use", Object: "tool:fs/read"}, false)
		if err != nil {
			t.Fatal(err)
		}
		if text := answer.Text(); !strings.Contains(text, c.want) || StandsFor(c.user) != "" && strings.Contains(text, "nobody else") {
			t.Errorf("%s: want %q in\n%s", name, c.want, text)
		}
	}
}
