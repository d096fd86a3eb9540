package tracing_test

import (
	"bytes"
	"testing"

	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/grpc/metadata"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
)

func TestACallOverGRPCHasASpan(t *testing.T) {
	r := startReceiver(t, "http/protobuf")
	k := servertest.Start(t, "grpc_listen: 127.0.0.1:0")
	for i, token := range []string{k.AdminToken, private} {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", parent(i+1))
		// The spans say how it went.
		_, _ = openfgav1.NewOpenFGAServiceClient(testkit.DialGRPC(t, k.GRPC, token)).CreateStore(ctx, &openfgav1.CreateStoreRequest{Name: private})
	}
	k.Stop()

	const method = "openfga.v1.OpenFGAService/CreateStore"
	r.want(t, traceID(1), method, "rpc.system.name=grpc", "rpc.method="+method, "rpc.response.status_code=OK", "toolgate.verdict=allow")
	recordIn(t, k, audit.Change, traceID(1))
	r.want(t, traceID(2), method, "rpc.response.status_code=unauthenticated", "toolgate.verdict=deny", "toolgate.decision.id="+recordIn(t, k, audit.Decision, traceID(2)).ID)
	if bytes.Contains(r.sent, []byte(private)) || bytes.Contains(r.sent, []byte(k.AdminToken)) {
		t.Errorf("the collector got a secret: %q", r.sent)
	}
}
