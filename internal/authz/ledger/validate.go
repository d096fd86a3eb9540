package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// maxSource is the longest name of a source, in bytes. With a tuple's, it fits a PostgreSQL index entry.
const maxSource = 800

// A DesiredSet is all the tuples that a source wants in the gate's store, once they are validated.
type DesiredSet struct {
	Source string
	// Tuples are sorted, and no key comes twice. They may be the caller's: do not modify them.
	Tuples []tuples.Tuple
}

// Find returns the position of a key in the set, and whether the set has it.
func (s DesiredSet) Find(k tuples.Key) (int, bool) {
	return slices.BinarySearchFunc(s.Tuples, k, func(t tuples.Tuple, k tuples.Key) int { return t.Compare(k) })
}

// ValidateSet returns a set as a ledger takes it, or why the gate's store does not take it under m.
func ValidateSet(set authz.SourceSet, m *model.Model) (none DesiredSet, _ error) {
	if set.Source == Manual || len(set.Source) > maxSource || !utf8.ValidString(set.Source) || strings.ContainsFunc(set.Source, unicode.IsControl) {
		return none, fmt.Errorf("%w: %.80q cannot name a source: use 1 to %d bytes of plain text", authz.ErrInvalid, set.Source, maxSource)
	}
	if err := ValidateChange(authz.Change{Writes: set.Tuples}, true, m); err != nil {
		return none, err
	}
	sorted := set.Tuples
	if !slices.IsSortedFunc(sorted, func(a, b tuples.Tuple) int { return a.Compare(b.Key) }) {
		sorted = slices.Clone(sorted)
		tuples.Sort(sorted)
	}
	repeats, previous := false, ""
	for i, t := range sorted {
		condition, err := EncodeCondition(t)
		if err != nil {
			return none, err
		}
		repeated := i > 0 && t.Key == sorted[i-1].Key
		if repeated && condition != previous {
			return none, fmt.Errorf("%w: %s comes twice, with different conditions: keep one", authz.ErrInvalid, t.Key)
		}
		repeats, previous = repeats || repeated, condition
	}
	if repeats {
		sorted = slices.CompactFunc(slices.Clone(sorted), func(a, b tuples.Tuple) bool { return a.Key == b.Key })
	}
	return DesiredSet{Source: set.Source, Tuples: sorted}, nil
}

// ValidateChange returns why a store does not take a change's tuples under each of the models, or nil. gate says that it is the gate's store.
// Pass that store's newest model too: the gate decides by it, so a block that only an older model admits would not count.
func ValidateChange(c authz.Change, gate bool, models ...*model.Model) error {
	models = slices.Compact(models)
	for i, t := range c.Writes {
		if t.User == "" || t.Relation == "" || t.Object == "" {
			return fmt.Errorf("%w: the tuple at index %d is incomplete: give it a user, a relation and an object", authz.ErrInvalid, i)
		}
		for _, m := range models {
			if err := m.Writable(t); err != nil {
				return fmt.Errorf("%w: %.900s: %w", authz.ErrInvalid, t.Key, err)
			}
		}
	}
	if !gate {
		return nil
	}
	hosts := slices.ContainsFunc(models, (*model.Model).HasHosts)
	for _, k := range c.Deletes {
		if err := checkCanonical(k, hosts); err != nil {
			return fmt.Errorf("%w: %w", authz.ErrInvalid, err)
		}
	}
	for _, t := range c.Writes {
		if err := cmp.Or(checkCanonical(t.Key, hosts), tuples.CheckLiteral(t.Object)); err != nil {
			return fmt.Errorf("%w: %w", authz.ErrInvalid, err)
		}
	}
	return nil
}

// checkCanonical refuses a name that the gate would spell another way, since a block on it would silently miss.
func checkCanonical(k tuples.Key, hosts bool) error {
	canonical, err := k.Canonical()
	if err == nil && hosts {
		canonical, err = canonical.CanonicalHosts()
	}
	switch {
	case err != nil:
		return err
	case canonical.User != k.User:
		return fmt.Errorf("the gate spells %q as %q: write that instead", k.User, canonical.User)
	case canonical.Object != k.Object:
		return fmt.Errorf("the gate spells %q as %q: write that instead", k.Object, canonical.Object)
	}
	return nil
}

// ValidateGateModel refuses a model that the gate cannot decide by. Its error ends with the other way out, besides mending the model.
func ValidateGateModel(m *model.Model, otherwise string) error {
	if m.Relation("tool", "can_use") == nil {
		return fmt.Errorf("%w: the gate's model must define can_use on the type tool: add that, or %s", authz.ErrInvalid, otherwise)
	}
	return nil
}
