// Package wire reads and writes MCP's JSON-RPC envelope, and leaves payloads as the bytes they came in.
// Start with [Message]; [ParseStrict] reads a client's, and [Parse] an upstream's.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxMessage is the size of the largest message, in either direction.
const MaxMessage = 16 << 20

// A Message is a request, a notification or a response.
type Message struct {
	ID     jsontext.Value // nil in a notification
	Method string         // empty in a response
	Params Object
	Result jsontext.Value
	Error  *Error

	// parsedResult is the Result that the message was parsed with, and resultMembers are its members.
	parsedResult  jsontext.Value
	resultMembers Object
}

// SplitResult is [Split] of the result. It does not read a parsed message's result again.
func (m *Message) SplitResult() Object {
	if bytes.Equal(m.Result, m.parsedResult) { // this is immediate if they are the same memory
		return slices.Clone(m.resultMembers)
	}
	return Split(m.Result)
}

// An Error is a JSON-RPC error.
type Error struct {
	Code    int64          `json:"code"`
	Message string         `json:"message"`
	Data    jsontext.Value `json:"data,omitzero"`
}

// Errorf returns an error with a code.
func Errorf(code int64, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("%s (%d)", e.Message, e.Code) }

// Lenient accepts what real servers send and their clients read: repeated names, and strings cut inside a character.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Parse reads one message from a server, with [Lenient]. The result points into data.
// An id, params, or error that is null counts as absent.
func Parse(data []byte) (*Message, error) {
	m := new(Message)
	envelope, err := readObject(data, m, Lenient)
	if err == nil {
		err = m.takeEnvelope(envelope)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// takeEnvelope completes a message that [readObject] has begun.
func (m *Message) takeEnvelope(envelope Object) error {
	if version, _ := envelope.Text("jsonrpc"); version != "2.0" {
		return errors.New(`a message is one JSON object with "jsonrpc": "2.0"`)
	}
	m.ID, m.Result, m.parsedResult = nonNull(envelope.Get("id")), envelope.Get("result"), envelope.Get("result")
	m.Method, _ = envelope.Text("method")
	if m.Params == nil && nonNull(envelope.Get("params")) != nil {
		return errors.New("params must be an object")
	}
	if failure := nonNull(envelope.Get("error")); failure != nil {
		m.Error, m.Result = new(Error), nil
		if err := json.Unmarshal(failure, m.Error, Lenient); err != nil {
			return fmt.Errorf("error: %w", err)
		}
	}
	if (m.Method == "") == (m.Result == nil && m.Error == nil) {
		return errors.New("a message has either a method, or a result or error")
	}
	return nil
}

func nonNull(value jsontext.Value) jsontext.Value {
	if value.Kind() == 'n' {
		return nil
	}
	return value
}
