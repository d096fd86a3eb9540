package activity_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/audit/activity"
	"github.com/toolgate/toolgate/internal/wire"
)

// summarize sums one agent's records, whose ids are their places.
func summarize(t *testing.T, match string, records ...audit.Record) *activity.Agent {
	t.Helper()
	each := func(yield func(*audit.Record, error) bool) {
		for i, r := range records {
			r.Kind, r.Caller, r.ID, r.Time = audit.Decision, "agent:ci", fmt.Sprint(i), time.Unix(int64(i+1), 0)
			if !yield(&r, nil) {
				return
			}
		}
	}
	agents, err := activity.Summarize(activity.Calls(each, activity.Filter{Match: match}))
	if err != nil || len(agents) != 1 {
		t.Fatalf("%d agents, %v", len(agents), err)
	}
	return agents[0]
}

func wantEntries(t *testing.T, list activity.List, want ...string) {
	t.Helper()
	var got []string
	for _, e := range list.Entries {
		got = append(got, fmt.Sprintf("%s %v x%d #%s", e.Name, e.On, e.Count, e.Decision))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func call(verdict, tool string, objects ...string) audit.Record {
	return audit.Record{Method: wire.CallTool, Verdict: verdict, Tool: "tool:" + tool, Objects: objects}
}

func TestASummaryKeepsWhatWasRefusedApart(t *testing.T) {
	records := []audit.Record{
		call("allow", "fs/read", "resource:fs/srv/a"),
		call("allow", "fs/read", "resource:fs/srv/a"),
		call("deny", "fs/read", "resource:fs/etc/shadow"),
		call("allow", "web/open", "host:web/docs.example/443"),
		{Method: audit.ConnectMethod, Verdict: "allow", Tool: "host:web/docs.example/443"},
		{Method: audit.ConnectMethod, Verdict: "allow", Tool: "host:web/cdn.example/443"},
		{Method: audit.ConnectMethod, Verdict: "deny", Tool: "host:web/ads.example/443"},
	}
	a := summarize(t, "", records...)
	if a.Calls != 4 || a.Refused != 2 {
		t.Errorf("%d calls, %d refusals", a.Calls, a.Refused)
	}
	wantEntries(t, a.Tools, "open [] x1 #3", "read [] x2 #1")
	wantEntries(t, a.Files, "/srv/a [] x2 #1")
	wantEntries(t, a.Hosts, "cdn.example:443 [] x1 #5", "docs.example:443 [] x1 #3")
	wantEntries(t, a.Refusals, "ads.example:443 [] x1 #6", "read [/etc/shadow] x1 #2")
	for match, calls := range map[string]int{"SHAD": 1, "fs__re": 3, "fs/re": 3, "ads.": 1} {
		if got := summarize(t, match, records...).Calls; got != calls {
			t.Errorf("%q matches %d calls, want %d", match, got, calls)
		}
	}
}

func TestManyFilesDoNotHideARefusal(t *testing.T) {
	var records []audit.Record
	for i := range 250 {
		records = append(records, call("allow", "fs/read", fmt.Sprint("resource:fs/srv/", i)))
	}
	a := summarize(t, "", append(records, call("deny", "fs/read", "resource:fs/etc/shadow"))...)
	if len(a.Files.Entries) != 200 || a.Files.Unlisted != 50 {
		t.Errorf("%d files listed, and %d not", len(a.Files.Entries), a.Files.Unlisted)
	}
	wantEntries(t, a.Refusals, "read [/etc/shadow] x1 #250")
}
