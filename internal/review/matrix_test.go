package review_test

import (
	"iter"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/internal/matrixfile"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/testkit"
)

func TestTheMatrixPagesThroughWhoIsAllowedAndTellsWhenItHasChanged(t *testing.T) {
	t.Parallel()
	k := startWithRequester(t)
	k.Grant("agent:b operator server:notes", "agent:c operator server:notes", "agent:c blocked server:notes", "agent:d operator server:notes", "agent:e operator server:notes")
	q := review.MatrixQuestion{Allowed: true, Callers: review.Range{Search: "agent", Limit: 1}, Tools: review.Range{Search: "notes__er"}}
	ask := func() (head *review.Matrix) {
		must(t, k.Client.Matrix(t.Context(), q, func(m *review.Matrix, _ iter.Seq2[matrixfile.Entry, error]) error {
			head = m
			return nil
		}))
		return head
	}
	for offset, want := range []string{"agent:b", "agent:d", "agent:e"} {
		q.Callers.Offset = uint(offset)
		if m := ask(); !slices.Equal(m.Callers, []string{want}) || (m.TotalCallers > offset+1) != (want != "agent:e") {
			t.Errorf("from %d: %v of %d, want %s", offset, m.Callers, m.TotalCallers, want)
		}
	}
	if k.Service.Setup().Config.OpenFGA == nil {
		testkit.Eventually(t, "a version holds", func() bool { // one may end between two questions
			q.Unless = ""
			q.Unless = ask().Version
			return ask().Unchanged
		})
	}
	k.Revoke("agent:e operator server:notes")
	if m := ask(); m.Unchanged || len(m.Callers) > 0 {
		t.Errorf("after a revocation: %+v", m)
	}
}
