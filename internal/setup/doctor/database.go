package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/cluster"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/authz/local"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/migrations"
	"github.com/toolgate/toolgate/tuples"
)

// grants are the tuples on the gate's own types, by object, without those that have expired or that the catalog writes.
type grants struct {
	byObject map[string][]tuples.Key
	// hosts are the objects of the grants on hosts.
	hosts map[string]bool
	// filled are the toolsets that a tuple gives a tool or another toolset.
	filled map[string]bool
	count  int
	// inFiles is set if they are still only in the bootstrap files.
	inFiles bool
	// graph has every tuple, and keys are those in force.
	graph engine.Builder
	keys  []identity.Key
}

func (g *grants) take(all ...tuples.Tuple) {
	for _, t := range all {
		g.count++
		g.graph.Add(t)
		if end, timed := t.Expires(); timed && !time.Now().Before(end) {
			continue
		}
		user, _, _ := tuples.Split(t.User)
		object, _, _ := tuples.Split(t.Object)
		if object == "host" && t.Relation == "grantee" {
			g.hosts[t.Object] = true
		}
		if user == "toolset" {
			g.filled[t.User] = true
		}
		if user != "org" && user != "server" && slices.Contains([]string{"server", "tool", "prompt", "resource", "host", "toolset"}, object) {
			g.byObject[t.Object] = append(g.byObject[t.Object], t.Key)
		}
	}
}

var errNotCreated = errors.New("the gate's store is not created yet")

// readGrants also sets the model. It returns nil if they cannot be read.
func (e *exam) readGrants(ctx context.Context) *grants {
	g := &grants{byObject: map[string][]tuples.Key{}, hosts: map[string]bool{}, filled: map[string]bool{}}
	read := e.readDatabase
	if e.server != nil {
		read = e.readServer
	}
	switch err := read(ctx, g); {
	case err == nil:
		e.add(OK, "database", term.Count(g.count, "tuple"), "")
	case errors.Is(err, migrations.ErrOlder):
		e.add(Warn, "database", err.Error(), "run this again once the gate has started, to check the grants")
		return nil
	case !errors.Is(err, errNotCreated) && !errors.Is(err, migrations.ErrEmpty):
		e.add(Fail, "database", client.Plain(err).Error(), "check database and openfga in the config, and that they are running")
		return nil
	default:
		if err := e.readBootstrap(g); err != nil {
			e.add(Fail, "bootstrap", err.Error(), "correct that; until then, the gate does not start")
			return nil
		}
		e.add(OK, "database", "new; the first start fills it with "+term.Count(g.count, "tuple"), "")
	}
	return g
}

func (e *exam) readServer(ctx context.Context, g *grants) error {
	store, err := e.server.StoreByID(ctx, "") // the gate's, whatever FGA_STORE_ID says
	if err != nil {
		return err
	}
	if e.model, err = store.Model(ctx, ""); err != nil {
		return err
	}
	for t, err := range store.Tuples(ctx, tuples.Filter{}) {
		if err != nil {
			return err
		}
		g.take(t)
	}
	var list service.KeyList
	err = e.server.Call(ctx, http.MethodGet, "/admin/keys", nil, &list)
	g.keys = list.Keys
	return err
}

// readDatabase refuses every write, so that it is still the gate's first start that reads the bootstrap files.
func (e *exam) readDatabase(ctx context.Context, g *grants) error {
	c := e.config
	o := local.Options{
		Database: cmp.Or(c.Database, datadir.Dir(c.DataDir).File(datadir.DatabaseFile)), Inspect: true,
		Record: func(authz.Evidence) error { return errNotCreated }, Log: slog.New(slog.DiscardHandler),
	}
	backend, err := local.Open(ctx, o)
	if errors.Is(err, migrations.ErrEmpty) && c.OpenFGA != nil { // the cluster is still to be tried
		var scratch string
		if scratch, err = os.MkdirTemp("", "toolgate"); err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		o.Database, o.Inspect = filepath.Join(scratch, datadir.DatabaseFile), false
		backend, err = local.Open(ctx, o)
	}
	if err != nil {
		return err
	}
	defer backend.Close()
	refuse := func() (authz.Bootstrap, error) { return authz.Bootstrap{}, errNotCreated }
	var store authz.Store
	if c.OpenFGA != nil {
		remote, err := cluster.Open(ctx, backend, fgaclient.Address(*c.OpenFGA), refuse)
		if err != nil {
			return err
		}
		defer remote.Close()
		store = remote
	} else if store, err = backend.GateStore(ctx, refuse); err != nil {
		return err
	}
	view, err := store.View(ctx)
	if err != nil {
		return err
	}
	if authenticator := e.checkListedKeys(store); authenticator != nil {
		if g.keys, err = authenticator.Keys(ctx); err != nil {
			return err
		}
	}
	all, err := view.Read(ctx, tuples.Filter{})
	e.model = view.Model()
	g.take(all...)
	return err
}

// checkListedKeys returns an authenticator for the config's keys and the store's, or nil if the gate would refuse the former.
func (e *exam) checkListedKeys(store authz.Store) *identity.Authenticator {
	authenticator, err := identity.New(&config.Config{Keys: e.config.Keys}, identity.Options{Store: store})
	if err != nil {
		e.add(Fail, "config", err.Error(), "correct that; until then, the gate does not start")
	}
	return authenticator
}

func (e *exam) readBootstrap(g *grants) error {
	b, err := server.ReadBootstrap(e.config.Bootstrap)
	if err != nil {
		return err
	}
	if _, err := b.Model.Find("tool", "can_use"); err != nil {
		return fmt.Errorf("the gate decides by tool#can_use, but %w", err)
	}
	e.model, g.inFiles = b.Model, true
	if e.checkListedKeys(nil) != nil {
		for _, listed := range e.config.Keys {
			person, _ := identity.ParseUser(listed.AnswersFor) // it has been checked
			g.keys = append(g.keys, identity.Key{Principal: listed.Principal, AnswersFor: person})
		}
	}
	for _, set := range b.Sets {
		g.take(set.Tuples...)
	}
	return nil
}
