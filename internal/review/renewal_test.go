package review_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/tuples"
)

func TestARecordedDecisionsFixWritesWhatItsCommandDoes(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "servers: {notes: {url: "+testkit.Upstream(t, testkit.Notes(), testkit.Modern)+"}}")
	k.Write(tuples.Tuple{Key: tuples.New("agent:a", "grantee", "tool:notes/read").Key, Condition: tuples.Until(time.Now().Add(-time.Hour))})
	id := call(t, k, k.Connect(t, testkit.Dial{Key: k.Key("agent:a")}), "notes__read", nil)
	later := time.Now().Truncate(time.Second).Add(time.Second) // an expiry has whole seconds
	time.Sleep(time.Until(later))

	fix := decisionOf(t, k, id).Fixes[0]
	if end, _ := fix.Write[0].Expires(); !strings.HasSuffix(fix.Commands[0], "--expires 1d") || end.Before(later.Add(24*time.Hour)) {
		t.Errorf("at %v, the tuple of %q ends at %v", later, fix.Commands, end)
	}
}
