// This file reads chains from files or from the database, and merges them in the order of time.

package audit

import (
	"bytes"
	"context"
	"io"
	"iter"
	"slices"

	"github.com/toolgate/toolgate/storage"
)

// A source is one chain: in a directory's files, or else in the database, where its span is known.
// One that has both is read from the database only before its oldest file.
type source struct {
	storage.AuditBatch
	dir string
	db  *storage.DB
	// after leaves out the records up to this one.
	after uint64
}

func (from source) overlaps(s selection) bool {
	return from.dir != "" || from.Last > from.after && !from.End.Before(s.since) && (s.until.IsZero() || !from.Start.After(s.until))
}

// lines yields the chain's records that match.
func (from source) lines(ctx context.Context, s selection) iter.Seq2[*Line, error] {
	s.after = max(s.after, from.after)
	return func(yield func(*Line, error) bool) {
		var found []line
		out := &Line{replica: replicaName(from.Chain)}
		err := from.scan(ctx, s, func(block []byte) error {
			found = s.appendMatches(found[:0], block)
			for _, out.line = range found {
				if !yield(out, nil) {
					return errStop
				}
			}
			return nil
		})
		if ignoreStop(err) != nil {
			yield(nil, err)
		}
	}
}

// scan visits the blocks of the chain that may have matches, up to the first error.
func (from source) scan(ctx context.Context, s selection, visit func(block []byte) error) error {
	next := func(block []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return visit(block)
	}
	copied := storage.AuditRange{Chain: from.Chain, From: s.after + 1, Since: s.since, Until: s.until, Newest: s.newest}
	if from.dir == "" {
		return eachBatch(ctx, from.db, copied, func(batch storage.AuditBatch) error { return next(batch.Records) })
	}
	// The database may keep records for longer than the files do. oldest is the first record in the oldest file so far.
	var oldest uint64
	scanCopy := func() error {
		if copied.Before = oldest; oldest <= copied.From {
			return nil
		}
		return eachBatch(ctx, from.db, copied, func(batch storage.AuditBatch) error {
			end, err := bisect(inMemory(batch.Records).SectionReader, func(l *line) bool { return l.seq >= oldest })
			if err != nil {
				return err
			}
			return next(batch.Records[:end])
		})
	}
	err := eachFile(from.dir, s.after, s.newest, func(file section) error {
		if from.db != nil && (oldest == 0 || s.newest) {
			first, _, err := recordFrom(file.SectionReader, 0)
			if first != nil {
				if oldest = first.seq; !s.newest {
					err = scanCopy()
				}
			}
			if err != nil {
				return err
			}
		}
		part, err := s.narrow(file)
		if err != nil {
			return err
		}
		if s.newest {
			return eachBlockBackward(part, next)
		}
		return eachBlock(part, next)
	})
	if err != nil || !s.newest {
		return err
	}
	return scanCopy()
}

// narrow returns the part of a file that is in the selection's period. Within a file, time never runs backward.
func (s *selection) narrow(file section) (_ *io.SectionReader, err error) {
	start, end := int64(0), file.Size()
	if s.after > 0 || !s.since.IsZero() {
		start, err = bisect(file.SectionReader, s.started)
	}
	if err == nil && start < end && !s.until.IsZero() {
		end, err = bisect(file.SectionReader, s.ended)
	}
	return io.NewSectionReader(file, start, max(0, end-start)), err
}

// eachBatch visits the batches in a range, up to the first error. Pages start small, for readers that want one record.
func eachBatch(ctx context.Context, db *storage.DB, r storage.AuditRange, visit func(storage.AuditBatch) error) error {
	const fullPage = 64
	for r.Limit = 1; ; r.Limit = min(4*r.Limit, fullPage) {
		page, err := db.AuditBatches(ctx, r)
		if err != nil {
			return err
		}
		for _, batch := range page {
			if err := visit(batch); err != nil {
				return err
			}
			if r.Newest {
				r.Before = batch.First
			} else {
				r.After = batch.First
			}
		}
		if len(page) < r.Limit {
			return nil
		}
	}
}

// merge yields the sources' matches in the order of time. The first source is this replica's.
// Each pod that ever ran may have left a chain, so another is opened only when its period comes up.
func merge(ctx context.Context, sources []source, s selection) iter.Seq2[*Line, error] {
	if len(sources) == 1 {
		return sources[0].lines(ctx, s)
	}
	// opens is the first stamp that a source may yield; sign turns the order around for newest first.
	opens, sign := func(from source) []byte { return timestamp(from.Start) }, 1
	if s.newest {
		opens, sign = func(from source) []byte { return timestamp(from.End) }, -1
	}
	type cursor struct {
		*Line
		next func() (*Line, error, bool)
	}
	return func(yield func(*Line, error) bool) {
		waiting := slices.DeleteFunc(slices.Clone(sources), func(from source) bool { return !from.overlaps(s) })
		slices.SortStableFunc(waiting[1:], func(a, b source) int { return sign * bytes.Compare(opens(a), opens(b)) })
		var open []cursor // in order
		var stops []func()
		defer func() {
			for _, stop := range stops {
				stop()
			}
		}()
		for len(open)+len(waiting) > 0 {
			var c cursor
			if len(waiting) > 0 && (len(open) == 0 || sign*bytes.Compare(opens(waiting[0]), open[0].stamp) <= 0) {
				next, stop := iter.Pull2(waiting[0].lines(ctx, s))
				c.next, stops, waiting = next, append(stops, stop), waiting[1:]
			} else {
				if c = open[0]; !yield(c.Line, nil) {
					return
				}
				open = slices.Delete(open, 0, 1)
			}
			l, err, more := c.next()
			if err != nil {
				yield(nil, err)
				return
			}
			if c.Line = l; more {
				at, _ := slices.BinarySearchFunc(open, c, func(a, b cursor) int { return sign * bytes.Compare(a.stamp, b.stamp) })
				open = slices.Insert(open, at, c)
			}
		}
	}
}
