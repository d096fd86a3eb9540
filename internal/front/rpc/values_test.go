package rpc

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/toolgate/toolgate/tuples"
)

// A context that comes over gRPC is one that could have come as JSON.
func FuzzContext(f *testing.F) {
	s, _ := structpb.NewStruct(map[string]any{"a": []any{1.5, "b", nil, map[string]any{"c": true}}})
	seed, _ := proto.Marshal(s)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var s structpb.Struct
		var got, want tuples.Context
		if proto.Unmarshal(data, &s) != nil || DecodeContext(&s, &got) != nil {
			return
		}
		text, err := json.Marshal(got)
		if err == nil {
			err = json.Unmarshal(text, &want)
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%v is in JSON %s, %v", got, text, err)
		}
		// A number that JSON lacks must not have become text.
		for name, value := range s.GetFields() {
			if _, isText := got[name].(string); isText != (reflect.TypeOf(value.GetKind()) == reflect.TypeFor[*structpb.Value_StringValue]()) {
				t.Fatalf("%v is read as %#v", value, got[name])
			}
		}
	})
}
