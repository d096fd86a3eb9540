// This file finds drift: grants that are in force, and that no source holds.

package service

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/explain"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// driftOnAll asks for all drift, whichever sources name its server or team.
const driftOnAll = "all"

// areaOf returns the server that an object belongs to, or else the object itself, such as a team. Sources answer for drift by area.
func areaOf(object string) string {
	if server := tuples.ServerOf(object); server != "" {
		return tuples.Server(server)
	}
	return object
}

// findDrift returns the drift that a set's check answers for, and counts what it leaves to others.
// Unless areas are given, it leaves out only those that other sources name and this one does not, so each grant fails some source's check.
func (r *Request) findDrift(ctx context.Context, set authz.SourceSet, areas []string) (_ []explain.Sourced, elsewhere int, _ error) {
	for _, area := range areas {
		if area == driftOnAll {
			continue
		}
		if _, id, relation := tuples.Split(area); id == "" || id == "*" || relation != "" || areaOf(area) != area {
			return nil, 0, invalid("cannot look for drift on %.60q: write server:NAME, team:NAME or all", area)
		}
		if err := r.checkOwns(area); err != nil {
			return nil, 0, err
		}
	}
	view, err := r.view(ctx)
	if err != nil {
		return nil, 0, err
	}
	for _, area := range areas {
		// A slip in the name would find no drift.
		if named, err := view.Read(ctx, tuples.Filter{Object: area}); area != driftOnAll && err == nil && len(named) == 0 && r.setup.Config.Servers[tuples.ServerOf(area)] == nil &&
			!slices.ContainsFunc(set.Tuples, func(t tuples.Tuple) bool { return areaOf(t.Object) == area }) {
			return nil, 0, invalid("cannot look for drift on %.60q, since neither the config nor any tuple has it: check the name", area)
		}
	}
	m, _ := set.ModelAfter(view.Model())
	search := newDriftSearch(set, m)
	if len(areas) == 0 || slices.Contains(areas, driftOnAll) || r.setup.Config.OpenFGA != nil {
		err = r.eachSourced(ctx, search.add)
	} else {
		err = r.eachSourcedIn(ctx, areas, search.add)
	}
	if err != nil {
		return nil, 0, err
	}
	drift := []explain.Sourced{}
	for _, t := range search.found {
		switch area := areaOf(t.Object); {
		case r.owner != nil && t.Relation == "owner" && !t.Sources[0].AsOwner: // whom an admin names as an owner is the admin's to answer for
		case len(areas) == 0 && search.othersAreas[area] && !search.ownAreas[area]:
			elsewhere++
		case len(areas) == 0 || slices.Contains(areas, driftOnAll) || slices.Contains(areas, area):
			drift = append(drift, t)
		}
	}
	slices.SortFunc(drift, func(a, b explain.Sourced) int { return a.Compare(b.Key) })
	return drift, elsewhere, nil
}

// eachSourced visits each of the gate's tuples that the caller may read. It takes no lock.
func (r *Request) eachSourced(ctx context.Context, visit func(explain.Sourced)) error {
	backend, store := r.service.Directory.Locate(r.service.Store.ID())
	for page := (authz.Page{Size: scanPage}); ; {
		found, next, err := backend.Read(ctx, store, tuples.Filter{}, page)
		if err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(t authz.Written) bool { return !r.mayRead(t.Object) })
		all, err := withSources(backend.ContributionsToPage(ctx, store, found))
		for _, t := range all {
			visit(t)
		}
		if page.Cursor = next; next == "" || err != nil {
			return err
		}
	}
}

// eachSourcedIn is [Request.eachSourced] for some areas. It asks the database only about the tuples that memory has there.
func (r *Request) eachSourcedIn(ctx context.Context, areas []string, visit func(explain.Sourced)) error {
	backend, store := r.service.Directory.Locate(r.service.Store.ID())
	for _, area := range slices.Compact(slices.Sorted(slices.Values(areas))) {
		found, err := r.tuplesInArea(ctx, area)
		if err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(t tuples.Tuple) bool { return !r.mayRead(t.Object) })
		for keys := range slices.Chunk(tuples.Keys(found), scanPage) {
			all, err := withSources(backend.Contributions(ctx, store, keys))
			if err != nil {
				return err
			}
			for _, t := range all {
				visit(t)
			}
		}
	}
	return nil
}

// A driftSearch collects a store's drift, and the areas that one source and all the others name.
type driftSearch struct {
	source   string
	wanted   map[tuples.Key]*tuples.Condition
	model    *model.Model
	effectOf func(tuples.Key) model.Effect

	ownAreas, othersAreas map[string]bool
	found                 []explain.Sourced
}

func newDriftSearch(set authz.SourceSet, m *model.Model) *driftSearch {
	s := &driftSearch{
		source: set.Source, wanted: make(map[tuples.Key]*tuples.Condition, len(set.Tuples)), model: m, effectOf: m.Effects(),
		ownAreas: map[string]bool{}, othersAreas: map[string]bool{},
	}
	for _, t := range set.Tuples {
		s.wanted[t.Key], s.ownAreas[areaOf(t.Object)] = t.Condition, true
	}
	return s
}

// add counts a tuple as held only with the condition that it has, so a permanent twin of a source's timed grant is drift.
func (s *driftSearch) add(t explain.Sourced) {
	condition, wanted := s.wanted[t.Key]
	held := wanted && condition.Equal(t.Condition)
	for _, o := range t.Sources {
		if o.Source == s.source {
			s.ownAreas[areaOf(t.Object)] = true
		} else if strings.HasPrefix(o.Source, AppliedPrefix) {
			s.othersAreas[areaOf(t.Object)] = true
		}
		held = held || o.Source != "" && o.Condition.Equal(t.Condition)
	}
	if end, timed := t.Expires(); held || timed && end.Before(time.Now()) {
		return
	}
	if s.effectOf(t.Key) != model.Denies && s.model.Admits(t.Tuple) == nil {
		s.found = append(s.found, t)
	}
}
