// This file has AuthZEN's entities, and maps them to a tuple and a context as OpenFGA does.

package service

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/tuples"
)

// The limits of AuthZEN's requests. The first three are OpenFGA's.
const (
	maxEntityType = 50
	maxSubjectID  = 500
	maxPageLimit  = 1000
	// maxInOrder is for evaluations that stop at the first denial or permit. The others are a batch.
	maxInOrder = 1000
	// maxFactsSize bounds the work on one request's properties and contexts, since each evaluation goes through the defaults again.
	maxFactsSize = 64 << 20
)

// An Entity is AuthZEN's subject or resource. A search ignores the ID of the one that it looks for.
type Entity struct {
	Type       string         `json:"type"`
	ID         string         `json:"id"`
	Properties tuples.Context `json:"properties,omitzero"`
}

// An Action is AuthZEN's name for a relation.
type Action struct {
	Name       string         `json:"name"`
	Properties tuples.Context `json:"properties,omitzero"`
}

// An Evaluation is one AuthZEN question. A part that the client left out is nil, and an empty Context is not.
type Evaluation struct {
	Subject  *Entity        `json:"subject"`
	Action   *Action        `json:"action"`
	Resource *Entity        `json:"resource"`
	Context  tuples.Context `json:"context"`
}

// ModelHeader is the HTTP header, or the gRPC metadata, that names a model. AuthZEN has no member for one.
const ModelHeader = "Openfga-Authorization-Model-Id"

// An EvaluationRequest asks whether a subject may take an action on a resource.
type EvaluationRequest struct {
	// ModelID is the value of [ModelHeader], as it came. If it is blank, the newest model is asked.
	ModelID string `json:"-"`
	Evaluation
}

// modelID is not checked here: an id that is malformed finds no model, and is refused then. OpenFGA asks the newest model instead.
func (in *EvaluationRequest) modelID() string { return strings.TrimSpace(in.ModelID) }

func (in *EvaluationRequest) graph(ctx context.Context, r *Request) (authz.Graph, error) {
	return r.graph(ctx, in.modelID(), Consistency(0))
}

func (e *Entity) name() string { return e.Type + ":" + e.ID }

func entityOf(name string) Entity {
	typ, id, _ := tuples.Split(name)
	return Entity{Type: typ, ID: id}
}

func (e *Entity) validateType(member string) error {
	if e != nil && !fits(e.Type, 1, maxEntityType, ":#@") {
		return refuse("type_invalid_pattern", "%s.type is %.60q: write one word of at most %d characters, with none of : # @", member, e.Type, maxEntityType)
	}
	return nil
}

// validateID keeps out the # of a userset. OpenFGA refuses an @ too, which means nothing in a tuple and is in every email address.
func (e *Entity) validateID(member string, most int) error {
	if e != nil && !fits(e.ID, 1, most, ":#") {
		return invalid("%s.id is %.60q: write from 1 to %d characters, with no space, : or #", member, e.ID, most)
	}
	return nil
}

func (a *Action) validate() error {
	if a != nil && !fits(a.Name, 1, tuples.MaxRelation, ":#@") {
		return invalid("action.name is %.60q: name a relation, such as reader", a.Name)
	}
	return nil
}

func (e *Evaluation) validateSubject() error {
	return cmp.Or(e.Subject.validateType("subject"), e.Subject.validateID("subject", maxSubjectID))
}

func (e *Evaluation) validateResource() error {
	return cmp.Or(e.Resource.validateType("resource"), e.Resource.validateID("resource", tuples.MaxObject))
}

// validate checks the syntax of the parts that are there.
func (e *Evaluation) validate() error {
	return cmp.Or(e.validateSubject(), e.validateResource(), e.Action.validate())
}

func required[T any](member string, part *T) error {
	if part == nil {
		return ArgumentError{invalid("%s is missing: add it to the request", member)}
	}
	return nil
}

// missing returns an error for the first part that is left out.
func (e *Evaluation) missing() error {
	return cmp.Or(required("subject", e.Subject), required("resource", e.Resource), required("action", e.Action))
}

// facts joins the properties to the context, each under its owner's prefix. The context wins where both have a name.
func (e *Evaluation) facts() Facts {
	merged := tuples.Context{}
	add := func(prefix string, properties tuples.Context) {
		for name, value := range properties {
			merged[prefix+name] = value
		}
	}
	add("subject_", e.Subject.Properties)
	add("resource_", e.Resource.Properties)
	if e.Action != nil {
		add("action_", e.Action.Properties)
	}
	if len(merged) == 0 {
		return Facts{Context: e.Context}
	}
	maps.Copy(merged, e.Context)
	return Facts{Context: merged}
}

// factsSize estimates the bytes of the properties and the context.
func (e *Evaluation) factsSize() int {
	size := e.Context.Size()
	for _, entity := range []*Entity{e.Subject, e.Resource} {
		if entity != nil {
			size += entity.Properties.Size()
		}
	}
	if e.Action != nil {
		size += e.Action.Properties.Size()
	}
	return size
}

func (e *Evaluation) key(relation string) *tuples.Key {
	return &tuples.Key{User: e.Subject.name(), Relation: relation, Object: e.Resource.name()}
}

// question takes an evaluation that has all its parts.
func (e *Evaluation) question() *Question { return &Question{e.key(e.Action.Name), e.facts()} }
