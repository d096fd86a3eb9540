// Three-valued truth, and the hash table in which a search keeps it.

package engine

import "slices"

// A truth is an answer so far. "Or" is max, and "and" is min.
type truth uint8

const (
	no    truth = iota
	maybe       // depends on a condition that cannot be evaluated, or on a cycle through a subtraction
	yes
)

func (t truth) not() truth { return yes - t }

// A table maps ids to truths, in the order of their arrival. Unlike a Go map, it is emptied
// in constant time and keeps its memory, so that a search allocates nothing.
type table struct {
	entries []entry
	slots   []int32 // a hash table of positions in entries, plus one; empty while a scan is faster
}

type entry struct {
	id      uint32
	waiters int32 // the first of a chain in search.waiters, plus one
	truth   truth
}

const scannedEntries = 8

func (t *table) reset() { t.entries, t.slots = t.entries[:0], t.slots[:0] }

// find returns the position of id, or -1.
func (t *table) find(id uint32) int32 {
	if len(t.slots) > 0 {
		return *t.slot(id) - 1
	}
	for i := range t.entries {
		if t.entries[i].id == id {
			return int32(i)
		}
	}
	return -1
}

func (t *table) slot(id uint32) *int32 {
	mask := uint32(len(t.slots) - 1)
	// Fibonacci hashing, which spreads neighbouring ids evenly.
	for at := uint32(uint64(id*0x9E3779B9) * uint64(len(t.slots)) >> 32); ; at++ {
		if slot := &t.slots[at&mask]; *slot == 0 || t.entries[*slot-1].id == id {
			return slot
		}
	}
}

// get returns the truth of id, which is no if it is absent.
func (t *table) get(id uint32) truth {
	if i := t.find(id); i >= 0 {
		return t.entries[i].truth
	}
	return no
}

// insert returns the position of id, and whether it had to be added.
func (t *table) insert(id uint32) (at int32, added bool) {
	n := len(t.entries)
	if n >= scannedEntries && 3*n >= len(t.slots) {
		t.grow()
	}
	if len(t.slots) > 0 {
		slot := t.slot(id)
		if *slot != 0 {
			return *slot - 1, false
		}
		*slot = int32(n + 1)
	} else if i := t.find(id); i >= 0 {
		return i, false
	}
	t.entries = append(t.entries, entry{id: id})
	return int32(n), true
}

func (t *table) grow() {
	size := max(128, 4*len(t.slots))
	t.slots = slices.Grow(t.slots[:0], size)[:size]
	clear(t.slots)
	for i, e := range t.entries {
		*t.slot(e.id) = int32(i + 1)
	}
}

// raise makes id at least as true as to. It returns its position, and whether that was a rise.
func (t *table) raise(id uint32, to truth) (at int32, rose bool) {
	at, _ = t.insert(id)
	e := &t.entries[at]
	rose, e.truth = to > e.truth, max(to, e.truth)
	return at, rose
}
