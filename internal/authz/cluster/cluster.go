// Package cluster is the gate's store on an OpenFGA server. Models and tuples are there, and records stay in the local database.
// Start with [Open]. plan.go works out what a change must write, commit.go writes it to both places,
// authors.go keeps who wrote each tuple, and feed.go and models.go follow what others write.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/internal/authz/local"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

// A Store is an [authz.Store] whose tuples and models are in OpenFGA, and an [authz.Directory] of it and the local stores.
type Store struct {
	id     string
	client *fgaclient.Client
	local  *local.Backend
	// gate is the local store that holds the records, with those that say which source wrote which tuple.
	gate   authz.Store
	feed   feed
	models models
	// writing admits one change at a time. Between replicas, a [writeLease] does.
	writing chan struct{}
	stop    func()
}

// Open returns a store on OpenFGA as the gate's. If that has no model yet, it starts with what bootstrap returns.
func Open(ctx context.Context, l *local.Backend, a fgaclient.Address, bootstrap func() (authz.Bootstrap, error)) (*Store, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64, IdleConnTimeout: fgaclient.Timeout, ForceAttemptHTTP2: true}
	client, err := fgaclient.New(a, &http.Client{Transport: transport, Timeout: fgaclient.Timeout}, false)
	if err != nil {
		return nil, fmt.Errorf("openfga in the config: %w", err)
	}
	c := &Store{id: a.StoreID, client: client, local: l, writing: make(chan struct{}, 1)}
	c.feed.poller, c.models.poller, c.models.named = newPoller(c.readChanges), newPoller(c.readModel), newNamedModels()
	c.feed.history.Store(new(authz.NewHistory()))
	if err := c.start(ctx, sync.OnceValues(bootstrap)); err != nil {
		transport.CloseIdleConnections()
		return nil, fmt.Errorf("store %s at %s: %w", a.StoreID, a.URL, err)
	}
	l.PrepareGuard = c.prepareGuard
	following, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var done sync.WaitGroup
	done.Go(func() { c.poll(following, c.feed.poller, feedInterval, "changes") })
	done.Go(func() { c.poll(following, c.models.poller, modelInterval, "model") })
	c.stop = func() {
		cancel()
		done.Wait()
		transport.CloseIdleConnections()
	}
	return c, nil
}

// Close stops following OpenFGA. The local backend stays open.
func (c *Store) Close() error {
	c.stop()
	return nil
}

// ID returns the id of the store in OpenFGA.
func (c *Store) ID() string { return c.id }

// Changed also fires, within seconds, for what others write to OpenFGA.
func (c *Store) Changed() <-chan struct{} { return c.gate.Changed() }

// View holds the records as they are now, and the model of [Store.currentModel].
// OpenFGA has no snapshots, so each question sees the tuples of its own moment.
func (c *Store) View(ctx context.Context) (*authz.View, error) {
	records, err := c.gate.View(ctx)
	if err != nil {
		return nil, err
	}
	caughtUp := c.historyFromNow()
	if err := c.feed.require(ctx, time.Now().Add(-maxFeedAge)); err != nil {
		return nil, err
	}
	m, err := c.currentModel(ctx, records)
	if err != nil {
		return nil, err
	}
	return records.WithRemoteGraph(c.client.Graph(m), *c.feed.history.Load(), caughtUp), nil
}

// RecordsView has the newest model that OpenFGA has shown or, before it has shown any, the local store's.
func (c *Store) RecordsView(ctx context.Context) (*authz.View, error) {
	records, err := c.gate.View(ctx)
	if err != nil {
		return nil, err
	}
	return c.withGraph(records, c.client.Graph(cmp.Or(c.lastModel(), records.Model()))), nil
}

func (c *Store) withGraph(records *authz.View, g authz.Graph) *authz.View {
	return records.WithRemoteGraph(g, *c.feed.history.Load(), nil)
}

// WriteModel reads the whole store to find what the model voids, unless forced.
func (c *Store) WriteModel(ctx context.Context, m *model.Model, by authz.Author, force bool) (string, error) {
	if !force {
		v, err := c.viewOfNewestModel(ctx)
		if err != nil {
			return "", err
		}
		if m.SameAs(v.Model()) {
			return v.Model().ID, nil
		}
	}
	return c.addModel(ctx, m, by, force)
}

// viewOfNewestModel is a view that also holds a model that was just written straight to OpenFGA.
func (c *Store) viewOfNewestModel(ctx context.Context) (*authz.View, error) {
	if err := c.models.require(ctx, time.Now()); err != nil {
		return nil, err
	}
	return c.View(ctx)
}

// addModel writes a version, and tells every replica.
func (c *Store) addModel(ctx context.Context, m *model.Model, by authz.Author, force bool) (string, error) {
	id, err := c.writeModel(ctx, m, by, force)
	if id == "" {
		return "", err
	}
	if untold := c.putBookkeeping(context.WithoutCancel(ctx), writtenModels.Put(c.id, &id)); untold != nil {
		return "", errors.Join(err, fmt.Errorf("model %s is written, but may take %v to come into force: %w", id, modelInterval, untold))
	}
	return id, err
}

// writeModel returns the id if the model was written, even with an error.
func (c *Store) writeModel(ctx context.Context, m *model.Model, by authz.Author, force bool) (string, error) {
	err := ledger.ValidateGateModel(m, "write the model to another store")
	if err == nil && !force {
		err = c.checkVoids(ctx, m, authz.Diff{})
	}
	if err != nil {
		return "", err
	}
	// OpenFGA chooses the id, so it takes one record before the write and one after.
	if err := c.audit(ctx, authz.Evidence{By: by, Action: "write model"}); err != nil {
		return "", err
	}
	id, err := c.client.WriteModel(ctx, m)
	if err != nil {
		return "", err
	}
	if err := c.local.Record(c.evidence(authz.Evidence{By: by, Model: id})); err != nil {
		return id, fmt.Errorf("model %s is in force, but the audit log lacks its id: %w", id, err)
	}
	return id, nil
}

// checkVoids refuses a model that would void a tuple that is there after a diff, unless only derived sources contribute it.
func (c *Store) checkVoids(ctx context.Context, next *model.Model, diff authz.Diff) error {
	v, err := c.viewOfNewestModel(ctx)
	if err != nil {
		return err
	}
	return authz.CheckVoids(v.Model(), next, diff.After(c.client.Read(ctx, tuples.Filter{})), func(voided []tuples.Tuple) (matter []tuples.Tuple, _ error) {
		for _, t := range voided {
			contributions, err := c.contributionsTo(v, t)
			if err != nil {
				return nil, err
			}
			if slices.ContainsFunc(contributions, func(by storage.Contribution) bool { return !c.local.Conventions.Derived(by.Source) }) {
				matter = append(matter, t)
			}
		}
		return matter, nil
	})
}
