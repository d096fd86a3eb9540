package compat

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	authzenv1 "github.com/openfga/api/proto/authzen/v1"
	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
)

func startToolgateGRPC(t *testing.T, config string) *grpc.ClientConn {
	kit := servertest.Start(t, "grpc_listen: 127.0.0.1:0\n"+config)
	return testkit.DialGRPC(t, kit.GRPC, kit.AdminToken)
}

func startOpenFGAGRPC(t *testing.T, flags ...string) *grpc.ClientConn {
	_, address := StartOpenFGAWithGRPC(t, unhurried(flags...)...)
	return testkit.DialGRPC(t, address, "")
}

// overGRPC returns a server that turns each request of a script into a call, with the code that is generated from OpenFGA's protos.
// A failure has gRPC's own number for its code.
func overGRPC(t *testing.T, conn *grpc.ClientConn) server {
	mux := runtime.NewServeMux(
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"code":%d}`, status.Code(err))
		}),
		runtime.WithForwardResponseOption(func(_ context.Context, w http.ResponseWriter, answer proto.Message) error {
			switch answer.(type) {
			case *openfgav1.CreateStoreResponse, *openfgav1.WriteAuthorizationModelResponse:
				w.WriteHeader(http.StatusCreated) // by which a session knows a new id
			}
			return nil
		}),
		runtime.WithMetadata(func(_ context.Context, r *http.Request) metadata.MD {
			return metadata.MD{strings.ToLower(service.ModelHeader): r.Header.Values(service.ModelHeader)}
		}),
	)
	if err := errors.Join(openfgav1.RegisterOpenFGAServiceHandler(t.Context(), mux, conn), authzenv1.RegisterAuthZenServiceHandler(t.Context(), mux, conn)); err != nil {
		t.Fatal(err)
	}
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Authorization") // the connection has the token
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(gateway.Close)
	return server{url: gateway.URL}
}

func TestSameAnswersOverGRPC(t *testing.T) {
	t.Parallel()
	sameAnswers(t, overGRPC(t, startToolgateGRPC(t, "")), overGRPC(t, startOpenFGAGRPC(t)))
}

// TestSameCodesOverGRPC has the calls that no HTTP request turns into.
func TestSameCodesOverGRPC(t *testing.T) {
	t.Parallel()
	const nobody = "01ARZ3NDEKTSV4RRFFQ69G5FAV"
	kit := servertest.Start(t, "grpc_listen: 127.0.0.1:0")
	_, address := StartOpenFGAWithGRPC(t, "--experimentals=authzen", "--authn-method=preshared", "--authn-preshared-keys="+kit.AdminToken)
	same := func(token, method string, in proto.Message) {
		t.Helper()
		ours := testkit.DialGRPC(t, kit.GRPC, token).Invoke(t.Context(), method, in, new(emptypb.Empty))
		theirs := testkit.DialGRPC(t, address, token).Invoke(t.Context(), method, in, new(emptypb.Empty))
		if status.Code(ours) != status.Code(theirs) {
			t.Errorf("%s {%v}\ntoolgate: %v\n OpenFGA: %v", method, in, ours, theirs)
		}
	}
	for _, file := range []protoreflect.FileDescriptor{openfgav1.File_openfga_v1_openfga_service_proto, authzenv1.File_authzen_v1_authzen_service_proto} {
		described := file.Services().Get(0)
		for i := range described.Methods().Len() {
			method := described.Methods().Get(i)
			path, in := fmt.Sprintf("/%s/%s", described.FullName(), method.Name()), dynamicpb.NewMessage(method.Input())
			same(kit.AdminToken, path, in)
			// An empty Write to no store has two faults, and each server names another.
			if field := method.Input().Fields().ByName("store_id"); field != nil && method.Name() != "Write" {
				in.Set(field, protoreflect.ValueOfString(nobody))
				same(kit.AdminToken, path, in)
			}
		}
	}
	same(kit.AdminToken, openfgav1.OpenFGAService_UpdateStore_FullMethodName, &openfgav1.UpdateStoreRequest{StoreId: nobody, Name: "renamed"})
	for _, token := range []string{"", "wrong", kit.AdminToken} {
		same(token, openfgav1.OpenFGAService_ListStores_FullMethodName, new(openfgav1.ListStoresRequest))
		same(token, reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName,
			&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}})
		same(token, "/openfga.v1.OpenFGAService/MadeUp", new(emptypb.Empty))
		for _, name := range []string{"", "openfga.v1.OpenFGAService", "other"} {
			same(token, grpc_health_v1.Health_Check_FullMethodName, &grpc_health_v1.HealthCheckRequest{Service: name})
		}
		same(token, grpc_health_v1.Health_Watch_FullMethodName, new(grpc_health_v1.HealthCheckRequest))
	}
}
