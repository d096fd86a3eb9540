// This file gives each failure the status that OpenFGA would.

package rpc

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
)

// A result is how a call has ended.
type result struct {
	err error
	// name and httpStatus are what the admin port would say, for traces and metrics.
	name       string
	httpStatus int
}

// maxMessage keeps an error's text, once it is percent-encoded, within the 8 KiB of metadata that many clients take.
const maxMessage = 2 << 10

func (c *Call) resultOf(err error) result {
	if err == nil {
		return result{name: "OK", httpStatus: http.StatusOK}
	}
	failure := rest.OrMissingToken(c.Report(err), c.Header)
	message := strings.ToValidUTF8(failure.Message[:min(len(failure.Message), maxMessage)], "")
	return result{status.Error(c.codeOf(err, failure), message), failure.Code, rest.Status(failure.Kind)}
}

// Most of OpenFGA's statuses are the numbers of its own error codes, such as 2000 for validation_error. These two tables have the rest.
var (
	codesByName = map[string]codes.Code{
		codeTooLarge:          codes.ResourceExhausted,
		"page_size_invalid":   codes.InvalidArgument,
		"undefined_endpoint":  codes.Unimplemented,
		"failed_precondition": codes.FailedPrecondition,
		"unavailable":         codes.Unavailable,
	}
	codesByKind = map[service.Kind]codes.Code{
		service.Invalid:   codes.InvalidArgument,
		service.NotFound:  codes.NotFound,
		service.Conflict:  codes.Aborted,
		service.Throttled: codes.ResourceExhausted,
		service.Timeout:   codes.DeadlineExceeded,
		// Clients do not repeat a call after this one, which would hide what the first attempt changed.
		service.Incomplete: codes.FailedPrecondition,
	}
)

func (c *Call) codeOf(err error, failure service.Error) codes.Code {
	name := failure.Code
	if _, argument := errors.AsType[service.ArgumentError](err); argument || c.isMalformed(failure) {
		return codes.InvalidArgument
	}
	number := cmp.Or(openfgav1.ErrorCode_value[name], openfgav1.AuthErrorCode_value[name], openfgav1.NotFoundErrorCode_value[name], openfgav1.InternalErrorCode_value[name])
	return cmp.Or(codesByName[name], codes.Code(number), codesByKind[failure.Kind], codes.Internal)
}

// isMalformed reports whether a refused request could not be decoded, or breaks a rule in OpenFGA's protos, which OpenFGA checks before all else.
// The service has those rules too, so only a failure pays for matching their patterns.
func (c *Call) isMalformed(failure service.Error) bool {
	if c.validate == nil {
		return failure.Code == "validation_error"
	}
	return failure.Kind == service.Invalid && c.validate() != nil
}
