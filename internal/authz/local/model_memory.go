// This file decides what memory holds of a store's models: each as compressed JSON, the newest compiled,
// and older ones compiled while requests name them.

package local

import (
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/maypok86/otter/v2"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/storage"
)

// A model's weight is the length of its JSON, to which its compiled size is roughly proportional.
const (
	// oldModelsWeight is how much more the compiled old models may weigh than the newest ones of all stores.
	// The limit thus grows with the stores, each of which may have clients that are a version behind.
	oldModelsWeight = 8 << 20
	// minModelWeight allows for conditions, which are short as JSON and large as programs.
	minModelWeight = 32 << 10
)

// oldModels holds the compiled models that are not their stores' newest. A read waits for no lock,
// and models that are used once do not push out one that is used often.
type oldModels = otter.Cache[*authz.Record, *engine.Plan]

func newOldModels() *oldModels {
	return otter.Must(&otter.Options[*authz.Record, *engine.Plan]{
		MaximumWeight:    oldModelsWeight,
		Weigher:          func(r *authz.Record, _ *engine.Plan) uint32 { return modelWeight(r) },
		ExpiryCalculator: otter.ExpiryAccessing[*authz.Record, *engine.Plan](authz.OldModelIdleTime),
	})
}

// A newestModel is compiled when it is first used. A store's states share it until another model is written.
type newestModel struct {
	record *authz.Record
	once   sync.Once
	plan   *engine.Plan
	err    error
}

func (n *newestModel) weight() uint64 {
	if n == nil {
		return 0
	}
	return uint64(modelWeight(n.record))
}

// findNewest brings s.newest up to date with the store's records.
func (s *storeState) findNewest() {
	if _, r, found := s.records.Of(modelKind).Max(); !found {
		s.newest = nil
	} else if s.newest == nil || s.newest.record != r {
		s.newest = &newestModel{record: r}
	}
}

// isNewest reports whether the store has a newest model, and id is either its id or empty.
func (s *storeState) isNewest(id string) bool {
	return s.newest != nil && (id == "" || id == s.newest.record.ID)
}

// plan returns one of the store's models compiled, or the newest if id is empty. Concurrent first uses compile it once.
func (s *storeState) plan(id string) (*engine.Plan, error) {
	r, err := s.modelRecord(id)
	if err != nil {
		return nil, err
	}
	if n := s.newest; r == n.record {
		n.once.Do(func() { n.plan, n.err = s.compile(r) })
		return n.plan, n.err
	}
	return s.oldModels.Get(context.Background(), r, otter.LoaderFunc[*authz.Record, *engine.Plan](
		func(_ context.Context, r *authz.Record) (*engine.Plan, error) { return s.compile(r) }))
}

func (s *storeState) compile(r *authz.Record) (*engine.Plan, error) {
	document, err := modelJSON(r)
	if err != nil {
		return nil, err
	}
	m, err := authz.ModelDocument{ID: r.ID, JSON: document}.Compile()
	if err != nil {
		return nil, err
	}
	return s.graph.Plan(m), nil
}

// gzipMagic starts every gzip stream, and no text that the database can hold.
const gzipMagic = "\x1f\x8b"

var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return w
}}

// compressModel returns a record as memory holds it. Only a model's JSON is changed, and only once.
func compressModel(r storage.Record) storage.Record {
	if r.Kind != modelKind || r.Value == "" || strings.HasPrefix(r.Value, gzipMagic) {
		return r
	}
	w, _ := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	var compressed strings.Builder // which never fails
	w.Reset(&compressed)
	_, _ = io.WriteString(w, r.Value)
	_ = w.Close()
	r.Value = strings.Clone(compressed.String()) // without the builder's spare room
	return r
}

// modelJSON undoes [compressModel].
func modelJSON(r *authz.Record) ([]byte, error) {
	document := make([]byte, modelLength(r))
	reader, err := gzip.NewReader(strings.NewReader(r.Value))
	if err == nil {
		_, err = io.ReadFull(reader, document)
	}
	if err != nil {
		return nil, fmt.Errorf("the stored model %s cannot be read: %w", r.ID, err)
	}
	return document, nil
}

// modelLength returns the length of a model's JSON, with which a gzip stream ends.
func modelLength(r *authz.Record) uint32 {
	return binary.LittleEndian.Uint32([]byte(r.Value[len(r.Value)-4:]))
}

func modelWeight(r *authz.Record) uint32 { return max(modelLength(r), minModelWeight) }
