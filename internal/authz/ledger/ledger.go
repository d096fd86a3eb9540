// Package ledger plans writes of tuples, for the local store and the cluster alike. Several sources can contribute the same tuple,
// which exists while any of them does. Validate a change or a set, enter it in a [Ledger], and call [Ledger.Resolve].
package ledger

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

// Manual is the source of what admins write by hand.
const Manual = ""

// A Ledger holds the contributions to the tuples that one write touches.
type Ledger struct {
	Entries []Entry
	index   map[tuples.Key]int
	at      storage.Time
	by      storage.Author
	// overruled has the tuples on which a write by hand has ended every source's contribution.
	overruled map[tuples.Key]bool
	// conditions has each condition that was entered, by its encoding, so that it need not be decoded again.
	conditions map[string]*tuples.Condition
}

// An Entry is the contributions to one tuple.
type Entry = authz.Entry

// New returns a ledger with an empty entry for each distinct key. New contributions get the time at and the author by.
func New(keys []tuples.Key, at storage.Time, by storage.Author) *Ledger {
	l := &Ledger{
		Entries: make([]Entry, 0, len(keys)), index: make(map[tuples.Key]int, len(keys)), at: at, by: by,
		overruled: map[tuples.Key]bool{}, conditions: map[string]*tuples.Condition{},
	}
	for _, k := range keys {
		if !l.Has(k) {
			l.index[k], l.Entries = len(l.Entries), append(l.Entries, Entry{Key: k})
		}
	}
	return l
}

// Has reports whether a tuple has an entry.
func (l *Ledger) Has(k tuples.Key) bool {
	_, listed := l.index[k]
	return listed
}

func (l *Ledger) entry(k tuples.Key) *Entry { return &l.Entries[l.index[k]] }

// Load enters the contributions that are stored. Each must be to a tuple that has an entry.
func (l *Ledger) Load(stored []storage.Contribution) {
	for _, c := range stored {
		e := l.entry(c.Key)
		e.Before, e.After = append(e.Before, c), append(e.After, c)
	}
}

// contribute adds a source's contribution, or changes its condition. One that is only repeated keeps its author and time,
// so that nobody takes over another's grant by writing it again.
func (l *Ledger) contribute(e *Entry, source, condition string) {
	c := storage.Contribution{Key: e.Key, Source: source, Condition: condition, At: l.at, By: l.by}
	if i := slices.IndexFunc(e.After, func(c storage.Contribution) bool { return c.Source == source }); i < 0 {
		e.After = append(e.After, c)
	} else if e.After[i].Condition != condition {
		e.After[i] = c
	}
}

// Apply makes a source contribute to the entries that its set has, and to no others.
func (l *Ledger) Apply(set DesiredSet) error {
	for i := range l.Entries {
		e := &l.Entries[i]
		at, wanted := set.Find(e.Key)
		if !wanted {
			e.After = slices.DeleteFunc(e.After, func(c storage.Contribution) bool { return c.Source == set.Source })
			continue
		}
		condition, err := l.encode(set.Tuples[at])
		if err != nil {
			return err
		}
		l.contribute(e, set.Source, condition)
	}
	return nil
}

// Keys returns the keys of a change's deletes, and then of its writes.
func Keys(c authz.Change) []tuples.Key {
	return slices.Concat(c.Deletes, tuples.Keys(c.Writes))
}

// Write enters a change by hand in a ledger of its [Keys]. An admin has the last word: a delete or a new condition
// ends every source's contribution, until that source is next applied. An owner's new condition ends only what owners wrote by hand.
func (l *Ledger) Write(c authz.Change) error {
	if len(l.Entries) < len(c.Deletes)+len(c.Writes) {
		for i, k := range Keys(c) {
			if l.index[k] != i {
				return fmt.Errorf("%w: %s comes twice in one write", authz.ErrInvalid, k)
			}
		}
	}
	for _, k := range c.Deletes {
		e := l.entry(k)
		if len(e.Before) == 0 && !c.IgnoreMissing {
			return fmt.Errorf("%w: %s", authz.ErrMissing, k)
		}
		// Of a block that several want, an owner withdraws only their own part.
		isOwn := func(other storage.Contribution) bool { return other.Source == c.By.Source }
		if k.Relation == model.Blocked && authz.IsHandSource(c.By.Source) && slices.ContainsFunc(e.After, isOwn) {
			e.After = slices.DeleteFunc(e.After, isOwn)
		} else {
			e.After, l.overruled[k] = nil, true
		}
	}
	for _, t := range c.Writes {
		condition, err := l.encode(t)
		if err != nil {
			return err
		}
		e := l.entry(t.Key)
		switch existing, exists := inForce(e.Before); {
		case !exists:
		case c.OnDuplicate != authz.Ignore && c.OnDuplicate != authz.Replace:
			return fmt.Errorf("%w: %s", authz.ErrDuplicate, t.Key)
		case existing.Condition == condition:
		case c.OnDuplicate == authz.Ignore:
			return fmt.Errorf("%w: %s already exists with a different condition", authz.ErrConflict, t.Key)
		default:
			l.overruled[t.Key] = c.By.Source == Manual
			e.After = slices.DeleteFunc(e.After, func(other storage.Contribution) bool {
				return c.By.Source == Manual || authz.IsHandSource(other.Source)
			})
		}
		l.contribute(e, c.By.Source, condition)
	}
	return nil
}

// Resolve puts one contribution to each tuple in force, adds the changed rows to c, and returns what that does to the tuples.
func (l *Ledger) Resolve(c *storage.Commit) (diff authz.Diff, _ error) {
	c.Contributions, c.Changes = slices.Grow(c.Contributions, len(l.Entries)), slices.Grow(c.Changes, len(l.Entries))
	for _, e := range l.Entries {
		if choose(e.After); slices.Equal(e.Before, e.After) {
			continue
		}
		was, existed := inForce(e.Before)
		is, exists := inForce(e.After)
		if existed {
			c.Withdrawn = append(c.Withdrawn, e.Key)
		}
		c.Contributions = append(c.Contributions, e.After...)
		if overruled := l.overruled[e.Key]; overruled || existed && exists && is.Condition == was.Condition {
			c.Touches = append(c.Touches, storage.Change{Key: e.Key, Deleted: overruled})
		}
		switch {
		case !exists:
			t, err := DecodeTuple(e.Key, was.Condition)
			if err != nil {
				return diff, err
			}
			diff.Removed, c.Changes = append(diff.Removed, t), append(c.Changes, storage.Change{Key: e.Key, Deleted: true})
		case !existed || is.Condition != was.Condition:
			t, err := l.decode(e.Key, is.Condition)
			if err != nil {
				return diff, err
			}
			diff.Added, c.Changes = append(diff.Added, t), append(c.Changes, storage.Change{Key: e.Key, Condition: is.Condition})
		}
	}
	return diff, nil
}

func (l *Ledger) encode(t tuples.Tuple) (string, error) {
	text, err := EncodeCondition(t)
	if text != "" {
		l.conditions[text] = t.Condition
	}
	return text, err
}

func (l *Ledger) decode(k tuples.Key, condition string) (tuples.Tuple, error) {
	if entered, ok := l.conditions[condition]; ok {
		return tuples.Tuple{Key: k, Condition: entered}, nil
	}
	return DecodeTuple(k, condition)
}

// Outcome returns what applying a source's set does, given the entries of a resolved ledger and their diff.
func Outcome(source string, entries []Entry, diff authz.Diff) authz.Applied {
	applied := authz.Applied{Diff: diff}
	own := func(c storage.Contribution) bool { return c.Source == source }
	for _, e := range entries {
		before, after := slices.IndexFunc(e.Before, own), slices.IndexFunc(e.After, own)
		was, existed := inForce(e.Before)
		is, exists := inForce(e.After)
		switch {
		case !exists, before < 0 && after < 0, before >= 0 && after >= 0 && e.Before[before].Condition == e.After[after].Condition:
		case after < 0 || e.After[after].Condition != is.Condition:
			applied.Kept = append(applied.Kept, e.Key)
		case existed && was.Condition == is.Condition:
			applied.Adopted = append(applied.Adopted, e.Key)
		}
	}
	return applied
}

func inForce(contributions []storage.Contribution) (storage.Contribution, bool) {
	for _, c := range contributions {
		if c.InForce {
			return c, true
		}
	}
	return storage.Contribution{}, false
}

// choose puts one contribution in force: the one that holds longest. Where that cannot be told,
// the one in force stays, so that no source weakens what another wrote.
func choose(contributions []storage.Contribution) {
	if len(contributions) == 0 {
		return
	}
	winner := max(0, slices.IndexFunc(contributions, func(c storage.Contribution) bool { return c.InForce }))
	if !contributions[winner].InForce {
		for i, c := range contributions {
			if c.At < contributions[winner].At {
				winner = i
			}
		}
	}
	for i, c := range contributions {
		if i != winner && Outlasts(c, contributions[winner]) {
			winner = i
		}
	}
	for i := range contributions {
		contributions[i].InForce = i == winner
	}
}

// Outlasts reports whether a holds whenever b does, and longer.
func Outlasts(a, b storage.Contribution) bool {
	if a.Condition == "" || b.Condition == "" {
		return b.Condition != ""
	}
	first, _ := DecodeTuple(a.Key, a.Condition) // a damaged one has no end, and so outlasts nothing
	second, _ := DecodeTuple(b.Key, b.Condition)
	firstEnd, firstEnds := first.Expires()
	secondEnd, secondEnds := second.Expires()
	return firstEnds && secondEnds && firstEnd.After(secondEnd)
}

// EncodeCondition returns one text for equal conditions, so that they can be compared as text.
func EncodeCondition(t tuples.Tuple) (string, error) {
	if t.Condition == nil {
		return "", nil
	}
	text, err := json.Marshal(t.Condition, json.Deterministic(true))
	if err != nil {
		return "", fmt.Errorf("%w: the condition of %s: %w", authz.ErrInvalid, t.Key, err)
	}
	return string(text), nil
}

// DecodeTuple returns the tuple with a key and an encoded condition.
func DecodeTuple(k tuples.Key, condition string) (tuples.Tuple, error) {
	if condition == "" {
		return tuples.Tuple{Key: k}, nil
	}
	decoded := new(tuples.Condition)
	if err := json.Unmarshal([]byte(condition), decoded); err != nil {
		return tuples.Tuple{}, fmt.Errorf("the stored condition of %s is damaged: %w", k, err)
	}
	return tuples.Tuple{Key: k, Condition: decoded}, nil
}

// Without returns the contributions to some tuples as they would be if a source had none.
func Without(source string, contributions []storage.Contribution) (others []storage.Contribution) {
	byKey := map[tuples.Key][]storage.Contribution{}
	for _, c := range contributions {
		if c.Source != source {
			byKey[c.Key] = append(byKey[c.Key], c)
		}
	}
	for _, each := range byKey {
		choose(each)
		others = append(others, each...)
	}
	return others
}
