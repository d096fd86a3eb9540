// This file lists the grants and blocks on one server.

package service

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/explain"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// grantsPerPage is how many grants a [GrantsPage] holds.
const grantsPerPage = 50

// serverTypes are the types of a server and of what belongs to it, in the order in which their grants are listed.
var serverTypes = []string{"server", "tool", "prompt", "resource", "host"}

// A GrantsQuery asks for a page of the tuples on a server and on what belongs to it.
type GrantsQuery struct {
	// Search keeps the tuples that hold each of its words, in any case.
	Search string
	// Only, unless empty, is "grants", "blocks" or "timed".
	Only string
	// Offset is how many to pass over. One past the end gives the last page.
	Offset int
}

// A Grant is a stored tuple that gives or blocks access.
type Grant struct {
	explain.Sourced
	Block   bool `json:"block,omitzero"`
	Expired bool `json:"expired,omitzero"`
}

// A Grantable is a relation that can be given to a caller or a team, on the objects of a type.
type Grantable struct {
	Type     string `json:"type"`
	Relation string `json:"relation"`
	Block    bool   `json:"block,omitzero"`
	// Timed is set if it can have an expiry.
	Timed bool `json:"timed,omitzero"`
}

// A GrantsPage answers a [GrantsQuery].
type GrantsPage struct {
	Grants []Grant `json:"grants"`
	// Total counts all that match, of which this page has up to PageSize, from Offset on.
	Total    int `json:"total"`
	Offset   int `json:"offset"`
	PageSize int `json:"page_size"`
	// Grantable is what the model lets one write.
	Grantable []Grantable `json:"grantable"`
}

func (r *Request) listGrants(ctx context.Context, q *GrantsQuery) (*GrantsPage, error) {
	if !slices.Contains([]string{"", "grants", "blocks", "timed"}, q.Only) {
		return nil, invalid("only is %.20q: use grants, blocks or timed", q.Only)
	}
	if q.Offset < 0 {
		return nil, invalid("offset is negative: write 0 or more")
	}
	view, err := r.view(ctx)
	if err != nil {
		return nil, err
	}
	all, err := r.tuplesInArea(ctx, tuples.Server(r.Target.Server))
	if err != nil {
		return nil, err
	}
	effectOf, words := view.Model().Effects(), strings.Fields(strings.ToLower(q.Search))
	isBlock := func(k tuples.Key) bool { return effectOf(k) == model.Denies }
	all = slices.DeleteFunc(all, func(t tuples.Tuple) bool {
		_, timed := t.Expires()
		return isCatalogLink(t.Key) || q.Only == "grants" && isBlock(t.Key) || q.Only == "blocks" && !isBlock(t.Key) || q.Only == "timed" && !timed || !holdsWords(t.Key, words)
	})
	slices.SortFunc(all, func(a, b tuples.Tuple) int { return compareGrants(a.Key, b.Key) })

	page := &GrantsPage{Total: len(all), Offset: q.Offset, PageSize: grantsPerPage, Grantable: grantable(view.Model(), isBlock)}
	if page.Offset >= len(all) {
		page.Offset = max(len(all)-1, 0) / grantsPerPage * grantsPerPage
	}
	backend, store := r.service.Directory.Locate(r.service.Store.ID())
	sourced, err := withSources(backend.Contributions(ctx, store, tuples.Keys(all[page.Offset:min(page.Offset+grantsPerPage, len(all))])))
	slices.SortFunc(sourced, func(a, b explain.Sourced) int { return compareGrants(a.Key, b.Key) })
	for _, t := range sourced {
		end, timed := t.Expires()
		page.Grants = append(page.Grants, Grant{Sourced: t, Block: isBlock(t.Key), Expired: timed && !time.Now().Before(end)})
	}
	return page, err
}

// tuplesInArea returns the tuples on a server and on what belongs to it, or those on another object.
func (r *Request) tuplesInArea(ctx context.Context, area string) (all []tuples.Tuple, _ error) {
	view, err := r.view(ctx)
	if err != nil {
		return nil, err
	}
	if tuples.ServerOf(area) == "" {
		return view.Read(ctx, tuples.Filter{Object: area})
	}
	if r.setup.Config.OpenFGA != nil { // it finds no tuples by type alone, so its store is read once
		all, err = view.Read(ctx, tuples.Filter{})
		return slices.DeleteFunc(all, func(t tuples.Tuple) bool { return areaOf(t.Object) != area }), err
	}
	for _, typ := range serverTypes {
		objects, err := view.Names(ctx, typ)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if tuples.ServerOf(object) != tuples.ServerOf(area) {
				continue
			}
			found, err := view.Read(ctx, tuples.Filter{Object: object})
			if err != nil {
				return nil, err
			}
			all = append(all, found...)
		}
	}
	return all, nil
}

// isCatalogLink reports whether a tuple links a server to what belongs to it, and so is no grant.
func isCatalogLink(k tuples.Key) bool {
	userType, _, relation := tuples.Split(k.User)
	return relation == "" && slices.Contains(ContextualTypes, userType)
}

// holdsWords also looks in the object as people write it, without escapes. The words are in lower case.
func holdsWords(k tuples.Key, words []string) bool {
	if len(words) == 0 {
		return true
	}
	unescaped, _ := url.PathUnescape(k.Object)
	text := strings.ToLower(k.String() + " " + unescaped)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func compareGrants(a, b tuples.Key) int {
	rank := func(k tuples.Key) int {
		typ, _, _ := strings.Cut(k.Object, ":")
		return slices.Index(serverTypes, typ)
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Compare(b))
}

// grantable leaves out the relations that are computed, and those that link two objects.
func grantable(m *model.Model, isBlock func(tuples.Key) bool) (all []Grantable) {
	for _, typ := range serverTypes {
		if m.Type(typ) == nil {
			continue
		}
		for _, relation := range m.Type(typ).Relations {
			takesCallers := slices.ContainsFunc(relation.Allowed, func(a model.Allowed) bool { return a.Type == "user" || a.Type == "agent" || a.Relation != "" })
			if takesCallers {
				all = append(all, Grantable{
					Type: typ, Relation: relation.Name, Block: isBlock(tuples.Key{Relation: relation.Name, Object: typ + ":"}),
					Timed: slices.ContainsFunc(relation.Allowed, func(a model.Allowed) bool { return a.Condition == "until" }),
				})
			}
		}
	}
	return all
}
