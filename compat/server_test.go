package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/toolgate/toolgate/internal/server/servertest"
)

// A server is toolgate or OpenFGA, over HTTP. Its methods are those of the gRPC client that OpenFGA's suites take.
type server struct{ url, token string }

func startToolgate(t *testing.T) server { return startToolgateOn(t, "") }

func startToolgateOn(t *testing.T, config string) server {
	kit := servertest.Start(t, config)
	return server{kit.Admin, kit.AdminToken}
}

// unhurried adds flags for an OpenFGA whose answers are compared. By default it gives up after 3 seconds, and cuts a list short with no error.
func unhurried(flags ...string) []string {
	return append(flags, "--listObjects-deadline=1m", "--listUsers-deadline=1m", "--request-timeout=1m")
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}

func (s server) send(ctx context.Context, method, path string, body []byte) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// post returns the body of a success, or the failure as gRPC would.
func (s server) post(ctx context.Context, path string, in proto.Message) ([]byte, error) {
	body, err := protojson.Marshal(in)
	if err != nil {
		return nil, err
	}
	code, answer, err := s.send(ctx, http.MethodPost, path, body)
	if err != nil || code < http.StatusMultipleChoices {
		return answer, err
	}
	var failure struct{ Code, Message string }
	if err := json.Unmarshal(answer, &failure); err != nil || openfgav1.ErrorCode_value[failure.Code] == 0 {
		return nil, fmt.Errorf("%s: %d %s", path, code, answer)
	}
	return nil, status.Error(codes.Code(openfgav1.ErrorCode_value[failure.Code]), failure.Message)
}

// call decodes strictly: a field that OpenFGA does not have is an error.
func call[Out proto.Message](ctx context.Context, s server, path string, in proto.Message, out Out) (Out, error) {
	answer, err := s.post(ctx, path, in)
	if err != nil {
		return out, err
	}
	return out, protojson.Unmarshal(answer, out)
}

func (s server) CreateStore(ctx context.Context, in *openfgav1.CreateStoreRequest, _ ...grpc.CallOption) (*openfgav1.CreateStoreResponse, error) {
	return call(ctx, s, "/stores", in, new(openfgav1.CreateStoreResponse))
}

func (s server) WriteAuthorizationModel(
	ctx context.Context, in *openfgav1.WriteAuthorizationModelRequest, _ ...grpc.CallOption,
) (*openfgav1.WriteAuthorizationModelResponse, error) {
	return call(ctx, s, "/stores/"+in.GetStoreId()+"/authorization-models", in, new(openfgav1.WriteAuthorizationModelResponse))
}

func (s server) Write(ctx context.Context, in *openfgav1.WriteRequest, _ ...grpc.CallOption) (*openfgav1.WriteResponse, error) {
	return call(ctx, s, "/stores/"+in.GetStoreId()+"/write", in, new(openfgav1.WriteResponse))
}

func (s server) Check(ctx context.Context, in *openfgav1.CheckRequest, _ ...grpc.CallOption) (*openfgav1.CheckResponse, error) {
	return call(ctx, s, "/stores/"+in.GetStoreId()+"/check", in, new(openfgav1.CheckResponse))
}

func (s server) ListUsers(ctx context.Context, in *openfgav1.ListUsersRequest, _ ...grpc.CallOption) (*openfgav1.ListUsersResponse, error) {
	return call(ctx, s, "/stores/"+in.GetStoreId()+"/list-users", in, new(openfgav1.ListUsersResponse))
}

func (s server) ListObjects(ctx context.Context, in *openfgav1.ListObjectsRequest, _ ...grpc.CallOption) (*openfgav1.ListObjectsResponse, error) {
	return call(ctx, s, "/stores/"+in.GetStoreId()+"/list-objects", in, new(openfgav1.ListObjectsResponse))
}

func (s server) StreamedListObjects(
	ctx context.Context, in *openfgav1.StreamedListObjectsRequest, _ ...grpc.CallOption,
) (openfgav1.OpenFGAService_StreamedListObjectsClient, error) {
	answer, err := s.post(ctx, "/stores/"+in.GetStoreId()+"/streamed-list-objects", in)
	return &objectStream{lines: json.NewDecoder(bytes.NewReader(answer)), err: err}, nil
}

// An objectStream gives its error at the first Recv, as a gRPC stream does.
type objectStream struct {
	grpc.ClientStream
	lines *json.Decoder
	err   error
}

func (s *objectStream) Recv() (*openfgav1.StreamedListObjectsResponse, error) {
	if s.err != nil {
		return nil, s.err
	}
	var line struct{ Result json.RawMessage }
	if err := s.lines.Decode(&line); err != nil {
		return nil, err
	}
	out := new(openfgav1.StreamedListObjectsResponse)
	return out, protojson.Unmarshal(line.Result, out)
}
