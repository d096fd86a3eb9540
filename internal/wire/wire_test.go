package wire_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/toolgate/toolgate/internal/wire"
)

func addMessages(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"a\\","arguments":{"p":["\"",{}]},"_meta":{"progressToken":1}}}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","Name":"b"}}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"n\u0061me":"a","argument\u017f":{}}}`,
		`{"jsonrpc":"2.0","id":"a","method":"completion/complete","params":{"ref":{"type":"ref/resource","uri":"a"}}}`,
		"{\r\n\"jsonrpc\" : \"2.0\",\n\"id\": 1, \"result\": {\"a\":\n\"\xff\", \"a\": [ 1 , null ]}}",
		`{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"m","data":[1]}}`,
		`{"jsonrpc":"2.0","id":1,"result":{"isError":true},"result":7}`, `{"jsonrpc":"2.0","id":1,"result":null,"r\u0065sult" : { },"params":{"a":1},"params":null}`,
		`{"jsonrpc":"2.0","id":1,"result":{"a":1},"error":{"code":1,"message":"m"}}`, `{"jsonrpc":"2.0","id":1,"result":{"a":1,"result":{"b":2}}}`,
		` [{"jsonrpc":"2.0","method":"a"}]`, `{"a":"`, `{"`, `{"a"`, `"\`, ``,
	} {
		f.Add([]byte(seed))
	}
}

// What the gate decides on is what an upstream on encoding/json reads, from the client's bytes and from the gate's.
func FuzzParseStrict(f *testing.F) {
	addMessages(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		m, failure := wire.ParseStrict(data)
		if failure != nil {
			return
		}
		for _, sent := range [][]byte{data, m.Append(nil)} {
			var read struct {
				ID, Method json.RawMessage
				Params     struct{ Name, URI, Arguments, Ref json.RawMessage }
			}
			if err := json.Unmarshal(sent, &read); err != nil {
				t.Fatalf("%s: %v", sent, err)
			}
			if method, _ := wire.Text([]byte(read.Method)); method != m.Method || !bytes.Equal(read.ID, m.ID) {
				t.Fatalf("%s is read as method %q and id %s", sent, m.Method, m.ID)
			}
			for name, value := range map[string][]byte{"name": read.Params.Name, "uri": read.Params.URI, "arguments": read.Params.Arguments, "ref": read.Params.Ref} {
				if !bytes.Equal(compact(value), compact(m.Params.Get(name))) {
					t.Fatalf("%s: a server reads %s as %s, and the gate as %s", sent, name, value, m.Params.Get(name))
				}
			}
		}
	})
}

func compact(value []byte) []byte {
	var out bytes.Buffer
	_ = json.Compact(&out, value) // nothing stays nothing
	return out.Bytes()
}

func FuzzParse(f *testing.F) {
	addMessages(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := wire.Parse(data)
		if err != nil {
			return
		}
		envelope := wire.Split(data)
		if m.Error == nil && !bytes.Equal(m.Result, envelope.Get("result")) || !reflect.DeepEqual(m.Params, envelope.Object("params")) {
			t.Fatalf("%q has the result %q and the params %q", data, m.Result, m.Params)
		}
		m.SplitResult().Delete("a") // the caller's own to edit
		if !reflect.DeepEqual(m.SplitResult(), wire.Split(m.Result)) {
			t.Fatalf("the result of %q is split as %q", data, m.SplitResult())
		}
		masked := *m
		if masked.Result = []byte(`{"masked":1}`); !reflect.DeepEqual(masked.SplitResult(), wire.Split(masked.Result)) {
			t.Fatalf("a replaced result is split as %q", masked.SplitResult())
		}
		line := m.Append(nil)
		again, err := wire.Parse(line)
		if err != nil || bytes.ContainsAny(line, "\r\n") || !bytes.Equal(again.Append(nil), line) {
			t.Fatalf("%q is written as %q: %v", data, line, err)
		}
	})
}

func FuzzSplit(f *testing.F) {
	addMessages(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		object, elements := wire.Split(data), slices.Collect(wire.Elements(data)) // whatever it is, they end
		if _, err := wire.ParseObject([]byte(`{"a":` + string(data) + `}`)); err != nil {
			return
		}
		var members map[string]json.RawMessage
		if json.Unmarshal(data, &members) == nil && members != nil {
			got := map[string]json.RawMessage{}
			for _, member := range object {
				got[member.Name] = json.RawMessage(member.Value)
			}
			if !reflect.DeepEqual(got, members) {
				t.Fatalf("%s is split as %s", data, got)
			}
		}
		var want []json.RawMessage
		if json.Unmarshal(data, &want) == nil && !slices.EqualFunc(want, elements, func(a json.RawMessage, b jsontext.Value) bool { return bytes.Equal(a, b) }) {
			t.Fatalf("%s is split as %s", data, elements)
		}
	})
}

func FuzzFold(f *testing.F) {
	f.Add("\u212Aeys", "keyS")
	f.Add("ſ", "t")
	f.Fuzz(func(t *testing.T, a, b string) {
		if (wire.Fold(a) == wire.Fold(b)) != strings.EqualFold(a, b) {
			t.Fatalf("%q and %q fold to %q and %q", a, b, wire.Fold(a), wire.Fold(b))
		}
		few := wire.Object{{Name: a}, {Name: b}}
		many := slices.Clone(few)
		for i := range 20 {
			many = append(many, wire.Member{Name: a + b + strings.Repeat("-", i+1)})
		}
		if refused := few.CheckFolds() != nil; refused != strings.EqualFold(a, b) || refused != (many.CheckFolds() != nil) {
			t.Fatalf("%q and %q: %v, and among many, %v", a, b, few.CheckFolds(), many.CheckFolds())
		}
	})
}

func FuzzHeaders(f *testing.F) {
	for _, text := range []string{"plain", " padded ", "line\r\nbreak", "größe", "=?base64?YQ==?=", "=?base64?="} {
		f.Add(text, []byte(`{"properties":{"a":{"x-mcp-header":"A"},"b":{"properties":{"c":{"x-mcp-header":"C"}}}}}`), []byte(`{"a":4.2e1,"b":{"c":"\n"}}`))
	}
	f.Fuzz(func(t *testing.T, text string, schema, args []byte) {
		value := wire.EncodeHeader(text)
		if decoded, ok := wire.DecodeHeader(value); !ok || decoded != text || !httpguts.ValidHeaderFieldValue(value) {
			t.Fatalf("%q goes as %q, and comes back as %q", text, value, decoded)
		}
		if !json.Valid(schema) || !json.Valid(args) {
			return
		}
		for _, param := range wire.Params(schema, args) {
			header := http.Header{}
			if text, ok := param.Text(); ok {
				header.Set(param.Header, wire.EncodeHeader(text))
			}
			if !param.Matches(header[param.Header]) || param.Matches(append(header[param.Header], "more")) {
				t.Fatalf("%s against %s", header, param.Value)
			}
		}
	})
}

func readEvents(r io.Reader) (all []string) {
	for events := (wire.Events{Reader: bufio.NewReaderSize(r, 16)}); ; {
		event, err := events.Next()
		if _, skipped := errors.AsType[*wire.Oversize](err); skipped {
			event.Name = "skipped"
		} else if err != nil {
			return all
		}
		all = append(all, event.Name+"="+string(event.Data))
	}
}

// plainEvents is the same reading, of a whole stream at once.
func plainEvents(stream string) (all []string) {
	var name, data string
	for line := range strings.SplitSeq(stream+"\n", "\n") {
		line = strings.TrimSuffix(line, "\r")
		field, value, colon := strings.Cut(line, ":")
		switch value = strings.TrimPrefix(value, " "); {
		case line == "":
			if data != "" {
				all = append(all, name+"="+data)
			}
			name, data = "", ""
		case field == "event" && value == "message":
			name = ""
		case field == "event":
			name = value
		case field == "data" && colon && data == "":
			data = value
		case field == "data" && colon:
			data += "\n" + value
		}
	}
	return all
}

func FuzzEvents(f *testing.F) {
	for _, seed := range []string{
		": hello\r\n\r\nid: 1\r\nretry: 5\r\ndata: {\r\ndata:}\r\n\r\n", "event: endpoint\ndata: /post\n\nevent: message\ndata: last", "data:\n\ndat", "data: a\ndata:",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		if len(stream) > 4096 {
			return
		}
		if got, want := readEvents(iotest.OneByteReader(strings.NewReader(stream))), plainEvents(stream); !slices.Equal(got, want) {
			t.Fatalf("%q is read as %q, want %q", stream, got, want)
		}
	})
}

func FuzzAppendLine(f *testing.F) {
	f.Add("short\r\na line that is longer than the buffer\n\nlast", uint8(5))
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		r := bufio.NewReaderSize(strings.NewReader(text), 16)
		for want := range strings.Lines(text) {
			want = strings.TrimSuffix(strings.TrimSuffix(want, "\n"), "\r")
			line, err := wire.AppendLine(nil, r, int(limit))
			if _, skipped := errors.AsType[*wire.Oversize](err); skipped != (len(want) > int(limit)) || !skipped && (err != nil || string(line) != want) {
				t.Fatalf("got %q and %v, want %q", line, err, want)
			}
		}
		if _, err := wire.AppendLine(nil, r, int(limit)); !errors.Is(err, io.EOF) {
			t.Fatalf("at the end: %v", err)
		}
	})
}

func TestAnEventPastTheLimitIsSkippedAlone(t *testing.T) {
	half := "data: " + strings.Repeat("x", wire.MaxMessage/2) + "\n"
	stream := half + half + half + "\n:" + strings.Repeat("c", 5000) + "\ndata: next\n\n"
	if got := readEvents(strings.NewReader(stream)); !slices.Equal(got, []string{"skipped=", "=next"}) {
		t.Fatalf("got %.20q", got)
	}
}

func TestADeepSchemaCostsNoMoreThanItsSize(t *testing.T) {
	const depth = 4000
	schema := strings.Repeat(`{"x-mcp-header":"A","properties":{"a":`, depth) + "{}" + strings.Repeat("}}", depth)
	if found := len(wire.Params([]byte(schema), []byte("{}"))); found != wire.MaxDepth {
		t.Fatalf("found %d headers", found)
	}
}
