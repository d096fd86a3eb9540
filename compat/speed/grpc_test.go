package speed

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/tuples"
)

// batchSize is the most that either server takes.
const batchSize = 50

// A method is one of OpenFGA's, with the way to make its request of some queries.
type method struct {
	name    string
	queries int
	request func(store, []engine.Query) proto.Message
	// response is an empty one.
	response proto.Message
}

var (
	checkMethod = method{"Check", 1, func(s store, q []engine.Query) proto.Message {
		return &openfgav1.CheckRequest{StoreId: s.id, AuthorizationModelId: s.model, TupleKey: keyMessage(q[0]), Context: contextMessage(q[0])}
	}, new(openfgav1.CheckResponse)}

	batchMethod = method{"BatchCheck", batchSize, func(s store, queries []engine.Query) proto.Message {
		batch := &openfgav1.BatchCheckRequest{StoreId: s.id, AuthorizationModelId: s.model}
		for i, q := range queries {
			batch.Checks = append(batch.Checks, &openfgav1.BatchCheckItem{CorrelationId: strconv.Itoa(i), TupleKey: keyMessage(q), Context: contextMessage(q)})
		}
		return batch
	}, new(openfgav1.BatchCheckResponse)}

	listMethod = method{"ListObjects", 1, func(s store, q []engine.Query) proto.Message {
		typ, _, _ := tuples.Split(q[0].Object)
		return &openfgav1.ListObjectsRequest{StoreId: s.id, AuthorizationModelId: s.model, User: q[0].User, Relation: q[0].Relation, Type: typ, Context: contextMessage(q[0])}
	}, new(openfgav1.ListObjectsResponse)}
)

func keyMessage(q engine.Query) *openfgav1.CheckRequestTupleKey {
	return &openfgav1.CheckRequestTupleKey{User: q.User, Relation: q.Relation, Object: q.Object}
}

func contextMessage(q engine.Query) (message *structpb.Struct) {
	if q.Context != nil {
		message, _ = structpb.NewStruct(q.Context) // it is decoded JSON
	}
	return message
}

// calling returns a contender for a method.
func calling(b *testing.B, s store, m method, queries []engine.Query) *contender {
	c := &contender{address: s.grpc, method: &m, token: s.Token}
	for some := range slices.Chunk(queries, m.queries) {
		request, err := proto.Marshal(m.request(s, some))
		check(b, err)
		c.requests = append(c.requests, request)
	}
	return c
}

// call is [contender.send] over gRPC. As there, requests are encoded beforehand, and only the answers that are kept are decoded.
func (c *contender) call(until time.Time) (took []time.Duration, _ error) {
	conn, err := grpc.NewClient("passthrough:///"+c.address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(encoded{})), grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(1<<20))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(context.Background(), "authorization", "Bearer "+c.token))
	defer cancel()
	defer time.AfterFunc(time.Until(until)+cmp.Or(c.patience, patience), cancel).Stop()
	var answer []byte
	for began, path := time.Now(), "/openfga.v1.OpenFGAService/"+c.method.name; len(took) == 0 || began.Before(until); {
		i := int(c.next.Add(1) - 1)
		if err := conn.Invoke(ctx, path, c.requests[i%len(c.requests)], &answer); ctx.Err() != nil {
			return took, os.ErrDeadlineExceeded
		} else if err != nil {
			return nil, err
		}
		ended := time.Now()
		took, began = append(took, ended.Sub(began)), ended
		if i < kept {
			response := proto.Clone(c.method.response)
			if err := proto.Unmarshal(answer, response); err != nil {
				return nil, err
			}
			c.answers[i] = []byte(protojson.Format(response))
		}
	}
	return took, nil
}

// encoded is the codec of messages that are bytes already.
type encoded struct{}

func (encoded) Name() string { return "proto" }

func (encoded) Marshal(message any) ([]byte, error) { return message.([]byte), nil }

func (encoded) Unmarshal(data []byte, message any) error {
	into := message.(*[]byte)
	*into = append((*into)[:0], data...)
	return nil
}

// emptyService decodes a Check, and decides nothing.
type emptyService struct {
	openfgav1.UnimplementedOpenFGAServiceServer
}

func (emptyService) Check(context.Context, *openfgav1.CheckRequest) (*openfgav1.CheckResponse, error) {
	return new(openfgav1.CheckResponse), nil
}

// serveEmptyGRPC has the settings that make grpc-go fastest, as toolgate has.
func serveEmptyGRPC() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	server := grpc.NewServer(grpc.StaticStreamWindowSize(64<<10), grpc.StaticConnWindowSize(1<<20), grpc.NumStreamWorkers(8))
	openfgav1.RegisterOpenFGAServiceServer(server, emptyService{})
	return server.Serve(listener)
}
