package storeimport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/tuples"
)

const (
	// The newest model gets newestChecks. The older ones share olderChecks, but each gets at least leastChecks.
	newestChecks = 300
	olderChecks  = 300
	leastChecks  = 3
	// maxAsks is how often a check is asked before a difference counts, since a write to the source may have come between its two answers.
	maxAsks        = 5
	maxDifferences = 100
)

// A Difference is a check that one side allows and the other does not.
type Difference struct {
	tuples.Key
	Model   string         `json:"authorization_model_id"`
	Context tuples.Context `json:"context,omitempty"`
	// Source and Here are "allowed" or "denied". Here may also be a refusal of the check.
	Source string `json:"source"`
	Here   string `json:"here"`
}

const allowed = "allowed"

// compareChecks asks both sides about the sample, under each model.
func (s *store) compareChecks(ctx context.Context) error {
	release, err := s.awaitTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	var keys []tuples.Key
	for _, k := range s.sample.chosen() {
		member, err := s.throughGroups(ctx, k)
		if err != nil {
			return err
		}
		keys = append(keys, slices.Compact([]tuples.Key{k, member})...)
	}
	onlyHere := maps.Clone(s.models)
	err = s.eachModelPage(ctx, func(page []authz.ModelDocument, first bool) error {
		for i, document := range page {
			delete(onlyHere, document.ID)
			if _, held := s.models[document.ID]; !held {
				continue
			}
			limit := newestChecks
			if !first || i > 0 {
				limit = max(leastChecks, olderChecks/max(1, len(s.models)-1))
				rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
			}
			if err := s.compareUnder(ctx, document, keys, limit); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && len(onlyHere) > 0 {
		return fmt.Errorf("the source no longer has model %s, which still answers here: delete the store here, and import it again", slices.Max(slices.Collect(maps.Keys(onlyHere))))
	}
	return err
}

func (s *store) compareUnder(ctx context.Context, document authz.ModelDocument, keys []tuples.Key, limit int) error {
	m, err := document.Compile()
	if err != nil {
		return err
	}
	parameters, err := someContext(document)
	if err != nil {
		return err
	}
	var open []Difference
	for _, k := range questions(m, keys, limit) {
		open = append(open, Difference{Key: k, Model: document.ID, Context: parameters})
	}
	for ask := 0; ask < maxAsks && len(open) > 0; ask++ {
		if ask > 0 {
			if err := s.catchUp(ctx); err != nil {
				return err
			}
		}
		if open, err = s.askBoth(ctx, open); err != nil {
			return err
		}
		if ask == 0 {
			s.report(func(r *Result) { r.Checks += len(open) })
		}
		open = slices.DeleteFunc(open, func(d Difference) bool { return (d.Source == allowed) == (d.Here == allowed) })
	}
	s.report(func(r *Result) {
		r.Differences = append(r.Differences, open[:min(len(open), maxDifferences-len(r.Differences))]...)
	})
	return nil
}

// askBoth fills in the answers. It drops the checks that the source refuses, as it does those that are too deep for it.
func (s *store) askBoth(ctx context.Context, checks []Difference) ([]Difference, error) {
	here := s.target.WithStore(s.id)
	group, asking := errgroup.WithContext(ctx)
	group.SetLimit(parallelLookups)
	for i := range checks {
		d := &checks[i]
		group.Go(func() (err error) {
			if d.Here, err = d.ask(asking, here); errors.Is(err, authz.ErrInvalid) {
				d.Here = err.Error()
			} else if err != nil {
				return outage{fmt.Errorf("toolgate did not answer a check: %w", err)}
			}
			if d.Source, err = d.ask(asking, s.source); errors.Is(err, authz.ErrInvalid) {
				return nil
			}
			return fromSource(err)
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(checks, func(d Difference) bool { return d.Source == "" }), err
}

func (d Difference) ask(ctx context.Context, side *fgaclient.Client) (string, error) {
	switch yes, err := side.Check(ctx, d.Model, engine.Query{User: d.User, Relation: d.Relation, Object: d.Object, Facts: engine.Facts{Context: d.Context}}); {
	case err != nil:
		return "", err
	case yes:
		return allowed, nil
	}
	return "denied", nil
}
