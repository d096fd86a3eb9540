package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/oklog/ulid/v2"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A Store is one store on a server, as the CLI uses it.
type Store struct {
	Server *Client
	api    *fgaclient.Client
	ID     string
	// Stock is set if the server is OpenFGA itself, with its limits and without toolgate's endpoints.
	Stock bool
	// Gate is set if this is the store that the gate decides on.
	Gate bool
}

// Info asks a toolgate server about itself.
func (c *Client) Info(ctx context.Context) (service.Info, error) {
	var info service.Info
	err := c.Call(ctx, http.MethodGet, "/admin/info", nil, &info)
	return info, err
}

// gateStoreID returns the id of the gate's store, or "" if the server is a stock OpenFGA.
func (c *Client) gateStoreID(ctx context.Context) (string, error) {
	info, err := c.Info(ctx)
	if failure, refused := errors.AsType[*Error](err); refused && failure.Status == http.StatusNotFound {
		return "", nil
	}
	return info.StoreID, err
}

// Store returns the store that FGA_STORE_ID names, or else the gate's.
func (c *Client) Store(ctx context.Context) (*Store, error) {
	return c.StoreByID(ctx, os.Getenv("FGA_STORE_ID"))
}

// StoreByID returns the store with this id, or for "" the gate's.
func (c *Client) StoreByID(ctx context.Context, id string) (*Store, error) {
	gateID, err := c.gateStoreID(ctx)
	if err != nil {
		return nil, err
	}
	stock := gateID == ""
	if id = cmp.Or(id, gateID); id == "" {
		return nil, fmt.Errorf("%s is not a toolgate server: if it is OpenFGA, name a store in FGA_STORE_ID", c.URL)
	}
	if _, err := ulid.ParseStrict(id); err != nil {
		return nil, fmt.Errorf("FGA_STORE_ID is %.40q, which is not a store's id: `toolgate store list` shows the ids", id)
	}
	api, err := fgaclient.New(fgaclient.Address{URL: c.URL, StoreID: id, Token: c.Token}, c.HTTP, !stock)
	if err != nil {
		return nil, fmt.Errorf("%w: check FGA_API_URL and FGA_STORE_ID", err)
	}
	return &Store{Server: c, api: api, ID: id, Stock: stock, Gate: id == gateID}, nil
}

// CheckExists tells an empty store from a mistyped id, which OpenFGA's API reads as empty too.
// Only a plain "not found" counts, since a token that may read a store need not be allowed to describe it.
func (s *Store) CheckExists(ctx context.Context) error {
	if s.Gate {
		return nil
	}
	if _, err := s.api.Describe(ctx); errors.Is(err, authz.ErrNoStore) {
		return fmt.Errorf("store %s does not exist: check FGA_STORE_ID", s.ID)
	}
	return nil
}

// reword turns a failed request's error into the CLI's own, which gives the server's words and the CLI's next step.
func reword(err error) error {
	if failed, ok := errors.AsType[*fgaclient.Error](err); ok {
		return Plain(failed.SDK)
	}
	return err
}

var errNoModel = errors.New("has no model, or does not exist: check FGA_STORE_ID, or run `toolgate model write FILE`")

// Model returns the store's model of this id, or its newest if id is empty.
func (s *Store) Model(ctx context.Context, id string) (*model.Model, error) {
	m, err := s.api.Model(ctx, id)
	if id == "" && errors.Is(err, authz.ErrNoModel) {
		return nil, fmt.Errorf("store %s %w", s.ID, errNoModel)
	}
	return m, reword(err)
}

// ModelIDs returns the ids of the store's models, newest first.
func (s *Store) ModelIDs(ctx context.Context) (ids []string, _ error) {
	for page := (authz.Page{Size: fgaclient.MaxPage}); ; {
		models, next, err := s.api.Models(ctx, page)
		if err != nil {
			return nil, reword(err)
		}
		for _, m := range models {
			ids = append(ids, m.ID)
		}
		if len(ids) == 0 {
			return nil, s.CheckExists(ctx)
		}
		if page.Cursor = next; next == "" {
			return ids, nil
		}
	}
}

// PutModel makes m the store's newest model, and returns its id.
// Unless forced, it refuses with [service.CodeVoids] if stored tuples would no longer count, and makes no new version of an unchanged model.
func (s *Store) PutModel(ctx context.Context, m *model.Model, force bool) (string, error) {
	if s.Gate { // the server looks and writes in one step
		var written service.ModelID
		document, err := m.Document()
		if err == nil {
			err = s.Server.Call(ctx, http.MethodPost, "/admin/models", service.ModelChange{Model: document, Force: force}, &written)
		}
		return written.ID, err
	}
	if !force {
		current, err := s.Model(ctx, "")
		if err == nil && m.SameAs(current) {
			return current.ID, nil
		} else if err == nil {
			err = authz.CheckVoids(current, m, s.Tuples(ctx, tuples.Filter{}), nil)
		}
		if _, voids := errors.AsType[*authz.VoidsError](err); voids {
			return "", &Error{Code: service.CodeVoids, Message: err.Error()}
		} else if err != nil && !errors.Is(err, errNoModel) {
			return "", err
		}
	}
	id, err := s.api.WriteModel(ctx, m)
	return id, reword(err)
}
