package speed

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/workload"
	"github.com/toolgate/toolgate/tuples"
)

// longest repeats a request, with a pause, until stop is closed, and returns the longest that it took.
func longest(b *testing.B, stop <-chan struct{}, pause time.Duration, request func(i int) error) (worst time.Duration) {
	for i := 0; ; i++ {
		began := time.Now()
		if err := request(i); err != nil {
			b.Error(err)
			return worst
		}
		worst = max(worst, time.Since(began))
		select {
		case <-stop:
			return worst
		case <-time.After(pause):
		}
	}
}

func BenchmarkLargeWrite(b *testing.B) {
	// afterwards is how long the requests go on once the command has ended, since an apply's rows are stored then.
	const afterwards = 5 * time.Second
	t := newTable(b, "While a million tuples are written", "Database", "Command", "It takes", "Longest revocation", "Longest Check", "Peak memory")
	file := writeTuples(b, workload.Company(), 11)
	for _, database := range []string{"SQLite", "PostgreSQL"} {
		for _, command := range []struct {
			name string
			args []string
		}{{"apply", []string{"tuple", "apply", file.path}}, {"write --file", []string{"tuple", "write", "--file", file.path}}} {
			b.Run(database+"/"+command.name, func(b *testing.B) {
				address := ""
				if database == "PostgreSQL" {
					address = need.Postgres(b)
				}
				g := startToolgate(b, address, "")
				s, stop := g.gateStore(), make(chan struct{})
				block := func(i int) tuples.Tuple { return tuples.New(fmt.Sprint("agent:rogue-", i), "blocked", "server:notes") }
				var revocation, answer time.Duration
				var beside sync.WaitGroup
				beside.Go(func() {
					revocation = longest(b, stop, 20*time.Millisecond, func(i int) error { return s.write(b, []string{"writes", "deletes"}[i%2], block(i/2)) })
				})
				beside.Go(func() {
					answer = longest(b, stop, 2*time.Millisecond, func(i int) error {
						return s.Call(b.Context(), http.MethodPost, "/stores/"+s.id+"/check", map[string]tuples.Key{"tuple_key": block(i).Key}, nil)
					})
				})
				_, took := g.cli(nil, command.args...)
				time.Sleep(afterwards)
				close(stop)
				beside.Wait()
				t.row(database, "`tuple "+command.name+"`", span(took), span(revocation), span(answer), figure(g.memory("VmHWM")/(1<<20), 3)+" MiB")
			})
		}
	}
}
