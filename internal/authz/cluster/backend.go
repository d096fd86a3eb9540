package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// Stores lists the local stores, with this one in place of the one that holds its records.
func (c *Store) Stores(ctx context.Context) ([]authz.StoreInfo, error) {
	stores, err := c.local.Stores(ctx)
	if err != nil {
		return nil, err
	}
	info, err := c.client.Describe(ctx)
	stores = slices.DeleteFunc(stores, func(s authz.StoreInfo) bool { return s.ID == c.gate.ID() })
	return slices.SortedFunc(slices.Values(append(stores, info)), func(a, b authz.StoreInfo) int { return strings.Compare(a.ID, b.ID) }), err
}

// noStore is an id that no store has.
const noStore = "00000000000000000000000000"

// Locate hides the local store that holds the records, since a tuple written there would count for nothing.
func (c *Store) Locate(store string) (authz.Backend, string) {
	switch store {
	case c.id:
		return backend{c}, store
	case c.gate.ID():
		return c.local, noStore
	}
	return c.local, store
}

// A backend serves the one store in OpenFGA as an [authz.Backend], so its methods ignore their store argument.
type backend struct{ *Store }

func (b backend) StoreInfo(ctx context.Context, _ string) (authz.StoreInfo, error) {
	return b.client.Describe(ctx)
}

func (b backend) DeleteStore(context.Context, string, authz.Author) error {
	return fmt.Errorf("%w: the gate decides on this store, so it cannot be deleted", authz.ErrInvalid)
}

// Graph always answers at higher consistency.
func (b backend) Graph(ctx context.Context, _, modelID string, _ authz.Consistency) (authz.Graph, error) {
	v, err := b.View(ctx)
	if err != nil {
		return nil, err
	}
	m, err := b.namedModel(ctx, modelID, v.Model())
	if err != nil {
		return nil, err
	}
	return b.client.Graph(m), nil
}

// Models answers for the newest model alone, as the CLI asks in every command, with the one that the gate decides on.
func (b backend) Models(ctx context.Context, _ string, p authz.Page) ([]authz.ModelDocument, string, error) {
	if p == (authz.Page{Size: 1}) {
		if _, err := b.View(ctx); err != nil {
			return nil, "", err
		}
		newest := b.models.newest.Load()
		document, err := newest.model.JSON()
		return []authz.ModelDocument{{ID: newest.model.ID, JSON: document}}, newest.next, err
	}
	return b.client.Models(ctx, p)
}

// WriteModel always makes a version, as OpenFGA does.
func (b backend) WriteModel(ctx context.Context, _ string, m *model.Model, by authz.Author, force bool) (string, error) {
	return b.addModel(ctx, m, by, force)
}

func (b backend) Assertions(ctx context.Context, _, modelID string) ([]byte, error) {
	return b.client.Assertions(ctx, modelID)
}

func (b backend) WriteAssertions(ctx context.Context, _, modelID string, document []byte, by authz.Author) error {
	if err := b.audit(ctx, authz.Evidence{By: by, Put: []string{authz.AssertionsKind + "/" + modelID}}); err != nil {
		return err
	}
	return b.client.WriteAssertions(ctx, modelID, document)
}

func (b backend) Write(ctx context.Context, _, modelID string, c authz.Change) error {
	return b.write(ctx, modelID, c)
}

// Read may return a short page, but an empty one only at the end.
func (b backend) Read(ctx context.Context, _ string, f tuples.Filter, p authz.Page) (found []authz.Written, next string, err error) {
	p.Size = min(p.Size, fgaclient.MaxPage)
	for {
		if found, next, err = b.client.ReadPage(ctx, f, p); err != nil || len(found) > 0 || next == "" {
			return found, next, err
		}
		p.Cursor = next
	}
}

func (b backend) Changes(ctx context.Context, _, objectType string, since time.Time, p authz.Page) ([]authz.Written, string, error) {
	found, next, _, err := b.client.Changes(ctx, objectType, since, p)
	return found, next, err
}
