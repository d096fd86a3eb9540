package fgaclient

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/model"
)

// Models returns a page of models, newest first, and the next page's cursor if there is one.
// They stay JSON, since the SDK's own types would drop the fields that they do not know.
func (c *Client) Models(ctx context.Context, p authz.Page) ([]authz.ModelDocument, string, error) {
	var out struct {
		Models []jsontext.Value `json:"authorization_models"`
		Cursor string           `json:"continuation_token"`
	}
	if _, err := c.call(ctx, http.MethodGet, "/authorization-models", pageQuery(p), nil, &out); err != nil {
		return nil, "", err
	}
	documents := make([]authz.ModelDocument, len(out.Models))
	for i, document := range out.Models {
		var named struct {
			ID string `json:"id"`
		}
		if err := json.Unmarshal(document, &named); err != nil {
			return nil, "", fmt.Errorf("OpenFGA's model: %w", err)
		}
		documents[i] = authz.ModelDocument{ID: named.ID, JSON: document}
	}
	return documents, out.Cursor, nil
}

// Model returns the model with an id, or the newest if that is empty.
func (c *Client) Model(ctx context.Context, id string) (*model.Model, error) {
	if id != "" {
		var out struct {
			Model jsontext.Value `json:"authorization_model"`
		}
		if _, err := c.call(ctx, http.MethodGet, "/authorization-models/"+url.PathEscape(id), nil, nil, &out); err != nil {
			return nil, err
		}
		return model.Stored(out.Model)
	}
	m, _, err := c.NewestModel(ctx, nil)
	return m, err
}

// NewestModel returns the newest model, which is known itself if it has that id, and the cursor for the older ones.
func (c *Client) NewestModel(ctx context.Context, known *model.Model) (_ *model.Model, next string, _ error) {
	models, next, err := c.Models(ctx, authz.Page{Size: 1})
	if err != nil {
		return nil, "", err
	}
	if len(models) == 0 {
		return nil, "", fmt.Errorf("%w: store %s has none yet: write one", authz.ErrNoModel, c.store)
	}
	if known != nil && known.ID == models[0].ID {
		return known, next, nil
	}
	m, err := models[0].Compile()
	return m, next, err
}

// WriteModel stores a model and returns its id.
func (c *Client) WriteModel(ctx context.Context, m *model.Model) (string, error) {
	document, err := m.Document()
	if err != nil {
		return "", err
	}
	var out struct {
		ID string `json:"authorization_model_id"`
	}
	_, err = c.call(ctx, http.MethodPost, "/authorization-models", nil, document, &out)
	return out.ID, err
}

// Assertions returns the JSON document of a model's assertions.
func (c *Client) Assertions(ctx context.Context, modelID string) ([]byte, error) {
	var document jsontext.Value
	_, err := c.call(ctx, http.MethodGet, "/assertions/"+url.PathEscape(modelID), nil, nil, &document)
	return document, err
}

// WriteAssertions replaces that document.
func (c *Client) WriteAssertions(ctx context.Context, modelID string, document []byte) error {
	_, err := c.call(ctx, http.MethodPut, "/assertions/"+url.PathEscape(modelID), nil, document, nil)
	return err
}
