// This file lays out a call's arguments for a person, in the same way for the terminal and the console.

package approval

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/wire"
)

// An Argument is one value of a call. It has either Lines, JSON or Members, and all its text has passed through [Spell].
type Argument struct {
	// Name is an identifier, any other name in quotes, or an index in brackets. So no name can pass for another.
	Name string `json:"name"`
	// Lines are those of a string.
	Lines []string `json:"lines,omitempty"`
	// JSON is a value that reads well as it is. A number keeps its digits.
	JSON string `json:"json,omitempty"`
	// Members are those of an object, shortest first, or of an array, in order.
	Members []Argument `json:"members,omitempty"`
	// Size is the length of the value in characters: of a string's text, or else of its JSON.
	Size int `json:"size"`
}

// An object or array stays JSON if it has no escape and is at most shortJSON bytes long, or if it lies deeper than deepestMember.
const shortJSON, deepestMember = 60, 8

var identifier = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

// ReadableArguments returns all of the call's arguments. The shortest come first, so that a long text cannot push a flag out of sight.
func (r *Request) ReadableArguments() []Argument {
	return readableObject(jsontext.Value(r.Arguments), 0)
}

func readableObject(object jsontext.Value, depth int) (members []Argument) {
	for _, m := range wire.Split(object) {
		name := m.Name
		if !identifier.MatchString(name) {
			name = Spell(strconv.Quote(name))
		}
		members = append(members, readable(name, m.Value, depth))
	}
	slices.SortStableFunc(members, func(a, b Argument) int { return a.Size - b.Size })
	return members
}

func readable(name string, value jsontext.Value, depth int) Argument {
	var text string
	if value.Kind() == '"' && json.Unmarshal(value, &text) == nil {
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = Spell(line)
		}
		return Argument{Name: name, Lines: lines, Size: utf8.RuneCountInString(text)}
	}
	if spaced, err := jsontext.AppendFormat(nil, value, jsontext.SpaceAfterComma(true), jsontext.SpaceAfterColon(true), jsontext.PreserveRawStrings(false)); err == nil {
		value = spaced
	}
	a := Argument{Name: name, Size: utf8.RuneCount(value)}
	if depth < deepestMember && (bytes.ContainsRune(value, '\\') || len(value) > shortJSON && bytes.ContainsRune(value, '"')) {
		var elements []jsontext.Value
		if value.Kind() == '{' {
			a.Members = readableObject(value, depth+1)
		} else if json.Unmarshal(value, &elements) == nil {
			for i, element := range elements {
				a.Members = append(a.Members, readable(fmt.Sprintf("[%d]", i), element, depth+1))
			}
		}
	}
	if a.Members == nil {
		a.JSON = Spell(string(value))
	}
	return a
}

// Spell writes each hidden character but a tab as <U+202E>. Text that itself looks so has its "<" spelt, so no two texts give the same.
// An escape such as \r would not do, since scripts and paths hold backslashes of their own.
func Spell(text string) string {
	var spelt strings.Builder
	for i, r := range text {
		if term.Hidden(r) && r != '\t' || strings.HasPrefix(text[i:], "<U+") {
			fmt.Fprintf(&spelt, "<%U>", r)
		} else {
			spelt.WriteRune(r)
		}
	}
	return spelt.String()
}
