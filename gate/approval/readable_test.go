package approval

import (
	"reflect"
	"strings"
	"testing"
)

func TestArgumentsAreReadable(t *testing.T) {
	text := func(name string, size int, lines ...string) Argument {
		return Argument{Name: name, Lines: lines, Size: size}
	}
	for arguments, want := range map[string][]Argument{
		`{"sql":"a \u003e \"b\"\n-- \u65e5\u672c","id":9007199254740993.0,"force":true,"empty":""}`: {
			text("empty", 0, ""), {Name: "force", JSON: "true", Size: 4}, text("sql", 13, `a > "b"`, "-- 日本"), {Name: "id", JSON: "9007199254740993.0", Size: 18},
		},
		`{"a":"\r\u202e\u00a0\u3164\ufe0f\udb40\udc41\t\\r"}`: {text("a", 9, "<U+000D><U+202E><U+00A0><U+3164><U+FE0F><U+E0041>\t\\r")},
		`{"a":"<U+000D>"}`: {text("a", 8, "<U+003C>U+000D>")},
		`{"[0]":1,"a: b\n":2,"":3,"p\u0430th":4}`: {
			{Name: `"[0]"`, JSON: "1", Size: 1}, {Name: `"a: b\n"`, JSON: "2", Size: 1}, {Name: `""`, JSON: "3", Size: 1}, {Name: "\"p\u0430th\"", JSON: "4", Size: 1},
		},
		`{"tags":["\u003e",{}]}`: {{Name: "tags", JSON: `[">", {}]`, Size: 9}},
		`{"edits":[{"to":"a\nb"},1]}`: {{Name: "edits", Size: 19, Members: []Argument{
			{Name: "[0]", Size: 14, Members: []Argument{text("to", 3, "a", "b")}}, {Name: "[1]", JSON: "1", Size: 1},
		}}},
	} {
		if got := (&Request{Arguments: arguments}).ReadableArguments(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", arguments, got, want)
		}
	}
}

func TestADeepArgumentIsShownWhole(t *testing.T) {
	const depth = 1000
	a := (&Request{Arguments: `{"a":` + strings.Repeat("[", depth) + `"\n"` + strings.Repeat("]", depth) + "}"}).ReadableArguments()[0]
	for range deepestMember {
		a = a.Members[0]
	}
	if want := strings.Repeat("[", depth-deepestMember) + `"\n"` + strings.Repeat("]", depth-deepestMember); a.JSON != want {
		t.Errorf("got %+v", a)
	}
}
