// This file sends the client's messages to the gate over HTTP, and reads the replies.

package relay

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/clock"
	"github.com/toolgate/toolgate/internal/instance"
	"github.com/toolgate/toolgate/internal/wire"
)

const (
	// restartWait is how long a request waits for a gate that is restarting.
	restartWait    = 10 * time.Second
	reconnectPause = 250 * time.Millisecond
)

// A gateClient makes HTTP requests to the gate, and finds it again if it restarts at another address.
type gateClient struct {
	Options
	// noWait makes a request fail at once if the gate is not listening.
	noWait bool

	mu  sync.Mutex
	url string
}

// An outgoing message keeps the bytes that the client wrote. Those are sent, so that the gate alone decides whether they are valid.
type outgoing struct {
	*wire.Message
	body []byte
}

func newOutgoing(id jsontext.Value, method string, params wire.Object) outgoing {
	m := &wire.Message{ID: id, Method: method, Params: params}
	return outgoing{m, m.Append(nil)}
}

// version returns a modern request's protocol version, or "".
func (o outgoing) version() string {
	version, _ := o.Params.Object("_meta").Text(wire.MetaVersion)
	return version
}

// ownID is the id of the requests that the relay makes itself.
var ownID = wire.Quote("toolgate-relay")

// endpoint returns the gate's URL. It locates the gate again if the known URL is the one that has just failed.
func (c *gateClient) endpoint(ctx context.Context, failed string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.url == failed {
		found, err := c.Locate(ctx)
		if err != nil {
			return "", err
		}
		c.url = strings.TrimSuffix(found+"/mcp/"+url.PathEscape(c.Server), "/")
	}
	return c.url, nil
}

// do makes an HTTP request. It tries again only while nothing can have run: the gate does not listen, or says 503.
func (c *gateClient) do(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "application/json, text/event-stream")
	for name, value := range map[string]string{"Authorization": "Bearer " + c.Key, "X-User-Id": c.User, "X-User-Intent": c.Intent, wire.HeaderConversation: c.Conversation} {
		if value != "" {
			header.Set(name, value)
		}
	}
	for failed, deadline := "", time.Now().Add(restartWait); ; {
		endpoint, err := c.endpoint(ctx, failed)
		if err != nil {
			return nil, err
		}
		request, err := http.NewRequestWithContext(ctx, method, endpoint, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		if request.Header = header; c.Instance != nil {
			header.Set(instance.Header, c.Instance.Secret())
		}
		response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
		again := !c.noWait && time.Now().Before(deadline)
		switch network, _ := errors.AsType[*net.OpError](err); {
		case network != nil && network.Op == "dial":
			if failed = endpoint; !again {
				return nil, err
			}
		case err != nil:
			return nil, connectionLost(err)
		case again && response.StatusCode == http.StatusServiceUnavailable:
			response.Body.Close()
		default:
			return response, nil
		}
		if !clock.Sleep(ctx, reconnectPause) {
			return nil, context.Cause(ctx)
		}
	}
}

func connectionLost(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("the connection to the gate broke, and the request may have run: %w", err)
}

// A reply is the gate's answer to one HTTP request.
type reply struct {
	status  int
	session string
	// lastEvent is the last id that an event of a stream had.
	lastEvent string
	// response is nil if there is none: for a notification, a cancelled request, or a stream that ended.
	response *wire.Message
}

// exchange makes an HTTP request, and gives pass whatever comes before the response.
func (c *gateClient) exchange(ctx context.Context, method string, header http.Header, body []byte, pass func(*wire.Message)) (reply, error) {
	answer, err := c.do(ctx, method, header, body)
	if err != nil {
		return reply{}, err
	}
	defer answer.Body.Close()
	r := reply{status: answer.StatusCode, session: answer.Header.Get(wire.HeaderSession)}
	if answer.Header.Get("Content-Type") == "text/event-stream" {
		events := &wire.Events{Reader: bufio.NewReader(answer.Body)}
		r.response, err = readEvents(events, pass)
		r.lastEvent = events.LastID
		return r, err
	}
	var data bytes.Buffer
	data.Grow(int(min(max(answer.ContentLength, 0), wire.MaxMessage)) + bytes.MinRead)
	if _, err := data.ReadFrom(answer.Body); err != nil {
		return r, connectionLost(err)
	}
	if r.status != http.StatusAccepted && r.status != http.StatusNoContent {
		if r.response, err = wire.Parse(data.Bytes()); err != nil {
			return r, fmt.Errorf("%s answered %s, and not as toolgate does", answer.Request.URL, answer.Status)
		}
	}
	return r, nil
}

func readEvents(events *wire.Events, pass func(*wire.Message)) (*wire.Message, error) {
	for {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil, nil
		}
		var m *wire.Message
		if err == nil {
			m, err = wire.Parse(event.Data)
		}
		if err != nil {
			return nil, connectionLost(err)
		}
		if m.Method == "" {
			return m, nil
		}
		pass(m)
	}
}

// requestModern makes a modern request. A client on stdio sends no Mcp-Param headers,
// so if the gate misses them, they are made from the tool's schema.
func (c *gateClient) requestModern(ctx context.Context, sent outgoing, pass func(*wire.Message)) (*wire.Message, error) {
	post := func(sent outgoing, schema jsontext.Value) (*wire.Message, error) {
		header := http.Header{wire.HeaderVersion: {wire.EncodeHeader(sent.version())}}
		sent.SetHeaders(header, schema)
		r, err := c.exchange(ctx, http.MethodPost, header, sent.body, pass)
		if err == nil && r.response == nil {
			err = connectionLost(io.ErrUnexpectedEOF)
		}
		return r.response, err
	}
	response, err := post(sent, nil)
	if err != nil || sent.Method != wire.CallTool || response.Error == nil || response.Error.Code != wire.CodeHeaderMismatch {
		return response, err
	}
	list, err := post(newOutgoing(ownID, wire.ListTools, wire.Object{}.Set("_meta", sent.Params.Get("_meta"))), nil)
	if err != nil {
		return response, nil // the first refusal says more
	}
	wanted, _ := sent.Name()
	for definition := range wire.Elements(wire.Split(list.Result).Get("tools")) {
		tool := wire.Split(definition)
		if name, _ := tool.Text("name"); name == wanted {
			return post(sent, tool.Get("inputSchema"))
		}
	}
	return response, nil
}

// Call calls a tool as a modern client, and returns the gate's response. It does not wait for a gate that is not running.
// progress gets each new message about the call, such as why it is held.
func Call(ctx context.Context, o Options, tool string, args jsontext.Value, progress func(string)) (*wire.Message, error) {
	meta := wire.Object{}.Set(wire.MetaVersion, wire.Quote(wire.ModernVersion)).Set(wire.MetaCapabilities, jsontext.Value("{}"))
	params := wire.Object{}.Set("name", wire.Quote(tool)).Set("arguments", args).SetMeta(meta.Set(wire.MetaProgress, wire.Quote("call")))
	var last string
	return (&gateClient{Options: o, noWait: true}).requestModern(ctx, newOutgoing(ownID, wire.CallTool, params), func(m *wire.Message) {
		if message, ok := m.Params.Text("message"); ok && m.Method == wire.Progress && message != last {
			progress(message)
			last = message
		}
	})
}
