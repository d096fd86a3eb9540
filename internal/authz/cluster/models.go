package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/model"
)

// The hosted service allows 30 reads of models a minute, for all of a store's clients together.
const (
	modelInterval = 20 * time.Second
	// maxModelAge is how long the gate decides on a model without learning whether it is still the newest. It outlasts a used-up limit.
	maxModelAge = 2 * time.Minute
	// maxNamedModels is how many models are kept that requests name by id.
	maxNamedModels = 32
)

// writtenModels holds the id of the model that a replica last wrote, so that all of them read it before their next request.
var writtenModels = authz.Table[string]{Kind: "cluster.model"} // by store

// models are what this process knows of the store's models.
type models struct {
	*poller
	newest atomic.Pointer[newestModel]
	named  *otter.Cache[string, *model.Model]

	mu sync.Mutex
	// writtenRevision is the last revision of writtenModels, and writtenSeen is when it was first seen.
	writtenRevision uint64
	writtenSeen     time.Time
}

// A newestModel is the first page of the store's models, at a size of one.
type newestModel struct {
	model *model.Model
	next  string
}

// lastModel returns the newest model that OpenFGA has shown, or nil.
func (c *Store) lastModel() *model.Model {
	if newest := c.models.newest.Load(); newest != nil {
		return newest.model
	}
	return nil
}

func (c *Store) readModel(ctx context.Context) error {
	known := c.lastModel()
	m, next, err := c.client.NewestModel(ctx, known)
	if err == nil && m != known {
		c.models.newest.Store(&newestModel{m, next})
		c.local.Announce()
	}
	return err
}

// noteWritten returns when this process first saw that a replica had written the last model, or zero if none has.
func (m *models) noteWritten(records *authz.View) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if revision := writtenModels.Revision(records); revision > m.writtenRevision {
		m.writtenRevision, m.writtenSeen = revision, time.Now()
	}
	return m.writtenSeen
}

// currentModel returns the model to decide on: one that is no older than any that the records say a replica wrote.
func (c *Store) currentModel(ctx context.Context, records *authz.View) (*model.Model, error) {
	since := time.Now().Add(-maxModelAge)
	if written := c.models.noteWritten(records); written.After(since) {
		since = written
	}
	if err := c.models.require(ctx, since); err != nil {
		return nil, err
	}
	return c.lastModel(), nil
}

// namedModel returns the model with an id, or current if that is empty. A model never changes, so it is read once while it is in use.
func (c *Store) namedModel(ctx context.Context, id string, current *model.Model) (*model.Model, error) {
	if id == "" || id == current.ID {
		return current, nil
	}
	return c.models.named.Get(ctx, id, otter.LoaderFunc[string, *model.Model](func(ctx context.Context, id string) (*model.Model, error) {
		ctx, cancel := context.WithTimeout(ctx, fgaclient.Timeout)
		defer cancel()
		return c.client.Model(ctx, id)
	}))
}

func newNamedModels() *otter.Cache[string, *model.Model] {
	return otter.Must(&otter.Options[string, *model.Model]{
		MaximumSize:      maxNamedModels,
		ExpiryCalculator: otter.ExpiryAccessing[string, *model.Model](authz.OldModelIdleTime),
	})
}
