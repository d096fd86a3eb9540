package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/model"
)

// This file writes pins and catalog tuples to the store, repairs them, and logs the tools that stay hidden.

const (
	// reconcilePause is the wait after a change, so that a burst of writes causes only one read of the store.
	reconcilePause = 10 * time.Millisecond
	// repairPause slows repairs that fail, or that someone keeps undoing.
	repairPause, repairBurst = 2 * time.Second, 20
	// writeAttempts is how often a write is tried while other replicas change the same pins.
	writeAttempts = 5
)

// Reconcile writes the catalog tuples again when one is deleted, or the model or the other replicas change, until ctx ends.
func (c *Catalog) Reconcile(ctx context.Context) {
	repairs := rate.NewLimiter(rate.Every(repairPause), repairBurst)
	var writtenFor *model.Model
	for ctx.Err() == nil {
		changed := c.store.Changed()
		c.writing.Lock()
		unregistered := c.followReplicas(ctx, time.Now())
		c.writing.Unlock()
		s, due, err := c.due(ctx)
		if writtenFor == nil && err == nil {
			writtenFor = s.version.model
		}
		if err == nil && (len(due) > 0 || s.version.model != writtenFor) && repairs.Wait(ctx) == nil {
			c.writing.Lock()
			err = c.repair(ctx, s.version.model != writtenFor)
			c.writing.Unlock()
			if err == nil {
				writtenFor = s.version.model
			} else if ctx.Err() == nil {
				c.log.Warn("the catalog tuples cannot be repaired, so their tools stay hidden", "error", err)
			}
		}
		var retry <-chan time.Time
		if err != nil || unregistered != nil || c.Mismatch().exists() { // a silent replica changes nothing in the store
			retry = time.After(repairPause)
		}
		select {
		case <-changed:
			time.Sleep(reconcilePause)
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// followReplicas registers this replica, and does what it had left to others that have since stopped or changed. The caller holds c.writing.
func (c *Catalog) followReplicas(ctx context.Context, now time.Time) error {
	if c.Replica.ID == "" {
		return nil
	}
	if err := c.register(ctx, now); err != nil {
		return err
	}
	v, err := c.store.RecordsView(ctx)
	if err != nil {
		return err
	}
	r, err := c.roster(v)
	if err != nil {
		return err
	}
	for _, server := range r.mismatch().Servers {
		if !r.inCharge(server) {
			c.deferred[server] = true
		}
	}
	for server := range c.deferred {
		switch {
		case !r.has(server):
			err = c.removeUnconfigured(ctx)
		case !r.inCharge(server):
			continue
		case (*c.offers.Load())[server] != nil:
			err = c.updatePins(ctx, server)
		}
		if err != nil {
			return err
		}
		delete(c.deferred, server)
	}
	return nil
}

// due returns the servers whose tuples or pins this replica is to write.
func (c *Catalog) due(ctx context.Context) (*Snapshot, []string, error) {
	v, err := c.store.View(ctx)
	if err != nil {
		return nil, nil, err
	}
	s, err := c.Snapshot(v, c.servers.Load())
	if err != nil {
		return nil, nil, err
	}
	if len(s.otherRules) == 0 {
		return s, s.stale, nil
	}
	r, err := c.roster(v)
	if err != nil {
		return nil, nil, err
	}
	return s, slices.Concat(s.stale, slices.DeleteFunc(slices.Clone(s.otherRules), func(server string) bool { return !r.writes(server) })), nil
}

func (c *Catalog) current(ctx context.Context) (*Snapshot, error) {
	v, err := c.store.View(ctx)
	if err != nil {
		return nil, err
	}
	return c.Snapshot(v, c.servers.Load())
}

// repair writes the tuples of the servers that are out of step, or of all, and then logs what is hidden.
func (c *Catalog) repair(ctx context.Context, all bool) error {
	s, servers, err := c.due(ctx)
	if err != nil {
		return err
	}
	if all {
		servers = slices.Collect(maps.Keys(s.byServer))
	}
	for _, server := range servers {
		offer := s.byServer[server].offer
		if s.byServer[server].Rules == nil {
			continue
		}
		err = errors.Join(err, c.write(ctx, server, author, true, func(p *pins, _ *roster) (*pins, error) {
			if p == nil && offer != nil {
				return p.withOffer(offer, acceptChanges), nil
			}
			return p, nil
		}))
	}
	if err != nil {
		return err
	}
	if s, err = c.current(ctx); err == nil {
		c.report(s)
	}
	return err
}

// write changes a server's pins and its tuples in one write. Unless force is set, it writes nothing if the pins are unchanged.
func (c *Catalog) write(ctx context.Context, server string, by authz.Author, force bool, update func(*pins, *roster) (*pins, error)) error {
	for attempt := 1; ; attempt++ {
		v, err := c.store.View(ctx)
		if err != nil {
			return err
		}
		old, err := readPins(v, server)
		if err != nil {
			return err
		}
		r, err := c.roster(v)
		if err != nil {
			return err
		}
		next, err := update(old, r)
		if err != nil || next == nil {
			return err
		}
		if next = next.withRules((*c.servers.Load())[server].Rules); !r.writes(server) {
			next.keepRulesOf(old)
		}
		if !force && next.equal(old) {
			return nil
		}
		// Even unchanged pins are written: that keeps a replica from storing the tuples of pins that were just replaced.
		_, err = c.store.Apply(ctx, authz.SourceSet{
			By: by, Source: source(server), Tuples: allTuples(v.Model(), server, next),
			Records: []authz.RecordChange{pinTable.Put(server, next).IfUnchanged(v)},
		})
		if err == nil {
			return nil
		}
		if !errors.Is(err, authz.ErrConflict) || attempt == writeAttempts {
			return fmt.Errorf("writing the catalog of server %s: %w", server, err)
		}
	}
}

// removeUnconfigured removes the tools and prompts of servers that no replica's config has. Their pins stay, for when they
// return, and so do their own tuples, which carry blocks to resources that another server's checks may name.
func (c *Catalog) removeUnconfigured(ctx context.Context) error {
	v, err := c.store.View(ctx)
	if err != nil {
		return err
	}
	r, err := c.roster(v)
	if err != nil {
		return err
	}
	for server := range pinTable.IDs(v) {
		if !r.has(server) {
			_, failed := c.store.Apply(ctx, authz.SourceSet{By: author, Source: source(server), Tuples: ServerTuples(v.Model(), server)})
			err = errors.Join(err, failed)
		}
	}
	return err
}

// author is recorded for the changes that the catalog makes by itself.
var author = authz.Author{Name: "catalog"}

// SourcePrefix starts the name of the source of each server's catalog tuples.
const SourcePrefix = "catalog:"

func source(server string) string { return SourcePrefix + server }

// report logs the tools that an operator must act on: each difference from a pin, and each lack of checks, once.
func (c *Catalog) report(s *Snapshot) {
	for server, part := range s.byServer {
		before := c.reported[server]
		if before == part {
			continue
		}
		c.reported[server] = part
		if before == nil || before.review.Digest != part.review.Digest {
			for _, d := range part.review.Differences {
				c.log.Warn("a tool differs from its pin", "server", server, "tool", d.Tool, "held", d.Change.Holds(), "why", d.Reason(),
					"next", "toolgate tools accept "+server+" --dry-run")
			}
			if d := part.review.Instructions; d != nil {
				c.log.Warn("a server's instructions differ from their pin", "server", server, "held", d.Change.Holds(),
					"next", "toolgate tools accept "+server+" --dry-run")
			}
		}
		if globs := part.unmatchedGlobs(); len(globs) > 0 && (before == nil || !slices.Equal(globs, before.unmatchedGlobs())) {
			c.log.Warn("a rule names no tool, so it does nothing", "server", server, "tools", strings.Join(globs, ", "), "next", "toolgate doctor")
		}
		if names := part.unchecked(); len(names) > 0 && (before == nil || !slices.Equal(names, before.unchecked())) {
			c.log.Warn("tools are hidden, since the server has checks and none covers them", "server", server, "tools", strings.Join(names, ", "),
				"next", "give each a rule with checks, or `checks: []` if it touches nothing to check")
		}
	}
}

// UnmatchedGlobs returns the globs in the config's own rules that match none of a server's tools, once it has been reached.
func (s *Snapshot) UnmatchedGlobs(server string) []string {
	if part := s.byServer[server]; part != nil {
		return part.unmatchedGlobs()
	}
	return nil
}

func (s *serverCatalog) unmatchedGlobs() (globs []string) {
	if s.Rules == nil || s.offer == nil {
		return nil
	}
	tools := names(s.offer.withExtras().definitions[Tools])
	for _, r := range s.Rules.Rules {
		if !strings.HasPrefix(r.Origin, "preset ") {
			globs = append(globs, r.Unmatched(tools)...)
		}
	}
	return globs
}

func (s *serverCatalog) unchecked() (names []string) {
	for _, item := range s.forAll.items {
		if item.Kind == Tools && item.Rules.Unchecked {
			names = append(names, item.Name)
		}
	}
	return names
}
