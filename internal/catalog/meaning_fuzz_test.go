package catalog

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The normal form by which a tool is compared with its pin has the same value, so that no change can hide in it.
func FuzzNormalJSON(f *testing.F) {
	f.Add(`{"b":[100.0,1E+2,-0.050,"\u0061"],"a":{"1.0":null}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var want, got any
		if json.Unmarshal([]byte(text), &want) != nil {
			t.Skip()
		}
		normal := normalJSON(jsontext.Value(text))
		if err := json.Unmarshal(normal, &got); err != nil || !reflect.DeepEqual(got, want) || !bytes.Equal(normalJSON(normal), normal) {
			t.Fatalf("%s becomes %s, %v", text, normal, err)
		}
	})
}
