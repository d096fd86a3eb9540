package authz

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

// A Directory lists the stores that the OpenFGA API serves, the gate's among them.
type Directory interface {
	// Stores returns every store, in the order of their ids.
	Stores(ctx context.Context) ([]StoreInfo, error)
	// Locate returns the backend that holds a store, and the id to ask it for.
	Locate(store string) (Backend, string)
}

// A Backend holds the models and tuples of stores. An empty modelID means the newest model.
type Backend interface {
	StoreInfo(ctx context.Context, store string) (StoreInfo, error)
	DeleteStore(ctx context.Context, store string, by Author) error
	Graph(ctx context.Context, store, modelID string, c Consistency) (Graph, error)
	// ViewAt returns a store's tuples and model as they were at a moment, or an error that wraps [ErrNoHistory].
	ViewAt(ctx context.Context, store string, at Moment) (*View, error)
	Models(ctx context.Context, store string, p Page) ([]ModelDocument, string, error)
	WriteModel(ctx context.Context, store string, m *model.Model, by Author, force bool) (string, error)
	Assertions(ctx context.Context, store, modelID string) ([]byte, error)
	WriteAssertions(ctx context.Context, store, modelID string, document []byte, by Author) error
	Write(ctx context.Context, store, modelID string, c Change) error
	Read(ctx context.Context, store string, f tuples.Filter, p Page) ([]Written, string, error)
	Changes(ctx context.Context, store, objectType string, since time.Time, p Page) ([]Written, string, error)
	// Contributions returns every contribution to those of these tuples that are stored, in no set order. It reads the database.
	// A contribution with no author counts as an admin's.
	Contributions(ctx context.Context, store string, keys []tuples.Key) ([]storage.Contribution, error)
	// ContributionsToPage is Contributions for tuples that Read has just given, which spares OpenFGA a request for each.
	ContributionsToPage(ctx context.Context, store string, page []Written) ([]storage.Contribution, error)
}

// A StoreInfo names a store.
type StoreInfo struct {
	ID, Name string
	Created  time.Time
}

// A ModelDocument is a stored model that is not compiled, in the JSON of OpenFGA's API.
type ModelDocument struct {
	ID   string
	JSON jsontext.Value
}

// Compile returns the model.
func (d ModelDocument) Compile() (*model.Model, error) {
	m, err := model.Stored(d.JSON)
	if err != nil {
		return nil, fmt.Errorf("the stored model %s cannot be read: %w", d.ID, err)
	}
	return m.WithID(d.ID), nil
}

// OldModelIdleTime is how long a model that is not its store's newest stays compiled after its last use.
const OldModelIdleTime = 10 * time.Minute

// A Page asks for at most Size results after Cursor, which is empty for the first page.
type Page struct {
	Size   int
	Cursor string
}

// A Written is a tuple, and when it was written or deleted.
type Written struct {
	tuples.Tuple
	At      time.Time
	Deleted bool // only in changes
}

// Contents count what a database holds.
type Contents struct {
	Stores int `json:"stores"`
	Models int `json:"models"`
	Tuples int `json:"tuples"`
	// Records are keys, pins, approvals and the like.
	Records int `json:"records"`
}

// Consistency says how fresh an answer must be.
type Consistency uint8

// The zero value holds every acknowledged write.
const (
	Consistent      Consistency = iota
	MinimizeLatency             // at most a second behind
	// SinceView is for a request that has taken a [View] since it arrived. Memory already holds every write that it must see.
	SinceView
)

// AssertionsKind is the kind of record that holds a model's assertions, in the database and in the audit log.
const AssertionsKind = "fga.assertions"
