package audit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEachKindOfTamperingIsNamed(t *testing.T) {
	t.Parallel()
	original := written(t, Options{}, 250) // records 1 to 252, signed at 1, 100, 200 and 252
	if f := sound(t, Trail{Dir: original}, Proof{})[0]; f.Last != 252 || f.Signed != 252 || f.Checkpoints != 4 {
		t.Fatalf("untouched: %+v", f)
	}
	alter := func(l []string) []string {
		l[149] = strings.Replace(l[149], "allow", "deny", 1)
		return l
	}
	for name, c := range map[string]struct {
		change func([]string) []string
		seq    uint64
		reason string
	}{
		"an edit":             {alter, 150, "has been edited"},
		"an edit, rehashed":   {func(l []string) []string { rechain(alter(l)[:150]); return l }, 150, "does not follow"},
		"a removed record":    {func(l []string) []string { return slices.Delete(l, 49, 50) }, 50, "removed, repeated or reordered"},
		"a repeated record":   {func(l []string) []string { return slices.Insert(l, 49, l[48]) }, 50, "removed, repeated or reordered"},
		"reordering":          {func(l []string) []string { l[49], l[50] = l[50], l[49]; return l }, 50, "removed, repeated or reordered"},
		"an inserted line":    {func(l []string) []string { return slices.Insert(l, 49, "{}\n") }, 50, "not an audit record"},
		"a cut head":          {func(l []string) []string { return l[10:] }, 1, "starts at record 11"},
		"a cut tail":          {func(l []string) []string { return l[:230] }, 231, "tail has been cut"},
		"a cut like a crash":  {func(l []string) []string { return append(l[:230], l[230][:60]) }, 231, "tail has been cut"},
		"an emptied file":     {func([]string) []string { return nil }, 1, "tail has been cut"},
		"a rewritten chain":   {func(l []string) []string { return rechain(alter(l)) }, 101, "has been rewritten"},
		"converted line ends": {func(l []string) []string { return []string{strings.ReplaceAll(strings.Join(l, ""), "\n", "\r\n")} }, 1, "CRLF"},
		"a newer format":      {func(l []string) []string { return append(l, `{"v":2,"seq":253}`+"\n") }, 253, "upgrade toolgate"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyOf(t, original)
			edit(t, dir, activeFile, c.change)
			if seq := faulty(t, Trail{Dir: dir}, Proof{}, c.reason); seq != c.seq {
				t.Errorf("it names record %d, want %d", seq, c.seq)
			}
		})
	}
}

func TestTamperingWithTheProof(t *testing.T) {
	t.Parallel()
	original := written(t, Options{}, 150)
	kept := Proof{Anchors: filepath.Join(original, anchorFile), PublicKeys: []string{filepath.Join(original, publicFile)}}
	t.Run("a whole new log with its own key", func(t *testing.T) {
		forged := Trail{Dir: written(t, Options{}, 150)}
		faulty(t, forged, kept, "has been rewritten")
		faulty(t, forged, Proof{PublicKeys: kept.PublicKeys}, "no checkpoint by the public key")
		faulty(t, forged, Proof{Anchors: kept.Anchors}, "no checkpoint by the public key")
	})
	t.Run("the keys of several replicas, in any order", func(t *testing.T) {
		other := filepath.Join(written(t, Options{}, 1), publicFile)
		sound(t, Trail{Dir: original}, Proof{PublicKeys: []string{other, kept.PublicKeys[0]}})
		sound(t, Trail{Dir: original}, Proof{PublicKeys: []string{kept.PublicKeys[0], other}})
		faulty(t, Trail{Dir: original}, Proof{PublicKeys: []string{other}}, "another log's")
	})
	t.Run("a whole new log with the stolen key", func(t *testing.T) {
		dir := copyOf(t, original)
		ok(t, errors.Join(os.Remove(filepath.Join(dir, activeFile)), os.Remove(filepath.Join(dir, anchorFile))))
		faulty(t, Trail{Dir: written(t, Options{Dir: dir}, 150)}, kept, "has been rewritten")
	})
	t.Run("tail and anchors cut together", func(t *testing.T) {
		dir := copyOf(t, original)
		edit(t, dir, activeFile, func(l []string) []string { return l[:100] })
		edit(t, dir, anchorFile, func(l []string) []string { return l[:2] })
		faulty(t, Trail{Dir: dir}, kept, "tail has been cut")
	})
	t.Run("a forged checkpoint", func(t *testing.T) {
		dir := copyOf(t, original)
		edit(t, dir, anchorFile, func(l []string) []string { l[1] = strings.Replace(l[1], `"seq":100`, `"seq":99`, 1); return l })
		faulty(t, Trail{Dir: dir}, Proof{}, "forged")
	})
	for file, reason := range map[string]string{anchorFile: "no checkpoint", activeFile: "tail has been cut", publicFile: "no checkpoint"} {
		t.Run("no "+file, func(t *testing.T) {
			dir := copyOf(t, original)
			ok(t, os.Remove(filepath.Join(dir, file)))
			faulty(t, Trail{Dir: dir}, Proof{}, reason)
		})
	}
	t.Run("a replaced secret", func(t *testing.T) {
		dir := copyOf(t, original)
		ok(t, os.Remove(filepath.Join(dir, secretFile)))
		faulty(t, Trail{Dir: written(t, Options{Dir: dir}, 1)}, Proof{}, "another key")
	})
}

func TestARestartDoesNotHideACutTail(t *testing.T) {
	t.Parallel()
	dir := written(t, Options{}, 20)
	edit(t, dir, activeFile, func(l []string) []string { return l[:10] })
	trail := Trail{Dir: written(t, Options{Dir: dir}, 50)}
	if seq := faulty(t, trail, Proof{}, "removed"); seq != 11 {
		t.Errorf("it names record %d, want 11", seq)
	}
	if gap := records(t, trail, Query{})[10]; gap.Method != "gap" || gap.Seq != 23 {
		t.Errorf("after the cut comes %+v", gap)
	}
}

func TestATornLineIsNotTampering(t *testing.T) {
	t.Parallel()
	original := written(t, Options{}, 3)
	next, _ := appendLine(nil, link{5, origin.hash}, []byte(timeLayout), must(call(1).members()))
	for _, tail := range []string{string(next[:1]), string(next[:40]), string(next[:len(next)-2]), string(next[:90]) + "\x00\x00\x00", "\x00\x00"} {
		trail := Trail{Dir: copyOf(t, original)}
		edit(t, trail.Dir, activeFile, func(l []string) []string { return append(l, tail) })
		if f := sound(t, trail, Proof{})[0]; !f.Torn || f.Last != 5 {
			t.Errorf("%q: %+v", tail, f)
		}
		written(t, Options{Dir: trail.Dir}, 0)
		if f := sound(t, trail, Proof{})[0]; f.Torn || records(t, trail, Query{})[5].Method != "repair" {
			t.Errorf("%q after a restart: %+v", tail, f)
		}
	}
	edit(t, original, activeFile, func(l []string) []string { return append(l, "anything else") })
	faulty(t, Trail{Dir: original}, Proof{}, "not an audit record")
}

func TestTheChainRunsAcrossRotatedFiles(t *testing.T) {
	t.Parallel()
	o := Options{Dir: t.TempDir(), rotateAt: 8 << 10}
	written(t, o, 60)
	trail := Trail{Dir: written(t, o, 60)}
	files := append(must(rotatedFiles(o.Dir)), filepath.Join(o.Dir, activeFile))
	last := sound(t, trail, Proof{})[0].Last
	if n := len(records(t, trail, Query{Kind: Decision})); len(files) < 5 || n != 120 {
		t.Fatalf("%d files hold %d decisions", len(files), n)
	}
	for _, c := range []struct {
		files []string
		ok    bool
	}{{files, true}, {files[2:3], true}, {files[1:], true}, {[]string{files[0], files[2]}, false}, {[]string{files[1], files[0]}, false}} {
		if report := must(VerifyFiles(c.files, Proof{})); report.OK != c.ok {
			t.Errorf("%q: %+v", c.files, report)
		}
	}

	ok(t, os.Remove(files[1]))
	faulty(t, trail, Proof{}, "removed, repeated or reordered")
	ok(t, os.Remove(files[0]))
	archived, _ := lastRecord(files[1])
	faulty(t, trail, Proof{}, fmt.Sprint("--from ", archived+1))
	if f := sound(t, trail, Proof{From: archived + 1})[0]; f.Last != last {
		t.Errorf("without the oldest files: %+v", f)
	}
}

// The files in testdata/v1 are never to be written again: every later release must read them as they are.
func TestTheFirstFormatStillVerifies(t *testing.T) {
	t.Parallel()
	trail := Trail{Dir: copyOf(t, "testdata/v1")}
	if f := sound(t, trail, Proof{})[0]; f.First != 1 || f.Last != 7 || f.Signed != 7 {
		t.Errorf("%+v", f)
	}
	found := records(t, trail, Query{Caller: "user:alice"})
	if len(found) != 3 || found[0].Change.Added[0].Object != "server:fs" || string(found[1].Logged) != `{"path":"/srv/a"}` ||
		found[1].Approver != "user:bob" || found[2].Micros != 1500 {
		t.Errorf("%+v", found)
	}
	if f := sound(t, Trail{Dir: written(t, Options{Dir: trail.Dir}, 1)}, Proof{})[0]; f.Signed <= 7 {
		t.Errorf("continued: %+v", f)
	}
}

// Whatever is done to a signed log, it verifies only if all its records are still there.
func FuzzVerify(f *testing.F) {
	files := must(filepath.Glob("testdata/v1/audit-0*.jsonl"))
	var original []byte
	for _, file := range append(files, "testdata/v1/"+activeFile) {
		original = append(original, must(os.ReadFile(file))...)
	}
	all, key, err := Proof{}.load("testdata/v1")
	ok(f, err)
	f.Add(original)
	f.Add([]byte(`{"v":1,"seq":1,"time":"`))
	f.Fuzz(func(t *testing.T, text []byte) {
		c := &check{head: origin, mayStart: func(*line) bool { return false }}
		c.expect(all[key])
		ok(t, c.read(inMemory(text)))
		if c.end(true).Fault == nil && !bytes.HasPrefix(text, bytes.TrimSpace(original)) {
			t.Fatalf("a changed log verifies: %q", text)
		}
		s := Query{Caller: "user:alice"}.selection()
		for _, l := range s.appendMatches(nil, text) {
			if !bytes.Contains(l.text, []byte("user:alice")) {
				t.Fatalf("%q matches", l.text)
			}
		}
		_ = signatures{}.add(inMemory(text)) // it must not panic
	})
}

func BenchmarkRead(b *testing.B) {
	for _, size := range []int{20_000, 200_000} {
		trail := Trail{Dir: written(b, Options{}, size)}
		b.Run(fmt.Sprint("verify/", size), func(b *testing.B) {
			for b.Loop() {
				sound(b, trail, Proof{})
			}
		})
		last := records(b, trail, Query{Kind: Decision, Newest: true, Limit: 1})[0]
		for name, q := range map[string]Query{
			"scan": {Caller: "agent:a3", Verdict: "deny"}, "newest": {Newest: true, Limit: 100}, "since": {Since: last.Time},
		} {
			b.Run(fmt.Sprint("query ", name, "/", size), func(b *testing.B) {
				for b.Loop() {
					for _, err := range trail.Lines(b.Context(), q) {
						ok(b, err)
					}
				}
			})
		}
	}
}
