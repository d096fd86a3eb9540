// Package storeimport copies stores from a live OpenFGA into toolgate, and keeps them in step with it. Start with [New] and [Importer.Run].
//
// store.go has the steps for one store. OpenFGA has no snapshots, and its changelog is neither complete nor in the order of the commits.
// So changelog.go decides which changes are safe to apply, and compare.go makes the copy exact by reading both sides in full.
package storeimport

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/client"
)

const (
	// parallelScans is how many stores are read in full at once, and sourceConnections how many requests the source gets at once.
	parallelScans     = 4
	sourceConnections = 16
	// listEvery is how often a follower looks for new stores.
	listEvery = 2 * time.Second
)

// Options say what to copy.
type Options struct {
	Source fgaclient.Address
	Target *client.Client
	// Stores are the ids of the stores to copy. With none, it is all of the source's.
	Stores []string
	// Note is told of each event that the operator should know, from any goroutine. Its text is not escaped.
	Note func(format string, args ...any)
}

// An Importer is one run of an import.
type Importer struct {
	Options
	source, target *fgaclient.Client
	// runID tells this importer's batches from another's.
	runID string
	// scans holds a token for each store that is being read in full.
	scans chan struct{}
	// earlier has the stores that were imported before this run.
	earlier map[string]*authz.ImportedStore

	mu     sync.Mutex
	stores []*store
}

// New returns an importer, which has called neither server yet.
func New(o Options) (*Importer, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost = sourceConnections, sourceConnections
	// A redirect would take the source's token elsewhere.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	source, err := fgaclient.New(o.Source, &http.Client{Transport: transport, CheckRedirect: stay}, false)
	if err != nil {
		return nil, err
	}
	target, err := fgaclient.New(fgaclient.Address{URL: o.Target.URL, Token: o.Target.Token}, o.Target.HTTP, true)
	if err != nil {
		return nil, err
	}
	return &Importer{Options: o, source: source, target: target, runID: rand.Text(), scans: make(chan struct{}, parallelScans)}, nil
}

// Run copies the stores, and follows their changes until following ends, which it may have already.
// It then brings each store up to date once more, compares it with the source, and returns how each fared, in the order of their ids.
func (im *Importer) Run(ctx, following context.Context) ([]Result, error) {
	var running sync.WaitGroup
	started := map[string]bool{}
	// A store is started once, so one that is deleted here stays deleted.
	start := func(ids []string) {
		for _, id := range ids {
			if !started[id] {
				s := im.newStore(id)
				started[id] = true
				running.Go(func() { s.run(ctx, following) })
			}
		}
	}
	var err error
	if im.earlier, err = im.Target.Imports(ctx); err != nil {
		return nil, err
	}
	if len(im.Stores) > 0 {
		start(im.Stores)
		running.Wait()
		return im.Results(), nil
	}
	ids, err := im.sourceStores(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w. %s", err, listAdvice(err))
	}
	// The copies of earlier runs are looked at too, since the source may have deleted them meanwhile.
	for id, imported := range im.earlier {
		if imported.From == im.Source.URL && imported.State != authz.ImportEnded {
			ids = append(ids, id)
		}
	}
	start(ids)
	if following.Err() == nil {
		for failing := false; sleep(following, listEvery) == nil; failing = err != nil {
			if ids, err = im.sourceStores(following); err != nil && !failing && following.Err() == nil {
				im.Note("%v; trying again", err)
			}
			start(ids)
		}
		ids, err = im.sourceStores(ctx)
		start(ids)
	}
	running.Wait()
	return im.Results(), err
}

func (im *Importer) sourceStores(ctx context.Context) (ids []string, _ error) {
	stores, err := im.source.Stores(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list the stores: %w", fromSource(err))
	}
	for _, info := range stores {
		ids = append(ids, info.ID)
	}
	return ids, nil
}

// A Status says where a store's import stands.
type Status string

// The first three are of an import under way.
const (
	Copying   Status = "copying"
	Comparing Status = "comparing"
	Following Status = "following"

	Imported Status = "imported"
	// Differs means that a sampled check has another answer here than at the source.
	Differs Status = "differs"
	// StillChanging means that the source was written to during the last comparison, so later writes are likely to be missed.
	StillChanging Status = "still_changing"
	// DeletedAtSource means that the store is a copy of one that the source no longer has. It is left here as it was.
	DeletedAtSource Status = "deleted_at_source"
	Refused         Status = "refused"
	Failed          Status = "failed"
)

// A Result is how one store has fared so far.
type Result struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status Status `json:"status"`
	Error  string `json:"error,omitzero"`
	// Models and Tuples count what the store holds here, and Changes those of the source's changelog that this run applied.
	Models  int `json:"models"`
	Tuples  int `json:"tuples"`
	Changes int `json:"changes"`
	// Checks counts the questions that both sides answered.
	Checks      int          `json:"checks"`
	Differences []Difference `json:"differences"`
	// LeftOut names the first of the source's models and tuples that toolgate cannot hold.
	LeftOut []string `json:"left_out,omitempty"`

	// Scanned counts the tuples that the comparison under way has read.
	Scanned int `json:"-"`
	// AsOf is the moment up to which the store has all that the source's changelog shows. It is zero until the store takes queries.
	AsOf time.Time `json:"-"`
}

// Results returns how each store has fared so far, in the order of their ids. It may be called during [Importer.Run].
func (im *Importer) Results() []Result {
	im.mu.Lock()
	defer im.mu.Unlock()
	results := make([]Result, len(im.stores))
	for i, s := range im.stores {
		results[i] = s.result
	}
	slices.SortFunc(results, func(a, b Result) int { return strings.Compare(a.ID, b.ID) })
	return results
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
