package excerpt_test

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/gate/excerpt"
)

// An excerpt is a JSON object that holds no secret which the gate knows, wherever in the arguments that stands.
func FuzzKnownSecret(f *testing.F) {
	f.Add(`{"args":["--token","a `, `"],"n":1}`)
	f.Add(`{"a":{"`, `":[1,{"password":"b"}]}}`)
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "quiet-river"
		arguments := jsontext.Value(before + secret + after)
		if !arguments.IsValid() {
			t.Skip()
		}
		if got := excerpt.Of(arguments, excerpt.Known{secret}); got != nil && (got.Kind() != '{' || !got.IsValid() || bytes.Contains(got, []byte(secret))) {
			t.Fatalf("%s gives %s", arguments, got)
		}
	})
}
