package rpc

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/service"
)

// A Call is one RPC and its answer.
type Call struct {
	// Header holds the call's metadata.
	Header http.Header

	ctx     context.Context
	mux     *Mux
	method  string
	stream  grpc.ServerStream
	request *service.Request
	// validate checks the request against the rules in OpenFGA's protos. It is nil until the request is decoded.
	validate func() error
	// abort ends the stream's context, and with it a read or a write that waits for the client.
	abort context.CancelCauseFunc
	// stall aborts the call of a client that has stopped.
	stall *time.Timer
}

// An arrival is what a call gets from [onArrival].
type arrival struct {
	metadata metadata.MD
	abort    context.CancelCauseFunc
}

type arrivalKey struct{}

// onArrival runs as a stream is made. Only a context that is put in at this point can interrupt the stream's reads and writes.
func onArrival(ctx context.Context, info *tap.Info) (context.Context, error) {
	ctx, abort := context.WithCancelCause(ctx)
	return context.WithValue(ctx, arrivalKey{}, &arrival{info.Header, abort}), nil
}

func (m *Mux) newCall(method string, stream grpc.ServerStream) *Call {
	arrived := stream.Context().Value(arrivalKey{}).(*arrival)
	c := &Call{Header: make(http.Header, len(arrived.metadata)), ctx: stream.Context(), mux: m, method: method, stream: stream, abort: arrived.abort}
	for name, values := range arrived.metadata {
		c.Header[http.CanonicalHeaderKey(name)] = values
	}
	if _, timed := c.ctx.Deadline(); timed {
		// A client whose deadline passes has hung up. The service would take a deadline for a failure of its own, and log it.
		ctx, hangUp := context.WithCancel(context.WithoutCancel(c.ctx))
		context.AfterFunc(c.ctx, hangUp)
		c.ctx = ctx
	}
	return c
}

// run serves the call. A panic fails only this call, as it does in net/http.
func (c *Call) run(serve func(*Call) error) (r result) {
	defer func() {
		c.stopWaiting()
		if cause := recover(); cause != nil {
			r = c.resultOf(fmt.Errorf("panic in %s: %v\n%s", c.method, cause, debug.Stack()))
		}
	}()
	return c.resultOf(serve(c))
}

func (c *Call) credentials() identity.Credentials {
	credentials := identity.FromHeader(c.Header)
	if from, ok := peer.FromContext(c.ctx); ok {
		credentials.Remote = c.mux.service.Identity().ClientAddress(from.Addr.String(), c.Header)
	}
	return credentials
}

// SetModel makes a model the operation's target.
func (c *Call) SetModel(id string) error {
	if c.request.Target.Model = id; id == "" { // to the service, that means the newest
		return rest.Invalid("the model's id is missing: give one")
	}
	return nil
}

// Report returns what a client may know of err.
func (c *Call) Report(err error) service.Error { return c.mux.service.Report(err) }

// Reply sends a message.
func (c *Call) Reply(response proto.Message) error { return c.orGone(c.stream.SendMsg(response)) }

// streamPart is how many messages of a long answer go out on one confirmation of its caller, and within one client timeout.
const streamPart = 1000

// Stream sends a message for each item, for as long as the caller's credential holds and the client keeps reading.
func Stream[T any](c *Call, items []T, message func(T) proto.Message) error {
	confirmed := true // by the operation
	for part := range slices.Chunk(items, streamPart) {
		if !confirmed {
			if err := c.request.Confirm(c.ctx); err != nil {
				return err
			}
		}
		c.waitForClient()
		for _, item := range part {
			if err := c.Reply(message(item)); err != nil {
				return err
			}
		}
		c.stopWaiting()
		confirmed = false
	}
	return nil
}

// waitForClient gives the client one more timeout to send or to read, after which the call is aborted.
func (c *Call) waitForClient() {
	if c.stall != nil {
		c.stall.Reset(c.mux.clientTimeout)
		return
	}
	c.stall = time.AfterFunc(c.mux.clientTimeout, func() {
		message := "the call stalled: send each 64 KiB of a request, and read each part of an answer, within " + c.mux.clientTimeout.String()
		c.abort(&service.Error{Kind: service.Timeout, Code: "request_timeout", Message: message})
	})
}

func (c *Call) stopWaiting() {
	if c.stall != nil {
		c.stall.Stop()
	}
}

// orGone returns the error of a read or a write or, if the call has ended meanwhile, why it has.
func (c *Call) orGone(err error) error {
	// A connection that closes fails its writes just before it ends its calls.
	if err == nil || c.stream.Context().Err() == nil && status.Code(err) != codes.Unavailable {
		return err
	}
	if stalled, ok := context.Cause(c.stream.Context()).(*service.Error); ok { //nolint:errorlint // waitForClient does not wrap it
		return stalled
	}
	return context.Canceled
}
