package storeimport

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/service"
)

var (
	errNotAtSource = errors.New("the source has no such store: check its id")
	errNotHere     = errors.New("it was deleted here during the import: run the import again if you want it back")
	errTakenOver   = errors.New("another import has taken it over: let that one go on, or stop it and run this one again")
	errOtherStore  = errors.New("it was imported from another store with the same id, made at another time: check --from, or delete it here first")
	// errStale means that the store has taken a batch which this importer does not know of. It may be its own, whose answer was lost.
	errStale = errors.New("its import changed meanwhile: run this again")
)

// An outage is a failure of either server that may pass.
type outage struct{ error }

// A refusal is the reason why a store must be left alone.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// fromSource words an error of a request to the source.
func fromSource(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, authz.ErrNoStore):
		return errNotAtSource
	case errors.Is(err, authz.ErrUnavailable):
		return outage{fmt.Errorf("the source failed: %s", strings.TrimPrefix(err.Error(), authz.ErrUnavailable.Error()+": "))}
	}
	return fmt.Errorf("the source refused: %w", err)
}

// listAdvice is the next step when the source's stores cannot be listed.
func listAdvice(err error) string {
	if strings.Contains(err.Error(), "malformed HTTP response") { // net/http has no type for it
		return "That port does not speak HTTP: give --from OpenFGA's HTTP port, and not its gRPC port"
	}
	return "Check --from and FGA_SOURCE_TOKEN. If that token may not list stores, name them by their ids"
}

// fromTarget words an error of a request to toolgate.
func fromTarget(err error) error {
	failure, answered := errors.AsType[*client.Error](err)
	switch {
	case err == nil:
		return nil
	case !answered, failure.Status >= http.StatusInternalServerError, failure.Status == http.StatusTooManyRequests:
		return outage{err}
	case failure.Code == service.CodeNoImport:
		return refusal{err}
	case failure.Code == "store_id_not_found":
		return refusal{errNotHere}
	case failure.Status == http.StatusConflict:
		return errStale
	}
	return err
}
