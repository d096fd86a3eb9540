package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/client/storeimport"
	"github.com/toolgate/toolgate/internal/text/term"
)

// A terminal has one line of progress, which is rewritten. A log gets a line when there is news, and now and then when there is none.
const (
	redrawEvery   = 250 * time.Millisecond
	logNewsEvery  = 2 * time.Second
	logQuietEvery = 10 * time.Second

	// A line that wrapped could not be erased, so wrapping is off while it is drawn.
	eraseLine = "\r\x1b[K"
	oneLine   = eraseLine + "\x1b[?7l%s\x1b[?7h"
)

// An importDisplay shows an import's events and progress on stderr.
type importDisplay struct {
	*app
	mu sync.Mutex
	// drawn is set while a terminal's last line is the progress.
	drawn bool
}

func (d *importDisplay) event(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.erase()
	d.note(format, args...)
}

func (d *importDisplay) erase() {
	if d.drawn {
		fmt.Fprint(d.stderr, eraseLine)
	}
	d.drawn = false
}

// start shows the progress until stop is called.
func (d *importDisplay) start(results func() []storeimport.Result) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var showing sync.WaitGroup
	showing.Go(func() {
		var logged string
		loggedAt := time.Now()
		for ticks := time.Tick(redrawEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			counts, lag := importProgress(results())
			d.mu.Lock()
			switch quiet := time.Since(loggedAt); {
			case counts == "":
				d.erase()
			case term.Is(d.stderr):
				fmt.Fprintf(d.stderr, oneLine, counts+lag)
				d.drawn = true
			case quiet >= logQuietEvery, quiet >= logNewsEvery && counts != logged:
				d.note("%s%s", counts, lag)
				logged, loggedAt = counts, time.Now()
			}
			d.mu.Unlock()
		}
	})
	return func() {
		cancel()
		showing.Wait()
		d.mu.Lock()
		defer d.mu.Unlock()
		d.erase()
	}
}

// importProgress sums up the stores that are under way, and says how far the slowest of them is behind. It holds no text of the source's.
func importProgress(results []storeimport.Result) (counts, lag string) {
	var parts []string
	var changes int
	var behind time.Duration
	for _, status := range []storeimport.Status{storeimport.Copying, storeimport.Comparing, storeimport.Following} {
		var stores, tuples, scanned int
		for _, r := range results {
			if r.Status != status {
				continue
			}
			stores, tuples, scanned, changes = stores+1, tuples+r.Tuples, scanned+r.Scanned, changes+r.Changes
			if !r.AsOf.IsZero() {
				behind = max(behind, time.Since(r.AsOf))
			}
		}
		held := term.Count(tuples, "tuple")
		if status == storeimport.Comparing {
			held = fmt.Sprintf("%d of %s", min(scanned, tuples), held)
		}
		if stores > 0 {
			parts = append(parts, fmt.Sprintf("%s %s: %s", status, term.Count(stores, "store"), held))
		}
	}
	stopped := 0
	for _, r := range results {
		if r.Error != "" {
			stopped++
		}
	}
	if stopped > 0 {
		parts = append(parts, term.Count(stopped, "store")+" stopped, and no longer kept up to date")
	}
	if counts = strings.Join(parts, "; "); changes > 0 {
		counts += "; " + term.Count(changes, "change") + " applied"
	}
	if behind > 0 {
		lag = fmt.Sprintf("; %.1fs behind", behind.Seconds())
	}
	return counts, lag
}
