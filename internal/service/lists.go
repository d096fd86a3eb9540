package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A ListObjectsRequest asks for the objects of a type on which a user has a relation.
type ListObjectsRequest struct {
	Scope
	Facts
	Type     string `json:"type"`
	Relation string `json:"relation"`
	User     string `json:"user"`
}

func (r *Request) listObjects(ctx context.Context, in *ListObjectsRequest) (out []string, _ error) {
	if err := cmp.Or(validateType(in.Type), validateRelation(in.Relation), validateContextual(in.Contextual.Tuples)); err != nil {
		return out, err
	}
	if in.User == "" {
		return out, invalid("user is missing: name one, such as agent:ci")
	}
	graph, err := r.graph(ctx, in.ModelID, in.Consistency)
	if err != nil {
		return out, err
	}
	objects, err := graph.ListObjects(ctx, in.query(in.User, in.Relation, in.Type))
	if err != nil {
		m := graph.Model()
		return out, cmp.Or(contextualFault(m, in.Contextual.Tuples), definedRelation(m, in.Type, in.Relation), err)
	}
	return objects.IDs, nil
}

// A Name is an object, a userset, a wildcard or a kind of user, in parts.
type Name struct {
	Type     string `json:"type"`
	ID       string `json:"id,omitzero"`
	Relation string `json:"relation,omitzero"`
}

// A ListUsersRequest asks for the users of one kind who have a relation on an object.
type ListUsersRequest struct {
	Scope
	Object     *Name          `json:"object"`
	Relation   string         `json:"relation"`
	Filters    []Name         `json:"user_filters"`
	Contextual []tuples.Tuple `json:"contextual_tuples"`
	Context    tuples.Context `json:"context"`
}

func (r *Request) listUsers(ctx context.Context, in *ListUsersRequest) ([]string, error) {
	users, err := r.findUsers(ctx, in)
	return users.IDs, err
}

func (r *Request) findUsers(ctx context.Context, in *ListUsersRequest) (out engine.Users, _ error) {
	if in.Object == nil || len(in.Filters) != 1 {
		return out, invalid("give an object, and exactly one entry in user_filters")
	}
	filter := in.Filters[0]
	if err := cmp.Or(validateType(in.Object.Type), validateRelation(in.Relation),
		validateType(filter.Type), validateRelation(filter.Relation), validateContextual(in.Contextual)); err != nil {
		return out, err
	}
	graph, err := r.graph(ctx, in.ModelID, in.Consistency)
	if err != nil {
		return out, err
	}
	query := engine.Query{
		User: filter.Type, Relation: in.Relation, Object: in.Object.Type + ":" + in.Object.ID,
		Facts: engine.Facts{Context: in.Context, Tuples: in.Contextual},
	}
	if filter.Relation != "" {
		query.User += "#" + filter.Relation
	}
	// OpenFGA's ListUsers, unlike its other queries, fails on any condition that it meets and cannot evaluate.
	users, err := graph.ListUsers(ctx, query)
	if err = cmp.Or(err, users.ConditionError); err != nil {
		m := graph.Model()
		return out, cmp.Or(contextualFault(m, in.Contextual),
			defined(m, filter.Type, filter.Relation), definedRelation(m, in.Object.Type, in.Relation), err)
	}
	return users, nil
}

// OpenFGA's lists have finer codes than its Check. The functions below find them, once a query has failed.

// defined returns an error unless the model has the type, and the relation if one is named.
func defined(m *model.Model, typ, relation string) error {
	switch _, err := m.Find(typ, relation); {
	case m.Type(typ) == nil:
		return refuse("type_not_found", "%v", err)
	case relation != "" && err != nil:
		return refuse("relation_not_found", "%v", err)
	}
	return nil
}

func definedRelation(m *model.Model, typ, relation string) error {
	if relation == "" {
		return invalid("relation is missing: name one, such as reader")
	}
	return defined(m, typ, relation)
}

// contextualFault returns the fault of the first contextual tuple that the model refuses.
// It is a validation_error if only the tuple's condition is wrong.
func contextualFault(m *model.Model, contextual []tuples.Tuple) error {
	for _, t := range contextual {
		err := m.Admits(t)
		if err == nil {
			continue
		}
		typ, _, _ := tuples.Split(t.Object)
		relation, shape := m.Relation(typ, t.Relation), model.Shape(t)
		takesUser := func(a model.Allowed) bool { a.Condition = shape.Condition; return a == shape }
		if t.Validate() == nil && relation != nil && slices.ContainsFunc(relation.Allowed, takesUser) {
			return invalid("%v: %v", engine.ErrInvalidTuple, err)
		}
		return refuse("invalid_tuple", "%v: %v", engine.ErrInvalidTuple, err)
	}
	return nil
}
