// Package preemptible builds very long slices without holding up other goroutines.
//
// Go cannot interrupt one copy, or a loop that only stores pointers, and the garbage collector stops every request while it waits for that.
// For a million tuples in fresh memory, the wait is some tenths of a second.
package preemptible

import (
	"iter"
	"runtime"
)

// pieceLength is how many items are copied at once.
const pieceLength = 4096

// All is [slices.All] for a loop that only copies.
func All[T any](items []T) iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		for i, item := range items {
			if !yield(i, item) {
				return
			}
			if (i+1)%pieceLength == 0 {
				runtime.Gosched()
			}
		}
	}
}

// Concat is [slices.Concat] for many short pieces.
func Concat[T any](pieces [][]T) []T {
	length := 0
	for _, piece := range pieces {
		length += len(piece)
	}
	all := make([]T, 0, length)
	for _, piece := range pieces {
		all = append(all, piece...)
		runtime.Gosched()
	}
	return all
}

// Collect returns the items of a sequence, or its first error.
func Collect[T any](items iter.Seq2[T, error]) ([]T, error) {
	var pieces [][]T
	var piece []T
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		if len(piece) == pieceLength {
			pieces, piece = append(pieces, piece), make([]T, 0, pieceLength)
		}
		piece = append(piece, item)
	}
	return Concat(append(pieces, piece)), nil
}
