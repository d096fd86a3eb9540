package review

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAPageIsThatPartOfTheSortedNames(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		var names []string
		for _, i := range random.Perm(random.IntN(60)) {
			names = append(names, fmt.Sprint("user:", i))
		}
		bounds := []uint{0, 1, random.UintN(10), random.UintN(70), math.MaxUint}
		r := Range{Offset: bounds[random.IntN(len(bounds))], Limit: bounds[random.IntN(len(bounds))]}
		want := slices.Sorted(slices.Values(names))[min(r.Offset, uint(len(names))):]
		if r.Limit > 0 {
			want = want[:min(r.Limit, uint(len(want)))]
		}
		if got, total := r.page(names); !slices.Equal(got, want) || total != len(names) {
			t.Fatalf("%+v of %d names: got %v of %d, want %v", r, len(names), got, total, want)
		}
	}
}
