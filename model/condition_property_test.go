package model

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/toolgate/toolgate/tuples"
)

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// randomValue is mostly of the type, and often at an edge of it.
func randomValue(r *rand.Rand, typ string) any {
	if r.IntN(25) == 0 {
		return oneOf[any](r, nil, true, 1.0, 7, "1", "", "\xff", "1h", "2027-01-01T12:00:00Z", []any{}, []any{nil}, map[string]any{})
	}
	if element, ok := strings.CutPrefix(typ, "list<"); ok {
		list, values := make([]any, oneOf(r, r.IntN(4), r.IntN(130))), []any{randomValue(r, element[:len(element)-1]), randomValue(r, element[:len(element)-1])}
		for i := range list {
			list[i] = oneOf(r, values...)
		}
		return list
	}
	switch typ {
	case "bool":
		return r.IntN(2) == 0
	case "string":
		return strings.Repeat(oneOf(r, "a", "é"), oneOf(r, r.IntN(3), r.IntN(130), r.IntN(1200)))
	case "duration":
		return oneOf(r, "0", "1ns", "-1ns", "1s", "1.5h", "2562047h", "2562048h", "1d")
	case "timestamp":
		return oneOf(r, "2027-01-01T12:00:00Z", "2027-01-01T12:00:00Z", "2027-01-01T13:00:00+01:00", "2027-01-01T12:00:00.000000001Z",
			"2027-01-01T11:59:59.9999999999Z", "2027-01-01T12:00:00,5Z", "2027-01-01T6:30:00-05:30", "2027-01-01T12:00:01Z", "1970-01-01T00:00:00Z",
			"0001-01-01T00:00:00Z", "0000-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "2027-01-01t12:00:00z", "2027-02-30T12:00:00Z", "2027-01-01")
	}
	return oneOf[any](r, 0.0, math.Copysign(0, -1), 1.0, 1.0, -1.0, 2.0, 1.5, "2", float64(1<<53), float64(1<<53+2), float64(1<<63), -float64(1<<63), 1e308, math.Inf(1), math.NaN())
}

// The reference is OpenFGA's evaluator, given the merged parameters as they came, with none of our casts, programs or shortcuts.
func TestRandomConditionsAnswerAsCELDoes(t *testing.T) {
	for _, c := range [][2]string{
		{"now: timestamp, expires: timestamp", "now < expires"},
		{"now: timestamp, expires: timestamp", "now <= expires"},
		{"now: timestamp, start: timestamp, length: duration", "now >= start && now < start + length"},
		{"now: timestamp, x: list<timestamp>", "now in x || now.getHours() == 13"},
		{"x: timestamp, y: timestamp", "string(x) == string(y)"},
		{"x: int, y: int", "x - y <= 0"},
		{"x: uint, y: uint", "x <= y"},
		{"x: double, y: double", "1.0 / x <= y"},
		{"x: bool, y: bool", "x != y"},
		{"x: string, y: list<string>", "x in y"},
		{"x: string, y: list<string>", "x in y + y"},
		{"x: string, y: list<string>", "x == y[0]"},
		{"x: list<string>, y: list<string>", "x == y"},
		{"x: list<int>, y: int", "x.exists(i, i > y)"},
		{"x: string, y: string", "[x + y + y + y].exists(x, x.contains(x + y))"},
		{"x: string, y: string", "x.contains(y)"},
		{"x: string, y: string", "x.matches(y)"},
		{"x: string, y: string", "(x + y).startsWith(y) && x >= y"},
	} {
		t.Run(c[1], func(t *testing.T) {
			m, r, seen := withCondition(t, c[0], c[1]), rand.New(rand.NewPCG(1, 2)), map[string]int{}
			for range 300 {
				// One request meets several tuples, as in a query.
				request := &Request{Now: oneOf(r, time.Time{}, time.Time{}, time.Date(2027, 1, 1, 12, 0, 0, r.IntN(2), time.UTC)), Context: randomContext(r, c[0], 9)}
				for range 4 {
					tuple := &tuples.Condition{Name: "c", Context: randomContext(r, c[0], 5)}
					want := referenceVerdict(m.Condition("c"), tuple.Context, request)
					bound, err := m.Bind(tuple)
					holds := false
					if err == nil {
						holds, err = bound.Holds(request)
					}
					if got := verdict(holds, err); got != want {
						t.Fatalf("with %#v, and %#v at %v: got %s (%v), want %s", tuple.Context, request.Context, request.Now, got, err, want)
					}
					seen[want]++
				}
			}
			if len(seen) != 3 {
				t.Errorf("the verdicts were %v, want some of each", seen)
			}
		})
	}
}

// randomContext has each parameter in so many cases of ten.
func randomContext(r *rand.Rand, parameters string, chance int) tuples.Context {
	context := tuples.Context{}
	for parameter := range strings.SplitSeq(parameters, ", ") {
		if name, typ, _ := strings.Cut(parameter, ": "); r.IntN(10) < chance {
			context[name] = randomValue(r, typ)
		}
	}
	return context
}

func referenceVerdict(c *Condition, fixed tuples.Context, request *Request) string {
	merged := maps.Clone(request.Context)
	if !request.Now.IsZero() && c.Declares(clock) {
		merged[clock] = request.Now.Format(time.RFC3339Nano)
	}
	maps.Copy(merged, fixed)
	fields, err := structpb.NewStruct(merged)
	if err != nil || len(merged) < len(c.parameters) || storable(map[string]any(fixed)) != nil {
		return "error"
	}
	return verdict(c.evaluate(fields.GetFields()))
}

func verdict(holds bool, err error) string {
	if err != nil && !holds {
		return "error"
	}
	return fmt.Sprint(holds)
}
