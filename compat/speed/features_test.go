package speed

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/tuples"
)

// This file times features at two sizes. The other features_*_test.go files each have the set-up and the rows of one subject.

// A timing is how long one use of a feature took.
type timing struct {
	feature string
	took    time.Duration
}

// A bench times features, one request at a time, at the usual size or at ten times it.
type bench struct {
	*testing.B
	size    int
	timings []timing
}

func (b *bench) note(feature string, took time.Duration) {
	b.timings = append(b.timings, timing{feature, took})
}

func (b *bench) request(feature string, c *contender) {
	c.run(b.B, 1, *turn/8)
	c.run(b.B, 1, *turn/2)
	b.note(feature, time.Duration(float64(time.Second)/c.rates[1]))
}

// get and post time one request to the admin port, made again and again.
func (b *bench) get(feature string, as *client.Client, path string) {
	c := new(contender)
	c.add(http.MethodGet, as.URL+path, store{Client: as}.header(), nil)
	b.request(feature, c)
}

func (b *bench) post(feature string, as *client.Client, path, body string) {
	c := new(contender)
	c.post(as.URL+path, store{Client: as}.header(), []byte(body))
	b.request(feature, c)
}

// repeat notes the median time of several uses.
func (b *bench) repeat(feature string, runs int, use func(i int) error) {
	b.note(feature, timed(runs, func(i int) time.Duration {
		began := time.Now()
		check(b.B, use(i))
		return time.Since(began)
	}))
}

// command times the CLI, with these variables.
func (b *bench) command(feature string, g *toolgate, runs int, args func(i int) []string, variables ...string) {
	b.note(feature, timed(runs, func(i int) time.Duration {
		_, took := g.cli(variables, args(i)...)
		return took
	}))
}

func always(args ...string) func(int) []string { return func(int) []string { return args } }

// as returns a client of the admin port that has a new key of a principal's.
func (g *toolgate) as(principal string) *client.Client {
	var key service.NewKey
	check(g.b, g.Call(g.b.Context(), http.MethodPost, "/admin/keys", service.KeyRequest{Principal: principal}, &key))
	own := *g.Client
	own.Token = key.Secret
	return &own
}

// member returns the key of a new agent in team-0.
func (g *toolgate) member(s store, principal string) string {
	check(g.b, s.write(g.b, "writes", tuples.New(principal, "member", "team:team-0")))
	return g.as(principal).Token
}

// stdioServer is the part of a server's entry that makes it a child, with 20 tools.
func stdioServer() string {
	return fmt.Sprintf("command: %s, env: {%s: stdio}", os.Args[0], roleVariable)
}

func BenchmarkFeatures(b *testing.B) {
	for _, subject := range []struct {
		name, title string
		measure     func(*bench)
	}{
		{"graph", "In the company of 100,000 tuples, 27,000 callers and 2,000 tools", timeGraph},
		{"calls", "Calls", timeCalls},
		{"approvals", "With 100 calls held for an approver", timeApprovals},
		{"log", "On an audit log of 100,000 records", timeLog},
		{"listening", "With 1,000 callers listening", timeListening},
		{"sandbox", "A small server or program, in a project of 10,000 files", timeSandbox},
		{"relays", "A cold start", timeColdStart},
	} {
		b.Run(subject.name, func(b *testing.B) {
			var sizes []*bench
			for _, size := range []int{1, 10} {
				b.Run(fmt.Sprint(size), func(b *testing.B) { // so that its servers have ended before the next size's start
					sizes = append(sizes, &bench{B: b, size: size})
					subject.measure(sizes[len(sizes)-1])
				})
			}
			if b.Failed() || len(sizes) == 0 {
				return
			}
			if len(sizes) == 1 { // the pattern names one size
				t := newTable(b, subject.title, "One at a time", fmt.Sprint(sizes[0].size, " times the size"))
				for _, timing := range sizes[0].timings {
					t.row(timing.feature, span(timing.took))
				}
				return
			}
			t := newTable(b, subject.title, "One at a time", "Usual", "Ten times the size", "Growth")
			for i, usual := range sizes[0].timings {
				large := sizes[1].timings[i]
				t.row(usual.feature, span(usual.took), span(large.took), ratio(large.took, usual.took))
			}
		})
	}
}
