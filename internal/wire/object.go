// This file reads and edits one level of a JSON object.

package wire

import (
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// An Object is a JSON object read one level deep, in its order, with each value's bytes untouched.
type Object []Member

// A Member is one name and value of an Object.
type Member struct {
	Name  string
	Value jsontext.Value
}

// EmptyObject must not be modified.
var EmptyObject = jsontext.Value("{}")

// ParseObject reads one JSON object, and refuses duplicate names, bad UTF-8 and trailing bytes, at any depth.
// The result points into data. For a value inside a parsed message, use [Split].
func ParseObject(data []byte) (Object, error) { return readObject(data, nil) }

// Split reads a value inside a parsed message as an object, with [Lenient]. It returns nil for any other kind of value.
// The result points into value.
func Split(value []byte) Object {
	object, _ := readObject(value, nil, Lenient)
	return object
}

var errNotObject = errors.New("expected one JSON object")

// readObject reads all of data. If m is not nil, that is a message, and m gets the members of its params and result from the same pass.
func readObject(data []byte, m *Message, options ...jsontext.Options) (Object, error) {
	if jsontext.Value(data).Kind() != '{' {
		return nil, errNotObject
	}
	r := NewReader(data, options...)
	defer r.Release()
	object, err := r.object(m)
	if err != nil {
		return nil, err
	}
	if _, err := r.ReadToken(); err != io.EOF { //nolint:errorlint // the decoder returns io.EOF itself
		return nil, errors.New("more text follows the JSON object")
	}
	return object, nil
}

// object reads the next value, which starts with a brace.
func (r *Reader) object(m *Message) (Object, error) {
	_, _ = r.ReadToken() // the brace
	object := make(Object, 0, 4)
	for {
		name, err := r.ReadToken()
		if err != nil {
			return nil, err
		}
		if name.Kind() == '}' {
			return object, nil
		}
		member := Member{Name: name.String()}
		switch {
		case m != nil && member.Name == "params":
			member.Value, m.Params, err = r.nextSplit()
		case m != nil && member.Name == "result":
			member.Value, m.resultMembers, err = r.nextSplit()
		default:
			member.Value, err = r.Next()
		}
		if err != nil {
			return nil, err
		}
		object = append(object, member)
	}
}

// nextSplit is [Reader.Next] that also returns the value's members, if it is an object.
func (r *Reader) nextSplit() (jsontext.Value, Object, error) {
	if r.PeekKind() != '{' {
		value, err := r.Next()
		return value, nil, err
	}
	start := r.Ahead()
	members, err := r.object(nil)
	if err != nil {
		return nil, nil, err
	}
	return r.data[start:r.Behind():r.Behind()], members, nil
}

// index finds the last member of a name, as most readers of JSON do if an upstream repeats one.
func (o Object) index(name string) int {
	for i := len(o) - 1; i >= 0; i-- {
		if o[i].Name == name {
			return i
		}
	}
	return -1
}

// Get returns a member's value, or nil.
func (o Object) Get(name string) jsontext.Value {
	if i := o.index(name); i >= 0 {
		return o[i].Value
	}
	return nil
}

// Text returns a member's value if it is a string.
func (o Object) Text(name string) (string, bool) { return Text(o.Get(name)) }

// Object returns a member's value if it is an object, or nil.
func (o Object) Object(name string) Object { return Split(o.Get(name)) }

// Set replaces or adds a member. Like append, it may reuse o's memory.
func (o Object) Set(name string, value jsontext.Value) Object {
	if i := o.index(name); i >= 0 {
		o[i].Value = value
		return o
	}
	return append(o, Member{name, value})
}

// Delete removes the members named. Like append, it may reuse o's memory.
func (o Object) Delete(names ...string) Object {
	return slices.DeleteFunc(o, func(m Member) bool { return slices.Contains(names, m.Name) })
}

// SetMeta replaces _meta, or removes it if meta is empty. Like append, it may reuse o's memory.
func (o Object) SetMeta(meta Object) Object {
	if len(meta) == 0 {
		return o.Delete("_meta")
	}
	return o.Set("_meta", meta.Value())
}

// Append appends the object as JSON.
func (o Object) Append(dst []byte) []byte {
	dst = append(dst, '{')
	for i, member := range o {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, _ = jsontext.AppendQuote(dst, member.Name) // bad UTF-8 becomes U+FFFD
		dst = append(append(dst, ':'), member.Value...)
	}
	return append(dst, '}')
}

// Size returns the length of the object's JSON, or about that if names need escapes.
func (o Object) Size() int {
	size := len("{}")
	for _, member := range o {
		size += len(`"":,`) + len(member.Name) + len(member.Value)
	}
	return size
}

// Value returns the object as JSON, in memory of its own.
func (o Object) Value() jsontext.Value { return o.Append(make([]byte, 0, o.Size())) }

// Quote returns text as a JSON string. Bad UTF-8 becomes U+FFFD.
func Quote(text string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+2), text)
	return quoted
}

// Text returns a value's text if it is a string.
func Text(value jsontext.Value) (string, bool) {
	if value.Kind() != '"' {
		return "", false
	}
	var short [64]byte
	text, _ := jsontext.AppendUnquote(short[:0], value) // bad UTF-8 becomes U+FFFD
	return string(text), true
}
