// Package gate decides what a caller may see and do. It starts no process and speaks no protocol.
//
// The whole decision is in decide.go. Each stage is a function in its own stage_*.go file, which takes what it reads and
// returns what it finds, a [decision.Step] for dry runs, and an error if it denies. A stage that needs room has a subpackage.
// To add a stage, name it in package decision, write its file, and call it in decide.go.
package gate

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/gate/arguments"
	"github.com/toolgate/toolgate/gate/excerpt"
	"github.com/toolgate/toolgate/gate/intent"
	"github.com/toolgate/toolgate/gate/rate"
	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/desktop"
)

// Parts are what a gate is given. They outlive its config.
type Parts struct {
	Requests *approval.Index
	Catalog  *catalog.Catalog
	Rates    *rate.Limiter
	Audit    *audit.Log
	Log      *slog.Logger
	// Desktop, if set, says that a request waits.
	Desktop *desktop.Notifier
	// Observe, if set, is told of each decision and outcome, for metrics. It must not keep the record.
	Observe func(*audit.Record)
	// AdminAddress, if set, returns where the admin port listens, which no sandbox may reach.
	AdminAddress func() string
	// GRPCAddress, if set, is the same for the gRPC port.
	GRPCAddress string
	// GateURL is where the gate's port listens, which a run may reach.
	GateURL string
	// FollowsClient, if set, reports whether a server's child runs in its client's directory, for a caller who has one.
	FollowsClient func(server string) bool
}

// A Gate decides under one config. It never changes: a reload makes a new one.
type Gate struct {
	Config *config.Config
	// Servers holds each server's compiled rules, as the catalog takes them.
	Servers *catalog.Servers
	// Approvals is the queue of all that waits for a person.
	Approvals *approval.Queue

	parts   Parts
	judge   intent.Judge
	servers map[string]*arguments.Server
	// secrets are masked in the arguments that are recorded.
	secrets excerpt.Known
}

// New compiles a config's rules.
func New(c *config.Config, parts Parts) (_ *Gate, err error) {
	g := &Gate{Config: c, Servers: &catalog.Servers{}, parts: parts, servers: map[string]*arguments.Server{}}
	g.secrets = excerpt.KnownTo(c)
	g.Approvals = approval.New(c.Approvals, parts.Requests, g.servers, parts.Desktop, parts.Log)
	for _, name := range slices.Sorted(maps.Keys(c.Servers)) {
		server := c.Servers[name]
		settings := catalog.Settings{FollowChanges: server.FollowChanges, PerUser: server.PerUser()}
		if server.Err == nil { // otherwise its rules may be incomplete, and it does not start
			if settings.Rules, err = rule.Compile(server); err != nil {
				return nil, fmt.Errorf("server %s: %w", name, err)
			}
			if settings.Digest, err = catalog.Digest(server); err != nil {
				return nil, fmt.Errorf("server %s: %w", name, err)
			}
			if g.servers[name], err = arguments.NewServer(c, server); err != nil {
				return nil, err
			}
			g.servers[name].AdminAddress, g.servers[name].GRPCAddress = parts.AdminAddress, parts.GRPCAddress
			g.servers[name].OpenGatePort(parts.GateURL)
		}
		(*g.Servers)[name] = settings
	}
	if g.judge, err = intent.New(c.Intent); err != nil {
		return nil, err
	}
	return g, nil
}

// CheckServer returns the error that [New] would give for one server's own entry.
func CheckServer(c *config.Config, server *config.Server) error {
	if server.Err != nil {
		return nil
	}
	// Of what the checks on arguments read, the config has checked all but never, and preparing them is slow.
	if _, err := rule.Compile(server); err != nil || len(server.Never) == 0 {
		return err
	}
	_, err := arguments.NewServer(&config.Config{Dir: c.Dir}, server) // a fault in the rest of the config is not this server's
	return err
}

// Paths returns what the checks know of a server's files and hosts, or nil for a server that cannot start.
func (g *Gate) Paths(server string) *arguments.Server { return g.servers[server] }

// Catalog returns all that any caller is offered under this gate's rules, as the view allows it.
func (g *Gate) Catalog(view *authz.View) (*catalog.Snapshot, error) {
	snapshot, err := g.parts.Catalog.Snapshot(view, g.Servers)
	if err != nil {
		return nil, err
	}
	return snapshot.ForAll(), nil
}
