package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/disk"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/owner"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/model"
)

// An Error is a failure as a client may know it. Its JSON is OpenFGA's.
type Error struct {
	Kind    Kind   `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

// A Kind is a class of failure. Each door has a status for it.
type Kind uint8

// The kinds.
const (
	Internal Kind = iota
	Invalid
	Unauthenticated
	Forbidden
	NotFound
	Conflict
	Throttled
	Timeout     // the input did not arrive in time
	NoSpace     // there is no room for a backup's file
	Unavailable // the database or OpenFGA did not answer
	Incomplete  // a change stopped midway
)

func (e *Error) Error() string { return e.Message }

// refuse returns the error for an invalid request, with one of OpenFGA's codes.
func refuse(code, format string, args ...any) error {
	return &Error{Kind: Invalid, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return refuse("validation_error", format, args...) }

// An ArgumentError is an invalid request to which OpenFGA gives gRPC's own InvalidArgument, though no rule in its protos refuses it.
type ArgumentError struct{ error }

func (e ArgumentError) Unwrap() error { return e.error }

// failures are the errors that a client may hear of. With a Message, that stands in for the error's own words.
var failures = []struct {
	cause error
	Error
}{
	{datadir.ErrSpool, Error{Kind: NoSpace, Code: "insufficient_storage"}},
	{identity.ErrUnknown, Error{Kind: Unauthenticated, Code: "unauthenticated"}},
	{identity.ErrForbidden, Error{Kind: Forbidden, Code: "forbidden"}},
	{owner.ErrForbidden, Error{Kind: Forbidden, Code: "forbidden"}},
	{identity.ErrThrottled, Error{Kind: Throttled, Code: "rate_limit_exceeded"}},
	{identity.ErrUnavailable, Error{Kind: Unavailable, Code: "unavailable"}},
	{identity.ErrInvalidKey, Error{Kind: Invalid, Code: "validation_error"}},
	{identity.ErrNoKey, Error{Kind: NotFound, Code: "key_not_found"}},

	{context.Canceled, Error{Invalid, "cancelled", "the request was cancelled"}},
	{authz.ErrUnavailable, Error{Unavailable, "unavailable", "the database or OpenFGA cannot be reached: see the server's log"}},
	{context.DeadlineExceeded, Error{Internal, "deadline_exceeded", "the request ran out of time"}},

	{authz.ErrNoStore, Error{Kind: NotFound, Code: "store_id_not_found"}},
	{authz.ErrNoModel, Error{Kind: Invalid, Code: "authorization_model_not_found"}},
	{authz.ErrNoHistory, Error{Kind: Invalid, Code: "no_history"}},
	{authz.ErrCursorType, Error{Kind: Invalid, Code: "query_string_type_continuation_token_mismatch"}},
	{authz.ErrCursor, Error{Kind: Invalid, Code: "invalid_continuation_token"}},
	{authz.ErrDuplicate, Error{Kind: Invalid, Code: "write_failed_due_to_invalid_input"}},
	{authz.ErrMissing, Error{Kind: Invalid, Code: "write_failed_due_to_invalid_input"}},
	{authz.ErrConflict, Error{Kind: Conflict, Code: "Aborted"}},
	{authz.ErrInvalid, Error{Kind: Invalid, Code: "validation_error"}},

	{authz.ErrImporting, Error{Kind: Unavailable, Code: "unavailable"}},
	{authz.ErrNoImport, Error{Kind: Conflict, Code: CodeNoImport}},
	{authz.ErrNotEmpty, Error{Kind: Conflict, Code: "not_empty"}},
	{authz.ErrBadBackup, Error{Kind: Invalid, Code: "validation_error"}},
	{approval.ErrUnknown, Error{Kind: NotFound, Code: "approval_not_found"}},
	{approval.ErrNotShown, Error{Kind: NotFound, Code: "approval_not_found"}},
	{approval.ErrForbidden, Error{Kind: Forbidden, Code: "forbidden"}},
	{approval.ErrAnswer, Error{Kind: Invalid, Code: "validation_error"}},
	{approval.ErrTooMany, Error{Throttled, "rate_limit_exceeded", "too many of your requests wait: ask again once some are answered or expire"}},
	{gate.ErrCannotAsk, Error{Kind: NotFound, Code: "tool_not_found"}},
	{gate.ErrHasGrant, Error{Kind: Conflict, Code: "already_granted"}},
	{approval.ErrDecided, Error{Kind: Conflict, Code: "approval_decided"}},

	{review.ErrQuestion, Error{Kind: Invalid, Code: "validation_error"}},
	{review.ErrNoDecision, Error{Kind: NotFound, Code: "decision_not_found"}},

	{model.ErrMalformed, Error{Kind: Invalid, Code: "validation_error"}},
	{model.ErrTooLarge, Error{Kind: Invalid, Code: "exceeded_entity_limit"}},
	{model.ErrInvalid, Error{Kind: Invalid, Code: "invalid_authorization_model"}},

	{engine.ErrBudget, Error{Kind: Invalid, Code: "authorization_model_resolution_too_complex"}},
	{engine.ErrInvalidTuple, Error{Kind: Invalid, Code: "invalid_tuple"}},
	{engine.ErrUnknownType, Error{Kind: Invalid, Code: "validation_error"}},
	{engine.ErrUnknownRelation, Error{Kind: Invalid, Code: "validation_error"}},
	{engine.ErrInvalid, Error{Kind: Invalid, Code: "validation_error"}},
	{engine.ErrCondition, Error{Kind: Invalid, Code: "validation_error"}},
}

// public returns what a client may know of err.
func public(err error) Error {
	if failure, ok := errors.AsType[*Error](err); ok {
		return *failure
	}
	if _, ok := errors.AsType[*authz.VoidsError](err); ok {
		return Error{Invalid, "invalid_authorization_model", err.Error() + "\ndelete those tuples first, or run toolgate model write with --force"}
	}
	if incomplete, ok := errors.AsType[*authz.IncompleteError](err); ok {
		message := incomplete.Report + "\n  cause: see the server's log"
		if incomplete.Atomic {
			return Error{Unavailable, "unavailable", message}
		}
		// SDKs repeat a request after most other statuses, and the last attempt's error would hide what the first one changed.
		return Error{Incomplete, "change_incomplete", message}
	}
	if fault, ok := errors.AsType[*disk.Fault](err); ok {
		return Error{Unavailable, "unavailable", fault.Summary()}
	}
	for _, known := range failures {
		if errors.Is(err, known.cause) {
			if known.Message == "" {
				known.Message = err.Error()
			}
			return known.Error
		}
	}
	return Error{Internal, "internal_error", "internal error: see the server's log"}
}

// Report returns what a client may know of err, and logs what the client is not told.
func (s *Service) Report(err error) Error {
	failure := public(err)
	failure.Message = strings.ToValidUTF8(failure.Message, "\uFFFD")
	if slices.Contains([]Kind{Internal, NoSpace, Unavailable, Incomplete}, failure.Kind) && !errors.Is(err, authz.ErrImporting) {
		s.Log.Error("an admin request failed", "error", err)
	}
	return failure
}
