package storeimport

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/authz"
)

// modelsPerPage keeps a page of the largest models to a few MiB.
const modelsPerPage = 20

var seed = maphash.MakeSeed()

// eachModelPage visits the source's models, newest first.
func (s *store) eachModelPage(ctx context.Context, visit func(page []authz.ModelDocument, first bool) error) error {
	for page := (authz.Page{Size: modelsPerPage}); ; {
		documents, next, err := s.source.Models(ctx, page)
		if err != nil {
			return fromSource(err)
		}
		if err := visit(documents, page.Cursor == ""); err != nil || next == "" {
			return err
		}
		page.Cursor = next
	}
}

// copyModels sends the models that are not here yet, and the assertions that have changed.
func (s *store) copyModels(ctx context.Context) error {
	began := time.Now()
	defer func() { s.modelsDue = nextDue(began, 0) }()
	return s.eachModelPage(ctx, func(page []authz.ModelDocument, first bool) error {
		b := authz.ImportBatch{Models: map[string]jsontext.Value{}, Assertions: map[string]jsontext.Value{}}
		hashes := map[string]uint64{}
		for i, document := range page {
			if err := s.addModel(&b, document, first && i == 0); err != nil {
				return err
			}
			sent, held := s.models[document.ID]
			if !held && b.Models[document.ID] == nil {
				continue
			}
			assertions, err := s.source.Assertions(ctx, document.ID)
			if err != nil {
				return fromSource(err)
			}
			if hash := maphash.Bytes(seed, assertions); hash != sent {
				b.Assertions[document.ID], hashes[document.ID] = assertions, hash
			}
		}
		if len(b.Models)+len(b.Assertions) == 0 {
			return nil
		}
		if err := s.catchUpBefore(ctx, b); err != nil {
			return err
		}
		maps.Copy(s.models, hashes)
		return s.write(ctx, b)
	})
}

// catchUpBefore applies the changes that were made before a batch's models were read, so that no model answers on tuples older than itself.
func (s *store) catchUpBefore(ctx context.Context, b authz.ImportBatch) error {
	if len(b.Models) == 0 || !s.progress.Copied {
		return nil
	}
	return s.catchUp(ctx)
}

// followModels is [store.copyModels] if that is due, or if the source has a new model.
func (s *store) followModels(ctx context.Context) error {
	if time.Now().Before(s.modelsDue) {
		if b, err := s.newestModel(ctx); err != nil || len(b.Models) == 0 {
			return err
		}
	}
	return s.copyModels(ctx)
}

// addModel adds a model to a batch, unless it is here. One that does not compile is left out, but an older one must never stand in for the newest.
func (s *store) addModel(b *authz.ImportBatch, document authz.ModelDocument, newest bool) error {
	if _, held := s.models[document.ID]; held {
		return nil
	}
	switch _, err := document.Compile(); {
	case err == nil:
		b.Models[document.ID] = document.JSON
	case newest:
		return fmt.Errorf("toolgate cannot use its newest model: write a valid one at the source, and run this again: %w", err)
	default:
		s.leaveOut("model "+document.ID, err)
	}
	return nil
}

// newestModel returns a batch that has the source's newest model if that is not here, and is empty otherwise.
func (s *store) newestModel(ctx context.Context) (authz.ImportBatch, error) {
	b := authz.ImportBatch{Models: map[string]jsontext.Value{}}
	documents, _, err := s.source.Models(ctx, authz.Page{Size: 1})
	if err != nil || len(documents) == 0 {
		return b, fromSource(err)
	}
	return b, s.addModel(&b, documents[0], true)
}
