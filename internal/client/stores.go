package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/internal/service"
)

// A StoreInfo describes one of a server's stores.
type StoreInfo struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Created time.Time `json:"created_at"`
	// Gate is set if this is the store that the gate decides on.
	Gate bool `json:"gate"`
	// Import is set if an import made the store.
	Import *authz.ImportedStore `json:"import,omitzero"`
}

// Imports returns the stores that an import made, by id.
func (c *Client) Imports(ctx context.Context) (map[string]*authz.ImportedStore, error) {
	var list service.Imports
	if err := c.Call(ctx, http.MethodGet, "/admin/imports", nil, &list); err != nil {
		return nil, err
	}
	byID := map[string]*authz.ImportedStore{}
	for _, i := range list.Stores {
		byID[i.ID] = &i
	}
	return byID, nil
}

// Stores returns every store that the token may see.
func (c *Client) Stores(ctx context.Context) (stores []StoreInfo, _ error) {
	gateID, err := c.gateStoreID(ctx)
	if err != nil {
		return nil, err
	}
	var imports map[string]*authz.ImportedStore
	if gateID != "" { // or else the server is an OpenFGA
		if imports, err = c.Imports(ctx); err != nil {
			return nil, err
		}
	}
	query := url.Values{"page_size": {strconv.Itoa(fgaclient.MaxPage)}}
	for {
		var page struct {
			Stores []StoreInfo `json:"stores"`
			Token  string      `json:"continuation_token"`
		}
		if err := c.Call(ctx, http.MethodGet, "/stores?"+query.Encode(), nil, &page); err != nil {
			return nil, err
		}
		for _, store := range page.Stores {
			store.Gate, store.Import = store.ID == gateID, imports[store.ID]
			stores = append(stores, store)
		}
		if page.Token == "" {
			return stores, nil
		}
		query.Set("continuation_token", page.Token)
	}
}

// CreateStore makes an empty store.
func (c *Client) CreateStore(ctx context.Context, name string) (StoreInfo, error) {
	var made StoreInfo
	err := c.Call(ctx, http.MethodPost, "/stores", service.StoreRequest{Name: name}, &made)
	return made, err
}
