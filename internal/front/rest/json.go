package rest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/jsonlist"
	"github.com/toolgate/toolgate/internal/preemptible"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/tuples"
)

const (
	// MaxBody is the size of the largest request, but for a restore and those that maxLargeBody bounds.
	MaxBody = 16 << 20
	// maxLargeBody is for an apply and a plan, which hold all of a source's tuples.
	maxLargeBody = 512 << 20
	// maxPooled keeps one large request from holding on to its memory.
	maxPooled = 1 << 20
)

var (
	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	// anyCase takes snake_case and camelCase alike, and refuses a field that is given in both.
	anyCase   = json.MatchCaseInsensitiveNames(true)
	onlyKnown = json.JoinOptions(anyCase, json.RejectUnknownMembers(true))
	jsonType  = []string{"application/json"}
	// longTuples decodes a list of tuples without the long copies that would hold up other requests.
	longTuples = json.WithUnmarshalers(json.UnmarshalFromFunc(func(in *jsontext.Decoder, list *[]tuples.Tuple) (err error) {
		if in.PeekKind() != '[' {
			return errors.ErrUnsupported // which leaves the value to the default
		}
		*list, err = preemptible.Collect(iter.Seq2[tuples.Tuple, error](jsonlist.Items[tuples.Tuple](in)))
		return err
	}))
)

// Lenient decodes a JSON body, and ignores what it does not know. An empty body leaves in as it is.
func Lenient[In any](x *Exchange, in *In) error { return x.readJSON(in, anyCase) }

// Strict decodes a JSON body, and refuses an unknown member and any query parameter.
func Strict[In any](x *Exchange, in *In) error {
	if _, err := x.Parameters(); err != nil {
		return err
	}
	return x.readJSON(in, onlyKnown)
}

// Large is [Strict] for a body of up to 512 MiB, which it decodes as it arrives. The advice is for the sender of a larger one.
func Large[In any](advice string) func(*Exchange, *In) error {
	return func(x *Exchange, in *In) error {
		if _, err := x.Parameters(); err != nil {
			return err
		}
		if x.ContentLength > maxLargeBody {
			return malformed(&http.MaxBytesError{Limit: maxLargeBody}, advice)
		}
		return malformed(json.UnmarshalRead(http.MaxBytesReader(x.W, x.Body, maxLargeBody), in, onlyKnown, longTuples), advice)
	}
}

func (x *Exchange) readJSON(in any, options json.Options) error {
	body := newBuffer()
	defer release(body)
	_, err := body.ReadFrom(http.MaxBytesReader(x.W, x.Body, MaxBody))
	if err == nil && body.Len() > 0 {
		err = json.Unmarshal(body.Bytes(), in, options)
	}
	return malformed(err, "send it in parts")
}

// malformed words the failure to decode a body, if there is one.
func malformed(err error, adviceIfTooLarge string) error {
	if err == nil {
		return nil
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &service.Error{Kind: service.Invalid, Code: "exceeded_entity_limit", Message: fmt.Sprintf("the request is larger than %d MiB: %s", tooLarge.Limit>>20, adviceIfTooLarge)}
	}
	// The decoder's own words for these two name Go types.
	switch semantic, ok := errors.AsType[*json.SemanticError](err); {
	case ok && semantic.Err == nil && semantic.JSONPointer == "":
		return Invalid("the body has the wrong type: send a JSON object")
	case ok && semantic.Err == nil:
		return Invalid("the JSON value at %q has the wrong type: send %s", semantic.JSONPointer, jsonTypeOf(semantic.GoType))
	case ok && semantic.GoType == reflect.TypeFor[time.Time]():
		return Invalid("the JSON value at %q is not a time: write one such as 2031-01-31T12:00:00Z", semantic.JSONPointer)
	case ok && errors.Is(err, json.ErrUnknownName):
		return service.UnknownMember(semantic.JSONPointer, memberNames(semantic.GoType))
	}
	return Invalid("malformed JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
}

// jsonTypeOf names the type of JSON value that a Go type is decoded from.
func jsonTypeOf(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.String, t == reflect.TypeFor[time.Time]():
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice:
		return "an array"
	case kind == reflect.Struct, kind == reflect.Map:
		return "an object"
	}
	return "a number"
}

// memberNames returns the names in JSON of a struct's fields.
func memberNames(t reflect.Type) (names []string) {
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names = append(names, name)
		}
	}
	return names
}

// Reply sends an output as JSON, with status 200.
func Reply[Out any](x *Exchange, out Out) error { return x.writeJSON(http.StatusOK, out) }

// LongReply is [Reply] for an output that is too long to encode before any is sent.
func LongReply[Out any](x *Exchange, out Out) error {
	x.W.Header()["Content-Type"] = jsonType
	body := bufio.NewWriterSize(pieceWriter{x}, streamBuffer)
	if err := json.MarshalWrite(body, out); err != nil {
		return fmt.Errorf("encoding a response: %w", err)
	}
	return body.Flush()
}

// Created is [Reply] with status 201.
func Created[Out any](x *Exchange, out Out) error { return x.writeJSON(http.StatusCreated, out) }

// NoContent answers with status 204.
func NoContent(x *Exchange, _ service.None) error {
	x.W.WriteHeader(http.StatusNoContent)
	return nil
}

// writeJSON encodes all of out before it sends any, so that a failure can still be sent in its place.
func (x *Exchange) writeJSON(status int, out any) error {
	body := newBuffer()
	defer release(body)
	if err := json.MarshalWrite(body, out); err != nil {
		return fmt.Errorf("encoding a response: %w", err)
	}
	x.Send(status, body.Bytes())
	return nil
}

// Send answers with JSON that is already encoded.
func (x *Exchange) Send(status int, body []byte) {
	x.W.Header()["Content-Type"] = jsonType
	if len(body) > 2048 { // net/http measures a shorter one itself, and would send this in chunks
		x.W.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	x.W.WriteHeader(status)
	_, _ = x.W.Write(body) // an error means that the client has gone
}

func newBuffer() *bytes.Buffer {
	b, _ := buffers.Get().(*bytes.Buffer)
	return b
}

func release(b *bytes.Buffer) {
	if b.Cap() <= maxPooled {
		b.Reset()
		buffers.Put(b)
	}
}
