package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/disk"
	"github.com/toolgate/toolgate/tuples"
)

func TestEveryFieldComesBack(t *testing.T) {
	t.Parallel()
	r := &Record{Objects: []string{"a", "b"}, Obligations: []string{"c"}, Listed: 1, Revision: 2, Micros: 3, Logged: jsontext.Value(`{"n":9007199254740993}`), Change: &Changed{Store: "s"}}
	for field, value := range reflect.ValueOf(r).Elem().Fields() {
		if value.Kind() == reflect.String && field.Name != "Replica" {
			value.SetString(field.Name + " \"\\\n\x1b é")
		}
	}
	l := open(t, Options{})
	ok(t, l.Append(r))
	if got := records(t, l.Trail(), Query{Newest: true, Limit: 1})[0]; !reflect.DeepEqual(got, r) {
		t.Errorf("got  %+v\nwant %+v", got, r)
	}
}

func TestOneRecordTakesLittleRoom(t *testing.T) {
	t.Parallel()
	l := open(t, Options{})
	ok(t, l.Append(&Record{Kind: Decision, Reason: "x" + strings.Repeat("é", maxText), Logged: jsontext.Value(`"` + strings.Repeat("a", maxLogged) + `"`)}))
	got := records(t, l.Trail(), Query{Kind: Decision})[0]
	if len(got.Reason) > maxText+8 || !strings.HasSuffix(got.Reason, "…") || !strings.Contains(string(got.Logged), "too many to log") {
		t.Errorf("a reason of %d bytes, and %.80s", len(got.Reason), got.Logged)
	}
}

func TestEveryTextFieldIsTruncated(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", maxText+1)
	r := Record{Objects: []string{long}, Obligations: []string{long}}
	for field, value := range reflect.ValueOf(&r).Elem().Fields() {
		if field.Type == reflect.TypeFor[string]() {
			value.SetString(long)
		}
	}
	if members := string(must(r.members())); strings.Contains(members, long) || r.Objects[0] != long {
		t.Errorf("a field is stored whole, or the caller's record was changed: %s", strings.ReplaceAll(members, long[1:], "x"))
	}
}

func TestTheStoredBytesOfARecord(t *testing.T) {
	t.Parallel()
	r := Record{
		Seq: 1, Time: time.Now(), Replica: "r", Kind: Decision, Caller: "<a>\xff\n\u2028", Objects: []string{"", "b"}, Listed: 2,
		Logged: jsontext.Value("{\"b\": 1.0,\n\"a\": \"\\u0041\"}"), Micros: 3, Change: &Changed{},
	}
	want := `,"kind":"decision","caller":"<a>` + "\ufffd\\n\u2028" + `","objects":["","b"],"listed":2,"logged_args":{"b":1.0,"a":"\u0041"},"micros":3,"change":{}`
	if got := string(must(r.members())); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for _, unreadable := range []string{"\"\xff\"", `{"a":1,"a":2}`, `{`} {
		if _, err := (Record{Logged: jsontext.Value(unreadable)}).members(); err == nil {
			t.Errorf("%q is stored, though no reader could parse it", unreadable)
		}
	}
}

func TestConcurrentWritersMakeOneChain(t *testing.T) {
	t.Parallel()
	l := open(t, Options{rotateAt: 64 << 10})
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for i := range 200 {
				if err := l.Append(call(i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 10 {
		sound(t, l.Trail(), Proof{})
	}
	writers.Wait()
	ok(t, l.Close())
	sound(t, l.Trail(), Proof{})
	if n := len(records(t, l.Trail(), Query{Kind: Decision})); n != 1600 {
		t.Errorf("%d decisions", n)
	}
	if l.Append(call(1)) == nil {
		t.Error("a closed log took a record")
	}
}

func TestOneProcessOwnsADirectory(t *testing.T) {
	t.Parallel()
	if _, err := Open(open(t, Options{}).options); !errors.Is(err, ErrInUse) {
		t.Errorf("got %v", err)
	}
}

func TestANewerLogIsLeftAlone(t *testing.T) {
	t.Parallel()
	dir := written(t, Options{}, 1)
	edit(t, dir, activeFile, func(l []string) []string { return append(l, `{"v":2,"seq":4}`+"\n") })
	before := must(os.ReadFile(filepath.Join(dir, activeFile)))
	if _, err := Open(Options{Dir: dir}); !errors.Is(err, errNewer) || !bytes.Equal(before, must(os.ReadFile(filepath.Join(dir, activeFile)))) {
		t.Errorf("got %v", err)
	}
}

func TestAFailedWriteLeavesTheChainWhole(t *testing.T) {
	t.Parallel()
	l := open(t, Options{})
	swap := func(f *os.File) *os.File {
		l.chain.mu.Lock()
		defer l.chain.mu.Unlock()
		f, l.chain.file.File = l.chain.file.File, f
		return f
	}
	readOnly := must(os.Open(l.dir.file(activeFile)))
	defer readOnly.Close()
	writable := swap(readOnly)
	if l.Append(call(1)) == nil {
		t.Error("a record that was not written is reported as written")
	}
	if fault, _ := errors.AsType[*disk.Fault](l.Health()); fault == nil || fault.Cause != disk.Failed {
		t.Errorf("its health is %v", l.Health())
	}
	swap(writable)
	eventually(t, "the log recovers with no record to show it the way", func() bool { return l.Health() == nil })
	appendCalls(t, l, 1)
	if f, gap := sound(t, l.Trail(), Proof{})[0], records(t, l.Trail(), Query{})[1]; f.Last != 3 || !strings.HasPrefix(gap.Reason, "1 record refused") {
		t.Errorf("%+v, with %+v", f, gap)
	}
}

func TestALogDeletedUnderTheServerGoesOnAndShowsIt(t *testing.T) {
	t.Parallel()
	l := open(t, Options{})
	appendCalls(t, l, 5)
	ok(t, os.Remove(l.dir.file(activeFile)))
	appendCalls(t, l, 5)
	faulty(t, l.Trail(), Proof{}, "starts at record 7")
	if n := len(records(t, l.Trail(), Query{Kind: Decision})); n != 5 {
		t.Errorf("%d of the 5 later decisions are in the log", n)
	}
}

func TestAnchorsThatAreTakenAwayAreSignedAgain(t *testing.T) {
	t.Parallel()
	for name, take := range map[string]func(string) error{
		"removed":   os.Remove,
		"renamed":   func(path string) error { return os.Rename(path, path+".1") },
		"truncated": func(path string) error { return os.Truncate(path, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := open(t, Options{})
			appendCalls(t, l, 20)
			ok(t, take(l.dir.file(anchorFile)))
			eventually(t, "the head is signed", func() bool { return must(l.Trail().Verify(t.Context(), Proof{})).Chains[0].Signed == 22 })
			ok(t, l.Close())
			if gap := records(t, l.Trail(), Query{})[21]; !strings.Contains(gap.Reason, anchorFile) {
				t.Errorf("the log says %+v", gap)
			}
			edit(t, l.dir.path, activeFile, func(l []string) []string { return l[:10] })
			faulty(t, l.Trail(), Proof{}, "tail has been cut")
		})
	}
}

func TestALogGoesOnOnlyInItsOwnDirectory(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(dir, moved string){
		"another log's":            func(dir, _ string) { written(t, Options{Dir: dir}, 3) },
		"a copy that another uses": func(dir, moved string) { ok(t, os.CopyFS(dir, os.DirFS(moved))); open(t, Options{Dir: dir}) },
	} {
		dir, moved, other := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "data")
		l := open(t, Options{Dir: dir})
		prepare(other, dir)
		ok(t, errors.Join(os.Rename(dir, moved), os.Rename(other, dir)))
		if fault, _ := errors.AsType[*disk.Fault](l.Append(call(1))); fault == nil || fault.Cause != disk.Replaced {
			t.Errorf("%s: got %v", name, fault)
		}
		ok(t, errors.Join(os.Rename(dir, other), os.Rename(moved, dir)))
		appendCalls(t, l, 1)
		ok(t, l.Close())
		sound(t, l.Trail(), Proof{})
		sound(t, Trail{Dir: other}, Proof{})
	}
}

func TestAClockSetBackHidesNothing(t *testing.T) {
	t.Parallel()
	l := open(t, Options{})
	earlier := time.Now().Add(-time.Hour)
	l.chain.mu.Lock()
	ok(t, l.chain.write([]entry{{call(1), must(call(1).members())}}, earlier))
	l.chain.mu.Unlock()
	appendCalls(t, l, 3)
	sound(t, l.Trail(), Proof{})
	if n := len(records(t, l.Trail(), Query{Kind: Decision, Until: earlier.Add(time.Minute)})); n != 1 {
		t.Errorf("%d decisions at the earlier time", n)
	}
}

func TestTheHeadIsSignedEachMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, Options{})
		appendCalls(t, l, 5)
		time.Sleep(checkpointEvery + time.Second)
		synctest.Wait()
		if f := sound(t, l.Trail(), Proof{})[0]; f.Signed != 6 {
			t.Errorf("%+v", f)
		}
	})
}

func TestCheckpointsGoToStdoutAndTheWebhook(t *testing.T) {
	t.Parallel()
	posts := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { posts <- string(must(io.ReadAll(r.Body))) }))
	defer receiver.Close()
	var stdout bytes.Buffer
	dir := written(t, Options{Stdout: &stdout, Audit: config.Audit{AnchorStdout: true, AnchorWebhook: receiver.URL}}, 100)
	anchors := string(must(os.ReadFile(filepath.Join(dir, anchorFile))))
	if stdout.String() != anchors {
		t.Errorf("stdout has %s, and the file %s", &stdout, anchors)
	}
	for post := ""; !strings.Contains(post, `"seq":102`); {
		if post = <-posts; !strings.Contains(anchors, post+"\n") {
			t.Errorf("the webhook got %s", post)
		}
	}
	// A log collector puts its own words before each line, and other lines between them.
	collected := copyOf(t, dir)
	edit(t, collected, anchorFile, func(l []string) []string { return []string{"starting\n", "12:00 stdout F " + l[2]} })
	if f := sound(t, Trail{Dir: dir}, Proof{Anchors: filepath.Join(collected, anchorFile)})[0]; f.Signed != 102 {
		t.Errorf("%+v", f)
	}
}

func TestDigestsAreKeyed(t *testing.T) {
	t.Parallel()
	a, b := open(t, Options{}), open(t, Options{})
	first := a.Digest([]byte("1"))
	if first != a.Digest([]byte("1")) || first == a.Digest([]byte("2")) || first == b.Digest([]byte("1")) {
		t.Error("a digest must depend on the value and on the log's key, and on nothing else")
	}
}

func TestALargeChangeIsRecordedWhole(t *testing.T) {
	t.Parallel()
	e := authz.Evidence{By: authz.Author{Name: "user:alice", Credential: "key:1234"}, Gate: true, Revision: 9}
	for i := range tuplesPerRecord + 10 {
		e.Added = append(e.Added, tuples.New(fmt.Sprint("user:", i), "member", "team:a"))
	}
	e.Removed = e.Added
	l := open(t, Options{})
	ok(t, l.RecordChange(e))
	var added, removed []tuples.Tuple
	for _, r := range records(t, l.Trail(), Query{Caller: "user:alice"}) {
		if added, removed = append(added, r.Change.Added...), append(removed, r.Change.Removed...); r.Credential != "key:1234" || r.Revision != 9 {
			t.Errorf("by %s at %d", r.Credential, r.Revision)
		}
	}
	if !reflect.DeepEqual(slices.Concat(added, removed), slices.Concat(e.Added, e.Removed)) {
		t.Errorf("%d added and %d removed", len(added), len(removed))
	}
}

// An allowed call takes one of each. They differ in the look at the path, which only a decision needs.
func BenchmarkAppend(b *testing.B) {
	for _, kind := range []Kind{Decision, Outcome} {
		b.Run(string(kind), func(b *testing.B) {
			l, r := open(b, Options{}), call(1)
			r.Kind = kind
			for b.Loop() {
				ok(b, l.Append(r))
			}
		})
	}
}

func TestCallersWhoShareWritesAndSyncsEachFindTheirRecordOnDisk(t *testing.T) {
	l := open(t, Options{})
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for i := range 10 {
				r := call(i)
				err := l.Append(r)
				if err == nil {
					err = l.Sync(r)
				}
				if synced := l.Synced(); err != nil || r.Seq == 0 || synced < r.Seq {
					t.Errorf("record %d returned with %d on disk: %v", r.Seq, synced, err)
				}
			}
		})
	}
	callers.Wait()
}
