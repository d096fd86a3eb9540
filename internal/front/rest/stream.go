package rest

import (
	"bufio"
	"errors"
	"net/http"
	"slices"
	"time"
)

// streamBuffer is how much of a long answer goes out on one confirmation of its caller.
const streamBuffer = 256 << 10

var errClientGone = errors.New("the client has gone, or has stopped reading")

// Stream sends what write produces, for as long as the caller's credential holds and the client keeps reading.
// An error after the first byte has gone out cuts the connection.
func (x *Exchange) Stream(contentType string, write func(*bufio.Writer) error) error {
	x.W.Header().Set("Content-Type", contentType)
	out := bufio.NewWriterSize(confirmedWriter{x}, streamBuffer)
	if err := write(out); err != nil {
		return err
	}
	return out.Flush()
}

// A confirmedWriter confirms the caller before each write.
type confirmedWriter struct{ x *Exchange }

func (c confirmedWriter) Write(p []byte) (int, error) {
	if err := c.x.request.Confirm(c.x.Context()); err != nil {
		return 0, err
	}
	return pieceWriter(c).Write(p)
}

// A pieceWriter writes for as long as the client keeps reading.
type pieceWriter struct{ x *Exchange }

func (w pieceWriter) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, PieceSize) {
		if err := w.x.SendPiece(piece); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Streaming reports whether the status has gone out.
func (x *Exchange) Streaming() bool { return x.streaming }

// SendPiece sends part of a stream at once, or with no bytes only the status.
func (x *Exchange) SendPiece(piece []byte) error {
	x.streaming = true
	control := http.NewResponseController(x.W)
	_ = control.SetWriteDeadline(time.Now().Add(x.mux.clientTimeout)) // every real connection takes one
	if _, err := x.W.Write(piece); err != nil || control.Flush() != nil {
		return errClientGone
	}
	_ = control.SetWriteDeadline(time.Time{})
	return nil
}
