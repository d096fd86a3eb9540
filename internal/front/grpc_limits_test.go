package front_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/front/openfga"
	"github.com/toolgate/toolgate/internal/front/rpc"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
)

const (
	checkMethod  = openfgav1.OpenFGAService_Check_FullMethodName
	healthMethod = grpc_health_v1.Health_Check_FullMethodName
)

// A rawCall is a call whose bytes the test sends as it likes.
type rawCall struct {
	*io.PipeWriter
	// code waits for the status.
	code func() codes.Code
}

// startRaw announces a message of some size, and sends none of it.
func startRaw(t *testing.T, address, token, method string, size int) rawCall {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	body, sender := io.Pipe()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+method, body)
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Authorization": {"Bearer " + token}}
	code := sync.OnceValue(func() codes.Code {
		response, err := transport.RoundTrip(request)
		if err != nil {
			return codes.Unknown
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body) // the status is missing after an error
		number, err := strconv.Atoi(response.Header.Get("Grpc-Status") + response.Trailer.Get("Grpc-Status"))
		if err != nil {
			return codes.Unknown
		}
		return codes.Code(number)
	})
	go code()
	call := rawCall{sender, code}
	call.send(binary.BigEndian.AppendUint32([]byte{0}, uint32(size)))
	return call
}

// send drops the error of a call that is already answered.
func (c rawCall) send(data []byte) { _, _ = c.Write(data) }

// padded encodes a message with a field that nobody knows.
func padded(m proto.Message, padding int) []byte {
	data, _ := proto.Marshal(m) // the tests' own are valid
	return protowire.AppendBytes(protowire.AppendTag(data, 1000, protowire.BytesType), make([]byte, padding))
}

func checkIn(k *servertest.Kit) *openfgav1.CheckRequest {
	return &openfgav1.CheckRequest{StoreId: k.Store.ID(), TupleKey: &openfgav1.CheckRequestTupleKey{User: "agent:a", Relation: "reader", Object: "server:s"}}
}

// serveMux serves methods on a kit's service, and returns the address.
func serveMux(t *testing.T, k *servertest.Kit, clientTimeout time.Duration, methods func(*rpc.Mux)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	m := rpc.NewMux(k.Service, clientTimeout)
	methods(m)
	server := rpc.NewServer(m, func(context.Context) error { return nil })
	go func() { _ = server.Serve(listener) }() // the calls fail if it does
	t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}

func TestALargeMessageIsRefusedBeforeItIsSent(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, withGRPC)
	writer := k.Mint(&identity.Key{Principal: "agent:x", Role: identity.Writer})
	for _, c := range []struct {
		token, method string
		size          int
		want          codes.Code
	}{
		{"tg_wrong", checkMethod, 64<<10 + 1, unauthenticated},
		{writer, checkMethod, 64<<10 + 1, forbidden},
		{k.AdminToken, checkMethod, 16<<20 + 1, codes.ResourceExhausted},
		{k.AdminToken, checkMethod, math.MaxInt32, codes.ResourceExhausted},
		{"", healthMethod, 64<<10 + 1, codes.ResourceExhausted},
		{"tg_wrong", "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", 1 << 20, unauthenticated},
		{"", "/no.Service/Method", 1 << 20, codes.Unimplemented},
	} {
		if got := startRaw(t, k.GRPC, c.token, c.method, c.size).code(); got != c.want {
			t.Errorf("%d bytes to %s: %v, want %v", c.size, c.method, got, c.want)
		}
	}
}

func TestACompressedMessageHasTheSameLimits(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, withGRPC)
	conn := testkit.DialGRPC(t, k.GRPC, k.AdminToken, grpc.WithDefaultCallOptions(grpc.UseCompressor("gzip")))
	for size, want := range map[int]codes.Code{0: codes.OK, 1 << 20: codes.OK, 16 << 20: codes.ResourceExhausted} {
		in := checkIn(k)
		in.ProtoReflect().SetUnknown(padded(nil, size))
		if _, err := openfgav1.NewOpenFGAServiceClient(conn).Check(t.Context(), in); status.Code(err) != want {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
	_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: strings.Repeat("x", 1<<20)})
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("a health check: %v", err)
	}
}

func TestASlowCallOutlastsNoRevocation(t *testing.T) {
	t.Parallel()
	for _, padding := range []int{1, 200 << 10} {
		k := servertest.Start(t, withGRPC)
		key, paused := adminKey(k, "user:alice"), map[string]func() codes.Code{}
		for _, method := range guardedMethods(t, k) {
			message := padded(requestFor(method, k.Store.ID()), padding)
			call := startRaw(t, k.GRPC, key, pathOf(method), len(message))
			call.send(message[:len(message)-1]) // a large one passes flow control only once its sender is authenticated
			paused[pathOf(method)] = func() codes.Code {
				call.send(message[len(message)-1:])
				call.Close()
				return call.code()
			}
		}
		revoke(t, k, key)
		for method, resume := range paused {
			if code := resume(); code != unauthenticated {
				t.Errorf("%s, with %d bytes more: %v", method, padding, code)
			}
		}
		if recorded := len(k.Records(audit.Decision)); recorded != len(paused) {
			t.Errorf("%d of %d refusals are recorded", recorded, len(paused))
		}
	}
}

func TestACallThatStallsIsEnded(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	address := serveMux(t, k, 50*time.Millisecond, openfga.Methods)
	for _, call := range []rawCall{
		startRaw(t, address, "", checkMethod, 10), startRaw(t, address, "", healthMethod, 10), startRaw(t, address, k.AdminToken, checkMethod, 1<<20),
	} {
		if code := call.code(); code != codes.DeadlineExceeded {
			t.Error(code)
		}
	}
	silent, err := testkit.DialGRPC(t, address, "").NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, checkMethod)
	if err != nil {
		t.Fatal(err)
	}
	if err := silent.RecvMsg(new(openfgav1.CheckResponse)); status.Code(err) != codes.DeadlineExceeded {
		t.Errorf("with no message: %v", err)
	}
}

func TestALongStreamEndsWithItsCredentialOrItsReader(t *testing.T) {
	t.Parallel()
	const count = 2500
	k, lines := servertest.Start(t, withGRPC), make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf("user:a member team:%0240d", i)
	}
	k.Grant(lines...)
	// list reads the first object, calls meanwhile, and reads the rest.
	list := func(address, token string, meanwhile func()) (got int, err error) {
		conn := testkit.DialGRPC(t, address, token, grpc.WithStaticStreamWindowSize(64<<10))
		stream, err := openfgav1.NewOpenFGAServiceClient(conn).StreamedListObjects(t.Context(),
			&openfgav1.StreamedListObjectsRequest{StoreId: k.Store.ID(), User: "user:a", Relation: "member", Type: "team"})
		for ; err == nil; got++ {
			if _, err = stream.Recv(); got == 0 {
				meanwhile()
			}
		}
		return got - 1, err
	}
	key := adminKey(k, "user:root")
	if got, err := list(k.GRPC, key, func() {}); got != count || !errors.Is(err, io.EOF) {
		t.Errorf("%d objects, %v", got, err)
	}
	if got, err := list(k.GRPC, key, func() { revoke(t, k, key) }); got == count || status.Code(err) != unauthenticated {
		t.Errorf("after a revocation: %d objects, %v", got, err)
	}
	ended := make(chan int, 1)
	impatient := serveMux(t, k, 500*time.Millisecond, func(m *rpc.Mux) {
		openfga.Methods(m)
		m.Observe = func(_ string, status int, _ time.Duration) { ended <- status }
	})
	var observed int
	if got, err := list(impatient, k.AdminToken, func() { observed = <-ended }); got == count || errors.Is(err, io.EOF) || observed != http.StatusRequestTimeout {
		t.Errorf("after a pause: %d objects, %v, status %d", got, err, observed)
	}
}

func TestWhatJSONCannotHoldIsRefused(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, withGRPC)
	fga, ctx, store := openfgav1.NewOpenFGAServiceClient(testkit.DialGRPC(t, k.GRPC, k.AdminToken)), t.Context(), k.Store.ID()
	refused := func(what string, err error) {
		t.Helper()
		if code := status.Code(err); code != codes.InvalidArgument && code != codes.Code(openfgav1.ErrorCode_validation_error) {
			t.Errorf("%s: %v", what, err)
		}
	}
	nested := func(value *structpb.Value, depth int) *structpb.Struct {
		for range depth {
			value = structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{value}})
		}
		return &structpb.Struct{Fields: map[string]*structpb.Value{"expires": value}}
	}
	view, err := k.Store.View(ctx)
	if err != nil {
		t.Fatal(err)
	}
	for name, context := range map[string]*structpb.Struct{
		"NaN": nested(structpb.NewNumberValue(math.NaN()), 0), "an infinity": nested(structpb.NewNumberValue(math.Inf(-1)), 2), "depth": nested(structpb.NewNullValue(), 5001),
	} {
		in := checkIn(k)
		in.Context = context
		_, err := fga.Check(ctx, in)
		refused(name+" in a check", err)
		_, err = fga.Write(ctx, &openfgav1.WriteRequest{StoreId: store, Writes: &openfgav1.WriteRequestWrites{TupleKeys: []*openfgav1.TupleKey{
			{User: "agent:a", Relation: "reader", Object: "server:s", Condition: &openfgav1.RelationshipCondition{Name: "until", Context: context}},
		}}})
		refused(name+" in a tuple", err)
		_, err = fga.WriteAssertions(ctx, &openfgav1.WriteAssertionsRequest{StoreId: store, AuthorizationModelId: view.Model().ID, Assertions: []*openfgav1.Assertion{
			{TupleKey: &openfgav1.AssertionTupleKey{User: "agent:a", Relation: "reader", Object: "server:s"}, Context: context},
		}})
		refused(name+" in an assertion", err)
	}
	_, err = fga.ReadChanges(ctx, &openfgav1.ReadChangesRequest{StoreId: store, StartTime: &timestamppb.Timestamp{Nanos: -1}})
	refused("a time that is none", err)
	_, err = fga.Read(ctx, &openfgav1.ReadRequest{StoreId: store, Consistency: 7})
	refused("an unknown consistency", err)
	_, err = fga.ReadAuthorizationModel(ctx, &openfgav1.ReadAuthorizationModelRequest{StoreId: store})
	refused("no model", err)

	valid := string(padded(checkIn(k), 0))
	for name, message := range map[string]string{"not UTF-8": strings.Replace(valid, "agent:a", "agent:\xff", 1), "cut short": valid[:40]} {
		call := startRaw(t, k.GRPC, k.AdminToken, checkMethod, len(message))
		call.send([]byte(message))
		refused(name, status.Error(call.code(), ""))
	}
	if strings.Contains(k.Logged(), "level=ERROR") {
		t.Error("a client's fault is logged as the server's")
	}
}

func TestAPanicFailsOnlyItsCallAndAMethodWithoutARoleIsClosed(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	conn := testkit.DialGRPC(t, serveMux(t, k, time.Minute, func(m *rpc.Mux) {
		decode := rpc.NoInput[*openfgav1.CreateStoreRequest]
		rpc.Route(m, "/test.Service/Closed", service.Operation[service.None, service.None]{}, decode, rpc.NoOutput[openfgav1.WriteResponse])
		rpc.Route(m, "/test.Service/Panics", service.DescribeAPI, decode, func(*rpc.Call, service.None) error { panic("a secret") })
	}), k.AdminToken)
	for method, want := range map[string]codes.Code{"Closed": forbidden, "Panics": codes.Code(openfgav1.InternalErrorCode_internal_error)} {
		err := conn.Invoke(t.Context(), "/test.Service/"+method, new(openfgav1.CreateStoreRequest), new(openfgav1.WriteResponse))
		if status.Code(err) != want || strings.Contains(err.Error(), "a secret") {
			t.Errorf("%s: %v", method, err)
		}
	}
	if !strings.Contains(k.Logged(), "a secret") {
		t.Error("the panic is not logged")
	}
}
