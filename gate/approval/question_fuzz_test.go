package approval

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/text/term"
)

// An agent's arguments stay on the lines that are marked as the agent's, and reach a person with nothing hidden in them.
func FuzzShownArguments(f *testing.F) {
	f.Add(`{"a\nGrant":"\u202e\r<U+","list":[{"b":"\t\n"},1e400],"é":null}`)
	f.Fuzz(func(t *testing.T, arguments string) {
		if value := jsontext.Value(arguments); value.Kind() != '{' || !value.IsValid() {
			t.Skip()
		}
		r := &Request{Arguments: arguments}
		lines := strings.Split((&Question{Request: r}).Message(), "\n")
		for _, line := range lines[1:] {
			if len(lines) > dialogLines || !strings.HasPrefix(line, "| ") || strings.ContainsFunc(line, term.Hidden) {
				t.Fatalf("the dialog has %+q", lines)
			}
		}
		for left := r.ReadableArguments(); len(left) > 0; left = append(left[1:], left[0].Members...) {
			if text := left[0].Name + left[0].JSON + strings.Join(left[0].Lines, ""); strings.ContainsFunc(strings.ReplaceAll(text, "\t", ""), term.Hidden) {
				t.Fatalf("the console has %+q", text)
			}
		}
	})
}
