package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit"
)

func postIsolated(ctx context.Context, server *httptest.Server, path string, grace time.Duration) error {
	response, err := roundTripIsolated(ctx, server.Client().Transport, newPost(server.URL+path), grace)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func newPost(url string) *http.Request {
	request, _ := http.NewRequest(http.MethodPost, url, nil) // the URL is a test server's
	return request
}

func TestACancellationSparesTheConnectionsNextRequest(t *testing.T) {
	t.Parallel()
	arrived, answer := make(chan struct{}), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/second" {
			close(arrived)
			<-answer
		}
		w.WriteHeader(http.StatusAccepted)
	}))
	defer server.Close()
	defer close(answer)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	second := make(chan error, 1)
	var freed atomic.Bool
	// This runs when the connection is free again, and the first request does not have its response yet.
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{PutIdleConn: func(error) {
		freed.Store(true)
		go func() { second <- postIsolated(t.Context(), server, "/second", time.Hour) }()
		<-arrived
		cancel()
		time.Sleep(100 * time.Millisecond) // for the cancellation to do its harm
		answer <- struct{}{}
	}})
	// net/http closes a connection instead if it is slow to learn that the request was written.
	testkit.Eventually(t, "a connection is free again", func() bool {
		if err := postIsolated(ctx, server, "/first", time.Hour); err != nil {
			t.Error(err)
		}
		return freed.Load()
	})
	if err := <-second; err != nil {
		t.Error(err)
	}
}

func TestACancellationEndsARequestWhoseHeadersStall(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 202")
		_, _ = io.Copy(io.Discard, conn)
	}))
	defer server.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: cancel})
	if err := postIsolated(ctx, server, "/", time.Millisecond); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
