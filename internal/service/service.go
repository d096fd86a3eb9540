// Package service holds toolgate's operations, and knows no transport. Each door in package front decodes a request,
// calls one operation here, and encodes the answer.
//
// An operation authenticates its caller, takes one view and one config, authorizes on its target, acts, and leaves a record.
// Start with operations.go, which lists those of admins and who may call each. Those of agents begin in agent.go.
package service

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/gate/rate"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/local"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/confine"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/desktop"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/instance"
	"github.com/toolgate/toolgate/internal/login"
	"github.com/toolgate/toolgate/internal/pending"
	"github.com/toolgate/toolgate/internal/seal"
	"github.com/toolgate/toolgate/internal/upstream"
)

// readyTimeout is how long the service waits for its upstreams before it counts as ready without them.
const readyTimeout = 10 * time.Second

// Options are a Service's parts.
type Options struct {
	Local *local.Backend
	// Directory finds the stores that the OpenFGA API serves.
	Directory authz.Directory
	// Store is the gate's store.
	Store   authz.Store
	Audit   *audit.Log
	Log     *slog.Logger
	Version string
	// AdminToken opens every operation but a person's own.
	AdminToken string
	// SecretKey encrypts upstream logins in the store, and seals what passes between replicas.
	SecretKey string
	// GateURL is where the gate's port listens. The config's public_url takes its place.
	GateURL string
	// AdminAddress and GRPCAddress are where those ports listen, which no sandbox may reach.
	AdminAddress, GRPCAddress string
	// Desktop, if set, says that a request waits.
	Desktop *desktop.Notifier
	// Observe, if set, is told of each decision and outcome, for metrics. It must not keep the record.
	Observe func(*audit.Record)
	// ConfigFault returns why the config as it is saved is not in force, or nil.
	ConfigFault func() error
}

// A Service is all that one toolgate process can do.
type Service struct {
	Options
	Catalog *catalog.Catalog
	Logins  *login.Keeper

	setup      atomic.Pointer[Setup]
	rates      rate.Limiter
	routing    routingLog
	requests   *approval.Index
	supervisor upstream.Supervisor
	sandboxes  confine.Keeper
	instances  *instance.Registry
	runs       identity.RunTokens
	spool      datadir.Spool
	links      *pending.Tickets[consoleLink]
	signingKey []byte
	// exporting admits one backup at a time to the database, which leaves the other connections to reads.
	exporting chan struct{}
	// trying admits one dry run of an apply at a time. An owner's takes a second connection while it holds the first.
	trying chan struct{}

	// holding ends when calls no longer wait for a person, since the gate drains.
	holding     context.Context
	stopHolding context.CancelFunc

	changed atomic.Pointer[chan struct{}]
	ready   chan struct{}

	// reloading is held to replace the setup, and to close.
	reloading sync.Mutex
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// New starts following a config's servers. It does not wait for them: see [Service.Ready].
func New(c *config.Config, o Options) (_ *Service, err error) {
	s := &Service{Options: o, requests: approval.NewIndex(o.Store), ready: make(chan struct{}), exporting: make(chan struct{}, 1), trying: make(chan struct{}, 1)}
	if s.links, err = newConsoleLinks(o); err != nil {
		return nil, err
	}
	if s.signingKey, err = seal.Key(o.SecretKey, "toolgate signed for a holder"); err != nil {
		return nil, err
	}
	fingerprint, err := seal.Key(o.SecretKey, "toolgate fingerprint of the secret key")
	if err != nil {
		return nil, err
	}
	s.Logins, err = login.New(login.Options{
		Store: o.Store, Secret: o.SecretKey, AdminToken: o.AdminToken, Stored: s.refreshUpstream, PublicURL: s.PublicURL, SlotFor: s.loginSlot, Author: s.Author, Log: o.Log,
	})
	if err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.holding, s.stopHolding = context.WithCancel(s.ctx)
	s.changed.Store(new(make(chan struct{})))
	s.Catalog = catalog.New(o.Store, o.Log, s.announce)
	if o.Local.Database().Shared() {
		host, _ := os.Hostname() // it only helps to find a replica
		s.Catalog.Replica = catalog.Replica{ID: o.Audit.Chain(), Host: host, KeyFingerprint: hex.EncodeToString(fingerprint[:8])}
	}
	s.sandboxes.Request, s.sandboxes.Changed, s.sandboxes.Log = s.requestOf, s.Changed, o.Log
	s.instances = instance.NewRegistry(s.ctx, c.DataDir)
	s.supervisor = upstream.Supervisor{Log: o.Log, Version: o.Version, Logins: s.Logins, Sandboxes: &s.sandboxes, Catalog: s.Catalog, Instances: s.instances}
	if err := s.Reload(c); err != nil {
		s.stop()
		return nil, err
	}
	first, changed := s.Setup(), o.Store.Changed()
	s.running.Go(func() { s.followStore(changed) })
	s.running.Go(func() { s.Catalog.Reconcile(s.ctx); s.Catalog.Leave() })
	s.running.Go(func() { s.awaitUpstreams(first.Upstreams) })
	s.running.Go(func() { s.requests.Follow(s.ctx) })
	s.running.Go(s.prune)
	return s, nil
}

func (s *Service) awaitUpstreams(servers upstream.Servers) {
	defer close(s.ready)
	ctx, cancel := context.WithTimeout(s.ctx, readyTimeout)
	defer cancel()
	for _, server := range servers {
		select {
		case <-server.Tried():
		case <-ctx.Done():
		}
	}
}

// Ready is closed once each upstream has been tried, or after 10 seconds.
func (s *Service) Ready() <-chan struct{} { return s.ready }

// Changed returns a channel that is closed when the store, the catalog or the config next changes.
func (s *Service) Changed() <-chan struct{} { return *s.changed.Load() }

func (s *Service) announce() { close(*s.changed.Swap(new(make(chan struct{})))) }

func (s *Service) followStore(changed <-chan struct{}) {
	for {
		select {
		case <-changed:
			changed = s.Store.Changed()
			s.announce()
		case <-s.ctx.Done():
			return
		}
	}
}

// prune deletes what has expired: approval requests with their arguments, task tokens and console logins.
func (s *Service) prune() {
	err := s.Setup().Gate.Approvals.Prune(s.ctx) // a gate that is started on demand may never run for a minute
	for approvals, keys := time.Tick(time.Minute), time.Tick(10*time.Minute); ; {
		if err != nil && s.ctx.Err() == nil {
			s.Log.Warn("cannot delete expired approval requests or tokens", "error", err)
		}
		select {
		case <-approvals:
			err = s.Setup().Gate.Approvals.Prune(s.ctx)
		case <-keys:
			err = s.Identity().Prune(s.ctx)
		case <-s.ctx.Done():
			return
		}
	}
}

// Close ends every upstream session and process.
func (s *Service) Close() {
	s.stop()
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.running.Wait()
	s.supervisor.Wait()
}

// A Setup is all that follows from one config. A reload replaces it whole, and an operation takes it once.
type Setup struct {
	Config    *config.Config
	Identity  *identity.Authenticator
	Gate      *gate.Gate
	Upstreams upstream.Servers
}

// Setup returns the setup in force.
func (s *Service) Setup() *Setup { return s.setup.Load() }

// Reload puts a config's servers, rules, keys and issuers in force. After an error the old ones stay.
func (s *Service) Reload(c *config.Config) (err error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if s.ctx.Err() != nil {
		return errors.New("the gate is closed")
	}
	next := &Setup{Config: c, Upstreams: s.supervisor.Prepare(c)}
	next.Gate, err = gate.New(c, gate.Parts{
		Requests: s.requests, Catalog: s.Catalog, Rates: &s.rates, Audit: s.Audit, Log: s.Log, Desktop: s.Desktop, Observe: s.Observe,
		AdminAddress: func() string { return s.AdminAddress }, GRPCAddress: s.GRPCAddress, GateURL: s.GateURL, FollowsClient: next.Upstreams.FollowsClient,
	})
	if err != nil {
		return err
	}
	options := identity.Options{
		Store: s.Store, LastKnown: s.Local.LastKnownView, SecretKey: s.SecretKey, AdminTokenID: s.adminTokenID(),
		GateURL: s.GateURL, Log: s.Log, Instances: s.instances, Runs: &s.runs,
	}
	if last := s.Setup(); last != nil {
		options.Previous = last.Identity
	}
	if next.Identity, err = identity.New(c, options); err != nil {
		return err
	}
	s.setup.Store(next)
	err = s.Catalog.Configure(s.ctx, next.Gate.Servers)
	for name, server := range c.Servers {
		if server.Run && server.Err == nil { // it offers nothing, but blocks travel along its catalog tuples too
			err = errors.Join(err, s.Catalog.Declare(s.ctx, name, catalog.Declaration{}))
		}
	}
	if err != nil {
		s.Log.Warn("the catalog tuples are not yet in step with the config", "error", err)
	}
	s.supervisor.Switch(s.ctx, next.Upstreams)
	return nil
}

// PublicURL is where clients and browsers reach the gate's port.
func (s *Service) PublicURL() string { return cmp.Or(s.Setup().Config.PublicURL, s.GateURL) }

// Identity returns the authenticator in force.
func (s *Service) Identity() *identity.Authenticator { return s.Setup().Identity }
