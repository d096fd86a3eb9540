package preemptible

import (
	"errors"
	"io"
	"slices"
	"testing"
)

func TestCollectKeepsEveryItemInOrder(t *testing.T) {
	for _, length := range []int{0, 1, pieceLength, pieceLength + 1, 3*pieceLength - 1} {
		want := make([]int, length)
		got, err := Collect(func(yield func(int, error) bool) {
			for i := range want {
				want[i] = i
				yield(i, nil)
			}
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("of %d items, got %d, and %v", length, len(got), err)
		}
	}
}

func TestCollectReturnsNothingOfASequenceThatFails(t *testing.T) {
	got, err := Collect(func(yield func(int, error) bool) { _ = yield(1, nil) && yield(0, io.ErrUnexpectedEOF) })
	if got != nil || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, and %v", got, err)
	}
}
