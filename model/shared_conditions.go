package model

import (
	"runtime"
	"sync"
	"weak"

	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/protobuf/proto"
)

// sharedConditions holds the conditions that are in use, by their encoded declarations. Most versions of a model leave
// its conditions alone, and so share one program for each, and the tuples that are bound to it.
var sharedConditions sync.Map // string to weak.Pointer[Condition]

// shareCondition returns the condition that is in use for a declaration, which is compiled if there was none.
func shareCondition(declaration *openfgav1.Condition, compiled *Condition) *Condition {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(declaration)
	if err != nil {
		return compiled
	}
	key, entry := string(encoded), weak.Make(compiled)
	for {
		other, found := sharedConditions.LoadOrStore(key, entry)
		if !found {
			runtime.AddCleanup(compiled, func(key string) { sharedConditions.CompareAndDelete(key, entry) }, key)
			return compiled
		}
		pointer, _ := other.(weak.Pointer[Condition])
		if shared := pointer.Value(); shared != nil {
			return shared
		}
		sharedConditions.CompareAndDelete(key, other) // it was collected, and its cleanup has yet to run
	}
}
