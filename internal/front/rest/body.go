package rest

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/toolgate/toolgate/internal/service"
)

// PieceSize is how much of a body is read from someone who is not yet known, and how much of any body or
// long answer must pass within the client timeout. So a slow link works, and a trickle does not.
const PieceSize = 64 << 10

// A Body is a request's. A small one has arrived before its sender is authenticated.
// A large one is read afterwards, so it ends in a refusal, and not in EOF, if the sender's credential has ended meanwhile.
type Body struct {
	exchange *Exchange
	start    *bytes.Buffer
	// err is what follows start and the rest of the connection's bytes; nil while there may be more of those.
	err error
	// due is how many more bytes must arrive by the connection's deadline.
	due int
}

// readStart reads a body of up to [PieceSize], or that much of one whose length is unknown, within the port's read timeout.
func (b *Body) readStart() error {
	r := b.exchange.Request
	if r.ContentLength > PieceSize {
		return nil
	}
	if _, err := b.start.ReadFrom(io.LimitReader(r.Body, PieceSize+1)); err != nil {
		return b.brokeOff(err)
	}
	if b.start.Len() <= PieceSize {
		b.err = io.EOF
	}
	return nil
}

func (b *Body) Read(p []byte) (int, error) {
	if b.start.Len() > 0 {
		return b.start.Read(p)
	}
	if b.err != nil {
		return 0, b.err
	}
	if b.due <= 0 {
		// net/http lifts the deadline at the body's end. Only a test's recorder takes no deadline.
		_ = http.NewResponseController(b.exchange.W).SetReadDeadline(time.Now().Add(b.exchange.mux.clientTimeout))
		b.due = PieceSize
	}
	n, err := b.exchange.Request.Body.Read(p)
	b.due -= n
	if errors.Is(err, io.EOF) {
		if b.err = b.exchange.request.Authenticate(b.exchange.Context()); b.err == nil {
			b.err = io.EOF
		}
	} else if err != nil {
		b.err = b.brokeOff(err)
	}
	return n, b.err
}

// Close does nothing, since net/http closes the connection's body.
func (*Body) Close() error { return nil }

// failure returns why the body could not be read to its end, or nil.
func (b *Body) failure() error {
	if b.err == io.EOF { //nolint:errorlint // the failure to authenticate may wrap an EOF of the database
		return nil
	}
	return b.err
}

func (b *Body) brokeOff(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		message := "the request's body stalled, and nothing was changed: send each 64 KiB of it within " + b.exchange.mux.clientTimeout.String()
		return &service.Error{Kind: service.Timeout, Code: "request_timeout", Message: message}
	}
	return Invalid("the request's body broke off (%v), and nothing was changed: send it again", err)
}
