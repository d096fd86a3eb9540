// This file follows one chain to the first record that cannot be trusted.

package audit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
)

// A Finding is what verifying one chain found.
type Finding struct {
	// Source is a directory, files, or a replica's copy in the database.
	Source string `json:"source"`
	// First and Last are the records that are sound. Signed is the last that a checkpoint vouches for.
	First       uint64 `json:"first"`
	Last        uint64 `json:"last"`
	Signed      uint64 `json:"signed"`
	Checkpoints int    `json:"checkpoints"`
	// Pruned is set if retention deleted the records before First, as a signed record says.
	Pruned bool `json:"pruned,omitzero"`
	// SelfSigned is set if none of the anchors that were given is for this copy, so that only its own checkpoints were checked.
	SelfSigned bool `json:"self_signed,omitzero"`
	// Torn is set if the last line is unfinished, as a crash or a write in progress leaves it. That is no fault.
	Torn  bool   `json:"torn,omitzero"`
	Fault *Fault `json:"fault,omitzero"`
}

// A Fault names the first record that cannot be trusted.
type Fault struct {
	Seq uint64 `json:"seq"`
	// File and Line say where it is or should be, if that is known.
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitzero"`
	Reason string `json:"reason"`
}

// A check follows one chain to its first fault.
type check struct {
	Finding
	head link
	// mayStart reports whether the chain may begin at a record that is not the first ever.
	mayStart func(*line) bool
	// mayBePruned, if set, reports whether retention can explain a later start. A signed record of the pruning must then follow.
	mayBePruned func(*line) bool
	// lateStart is the fault that stands unless one does. pruneRecord is the first that accounts for the start.
	lateStart   *Fault
	pruneRecord uint64
	// prunings are the chain's records of pruning the database.
	prunings []*Record
	// due are the checkpoints that the chain has yet to reach, in order.
	due  []checkpoint
	file string
	line int
}

func (c *check) fail(seq uint64, format string, args ...any) {
	if c.Fault == nil {
		c.Fault = &Fault{Seq: seq, File: c.file, Line: c.line, Reason: fmt.Sprintf(format, args...)}
	}
}

// expect adds checkpoints that the chain must match.
func (c *check) expect(checkpoints []checkpoint) {
	c.due = append(c.due, checkpoints...)
	slices.SortStableFunc(c.due, func(a, b checkpoint) int { return cmp.Compare(a.Seq, b.Seq) })
}

// read follows the chain through one more file or batch.
func (c *check) read(s section) error {
	if c.Torn {
		c.Torn = false
		c.fail(c.head.seq+1, "it is cut short, and more records follow")
	}
	c.file, c.line = s.name, 0
	return ignoreStop(eachBlock(s.SectionReader, func(block []byte) error {
		for text := range bytes.Lines(block) {
			if c.line++; c.Fault != nil {
				return errStop
			}
			c.next(cutNewline(text))
		}
		return nil
	}))
}

func (c *check) next(text []byte, ended bool) {
	l, err := parseLine(text)
	if err == nil && c.First == 0 && l.seq > 1 && c.acceptStart(&l) {
		c.head = link{l.seq - 1, l.prev}
		c.due = slices.DeleteFunc(c.due, func(p checkpoint) bool { return p.Seq < c.head.seq })
		c.matchCheckpoints()
	}
	switch want := c.head.seq + 1; {
	case !ended && torn(text, c.head):
		c.Torn = true
	case err != nil && bytes.HasSuffix(text, []byte("}\r")):
		c.fail(want, "its line ends have been converted to CRLF: copy the file byte for byte")
	case err != nil:
		c.fail(want, "%v", err)
	case !l.intact():
		c.fail(want, "it has been edited: its hash does not match its text")
	case l.seq != want && c.First == 0:
		c.fail(want, startsLate, l.seq)
	case l.seq != want:
		c.fail(want, "record %d stands in its place: records were removed, repeated or reordered", l.seq)
	case l.prev != c.head.hash:
		c.fail(max(c.First, c.head.seq, 1), "record %d does not follow from the one before: one of them was replaced", l.seq)
	default:
		c.head, c.First, c.Last = l.link, cmp.Or(c.First, l.seq), l.seq
		if r := l.pruning(); r != nil && r.PrunedCopies != nil {
			c.prunings = append(c.prunings, r)
		} else if r != nil && c.lateStart != nil && c.pruneRecord == 0 && r.Pruned >= c.First-1 {
			c.pruneRecord = l.seq
		}
		c.matchCheckpoints()
	}
}

const startsLate = "the log starts at record %d: those before were removed or moved (if on purpose, give --from %[1]d)"

// acceptStart reports whether to follow the chain from a record that is not the first ever.
func (c *check) acceptStart(l *line) bool {
	if c.mayStart(l) {
		return true
	}
	if c.mayBePruned != nil && c.mayBePruned(l) {
		c.lateStart = &Fault{Seq: 1, File: c.file, Line: c.line, Reason: fmt.Sprintf(startsLate, l.seq)}
	}
	return c.lateStart != nil
}

// pruning returns the record if it says what retention deletes, or else nil.
func (l *line) pruning() *Record {
	if !bytes.Contains(l.text, []byte(`,"method":"`+pruneMethod+`"`)) {
		return nil
	}
	r := new(Record)
	if json.Unmarshal(l.text, r) != nil || r.Kind != Upkeep {
		return nil
	}
	return r
}

// failIfDamaged turns the error for a damaged compressed file into the chain's fault. It returns any other.
func (c *check) failIfDamaged(err error) error {
	if !errors.Is(err, errDamaged) {
		return err
	}
	c.file, c.line = "", 0
	c.fail(c.head.seq+1, "%v", err)
	return nil
}

// matchCheckpoints checks the checkpoints that the chain has now reached against its head.
func (c *check) matchCheckpoints() {
	for ; len(c.due) > 0 && c.due[0].Seq <= c.head.seq && c.Fault == nil; c.due = c.due[1:] {
		unsigned := max(c.Signed+1, c.First)
		switch p := &c.due[0]; {
		case !p.validSignature():
			c.fail(unsigned, "the checkpoint of record %d is forged or damaged: its signature does not match", p.Seq)
		case p.link() != c.head:
			c.fail(unsigned, "the log has been rewritten, at or after this record: record %d is not the one signed at %s", p.Seq, p.Time)
		default:
			c.Signed = p.Seq
			c.Checkpoints++
			continue
		}
		c.Fault.File, c.Fault.Line = "", 0
	}
}

// end returns the finding for a chain that has been read. If signed is set, at least one checkpoint must have matched.
func (c *check) end(signed bool) Finding {
	c.file, c.line = "", 0
	if c.Pruned = c.pruneRecord > 0 && c.pruneRecord <= c.Signed; !c.Pruned {
		c.Fault = cmp.Or(c.Fault, c.lateStart)
	}
	switch last := len(c.due) - 1; {
	case last >= 0 && c.due[last].validSignature():
		c.fail(c.head.seq+1, "the log's tail has been cut: it ends at record %d, and a checkpoint signed record %d at %s", c.head.seq, c.due[last].Seq, c.due[last].Time)
	case last >= 0:
		c.fail(c.head.seq+1, "the checkpoint of record %d is forged or damaged: its signature does not match", c.due[last].Seq)
	case c.First == 0:
		c.fail(1, "the log has no records")
	case signed && c.Checkpoints == 0:
		c.fail(c.First, "no checkpoint by the public key vouches for this log: it has been rewritten, or the anchors or the key are another log's")
	}
	c.Torn = c.Torn && c.Fault == nil
	return c.Finding
}
