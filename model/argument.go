// Casting a parameter's value from JSON to its declared type.

package model

import (
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"google.golang.org/protobuf/types/known/structpb"
)

// An argument is a parameter's value, in the form that its condition's evaluator takes. The zero value is a missing one.
type argument struct {
	typed ref.Val
	raw   *structpb.Value // only for a condition with no program
}

// size is CEL's size of a string, list or map, and 0 for anything else.
func (a argument) size() uint64 {
	if sizer, ok := a.typed.(traits.Sizer); ok {
		size, _ := sizer.Size().(types.Int)
		return uint64(size)
	}
	return 0
}

// argument casts the value of the i-th parameter. OpenFGA's cast decides on all but the plainest values, and words every refusal.
func (c *Condition) argument(i int, value any) (argument, error) {
	if c.program() != nil {
		if typed, ok := castPlain(c.types[i], value); ok {
			return argument{typed: typed}, nil
		}
	}
	name := c.parameters[i]
	raw, err := structpb.NewValue(value)
	if err != nil {
		return argument{}, fmt.Errorf("condition %s: parameter %s is not a JSON value: %w", c.Name, name, err)
	}
	typed, err := c.cast(map[string]*structpb.Value{name: raw})
	if err != nil {
		return argument{}, err
	}
	return argument{raw: raw, typed: types.DefaultTypeAdapter.NativeToValue(typed[name])}, nil
}

// castPlain casts a value that is written in the usual way for its type, to what OpenFGA's cast would give.
func castPlain(typ *cel.Type, value any) (_ ref.Val, ok bool) {
	switch value := value.(type) {
	case bool:
		return types.Bool(value), typ == cel.BoolType
	case float64:
		if typ == cel.IntType {
			return types.Int(value), value == math.Trunc(value) && math.Abs(value) <= 1<<53
		}
		return types.Double(value), typ == cel.DoubleType && math.Abs(value) <= math.MaxFloat64
	case string:
		switch typ {
		case cel.StringType:
			return types.String(value), utf8.ValidString(value)
		case cel.TimestampType:
			t, ok := castTimestamp(value)
			return types.Timestamp{Time: t}, ok
		case cel.DurationType:
			d, err := time.ParseDuration(value)
			return types.Duration{Duration: d}, err == nil
		}
	case []any:
		if typ.Kind() != types.ListKind {
			break
		}
		elements := make([]ref.Val, len(value))
		for i, element := range value {
			if elements[i], ok = castPlain(typ.Parameters()[0], element); !ok {
				return nil, false
			}
		}
		return types.NewRefValList(types.DefaultTypeAdapter, elements), true
	}
	return nil, false
}

func castTimestamp(text string) (_ time.Time, ok bool) {
	t, err := time.Parse(time.RFC3339, text)
	return t, err == nil
}
