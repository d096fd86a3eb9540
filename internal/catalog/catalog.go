// Package catalog knows what each upstream offers, holds back definitions that changed unseen,
// and keeps the catalog tuples in step. Readers start with [Snapshot] and [Item], and writers with [Catalog].
//
// A pin is the definition of a tool that was first seen or last accepted. The catalog tuples connect each tool, prompt
// and resource to its server, and the server to the organization, so that grants and blocks on those reach it.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/internal/authz"
)

// ErrMoved means that a server's differences are no longer the ones that were reviewed.
var ErrMoved = errors.New("the server's tools changed again since that difference was shown, or it has been accepted since: nothing was accepted, so look at how they differ now")

// A Catalog combines what the upstreams have declared to this process with the pins and tuples in the store.
type Catalog struct {
	// Replica is set before the first config, if other processes share the store.
	Replica Replica

	store   authz.Store
	log     *slog.Logger
	changed func()

	// servers are those of this process's latest config, by which the store is written.
	servers  atomic.Pointer[Servers]
	offers   atomic.Pointer[offers]
	last     atomic.Pointer[Snapshot]
	building sync.Mutex

	// writing is held to replace servers and offers, and to write to the store.
	writing sync.Mutex
	// declaring counts the declarations that wait for writing.
	declaring atomic.Int32
	reported  map[string]*serverCatalog
	// seen has each replica's record while configs differ, and deferred the servers that this one has left to others.
	seen     map[string]sighting
	deferred map[string]bool
	mismatch atomic.Pointer[Mismatch]

	sessions sessions
}

// Settings are what the config says of one server's catalog.
type Settings struct {
	// Rules is nil for a server that cannot start. It offers nothing, and its tuples are left alone.
	Rules *rule.Server
	// Digest is the server's [Digest], if it has Rules.
	Digest        string
	FollowChanges bool
	// PerUser is set if even the gate's own session is under some person's login.
	PerUser bool
}

// Servers holds one config's settings, by server. It never changes, so its pointer stands for that config.
type Servers map[string]Settings

// offers holds what each server that has been reached offers. It does not change once it is shared.
type offers map[string]*offer

// New returns a catalog with no servers. It calls changed after each change that the store does not announce.
func New(store authz.Store, log *slog.Logger, changed func()) *Catalog {
	c := &Catalog{store: store, log: log, changed: changed, reported: map[string]*serverCatalog{}, deferred: map[string]bool{}}
	c.mismatch.Store(new(Mismatch))
	c.servers.Store(&Servers{})
	c.offers.Store(&offers{})
	c.last.Store(&Snapshot{common: new(common)})
	return c
}

// Configure brings the tuples in step with a new config.
// After an error, [Catalog.Reconcile] does so.
func (c *Catalog) Configure(ctx context.Context, servers *Servers) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	defer c.changed()
	kept := maps.Clone(*c.offers.Load())
	maps.DeleteFunc(kept, func(server string, _ *offer) bool { return (*servers)[server].Rules == nil })
	c.servers.Store(servers)
	c.offers.Store(&kept)
	return errors.Join(c.followReplicas(ctx, time.Now()), c.repair(ctx, false), c.removeUnconfigured(ctx))
}

// Declare takes what a server offers the gate itself now. The first time for a store, that pins its tools.
func (c *Catalog) Declare(ctx context.Context, server string, d Declaration) error {
	o := d.read(server)
	c.declaring.Add(1)
	c.writing.Lock()
	defer c.writing.Unlock()
	c.declaring.Add(-1)
	settings, next := (*c.servers.Load())[server], maps.Clone(*c.offers.Load())
	if settings.Rules == nil {
		return fmt.Errorf("no server %q is configured: add it under servers", server)
	}
	if !o.equal(next[server]) {
		c.logFaults(o.faults)
		// A tool that changed is held from here on, even if the store cannot be written.
		next[server] = o
		c.offers.Store(&next)
		c.sessions.reset(server)
		defer c.changed()
	}
	return c.updatePins(ctx, server)
}

// updatePins brings a server's pins and tuples in step with its offer. The caller holds c.writing.
func (c *Catalog) updatePins(ctx context.Context, server string) error {
	o := (*c.offers.Load())[server]
	err := c.write(ctx, server, author, false, func(p *pins, r *roster) (*pins, error) {
		how := keepPins
		if r.follows(server) {
			how = followChanges
		}
		if p == nil || r.writes(server) {
			return p.withOffer(o, how), nil
		}
		return p.withSessionItems(p.withOffer(o, how)), nil
	})
	// A repair looks at the whole catalog. When many servers start together, the last in line makes it for all.
	if err != nil || c.declaring.Load() > 0 {
		return err
	}
	return c.repair(ctx, false)
}

// Accept pins the differences that some digests name, as [Review.Select] finds them, and no other.
func (c *Catalog) Accept(ctx context.Context, server string, by authz.Author, digests ...string) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	o := (*c.offers.Load())[server]
	if o == nil {
		return fmt.Errorf("server %q has not been reached, so there is nothing to accept", server)
	}
	return c.write(ctx, server, by, false, func(p *pins, _ *roster) (*pins, error) {
		all := p.review(server, o)
		accepted, err := all.Select(digests)
		if err != nil {
			return nil, err
		}
		named := accepted.digests()
		return p.withOfferExcept(o, all.Filter(func(d Difference) bool { return !named[d.Digest] })), nil
	})
}
