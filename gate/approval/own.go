package approval

import (
	"cmp"
	"slices"

	"github.com/toolgate/toolgate/internal/authz"
)

// MadeBy returns the requests that a principal has made, in any state, oldest first.
func (q *Queue) MadeBy(view *authz.View, principal string) ([]*Request, error) {
	own, err := q.index.requestsOf(view, principal)
	slices.SortFunc(own, func(a, b *Request) int { return a.Created.Compare(b.Created) })
	return own, err
}

// EndedOf returns a principal's requests whose end is still remembered, in the order in which they ended.
func (q *Queue) EndedOf(view *authz.View, principal string) (own []*Request, _ error) {
	for id := range ended.IDs(view) {
		r, err := ended.Get(view, id)
		if err != nil {
			return nil, err
		}
		if r.Caller == principal {
			own = append(own, r)
		}
	}
	slices.SortFunc(own, func(a, b *Request) int { return cmp.Or(a.Ended.At.Compare(b.Ended.At), cmp.Compare(a.ID, b.ID)) })
	return own, nil
}
