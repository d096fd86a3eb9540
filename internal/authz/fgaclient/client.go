// Package fgaclient is the client of OpenFGA's HTTP API, for a gate on a cluster and for the CLI. Start with [New].
//
// Besides the plain calls, it makes up for two things that OpenFGA lacks. [Client.Graph] gives lists that are complete,
// and [Client.Plan] with [Client.Send] splits a change into several writes so that it widens no access if it stops midway.
package fgaclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	openfga "github.com/openfga/go-sdk"
	sdk "github.com/openfga/go-sdk/client"
	"github.com/openfga/go-sdk/credentials"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/tuples"
)

// What a stock OpenFGA takes in one request.
const (
	MaxPage       = 100
	MaxWrite      = 100
	maxWriteBytes = 256 << 10 // of names and conditions, which leaves room for their encoding
	maxContextual = 100
)

const (
	// Timeout bounds one request to OpenFGA, with its retries. WriteTimeout bounds each write that [Client.Send] makes.
	Timeout      = 15 * time.Second
	WriteTimeout = 10 * time.Second
	// modelsTimeout takes Timeout's place for models, whose rate limits are by the minute.
	modelsTimeout = time.Minute + Timeout

	parallelReads     = 8
	higherConsistency = "HIGHER_CONSISTENCY"
)

// An Address names a store on a server, and how to log in: by Token, by client credentials, or not at all.
type Address struct {
	URL, StoreID, Token                           string
	ClientID, ClientSecret, TokenIssuer, Audience string
}

// A Client calls one store. OpenFGA's SDK logs in and sends.
type Client struct {
	sdk      openfga.APIExecutor
	store    string
	toolgate bool
	// pausedUntil has the time at which each endpoint that was rate limited takes requests again.
	pausedUntil *sync.Map
}

// New returns a client. toolgate says that the server is one, and so reads by any filter and takes writes too large for [Timeout].
func New(a Address, httpClient *http.Client, toolgate bool) (*Client, error) {
	login := credentials.Credentials{Config: &credentials.Config{
		ApiToken: a.Token, ClientCredentialsClientId: a.ClientID, ClientCredentialsClientSecret: a.ClientSecret,
		ClientCredentialsApiTokenIssuer: a.TokenIssuer, ClientCredentialsApiAudience: a.Audience,
	}}
	switch {
	case a.ClientID != "":
		login.Method = credentials.CredentialsMethodClientCredentials
	case a.Token != "":
		login.Method = credentials.CredentialsMethodApiToken
	}
	client, err := sdk.NewSdkClient(&sdk.ClientConfiguration{
		ApiUrl: a.URL, StoreId: a.StoreID, Credentials: &login, HTTPClient: httpClient,
		RetryParams: &openfga.RetryParams{MaxRetry: 0, MinWaitInMs: 1}, // retry.go does that
	})
	if err != nil {
		return nil, err
	}
	return &Client{sdk: client.GetAPIExecutor(), store: a.StoreID, toolgate: toolgate, pausedUntil: new(sync.Map)}, nil
}

// WithStore returns a client of another store on the same server. The two share their login and their rate limits.
func (c *Client) WithStore(id string) *Client {
	other := *c
	other.store = id
	return &other
}

// An Error is a failed request. It wraps one of package authz's errors.
type Error struct {
	// SDK is the SDK's own error, for a caller who words the failure differently.
	SDK error
	err error
}

func (e *Error) Error() string { return e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// call sends in, unless nil, to a path below the store, and decodes the answer into out, unless nil.
func (c *Client) call(ctx context.Context, method, path string, query url.Values, in, out any) (http.Header, error) {
	limited := ctx
	if !c.toolgate {
		timeout := Timeout
		if strings.HasPrefix(path, "/authorization-models") {
			timeout = modelsTimeout
		}
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	response, err := c.execute(limited, openfga.APIExecutorRequest{
		OperationName: "toolgate", Method: method, Path: strings.TrimSuffix("/stores/"+url.PathEscape(c.store), "/") + path, QueryParameters: query, Body: in,
	}, endpointOf(method, path))
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, errRateLimited):
		return nil, err
	case err != nil:
		return nil, &Error{SDK: err, err: c.classify(response, err)}
	case out != nil:
		if err := json.Unmarshal(response.Body, out); err != nil {
			return nil, fmt.Errorf("%w: the answer is not OpenFGA's: %w", authz.ErrUnavailable, err)
		}
	}
	return response.Headers, nil
}

// classify turns the SDK's error into one of package authz's.
func (c *Client) classify(response *openfga.APIExecutorResponse, err error) error {
	if _, ok := errors.AsType[openfga.FgaApiAuthenticationError](err); ok {
		return fmt.Errorf("%w: OpenFGA refused the login: check the token, or the client's id and secret", authz.ErrUnavailable)
	}
	var body struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	if response == nil || json.Unmarshal(response.Body, &body) != nil {
		if response != nil && response.StatusCode >= http.StatusMultipleChoices { // from a proxy, which the SDK has no words for
			err = fmt.Errorf("its URL answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
		}
		return fmt.Errorf("%w: OpenFGA: %w", authz.ErrUnavailable, err)
	}
	cause := authz.ErrUnavailable
	switch {
	case body.Code == "store_id_not_found":
		return fmt.Errorf("%w: OpenFGA has none with the id %s", authz.ErrNoStore, c.store)
	case body.Code == "authorization_model_not_found", body.Code == "latest_authorization_model_not_found":
		cause = authz.ErrNoModel
	case body.Code == "invalid_continuation_token", body.Code == "query_string_type_continuation_token_mismatch":
		cause = authz.ErrCursor
	case response.StatusCode == http.StatusConflict:
		cause = authz.ErrConflict
	case response.StatusCode == http.StatusBadRequest:
		cause = authz.ErrInvalid
	}
	return fmt.Errorf("%w: OpenFGA: %s", cause, body.Message)
}

type storeInfo struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Created time.Time `json:"created_at"`
}

// Stores returns all of the server's stores.
func (c *Client) Stores(ctx context.Context) (stores []authz.StoreInfo, _ error) {
	for page := (authz.Page{Size: MaxPage}); ; {
		var out struct {
			Stores []storeInfo `json:"stores"`
			Cursor string      `json:"continuation_token"`
		}
		if _, err := c.WithStore("").call(ctx, http.MethodGet, "", pageQuery(page), nil, &out); err != nil {
			return nil, err
		}
		for _, store := range out.Stores {
			stores = append(stores, authz.StoreInfo(store))
		}
		if page.Cursor = out.Cursor; page.Cursor == "" {
			return stores, nil
		}
	}
}

// Describe returns the store's name and age.
func (c *Client) Describe(ctx context.Context) (authz.StoreInfo, error) {
	var out storeInfo
	_, err := c.call(ctx, http.MethodGet, "", nil, nil, &out)
	return authz.StoreInfo(out), err
}

func pageQuery(p authz.Page) url.Values {
	return url.Values{"page_size": {strconv.Itoa(p.Size)}, "continuation_token": {p.Cursor}}
}

// A WriteRequest is one atomic write.
type WriteRequest struct {
	Writes  Writes  `json:"writes,omitzero"`
	Deletes Deletes `json:"deletes,omitzero"`
	ModelID string  `json:"authorization_model_id,omitzero"`
}

// Writes are the tuples that a request adds.
type Writes struct {
	Tuples      []tuples.Tuple    `json:"tuple_keys"`
	OnDuplicate authz.OnDuplicate `json:"on_duplicate,omitzero"`
}

// Deletes are the tuples that a request removes.
type Deletes struct {
	Keys      []tuples.Key `json:"tuple_keys"`
	OnMissing string       `json:"on_missing,omitzero"`
}

// Write sends one request. It encodes the body itself, which is faster than the SDK's way.
func (c *Client) Write(ctx context.Context, in WriteRequest) error {
	body, err := json.Marshal(in)
	if err == nil {
		_, err = c.call(ctx, http.MethodPost, "/write", nil, body, nil)
	}
	return err
}
