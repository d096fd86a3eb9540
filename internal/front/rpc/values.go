package rpc

import (
	"math"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/tuples"
)

// DecodeContext decodes a struct as the same JSON would be. It refuses NaN and the infinities, which JSON lacks and AsMap would turn into text.
func DecodeContext(s *structpb.Struct, in *tuples.Context) error {
	if s == nil {
		return nil
	}
	if !finite(structpb.NewStructValue(s)) {
		return rest.Invalid("a context holds NaN or an infinity: give a finite number")
	}
	*in = s.AsMap()
	return nil
}

func finite(v *structpb.Value) bool {
	for _, field := range v.GetStructValue().GetFields() {
		if !finite(field) {
			return false
		}
	}
	for _, element := range v.GetListValue().GetValues() {
		if !finite(element) {
			return false
		}
	}
	return !math.IsNaN(v.GetNumberValue()) && !math.IsInf(v.GetNumberValue(), 0)
}
