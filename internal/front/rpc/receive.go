// This file reads a request. gRPC's own RecvMsg has one limit of size for all callers, and no limit of time.

package rpc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // OpenFGA takes it
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
)

// receive authenticates the caller, and then decodes their next message. As on the admin port, a small one arrives before its sender is authenticated.
// A large one is read afterwards, and its sender is then authenticated again, so that a slow one does not outlast a revocation.
func receive[In, Out any](c *Call, op service.Operation[In, Out], message proto.Message) error {
	f, err := c.nextFrame()
	if err != nil {
		return err
	}
	defer func() { f.data.Free() }()
	small := f.size <= rest.PieceSize
	if small {
		if err := c.read(&f, rest.PieceSize); err != nil {
			return err
		}
	}
	if c.request, err = op.BeginWithoutTarget(c.ctx, c.mux.service, c.method, c.credentials()); err != nil {
		return err
	}
	if !small {
		if err := c.read(&f, rest.MaxBody); err != nil {
			return err
		}
		if err := c.request.Authenticate(c.ctx); err != nil {
			return err
		}
	}
	return f.decode(message, rest.MaxBody)
}

// receiveSmall decodes the message of a caller who needs no credential.
func (c *Call) receiveSmall(message proto.Message) error {
	f, err := c.nextFrame()
	if err != nil {
		return err
	}
	defer func() { f.data.Free() }()
	if err := c.read(&f, rest.PieceSize); err != nil {
		return err
	}
	return f.decode(message, rest.PieceSize)
}

// A frameSource is grpc-go's stream, below RecvMsg. That package does not promise these methods. Without them, every call fails.
type frameSource interface {
	ReadMessageHeader(header []byte) error
	Read(size int) (mem.BufferSlice, error)
	RecvCompress() string
}

// A frame is one message on the wire.
type frame struct {
	source     frameSource
	size       int64
	compressed bool
	data       mem.BufferSlice
}

var errNoMessage = rest.Invalid("the call ended before its request did, and nothing was changed: send it again")

// nextFrame reads the five bytes that come before a message.
func (c *Call) nextFrame() (frame, error) {
	source, ok := grpc.ServerTransportStreamFromContext(c.ctx).(frameSource)
	if !ok {
		return frame{}, fmt.Errorf("grpc-go %s gives no message's size: build with the version in toolgate's go.mod", grpc.Version)
	}
	var prefix [5]byte
	c.waitForClient()
	err := source.ReadMessageHeader(prefix[:])
	if c.stopWaiting(); err != nil {
		return frame{}, c.orGone(errNoMessage)
	}
	return frame{source: source, compressed: prefix[0] != 0, size: int64(binary.BigEndian.Uint32(prefix[1:]))}, nil
}

// read takes a frame's bytes, a piece at a time. Flow control keeps the client from sending much more than has been asked for.
func (c *Call) read(f *frame, limit int64) error {
	if f.size > limit {
		return tooLarge(limit)
	}
	defer c.stopWaiting()
	for left := f.size; left > 0; left -= rest.PieceSize {
		c.waitForClient()
		piece, err := f.source.Read(int(min(left, rest.PieceSize)))
		if err != nil {
			return c.orGone(errNoMessage)
		}
		f.data = append(f.data, piece...)
	}
	return nil
}

// decode ignores unknown fields. It refuses text that is not UTF-8, and messages that nest more than 10,000 deep.
func (f *frame) decode(message proto.Message, limit int64) error {
	var data []byte
	if f.compressed {
		var err error
		if data, err = f.decompress(limit + 1); err != nil {
			return rest.Invalid("the request cannot be decompressed: %v", err)
		} else if int64(len(data)) > limit {
			return tooLarge(limit)
		}
	} else {
		whole := f.data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer whole.Free()
		data = whole.ReadOnlyData()
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, message); err != nil {
		return rest.Invalid("malformed request: %v", err)
	}
	return nil
}

func (f *frame) decompress(most int64) ([]byte, error) {
	compressor := encoding.GetCompressor(f.source.RecvCompress())
	if compressor == nil {
		return nil, errors.New("name its encoding in grpc-encoding")
	}
	compressed := f.data.Reader()
	defer compressed.Close()
	plain, err := compressor.Decompress(compressed)
	if err != nil {
		return nil, err
	}
	if closer, ok := plain.(io.Closer); ok {
		defer closer.Close()
	}
	return io.ReadAll(io.LimitReader(plain, most))
}

// codeTooLarge is not one of OpenFGA's, which leaves that refusal to gRPC.
const codeTooLarge = "message_too_large"

func tooLarge(limit int64) error {
	return &service.Error{Kind: service.Invalid, Code: codeTooLarge, Message: fmt.Sprintf("the request is larger than %d bytes: send it in parts", limit)}
}
