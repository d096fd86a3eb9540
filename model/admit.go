package model

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/toolgate/toolgate/internal/text/suggest"
	"github.com/toolgate/toolgate/tuples"
)

// Admits returns why the model does not let t be written, or nil.
// Queries ignore a stored tuple that the model does not admit.
func (m *Model) Admits(t tuples.Tuple) error {
	if err := t.Validate(); err != nil {
		return err
	}
	objectType, _, _ := strings.Cut(t.Object, ":")
	relation, err := m.Find(objectType, t.Relation)
	if err != nil {
		return err
	}
	if shape := Shape(t); !slices.Contains(relation.Allowed, shape) {
		return m.refusal(relation, shape)
	}
	return m.ValidateCondition(t.Condition)
}

// maxContext is OpenFGA's limit on the context of one tuple, in bytes as a protocol buffer.
const maxContext = 32 << 10

// Writable is [Model.Admits], and also refuses what OpenFGA's Write does: a userset that is related to itself, and a huge context.
func (m *Model) Writable(t tuples.Tuple) error {
	if object, relation, _ := strings.Cut(t.User, "#"); object == t.Object && relation == t.Relation && relation != "" {
		return fmt.Errorf("%s always holds: leave it out", t.Key)
	}
	if t.Condition != nil && 2*t.Condition.Context.Size() > maxContext {
		if context, err := structpb.NewStruct(t.Condition.Context); err == nil && proto.Size(context) > maxContext {
			return fmt.Errorf("the condition's context is larger than %d KiB: store the data as tuples", maxContext>>10)
		}
	}
	return m.Admits(t)
}

// Find returns a type's relation, or an error that says which of the two is unknown and what was likely meant.
func (m *Model) Find(typ, relation string) (*Relation, error) {
	if r := m.Relation(typ, relation); r != nil {
		return r, nil
	}
	t := m.Type(typ)
	if t == nil {
		return nil, m.unknownType(typ)
	}
	var names []string
	for _, r := range t.Relations {
		names = append(names, r.Name)
	}
	return nil, fmt.Errorf("type %s has no relation %q%s", typ, relation, suggest.HintOrList(relation, names))
}

// Knows returns why a question about k makes no sense under the model, or nil.
func (m *Model) Knows(k tuples.Key) error {
	if err := k.Validate(); err != nil {
		return err
	}
	objectType, _, _ := tuples.Split(k.Object)
	if _, err := m.Find(objectType, k.Relation); err != nil {
		return err
	}
	return m.knowsUser(Shape(tuples.Tuple{Key: k}))
}

func (m *Model) knowsUser(user Allowed) (err error) {
	if user.Relation != "" {
		_, err = m.Find(user.Type, user.Relation)
	} else if m.Type(user.Type) == nil {
		err = m.unknownType(user.Type)
	}
	return err
}

func (m *Model) unknownType(name string) error {
	var names []string
	for _, t := range m.Types {
		names = append(names, t.Name)
	}
	return fmt.Errorf("the model has no type %q%s", name, suggest.HintOrList(name, names))
}

// refusal says why a relation does not take a user of this shape.
func (m *Model) refusal(r *Relation, shape Allowed) error {
	if err := m.knowsUser(shape); err != nil {
		return err
	}
	if len(r.Allowed) == 0 {
		return fmt.Errorf("%s#%s is computed and never stored%s", r.Type.Name, r.Name, suggest.HintOrList("", r.Type.stored()))
	}
	var takes, conditions []string
	var userset string
	for _, allowed := range r.Allowed {
		takes = append(takes, allowed.String())
		if allowed.Type == shape.Type && allowed.Relation != "" && shape.Relation == "" && !shape.Wildcard {
			userset = allowed.Relation
		}
		if allowed.Type == shape.Type && allowed.Relation == shape.Relation && allowed.Wildcard == shape.Wildcard {
			conditions = append(conditions, allowed.Condition)
		}
	}
	switch {
	case len(conditions) == 0 && userset != "":
		return fmt.Errorf("%s#%s does not take %s alone: write %s:ID#%s", r.Type.Name, r.Name, shape.Type, shape.Type, userset)
	case len(conditions) == 0:
		return fmt.Errorf("%s#%s does not take %s: it takes %s", r.Type.Name, r.Name, shape, strings.Join(takes, ", "))
	case shape.Condition == "":
		return fmt.Errorf("%s#%s takes %s only with a condition: add %s", r.Type.Name, r.Name, shape, strings.Join(conditions, " or "))
	case slices.Equal(conditions, []string{""}):
		return fmt.Errorf("%s#%s does not take %s: leave out the expiry or condition, or add it to the model", r.Type.Name, r.Name, shape)
	}
	conditions = slices.DeleteFunc(conditions, func(name string) bool { return name == "" })
	return fmt.Errorf("%s#%s does not take the condition %q%s", r.Type.Name, r.Name, shape.Condition, suggest.HintOrList(shape.Condition, conditions))
}

// stored names the relations that tuples can have.
func (t *Type) stored() (names []string) {
	for _, r := range t.Relations {
		if len(r.Allowed) > 0 {
			names = append(names, r.Name)
		}
	}
	return names
}

// Shape returns the entry that a relation must allow for t to be written.
func Shape(t tuples.Tuple) Allowed {
	typ, id, relation := tuples.Split(t.User)
	shape := Allowed{Type: typ, Relation: relation, Wildcard: id == "*"}
	if t.Condition != nil {
		shape.Condition = t.Condition.Name
	}
	return shape
}

// String returns the entry as the DSL has it.
func (a Allowed) String() string {
	text := a.Type
	if a.Wildcard {
		text += ":*"
	}
	if a.Relation != "" {
		text += "#" + a.Relation
	}
	if a.Condition != "" {
		text += " with " + a.Condition
	}
	return text
}

// Admitted returns those of the tuples that the model admits. It reuses the list.
func (m *Model) Admitted(list ...tuples.Tuple) []tuples.Tuple {
	return slices.DeleteFunc(list, func(t tuples.Tuple) bool { return m.Admits(t) != nil })
}

// Ancestry returns the contextual tuples that go with any question about an object, so that a grant or a block on a directory
// or a domain reaches what is in it. They are [tuples.Ancestry], or none if the model gives such objects no parent.
func (m *Model) Ancestry(object string) []tuples.Tuple {
	chain := tuples.Ancestry(object)
	switch isHost := strings.HasPrefix(object, "host:"); {
	case isHost && m.HasHosts():
		return m.Admitted(chain...)
	case isHost || len(chain) == 0 || m.Admits(chain[0]) != nil:
		return nil
	}
	return chain
}
