package gate_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

func TestACallerWhoIsShutOutHasNoSandboxFiles(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")
	b.Grant("agent:a reader resource:s/srv", "user:bob reader resource:s/srv")
	key, recorded := b.Mint(&identity.Key{Principal: "agent:a", For: "user:bob"}), len(b.Records(audit.Decision))
	expect := func(refusal string) {
		t.Helper()
		r := request(t, b.Kit, key)
		mapping, err := r.SandboxFiles(t.Context(), "s", true)
		check(t, err)
		files, err := r.SandboxFiles(t.Context(), "s", false)
		if refusal != allowed {
			if err == nil || !strings.Contains(err.Error(), refusal) {
				t.Errorf("got %v, want %q", err, refusal)
			}
			return
		}
		check(t, err)
		if narrowed, widened := mapping.Compare(files); narrowed != "" || !widened || !files.Timed || mapping.Timed {
			t.Errorf("narrowed is %v, widened %v, and timed %v", narrowed, widened, files.Timed)
		}
	}
	expect("no delegate tuple")
	b.Grant("agent:a delegate user:bob")
	expect(allowed)
	for _, tuple := range []string{"user:bob blocked server:s", "agent:a blocked server:s"} {
		b.Grant(tuple)
		expect("is suspended, or blocked on server:s")
		b.Revoke(tuple)
	}
	before := request(t, b.Kit, key)
	b.Grant("user:bob suspended " + tuples.Org)
	view, err := b.Store.View(t.Context())
	check(t, err)
	r, err := before.Gate.NewRequest(before.Caller, view)
	check(t, err)
	if _, err := r.SandboxFiles(t.Context(), "s", false); err == nil {
		t.Error("a suspended person has files")
	}
	if len(b.Records(audit.Decision)) != recorded {
		t.Error("asking left a record")
	}
}

func TestSandboxFilesAreTimedIfABlockMayBegin(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")
	dsl, err := os.ReadFile("../model/versions/v2.fga")
	check(t, err)
	withNotice, err := model.Parse(strings.Replace(string(dsl), "define suspended: [", "define suspended: [agent with after, ", 1) +
		"condition after(now: timestamp, start: timestamp) { now >= start }\n")
	check(t, err)
	_, err = b.Store.WriteModel(t.Context(), withNotice, authz.Author{Name: "test"}, false)
	check(t, err)
	b.Grant("agent:a reader resource:s/srv")
	key, suspension := b.Key("agent:a"), tuples.New("agent:a", "suspended", tuples.Org)
	if files, err := request(t, b.Kit, key).SandboxFiles(t.Context(), "s", false); err != nil || files.Timed {
		t.Fatalf("with no condition, got %+v, %v", files, err)
	}
	start := time.Now().Add(time.Hour)
	suspension.Condition = &tuples.Condition{Name: "after", Context: tuples.Context{"start": start.UTC().Format(time.RFC3339)}}
	b.Write(suspension)
	if files, err := request(t, b.Kit, key).SandboxFiles(t.Context(), "s", false); err != nil || !files.Timed {
		t.Errorf("before the suspension, got %+v, %v", files, err)
	}
	later := request(t, b.Kit, key)
	later.Now = start
	if _, err := later.SandboxFiles(t.Context(), "s", false); err == nil {
		t.Error("a suspended agent has files")
	}
}
