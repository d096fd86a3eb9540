package speed

import (
	"flag"
	"fmt"
	"net/http"
	"runtime"
	"testing"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/workload"
	"github.com/toolgate/toolgate/tuples"
)

var largest = flag.Int("divisions", 100, "the size of the largest graph, in units of about 100,000 tuples")

// inProcess returns the time and the allocations of one Check.
func inProcess(b *testing.B, w workload.Workload, divisions int) (time.Duration, float64) {
	var builder engine.Builder
	for t := range w.Tuples(*seed, divisions) {
		builder.Add(t)
	}
	view, queries := builder.Graph().View(w.Model), w.Checks(*seed, divisions, 1<<17)
	askAll := func() {
		for _, q := range queries {
			if _, err := view.Check(b.Context(), q); err != nil {
				b.Fatal(err)
			}
		}
	}
	runtime.GC()
	allocations := testing.AllocsPerRun(1, askAll) / float64(len(queries))
	return timed(*rounds, func(int) time.Duration {
		began := time.Now()
		askAll()
		return time.Since(began) / time.Duration(len(queries))
	}), allocations
}

func BenchmarkScale(b *testing.B) {
	t := newTable(b, "The company, as it grows", "Tuples", "Check in process", "Allocations", "Check over HTTP", "Loading", "Start after a stop", "After a kill", "Resident, under load", "For each tuple")
	w := workload.Company()
	for _, divisions := range []int{1, *largest / 10, *largest} {
		b.Run(fmt.Sprint(divisions), func(b *testing.B) {
			took, allocations := inProcess(b, w, divisions)
			g, file := startToolgate(b, "", ""), writeTuples(b, w, divisions)
			loading := g.load(g.gateStore(), file)
			g.stop()
			startUp, checks := g.start(), asking(g.gateStore(), "check", w, divisions)
			race(b, 8, checks)
			resident := g.resident()
			check(b, g.process.Process.Kill())
			_ = g.process.Wait() // it reports the kill
			t.row(figure(float64(file.count), 3), span(took), fmt.Sprintf("%.0f", allocations), perSecond(checks.rate()), perSecond(loading), span(startUp), span(g.start()),
				figure(resident/(1<<20), 3)+" MiB", figure(resident/float64(file.count), 3)+" bytes")
		})
	}
}

func BenchmarkWrites(b *testing.B) {
	const writesPerSecond = 100
	t := newTable(b, fmt.Sprintf("Check's p99 during %d writes a second", writesPerSecond), "Database", "At rest", "During writes", "Ratio")
	w := workload.Company()
	for i, name := range []string{"SQLite", "PostgreSQL"} {
		g := startToolgate(b, []string{"", need.Postgres(b)}[i], "")
		s, written := g.gateStore(), 0
		g.load(s, writeTuples(b, w, 1))
		resting, busy := asking(s, "check", w, 1), asking(s, "check", w, 1)
		busy.beside = func(stop <-chan struct{}) {
			for tick := time.Tick(time.Second / writesPerSecond); ; written++ {
				select {
				case <-stop:
					return
				case <-tick:
					if err := s.write(b, "writes", tuples.New(fmt.Sprint("user:new-", written), "member", fmt.Sprint("team:team-", written%1000))); err != nil {
						b.Error(err)
					}
				}
			}
		}
		race(b, 8, resting, busy)
		t.row(name, span(resting.p99()), span(busy.p99()), ratio(busy.p99(), resting.p99()))
	}
}

// write takes "writes" or "deletes".
func (s store) write(b *testing.B, kind string, t tuples.Tuple) error {
	return s.Call(b.Context(), http.MethodPost, "/stores/"+s.id+"/write", map[string]map[string][]tuples.Tuple{kind: {"tuple_keys": {t}}}, nil)
}
