package explain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/toolgate/toolgate/tuples"
)

// groupByChange returns the subjects that a change affects, in groups that have the same change, the largest first.
// It keeps only a digest of each change. Of subjects that are interchangeable on both sides, it asks about one.
func (c *Comparison) groupByChange(ctx context.Context, scope Scope, subjects []string) ([][]string, error) {
	unaffected := AccessChange{}.digest()
	changes := map[int]digest{} // by profile
	members := map[digest][]string{}
	for _, subject := range subjects {
		profile, err := c.profile(ctx, subject)
		if err != nil {
			return nil, err
		}
		key, known := changes[profile]
		if !known {
			change, err := c.access.changeOf(ctx, subject, scope)
			if err != nil {
				return nil, err
			}
			key = change.digest()
			changes[profile] = key
		}
		if key != unaffected {
			members[key] = append(members[key], subject)
		}
	}
	return slices.SortedFunc(maps.Values(members), func(a, b []string) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a[0], b[0]))
	}), nil
}

// profile returns a number that subjects share if they have the same profile before the change, and the same after it.
func (c *Comparison) profile(ctx context.Context, subject string) (int, error) {
	if number, known := c.profiles[subject]; known {
		return number, ctx.Err()
	}
	before, errBefore := c.subgraphs[0].profile(ctx, subject, c.outlines[0])
	after, errAfter := c.subgraphs[1].profile(ctx, subject, c.outlines[1])
	if err := cmp.Or(ctx.Err(), errBefore, errAfter); err != nil {
		return 0, err
	}
	number, known := c.profileNumbers[[2]digest{before, after}]
	if !known {
		number = len(c.profileNumbers)
		c.profileNumbers[[2]digest{before, after}] = number
	}
	c.profiles[subject] = number
	return number, nil
}

// profile digests all that a query can know of a subject: its type, and the tuples that name it.
// Subjects with the same profile get the same answer to every question or, with an outline, to those about its objects.
func (e *Explainer) profile(ctx context.Context, subject string, o *outline) (digest, error) {
	filter := tuples.Filter{User: subject}
	stored, err := e.Graph.Read(ctx, filter)
	if err != nil {
		return digest{}, err
	}
	var junctions big.Int
	describe := func(all []tuples.Tuple) (lines []string) {
		for _, t := range all {
			if !filter.Matches(t.Key) {
				continue
			}
			holds, err := true, error(nil)
			if t.Condition != nil {
				holds, err = e.Graph.Model().Holds(t.Condition, e.Facts.Context, e.Facts.Now)
			}
			switch {
			case o != nil && err == nil:
				if holds {
					o.addJunctions(&junctions, t)
				}
			case t.Condition != nil:
				lines = append(lines, fmt.Sprintln(t.Relation, t.Object, t.Condition.Name, holds, err))
			default:
				lines = append(lines, t.Relation+" "+t.Object)
			}
		}
		return sortedSet(lines)
	}
	kind, _, _ := tuples.Split(subject)
	if isWildcard(subject) || isGroup(subject) {
		kind = subject
	}
	storedLines, contextualLines := describe(stored), describe(e.Facts.Tuples)
	return digestOf([]string{kind, string(junctions.Bytes())}, storedLines, contextualLines), nil
}

// A digest stands in for lists of text that are too long to keep.
type digest [sha256.Size]byte

func (s AccessChange) digest() digest { return digestOf(s.Gains, s.Loses) }

func digestOf(lists ...[]string) digest {
	hash := sha256.New()
	buffer := make([]byte, 0, 1024)
	for _, list := range lists {
		buffer = binary.AppendUvarint(buffer, uint64(len(list)))
		for _, text := range list {
			buffer = append(binary.AppendUvarint(buffer, uint64(len(text))), text...)
			if len(buffer) > 512 {
				hash.Write(buffer)
				buffer = buffer[:0]
			}
		}
	}
	hash.Write(buffer)
	return digest(hash.Sum(nil))
}
