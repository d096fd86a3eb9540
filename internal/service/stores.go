package service

import (
	"context"
	"encoding/base64"
	"errors"
	"regexp"
	"slices"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
)

var storeNamePattern = regexp.MustCompile(`^[\w\s./^&@-]{3,64}$`)

func validateStoreName(name string) error {
	if !storeNamePattern.MatchString(name) {
		return invalid("%.70q is not a store name: use 3 to 64 letters, digits, spaces and any of . - / ^ _ & @", name)
	}
	return nil
}

func (r *Request) deleteStore(ctx context.Context, _ *None) (None, error) {
	backend, id := r.backend()
	return None{}, unlessGone(id, backend.DeleteStore(ctx, id, r.author()))
}

// A StoreRequest asks for a new store.
type StoreRequest struct {
	Name string `json:"name"`
	// ID is read only to be refused, so that no client takes the new store to have the id that it sent.
	ID string `json:"id,omitzero"`
}

func (r *Request) createStore(ctx context.Context, in *StoreRequest) (authz.StoreInfo, error) {
	if in.ID != "" {
		return authz.StoreInfo{}, invalid("the server chooses a new store's id: leave out \"id\", or copy a store from OpenFGA with its id by `toolgate store import`")
	}
	if err := validateStoreName(in.Name); err != nil {
		return authz.StoreInfo{}, err
	}
	return r.service.Local.CreateStore(ctx, in.Name, r.author())
}

func (r *Request) getStore(ctx context.Context, _ *None) (authz.StoreInfo, error) {
	backend, id := r.backend()
	if !ulidPattern.MatchString(id) {
		return authz.StoreInfo{}, notULID("store", id)
	}
	return backend.StoreInfo(ctx, id)
}

// A StoresRequest asks for a page of the stores, or of those with one name.
type StoresRequest struct {
	Paging
	Name string
}

// listStores pages by id, so that a store made or deleted meanwhile moves no other between pages.
func (r *Request) listStores(ctx context.Context, in *StoresRequest) (out Page[authz.StoreInfo], _ error) {
	page, err := in.page()
	if err != nil {
		return out, err
	}
	from, err := base64.URLEncoding.DecodeString(page.Cursor)
	if err != nil || len(from) > 0 && !ulidPattern.Match(from) {
		return out, authz.ErrCursor
	}
	name := in.Name
	if name != "" {
		if err := validateStoreName(name); err != nil {
			return out, err
		}
	}
	stores, err := r.service.Directory.Stores(ctx)
	for _, info := range stores {
		if info.ID < string(from) || name != "" && info.Name != name || !r.Caller.Reaches(info.ID) {
			continue
		}
		if len(out.Items) == page.Size {
			out.Token = base64.URLEncoding.EncodeToString([]byte(info.ID))
			break
		}
		out.Items = append(out.Items, info)
	}
	return out, err
}

// ContextualTypes are the types of user in the tuples that the gate adds to its questions: the catalog's, and the ancestors of a resource or a host.
var ContextualTypes = slices.Concat(catalog.LinkTypes, []string{"resource", "host"})

// backend returns who holds the store that a request names, and the id to ask for.
func (r *Request) backend() (authz.Backend, string) {
	return r.service.Directory.Locate(r.Target.Store)
}

// graph returns the request's store under a model, or under its newest if modelID is empty.
func (r *Request) graph(ctx context.Context, modelID string, c Consistency) (authz.Graph, error) {
	backend, store := r.backend()
	if v := r.takenView; v != nil && store == r.service.Store.ID() && (modelID == "" || modelID == v.Model().ID) {
		return v.Graph, nil
	}
	consistency := authz.Consistency(c)
	if r.takenView != nil {
		consistency = authz.SinceView // so that a request with a key waits for the database once, and not twice
	}
	graph, err := backend.Graph(ctx, store, modelID, consistency)
	if errors.Is(err, authz.ErrNoStore) || errors.Is(err, authz.ErrNoModel) {
		return nil, missingModel(store, modelID)
	}
	return graph, err
}

// missingModel is OpenFGA's error for a missing model, and so for a missing store. Only a miss pays for checking the ids' syntax.
func missingModel(store, modelID string) error {
	switch {
	case !ulidPattern.MatchString(store):
		return notULID("store", store)
	case modelID == "":
		return refuse("latest_authorization_model_not_found", "store %s has no model, or does not exist: check the id, or write a model", store)
	case !ulidPattern.MatchString(modelID):
		return notULID("model", modelID)
	}
	return refuse("authorization_model_not_found", "store %s has no model %s: check both ids", store, modelID)
}

// unlessGone drops the error of a missing store, which in OpenFGA is empty to read and done to delete.
func unlessGone(store string, err error) error {
	switch {
	case !errors.Is(err, authz.ErrNoStore):
		return err
	case !ulidPattern.MatchString(store):
		return notULID("store", store)
	}
	return nil
}
