package server_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

const withGRPC = "grpc_listen: 127.0.0.1:0\n"

// health returns a server's status, or else the call's code.
func health(ctx context.Context, conn *grpc.ClientConn, service string) string {
	answer, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
	if err != nil {
		return status.Code(err).String()
	}
	return answer.GetStatus().String()
}

func TestGRPCIsOffUntilARestartWithItsKey(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	testkit.WriteFile(t, filepath.Dir(k.File), config.FileName, withGRPC)
	if err := k.Reload(); err != nil || k.GRPC != "" || k.ConfigFault() == nil || !strings.Contains(k.ConfigFault().Error(), "grpc_listen") {
		t.Fatalf("after a reload: %v, %q, %v", err, k.GRPC, k.ConfigFault())
	}
	k.Restart()
	conn := testkit.DialGRPC(t, k.GRPC, "")
	for service, want := range map[string]string{"": "SERVING", "openfga.v1.OpenFGAService": "SERVING", "other": "NotFound"} {
		if got := health(t.Context(), conn, service); got != want {
			t.Errorf("the health of %q is %s", service, got)
		}
	}
	if got := health(metadata.AppendToOutgoingContext(t.Context(), "large", strings.Repeat("x", 70<<10)), conn, ""); got != "Internal" {
		t.Errorf("with huge metadata: %s", got)
	}
}

func TestGRPCHasTheAdminPortsCertificate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := writeCertificate(t, dir, "admin")
	k := servertest.StartFile(t, testkit.WriteFile(t, dir, config.FileName, withGRPC+"admin_tls: {cert: admin.crt, key: admin.key}"))
	trusting := func(c *http.Client) string {
		secure := credentials.NewTLS(c.Transport.(*http.Transport).TLSClientConfig)
		return health(t.Context(), testkit.DialGRPC(t, k.GRPC, "", grpc.WithTransportCredentials(secure)), "")
	}
	if secure, plain := trusting(first), health(t.Context(), testkit.DialGRPC(t, k.GRPC, ""), ""); secure != "SERVING" || plain != "Unavailable" {
		t.Errorf("with TLS %s, and without %s", secure, plain)
	}
	renewed := writeCertificate(t, dir, "admin")
	if err := k.Reload(); err != nil {
		t.Fatal(err)
	}
	if now, before := trusting(renewed), trusting(first); now != "SERVING" || before != "Unavailable" {
		t.Errorf("with the new certificate %s, and with the old %s", now, before)
	}
}

func TestGRPCHealthFollowsTheDatabaseAndTheDrain(t *testing.T) {
	t.Parallel()
	link := testkit.NewLink(t, need.Postgres(t))
	k := servertest.Start(t, withGRPC+"database: "+link.URL)
	conn := testkit.DialGRPC(t, k.GRPC, k.AdminToken)
	await := func(want string) {
		t.Helper()
		testkit.Eventually(t, want, func() bool { return health(t.Context(), conn, "") == want })
	}
	await("SERVING")
	link.Cut()
	await("NOT_SERVING")
	link.Mend()
	await("SERVING")

	// The drain waits for a check that is under way, but takes new ones only for a second.
	held, err := conn.NewStream(t.Context(), new(grpc.StreamDesc), grpc_health_v1.Health_Check_FullMethodName)
	if err != nil {
		t.Fatal(err)
	}
	health(t.Context(), conn, "") // it has arrived once this is answered
	ctx, stop := context.WithCancel(t.Context())
	stop()
	began, ended := time.Now(), make(chan error)
	go func() { ended <- k.Run(ctx, nil, 0) }()
	testkit.Eventually(t, "the port refuses connections", func() bool {
		probe, err := net.DialTimeout("tcp", k.GRPC, 100*time.Millisecond)
		if err == nil {
			probe.Close()
		}
		return errors.Is(err, syscall.ECONNREFUSED)
	})
	if got := health(t.Context(), conn, ""); got != "NOT_SERVING" && time.Since(began) < time.Second {
		t.Errorf("a new check gets %s", got)
	}
	var answer grpc_health_v1.HealthCheckResponse
	_ = held.SendMsg(new(grpc_health_v1.HealthCheckRequest)) // RecvMsg has the error
	if err := held.RecvMsg(&answer); err != nil || answer.GetStatus() != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
		t.Errorf("a check under way gets %v, %v", answer.GetStatus(), err)
	}
	if err := <-ended; err != nil {
		t.Error(err)
	}
	k.Server = nil
}

func TestAShutdownLetsACallFinish(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, withGRPC)
	conn := testkit.DialGRPC(t, k.GRPC, k.AdminToken)
	begin := func() grpc.ClientStream {
		stream, err := conn.NewStream(t.Context(), new(grpc.StreamDesc), openfgav1.OpenFGAService_CreateStore_FullMethodName)
		if err != nil {
			t.Fatal(err)
		}
		return stream
	}
	finishes, lingers := begin(), begin()
	health(t.Context(), conn, "") // both have arrived once this is answered

	ctx, giveUp := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- k.Shutdown(ctx) }()
	conn.WaitForStateChange(t.Context(), connectivity.Ready)
	_ = finishes.SendMsg(&openfgav1.CreateStoreRequest{Name: "last"}) // RecvMsg has the error
	if err := finishes.RecvMsg(new(openfgav1.CreateStoreResponse)); err != nil {
		t.Errorf("a call under way: %v", err)
	}
	giveUp()
	if err, cut := <-ended, lingers.RecvMsg(new(openfgav1.CreateStoreResponse)); err != nil || status.Code(cut) != codes.Unavailable {
		t.Errorf("the shutdown: %v; a call that outlasts it: %v", err, cut)
	}
	k.Server = nil
}

func TestCallsAreCountedByMethod(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, withGRPC)
	conn := testkit.DialGRPC(t, k.GRPC, k.AdminToken)
	for _, method := range []string{"GetStore", "Check", "MadeUp"} {
		_ = conn.Invoke(t.Context(), "/openfga.v1.OpenFGAService/"+method, &openfgav1.GetStoreRequest{StoreId: k.Store.ID()}, new(openfgav1.GetStoreResponse))
	}
	testkit.Eventually(t, "two calls are counted", func() bool {
		metrics := scrape(t, k)
		return strings.Contains(metrics, `_count{code="2xx",endpoint="/openfga.v1.OpenFGAService/GetStore"} 1`) &&
			strings.Contains(metrics, `_count{code="4xx",endpoint="/openfga.v1.OpenFGAService/Check"} 1`) && !strings.Contains(metrics, "MadeUp")
	})
}
