package storeimport

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/tuples"
)

// A batch of a scan ends with the page that fills batchBytes, or that comes after batchTime.
const (
	batchBytes = 1 << 20
	batchTime  = 500 * time.Millisecond
)

// size estimates the bytes of a tuple, in memory or in a request.
func size(t tuples.Tuple) int {
	bytes := 128 + len(t.User) + len(t.Relation) + len(t.Object)
	if t.Condition != nil {
		bytes += len(t.Condition.Name) + t.Condition.Context.Size()
	}
	return bytes
}

// scan reads the source's tuples from a cursor on, and visits each batch while the next is read. After the last, next is empty.
func (s *store) scan(ctx context.Context, cursor string, visit func(batch []tuples.Tuple, next string) error) error {
	type batch struct {
		tuples []tuples.Tuple
		next   string
	}
	batches := make(chan batch)
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(batches)
		for more := true; more; {
			var b batch
			for began, bytes := time.Now(), 0; more && bytes < batchBytes && time.Since(began) < batchTime; more = cursor != "" {
				page, next, err := s.source.ReadPage(reading, tuples.Filter{}, authz.Page{Size: fgaclient.MaxPage, Cursor: cursor})
				if err != nil {
					return fromSource(err)
				}
				for _, t := range page {
					b.tuples, bytes = append(b.tuples, t.Tuple), bytes+size(t.Tuple)
				}
				b.next, cursor = next, next
			}
			select {
			case batches <- b:
			case <-reading.Done():
				return reading.Err()
			}
		}
		return nil
	})
	group.Go(func() error {
		for b := range batches {
			held, err := s.storable(b.tuples)
			if err == nil {
				err = visit(held, b.next)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

// storable returns the tuples that toolgate can hold, in the same list. It leaves out those of schema 1.0 whose user has no type, which no query counts.
// Any other that is malformed stops the import, since it might be a block.
func (s *store) storable(list []tuples.Tuple) ([]tuples.Tuple, error) {
	held := list[:0]
	for _, t := range list {
		switch err := t.Validate(); {
		case err == nil:
			held = append(held, t)
		case !strings.Contains(t.User, ":"):
			s.leaveOut(fmt.Sprintf("tuple %.900s", t.Key), err)
		default:
			return nil, fmt.Errorf("toolgate cannot hold the tuple %.900q (%w): delete it at the source, and run this again", t.Key, err)
		}
	}
	return held, nil
}

// copyTuples makes the first copy, or the rest of it.
func (s *store) copyTuples(ctx context.Context) error {
	release, err := s.awaitTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	write := func(batch []tuples.Tuple, next string) error {
		s.progress.Cursor, s.progress.Copied = next, next == ""
		return s.write(ctx, authz.ImportBatch{Writes: lastOfEach(batch)})
	}
	if err = s.scan(ctx, s.progress.Cursor, write); errors.Is(err, authz.ErrCursor) {
		s.note("the source no longer knows where the copy stopped, so it starts again")
		err = s.scan(ctx, "", write)
	}
	return err
}

// lastOfEach drops all but the last tuple with each key. A scan finds one twice if it is deleted and written again meanwhile.
func lastOfEach(list []tuples.Tuple) []tuples.Tuple {
	index, kept := make(map[tuples.Key]int, len(list)), list[:0]
	for _, t := range list {
		if i, repeated := index[t.Key]; repeated {
			kept[i] = t
		} else {
			index[t.Key], kept = len(kept), append(kept, t)
		}
	}
	return kept
}

// awaitTurn waits until few other stores are being read in full. The store follows its changes meanwhile.
func (s *store) awaitTurn(ctx context.Context) (release func(), _ error) {
	for {
		select {
		case s.scans <- struct{}{}:
			return func() { <-s.scans }, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(idlePoll):
		}
		if err := s.keepUp(ctx); err != nil {
			return nil, err
		}
	}
}
