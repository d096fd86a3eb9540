package model

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/tuples"
)

func withCondition(t *testing.T, parameters, expression string) *Model {
	t.Helper()
	m, err := Parse("model\n schema 1.1\ntype user\ntype doc\n relations\n  define viewer: [user with c]\n" +
		fmt.Sprintf("condition c(%s) {\n %s\n}\n", parameters, expression))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestConditionsAnswerAsOpenFGAsEvaluatorDoes(t *testing.T) {
	type values = tuples.Context
	const noon, later = "2027-01-01T12:00:00Z", "2027-01-01T14:00:00+01:00"
	many := make([]any, 200)
	for i := range many {
		many[i] = float64(i)
	}
	for _, c := range []struct {
		parameters, expression string
		fixed, request         values
		want                   string // "true", "false", or part of an error
	}{
		{"x: int, y: int", "x < y", values{"y": 5.0}, values{"x": "4"}, "true"},
		{"x: int, y: int", "x < y", values{"y": 5.0}, values{"x": 7, "y": 9.0}, "false"},
		{"x: int, y: int", "x < y", values{"y": 5.0}, values{"x": 4.0, "y": "overridden", "unused": 1.0}, "true"},
		{"x: int, y: int", "x < y", values{"y": 5.0}, values{"x": 4.5}, "expected an int"},
		{"x: int, y: int", "x == 1 || y == 1", values{"x": 1.0}, nil, "missing context parameters: supply y"},
		{"x: int", "x == 1", nil, nil, "supply x"},
		{"x: int", "1 / x == 1", nil, values{"x": 0.0}, "division by zero"},
		{"x: uint, y: double", "double(x) < y", values{"x": 1.0}, values{"y": 1.5}, "true"},
		{"x: string", `x.startsWith("a")`, nil, values{"x": "ab"}, "true"},
		{"x: string", `x == "a"`, nil, values{"x": nil}, "failed to convert"},
		{"x: map<bool>", `x["a"]`, values{"x": map[string]any{"a": true}}, nil, "true"},
		{"x: map<bool>", `x["b"]`, values{"x": map[string]any{"a": true}}, nil, "no such key"},
		{"x: list<timestamp>, y: timestamp", "y in x", values{"x": []any{noon}}, values{"y": noon}, "true"},
		{"x: list<int>", "x.all(i, i >= 0)", nil, values{"x": many[:3]}, "true"},
		{"x: list<int>", "x.all(i, i >= 0)", nil, values{"x": many}, "cost limit exceeded"},
		{"x: list<int>", "199 in x", nil, values{"x": many}, "cost limit exceeded"},
		{"x: timestamp, y: duration, z: timestamp", "x + y >= z", values{"x": noon, "y": "1h"}, values{"z": later}, "true"},
		{"x: ipaddress, y: string", "x.in_cidr(y)", values{"y": "192.0.2.0/24"}, values{"x": "192.0.2.7"}, "true"},
		{"x: string", `ipaddress(x).in_cidr("192.0.2.0/24")`, nil, values{"x": "198.51.100.7"}, "false"},
		{"now: timestamp, end: timestamp", "now < end", values{"end": later}, values{"now": noon}, "true"},
	} {
		for _, evaluator := range []string{"ours", "OpenFGA's"} {
			m := withCondition(t, c.parameters, c.expression)
			if evaluator != "ours" {
				m.Condition("c").program = func() *program { return nil }
			}
			holds, err := m.Holds(&tuples.Condition{Name: "c", Context: c.fixed}, c.request, time.Time{})
			if err == nil && fmt.Sprint(holds) != c.want || err != nil && (holds || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("%s by %s: got %v, %v; want %s", c.expression, evaluator, holds, err, c.want)
			}
		}
	}
}

func TestTheClockOverridesTheRequestButNotTheTuple(t *testing.T) {
	end := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	const past = "2020-01-01T00:00:00Z"
	for _, expression := range []string{"now < expires", "expires > now"} {
		m := withCondition(t, "now: timestamp, expires: timestamp", expression)
		c := &tuples.Condition{Name: "c", Context: tuples.Until(end).Context}
		for now, want := range map[time.Time]bool{end.Add(-time.Nanosecond): true, end: false, {}: true} {
			if got, err := m.Holds(c, tuples.Context{"now": past}, now); got != want || err != nil {
				t.Errorf("%s at %v: got %v, %v", expression, now, got, err)
			}
		}
		c.Context["now"] = past
		if got, err := m.Holds(c, nil, end); !got {
			t.Errorf("%s with a fixed now: got %v, %v", expression, got, err)
		}
	}
}

func TestValidateConditionNamesTheFault(t *testing.T) {
	m := withCondition(t, "x: int, tags: list<string>", `x > 0 && "a" in tags`)
	if c := m.Condition("c"); !c.Declares("x") || c.Declares("now") {
		t.Error("Declares is wrong")
	}
	for want, c := range map[string]*tuples.Condition{
		"<nil>":                              {Name: "c", Context: tuples.Context{"x": 1.0}},
		`no condition "d"`:                   {Name: "d"},
		`no parameter "y": it takes tags, x`: {Name: "c", Context: tuples.Context{"y": 1.0}},
		"parameter 'x'":                      {Name: "c", Context: tuples.Context{"x": "one"}},
		"control character":                  {Name: "c", Context: tuples.Context{"tags": []any{"a\x00"}}},
		"not a JSON value":                   {Name: "c", Context: tuples.Context{"x": struct{}{}}},
		"not a finite number":                {Name: "c", Context: tuples.Context{"x": math.Inf(1)}},
	} {
		if err := m.ValidateCondition(c); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
