package authz

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/tuples"
)

// Errors about stores that are copied from another server.
var (
	// ErrImporting refuses a query or a write while the store may still lack tuples, its blocks among them.
	ErrImporting = errors.New("the store is still being imported")
	// ErrNoImport refuses an import into a store that it must leave alone.
	ErrNoImport = errors.New("cannot import")
)

// An Import is what a store records of being a copy of the store with the same id on another server.
// Its field names are part of the database's format.
type Import struct {
	// From is the URL of that server, and Run names the run of the importer that wrote last.
	From string `json:"from"`
	Run  string `json:"run"`
	// Revision is that of the last batch. The next must name it, so that two importers cannot both go on.
	Revision uint64 `json:"revision"`
	// Progress is where the importer goes on from. Only the importer reads it.
	Progress jsontext.Value `json:"progress,omitzero"`
	// ReadySince is when the copy caught up. While it is zero, the store takes no query and no other write.
	ReadySince time.Time `json:"ready_since,omitzero"`
	// EndedAt and EndedBy describe the first other write, after which the store takes no batch.
	EndedAt time.Time `json:"ended_at,omitzero"`
	EndedBy string    `json:"ended_by,omitzero"`
}

// Ready reports whether the copy has caught up.
func (i Import) Ready() bool { return !i.ReadySince.IsZero() }

// An ImportState is a store as its importer needs to know it.
type ImportState struct {
	Import
	Created time.Time `json:"created_at"`
	Tuples  int       `json:"tuples"`
	// Models are the ids of its models. The answer to a batch leaves them out.
	Models []string `json:"models,omitempty"`
}

// The states of an [ImportedStore].
const (
	ImportUnfinished = "unfinished"
	ImportCaughtUp   = "caught_up"
	ImportEnded      = "ended"
)

// An ImportedStore is a store that an import made.
type ImportedStore struct {
	ID    string `json:"store_id"`
	From  string `json:"from"`
	State string `json:"state"`
}

// An ImportBatch is one atomic step of an import. No model needs to admit its tuples.
type ImportBatch struct {
	// Revision is that of the store's [Import], or 0 to create the store with this Name and time of creation.
	Revision uint64    `json:"revision"`
	Name     string    `json:"name,omitzero"`
	Created  time.Time `json:"created_at,omitzero"`

	From     string         `json:"from"`
	Run      string         `json:"run"`
	Progress jsontext.Value `json:"progress,omitzero"`
	Ready    bool           `json:"ready"`

	// Models and Assertions are OpenFGA's documents, by the id of the model. A model that the store has stays as it is.
	Models     map[string]jsontext.Value `json:"models,omitempty"`
	Assertions map[string]jsontext.Value `json:"assertions,omitempty"`
	// Writes replace the tuples that exist, and Deletes pass over those that do not.
	Writes  []tuples.Tuple `json:"writes,omitempty"`
	Deletes []tuples.Key   `json:"deletes,omitempty"`
}

// GateImportError refuses an import into the store that the gate decides on.
func GateImportError(store string) error {
	return fmt.Errorf("%w: the gate decides on store %s: import the other stores by their ids", ErrNoImport, store)
}
