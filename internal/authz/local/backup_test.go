package local_test

import (
	"bytes"
	"compress/gzip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/tuples"
)

func (r replica) backup() []byte {
	r.t.Helper()
	var file bytes.Buffer
	check(r.t, r.Backup(r.t.Context(), &file))
	return file.Bytes()
}

func (r replica) restore(file []byte, force bool) error {
	_, err := r.Restore(r.t.Context(), bytes.NewReader(file), authz.Author{Name: "test"}, force)
	return err
}

func compress(text string) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return file.Bytes()
}

func TestABackupMovesBetweenDatabases(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	r := open(t, databases["sqlite"](t))
	r.write(alice + " 2030")
	r.apply("apply:a", alice, bob)
	check(t, r.change(notes.Put("a", &note{"line\n\x00\"two\""}), notes.Put("b", &note{"gone"})))
	check(t, r.change(notes.Delete("b")))
	other, otherModel := r.newStore("other", carol)
	gate, gateModel := r.gate.ID(), r.view().Model().ID
	_, cursor, err := r.Changes(ctx, gate, "", time.Time{}, authz.Page{Size: 1})
	check(t, err)

	for _, kind := range []string{"postgres", "sqlite"} {
		file, database := r.backup(), databases[kind](t)
		target := open(t, database)
		target.apply("catalog:fs", "server:fs server tool:fs/read")
		if r = target; kind == "postgres" {
			r = open(t, database)
		}
		changed := r.gate.Changed()
		contents, err := target.Restore(ctx, bytes.NewReader(file), authz.Author{Name: "test"}, false)
		if check(t, err); contents != (authz.Contents{Stores: 2, Models: 2, Tuples: 3, Records: 1}) {
			t.Errorf("restored %+v", contents)
		}
		<-changed
		r.holds(alice, bob)
		if r.gate.ID() != gate || r.view().Model().ID != gateModel || r.note("a") != "line\n\x00\"two\"" || r.note("b") != "" {
			t.Errorf("on %s: store %s, model %s, notes %q and %q", kind, r.gate.ID(), r.view().Model().ID, r.note("a"), r.note("b"))
		}
		graph, err := r.Graph(ctx, other, otherModel, authz.Consistent)
		check(t, err)
		inOther, _ := graph.Read(ctx, tuples.Filter{})
		same(t, inOther, carol)
	}
	r.apply("apply:a")
	r.holds(alice + " 2030")
	if changes, _, err := r.Changes(ctx, gate, "", time.Time{}, authz.Page{Cursor: cursor}); len(changes) != 4 {
		t.Errorf("the changes feed goes on with %v, %v", changes, err)
	}
}

func TestARestoreDestroysNothingUnasked(t *testing.T) {
	t.Parallel()
	file := open(t, databases["sqlite"](t)).backup()
	for says, use := range map[string]func(replica){
		"tuples: 1":       func(r replica) { r.write(alice) },
		"tuples: 2":       func(r replica) { r.apply("apply:a", alice, bob) },
		"stores: 1":       func(r replica) { r.newStore("other") },
		"note records: 1": func(r replica) { check(t, r.change(notes.Put("a", &note{}))) },
		"models: 1": func(r replica) {
			_, _ = r.gate.WriteModel(t.Context(), parse(t, toolsDSL), authz.Author{Name: "test"}, false)
		},
	} {
		r := open(t, databases["sqlite"](t))
		use(r)
		refused(t, r.restore(file, false), authz.ErrNotEmpty, says, "--force")
		check(t, r.restore(file, true))
		r.holds()
	}
}

// firstFormat returns a backup as the first release wrote them. Every later one must read it.
func firstFormat(t testing.TB) string {
	text, err := os.ReadFile("testdata/backup-v1.jsonl")
	check(t, err)
	return string(text)
}

func TestABadBackupIsRefusedWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r, text := open(t, database), firstFormat(t)
		r.write(carol)
		file := compress(text)
		for i := 10; i < len(file); i += 13 {
			refused(t, r.restore(file[:i], true), authz.ErrBadBackup)
			flipped := bytes.Clone(file)
			flipped[i] ^= 1
			refused(t, r.restore(flipped, true), authz.ErrBadBackup)
		}
		for says, bad := range map[string][]byte{
			"not a toolgate backup": []byte(text),
			"newer toolgate":        compress(strings.Replace(text, `"version":1`, `"version":3`, 1)),
			"cut short":             compress(strings.Replace(text, `{"end":true}`+"\n", "", 1)),
			"damaged":               file[:len(file)-1],
			"a line is not":         append(bytes.Clone(file), file...),
			"the gate's store":      compress(strings.Replace(text, `,\"gate\":true`, "", 1)),
			"the stored model":      compress(strings.Replace(text, "schema_version", "x", 1)),
		} {
			refused(t, r.restore(bad, true), authz.ErrBadBackup, says)
		}
		r.holds(carol)

		check(t, r.restore(file, true))
		r.holds("user:alice can_use tool:fs/read", "user:bob can_use tool:fs/read")
		same(t, r.apply("apply:grants").Removed, "user:bob can_use tool:fs/read")
	})
}

func FuzzRestore(f *testing.F) {
	r := open(f, databases["sqlite"](f))
	f.Add(firstFormat(f))
	f.Fuzz(func(t *testing.T, text string) {
		r.t = t
		before := r.view()
		if err := r.restore(compress(text), true); err != nil && r.view() != before {
			t.Errorf("a refused restore changed the store: %v", err)
		}
		check(t, r.restore(r.backup(), true))
	})
}
