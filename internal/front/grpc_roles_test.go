package front_test

import (
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/testissuer"
)

const withGRPC = "grpc_listen: 127.0.0.1:0\n"

const (
	missingToken    = codes.Code(openfgav1.AuthErrorCode_bearer_token_missing)
	unauthenticated = codes.Code(openfgav1.AuthErrorCode_unauthenticated)
	forbidden       = codes.Code(openfgav1.AuthErrorCode_forbidden)
)

// guardedMethods returns every method of every service that reflection names, but for health checks.
func guardedMethods(t *testing.T, k *servertest.Kit) (methods []protoreflect.MethodDescriptor) {
	t.Helper()
	stream, err := reflectionv1.NewServerReflectionClient(testkit.DialGRPC(t, k.GRPC, k.AdminToken)).ServerReflectionInfo(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_ = stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}) // Recv has the error
	listed, err := stream.Recv()
	if err := errors.Join(err, stream.CloseSend()); err != nil {
		t.Fatal(err)
	}
	for _, listed := range listed.GetListServicesResponse().GetService() {
		described, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(listed.GetName()))
		if err != nil {
			t.Fatal(err)
		}
		all := described.(protoreflect.ServiceDescriptor).Methods()
		for i := 0; i < all.Len() && listed.GetName() != grpc_health_v1.Health_ServiceDesc.ServiceName; i++ {
			methods = append(methods, all.Get(i))
		}
	}
	if len(methods) < 27 {
		t.Fatalf("reflection names only %v", listed)
	}
	return methods
}

func pathOf(method protoreflect.MethodDescriptor) string {
	return "/" + string(method.Parent().FullName()) + "/" + string(method.Name())
}

// requestFor returns a request that names a store, and a model where one is required, and nothing else.
func requestFor(method protoreflect.MethodDescriptor, store string) proto.Message {
	in := dynamicpb.NewMessage(method.Input())
	for name, value := range map[protoreflect.Name]string{"store_id": store, "id": "none", "authorization_model_id": "none", "name": "new", "list_services": "*"} {
		if field := method.Input().Fields().ByName(name); field != nil {
			in.Set(field, protoreflect.ValueOfString(value))
		}
	}
	return in
}

// invoke calls a method of any kind, and returns the code of its first answer.
func invoke(ctx context.Context, conn *grpc.ClientConn, method protoreflect.MethodDescriptor, store string) codes.Code {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, pathOf(method))
	if err == nil {
		_ = stream.SendMsg(requestFor(method, store)) // RecvMsg has the error
		err = stream.RecvMsg(dynamicpb.NewMessage(method.Output()))
	}
	if errors.Is(err, io.EOF) {
		return codes.OK
	}
	return status.Code(err)
}

func TestEveryMethodWithEveryCredential(t *testing.T) {
	t.Parallel()
	const (
		anyRole  = `UpdateStore|ServerReflectionInfo`
		models   = `GetStore|ReadAuthorizationModels?`
		queries  = `Check|BatchCheck|Expand|(Streamed)?ListObjects|ListUsers|Evaluations?|\w+Search|GetConfiguration|` + models + `|` + anyRole
		writes   = `Write|Read|` + models + `|` + anyRole
		anyStore = `ListStores|` + anyRole
	)
	issuer := testissuer.StartMock(t, testissuer.MockOptions{})
	k := servertest.Start(t, withGRPC+"oidc: [{issuer: '"+issuer.Issuer+"', audience: gate, admin_audience: api, admin_clients: [{client_id: sync, role: writer}]}]")
	token := func(audience string) string {
		return issuer.Sign(testissuer.Claims{"aud": audience, "sub": "sync", "client_id": "sync"})
	}
	heldTo := func(store string) string {
		return k.Mint(&identity.Key{Principal: "user:root", Role: identity.Admin, Store: store})
	}
	withRole := func(role identity.Role) string { return k.Mint(&identity.Key{Principal: "agent:x", Role: role}) }
	revoked, suspended := withRole(identity.Admin), adminKey(k, "user:sam")
	revoke(t, k, revoked)
	k.Grant("user:olga owner server:own", "user:sam suspended org:main")
	gates, other, methods := k.Store.ID(), "01ARZ3NDEKTSV4RRFFQ69G5FAV", guardedMethods(t, k)
	// Each opens these methods on the gate's store, and those on another.
	for name, c := range map[string]struct{ token, these, those string }{
		"the admin token":          {k.AdminToken, `.*`, `.*`},
		"admin":                    {withRole(identity.Admin), `.*`, `.*`},
		"auditor":                  {withRole(identity.Auditor), `Read\w*|GetStore|ListStores|` + queries, `Read\w*|GetStore|ListStores|` + queries},
		"checker":                  {withRole(identity.Checker), queries, queries},
		"writer":                   {withRole(identity.Writer), writes, writes},
		"offboarder":               {withRole(identity.Offboarder), anyRole, anyRole},
		"issuer":                   {withRole(identity.Issuer), anyRole, anyRole},
		"an OAuth client":          {token("api"), writes, writes},
		"held to the gate's store": {heldTo(gates), `[^C].*|Check`, anyStore},
		"held to the other store":  {heldTo(other), anyStore, `[^C].*|Check`},
		"an owner":                 {k.Key("user:olga"), `Write|Read|ServerReflectionInfo|` + models, `ServerReflectionInfo`},
		"an MCP client":            {token: token("gate")},
		"a person":                 {token: k.Key("user:alice")},
		"a person's own agent":     {token: k.Mint(&identity.Key{Principal: "agent:alice/x", For: "alice", Own: true})},
		"an agent":                 {token: k.Mint(&identity.Key{Principal: "agent:x", For: "alice"})},
		"a task":                   {token: k.Mint(&identity.Key{Principal: "agent:x", For: "alice", Task: true, Intent: "x"})},
		"a suspended admin":        {token: suspended},
		"a revoked key":            {token: revoked},
		"a wrong key":              {token: "tg_wrong"},
		"nobody":                   {},
	} {
		conn := testkit.DialGRPC(t, k.GRPC, c.token)
		for store, opens := range map[string]string{gates: c.these, other: c.those} {
			for _, method := range methods {
				code := invoke(t.Context(), conn, method, store)
				refused := slices.Contains([]codes.Code{missingToken, unauthenticated, forbidden, codes.ResourceExhausted}, code)
				if want := regexp.MustCompile(`^(` + opens + `)$`).MatchString(string(method.Name())); want == refused {
					t.Errorf("%s, %s on %s: %v; want it open: %v", name, method.Name(), store, code, want)
				}
				if code == codes.Unimplemented && method.Name() != "UpdateStore" {
					t.Errorf("%s is not served", method.FullName())
				}
			}
		}
	}
}

func TestNoStoreIsNotTheGates(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, withGRPC)
	conn := testkit.DialGRPC(t, k.GRPC, k.AdminToken)
	for _, method := range guardedMethods(t, k) {
		if method.Input().Fields().ByName("store_id") == nil {
			continue
		}
		if code := invoke(t.Context(), conn, method, ""); code != codes.InvalidArgument {
			t.Errorf("%s: %v", method.Name(), code)
		}
	}
}

func TestCallsAreAuditedAndThrottledByTheirClientsAddress(t *testing.T) {
	t.Parallel()
	for proxies, want := range map[string]string{"[]": "127.0.0.1:", "[127.0.0.1]": "203.0.113.7"} {
		k := servertest.Start(t, withGRPC+"trusted_proxies: "+proxies)
		ctx := metadata.AppendToOutgoingContext(t.Context(), "x-forwarded-for", "203.0.113.7")
		create := func(conn *grpc.ClientConn) codes.Code {
			_, err := openfgav1.NewOpenFGAServiceClient(conn).CreateStore(ctx, &openfgav1.CreateStoreRequest{Name: "new"})
			return status.Code(err)
		}
		wrong, right := testkit.DialGRPC(t, k.GRPC, "tg_wrong"), testkit.DialGRPC(t, k.GRPC, adminKey(k, "user:root"))
		if got := []codes.Code{create(testkit.DialGRPC(t, k.GRPC, "")), create(wrong)}; !slices.Equal(got, []codes.Code{missingToken, unauthenticated}) {
			t.Errorf("with no key and a wrong one: %v", got)
		}
		if refusal := k.Records(audit.Decision)[0]; !strings.HasPrefix(refusal.Remote, want) || refusal.Method != openfgav1.OpenFGAService_CreateStore_FullMethodName {
			t.Errorf("recorded %+v", refusal)
		}
		for tries := 0; create(wrong) != codes.ResourceExhausted; tries++ {
			if tries == 1000 {
				t.Fatal("a wrong key is never throttled")
			}
		}
		if code := create(right); code != codes.OK {
			t.Fatal(code)
		}
		if changes := k.Records(audit.Change); !strings.HasPrefix(changes[len(changes)-1].Remote, want) || !strings.Contains(changes[len(changes)-1].Caller, "user:root") {
			t.Errorf("recorded %+v", changes[len(changes)-1])
		}
	}
}
