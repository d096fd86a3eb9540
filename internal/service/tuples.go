package service

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/tuples"
)

// A WriteRequest is one atomic change to a store's tuples.
type WriteRequest struct {
	ModelID string   `json:"authorization_model_id"`
	Writes  *Writes  `json:"writes"`
	Deletes *Deletes `json:"deletes"`
}

// Writes are the tuples that a [WriteRequest] adds.
type Writes struct {
	Tuples      []tuples.Tuple `json:"tuple_keys"`
	OnDuplicate string         `json:"on_duplicate"`
}

// Deletes are the tuples that a [WriteRequest] removes.
type Deletes struct {
	Keys      []tuples.Key `json:"tuple_keys"`
	OnMissing string       `json:"on_missing"`
}

func (r *Request) writeTuples(ctx context.Context, in *WriteRequest) (out None, _ error) {
	change, err := in.change()
	if err != nil {
		return out, err
	}
	if change.By, err = r.tupleAuthor(func() []tuples.Key { return ledger.Keys(change) }); err != nil {
		return out, err
	}
	backend, store := r.backend()
	err = backend.Write(ctx, store, in.ModelID, change)
	if errors.Is(err, authz.ErrNoStore) || errors.Is(err, authz.ErrNoModel) {
		err = missingModel(store, in.ModelID)
	}
	if err == nil && r.owner != nil {
		err = r.checkBlocksGone(ctx, change.Deletes)
	}
	return out, err
}

func (in *WriteRequest) change() (c authz.Change, _ error) {
	if in.Writes != nil {
		c.Writes = in.Writes.Tuples
		switch option := authz.OnDuplicate(in.Writes.OnDuplicate); option {
		case authz.Ignore, authz.Replace:
			c.OnDuplicate = option
		case "", "error":
		default:
			return c, invalid("on_duplicate is %.20q: use error, ignore or replace", option)
		}
	}
	if in.Deletes != nil {
		c.Deletes = in.Deletes.Keys
		for _, key := range c.Deletes {
			if err := validateWholeKey(key); err != nil {
				return c, err
			}
		}
		switch in.Deletes.OnMissing {
		case "ignore":
			c.IgnoreMissing = true
		case "", "error":
		default:
			return c, invalid("on_missing is %.20q: use error or ignore", in.Deletes.OnMissing)
		}
	}
	switch size := len(c.Writes) + len(c.Deletes); {
	case in.Writes != nil && len(c.Writes) == 0, in.Deletes != nil && len(c.Deletes) == 0:
		return c, invalid("tuple_keys is empty: give a tuple, or leave out the writes or deletes around it")
	case size == 0:
		return c, refuse("invalid_write_input", "there is nothing to do: give writes, deletes or both")
	case size > maxWrite:
		return c, refuse("exceeded_entity_limit", "a write takes at most %d tuples, and this has %d: send it in parts", maxWrite, size)
	}
	return c, eachOnce(c)
}

// eachOnce refuses a change that names a tuple twice, whose outcome would depend on the order.
func eachOnce(c authz.Change) error {
	seen := make(map[tuples.Key]bool, len(c.Writes)+len(c.Deletes))
	for _, key := range append(tuples.Keys(c.Writes), c.Deletes...) {
		if seen[key] {
			return refuse("cannot_allow_duplicate_tuples_in_one_request", "%.900q is in this write twice: name it once", key)
		}
		seen[key] = true
	}
	return nil
}

// A ReadRequest asks for a page of the tuples that match a filter.
type ReadRequest struct {
	Paging
	Filter      tuples.Filter `json:"tuple_key"`
	Consistency Consistency   `json:"consistency"`
}

func (r *Request) readTuples(ctx context.Context, in *ReadRequest) (Page[authz.Written], error) {
	backend, store := r.backend()
	out, err := r.readPage(ctx, backend, store, in)
	return out, unlessGone(store, err)
}

// mayRead reports whether the caller may read the tuples on an object.
func (r *Request) mayRead(object string) bool { return r.owner == nil || r.owner.Owns(object) }

func (r *Request) readPage(ctx context.Context, backend authz.Backend, store string, in *ReadRequest) (out Page[authz.Written], _ error) {
	page, err := in.page()
	if err := cmp.Or(validateKey(tuples.Key(in.Filter)), err); err != nil {
		return out, err
	}
	for _, name := range []string{in.Filter.User, in.Filter.Object} {
		if name != "" && (strings.IndexByte(name, ':') < 1 || !fits(name, 2, tuples.MaxUser, "")) {
			return out, invalid("%.60q selects nothing: write TYPE:ID, or TYPE: for all of a type", name)
		}
	}
	if r.owner != nil {
		return r.readOwnedPage(ctx, backend, store, in.Filter, page)
	}
	out.Items, out.Token, err = backend.Read(ctx, store, in.Filter, page)
	return out, err
}

// scanPage is how many tuples are read at once in a search through a store.
const scanPage = 4000

// readOwnedPage fills a page with the tuples on an owner's objects. A cursor names the last tuple that was read, so the last read ends on one of theirs.
func (r *Request) readOwnedPage(ctx context.Context, backend authz.Backend, store string, f tuples.Filter, page authz.Page) (out Page[authz.Written], _ error) {
	if _, id, _ := tuples.Split(f.Object); id != "" && !r.mayRead(f.Object) {
		return out, nil
	}
	for read := page; ; {
		found, next, err := backend.Read(ctx, store, f, read)
		if err != nil {
			return out, err
		}
		items, used := out.Items, 0
		for ; used < len(found) && len(items) < page.Size; used++ {
			if r.mayRead(found[used].Object) {
				items = append(items, found[used])
			}
		}
		if used < len(found) {
			read.Size = used
			continue
		}
		if out.Items, out.Token = items, next; next == "" || len(items) == page.Size {
			return out, nil
		}
		read = authz.Page{Size: min(2*read.Size, scanPage), Cursor: next}
	}
}

// A ChangesRequest asks for a page of a store's changes. Type and StartTime, in RFC 3339, narrow them unless empty.
type ChangesRequest struct {
	Paging
	Type, StartTime string
}

func (r *Request) readChanges(ctx context.Context, in *ChangesRequest) (out Page[authz.Written], _ error) {
	page, err := in.page()
	if page.Size == 0 && err != nil {
		return out, invalid("%v", err) // as OpenFGA does, on this endpoint alone
	} else if err != nil {
		return out, err
	}
	if in.Type != "" {
		if err := validateType(in.Type); err != nil {
			return out, err
		}
	}
	var since time.Time
	if text := in.StartTime; text != "" {
		if since, err = time.Parse(time.RFC3339, text); err != nil || since.After(time.Now()) {
			return out, invalid("start_time is %.40q: give a time in the past, such as 2026-01-31T12:00:00Z", text)
		}
	}
	backend, store := r.backend()
	out.Items, out.Token, err = backend.Changes(ctx, store, in.Type, since, page)
	return out, unlessGone(store, err)
}
