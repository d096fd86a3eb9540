package speed

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

var (
	rounds = flag.Int("rounds", 5, "how many turns each contender gets")
	turn   = flag.Duration("turn", time.Second, "how long a turn lasts")
)

const (
	// kept is how many of a contender's first answers are kept, to be compared.
	kept = 300
	// patience is how long after its turn a server may still answer.
	patience = 10 * time.Second
)

// A contender is a server, with the requests to send it in order. A turn goes on where the last one ended,
// so that a slow server never gets the same question twice.
type contender struct {
	address  string
	requests [][]byte
	// method, if set, is called over gRPC, with a token.
	method *method
	token  string
	// must is in every answer.
	must string
	// beside, if set, runs during each turn, until stop is closed.
	beside func(stop <-chan struct{})

	// A peer may be too slow to answer. That connection's turn then ends, and this turn is the peer's last.
	peer    bool
	stalled atomic.Bool
	// patience, unless zero, replaces the usual one.
	patience time.Duration

	next    atomic.Int64
	answers [kept][]byte
	rates   []float64
	p99s    []time.Duration
}

// post adds a request.
func (c *contender) post(target string, header http.Header, body []byte) {
	c.add(http.MethodPost, target, header, body)
}

func (c *contender) add(method, target string, header http.Header, body []byte) {
	u, _ := url.Parse(target) // it is made here
	var text bytes.Buffer
	fmt.Fprintf(&text, "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n", method, u.RequestURI(), u.Host, len(body))
	_ = header.Write(&text)
	c.address, c.requests = u.Host, append(c.requests, slices.Concat(text.Bytes(), []byte("\r\n"), body))
}

// rate and p99 are the medians of the turns.
func (c *contender) rate() float64      { return slices.Sorted(slices.Values(c.rates))[len(c.rates)/2] }
func (c *contender) p99() time.Duration { return slices.Sorted(slices.Values(c.p99s))[len(c.p99s)/2] }

// race gives the contenders turns in rotation, after one to warm up, so that a drift in the machine's speed hits all alike.
func race(b *testing.B, connections int, contenders ...*contender) {
	for round := range *rounds + 1 {
		for _, c := range contenders {
			if c.stalled.Load() {
				continue
			}
			if round == 1 {
				c.rates, c.p99s = nil, nil
			}
			c.run(b, connections, *turn)
		}
	}
}

// run keeps each connection busy with one request at a time.
func (c *contender) run(b *testing.B, connections int, length time.Duration) {
	var senders, background sync.WaitGroup
	stop, took, start := make(chan struct{}), make([][]time.Duration, connections), time.Now()
	if c.beside != nil {
		background.Go(func() { c.beside(stop) })
	}
	rates, send := make([]float64, connections), c.send
	if c.method != nil {
		send = c.call
	}
	for i := range connections {
		senders.Go(func() {
			var err error
			if took[i], err = send(start.Add(length)); c.peer && errors.Is(err, os.ErrDeadlineExceeded) {
				c.stalled.Store(true)
			} else if err != nil {
				b.Errorf("%s: %v", c.address, err)
			}
			rates[i] = float64(len(took[i])) / time.Since(start).Seconds() // so that one straggler does not count against the rest
		})
	}
	senders.Wait()
	close(stop)
	if background.Wait(); b.Failed() {
		b.FailNow()
	}
	all, rate := slices.Sorted(slices.Values(slices.Concat(took...))), 0.0
	for _, r := range rates {
		rate += r
	}
	if c.rates = append(c.rates, rate); len(all) > 0 {
		c.p99s = append(c.p99s, all[len(all)*99/100])
	}
}

func (c *contender) send(until time.Time) (took []time.Duration, _ error) {
	conn, err := net.Dial("tcp", c.address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(until.Add(cmp.Or(c.patience, patience))); err != nil {
		return nil, err
	}
	in, must := bufio.NewReaderSize(conn, 64<<10), []byte(c.must)
	var body bytes.Buffer
	for began := time.Now(); len(took) == 0 || began.Before(until); {
		i := int(c.next.Add(1) - 1)
		if _, err := conn.Write(c.requests[i%len(c.requests)]); err != nil {
			return nil, err
		}
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			return took, err
		}
		body.Reset()
		_, err = body.ReadFrom(response.Body)
		if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK || !bytes.Contains(body.Bytes(), must) {
			return nil, fmt.Errorf("%s (%v): %.300s", response.Status, err, &body) //nolint:errorlint // err may be nil
		}
		if i < kept && body.Len() < 1<<20 {
			c.answers[i] = bytes.Clone(body.Bytes())
		}
		ended := time.Now()
		took, began = append(took, ended.Sub(began)), ended
	}
	return took, nil
}

// agree requires the same verdicts, or the same objects, wherever two contenders have both answered.
func agree(b *testing.B, ours, theirs *contender) {
	read := func(answer []byte) string {
		var out struct {
			Allowed bool     `json:"allowed"`
			Objects []string `json:"objects"`
			Result  map[string]struct {
				Allowed bool `json:"allowed"`
			} `json:"result"`
		}
		check(b, json.Unmarshal(answer, &out))
		slices.Sort(out.Objects)
		return fmt.Sprint(out)
	}
	for i, answer := range theirs.answers {
		if answer != nil && ours.answers[i] != nil && read(answer) != read(ours.answers[i]) {
			b.Errorf("the answers differ for %.600q\ntoolgate: %.300s\nthe peer: %.300s", theirs.requests[i], read(ours.answers[i]), read(answer))
		}
	}
}

func check(b *testing.B, err error) {
	if b.Helper(); err != nil {
		b.Fatal(err)
	}
}

func encode[T any](value T) []byte {
	text, _ := json.Marshal(value) // all are plain data
	return text
}
