package service

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
)

// A SearchRequest is an evaluation with one part left open: the subject's id, the resource's id, or the action.
type SearchRequest struct {
	EvaluationRequest
	// Page is checked and then ignored, as in OpenFGA: every search gives all its results at once.
	Page struct {
		Token string    `json:"token"`
		Limit PageLimit `json:"limit"`
	} `json:"page"`
}

// A PageLimit is a whole number, which JSON may have in quotes or with a fraction of zero.
type PageLimit uint32

// UnmarshalJSON turns any other value into a limit that the operation refuses.
func (l *PageLimit) UnmarshalJSON(value []byte) error {
	if text := string(value); text != "null" {
		limit, err := strconv.ParseFloat(strings.Trim(text, `"`), 64)
		if *l = PageLimit(limit); err != nil || float64(*l) != limit {
			*l = maxPageLimit + 1
		}
	}
	return nil
}

func (in *SearchRequest) validatePage() error {
	if in.Page.Limit > maxPageLimit {
		return invalid("page.limit must be a whole number from 0 to %d, or be left out", maxPageLimit)
	}
	return nil
}

// Subjects answer a search for subjects.
type Subjects struct {
	// Results has the ID * if the action is open to all of the type, but for the Excluded.
	Results, Excluded []Entity
}

func entitiesOf(names []string) []Entity {
	entities := make([]Entity, len(names))
	for i, name := range names {
		entities[i] = entityOf(name)
	}
	return entities
}

func (r *Request) searchSubjects(ctx context.Context, in *SearchRequest) (out Subjects, _ error) {
	if err := cmp.Or(in.missing(), in.Subject.validateType("subject"), in.validateResource(), in.Action.validate(), in.validatePage()); err != nil {
		return out, err
	}
	users, err := r.findUsers(ctx, &ListUsersRequest{
		Scope: Scope{ModelID: in.modelID()}, Context: in.facts().Context,
		Filters: []Name{{Type: in.Subject.Type}}, Relation: in.Action.Name, Object: &Name{Type: in.Resource.Type, ID: in.Resource.ID},
	})
	return Subjects{entitiesOf(users.IDs), entitiesOf(users.Excluded)}, err
}

func (r *Request) searchResources(ctx context.Context, in *SearchRequest) ([]Entity, error) {
	if err := cmp.Or(in.missing(), in.validateSubject(), in.Resource.validateType("resource"), in.Action.validate(), in.validatePage()); err != nil {
		return nil, err
	}
	objects, err := r.listObjects(ctx, &ListObjectsRequest{
		Scope: Scope{ModelID: in.modelID()}, Facts: in.facts(), User: in.Subject.name(), Relation: in.Action.Name, Type: in.Resource.Type,
	})
	return entitiesOf(objects), err
}

// searchActions checks each relation of the resource's type, in the order of their names.
// One that cannot be decided fails the search, where OpenFGA leaves it out with no sign.
func (r *Request) searchActions(ctx context.Context, in *SearchRequest) (out []Action, _ error) {
	if err := cmp.Or(required("subject", in.Subject), required("resource", in.Resource), in.validateSubject(), in.validateResource(), in.validatePage()); err != nil {
		return nil, err
	}
	graph, err := in.graph(ctx, r)
	if err != nil {
		return nil, err
	}
	typ := graph.Model().Type(in.Resource.Type)
	if typ == nil {
		return nil, ArgumentError{invalid("the model has no type %q: check resource.type", in.Resource.Type)}
	}
	if len(typ.Relations) == 0 {
		return nil, invalid("the model defines no relation on the type %q: check resource.type", in.Resource.Type)
	}
	facts := (&Evaluation{Subject: in.Subject, Resource: in.Resource, Context: in.Context}).facts()
	for _, relation := range typ.Relations {
		allowed, err := (&Question{in.key(relation.Name), facts}).ask(ctx, graph)
		if err != nil {
			return nil, fmt.Errorf("action %s: %w", relation.Name, err)
		}
		if allowed {
			out = append(out, Action{Name: relation.Name})
		}
	}
	return out, nil
}
