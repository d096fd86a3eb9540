package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/suggest"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// WhyMissing says what was likely meant by a tuple that is not stored.
func (s *Store) WhyMissing(ctx context.Context, m *model.Model, k tuples.Key) error {
	if err := m.Knows(k); err != nil {
		return err
	}
	if allowed, err := s.Allows(ctx, m, k, nil); allowed && err == nil {
		return fmt.Errorf("other tuples give this; see `%s`", term.Command("toolgate", "why", k.User, k.Relation, k.Object))
	}
	if other, err := s.First(ctx, tuples.Filter{User: k.User, Object: k.Object}); other != nil && err == nil {
		return fmt.Errorf("did you mean %s?", other.Key)
	}
	for _, name := range []string{k.User, k.Object} {
		if err := s.Unmentioned(ctx, m, name); err != nil {
			return err
		}
	}
	return fmt.Errorf("see `%s`", term.Command("toolgate", "tuple", "read", "--user", k.User))
}

// Unmentioned returns an error that says so if no tuple mentions a name, which is then most likely mistyped.
// Where it cannot tell, it returns nil. Unlike explain's Hints, it reads a bounded number of pages, since they cross the network.
func (s *Store) Unmentioned(ctx context.Context, m *model.Model, name string) error {
	name, _, _ = strings.Cut(name, "#")
	typ, id, _ := tuples.Split(name)
	if id == "*" {
		return nil
	}
	places := []tuples.Filter{{Object: name}}
	asked := map[tuples.Filter]bool{}
	for _, r := range m.Relations {
		for _, user := range r.Allowed {
			place := tuples.Filter{User: strings.TrimSuffix(name+"#"+user.Relation, "#")}
			if s.Stock {
				place.Object = r.Type.Name + ":"
			}
			if user.Type == typ && !asked[place] {
				places, asked[place] = append(places, place), true
			}
		}
	}
	for _, place := range places {
		if t, err := s.First(ctx, place); t != nil || err != nil {
			return nil // a hint is not worth failing for
		}
	}
	hint := ""
	if near := s.nearest(ctx, name); near != "" {
		hint = ": did you mean " + near + "?"
	}
	return errors.New("no tuple mentions " + name + hint)
}

// Misspelt is [Store.Unmentioned] for a caller, who may well be new. It returns nil unless the name has no key and a known one is close.
func (s *Store) Misspelt(ctx context.Context, m *model.Model, caller string) error {
	unmentioned := s.Unmentioned(ctx, m, caller)
	if unmentioned == nil || s.nearest(ctx, caller) == "" {
		return nil
	}
	var list service.KeyList
	_ = s.Server.Call(ctx, http.MethodGet, "/admin/keys", nil, &list) // whoever may not list keys gets the hint all the same
	if slices.ContainsFunc(list.Keys, func(k identity.Key) bool { return k.Principal == caller }) {
		return nil
	}
	return unmentioned
}

// nearest returns a known name that differs from this one by a slip, or continues it after a hyphen, as claude-code does claude. It is "" if there is none.
func (s *Store) nearest(ctx context.Context, name string) string {
	typ, id, _ := tuples.Split(name)
	known := s.someIDs(ctx, typ)
	if near, ok := suggest.Nearest(id, known); ok {
		return typ + ":" + near
	}
	if i := slices.IndexFunc(known, func(other string) bool { return strings.HasPrefix(other, id+"-") }); i >= 0 {
		return typ + ":" + known[i]
	}
	return ""
}

// someIDs returns the ids of a type that its first few pages of tuples hold.
func (s *Store) someIDs(ctx context.Context, typ string) (ids []string) {
	filters := []tuples.Filter{{User: typ + ":"}, {Object: typ + ":"}}
	if s.Stock {
		filters = []tuples.Filter{{}}
	}
	for _, f := range filters {
		left := 5 * fgaclient.MaxPage
		for t := range s.Tuples(ctx, f) {
			for _, name := range []string{t.User, t.Object} {
				if theirs, id, _ := tuples.Split(name); theirs == typ && id != "*" {
					ids = append(ids, id)
				}
			}
			if left--; left == 0 {
				break
			}
		}
	}
	return ids
}
