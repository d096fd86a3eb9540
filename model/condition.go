// Conditions, and the binding of their parameters from a tuple and a request.

package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"github.com/openfga/openfga/pkg/typesystem"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/toolgate/toolgate/tuples"
)

// clock is the parameter that [Request.Now] supplies.
const clock = "now"

// A Condition is a compiled CEL expression with typed parameters. Models that declare it alike share one.
type Condition struct {
	Name string

	parameters []string    // sorted
	types      []*cel.Type // of each parameter; nil for one that standard CEL lacks
	// cast and evaluate are OpenFGA's own. Its evaluate casts every parameter anew,
	// so it runs only when there is no program.
	cast     func(map[string]*structpb.Value) (map[string]any, error)
	evaluate func(map[string]*structpb.Value) (bool, error)
	program  func() *program
	// deadline is X if the whole expression is "now < X".
	deadline string
}

func compileConditions(system *typesystem.TypeSystem) map[string]*Condition {
	conditions := map[string]*Condition{}
	for name, source := range system.GetConditions() {
		parameters := slices.Sorted(maps.Keys(source.GetParameters()))
		declared := make([]*cel.Type, len(parameters))
		for i, parameter := range parameters {
			declared[i] = celType(source.GetParameters()[parameter])
		}
		conditions[name] = shareCondition(source.Condition, &Condition{
			Name:       name,
			parameters: parameters,
			types:      declared,
			cast:       source.CastContextToTypedParameters,
			evaluate: func(fields map[string]*structpb.Value) (bool, error) {
				result, err := source.Evaluate(context.Background(), fields)
				return result.ConditionMet, err
			},
			program:  lazyProgram(source.Condition),
			deadline: deadlineParameter(source.Condition),
		})
	}
	return conditions
}

// Declares reports whether the condition has a parameter of this name.
func (c *Condition) Declares(parameter string) bool { return slices.Contains(c.parameters, parameter) }

// ValidateCondition returns why a tuple with this condition cannot be written, or nil.
func (m *Model) ValidateCondition(c *tuples.Condition) error {
	if c == nil {
		return nil
	}
	_, err := m.Bind(c)
	return err
}

// Holds evaluates a tuple's condition, which may be nil. Unless zero, now is the parameter "now".
func (m *Model) Holds(c *tuples.Condition, request tuples.Context, now time.Time) (bool, error) {
	if c == nil {
		return true, nil
	}
	bound, err := m.Bind(c)
	if err != nil {
		return false, err
	}
	return bound.Holds(&Request{Now: now, Context: request})
}

// A Bound is a condition with the parameters that one tuple fixes, cast once. It is safe for concurrent use.
type Bound struct {
	Condition *Condition

	deadline time.Time  // unless zero, the condition is "now < deadline"
	fixed    []argument // by parameter; nil if the deadline says it all, since a graph may hold millions of those
}

// Bind checks a tuple's condition against its declaration, and readies it for evaluation.
func (m *Model) Bind(tuple *tuples.Condition) (*Bound, error) {
	c := m.conditions[tuple.Name]
	if c == nil {
		return nil, fmt.Errorf("the model has no condition %q", tuple.Name)
	}
	b := &Bound{Condition: c, fixed: make([]argument, len(c.parameters))}
	for name, value := range tuple.Context {
		i := slices.Index(c.parameters, name)
		if i < 0 {
			return nil, fmt.Errorf("condition %s has no parameter %q: it takes %s", c.Name, name, strings.Join(c.parameters, ", "))
		}
		if err := storable(value); err != nil {
			return nil, fmt.Errorf("condition %s: parameter %s: %w", c.Name, name, err)
		}
		var err error
		if b.fixed[i], err = c.argument(i, value); err != nil {
			return nil, err
		}
		if end, ok := b.fixed[i].typed.(types.Timestamp); ok && name == c.deadline && len(tuple.Context) == 1 {
			if b.deadline = end.Time; !end.IsZero() && b.fixed[i].raw == nil {
				b.fixed = nil
			}
		}
	}
	return b, nil
}

// storable refuses control characters in a tuple's context, as OpenFGA does, and numbers that JSON cannot hold.
func storable(value any) error {
	switch v := value.(type) {
	case string:
		if strings.ContainsFunc(v, unicode.IsControl) {
			return fmt.Errorf("%.40q holds a control character: remove it", v)
		}
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Errorf("%v is not a finite number: write one", v)
		}
	case []any:
		for _, element := range v {
			if err := storable(element); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, field := range v {
			if err := cmp.Or(storable(key), storable(field)); err != nil {
				return err
			}
		}
	}
	return nil
}

// A Request holds the parameters that one query supplies, and casts each at most once.
// It is not safe for concurrent use.
type Request struct {
	// Now, unless zero, is the parameter "now", whatever Context says.
	Now     time.Time
	Context tuples.Context

	supplied []supplied
	// contextNow is the parameter "now" from Context, once a deadline has needed it.
	contextNow time.Time
	call       call
}

// supplied holds what a request gives one condition, by parameter.
type supplied struct {
	to        *Condition
	arguments []argument
}

// IsDeadline reports whether the condition only compares "now" with a time that the tuple fixes.
func (b *Bound) IsDeadline() bool { return !b.deadline.IsZero() }

// Holds evaluates the condition. What the tuple fixes overrides the request,
// and a parameter that neither gives is an error even if the expression could do without it.
func (b *Bound) Holds(r *Request) (bool, error) {
	if b.IsDeadline() {
		if now := r.now(); !now.IsZero() {
			return now.Before(b.deadline), nil
		}
	}
	c, call := b.Condition, &r.call
	call.Bound, call.supplied = *b, r.arguments(c)
	if b.fixed == nil {
		call.fixed = make([]argument, len(c.parameters))
		call.fixed[slices.Index(c.parameters, c.deadline)].typed = types.Timestamp{Time: b.deadline}
	}
	var missing []string
	for i, name := range c.parameters {
		if call.argument(i).typed != nil {
			continue
		}
		value, given := r.value(name)
		if !given {
			missing = append(missing, name)
			continue
		}
		var err error
		if call.supplied[i], err = c.argument(i, value); err != nil {
			return false, err
		}
	}
	if missing != nil {
		return false, errors.New("condition " + c.Name + " is missing context parameters: supply " + strings.Join(missing, ", "))
	}
	return call.run()
}

// now returns the parameter "now", or zero if it is missing or is no timestamp.
func (r *Request) now() time.Time {
	if !r.Now.IsZero() {
		return r.Now
	}
	if r.contextNow.IsZero() {
		text, _ := r.Context[clock].(string)
		if now, ok := castTimestamp(text); ok {
			r.contextNow = now
		}
	}
	return r.contextNow
}

func (r *Request) arguments(c *Condition) []argument {
	for _, s := range r.supplied {
		if s.to == c {
			return s.arguments
		}
	}
	arguments := make([]argument, len(c.parameters))
	r.supplied = append(slices.Grow(r.supplied, 2), supplied{c, arguments})
	return arguments
}

func (r *Request) value(name string) (any, bool) {
	if name == clock && !r.Now.IsZero() {
		return r.Now.UTC().Format(time.RFC3339Nano), true
	}
	value, given := r.Context[name]
	return value, given
}
