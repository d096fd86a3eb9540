package server

import (
	"cmp"
	"context"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/cluster"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/authz/local"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/service"
)

// Conventions tell the stores about the sources and records of the packages that use them.
var Conventions = authz.Conventions{
	DerivedSources:  catalog.SourcePrefix,
	ContextualTypes: service.ContextualTypes,
	StartupSources:  []string{catalog.SourcePrefix, service.AppliedPrefix + bootstrapPrefix},
	StartupKinds:    []string{bootstrapped.Kind, catalog.PinKind, catalog.ReplicaKind, service.SealingKeyKind},
}

// openStore opens the audit log, the database and the gate's store in it.
func (s *Server) openStore(ctx context.Context, dir datadir.Dir) (err error) {
	c := s.Config
	if s.Audit, err = audit.Open(audit.Options{Dir: string(dir), Audit: c.Audit, Log: s.Log}); err != nil {
		return err
	}
	s.onClose(s.Audit.Close)
	s.Local, err = local.Open(ctx, local.Options{
		Database: cmp.Or(c.Database, dir.File(datadir.DatabaseFile)), GraphCache: dir.File(datadir.GraphCacheFile),
		Record: s.recordChange, Log: s.Log, Conventions: Conventions,
	})
	if err != nil {
		return err
	}
	s.onClose(s.Local.Close)
	if db := s.Local.Database(); db.Shared() {
		s.onClose(s.Audit.Share(db))
	}
	if s.Store, err = s.gateStore(ctx); err != nil {
		return err
	}
	s.tidyRegularly()
	return s.noteBootstrapChanges(ctx)
}

// recordChange runs just before a change commits.
func (s *Server) recordChange(e authz.Evidence) error {
	if err := s.Audit.RecordChange(e); err != nil {
		return err
	}
	if e.Revokes() {
		s.Local.Database().MakeRoom()
	}
	return nil
}

func (s *Server) gateStore(ctx context.Context) (authz.Store, error) {
	bootstrap := func() (authz.Bootstrap, error) { return ReadBootstrap(s.Config.Bootstrap) }
	if s.Config.OpenFGA == nil {
		s.Directory = s.Local
		store, err := s.Local.GateStore(ctx, bootstrap)
		if err == nil {
			s.Local.UpgradeModel(ctx)
		}
		return store, err
	}
	store, err := cluster.Open(ctx, s.Local, fgaclient.Address(*s.Config.OpenFGA), bootstrap)
	if err != nil {
		return nil, err
	}
	s.onClose(store.Close)
	s.Directory = store
	return store, nil
}
