// This file makes a copy exact. It finds what the changelog does not tell: tuples that SQL wrote or deleted, changes that committed very late
// or that --changelog-horizon-offset still hides, and tuples that a scan passed over because others were deleted meanwhile.

package storeimport

import (
	"context"
	"hash/maphash"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/tuples"
)

// maxKeys is how many keys are held at once: of this side's tuples, and of those that seem to differ.
const maxKeys = 50_000

// A comparison reads both sides in full. The source may be written to meanwhile, so what seems to differ is only a doubt, which a lookup resolves.
type comparison struct {
	*store
	// atSource has the hashes of the source's keys.
	atSource hashLog
	suspects map[tuples.Key]bool
}

// compare repairs each difference between the two sides, in one batch, and then opens the store to queries.
func (s *store) compare(ctx context.Context) error {
	release, err := s.awaitTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	s.report(func(r *Result) { r.Status, r.Scanned = Comparing, 0 })
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	began := time.Now()
	s.changesBeforeComparing = s.result.Changes
	c := comparison{store: s, suspects: map[tuples.Key]bool{}}
	defer c.atSource.close()
	if err := c.findMissing(ctx); err != nil {
		return err
	}
	// A store that is gone reads as empty.
	if _, _, err := s.describe(ctx); err != nil {
		return err
	}
	if err := c.findExtra(ctx); err != nil {
		return err
	}
	if err := c.repair(ctx); err != nil {
		return err
	}
	b, err := s.newestModel(ctx)
	if err == nil {
		err = s.catchUpBefore(ctx, b)
	}
	if err != nil {
		return err
	}
	if now := s.window.sourceTime; !now.IsZero() {
		s.progress.Compared = now.Add(time.Second)
	}
	s.ready, s.compareDue = true, nextDue(began, compareEvery)
	return s.write(ctx, b)
}

// findMissing suspects each of the source's tuples that is not here as it is there. It also draws the sample for the checks.
func (c *comparison) findMissing(ctx context.Context) error {
	c.sample = sample{}
	return c.scan(ctx, "", func(batch []tuples.Tuple, _ string) error {
		for _, t := range batch {
			c.sample.offer(t.Key)
			if err := c.atSource.add(maphash.Comparable(seed, t.Key)); err != nil {
				return err
			}
		}
		c.report(func(r *Result) { r.Scanned += len(batch) })
		if err := c.keepUp(ctx); err != nil {
			return err
		}
		var differing service.ImportKeys
		if err := c.call(ctx, http.MethodPost, "/compare", service.ImportComparison{Tuples: batch}, &differing); err != nil {
			return err
		}
		for _, k := range differing.Keys {
			if err := c.suspect(ctx, k); err != nil {
				return err
			}
		}
		return nil
	})
}

// findExtra suspects each tuple here that the scan of the source did not find.
func (c *comparison) findExtra(ctx context.Context) error {
	here := map[uint64]tuples.Key{}
	for token := ""; ; {
		var page service.ImportKeys
		if err := c.call(ctx, http.MethodPost, "/keys", service.ImportPage{Token: token}, &page); err != nil {
			return err
		}
		for _, k := range page.Keys {
			here[maphash.Comparable(seed, k)] = k
		}
		if token = page.Token; token == "" || len(here) >= maxKeys {
			if err := c.atSource.each(func(hash uint64) { delete(here, hash) }); err != nil {
				return err
			}
			for _, k := range here {
				if err := c.suspect(ctx, k); err != nil {
					return err
				}
			}
			clear(here)
		}
		if err := c.keepUp(ctx); err != nil || token == "" {
			return err
		}
	}
}

// suspect notes a key for the repair. If there are too many for one batch, the store takes no queries until the last has been applied.
func (c *comparison) suspect(ctx context.Context, k tuples.Key) error {
	if c.suspects[k] = true; len(c.suspects) < maxKeys {
		return nil
	}
	if c.ready {
		c.note("%d or more tuples differ from the source's, so it takes no queries until they are repaired", maxKeys)
		c.ready = false
		if err := c.write(ctx, authz.ImportBatch{}); err != nil {
			return err
		}
	}
	return c.repair(ctx)
}

func (c *comparison) repair(ctx context.Context) error {
	c.doubts, c.suspects = c.suspects, map[tuples.Key]bool{}
	return c.catchUp(ctx)
}
