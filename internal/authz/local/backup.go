package local

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/storage"
)

// Backup writes every store, as it is at one revision. Writes go on meanwhile.
// It holds a connection to the database until w has taken it all, so w must not be a client.
func (l *Backend) Backup(ctx context.Context, w io.Writer) error {
	return l.db.Snapshot(ctx, func(tx *storage.Tx) error { return tx.Export(w) })
}

// Restore replaces every store with those in a backup, on all replicas, or changes nothing.
// Unless forced, it returns [authz.ErrNotEmpty] if anyone has written to the server since it first started.
// It reads r under the write lock, so r must not be a client.
func (l *Backend) Restore(ctx context.Context, r io.Reader, by authz.Author, force bool) (authz.Contents, error) {
	backup, err := storage.OpenBackup(r)
	if err != nil {
		return authz.Contents{}, err
	}
	var contents authz.Contents
	err = l.exclusively(ctx, by, func(tx *storage.Tx, base *state) error {
		if !force {
			if err := base.checkFresh(tx, l.Conventions); err != nil {
				return err
			}
		}
		head, err := tx.Import(backup)
		if err != nil {
			return err
		}
		next, err := load(tx, head, nil)
		if err != nil {
			return err
		}
		evidence := authz.Evidence{By: by, Revision: head.Revision, Action: "restore"}
		if next.gate != nil {
			view, err := next.gate.view()
			if err != nil {
				return fmt.Errorf("%w: %w", authz.ErrBadBackup, err)
			}
			evidence.Store, evidence.Gate, evidence.Model = next.gate.id, true, view.Model().ID
		} else if base.gate != nil {
			return fmt.Errorf("%w: it does not hold the gate's store", authz.ErrBadBackup)
		}
		contents = next.contents()
		return l.finish(&draft{tx: tx, base: base, evidence: evidence}, func() (*state, error) { return next, nil })
	})
	if err != nil {
		return authz.Contents{}, err
	}
	return contents, nil
}

func (s *state) contents() (c authz.Contents) {
	for _, store := range s.stores.Values() {
		c.Stores++
		c.Tuples += store.graph.Len()
		for kind := range store.records {
			if kind == modelKind {
				c.Models += store.records.Of(kind).Len()
			} else if kind != headerKind {
				c.Records += store.records.Of(kind).Len()
			}
		}
	}
	return c
}

// checkFresh returns an error that names what a restore would destroy, if that is more than a server writes by itself when it starts.
func (s *state) checkFresh(tx *storage.Tx, c authz.Conventions) error {
	var losses []string
	lose := func(what string, count int) {
		if count > 0 {
			losses = append(losses, fmt.Sprintf("%s: %d", what, count))
		}
	}
	others := s.stores.Len()
	if gate := s.gate; gate != nil {
		others--
		count, err := tx.CountContributions(gate.id, c.StartupSources...)
		if err != nil {
			return err
		}
		lose("tuples", count)
		for _, kind := range slices.Sorted(maps.Keys(gate.records)) {
			if kind == modelKind {
				lose("models", gate.records.Of(kind).Len()-gate.startupModels())
			} else if kind != headerKind && !slices.Contains(c.StartupKinds, kind) {
				lose(kind+" records", gate.records.Of(kind).Len())
			}
		}
	}
	if lose("stores", others); len(losses) == 0 {
		return nil
	}
	return fmt.Errorf("%w, and this one is in use (%s): back it up first, then restore with --force", authz.ErrNotEmpty, strings.Join(losses, ", "))
}
